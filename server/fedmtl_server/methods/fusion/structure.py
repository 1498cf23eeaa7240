"""The search for factors and groups. Residuals suggest them, and the evidence decides."""

from dataclasses import replace

import numpy as np

from fedmtl_common.algebra import whitening
from fedmtl_common.arrays import Array
from fedmtl_server.methods.fusion.groups import Groups, best_cuts, find_groups
from fedmtl_server.methods.fusion.hierarchy import MIN_SUPPORT, Hierarchy, fit, supported
from fedmtl_server.methods.fusion.measurements import Information, Measurements

MAX_FACTORS = 12
# D has already absorbed part of any factor, and the more so the fewer the d coefficients. So the
# edge is multiplied by margin · d / (d + absorbed). Otherwise a pattern in two or three is missed.
# The margin saves the fits that chance would then propose where there are many sites.
_EDGE_MARGIN, _ABSORBED = 1.05, 2.5


def add_factors(
    measurements: Measurements, model: Hierarchy, information: Information
) -> tuple[Hierarchy, Information]:
    while len(loadings := _excess_directions(model, information)[: _room(model)]):
        candidate, its_information = fit(measurements, model.with_factors(loadings), model.evidence)
        if candidate.evidence <= model.evidence or len(candidate.effects) <= len(model.effects):
            break
        model, information = candidate, its_information
    return model, information


def add_groups(
    measurements: Measurements, model: Hierarchy, information: Information, most: int
) -> tuple[Hierarchy, Information, Groups]:
    """Groups along the factors, and along further factors that only groups could justify."""
    groups = find_groups(*model.score_likelihoods(information), most)
    while len(groups.centres) < most and _room(model):
        if (proposal := _split_by_one_coefficient(model, information)) is None:
            break
        candidate, its_information = fit(measurements, proposal)
        its_groups = find_groups(*candidate.score_likelihoods(its_information), most)
        better = candidate.evidence + its_groups.gain > model.evidence + groups.gain
        if not better or len(its_groups.centres) <= len(groups.centres):
            break
        model, information, groups = candidate, its_information, its_groups
    return model, information, groups


def _room(model: Hierarchy) -> int:
    factors, size = len(model.effects) - 1, model.effects.shape[1]
    return max(min(MAX_FACTORS, len(model.scores) // MIN_SUPPORT, size) - factors, 0)


def _excess_directions(model: Hierarchy, information: Information) -> Array:
    """Loadings (m, d), strongest first, along which the residuals vary more than by chance.

    The residuals a_k have covariance P_k, so whitened by ΣP_k their scatter has eigenvalues below
    the Marchenko-Pastur edge. Adding D⁻¹ plays down the directions that few sites have measured.
    """
    sites, spreads = len(model.scores), np.sqrt(model.variances.values)
    total = information.precision * np.outer(spreads, spreads) + np.eye(len(spreads))
    whiten = whitening(total).T
    measured = max(len(spreads) - (whiten**2).sum(), 0)
    edge = (1 + np.sqrt(measured / sites)) ** 2
    edge *= _EDGE_MARGIN * len(spreads) / (len(spreads) + _ABSORBED)
    whiten *= spreads[:, None]
    whitened = model.residuals(information) @ whiten
    left, singular, right = np.linalg.svd(whitened, full_matrices=False)
    chosen = (singular**2 > max(edge, 1.2)) & supported(left)
    return np.asarray(np.sqrt(sites * (singular[chosen, None] ** 2 - 1)) * right[chosen] @ whiten.T)


def _split_by_one_coefficient(model: Hierarchy, information: Information) -> Hierarchy | None:
    """A further factor that parts the sites where some coefficient has two clear modes.

    Groups that differ in few coefficients make no correlation, so D alone explains their variance.
    """
    deviations = model.residuals(information) * model.variances.values
    deviations -= deviations.mean(axis=0)
    sites, size = deviations.shape
    if sites < 2 * MIN_SUPPORT:
        return None
    removed, lower = best_cuts(deviations)
    left = np.maximum(1 - removed / ((deviations**2).sum(axis=0) + 1e-300), 1e-3)
    share = lower.mean(axis=0)
    # What a narrower spread gains, less the cost of naming each site's side and the coefficient.
    gains = sites * (share * np.log(share) + (1 - share) * np.log1p(-share) - np.log(left) / 2)
    if gains.max() < np.log(size):
        return None
    best = gains.argmax()
    side = (lower[:, best] - share[best]) / np.sqrt(share[best] * (1 - share[best]))
    proposal = model.with_factors((side @ deviations)[None] / sites)
    logs = model.variances.logs + np.log(left[best]) * (np.arange(size) == best)
    return replace(proposal, variances=replace(model.variances, logs=logs))
