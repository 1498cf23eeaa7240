"""The default fusion on generated studies: python -m benchmarks.coverage

How often its intervals cover, what leaves its predictions unchanged, and what a wild site costs.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.harness.figures import Row, goal, print_table
from tests.fusion.studies import WILD, World, invariance_errors, wild_site_cost

SPREADS = 0.05, 0.2, 0.5
SITES_A_CELL = 500


def coverage() -> Iterator[Row]:
    for binary in (False, True):
        outcome, shares = "two classes" if binary else "number", []
        for sites, rows in product((5, 50), (30, 200, 1_000)):
            cells = [_covered(sites, rows, spread, binary) for spread in SPREADS]
            shares += cells
            met = goal("92 to 98%", min(cells) >= 0.92 and max(cells) <= 0.98)
            yield outcome, sites, f"{rows:,}", *(f"{cell:.1%}" for cell in cells), met
        share = float(np.mean(shares))
        yield (
            outcome,
            "all",
            "all",
            "",
            f"{share:.1%}",
            "",
            goal("92 to 98%", 0.92 <= share <= 0.98),
        )


def _covered(sites: int, rows: int, spread: float, binary: bool) -> float:
    seeds = range(1_000, 1_000 + SITES_A_CELL // sites)
    worlds = (World.draw(s, sites=sites, rows=rows, spread=spread, binary=binary) for s in seeds)
    return float(np.mean([world.coverage() for world in worlds]))


def invariance() -> Iterator[Row]:
    trials = [
        invariance_errors(World.draw(seed, rows=rows, features=8, binary=binary), seed)
        for seed, rows, binary in product(range(3), (20, 200), (False, True))
    ]
    for change in trials[0]:
        most = max(trial[change] for trial in trials)
        yield change, f"{most:.0e}", goal("under 1e-6", most < 1e-6)


def wild_sites() -> Iterator[Row]:
    for fault in WILD:
        cost, named, own = np.mean([wild_site_cost(seed, fault) for seed in range(10)], axis=0)
        met = goal("under 2%, and named", cost < 0.02 and named == 1)
        yield fault, f"{cost:+.2%}", f"{named:.0%}", f"{own:+.1%}", met


if __name__ == "__main__":
    spreads = (f"SD {spread} across sites" for spread in SPREADS)
    print_table(("outcome", "sites", "rows each", *spreads, "goal"), coverage())
    print()
    print_table(("change", "largest move of a prediction", "goal"), invariance())
    print()
    header = "one site in 20", "the others' error", "named", "its own error, beside its ridge"
    print_table((*header, "goal"), wild_sites())
