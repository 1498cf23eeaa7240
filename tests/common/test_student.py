import numpy as np
from scipy import stats

from fedmtl_common.student import quantile_975


def test_the_quantile_is_scipys_at_any_degrees_of_freedom():
    dof = np.append(np.geomspace(1, 1e14, 1_999), np.inf).reshape(2, -1)
    np.testing.assert_allclose(quantile_975(dof), stats.t.ppf(0.975, dof), rtol=2e-9)
    np.testing.assert_allclose(quantile_975(None), stats.norm.ppf(0.975))
    np.testing.assert_allclose(quantile_975(7), stats.t.ppf(0.975, 7))


def test_no_degrees_of_freedom_give_no_interval():
    assert np.isnan(quantile_975(np.array([0, np.nan]))).all()
