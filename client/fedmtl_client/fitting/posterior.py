"""A site's fit under a prior whose width, like the residual variance, is itself uncertain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_client.fitting.fit import Fit
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.fitting.loss import Loss
from fedmtl_client.fitting.newton import Normal
from fedmtl_common.arrays import Array
from fedmtl_common.quadratic import Quadratic

# The logarithms of the widths that are averaged over: dense near the prior's own, and reaching
# far enough for a site that is nothing like the others. Each stands for its cell of the grid.
_GRID = np.linspace(-3.6, 4.2, 53)
_LOG_WIDTHS, _LOG_CELLS = np.sinh(_GRID), np.log(np.cosh(_GRID))
_WIDTHS = np.exp(_LOG_WIDTHS)
# The loss is expanded again if the rows ask for a width this far, in logs, from the last.
_WIDTH_SLACK = 0.5
_MOST_EXPANSIONS = 8
# Averaging over the widths moves further from the expansion than a step of this size does.
_SETTLED = 1e-3


@dataclass(frozen=True)
class Belief:
    """β ~ Σ_g weights_g · N(mean_g, s·covariance_g), before the site's rows are seen.

    dof / s and noise_dof · noise / σ² are χ² with those degrees of freedom.
    """

    weights: Array
    groups: Sequence[Normal]
    dof: float
    noise: float
    noise_dof: float
    lacking: Array | None = None
    """See `Fit.lacking`. The groups' roots have rows of 0 for these terms."""
    margin: float = 1.0
    """Intervals allow for the covariance being this many times as large. The fit does not."""


@dataclass(frozen=True)
class _Seen:
    """A prior as the rows see it. Where they have fewer directions than it, it is cut to those."""

    prior: Normal
    own: Normal
    """On the coefficients of the loss."""
    axes: Array | None = None
    """If it is cut, from `own`'s standard normal coordinates to the prior's."""

    @classmethod
    def of(cls, likelihood: Likelihood, prior: Normal) -> "_Seen":
        own = likelihood.convert(prior)
        # Cutting costs about as much as a fit, which a small prior does not repay.
        if own.root.shape[1] < 1.5 * len(own.root) + 20:
            return cls(prior, own)
        axes, square = np.linalg.qr(own.root.T)
        return cls(prior, Normal(own.mean, square.T), axes)

    def coefficients(self, coordinates: Array) -> Array:
        """On the prior's scale, at these of `own`'s."""
        whole = coordinates if self.axes is None else self.axes @ coordinates
        return self.prior.mean + self.prior.root @ whole

    @cached_property
    def root(self) -> Array:
        """From `own`'s coordinates to the coefficients on the prior's scale."""
        return self.prior.root if self.axes is None else self.prior.root @ self.axes

    @cached_property
    def unseen(self) -> Array:
        """The root of the rest of the prior's covariance."""
        if self.axes is None:
            return self.prior.root[:, :0]
        return self.prior.root - self.root @ self.axes.T


class WidthAverage:
    """One group's posterior at each width.

    With R the prior's root, RᵀHR = U·diag(λ)·Uᵀ, c = UᵀRᵀ·score and ρ = s/σ², the coordinates
    Uᵀw are independent with mean c·ρ/(1 + ρλ) and variance σ²·ρ/(1 + ρλ). Given ρ, σ² is
    conjugate and is integrated out.
    """

    def __init__(self, loss: Quadratic, prior: Normal, belief: Belief, rows: float | None) -> None:
        """`rows` is None where σ² is known to be 1."""
        loss = loss.about(prior.mean)
        root = prior.root
        strengths, self.axes = np.linalg.eigh(root.T @ loss.information @ root)
        measured = strengths > 1e-14 * strengths[-1]
        strengths, pull = strengths * measured, loss.score @ root @ self.axes * measured
        ratios = _WIDTHS / belief.noise
        growth = 1 + ratios[:, None] * strengths
        self._remaining = 1 / growth
        self.gains = ratios[:, None] * self._remaining
        self.means = self.gains * pull
        self._errors = self.gains * (1 + (belief.margin - 1) * self._remaining)
        misfit = 2 * loss.loss - self.means @ pull
        half = belief.dof / 2
        if rows is None:
            cost, self.noises = misfit + belief.dof / ratios, np.ones(len(ratios))
        else:
            # Rounding leaves this much of an exact fit's residuals.
            misfit = np.maximum(misfit, 1e-14 * loss.loss)
            squares = misfit + belief.noise_dof * belief.noise + belief.dof / ratios
            count = rows + belief.noise_dof + belief.dof
            self.noises = squares / count
            cost = count * (np.log(self.noises) + 1)
        # −2 log of the evidence times the density of log s, up to a constant.
        cost += belief.dof * (_LOG_WIDTHS - np.log(belief.noise)) + np.log(growth).sum(axis=1)
        self.shares, total = _normalise(_LOG_CELLS - cost / 2)
        self.evidence = total + half * math.log(half) - math.lgamma(half)
        self.mean = self.shares @ self.means
        self.unseen_variance = belief.margin * float(self.shares @ (self.noises * ratios))

    @property
    def width(self) -> float:
        """The geometric mean of s."""
        return float(np.exp(self.shares @ _LOG_WIDTHS))

    def variances(self, root: Array) -> Array:
        """Of root @ w, relative to the width."""
        return np.asarray((root @ self.axes) ** 2 @ (self.shares @ self._remaining))

    def root(self) -> Array:
        """Of the covariance of w: that within a width, then that between the widths."""
        within = np.sqrt((self.shares * self.noises) @ self._errors)
        between = (self.means - self.mean).T * np.sqrt(self.shares)
        return np.hstack([self.axes * within, self.axes @ between])


def _average_widths(loss: Loss, prior: Normal, belief: Belief) -> WidthAverage:
    """The posterior under one of the belief's groups, given as `prior` on the scale of `loss`."""
    if loss.family.has_residual_variance:
        return WidthAverage(loss.effective(loss.expansion), prior, belief, loss.effective_count)
    width, near = 1.0, loss.expansion
    for _ in range(_MOST_EXPANSIONS):
        near = loss.near_mode(Normal(prior.mean, prior.root * np.sqrt(width)), _SETTLED, near)
        average = WidthAverage(loss.effective(near), prior, belief, None)
        previous, width = width, average.width
        if abs(np.log(width / previous)) < _WIDTH_SLACK:
            break
    return average


def _normalise(logs: Array) -> tuple[Array, float]:
    """Shares in proportion to exp(logs), and the logarithm of their sum."""
    top = logs.max()
    shares = np.exp(logs - top)
    total = shares.sum()
    return shares / total, float(top + np.log(total))


class Posterior:
    """The site's coefficients on `likelihood.scale`, averaged over the groups and the widths."""

    def __init__(
        self, likelihood: Likelihood, belief: Belief, seen: Sequence[_Seen] | None = None
    ) -> None:
        self.likelihood, self.belief = likelihood, belief
        self._seen = seen or [_Seen.of(likelihood, group) for group in belief.groups]
        self._averages = [_average_widths(likelihood.loss, s.own, belief) for s in self._seen]
        evidence = np.array([average.evidence for average in self._averages])
        self._shares, self._evidence = _normalise(np.log(belief.weights) + evidence)
        pairs = zip(self._seen, self._averages, strict=True)
        self._means = np.array([seen.coefficients(each.axes @ each.mean) for seen, each in pairs])
        self.mean: Array = self._shares @ self._means

    def refit(self, likelihood: Likelihood) -> Array:
        """The mean for other rows under the same belief."""
        alike = likelihood.conversion is self.likelihood.conversion
        return Posterior(likelihood, self.belief, self._seen if alike else None).mean

    @property
    def covariance(self) -> Array:
        """Of the terms that are not lacking."""
        lacking = self.belief.lacking
        terms = slice(None) if lacking is None else lacking == 0
        parts = [(self._means - self.mean).T[terms] * np.sqrt(self._shares)]
        for share, seen, average in zip(self._shares, self._seen, self._averages, strict=True):
            parts.append(np.sqrt(share) * seen.root[terms] @ average.root())
            parts.append(np.sqrt(share * average.unseen_variance) * seen.unseen[terms])
        root = np.hstack(parts)
        return np.asarray(root @ root.T)

    @property
    def _lacking(self) -> Array | None:
        if (prior := self.belief.lacking) is None:
            return None
        width = self._shares @ [average.unseen_variance for average in self._averages]
        between = self._shares @ (self._means - self.mean) ** 2
        return np.where(prior > 0, width * prior + between, 0)

    @property
    def evidence(self) -> float:
        """How well the belief about β foretold the rows, as a logarithm, up to a constant.

        The belief about σ² is divided out, so that beliefs that differ in it can be compared.
        """
        if not self.likelihood.loss.family.has_residual_variance:
            return self._evidence
        ratio = self.belief.noise / self._noise
        return self._evidence + self.belief.noise_dof * (math.log(self._noise) + ratio) / 2

    @cached_property
    def _noise(self) -> float:
        return float(self._shares @ [average.shares @ average.noises for average in self._averages])

    def borrowed_shares(self) -> Array:
        """For each coefficient, the share of its prior variance that the rows leave."""
        shares = []
        for seen, average in zip(self._seen, self._averages, strict=True):
            unseen = (seen.unseen**2).sum(axis=1) + 1e-300
            whole = (seen.root**2).sum(axis=1) + unseen
            shares.append((average.variances(seen.root) + unseen) / whole)
        return np.asarray(self._shares @ shares)

    def point(self) -> Fit:
        """With no covariance."""
        loss, scale = self.likelihood.loss, self.likelihood.scale
        family = loss.family
        if family.has_residual_variance:
            dof = loss.effective_count + self.belief.noise_dof
            return Fit(family.link, scale, self.mean, None, self._noise, dof)
        mean = self.mean if family.has_shared_level else self.mean * (scale.used > 0)
        return Fit(family.link, scale, mean, dispersion=family.dispersion)

    def fit(self) -> Fit:
        covariance = self.covariance
        if not self.likelihood.loss.family.has_shared_level:
            slopes = np.arange(len(covariance)) > 0
            covariance = covariance * np.outer(slopes, slopes)
        return replace(self.point(), covariance=covariance, lacking=self._lacking)
