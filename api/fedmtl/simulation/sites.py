"""One step of a study, taken at each of the sites that one process holds."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

from fedmtl_client.tables.rows import Rows, row_count
from fedmtl_common.progress import Progress
from fedmtl_common.study.study import Study
from fedmtl_common.threads import share_out

T = TypeVar("T")

# Sites with this many cells share the processors. Smaller ones spend their time in Python, where
# threads only get in each other's way, and larger ones share out their own passes.
_THREADED_CELLS = 30_000, 4_000_000


@dataclass(frozen=True)
class EachSite:
    threaded: bool

    @classmethod
    def of(cls, study: Study, sites: Collection[Rows]) -> Self:
        terms, (least, most) = len(study.encoding.terms) - len(study.features), _THREADED_CELLS
        return cls(least * len(sites) <= terms * sum(map(row_count, sites)) <= most * len(sites))

    def __call__(self, done: str, work: Callable[[str], T], sites: Collection[str]) -> dict[str, T]:
        """`done` names the step in the lines of progress."""
        results = share_out(work, sites, self.threaded)
        return dict(zip(sites, _reported(done, results, len(sites)), strict=True))


def _reported(done: str, results: Iterable[T], total: int) -> Iterator[T]:
    progress, quiet_until = Progress(), time.monotonic() + 1
    for number, result in enumerate(results, start=1):
        if time.monotonic() > quiet_until:
            progress.report(f"{done} {number:,} of {total:,} sites.")
        yield result
