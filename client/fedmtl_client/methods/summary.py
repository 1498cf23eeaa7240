"""The shared view's loss, blurred, as independent Gaussian estimates. Every method starts here."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_client.fitting.newton import Normal, mode, near_mode
from fedmtl_client.fitting.repeats import Repeats
from fedmtl_client.privacy.noise import JITTER_ROWS, Noise
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.shared_view import View
from fedmtl_common.algebra import measured_axes, roots, square_root
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Family
from fedmtl_common.methods.fusion import Summary
from fedmtl_common.quadratic import Quadratic
from fedmtl_common.terms.moments import Moments

# The last step is a tenth of one row's pull, so no trace is left of where the search began.
_SETTLED = 1e-2
# The prior standard deviation of the level, which keeps the expansion finite with no events.
_LEVEL_SPREAD = 3.0
# A scalar that only says where to expand is rounded to this step, so that it tells of no row.
_STEP = 0.25


def summarise(view: View, policy: Policy, secret: bytes) -> Summary:
    noise = Noise.of(secret, view, policy.strength) if policy.noise else None
    summary = _Summariser(view, noise).summary()
    left_out = view.rows.left_out.total()
    moments = replace(summary.moments, left_out=left_out if left_out >= policy.min_count else None)
    return replace(summary, moments=moments)


@dataclass(frozen=True)
class _Summariser:
    """Vectors are coefficients of the view's design. The outcomes reach the result only through
    the noisy score: the point of expansion is fitted to that, never to the rows.
    """

    view: View
    noise: Noise | None

    def summary(self) -> Summary:
        loss, noise = self.view.likelihood.loss, self.noise
        exact = self._project(loss.expansion)
        row = exact.information[0, 0] * self._constant[0] ** 2 / self._total_weight
        residual_variance = 1.0
        if loss.family.has_residual_variance:
            row = residual_variance = self._residual_variance(exact)
        moments, shift, stated = self.view.moments, np.zeros(len(exact.score)), None
        if noise:
            leverage, rank = self.view.leverage, len(shift)
            root = square_root(noise.score_covariance(loss.family, leverage.of_score, row, rank))
            shift = noise.draw(root)
            moments = self._with_target(noise.features(self.view), shift, noise)
            # Its exact value would give counts away, and a rough one serves.
            roughness = 4 * leverage.of_curvature + np.eye(rank) / np.sqrt(16 * rank)
            stated = noise.blur(root, roughness)
            if loss.family.has_residual_variance:
                residual_variance *= noise.factor(self.view)
                if loss.family.has_events:
                    # The residuals of a 0/1 target would count its events.
                    residual_variance = moments.target_variance * self._total_weight / moments.rows
        features = self._features(moments)
        near = self._near_fit(exact, shift, stated, features, moments)
        if repeats := self._repeats:
            discount = repeats.discount(near.information)
            stated = None if stated is None else discount @ stated @ discount.T
            near = repeats.allow_for(near)
        tilt = 0.0
        if noise:
            # The directions that are cut off already hide that share of any count.
            size = self.view.leverage.of_curvature * len(shift) / (self.view.axes.shape[1] + 1)
            near = replace(near, information=noise.blur(square_root(near.information), size))
            tilt = noise.tilt_variance(size)
        summary = replace(_along_directions(near, stated, features, moments), tilt=tilt)
        if not loss.family.has_residual_variance:
            family = self._stated_family(moments)
            saturation = _rounded(family.saturation(self._mean_size))
            dispersion = float(f"{family.dispersion:.1g}")
            return replace(summary, saturation=saturation, dispersion=dispersion)
        return replace(summary, residual_variance=residual_variance, point=None)

    def _near_fit(
        self,
        exact: Quadratic,
        shift: Array,
        stated: Array | None,
        features: Array,
        moments: Moments,
    ) -> Quadratic:
        """The noisy loss about its minimum, or about a ridge fit if it is not a sum of squares.

        The ridge decides only where the loss is expanded, and is no part of the result. It is
        stiffened by the noise's covariance, since the noisy loss may have no minimum at all.
        """
        loss, basis = self.view.likelihood.loss, self.view.basis
        if loss.family.has_residual_variance:
            noisy = replace(exact, score=exact.score + shift)
            return noisy.about(exact.centre + np.linalg.solve(exact.information, noisy.score))
        total, size = moments.target_mean * moments.rows, self._mean_size * moments.rows
        start = features[:, 0] * _rounded(loss.family.start(total, size))
        emphasis = self.view.likelihood.encoding.emphasis(moments.scale)
        spreads = emphasis / np.sqrt(max(float(emphasis @ emphasis) - 1, 1))
        spreads[0] = _LEVEL_SPREAD
        ridge = Normal(start, features * spreads)
        stiffness = np.zeros_like(exact.information) if stated is None else stated
        added = Quadratic(start, 0, shift, stiffness)

        def expand(centre: Array) -> Quadratic:
            return self._project(loss.expand_with_level(basis @ centre)) + added.about(centre)

        here = exact + added.about(exact.centre) if loss.family.has_shared_level else expand(start)
        near = near_mode(expand, here, ridge, _SETTLED)
        near = near.about(mode(near, ridge))
        score = near.score + stiffness @ (near.centre - start)
        return Quadratic(near.centre, 0, score, near.information - stiffness)

    def _project(self, near: Quadratic) -> Quadratic:
        view = self.view
        centre = view.directions @ near.centre
        information = view.basis.T @ near.information @ view.basis
        return Quadratic(centre, near.loss, near.score @ view.basis, information)

    def _residual_variance(self, near: Quadratic) -> float:
        loss = self.view.likelihood.loss
        squares = np.maximum(
            2 * near.loss - near.score @ np.linalg.solve(near.information, near.score), 0
        )
        fitted = np.trace(self._repeats.inflation) if self._repeats else len(near.score)
        return float(squares / np.maximum(loss.count - fitted, 1))

    def _with_target(self, moments: Moments, shift: Array, noise: Noise) -> Moments:
        """The target's total moves with the score's noise, or it would be a second reading."""
        family = self.view.likelihood.loss.family
        moved = float(shift @ self._constant) / self._total_weight
        mean = moments.target_mean + moved * (1 + family.dispersion * moments.target_mean)
        share = np.clip(mean, 0.5 / moments.rows, 1 - 0.5 / moments.rows)
        variance = moments.target_variance * noise.factor(self.view)
        if family.has_events:
            variance = share * (1 - share)
        elif not family.has_residual_variance:
            # With few events, the sum of their squares would count them.
            added = noise.strength * JITTER_ROWS * noise.random.standard_normal() / moments.rows
            variance = abs(variance + moved + added)
        return replace(moments, target_mean=float(mean), target_variance=float(variance))

    def _stated_family(self, moments: Moments) -> Family:
        """With few events the dispersion rests on their exact number, so it is blurred as much."""
        family = self.view.likelihood.loss.family
        if not (self.noise and family.dispersion):
            return family
        spread = JITTER_ROWS / np.sqrt(1 + max(moments.target_mean, 0) * moments.rows)
        factor = np.exp(min(self.noise.strength * spread, 2) * self.noise.random.standard_normal())
        return replace(family, dispersion=float(family.dispersion * factor))

    def _features(self, moments: Moments) -> Array:
        """(r, terms in use) the view's directions on the scale of the moments that are sent."""
        view, exact = self.view, self.view.moments.scale
        directions = view.directions.copy()
        if view.cut:
            # Along the directions cut off, every row is taken to be at the mean that is sent.
            moved = (moments.mean - exact.centre)[exact.used[1:]] / exact.spread[exact.used[1:]]
            along = moved @ view.basis[1:] @ view.directions[:, 1:]
            directions[:, 1:] += np.outer(self._constant, moved - along)
        return directions @ view.likelihood.encoding.conversion(exact, moments.scale)

    @property
    def _constant(self) -> Array:
        return self.view.directions[:, 0]

    @cached_property
    def _total_weight(self) -> float:
        view = self.view
        if next(iter(view.rows)).weight is None:
            return view.moments.rows
        return float(sum(batch.weight.sum() for batch in view.rows if batch.weight is not None))

    @property
    def _mean_size(self) -> float:
        return float(self._constant @ self._constant) / self._total_weight

    @cached_property
    def _repeats(self) -> Repeats | None:
        view, repeats = self.view, self.view.likelihood.loss.repeats
        if repeats is None:
            return None
        turn = square_root(repeats.gram) @ view.basis
        turn = turn @ roots(turn.T @ turn)[1]
        return replace(repeats, inflation=turn.T @ repeats.inflation @ turn)


def _rounded(value: float) -> float:
    return _STEP * round(value / _STEP)


def _along_directions(
    near: Quadratic, noise: Array | None, features: Array, moments: Moments
) -> Summary:
    """Along the directions in which both the rows' error and the noise are independent."""
    strengths, axes = measured_axes(near.information)
    whiten, design = axes / np.sqrt(strengths), (axes * np.sqrt(strengths)).T
    rows = design @ features
    added, turn = np.linalg.eigh(rows @ rows.T if noise is None else whiten.T @ noise @ whiten)
    directions = turn.T @ rows
    lengths = np.linalg.norm(directions, axis=1)
    # An eigenvector's sign comes from the exact rows.
    units = np.copysign(lengths, directions @ np.sqrt(np.arange(2, directions.shape[1] + 2)))
    point = turn.T @ design @ near.centre / units
    return Summary(
        moments,
        directions / units[:, None],
        point + near.score @ whiten @ turn / units,
        lengths**-2,
        residual_variance=1.0,
        noise=None if noise is None else np.maximum(added, 0) / lengths**2,
        point=point,
    )
