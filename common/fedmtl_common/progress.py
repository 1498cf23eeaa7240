"""Progress lines, at a pace that a person can read."""

import logging
import time

log = logging.getLogger("fedmtl")


class Progress:
    def __init__(self, every_seconds: float = 1.0) -> None:
        self._every = every_seconds
        self._next = 0.0

    def report(self, line: str) -> None:
        """Log `line`, unless another was logged a moment ago."""
        if (now := time.monotonic()) >= self._next:
            self._next = now + self._every
            log.info("%s", line)
