"""The site's numerics, against scikit-learn, closed forms and numerical integration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from fedmtl_client.fitting import loss as loss_module
from fedmtl_client.fitting.likelihood import Likelihood, extend
from fedmtl_client.fitting.newton import Normal
from fedmtl_client.fitting.posterior import Belief, Posterior
from fedmtl_client.tables.rows import Batch, measure
from fedmtl_common.terms.moments import Scale
from tests.fusion.studies import draw_rows, numeric_study

TRUTH = np.array([0.5, 1.0, -0.7, 0.0])


def likelihood_of(batches, *, binary=False):
    """In the table's own units."""
    study = numeric_study(batches[0].values.shape[1], binary=binary)
    used = (np.arange(len(study.encoding.terms)) < study.encoding.first_marker).astype(float)
    return Likelihood.of(batches, study, measure(batches, study.encoding)).on(Scale(0 * used, used))


def weighted_rows(seed, rows, *, binary):
    random = np.random.default_rng(seed)
    batch = draw_rows(random, TRUTH, rows, binary=binary)
    return replace(batch, values=batch.values * 2 + 1, weight=random.uniform(0.2, 3, rows))


def with_ones(batch):
    return np.column_stack([np.ones(len(batch)), batch.values])


def test_least_squares_matches_the_conjugate_formula():
    batch, random = weighted_rows(0, 40, binary=False), np.random.default_rng(1)
    prior = Normal(random.normal(size=4), random.normal(size=(4, 4)))
    fitted = likelihood_of([batch[:25], batch[25:]]).fit(prior, noise=2.0)
    design, precision = with_ones(batch), np.linalg.inv(prior.covariance)
    covariance = np.linalg.inv(design.T * batch.weight @ design / 2 + precision)
    mean = covariance @ (design.T * batch.weight @ batch.target / 2 + precision @ prior.mean)
    np.testing.assert_allclose(fitted.mean, mean, atol=1e-10)
    np.testing.assert_allclose(fitted.covariance, covariance, atol=1e-10)


@pytest.mark.parametrize("separable", [False, True])
def test_logistic_matches_scikit_learn(separable):
    batch = weighted_rows(0, 80, binary=True)
    if separable:
        batch = replace(batch, target=(batch.values[:, 0] > 1).astype(float))
    fitted = likelihood_of([batch], binary=True).fit(Normal(np.zeros(4), 10 * np.eye(4)))
    peer = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    peer.fit(with_ones(batch), batch.target, sample_weight=batch.weight)
    np.testing.assert_allclose(fitted.mean, peer.coef_[0], atol=1e-5)


def test_newton_recovers_from_a_prior_far_from_the_rows():
    batch = weighted_rows(2, 200, binary=True)
    prior = Normal(np.array([60.0, -40, 40, 0]), 30 * np.eye(4))
    mean = likelihood_of([batch], binary=True).fit(prior).mean
    design = with_ones(batch)
    score = design.T @ (batch.weight * (batch.target - stats.logistic.cdf(design @ mean)))
    np.testing.assert_allclose(score, (mean - prior.mean) / 900, atol=1e-4)


@pytest.mark.parametrize(("binary", "most_passes"), [(False, 1), (True, 5)])
def test_a_table_too_large_to_keep_gives_the_same_fit_in_few_passes(
    monkeypatch, binary, most_passes
):
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    batch, prior = weighted_rows(3, 20_000, binary=binary), Normal(np.zeros(4), np.eye(4))
    batch = batch[np.argsort(batch.target)]
    expected = likelihood_of([batch], binary=binary).fit(prior).mean
    monkeypatch.setattr(loss_module, "_KEPT_CELLS", 20_000)
    batches = Counted(batch[first : first + 3_000] for first in range(0, 20_000, 3_000))
    streamed = likelihood_of(batches, binary=binary)
    batches.passes = 0
    np.testing.assert_allclose(streamed.fit(prior).mean, expected, atol=1e-6)
    assert 1 <= batches.passes <= most_passes


def test_the_posterior_matches_numerical_integration():
    """One coefficient, two groups, a t prior and an unknown residual variance, on a grid."""
    target = np.random.default_rng(4).normal(1.2, 0.8, 7)
    batch, study = Batch(np.zeros((7, 1)), target), numeric_study(1)
    groups = [Normal(np.array([mean]), np.array([[0.4]])) for mean in (0.0, 2.0)]
    belief = Belief(np.array([0.7, 0.3]), groups, dof=5, noise=1.5, noise_dof=4)
    fit = Posterior(Likelihood.of([batch], study, measure([batch], study.encoding)), belief).fit()
    grid = np.linspace(-6, 8, 4_001)
    prior = 0.7 * stats.t.pdf(grid, 5, 0, 0.4) + 0.3 * stats.t.pdf(grid, 5, 2, 0.4)
    density = prior * (((target[:, None] - grid) ** 2).sum(axis=0) + 4 * 1.5) ** (-(7 + 4) / 2)
    mean = np.average(grid, weights=density)
    assert fit.coefficients[0] == pytest.approx(mean, abs=1e-4)
    variance = np.average((grid - mean) ** 2, weights=density)
    # The covariance is that of a t distribution's scale, with 7 + 4 + 5 degrees of freedom.
    assert fit.covariance[0, 0] < variance < fit.covariance[0, 0] * 16 / 14


def test_extend_adds_what_only_these_rows_use_and_keeps_the_rest():
    study, random = numeric_study(3), np.random.default_rng(5)
    shared = draw_rows(random, TRUTH, 30)
    shared.values[:, 1:] = 7
    own = draw_rows(random, TRUTH, 30)
    own.values[:, 2], own.values[:2, 0] = 7, np.nan
    scale, prior = measure([shared], study.encoding).scale, Normal(np.array([3.0, 2]), np.eye(2))
    wider, extended = extend(study.encoding, measure([own], study.encoding), scale, prior)
    terms = [(term.kind, term.feature) for term in np.array(study.encoding.terms)[wider.used[1:]]]
    assert terms == [("number", 0), ("number", 1), ("missing", 0)]
    np.testing.assert_allclose(
        study.encoding.design(shared.values, wider) @ extended.mean,
        study.encoding.design(shared.values, scale) @ prior.mean,
    )
    np.testing.assert_allclose(extended.covariance, np.diag([1, 1, 5, 5]))
