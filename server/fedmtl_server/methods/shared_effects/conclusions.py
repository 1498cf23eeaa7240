"""From the final sums to standard errors, degrees of freedom, and the spread across sites."""

import numpy as np
from scipy.special import chdtrc, chdtri, stdtrit

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.findings import SharedEffects
from fedmtl_common.terms.moments import Moments, Scale
from fedmtl_server.methods.shared_effects.steps import Inverse, Spread

# Satterthwaite's degrees of freedom are K − 1 even where the sites' effects are plainly alike, and
# four such sites then cover 99.9%. So they are divided by this, plus the rest times the root of
# the share of the error that is the sites' spread. Four sites then cover 93 to 98%.
_LEAST_SHARE = 0.2
# An effect whose standard error is this many of the target's SDs, or in log odds, is unknown.
_HOPELESS = 10.0


def conclude(
    mean: Array,
    inverse: Inverse,
    variances: Array,
    spread: Spread,
    sensitivity: Array,
    reach: Array,
) -> SharedEffects:
    """`spread` and `sensitivity` are totals at the fit, and `reach` comes from `reaches`.

    The sites' squared pulls on one effect are taken as a multiple of χ² with the same two moments.
    For sites of one size that is Cochran's Q, and the interval is its profile.
    """
    totals, sampling = spread.totals, inverse.covariance.diagonal()
    known: Mask = inverse.identified & (sampling * reach**2 < _HOPELESS**2)
    sensitivity = sensitivity.T
    wobble = (sensitivity * spread.solve(sensitivity, spread.estimable)).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        share = np.clip(variances @ sensitivity / sampling, 0, 1)
        dof = sampling**2 / wobble / (_LEAST_SHARE + (1 - _LEAST_SHARE) * np.sqrt(share))
        weights = np.where(known & spread.estimable, spread.weights, np.nan)
        sites = np.maximum(totals.traces**2 / weights, 1)
        within = np.maximum(totals.traces / weights - variances, 1e-300)
        statistic = sites * totals.squares / weights
        if_alike = within + _mimicked(spread) * variances
        low = statistic / chdtri(sites, 0.025) - if_alike
        # Sites that agree better than chance allows would otherwise rule out any spread at all.
        high = np.maximum(statistic, sites * within) / chdtri(sites, 0.975) - within
        quantile: Array = np.asarray(stdtrit(np.maximum(sites, 2), 0.975), float)
        return SharedEffects(
            estimate=np.where(known, mean, np.nan),
            covariance=inverse.covariance,
            dof=np.where(known, np.clip(dof, 1, 1e6), np.nan),
            sd=np.where(np.isnan(weights), np.nan, np.sqrt(variances)),
            sd_low=np.sqrt(np.clip(low, 0, variances)),
            sd_high=np.sqrt(np.maximum(high, variances)),
            heterogeneity_p=chdtrc(sites, statistic / if_alike),
            new_site_reach=quantile * np.sqrt(variances + sampling),
        )


def _mimicked(spread: Spread) -> Array:
    """The share of each effect's spread that the other spreads would take up without it.

    It is nearly all for a column that is constant within each site, whose spread is the level's
    under another name. The level has first claim.
    """
    inflation = spread.solve(np.diag(spread.weights), spread.estimable).diagonal()
    return np.append(0, 1 - 1 / np.maximum(inflation[1:], 1))


def reaches(pooled: Moments, scale: Scale, target_variance: float) -> Array:
    """For each term in use, a whole step of it on `scale`, over the target's SD.

    A step is one SD, or the gap of a term with two values. Log odds and the like have an SD of 1.
    """
    gaps = np.zeros_like(scale.spread) if pooled.values is None else np.ptp(pooled.values, axis=0)
    used = scale.used
    return np.asarray(np.maximum(gaps[used] / scale.spread[used], 1) / np.sqrt(target_variance))
