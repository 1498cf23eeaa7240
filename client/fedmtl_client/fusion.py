"""The site's half of the default method: summarise the shared view, then finish under the prior."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fedmtl_client.assess import assess
from fedmtl_client.half import Assessment, Fit
from fedmtl_client.likelihood import Gaussian, Likelihood, Loss, Quadratic, extend
from fedmtl_client.policy import Policy
from fedmtl_client.posterior import Belief, Posterior
from fedmtl_client.rows import Rows, measure
from fedmtl_client.view import View, Withheld, shared_view
from fedmtl_common.arrays import require, require_numbers
from fedmtl_common.errors import ProtocolError
from fedmtl_common.messages import Outcome
from fedmtl_common.methods.fusion import MAX_GROUPS, Prior, Summary
from fedmtl_common.study import Study

SLOPE = 1.0


class FusionSite:
    def __init__(self, study: Study, rows: Rows, policy: Policy) -> None:
        self._study, self._rows, self._policy = study, rows, policy

    def contribute(self) -> Summary | Withheld:
        return self._upload

    def finish(self, outcome: Outcome) -> Fit:
        likelihood, belief = self._adopt(outcome)
        posterior = Posterior(likelihood, belief)
        means = np.array([group.mean for group in belief.groups])
        before = belief.weights @ (
            [(group.root**2).sum(axis=1) for group in belief.groups]
            + (means - belief.weights @ means) ** 2
        )
        return replace(posterior.fit(), borrowed=posterior.covariance.diagonal() > before / 2)

    def assess(self, outcome: Outcome) -> Assessment | None:
        likelihood, belief = self._adopt(outcome)
        return assess(likelihood, lambda part: Posterior(part, belief).mean)

    @cached_property
    def _upload(self) -> Summary | Withheld:
        view = shared_view(self._rows, self._study, self._policy)
        return view if isinstance(view, Withheld) else summarise(view, self._study.target.binary)

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood.of(self._rows, self._study, measure(self._rows, self._study.encoding))

    def _adopt(self, outcome: Outcome) -> tuple[Likelihood, Belief]:
        """The prior, widened to the terms of this site's rows, and their likelihood on its scale."""
        prior, own = _check(outcome, self._study), self._likelihood
        root = Gaussian.of(prior.means[0], prior.covariance).root
        extended = [
            extend(own.encoding, own.moments, prior.scale, Gaussian(mean, root))
            for mean in prior.means
        ]
        groups = [group for _, group in extended]
        belief = Belief(
            prior.weights, groups, prior.dof, prior.residual_variance, prior.residual_dof
        )
        return own.on(extended[0][0]), belief


def summarise(view: View, binary: bool) -> Summary:
    """The view's likelihood as independent Gaussian estimates."""
    size = len(view.directions)
    loss = Loss.of(view.rows, view.design, view.moments, binary=binary, size=size)
    near = _expand_logistic(loss) if binary else loss.latest
    precisions, axes = np.linalg.eigh(near.information)
    measured = precisions > 1e-13 * precisions[-1]
    precisions, axes = precisions[measured], axes[:, measured].T
    steps = axes @ near.score / precisions
    squares = max(2 * near.loss - steps**2 @ precisions, 0)
    noise = 1.0 if binary else float(squares / max(loss.count - len(axes), 1))
    estimate = axes @ near.centre + steps
    return Summary(view.moments, axes @ view.directions, estimate, 1 / precisions, noise)


def _expand_logistic(loss: Loss) -> Quadratic:
    spreads = np.full(len(loss.start), SLOPE)
    spreads[0] = 5
    return loss.near_mode(Gaussian(loss.start, np.diag(spreads)))


def _check(prior: Outcome, study: Study) -> Prior:
    if not isinstance(prior, Prior):
        raise ProtocolError("the outcome is not that of the method fusion")
    prior.scale.check(len(study.encoding.terms))
    groups, size = prior.weights.size, len(prior.scale.used)
    require(1 <= groups <= MAX_GROUPS, "the prior has an impossible number of groups")
    require_numbers("the prior's weights", prior.weights, groups, least=1e-100)
    require(abs(prior.weights.sum() - 1) < 1e-6, "the prior's weights do not sum to 1")
    require_numbers("the prior's means", prior.means, groups, size)
    require_numbers("the prior's covariance", prior.covariance, size, size)
    for name in ("dof", "residual_variance", "residual_dof"):
        require_numbers(f"the prior's {name}", getattr(prior, name), least=1e-100)
    require(not study.target.binary or prior.residual_variance == 1, "two classes have no noise")
    return prior
