"""The half-width of a 95% interval, in standard errors.

scipy has it, but loading scipy for it would add a third to the time that a small site takes.
"""

import math
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from fedmtl_common.arrays import Array

Z_95 = NormalDist().inv_cdf(0.975)
# Beyond this, the difference of two log-gammas keeps fewer digits than the first order in 1/ν has.
_MANY = 1e5


def quantile_975(dof: float | Array | None) -> Any:
    """Of Student's t, or of the normal distribution for None. It is NaN below 1 degree."""
    if isinstance(dof, np.ndarray):
        return np.reshape([_quantile(each) for each in dof.ravel().tolist()], dof.shape)
    return Z_95 if dof is None else _quantile(dof)


@lru_cache(maxsize=1_024)
def _quantile(dof: float) -> float:
    """With t = √ν·tan θ, P(0 < T < t) = c·∫ cos^(ν−1) from 0 to θ, and c = Γ(ν/2 + ½)/(√π·Γ(ν/2)).

    That is concave in θ, so Newton's method rises to its root from the normal quantile.
    """
    if not 1 <= dof <= _MANY:
        return Z_95 * (1 + (Z_95**2 + 1) / (4 * dof)) if dof > _MANY else math.nan
    area = 0.475 * math.sqrt(math.pi) * math.exp(math.lgamma(dof / 2) - math.lgamma(dof / 2 + 0.5))
    (nodes, weights), angle, step = _gauss_rule(), math.atan(Z_95 / math.sqrt(dof)), 1.0
    while step > 1e-8 * angle:
        below = angle * float(weights @ np.cos(angle * nodes) ** (dof - 1))
        step = (area - below) / math.cos(angle) ** (dof - 1)
        angle += step
    return math.sqrt(dof) * math.tan(angle)


@cache
def _gauss_rule() -> tuple[Array, Array]:
    """For an integral from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    return (nodes + 1) / 2, weights / 2
