"""The coordinator's model on bare arrays, against dense Gaussian algebra and known truths."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from fedmtl_common.algebra import squared_products, whitening
from fedmtl_common.errors import FedmtlError
from fedmtl_server.methods.fusion import fuse_gaussians
from fedmtl_server.methods.fusion.measurements import Measurements


def observe(random, truths, noise):
    sites, size = truths.shape
    roots = noise * (np.eye(size) + random.normal(0, 0.3 / size**0.5, (sites, size, size)))
    return truths + (roots @ random.normal(size=(sites, size, 1)))[:, :, 0], roots @ roots.mT


def central(seed, sites=15, size=4, spread=0.3):
    random = np.random.default_rng(seed)
    truths = random.normal(size=size) + random.normal(0, spread, (sites, size))
    return truths, *observe(random, truths, 0.4)


def grouped(seed, sizes, size=10):
    random = np.random.default_rng(seed)
    truths = np.repeat(random.normal(size=(len(sizes), size)), sizes, axis=0)
    truths += random.normal(0, 0.1, truths.shape)
    return truths, *observe(random, truths, 0.4)


@pytest.mark.parametrize("size", [1, 2, 7, 33])
def test_whitening(size):
    lower = np.tril(np.random.default_rng(size).uniform(0, 0.3, (3, size, size))) + np.eye(size)
    np.testing.assert_allclose(whitening(lower @ lower.mT), np.linalg.inv(lower), atol=1e-12)


def test_information_is_the_marginal_likelihood_whatever_a_site_measured():
    random = np.random.default_rng(0)
    designs = [random.normal(size=(rank, 4)) for rank in (1, 4, 2)]
    values = [random.normal(size=len(design)) for design in designs]
    variances, centre = random.uniform(0.1, 2, 4), random.normal(size=4)
    found = Measurements.stack(designs, values).information(variances)
    logs = -(found.by_site((found.values - found.root @ centre) ** 2) + found.log_determinant) / 2
    for design, value, log in zip(designs, values, logs, strict=True):
        covariance = design * variances @ design.T + np.eye(len(value))
        expected = multivariate_normal.logpdf(value, design @ centre, covariance)
        assert log - len(value) * np.log(2 * np.pi) / 2 == pytest.approx(expected)


@pytest.mark.parametrize("ranks", [(1, 5, 3, 3, 20, 15), (20, 19, 20, 20, 2, 15)])
def test_sums_over_sites_match_their_dense_precisions(ranks):
    random = np.random.default_rng(0)
    designs = [random.normal(size=(rank, 20)) for rank in ranks]
    variances, weights = random.uniform(0.1, 2, 20), random.uniform(size=6)
    found = Measurements.stack(designs, [d[:, 0] for d in designs]).information(variances)
    dense = np.array(
        [d.T @ np.linalg.solve(d * variances @ d.T + np.eye(len(d)), d) for d in designs]
    )
    squares = sum(squared_products(root, root) for _, _, root in found.runs())
    np.testing.assert_allclose(squares, (dense**2).sum(axis=0))
    np.testing.assert_allclose(found.total(weights), np.tensordot(weights, dense, 1))
    np.testing.assert_allclose(found.traces(dense[1]), (dense * dense[1]).sum(axis=(1, 2)))


def test_the_posterior_matches_one_dense_solve():
    _, estimates, covariances = central(1)
    fused = fuse_gaussians(estimates, covariances)
    model = fused.population.hierarchy
    assert len(model.effects) == 1
    prior = np.kron(np.ones((15, 15)), np.diag(model.effect_variances[0]))
    prior += np.kron(np.eye(15), np.diag(model.variances.values))
    gain = prior @ np.linalg.inv(prior + block_diag(*covariances))
    np.testing.assert_allclose(fused.estimates.ravel(), gain @ estimates.ravel(), atol=1e-4)
    errors = np.sqrt((prior - gain @ prior).diagonal())
    np.testing.assert_allclose(fused.errors.ravel(), errors, atol=1e-4)


def test_a_priors_mean_is_that_of_the_other_sites():
    _, estimates, covariances = central(2, sites=4)
    population = fuse_gaussians(estimates, covariances).population
    model = population.hierarchy
    weights = np.linalg.inv(covariances + np.diag(model.variances.values))[1:]
    precision = weights.sum(axis=0) + np.diag(1 / model.effect_variances[0])
    expected = np.linalg.solve(precision, (weights @ estimates[1:, :, None]).sum(axis=0))
    np.testing.assert_allclose(population.prior(0).means, expected.T, atol=1e-3)


def test_the_spread_of_each_coefficient_is_recovered():
    spreads = np.array([0.4, 0.7, 1, 3])
    _, estimates, covariances = central(3, sites=600, spread=spreads)
    variation = fuse_gaussians(estimates, covariances).population.variation
    np.testing.assert_allclose(variation, spreads, rtol=0.15)


@pytest.mark.parametrize("sizes", [(25, 15, 10), (92, 8), (8, 6)])
def test_groups_are_found_and_borrow_among_themselves(sizes):
    truths, estimates, covariances = grouped(4, sizes)
    fused, labels = fuse_gaussians(estimates, covariances), np.repeat(range(len(sizes)), sizes)
    assert (fused.groups == labels).all()
    np.testing.assert_allclose(fused.weights.sum(axis=1), 1)
    assert (fused.weights * (labels[:, None] == labels)).sum(axis=1).min() > 0.95
    assert np.mean((fused.estimates - truths) ** 2) < 0.3 * np.mean((estimates - truths) ** 2)


@pytest.mark.parametrize("size", [1, 3, 12])
def test_groups_that_differ_in_one_coefficient_are_found(size):
    random, labels = np.random.default_rng(size), np.repeat([0, 1], [14, 10])
    truths = random.normal(size=size) + random.normal(0, 0.1, (24, size))
    truths[:, -1] += 3 * labels
    assert (fuse_gaussians(*observe(random, truths, 0.3)).groups == labels).all()


def test_two_sites_never_form_a_group_of_their_own():
    _, estimates, covariances = grouped(5, (18, 2))
    prior = fuse_gaussians(estimates, covariances).population.prior(0)
    assert len(prior.weights) == 1
    apart = estimates[18:].mean(axis=0) - estimates[:18].mean(axis=0)
    assert np.sqrt(apart @ prior.covariance @ apart) < 0.2 * apart @ apart


def test_low_rank_structure_is_found():
    random = np.random.default_rng(6)
    truths = random.normal(size=(40, 2)) @ random.normal(size=(2, 30))
    estimates, covariances = observe(random, truths, 1)
    fused = fuse_gaussians(estimates, covariances)
    assert fused.population.groups.centres.shape == (1, 2)
    left, singular, right = np.linalg.svd(estimates, full_matrices=False)
    knowing_the_rank = left[:, :2] * singular[:2] @ right[:2]
    errors = [np.mean((each - truths) ** 2) for each in (fused.estimates, knowing_the_rank)]
    assert errors[0] < 1.25 * errors[1]


@pytest.mark.parametrize("spread", [0.03, 0.3, 3, 30])
def test_no_structure_is_invented_and_no_harm_done(spread):
    fused_error = own_error = 0
    for seed in range(8):
        truths, estimates, covariances = central(seed, sites=20, size=8, spread=spread)
        fused = fuse_gaussians(estimates, covariances)
        assert not fused.groups.any()
        fused_error += np.mean((fused.estimates - truths) ** 2)
        own_error += np.mean((estimates - truths) ** 2)
    assert fused_error < 1.005 * own_error


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (3, 1), (30, 1), (4, 60)])
def test_any_shape_can_be_fused(shape):
    _, estimates, covariances = central(7, *shape)
    fused = fuse_gaussians(estimates, covariances)
    assert np.abs(fused.estimates - estimates).max() < 2
    np.testing.assert_allclose(fused.weights.sum(axis=1), 1)


def test_an_exact_estimate_is_kept():
    _, estimates, covariances = central(8)
    covariances[3] = 0
    np.testing.assert_allclose(
        fuse_gaussians(estimates, covariances).estimates[3], estimates[3], atol=1e-6
    )


def test_a_negative_covariance_is_refused():
    _, estimates, covariances = central(9)
    with pytest.raises(FedmtlError, match="negative eigenvalue"):
        fuse_gaussians(estimates, -covariances)
