"""The fit from sums, against restricted likelihood worked out directly."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.linalg import block_diag

from fedmtl_common.mixed_model import Measured
from fedmtl_server.methods.shared_effects.conclusions import conclude
from fedmtl_server.methods.shared_effects.steps import Inverse, Scoring, Spread


def fit(measured, steps=60):
    reach = np.full(measured.design.shape[2], 0.01)
    scoring = Scoring.start(reach)
    for _ in range(steps):
        variances, marginal = scoring.variances, measured.marginal(scoring.variances)
        inverse = Inverse.of(marginal.precision)
        mean = inverse.covariance @ marginal.pulls(0 * reach).sum(axis=0)
        spread = Spread(marginal.totals(mean, inverse.covariance), reach > 0)
        scoring = scoring.advance(spread)
    return conclude(
        mean, inverse, variances, spread, marginal.sensitivity(inverse.covariance), reach
    )


def estimates(values):
    """Of one effect, each with a variance of 1."""
    return Measured(np.ones((len(values), 1, 1)), np.array(values, float)[:, None])


@pytest.mark.parametrize("seed", range(4))
def test_it_reaches_the_maximum_of_the_restricted_likelihood(seed):
    random = np.random.default_rng(seed)
    design = random.normal(size=(12, 3, 3)) * random.lognormal(1, 0.7, (12, 1, 1))
    truths = random.normal(1, [0.8, 0.3, 0], (12, 3))
    values = (design @ truths[..., None])[..., 0] + random.normal(size=(12, 3))
    rows = design.reshape(-1, 3)

    def direct(spreads):
        covariance = block_diag(*(np.eye(3) + each * spreads**2 @ each.T for each in design))
        precision = rows.T @ np.linalg.solve(covariance, rows)
        mean = np.linalg.solve(precision, rows.T @ np.linalg.solve(covariance, values.ravel()))
        likelihood = stats.multivariate_normal.logpdf(values.ravel(), rows @ mean, covariance)
        return np.linalg.slogdet(precision)[1] / 2 - likelihood, mean, precision

    best = optimize.minimize(lambda spreads: direct(spreads)[0], np.full(3, 0.5)).x
    _, mean, precision = direct(best)
    found = fit(Measured(design, values))
    np.testing.assert_allclose(found.sd, np.abs(best), atol=1e-3)
    np.testing.assert_allclose(found.estimate, mean, atol=1e-4)
    np.testing.assert_allclose(found.covariance, np.linalg.inv(precision), atol=1e-4)


def test_sites_of_one_size_give_cochrans_test_and_its_profile():
    values = np.array([-2.0, 0.5, 1, 3, 4.5, 6])
    found, squares = fit(estimates(values)), 5 * values.var(ddof=1)
    assert found.heterogeneity_p[0] == pytest.approx(stats.chi2.sf(squares, 5))
    ends = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 5) - 1)
    assert [found.sd_low[0], found.sd_high[0]] == pytest.approx(ends)


def test_sites_that_agree_exactly_do_not_rule_out_a_spread():
    found = fit(estimates([1, 1, 1, 1]))
    assert (found.sd[0], found.sd_low[0]) == (0, 0)
    assert found.sd_high[0] > 1


@pytest.mark.parametrize("spread", [0, 1, 2, 3, 10])
def test_four_sites_cover_whatever_their_spread(spread):
    """Their mean and their scatter are independent, so the coverage is an integral over one."""
    covered, total = [], np.hypot(1, spread)
    for squares in stats.chi2.ppf((np.arange(40) + 0.5) / 40, 3):
        found = fit(estimates(total * np.sqrt(squares) / 2 * np.array([1, 1, -1, -1])), steps=6)
        reach = stats.t.ppf(0.975, found.dof[0]) * np.sqrt(found.covariance[0, 0])
        covered.append(2 * stats.norm.cdf(reach / (total / 2)) - 1)
    assert 0.93 <= np.mean(covered) <= 0.985


def test_an_effect_that_one_site_measured_has_no_spread():
    design = np.tile(np.eye(2), (5, 1, 1))
    design[1:, 1] = 0
    found = fit(Measured(design, np.arange(10.0).reshape(5, 2) * design.diagonal(0, 1, 2)))
    assert found.estimate[1] == pytest.approx(1)
    assert np.isnan([found.sd[1], found.heterogeneity_p[1], found.new_site_reach[1]]).all()
