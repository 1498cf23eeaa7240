"""A site's cross-validation under the study's penalty must not have seen its own rows."""

import numpy as np
import pytest

from fedmtl.simulation.comparison import compare_by_folds
from fedmtl.simulation.local import run_study
from fedmtl_client.fitting.newton import Normal
from fedmtl_client.methods.mocha.own_fit import without_own_pull
from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from tests.studies import BINARY


def test_taking_out_its_own_pull_keeps_the_fit_and_recovers_the_others_own_estimate():
    """Two sites that are forced to agree fit the weighted mean of their own estimates."""
    own, others, share = np.array([3.0, -1.0]), np.array([1.0, 1.0]), 0.25
    hessian, tight = 50 * np.eye(2), 1e-6
    mean = (share * own + others) / (1 + share)

    def fit(prior):
        precision = np.linalg.inv(prior.covariance)
        return np.linalg.solve(hessian + precision, hessian @ own + precision @ prior.mean)

    prior = Normal.of(mean, tight * np.eye(2))
    alone = without_own_pull(prior, fit(prior), hessian, share)
    np.testing.assert_allclose(alone.mean, others, atol=0.01)
    np.testing.assert_allclose(fit(alone), fit(prior), atol=1e-9)


@pytest.mark.parametrize(("loss", "chance"), [("logistic", np.log(2)), ("hinge", 0.47)])
def test_no_gain_is_found_in_coin_flips(loss, chance):
    target = {"name": "y", **BINARY}
    features = [{"name": f"x{number}"} for number in range(25)]
    method = {"name": "mocha", "loss": loss}
    study = Study.parse({"target": target, "features": features, "method": method}, "the test")
    random, errors = np.random.default_rng(0), []
    for _ in range(3):
        rows = {
            site: [Batch(random.normal(size=(200, 25)), random.integers(2, size=200) * 1.0)]
            for site in "abcd"
        }
        errors.append(compare_by_folds(run_study(study, rows)).overall.fedmtl)
    assert np.mean(errors) > chance
