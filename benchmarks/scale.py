"""Wide studies and many sites, from a CSV file to the reports: python -m benchmarks.scale [NAME...]

The times and the peak memory are those of a real `fedmtl simulate` process, from start to exit.
The memory of any further processes that it starts is added to its own.
"""

import resource
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.harness.figures import Row, duration, goal, print_table
from benchmarks.harness.processes import FEDMTL, new_crew
from benchmarks.harness.studies import write_table

Columns = dict[str, np.ndarray]


def dense(sites: int, rows: int, features: int) -> Columns:
    random, site = np.random.default_rng(0), np.repeat(np.arange(sites), rows)
    values = random.normal(size=(len(site), features)).round(3)
    effects = random.normal(size=features) + random.normal(0, 0.3, (sites, features))
    signal = (values * effects[site]).sum(axis=1) / np.sqrt(features)
    target = signal + random.normal(0, 0.5, sites)[site] + random.normal(size=len(site))
    columns = {f"x{index}": column for index, column in enumerate(values.T)}
    return {"site": np.char.add("s", site.astype(str)), "target": target.round(3), **columns}


def wide_category(sites: int, rows: int, each: int) -> Columns:
    """One number, and a category of 1,000 levels of which each site has a few."""
    random, columns = np.random.default_rng(1), dense(sites, rows, 1)
    held = np.resize(random.permutation(1_000), (sites, each))
    level = held[:, np.arange(rows) % each].ravel()
    target = (columns["target"] + random.normal(0, 0.5, 1_000)[level]).round(3)
    return columns | {"target": target, "ward": np.char.add("w", level.astype(str))}


# The table, and the seconds and megabytes allowed.
SHAPES: dict[str, tuple[Callable[[], Columns], int, int]] = {
    "100x200x1000-levels": (partial(wide_category, 100, 200, 10), 20, 500),
    "400x80x1000-levels": (partial(wide_category, 400, 80, 4), 60, 1_000),
    "10000x12x1": (partial(dense, 10_000, 12, 1), 10, 500),
    "30x260x561": (partial(dense, 30, 260, 561), 6, 600),
    "100000x12x1": (partial(dense, 100_000, 12, 1), 100, 5_000),
}


def measure(name: str) -> Row:
    make, seconds, megabytes = SHAPES[name]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with new_crew() as crew:
        table, out = crew.folder / "table.csv", crew.folder / "out"
        write_table(table, columns := make())
        flags = ["--target", "target", "--site-column", "site", "--out", out]
        flags += ["--category", "ward"] * ("ward" in columns)
        command = [*FEDMTL, "simulate", table, *flags]
        began = time.monotonic()
        crew.start("simulate", command)
        weight = crew.weigh(["simulate"], until=lambda: not crew.running(), every=0.05)
        taken = time.monotonic() - began
        size = (out / "model.json").stat().st_size / 1e6
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    effort, memory = sum(after[:2]) - sum(before[:2]), weight * 2**20 / 1e6
    return (
        *(name, duration(taken), goal(f"{seconds} s", taken <= seconds), duration(effort)),
        *(f"{memory:,.0f} MB", goal(f"{megabytes:,} MB", memory <= megabytes), f"{size:.1f} MB"),
    )


if __name__ == "__main__":
    times = "`simulate`", "goal", "processor time"
    header = "sites × rows × features", *times, "memory", "goal", "`model.json`"
    print_table(header, map(measure, sys.argv[1:] or list(SHAPES)[:-1]))
