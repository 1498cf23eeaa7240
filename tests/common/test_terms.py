"""Codes, logarithms, curves and interactions."""

from dataclasses import replace

import numpy as np
import pytest

from fedmtl_client.tables.rows import Batch, measure
from fedmtl_common.errors import FedmtlError, ProtocolError
from fedmtl_common.study.study import Study
from fedmtl_common.terms.code import code_value

AGE = {"name": "age", "knots": [30, 38, 45, 55, 70]}
DOSE = {"name": "dose", "log": True, "codes": ["999", "998"], "knots": [0.5, 2, 4]}
WARD = {"name": "ward", "type": "category", "levels": ["a", "b", "c"]}


def study_of(*features, interact=(), **settings):
    pairs = [{"between": pair} for pair in interact]
    content = {"target": {"name": "y"}, "features": features, "interactions": pairs, **settings}
    return Study.parse(content, "the test")


RICH = study_of(AGE, DOSE, WARD, interact=[("ward", "age")], flexible=True).encoding


def named(encoding, rows):
    matrix = encoding.expand(np.array(rows, dtype=float), np.arange(len(encoding.terms)))
    return {term.name: column for term, column in zip(encoding.terms, matrix.T, strict=True)}


def awkward_batch(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(1, 40)
    values = random.uniform([20, -0.3, 0], [80, 5, 3], (rows, 3))
    values[:, 2] = values[:, 2].astype(int)
    for place in range(2):
        values[random.random(rows) < random.choice([0, 0.3, 1]), 1] = code_value(place)
    values[random.random(values.shape) < random.choice([0, 0.3])] = np.nan
    if random.random() < 0.5:
        values[:, random.integers(3)] = random.choice([np.nan, 1.0])
    return Batch(values, random.normal(size=rows))


def test_codes_logarithms_and_interactions_have_their_stated_values():
    terms = named(RICH, [[50, np.e, 1], [np.nan, code_value(1), 2], [40, 0, np.nan]])
    expected = {
        "log(dose)": [1, np.nan, np.nan],
        "dose = 999": [0, 0, 0],
        "dose = 998": [0, 1, 0],
        "dose (missing)": [0, 0, 1],
        "age × ward = b": [5, 0, 0],
        "age × ward = c": [0, 0, 0],
    }
    for name, column in expected.items():
        np.testing.assert_allclose(terms[name], column, err_msg=name)


@pytest.mark.parametrize("seed", range(60))
def test_conversion_is_exact(seed):
    own, other = awkward_batch(2 * seed), awkward_batch(2 * seed + 1)
    moments = measure([own], RICH)
    moments.check(RICH)
    target = measure([own, other], RICH).scale
    carried = RICH.design(own.values, moments.scale) @ RICH.conversion(moments.scale, target)
    np.testing.assert_allclose(carried, RICH.design(own.values, target), atol=1e-9)
    assert np.hstack(RICH.traits(own.values)).shape == (len(own), len(RICH.trait_list))


def test_a_curve_follows_a_smooth_function_and_leaves_a_line_beyond_its_knots():
    encoding = study_of({"name": "x", "curve": True, "knots": list(np.linspace(-2, 2, 8))}).encoding
    x = np.linspace(-2, 2, 200)
    design = np.column_stack(list(named(encoding, x[:, None]).values()))
    for truth in (x**2, np.sin(2 * x), np.exp(x)):
        fitted = design @ np.linalg.lstsq(design, truth)[0]
        assert np.abs(fitted - truth).max() < 0.03 * np.ptp(truth)
    curve = encoding.block >= 0
    assert np.abs(np.corrcoef(x, design[:, curve].T)[0, 1:]).max() < 0.05
    ends = np.column_stack(list(named(encoding, [[2], [1e9], [np.nan]]).values()))[:, curve]
    np.testing.assert_array_equal(ends[1:], [ends[0], np.nan * ends[0]])


def test_only_curves_and_flexible_pairs_are_shrunk():
    assert RICH.block_names == ("age (curve)", "dose (curve)", "age × dose", "dose × ward")


def test_flexible_pairs_leave_out_the_widest_category_first():
    town = {"name": "town", "type": "category", "levels": [f"t{n}" for n in range(60)]}
    assert study_of(AGE, WARD, town, flexible=True).encoding.block_names[1:] == ("age × ward",)


def test_every_cell_of_an_interaction_is_a_trait():
    sex = {"name": "sex", "type": "category", "levels": ["f", "m"]}
    encoding = study_of(sex, WARD, interact=[("sex", "ward")]).encoding
    cells = ["combination" in trait.reason for trait in encoding.trait_list]
    every = np.array([[s, w] for w in range(3) for s in range(2)], dtype=float)
    np.testing.assert_array_equal(np.hstack(encoding.traits(every))[:, cells], np.eye(6))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([[1, 1], [4, 4]], [1, 4]),
        ([[1, 4], [4, 4], [np.nan]], [1, 4]),
        ([[1, 4], [2, 2]], [0, 0]),
        ([[1, 4], [1, 2, 4]], [0, 0]),
        ([[3], [3]], [0, 0]),
    ],
)
def test_two_values_are_pooled(columns, expected):
    encoding, parts = study_of({"name": "x"}).encoding, []
    for column in columns:
        values = np.zeros((2, 3))
        values[:, 1] = np.unique(column) if len(set(column)) == 2 else 0
        batch = Batch(np.array(column, dtype=float)[:, None], np.zeros(len(column)))
        parts.append(replace(measure([batch], encoding), values=values))
    assert encoding.pool(parts).values[:, 1].tolist() == expected
    with pytest.raises(ProtocolError, match="two values"):
        replace(parts[0], values=np.array([[0, 8, 0], [0, 9, 0.0]])).check(encoding)


@pytest.mark.parametrize(
    ("features", "interact", "fault"),
    [
        ([{"name": "x", "curve": True}], [], "at least 3 knots"),
        ([{"name": "x", "knots": [1, 3, 2]}], [], "each above the last"),
        ([{"name": "x", "log": True, "knots": [0, 1]}], [], "above 0"),
        ([WARD | {"log": True}], [], "only a number"),
        ([AGE, WARD], [("age", "sex")], "'sex', which is not a feature"),
        ([AGE, WARD], [("age", "Age")], "with itself"),
        ([{"name": "x"}, WARD], [("x", "ward")], "needs knots"),
    ],
)
def test_impossible_terms_are_refused(features, interact, fault):
    with pytest.raises(FedmtlError, match=fault):
        study_of(*features, interact=interact)
