import math

import numpy as np
import pytest

from fedmtl.reports.axis import Axis
from fedmtl.reports.figures import Interval, figure


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0.00"),
        (-0.354, "−0.35"),
        (0.00123, "0.0012"),
        (12.34, "12.3"),
        (1234567.8, "1,234,568"),
    ],
)
def test_a_figure_keeps_the_digits_that_matter(value, text):
    assert figure(value) == text


def test_an_intervals_ends_can_be_told_apart_and_zero_has_no_sign():
    assert Interval(1013.25, 1013.21, 1013.29).range_text("plain") == "1,013.21 to 1,013.29"
    assert Interval(-0.001, -2, 2).text("plain") == "0.00"
    assert Interval(1.5, 0.012, 190).range_text("ratio") == "0.012 to 190"


@pytest.mark.parametrize("kind", ["plain", "ratio"])
def test_any_axis_holds_its_values_and_has_a_few_distinct_ticks(kind):
    random = np.random.default_rng(0)
    for _ in range(500):
        if kind == "plain":
            centre = random.normal() * 10 ** random.uniform(-2, 4)
            values = random.normal(centre, 1, 4) * 10 ** random.uniform(-12, 12)
        else:
            values = np.exp(random.normal(random.normal(), 10 ** random.uniform(-3, 0.8), 4))
        axis = Axis.covering(kind, values, math.nan)
        assert all(0 < axis.place(value) < 100 for value in values)
        labels = [label for _, label in axis.ticks]
        assert 2 <= len(set(labels)) == len(labels) <= 7, values


@pytest.mark.parametrize("values", [[], [0, 0], [3, 3], [0, math.inf], [1e-300, 1e300]])
@pytest.mark.parametrize("kind", ["plain", "ratio", "share"])
def test_degenerate_values_still_fall_on_the_axis(kind, values):
    axis = Axis.covering(kind, values)
    assert all(0 <= axis.place(value) <= 100 for value in [*values, *dict(axis.ticks)])
