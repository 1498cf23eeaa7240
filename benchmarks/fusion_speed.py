"""The default fusion's processor time and memory: python -m benchmarks.fusion_speed

The coordinator's figures run from the uploads to every site's prior and the findings.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.harness.figures import Row, duration, figure, goal, print_table
from benchmarks.harness.studies import datasets
from fedmtl.local import run_study
from fedmtl_client.fusion import FusionSite
from fedmtl_client.policy import Policy
from fedmtl_client.rows import Batch
from fedmtl_client.tables import draft_study, read_sites
from fedmtl_server import fusion
from tests.fusion.studies import World, draw_rows

# Sites, coefficients, groups of sites, and the seconds allowed.
SHAPES = [
    (139, 28, 1, 0.4),
    (139, 28, 3, 0.4),
    (250, 50, 1, None),
    (1_000, 50, 1, 10),
    (1_000, 50, 3, 10),
    (20, 500, 1, 20),
]
LONG_ROWS, PIECE = 10_000_000, 50_000


def seconds(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def cost(job: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the most MiB allocated at once. Tracing slows small arrays down a little."""
    tracemalloc.start()
    taken, (_, peak) = seconds(job), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return taken, peak / 2**20


def fuse(study, uploads) -> None:
    for upload in uploads.values():
        fusion.check(study, upload)
    finished = fusion.start(study, uploads, None)
    for site in uploads:
        finished.outcome(site)
    finished.findings()


def coordinator() -> Iterator[Row]:
    for sites, size, groups, limit in SHAPES:
        random = np.random.default_rng(0)
        truths = random.normal(0, 0.3, (groups, size))[np.arange(sites) % groups]
        world = World.of(random, truths + random.normal(0, 0.05, truths.shape), 3 * size + 10)
        uploads = {
            site: FusionSite(world.study, [rows], Policy()).contribute()
            for site, rows in world.tables.items()
        }
        taken, memory = cost(partial(fuse, world.study, uploads))
        met = goal(f"{limit} s", taken <= limit) if limit else ""
        yield f"{sites:,} × {size}", groups, duration(taken), figure(memory), met


@dataclass
class LongTable:
    """One piece, read many times over."""

    piece: Batch
    passes: int = 0

    def __iter__(self) -> Iterator[Batch]:
        self.passes += 1
        return iter([self.piece] * (LONG_ROWS // PIECE))


def long_site() -> Iterator[Row]:
    for binary in (False, True):
        world = World.draw(0, sites=3, features=20, binary=binary)
        prior = world.run().state.finished.outcome("new")
        truth = world.truths["site0000"]
        table = LongTable(draw_rows(np.random.default_rng(0), truth, PIECE, binary=binary))
        site = FusionSite(world.study, table, Policy())
        steps = {
            "upload": site.contribute,
            "final fit": partial(site.finish, prior),
            "cross-validation": partial(site.assess, prior),
        }
        for name, step in steps.items():
            table.passes = 0
            taken, memory = cost(step)
            outcome, met = "two classes" if binary else "number", goal("500 MiB", memory < 500)
            yield outcome, name, duration(taken), table.passes, figure(memory), met


def whole_studies() -> Iterator[Row]:
    for name, limit in (("school", 0.3), ("landmine", 0.15)):
        train = datasets() / name / "train.csv"
        study = draft_study([train], "target", site_column="site", private=False).study
        rows = read_sites(train, study, "site").rows
        run = run_study(study, rows)
        taken = float(np.median([seconds(partial(run_study, study, rows)) for _ in range(5)]))
        assessing = sum(seconds(partial(run.assess, site)) for site in rows) / len(rows)
        yield name, duration(taken), goal(f"{limit} s", taken <= limit), duration(assessing)


if __name__ == "__main__":
    print_table(("sites × coefficients", "groups", "coordinator", "MiB", "goal"), coordinator())
    print()
    header = f"{LONG_ROWS:,} rows × 20 at one site", "step", "time", "passes", "MiB", "goal"
    print_table(header, long_site())
    print()
    print_table(("table", "whole study", "goal", "cross-validation, a site"), whole_studies())
