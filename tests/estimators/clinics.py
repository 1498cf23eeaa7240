"""Generated rows from sites whose intercepts differ widely and whose slopes differ a little."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedmtl import FusionClassifier, FusionRegressor, MochaClassifier, MochaRegressor

ESTIMATORS = {
    "fusion regressor": FusionRegressor(),
    "fusion classifier": FusionClassifier(),
    "paper regressor": FusionRegressor("fusion-paper"),
    "paper classifier": FusionClassifier("fusion-paper"),
    "mocha regressor": MochaRegressor(lam=0.01),
    "mocha classifier": MochaClassifier(lam=0.01),
    "hinge classifier": MochaClassifier("hinge", lam=0.1),
}


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    y: np.ndarray
    sites: np.ndarray
    slopes: np.ndarray

    def target(self, estimator):
        classes = isinstance(estimator, FusionClassifier | MochaClassifier)
        return np.where(self.y > 0, "ill", "well") if classes else self.y


def numeric(seed=0, sites=5, rows=80, columns=3):
    random = np.random.default_rng(seed)
    site = random.permutation(np.repeat(np.arange(sites), rows))
    slopes = np.resize([1.0, -0.7, 0.4], columns) + 0.1 * random.normal(size=(sites, columns))
    X = random.normal(size=(len(site), columns))
    signal = np.linspace(-1.5, 1.5, sites)[site] + (X * slopes[site]).sum(axis=1)
    return Sample(X, signal + 0.7 * random.normal(size=len(site)), site, slopes)


def mixed(seed=0):
    """A frame of a site, a number with holes, a category, a truth value and a date; its target."""
    sample, random = numeric(seed, rows=100), np.random.default_rng(seed + 1)
    count = len(sample.y)
    frame = pd.DataFrame(
        {
            "clinic": np.array(["north", "east", "south", "west", "Zürich"])[sample.sites],
            "dose": np.where(random.random(count) < 0.15, np.nan, 50 + 10 * sample.X[:, 0]),
            "ward": random.choice(np.array(["b", "a", "c", None]), count),
            "smoker": sample.X[:, 1] > 0,
            "seen": np.datetime64("2020-06-01") + (100 * sample.X[:, 2]).astype(int),
        }
    )
    return frame, sample.y + (frame["ward"] == "c").to_numpy()
