"""Generated studies whose true coefficients are known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from tests.studies import BINARY

EXACT = Policy(noise=0)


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

    def coverage(self):
        """The share of the true coefficients that lie within their 95% intervals."""
        hits = []
        for site, fit in self.run().fits.items():
            coefficients, errors = self.in_units(fit)
            reach = stats.t.ppf(0.975, fit.residual_dof or np.inf)
            hits.append(np.abs(coefficients - self.truths[site]) < reach * errors)
        return float(np.mean(hits))


def with_column(rows, column, values):
    changed = rows.values.copy()
    changed[:, column] = values
    return replace(rows, values=changed)


def invariance_errors(world, seed):
    """For each change that should not matter, the most that any linear predictor moves."""
    random, size = np.random.default_rng(seed), len(world.study.features)
    units, origins = 10.0 ** random.uniform(-6, 6, size), random.uniform(-1e4, 1e4, size)
    names = dict(zip(world.tables, random.permutation(list(world.tables)).tolist(), strict=True))

    def predictions(changed, seen=None, names=None):
        fits, tables = changed.run().fits, (seen or changed).tables
        sites = names.values() if names else world.tables
        return np.concatenate([changed.predict(fits[site], tables[site].values) for site in sites])

    changes = {
        "units": predictions(world.changed(lambda r: replace(r, values=r.values * units))),
        "origins": predictions(world.changed(lambda r: replace(r, values=r.values + origins))),
        "order of rows": predictions(world.changed(lambda r: r[random.permutation(len(r))]), world),
        "order of columns": predictions(
            world.changed(lambda r: replace(r, values=r.values[:, ::-1]))
        ),
        "order of sites": predictions(
            replace(world, tables={names[site]: rows for site, rows in world.tables.items()}),
            names=names,
        ),
    }
    before = predictions(world)
    return {change: float(np.abs(after - before).max()) for change, after in changes.items()}


WILD = {
    "target negated": lambda rows: replace(rows, target=-rows.target),
    "target × 1,000": lambda rows: replace(rows, target=rows.target * 1_000),
    "target + 10": lambda rows: replace(rows, target=rows.target + 10),
    "one effect + 3": lambda rows: replace(rows, target=rows.target + 3 * rows.values[:, 0]),
    "one column × 1,000": lambda rows: with_column(rows, 0, rows.values[:, 0] * 1_000),
    "one column + 10,000": lambda rows: with_column(rows, 0, rows.values[:, 0] + 10_000),
}


def wild_site_cost(seed, fault):
    """With one site in 20 made wild: the rise in the others' squared error on new rows, whether
    it alone is named, and how much worse its own model is than its ridge.
    """
    world = World.draw(seed, sites=20, rows=80, features=8, spread=0.1)
    wild, *others = world.tables
    run = world.changed(WILD[fault], [wild]).run()
    cost = (1 + world.error(run.fits, others)) / (1 + world.error(world.run().fits, others)) - 1
    new = WILD[fault](draw_rows(np.random.default_rng(seed), world.truths[wild], 2_000))
    joined, alone = (
        np.mean((world.predict(fit, new.values) - new.target) ** 2)
        for fit in (run.fits[wild], run.assess(wild).alone)
    )
    return cost, run.state.finished.findings().odd_sites == (wild,), joined / alone - 1
