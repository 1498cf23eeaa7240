"""Where a number's curve may bend. Sites read the knots, so none is a sample row's own value."""

import math

import numpy as np

from fedmtl.drafting.guess import FEWEST_TO_COPY
from fedmtl_common.arrays import Array
from fedmtl_common.study.columns import MAX_KNOTS

_KNOTS = 8
# A large table can place finer bends, and has a knot for each 9 in the root of its rows. A fit's
# time grows with the square of the terms, so all the columns together get about this many at most.
_ROOT_ROWS_A_KNOT, _ALL_KNOTS = 9, 200
# Of very many columns each has fewer than the usual number, as no study could measure them all.
_MOST_IN_ALL = 900
_TAIL = 0.02
FEWEST_KNOTS = 4
"""With fewer, a curve is no more than an effect for each value."""


def usual_value(values: Array) -> float | None:
    """The one that most rows share, if there is one."""
    distinct, counts = np.unique_counts(values)
    shared = 2 * counts.max(initial=0) > len(values) and counts.max() >= FEWEST_TO_COPY
    return float(distinct[counts.argmax()]) if shared else None


def knots_from(values: Array, *, curved: bool, positive: bool, columns: int) -> list[float]:
    """Two for the usual range of some recorded values; more if it is to be curved, and can be.

    `columns` is how many columns may have a curve.
    """
    distinct = np.unique(values)
    if len(distinct) < 2:
        return []
    # Quantiles would all fall on a value that most rows share.
    varied = values[values != usual_value(values)]
    room_for = min(math.isqrt(len(values)) // _ROOT_ROWS_A_KNOT, _ALL_KNOTS // columns, MAX_KNOTS)
    usual = min(_KNOTS, max(_MOST_IN_ALL // columns, FEWEST_KNOTS))
    # With fewer rows between them, the knots would trace the rows themselves.
    most = max(len(varied) // FEWEST_TO_COPY, 2)
    points = _quantiles(varied, min(max(room_for, usual), most))
    if not curved or len(points) < FEWEST_KNOTS:
        points = next(
            ends
            for ends in (points[[0, -1]], _quantiles(values, 2), distinct[[0, -1]])
            if ends[0] < ends[-1]
        )
    gaps = np.diff(points)
    room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    room = np.minimum(room, points) if positive else room
    outward = np.where(np.arange(len(points)) < len(points) / 2, -1, 1)
    return [_beside(*each, distinct) for each in zip(points, room / 3, outward, strict=True)]


def knots_within(low: float, high: float, *, curved: bool, positive: bool) -> list[float]:
    """Evenly over a declared range, on the scale on which the number enters."""
    space = np.geomspace if positive and low > 0 else np.linspace
    points = space(low, high, (_KNOTS if curved else 2) + (positive and low <= 0))
    return [float(f"{point:.6g}") for point in points if point > 0 or not positive]


def centre_between(knots: list[float], values: Array, *, positive: bool) -> float:
    """A round number near the values' median, or with no values near the middle of two knots."""
    low, high = knots
    middle = math.sqrt(low * high) if positive else (low + high) / 2
    middle = float(np.median(values)) if len(values) else middle
    room = min((high - low) / 5, middle) if positive else (high - low) / 5
    return round(middle, -math.floor(math.log10(room))) + 0.0


def _quantiles(values: Array, count: int) -> Array:
    """The outermost leave enough rows beyond them to say nothing of any one."""
    tail = min(max(_TAIL, FEWEST_TO_COPY / len(values)), 0.25)
    return np.unique(np.quantile(values, np.linspace(tail, 1 - tail, count), method="nearest"))


def _beside(point: float, room: float, outward: int, taken: Array) -> float:
    """A round number within about `room` of the point, which is none of those taken."""
    digits = -math.floor(math.log10(room))
    knot = round(float(point), digits)
    for finer in range(digits + 1, digits + 17):
        if not np.isclose(taken, knot, rtol=1e-13, atol=0).any():
            break
        knot = round(knot + int(outward) * 5 * 10.0**-finer, finer)
    return knot + 0.0
