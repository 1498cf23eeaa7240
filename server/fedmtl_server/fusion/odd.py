"""Finds the sites that are so unlike the rest that they are left out of the others' priors."""

from collections.abc import Sequence

import numpy as np

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.encoding import Encoding, Moments
from fedmtl_common.study import MIN_QUORUM
from fedmtl_server.fusion.hierarchy import Hierarchy, fit
from fedmtl_server.fusion.measurements import Information, Measurements

# A column this many times as far-flung as at nine sites in ten is in other units, or miscoded.
_FAR_FLUNG = 20


def odd_moments(moments: Sequence[Moments], encoding: Encoding, *, binary: bool) -> Mask:
    """The sites that would swamp the common scale of some number, or of a numeric target."""
    means = np.array([np.append(part.mean, part.target_mean) for part in moments])
    variances = np.array([np.append(part.variance, part.target_variance) for part in moments])
    recorded = np.column_stack([encoding.recorded_share(means[:, :-1]) > 0, np.ones(len(means))])
    numbers = np.array([term.kind == "number" for term in encoding.terms] + [not binary])
    columns = numbers & (recorded.sum(axis=0) >= MIN_QUORUM)
    odd = np.zeros(len(means), dtype=bool)
    for mean, variance, present in zip(
        means.T[columns], variances.T[columns], recorded.T[columns] > 0, strict=True
    ):
        reach = variance[present] + (mean[present] - np.median(mean[present])) ** 2
        usual = np.sort(reach)[int(0.9 * (len(reach) - 1))]
        odd[present] |= (reach > _FAR_FLUNG**2 * usual) & (usual > 0)
    return odd


def fit_without_odd(
    measurements: Measurements, start: Hierarchy, odd: Mask
) -> tuple[Hierarchy, Information, Mask, Mask]:
    """A fit without factors, the sites that it rests on, and those that are odd.

    An odd site inflates the variances that it is judged by. So suspects are picked by a cheap
    estimate of those without them, and then judged against a real fit to the other sites.
    """

    def refit(model: Hierarchy, excluded: Mask) -> tuple[Hierarchy, Information, Mask]:
        kept = ~excluded if (~excluded).sum() >= MIN_QUORUM else np.ones_like(excluded)
        part = measurements if kept.all() else measurements[kept]
        return *fit(part, model.for_sites(len(part))), kept

    model, information, kept = refit(start, odd)
    # With few sites the variances are poorly known, and a large surprise means less.
    limits = (3 * measurements.ranks + 30) * (1 + 5 / len(odd))
    suspicion = np.zeros(len(odd))
    suspicion[kept] = _suspicion(model, information) / limits[kept]
    most = min(len(odd) // 10 + 1, int(kept.sum()) - MIN_QUORUM)
    suspects = suspicion > max(SUSPECT, np.sort(suspicion)[-most - 1])
    if not suspects.any():
        return model, information, kept, odd
    rest, rest_information, rest_kept = refit(model, ~kept | suspects)
    confirmed = suspects.copy()
    confirmed[suspects] = _surprise(rest, measurements[suspects]) > limits[suspects]
    if not confirmed.any():
        return model, information, kept, odd
    if (confirmed == suspects).all():
        return rest, rest_information, rest_kept, odd | confirmed
    return *refit(rest, ~kept | confirmed), odd | confirmed


SUSPECT = 0.6


def _suspicion(model: Hierarchy, information: Information) -> Array:
    """Roughly `_surprise`, with each site's share taken out of the mean and the variances."""
    values, others = model.variances.values, len(model.scores) - 1
    squares = values * model.residuals(information) ** 2
    resolved = values * information.precision.diagonal(axis1=1, axis2=2)
    rest = np.maximum(squares.sum(axis=0) - squares * (1 + 1 / others), 0)
    shrinkage = (rest + 0.05) / (resolved.sum(axis=0) - resolved + 0.05)
    variances = resolved * (1 - resolved + resolved * shrinkage)
    suspicion: Array = (squares / (variances + 1e-12)).sum(axis=1)
    return suspicion


def _surprise(model: Hierarchy, newcomers: Measurements) -> Array:
    """Each newcomer's squared Mahalanobis distance from what the model predicts for it."""
    centred = Measurements(newcomers.design, newcomers.values - newcomers.design @ model.effects[0])
    covariance = np.diag(model.variances.values) + model.effect_covariances[0]
    return centred.information(covariance).misfit
