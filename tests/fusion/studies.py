"""Generated studies whose true coefficients are known."""

from dataclasses import dataclass, replace

import numpy as np

from fedmtl.local import run_study
from fedmtl_client.rows import Batch
from fedmtl_common.encoding import Scale
from fedmtl_common.study import Study

BINARY = {"type": "binary", "positive": ["1"], "negative": ["0"]}


def numeric_study(features, *, binary=False, **settings):
    target = {"name": "y", **(BINARY if binary else {})}
    columns = [{"name": f"x{index:04}"} for index in range(features)]
    return Study.parse({"target": target, "features": columns, **settings}, "a test")


def draw_rows(random, truth, rows, *, binary=False, noise=1.0):
    values = random.normal(size=(rows, len(truth) - 1))
    predictor = truth[0] + values @ truth[1:]
    if binary:
        return Batch(values, (random.logistic(size=rows) < predictor).astype(float))
    return Batch(values, predictor + noise * random.normal(size=rows))


@dataclass(frozen=True)
class World:
    study: Study
    truths: dict
    tables: dict

    @classmethod
    def of(cls, random, truths, rows, *, binary=False, noise=1.0):
        """Sites with these coefficients (K, d), and `rows` each, or a count for each."""
        named = {f"site{index:04}": truth for index, truth in enumerate(truths)}
        sizes = dict(zip(named, np.broadcast_to(rows, len(named)), strict=True))
        tables = {
            site: draw_rows(random, truth, sizes[site], binary=binary, noise=noise)
            for site, truth in named.items()
        }
        return cls(numeric_study(truths.shape[1] - 1, binary=binary), named, tables)

    @classmethod
    def draw(cls, seed, *, sites=12, rows=60, features=4, spread=0.2, binary=False, noise=1.0):
        """Shared effects with SD 0.5, from which each site's differ with SD `spread`."""
        random = np.random.default_rng(seed)
        truths = random.normal(0, 0.5, features + 1)
        truths = truths + random.normal(0, spread, (sites, features + 1))
        return cls.of(random, truths, rows, binary=binary, noise=noise)

    def changed(self, change, sites=None):
        """With `change(batch)` in place of the table of these sites, or of every site."""
        changed = {site: change(self.tables[site]) for site in sites or self.tables}
        return replace(self, tables=self.tables | changed)

    def run(self, policy=None):
        return run_study(self.study, {site: [rows] for site, rows in self.tables.items()}, policy)

    def predict(self, fit, values):
        return self.study.encoding.design(values, fit.scale) @ fit.coefficients

    def in_units(self, fit):
        """A fit's coefficients in the table's units, and their standard errors."""
        used = (fit.scale.spread > 0).astype(float)
        conversion = self.study.encoding.conversion(Scale(0 * used, used), fit.scale)
        covariance = conversion @ fit.covariance @ conversion.T
        return conversion @ fit.coefficients, np.sqrt(covariance.diagonal())

    def error(self, fits, sites=None):
        """The mean squared error of the linear predictor on a new row."""
        misses = [self.in_units(fits[site])[0] - self.truths[site] for site in sites or self.truths]
        return float(np.mean(np.sum(np.square(misses), axis=1)))
