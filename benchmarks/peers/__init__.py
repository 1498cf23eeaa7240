"""The systems that fedmtl is measured beside. `programs` holds what runs inside each."""

from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"


class UnavailableError(Exception):
    """A peer cannot be run on this machine."""

    def __str__(self) -> str:
        return f"not measured: {self.args[0]}"
