"""Spotting numbers that look to be in other units than the typical site's.

A change of units multiplies both a column's size (its root mean square) and its spread. A site that
merely has other patients or pupils seldom moves both that far, and that alone. The yardstick is the
median site, as the pooled moments would follow the very site that is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedmtl_common.arrays import Array, Mask, require_numbers
from fedmtl_common.study.study import MIN_QUORUM, Study
from fedmtl_common.terms.moments import Moments

# The closest common pairs of units are miles and kilometres (1.6), and °F and °C (1.8).
_LEAST_FACTOR = np.log(1.5)
# How many of the sites' own standard deviations away a site must be, on a log scale.
_STANDOUT = 6
# A median is some site's own figure, so it is given only to about this share.
_GRAIN = 0.05
_NO_UNIT = -1.0


@dataclass(frozen=True)
class Units:
    """Down, beside an outcome: for each of `measured_columns`, logarithms at the typical site."""

    size: Array
    spread: Array
    scatter: Array
    """Of the size, between sites. Negative where there is nothing to compare."""

    @classmethod
    def typical(cls, mean: Array, variance: Array) -> "Units":
        """From arrays (sites, columns)."""
        found = np.tile([0, 0, _NO_UNIT], (mean.shape[1], 1))
        for column, (m, v) in enumerate(zip(mean.T, variance.T, strict=True)):
            if (v > 0).sum() >= MIN_QUORUM:
                logs = _logs(m[v > 0], v[v > 0])
                middle = np.median(logs, axis=1)
                found[column, :2] = _GRAIN * np.round(middle / _GRAIN)
                found[column, 2] = 1.4826 * np.median(np.abs(logs[0] - middle[0]))
        return cls(*found.T)

    def stand_out(self, mean: Array, variance: Array, rows: Array | int) -> Mask:
        """Where these moments do, with the columns along the last axis."""
        varies = variance > 0
        variance = np.where(varies, variance, 1)
        size, spread = _logs(mean, variance)
        size, spread = size - self.size, spread - self.spread
        noise = np.sqrt(variance / (mean**2 + variance) / rows)
        odd = np.abs(size) > np.maximum(_LEAST_FACTOR, _STANDOUT * np.hypot(self.scatter, noise))
        return np.asarray(
            odd & (spread / np.where(odd, size, 1) > 0.4) & varies & (self.scatter >= 0)
        )

    def warnings(self, study: Study, own: Moments) -> tuple[str, ...]:
        """For a site, about its own table."""
        names, mean, variance = measured_columns(study, [own])
        for part in (self.size, self.spread, self.scatter):
            require_numbers("the typical units", part, len(names))
        return tuple(
            f"This table may record {names[column]} in other units: its values are about "
            f"{np.exp(_logs(mean[0, column], variance[0, column])[0] - self.size[column]):.2g} "
            "times the typical site's. If so, correct it and tell the study's lead."
            for column in np.flatnonzero(self.stand_out(mean[0], variance[0], own.rows))
        )


def measured_columns(study: Study, moments: Sequence[Moments]) -> tuple[list[str], Array, Array]:
    """The names of the columns with units, and their means and variances (sites, columns).

    A site's variance is given as 0 for a column of 0 and 1, which has no unit.
    """
    encoding = study.encoding
    chosen = np.flatnonzero(np.append(encoding.measured, study.family.has_residual_variance))
    names = [*(term.name for term in encoding.terms), study.target.name]
    mean = np.array([np.append(part.mean, part.target_mean) for part in moments])
    variance = np.array([np.append(part.variance, part.target_variance) for part in moments])
    for site, part in enumerate(moments):
        if part.values is not None:
            variance[site, :-1][(part.values == [[0], [1]]).all(axis=0)] = 0
    return [names[column] for column in chosen], mean[:, chosen], variance[:, chosen]


def _logs(mean: Array, variance: Array) -> Array:
    """Of the size and of the spread."""
    return np.asarray(np.log([mean**2 + variance, variance]) / 2)
