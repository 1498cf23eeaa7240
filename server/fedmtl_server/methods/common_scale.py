"""The common scale, on which every effect is expected to be of about the same size."""

from collections.abc import Sequence

import numpy as np

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.study.study import MIN_QUORUM, Study
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Moments, Scale

# A column this many times as far-flung as at nine sites in ten is in other units, or miscoded.
_FAR_FLUNG = 20


def far_flung(moments: Sequence[Moments], study: Study) -> Mask:
    """The sites that would swamp the spread of some number, or of a numeric target."""
    encoding = study.encoding
    means = np.array([np.append(part.mean, part.target_mean) for part in moments])
    variances = np.array([np.append(part.variance, part.target_variance) for part in moments])
    recorded = np.column_stack([encoding.recorded_share(means[:, :-1]), np.ones(len(means))]) > 0
    numbers = np.append(encoding.measured, study.family.has_residual_variance)
    far = np.zeros(len(means), dtype=bool)
    for column in np.flatnonzero(numbers & (recorded.sum(axis=0) >= MIN_QUORUM)):
        sites = recorded[:, column]
        mean = means[sites, column]
        reach = variances[sites, column] + (mean - np.sort(mean)[len(mean) // 2]) ** 2
        usual = np.sort(reach)[int(0.9 * (len(reach) - 1))]
        far[sites] |= (reach > _FAR_FLUNG**2 * usual) & (usual > 0)
    return far


def common_scale(
    moments: Sequence[Moments], encoding: Encoding, far: Mask, *, widen_rare: bool = False
) -> tuple[Scale, Moments]:
    """The scale, and the pooled moments of the sites that set it.

    Sites that are `far` count only for the terms that are constant everywhere else.
    """
    ordinary = [part for part, out in zip(moments, far, strict=True) if not out]
    if len(ordinary) < 2:
        ordinary = list(moments)
    pooled = encoding.pool(ordinary)
    centre, spread = pooled.scale.centre, pooled.scale.spread
    if widen_rare:
        spread = widened(pooled, encoding)
    if len(ordinary) == len(moments):
        return encoding.damped(Scale(centre, spread)), pooled
    everyone, varies = encoding.pool(moments).scale, spread > 0
    centre = np.where(varies, centre, everyone.centre)
    return encoding.damped(Scale(centre, np.where(varies, spread, everyone.spread))), pooled


def widened(pooled: Moments, encoding: Encoding) -> Array:
    """The terms' SDs, but for one with two values the geometric mean of that and half their gap.

    Standardised, a rare level would be expected to have an enormous effect.
    """
    spread = pooled.scale.spread
    if pooled.values is None:
        return spread
    gaps = np.ptp(pooled.values, axis=0) * (encoding.block < 0)
    return np.where(gaps > 0, np.sqrt(spread * gaps / 2), spread)
