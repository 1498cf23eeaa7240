"""Tables that break a naive fit."""

from dataclasses import replace

import numpy as np
import pytest

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import UNGUARDED, Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from tests.fusion.studies import World, with_column
from tests.studies import BINARY

pytestmark = pytest.mark.filterwarnings("error")
FIRST = ["site0000"]
both_outcomes = pytest.mark.parametrize("binary", [False, True])


def predictor_error(world, original, sites=None):
    """The mean squared error, at the changed world's rows, of the original's linear predictor."""
    fits, errors = world.run().fits, []
    for site in sites or world.tables:
        truth = world.truths[site][0] + original.tables[site].values @ world.truths[site][1:]
        errors.append(np.mean((world.predict(fits[site], world.tables[site].values) - truth) ** 2))
    return np.mean(errors)


@both_outcomes
@pytest.mark.parametrize("seconds", [1, 3e7])
def test_unix_timestamps(binary, seconds):
    world = World.draw(0, binary=binary)
    stamped = world.changed(lambda rows: with_column(rows, 0, 1.7e9 + seconds * rows.values[:, 0]))
    assert predictor_error(stamped, world) == pytest.approx(predictor_error(world, world), rel=1e-4)


@both_outcomes
@pytest.mark.parametrize("kind", ["collinear", "constant within each site", "constant"])
def test_a_column_that_adds_nothing_costs_little(binary, kind):
    def errors(seed):
        random = np.random.default_rng(seed)
        truths = np.array([0.3, 1, -0.5, 0.4, 0]) + random.normal(0, 0.2, (15, 5)) * [1, 1, 1, 1, 0]
        world = World.of(random, truths, 80, binary=binary)
        column = {
            "collinear": lambda rows: rows.values[:, 0] - 2 * rows.values[:, 1],
            "constant within each site": lambda rows: random.normal(),
            "constant": lambda rows: 0.1,
        }[kind]
        awkward = world.changed(lambda rows: with_column(rows, 3, column(rows)))
        return predictor_error(awkward, world), predictor_error(world, world)

    # In one study, a column that is constant within sites can follow their levels by chance.
    with_it, without = np.sum([errors(seed) for seed in (1, 2, 3)], axis=0)
    assert with_it < 1.2 * without


def test_a_site_borrows_a_column_that_it_never_recorded():
    world = World.draw(2, rows=200, spread=0.05)
    fit = world.changed(lambda rows: with_column(rows, 1, np.nan), FIRST).run().fits["site0000"]
    assert fit.borrowed[2]
    assert fit.coefficients[2] == pytest.approx(world.truths["site0000"][2], abs=0.15)


def test_a_site_borrows_an_absent_level_and_learns_one_that_nobody_shared():
    random, effects = np.random.default_rng(3), np.array([0, 2, -2, 3])
    ward = {"name": "ward", "type": "category", "levels": list("abcd")}
    study = Study.parse({"target": {"name": "y"}, "features": [ward]}, "a test")
    levels = {"p": [0, 1] * 30 + [3, 3]} | {site: [0, 1, 2] * 20 for site in "qrst"}
    rows = {
        site: [Batch(np.array(codes, float)[:, None], random.normal(effects[codes], 0.3))]
        for site, codes in levels.items()
    }
    fits = run_study(study, rows).fits
    predicted = study.encoding.design(np.arange(4.0)[:, None], fits["p"].scale)
    np.testing.assert_allclose(predicted @ fits["p"].coefficients, effects, atol=0.5)
    assert fits["p"].borrowed[2:].tolist() == [True, False]
    assert len(fits["q"].coefficients) == 3


@both_outcomes
def test_fewer_rows_than_coefficients(binary):
    world = World.draw(4, sites=40, rows=18, features=24, spread=0.05, binary=binary)
    knowing_nothing = np.mean([truth @ truth for truth in world.truths.values()])
    assert world.error(world.run().fits) < (0.6 if binary else 0.1) * knowing_nothing


@pytest.mark.parametrize("kind", ["one class", "separable"])
def test_a_degenerate_logistic_site(kind):
    world = World.draw(5, sites=15, rows=100, binary=True)
    rows = world.tables["site0000"]
    target = np.ones(100) if kind == "one class" else (rows.values[:, 0] > 0).astype(float)
    fits = world.changed(lambda rows: replace(rows, target=target), FIRST).run().fits
    assert np.mean((world.predict(fits["site0000"], rows.values) > 0) == target) > 0.9
    assert np.abs(fits["site0000"].coefficients).max() < 100
    others = list(world.tables)[1:]
    assert world.error(fits, others) < 1.25 * world.error(world.run().fits, others)


@pytest.mark.parametrize("spread", [0, 0.3])
def test_zero_residual_variance(spread):
    world = World.draw(6, spread=spread, noise=0)
    assert world.error(world.run().fits) < 1e-12


def test_one_exact_site_among_noisy_ones():
    world, truth = World.draw(7), World.draw(7).truths["site0000"]
    exact = world.changed(lambda r: replace(r, target=truth[0] + r.values @ truth[1:]), FIRST)
    fits, others = exact.run().fits, list(world.tables)[1:]
    assert world.error(fits, FIRST) < 1e-3
    assert world.error(fits, others) < 1.1 * world.error(world.run().fits, others)


def test_a_constant_target():
    world = World.draw(8).changed(lambda rows: replace(rows, target=np.full(len(rows), 2.5)))
    for site, fit in world.run().fits.items():
        np.testing.assert_allclose(world.predict(fit, world.tables[site].values), 2.5)


def ragged_table(random, columns, binary):
    """A few rows in wild units, with holes, copies, constants and outliers at random."""
    rows = int(random.choice([1, 3, 12, 15, 40, 200]))
    values = random.standard_t(random.choice([1, 30]), (rows, len(columns)))
    values = np.where(random.random(len(columns)) < 0.2, values[:, :1], values)
    values = np.where(random.random(len(columns)) < 0.2, values[:1], values)
    values = np.where(random.random(len(columns)) < 0.2, values > 1, values)
    target = values.sum(axis=1) * random.choice([0, 1, 1, 50]) + random.choice([0, 0, 1e4])
    target += random.normal(size=rows) * random.choice([0, 1, 1])
    values = values * columns * random.choice([1, 1, 1, 1e4], len(columns)) + 100 * columns
    values[random.random(values.shape) < random.choice([0, 0, 0.3, 1], len(columns))] = np.nan
    return Batch(values, (target > 0).astype(float) if binary else target)


@pytest.mark.parametrize("seed", range(40))
def test_any_ragged_study_gives_finite_models(seed):
    random, binary = np.random.default_rng(seed), seed % 2 == 1
    columns = 10.0 ** random.integers(-6, 7, random.integers(1, 8))
    features = [{"name": f"x{index}"} for index in range(len(columns))]
    target = {"name": "y", **(BINARY if binary else {})}
    study = Study.parse({"target": target, "features": features}, "a test")
    guarded = seed % 4 < 2
    count = random.integers(15, 30) if guarded else random.integers(3, 12)
    rows = {f"s{index}": [ragged_table(random, columns, binary)] for index in range(count)}
    run = run_study(study, rows, Policy() if guarded else UNGUARDED)
    findings = run.state.finished.findings()
    affinity = findings.affinity.matrix()
    for numbers in (findings.coefficients, findings.errors, affinity, findings.variation):
        assert np.isfinite(numbers).all()
    for site, fit in run.fits.items():
        assert np.isfinite(fit.coefficients).all()
        assert (fit.covariance.diagonal() > 0).all()
        if assessment := run.assess(site):
            assert np.isfinite([assessment.held_out_alone, assessment.held_out_joined]).all()
