"""The figures to publish, from the uploads: the mixed model, and each site's own estimates."""

from functools import partial, reduce
from operator import add, methodcaller

import numpy as np

from fedmtl_common.algebra import apply
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.findings import SharedEffects, SiteEstimates
from fedmtl_common.mixed_model import Marginal, Measured
from fedmtl_server.methods.fusion.uploads import Expanded, Uploads
from fedmtl_server.methods.shared_effects.conclusions import conclude
from fedmtl_server.methods.shared_effects.steps import Inverse, Scoring, Spread

_MOST_STEPS = 30
# The fit has settled when a step would add this to its log likelihood, for each coefficient, and
# no site's point of expansion moves by this much in its linear predictor.
_SETTLED_GAIN, _SETTLED_POINT = 1e-4, 0.01
# Newton's steps toward a site's own estimate. More would only chase one that is infinite.
_OWN_STEPS = 3


def shared_effects(uploads: Uploads, kept: Mask, penalty: Array, reach: Array) -> SharedEffects:
    """`penalty` (d,) is the prior precision of each mean: 0 but for curves and flexible pairs."""
    scoring, uploads = Scoring.start(reach), uploads.allowing_for_tilt()
    for _ in range(_MOST_STEPS):
        variances = scoring.variances
        parts = uploads.each(partial(_marginal, kept, variances), uploads.stacks)
        marginals, precisions, pulls = zip(*filter(None, parts), strict=True)
        inverse = Inverse.of(sum(precisions) + np.diag(penalty))
        mean = inverse.covariance @ sum(pulls)
        totals = reduce(
            add, uploads.each(methodcaller("totals", mean, inverse.covariance), marginals)
        )
        spread = Spread(totals, varying=penalty == 0)
        scoring = scoring.advance(spread)
        if uploads.curved:
            modes = list(uploads.each(partial(_modes, variances, mean), uploads.stacks))
            uploads = uploads.toward(uploads.gather(modes))
        if scoring.promise < _SETTLED_GAIN * len(mean) and uploads.moved < _SETTLED_POINT:
            break
    sensitivity = reduce(
        add, uploads.each(methodcaller("sensitivity", inverse.covariance), marginals)
    )
    return conclude(mean, inverse, variances, spread, sensitivity, reach)


def _marginal(
    kept: Mask, variances: Array, stack: Expanded
) -> tuple[Marginal, Array, Array] | None:
    """Of the stack's `kept` sites, if it has any; with their precision, and their pull on μ = 0."""
    if not (chosen := kept[stack.expansions.sites]).any():
        return None
    measured = stack.skewed(variances, unbiased=True)
    if not chosen.all():
        measured = Measured(measured.design[chosen], measured.values[chosen])
    marginal = measured.marginal(variances)
    return marginal, marginal.precision, marginal.pulls(0 * variances).sum(axis=0)


def _modes(variances: Array, mean: Array, stack: Expanded) -> Array:
    return stack.measured.marginal(variances).modes(mean)


def site_estimates(uploads: Uploads, shared: Array, held: Mask) -> SiteEstimates:
    """The `held` terms, of curves and flexible pairs, stay at their `shared` values: no site could
    fit them alone, and they would leave it nothing to say of the others.
    """
    fixed = shared * held

    def alone(stack: Expanded) -> Array:
        design, values = stack.measured.design, stack.measured.values
        design, values = design * ~held, values - design @ fixed
        solver = np.asarray(np.linalg.pinv(design, rtol=1e-9), float)
        identified = np.einsum("kij,kji->ki", solver, design) > 1 - 1e-6
        errors = np.where(identified, np.linalg.norm(solver, axis=2), np.nan)
        return np.stack([apply(solver, values), errors], axis=1)

    for step in range(1 + _OWN_STEPS * uploads.curved):
        parts = list(uploads.each(alone, uploads.stacks))
        estimates, errors = uploads.gather(parts).transpose(1, 0, 2)
        if step < _OWN_STEPS:
            uploads = uploads.toward(estimates + fixed)
    return SiteEstimates(np.where(np.isnan(errors), np.nan, estimates), errors)
