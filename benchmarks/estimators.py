"""The time of the estimators' fit and predict: python -m benchmarks.estimators"""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness.figures import Row, print_table
from fedmtl import FusionClassifier, FusionRegressor, MochaClassifier, MochaRegressor

# A short call is repeated until it has had this many seconds, and its best time is kept.
_ENOUGH = 0.3


@dataclass(frozen=True)
class Size:
    rows: int = 20_000
    numbers: int = 10
    levels: int = 8
    """Of the one category."""
    sites: int = 20


USUAL = Size()
SIZES = {
    "small": Size(rows=300, numbers=3, levels=3, sites=3),
    "usual": USUAL,
    "10 × rows": replace(USUAL, rows=10 * USUAL.rows),
    "10 × columns": replace(USUAL, numbers=10 * USUAL.numbers),
    "10 × levels": replace(USUAL, levels=10 * USUAL.levels),
    "10 × sites": replace(USUAL, sites=10 * USUAL.sites),
}


def generate(size: Size) -> tuple[dict[str, Any], Any, Any]:
    """The same rows in each container, their target and their sites."""
    random = np.random.default_rng(0)
    site, level = (random.integers(count, size=size.rows) for count in (size.sites, size.levels))
    numbers = random.normal(size=(size.rows, size.numbers))
    slopes = random.normal(size=size.numbers) + 0.3 * random.normal(size=(size.sites, size.numbers))
    y = (numbers * slopes[site]).sum(axis=1) / np.sqrt(size.numbers)
    y += 0.5 * random.normal(size=size.levels)[level] + random.normal(size=size.rows)
    columns = {"kind": np.char.add("kind ", level.astype(str))}
    columns |= {f"x{position}": column for position, column in enumerate(numbers.T, start=1)}
    containers = {
        "numpy": np.column_stack([level, numbers]),
        "pandas": pd.DataFrame(columns),
        "Polars": pl.DataFrame(columns),
    }
    return containers, y, np.char.add("site ", site.astype(str))


def milliseconds(call: Callable[[], object]) -> str:
    times: list[float] = []
    while sum(times) < _ENOUGH:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return f"{1e3 * min(times):,.1f}"


def rows() -> Iterator[Row]:
    for name, size in SIZES.items():
        containers, y, sites = generate(size)
        shape = f"{size.rows:,} × {size.numbers + 1}, {size.levels}, {size.sites}"
        # Reading X is the same work for every estimator, so only the first tries each container.
        runs = [(FusionRegressor, container, y) for container in containers]
        runs += [(FusionClassifier, "numpy", y > 0), (MochaRegressor, "numpy", y)]
        runs += [(MochaClassifier, "numpy", y > 0)]
        for kind, container, target in runs:
            model, X = kind(categorical_features=[0]), containers[container]
            fit = milliseconds(partial(model.fit, X, target, sites=sites))
            predict = milliseconds(partial(model.predict, X, sites=sites))
            assert model.result_ is not None, "no study took place"
            yield name, shape, kind.__name__, container, fit, predict


if __name__ == "__main__":
    logging.getLogger("fedmtl").setLevel(logging.ERROR)
    header = "input", "rows × columns, levels, sites", "estimator", "X", "fit (ms)", "predict (ms)"
    print_table(header, rows())
