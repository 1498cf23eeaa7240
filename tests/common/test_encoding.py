import numpy as np
import pytest

from fedmtl_client.tables.rows import Batch, gather, measure
from fedmtl_common.terms.level import UNDECLARED
from tests.studies import small_batch, small_study

ENCODING = small_study().encoding


def holed_batch(seed):
    """With scattered holes, and sometimes a column that is absent or constant."""
    random = np.random.default_rng(seed)
    batch = small_batch(seed, random.integers(1, 40))
    batch.values[random.random(batch.values.shape) < random.choice([0, 0.3])] = np.nan
    if random.random() < 0.6:
        batch.values[:, random.integers(3)] = random.choice([np.nan, 1.0])
    return batch


def test_terms_are_named_and_expanded():
    assert [term.name for term in ENCODING.terms] == [
        *("(intercept)", "age", "dose", "ward = b", "ward = c"),
        *("age (missing)", "dose (missing)", "ward (missing)"),
    ]
    rows = np.array([[40, np.nan, 2], [50, 1, UNDECLARED], [60, 2, np.nan]])
    nan = np.nan
    expected = [
        [1, 40, nan, 0, 1, 0, 1, 0],
        [1, 50, 1, nan, nan, 0, 0, 0],
        [1, 60, 2, nan, nan, 0, 0, 1],
    ]
    np.testing.assert_array_equal(ENCODING.expand(rows, np.arange(8)), expected)


@pytest.mark.parametrize("seed", range(40))
def test_pooled_moments_are_those_of_all_the_rows(seed):
    batches = [holed_batch(3 * seed + part) for part in range(3)]
    pooled = ENCODING.pool([measure([batch], ENCODING) for batch in batches])
    whole = gather(batches)
    terms = np.ma.masked_invalid(ENCODING.expand(whole.values, np.arange(8)))
    recorded = terms.count(axis=0) > 0
    np.testing.assert_allclose(pooled.mean[recorded], terms.mean(axis=0)[recorded], atol=1e-12)
    np.testing.assert_allclose(pooled.variance, terms.var(axis=0).filled(0), atol=1e-12)
    assert pooled.target_variance == pytest.approx(whole.target.var())


@pytest.mark.parametrize("seed", range(40))
def test_conversion_carries_a_design_to_the_common_scale(seed):
    own, other = holed_batch(2 * seed), holed_batch(2 * seed + 1)
    source, target = measure([own], ENCODING).scale, measure([own, other], ENCODING).scale
    carried = ENCODING.design(own.values, source) @ ENCODING.conversion(source, target)
    np.testing.assert_allclose(carried, ENCODING.design(own.values, target), atol=1e-12)


def test_a_column_constant_everywhere_has_exactly_no_spread():
    batches = [
        Batch(np.tile([0.1, 1.7e9 + 0.3, 1], (n, 1)), np.arange(float(n))) for n in (3, 7, 11)
    ]
    assert measure(batches, ENCODING).scale.used.tolist() == [0]
