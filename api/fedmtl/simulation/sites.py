"""One step of a study, taken at each of the sites that one machine holds."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from fedmtl.simulation.workers import Workers
from fedmtl_client.tables.rows import Rows, row_count
from fedmtl_client.transport.site import Site
from fedmtl_common.progress import Progress
from fedmtl_common.study.study import Study
from fedmtl_common.threads import THREADS, share_out

T = TypeVar("T")

# Sites with this many cells share the processors. Smaller ones spend their time in Python, where
# threads only get in each other's way, and larger ones share out their own passes.
_THREADED_CELLS = 30_000, 4_000_000
# This many of the smaller ones repay the start of further processes.
_WORKER_SITES = 300


@dataclass(frozen=True)
class Here:
    """As `Workers`, in this process."""

    sites: dict[str, Site]
    threaded: bool

    def each(
        self, step: Callable[..., T], names: Iterable[str], given: Callable[[str], tuple[Any, ...]]
    ) -> Iterator[T]:
        return share_out(lambda name: step(self.sites, name, *given(name)), names, self.threaded)


@contextmanager
def hosting(study: Study, sites: dict[str, Site], processes: bool) -> Iterator[Here | Workers]:
    rows = [site.rows for site in sites.values()]
    many = len(sites) >= _WORKER_SITES and _mean_cells(study, rows) < _THREADED_CELLS[0]
    if processes and many and THREADS > 1:
        with ExitStack() as cleanup:
            yield Workers(sites, cleanup)
    else:
        yield Here(sites, suit_threads(study, rows))


def suit_threads(study: Study, sites: Collection[Rows]) -> bool:
    least, most = _THREADED_CELLS
    return least <= _mean_cells(study, sites) <= most


def _mean_cells(study: Study, sites: Collection[Rows]) -> float:
    terms = len(study.encoding.terms) - len(study.features)
    return terms * sum(map(row_count, sites)) / len(sites)


def reported(done: str, sites: Collection[str], results: Iterable[T]) -> dict[str, T]:
    """Each site's result. `done` names the step in the lines of progress."""
    progress, quiet_until, gathered = Progress(), time.monotonic() + 1, {}
    for site, result in zip(sites, results, strict=True):
        gathered[site] = result
        if time.monotonic() > quiet_until:
            progress.report(f"{done} {len(gathered):,} of {len(sites):,} sites.")
    return gathered
