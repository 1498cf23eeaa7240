"""The site's part of the default method: summarise the shared view, then finish under the prior."""

from dataclasses import dataclass, replace

import numpy as np

from fedmtl_client.fitting.cross_validation import assess, fit_alone
from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.fitting.likelihood import Likelihood, extend
from fedmtl_client.fitting.newton import Normal
from fedmtl_client.fitting.posterior import Belief, Posterior
from fedmtl_client.methods.base import SitePart
from fedmtl_client.privacy.shared_view import Withheld
from fedmtl_common.arrays import LARGEST, Array, require, require_numbers
from fedmtl_common.methods.base import Outcome
from fedmtl_common.methods.fusion import MAX_GROUPS, Prior, Summary
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from fedmtl_common.wording import count

# A site keeps to its own ridge if that foretells its rows better by this much log evidence.
_CONTRADICTION = 3.0
# With fewer rows than this it takes four times as much: one stray row can then make the case for a
# steep ridge, which runs wild beyond the few values that it has seen.
_FEW_ROWS = 10


class FusionSite(SitePart):
    def contribute(self) -> Summary | Withheld:
        return self.summary

    def describe(self, upload: Summary) -> str:
        family, last = self._study.family, "the point at which the loss was expanded"
        last = "the residual variance" if family.has_residual_variance else last
        return (
            f"It also holds the model's estimate along {count(len(upload.estimate), 'direction')}, "
            f"those directions, the variance along each, and {last}. Together these show how the "
            "terms vary with each other and with the target."
        )

    def finish(self, outcome: Outcome) -> Fit:
        return self._choose(outcome).fit()

    def assess(self, outcome: Outcome) -> Assessment | None:
        return self._choose(outcome).assess()

    def conclude(self, outcome: Outcome) -> tuple[Fit, Assessment | None]:
        choice = self._choose(outcome)
        return choice.fit(), choice.assess()

    def _prior(self, outcome: Outcome) -> Prior:
        assert isinstance(outcome, Prior)
        return outcome

    def _choose(self, outcome: Outcome) -> "_Choice":
        """The fit under the prior, unless the rows contradict it."""
        prior, own = _checked(self._prior(outcome), self._study), self._likelihood
        if prior.dispersion:
            own = replace(own, loss=own.loss.dispersed(prior.dispersion))
        own = own.compact()
        alone, joined = fit_alone(own), Posterior(*_adopt(prior, own))
        needed = _CONTRADICTION * (4 if own.moments.rows < _FEW_ROWS else 1)
        if alone.evidence - joined.evidence >= needed:
            # Rows whose level is not the others', as with no events, may still share the effects.
            # The prior has failed once, so it is held to a stricter mark.
            joined, needed = Posterior(joined.likelihood, _at_own_level(joined, alone)), needed / 3
        return _Choice(alone, joined if alone.evidence - joined.evidence < needed else alone)


@dataclass(frozen=True)
class _Choice:
    alone: Posterior
    chosen: Posterior

    def fit(self) -> Fit:
        borrowed = (self.chosen is not self.alone) & (self.chosen.borrowed_shares() > 0.5)
        return replace(self.chosen.fit(), borrowed=borrowed)

    def assess(self) -> Assessment | None:
        return assess(self.chosen.likelihood, self.chosen.refit, self.alone)


def _at_own_level(joined: Posterior, alone: Posterior) -> Belief:
    """`joined`'s belief about the effects, with `alone`'s about the site's average row."""
    average, (ridge,) = joined.likelihood.conversion[0], alone.belief.groups
    groups = []
    for group in joined.belief.groups:
        mean, root = group.mean.copy(), np.pad(group.root, ((0, 0), (0, 1)))
        mean[0] += ridge.mean[0] - average @ mean
        root[0] -= average @ root
        root[0, -1] = ridge.root[0, 0]
        groups.append(Normal(mean, root))
    return replace(joined.belief, groups=groups)


def _adopt(prior: Prior, own: Likelihood) -> tuple[Likelihood, Belief]:
    """The rows' likelihood and the prior, on a scale that has every term of either."""
    root, lacking = _root(prior, own.moments.scale)
    extended = [
        extend(own.encoding, own.moments, prior.scale, Normal(mean, root)) for mean in prior.means
    ]
    scale, groups = extended[0][0], [group for _, group in extended]
    residual = prior.residual_variance, prior.residual_dof
    lacking = None if lacking is None else lacking[scale.used]
    # Few degrees of freedom mean that the study barely knows how far sites differ. Its likeliest
    # value then predicts best, but is too small so often that five tiny sites would cover 89%.
    margin = 1 + 2 / prior.dof
    return own.on(scale), Belief(prior.weights, groups, prior.dof, *residual, lacking, margin)


def _root(prior: Prior, own: Scale) -> tuple[Array, Array | None]:
    """Of the prior's covariance, less the levels that the rows do lack; and the variances of those
    among all the study's terms. The rows can have levels that the upload had not.
    """
    joint = Normal.of(prior.means[0], prior.covariance).root
    if prior.lacking is None:
        return joint, None
    used, lacking = prior.scale.used, np.zeros(len(own.spread))
    lacking[used] = prior.lacking * (own.spread[used] == 0)
    held = np.flatnonzero(prior.lacking * own.spread[used])
    root = np.zeros((len(used), len(joint) + len(held)))
    root[prior.lacking == 0, : len(joint)] = joint
    root[held, len(joint) + np.arange(len(held))] = np.sqrt(prior.lacking[held])
    return root, lacking


def _checked(prior: Prior, study: Study) -> Prior:
    prior.scale.check(len(study.encoding.terms))
    groups, size = prior.weights.size, len(prior.scale.used)
    require(1 <= groups <= MAX_GROUPS, "the prior has an impossible number of groups")
    require_numbers("the prior's weights", prior.weights, groups, least=1 / LARGEST)
    require(abs(prior.weights.sum() - 1) < 1e-6, "the prior's weights do not sum to 1")
    require_numbers("the prior's means", prior.means, groups, size)
    if prior.lacking is not None:
        require_numbers("the prior's variances", prior.lacking, size, least=0)
        require(prior.lacking[0] == 0, "the prior lacks the constant")
        size = int((prior.lacking == 0).sum())
    require_numbers("the prior's covariance", prior.covariance, size, size)
    require_numbers("the residual variance", prior.residual_variance, least=1 / LARGEST)
    require_numbers("the dispersion", prior.dispersion, least=0)
    fixed = not study.family.has_residual_variance
    require(not fixed or prior.residual_variance == 1, "this outcome has no residual variance")
    require(
        0 < prior.dof < 1e6 and 0 < prior.residual_dof < 1e6,
        "the prior's degrees of freedom are impossible",
    )
    return prior
