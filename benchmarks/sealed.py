"""Sealed fusion's accuracy and costs: python -m benchmarks.sealed [PART...]

The parts are tables, masks, crowd and flower[=SITES]. The last takes many minutes, so it runs only
when named. `python -m benchmarks.effects --method fusion-sealed` measures the shared effects.
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import MARKS, score
from benchmarks.harness.figures import Row, duration, faster, goal, print_table, within
from benchmarks.harness.processes import Crew
from benchmarks.harness.studies import Deployment, Tables, datasets, related_tables, study_of
from benchmarks.peers import flower
from benchmarks.rounds import System
from fedmtl_client.privacy.masks import Masks
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.training import read_rows
from fedmtl_client.transport.site import Site
from fedmtl_server.methods import sealed
from fedmtl_server.methods.sealed.attempt import Attempt

METHOD = {"name": "fusion-sealed"}
SIZE, ROWS = 100, 300
# The two that find the scale, and the first of the fit, in which each site draws its noise.
FIRST_ROUNDS = 3


def tables() -> None:
    def rows(folder: Path) -> Iterator[Row]:
        ratios = []
        for name in MARKS:
            (theirs, _), (ours, run) = score(folder / name), score(folder / name, METHOD["name"])
            ratios.append(ours / theirs)
            yield name, f"{theirs:.4f}", f"{ours:.4f}", f"{ratios[-1]:.3f}", run.state.round, ""
        mean = np.exp(np.log(ratios).mean())
        yield "geometric mean", "", "", f"{mean:.4f}", "", goal("within 1%", mean <= 1.01)

    print_table(("table", "fusion", "sealed", "ratio", "rounds", "goal"), rows(datasets()))


def processor_times(tables: Tables) -> list[float]:
    """Of each round, at all the sites and the coordinator together."""
    study = study_of(tables, METHOD)
    sites = {
        name: Site(name, study, read_rows(table, study), Policy(), name.encode())
        for name, table in tables.items()
    }
    state = sealed.start(study, {name: site.upload for name, site in sites.items()}, None)
    times = []
    while isinstance(state, Attempt):
        began = time.process_time()
        answers = {name: sites[name].answer(task) for name, task in state.tasks.items()}
        state = state.advance(answers, set())
        times.append(time.process_time() - began)
    return times


def masks() -> None:
    tables = related_tables(30, ROWS, SIZE)
    masked = processor_times(tables)
    with patch.object(Masks, "cover", lambda self, words, *_: words):
        bare = processor_times(tables)
    ours, theirs = (median(times[FIRST_ROUNDS:]) for times in (masked, bare))
    row = 30, SIZE, len(masked), duration(ours), duration(theirs), *within(ours, theirs, 2)
    header = "sites", "coefficients", "rounds", "a round's CPU", "unmasked", "masked is", "goal"
    print_table(header, [row])


def crowd() -> None:
    def row(sites: int) -> Row:
        times = processor_times(related_tables(sites, 30, 10))
        return f"{sites:,}", len(times), duration(sum(times)), duration(sum(times) / sites)

    print_table(("sites", "rounds", "CPU in all", "for each site"), map(row, (10, 100, 1_000)))


def beside_flower(sites: int = 30) -> None:
    """Between real processes. Flower sums 100 numbers; fedmtl fits 100 coefficients twice."""

    def launch(crew: Crew, sites: int, size: int) -> Path:
        tables = related_tables(sites, ROWS, size)
        deployment = Deployment.prepare(crew.folder, study_of(tables, METHOD), tables)
        deployment.launch(crew)
        return deployment.journal(deployment.sites[0])

    secure = partial(flower.launch_runtime, program="flower_secagg")
    ours = System("fedmtl", launch, skip=2 + FIRST_ROUNDS + 1, rounds=2, runs=1, seconds=0).pace(
        sites
    )
    theirs = System("Flower", secure, skip=1, rounds=1, runs=1, seconds=0, patience=900).pace(sites)
    costs = [(duration(p.elapsed), duration(p.coordinator + p.sites)) for p in (ours, theirs)]
    rows = [
        (sites, "fedmtl, mutual TLS and durability on", *costs[0], "", ""),
        (
            sites,
            f"Flower {flower.VERSION}, SecAgg+",
            *costs[1],
            *faster(ours.elapsed, theirs.elapsed, 100),
        ),
    ]
    print_table(("sites", "system", "a round", "its CPU", "fedmtl is", "goal"), rows)


if __name__ == "__main__":
    parts = {"tables": tables, "masks": masks, "crowd": crowd, "flower": beside_flower}
    for part in sys.argv[1:] or ["masks", "crowd", "tables"]:
        name, *sites = part.split("=")
        parts[name](*map(int, sites))
        print()
