"""A figure with its interval, and the standard error of a sum over rows that may share a person."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.arrays import Array
from fedmtl_common.student import quantile_975

People = NDArray[Any] | None
"""(n,) the same for all of one person's rows; None where each row is its own person."""


@dataclass(frozen=True)
class Statistic:
    value: float
    low: float
    high: float
    """The ends of the 95% interval."""


def error_of_sum(parts: Array, person: People) -> tuple[float, int]:
    """The standard error of Σ parts, with people as the independent units, and their number."""
    if person is not None:
        owners = np.unique(person, return_inverse=True)[1]
        parts = np.asarray(np.bincount(owners, parts - parts.mean()), np.float64)
    units = len(parts)
    return (float(parts.std(ddof=1) * units**0.5) if units > 1 else np.inf), units


def around(value: float, error: float, units: int) -> Statistic:
    reach = float(quantile_975(max(units - 1, 1)) * error)
    return Statistic(value, value - reach, value + reach)
