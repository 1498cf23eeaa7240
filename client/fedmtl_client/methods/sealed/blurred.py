"""A site's exact loss, with its share of the noise of one large site, and its terms in the totals.

The noise is drawn once and sits inside the loss, so no number of rounds shows what lies under it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_client.fitting.cross_validation import fit_alone
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.fitting.loss import Loss
from fedmtl_client.fitting.newton import Normal, near_mode
from fedmtl_client.methods.sealed.survey import Survey
from fedmtl_client.privacy.leverage import Leverage
from fedmtl_client.privacy.noise import Noise
from fedmtl_client.privacy.screening import Screened
from fedmtl_common.algebra import measured_axes, roots, square_root
from fedmtl_common.arrays import Array
from fedmtl_common.methods.sealed.messages import MASS, WEIGHT, Groundwork, Trial
from fedmtl_common.mixed_model import Marginal, Measured
from fedmtl_common.quadratic import Quadratic

# What the other sites are taken to know, in rows, of a direction that the noise may have made up.
# A row that is alone in it by a third of a unit or more then counts as alone in the study.
_FLOOR = 1e-3
# The noise also turns the others' directions a little, which lends up to a third of a row to one
# that they lack. So in telling who is alone, their rows count for only this much.
_TRUSTED = 0.03
# The step in the linear predictor by which a row's third derivative is taken.
_NUDGE = 1e-4


@dataclass(frozen=True)
class Placed:
    """A site's rows among those of the whole study. Matrices are in the rough units."""

    likelihood: Likelihood
    gram: Array
    """Of these rows."""
    of_curvature: Array
    of_score: Array
    """As in `Leverage`, by the leverages in the whole study."""


def place(survey: Survey, groundwork: Groundwork) -> tuple[Screened, Placed | None]:
    """The rows that the rules for one large site would keep; and their sums, if there are any."""
    assert groundwork.gram is not None and groundwork.units is not None
    rows, typical = survey.within_reach(groundwork), groundwork.units.centre[MASS]
    strengths, axes = np.linalg.eigh(groundwork.gram - survey.exact_gram(rows, groundwork))
    # No eigenvalue of the noise is likely to be larger than this.
    margin = 2 * np.sqrt(len(axes) + 1) * groundwork.gram_noise
    known = strengths - margin
    others = typical * axes * np.maximum(known, _FLOOR) @ axes.T
    trusted = _TRUSTED if margin else 1
    vouched = typical * axes * np.maximum(trusted * known, _FLOOR) @ axes.T
    rows = survey.without_rare(rows, groundwork)
    while any(map(len, rows)):
        likelihood = Likelihood.of(rows, survey.study).on(groundwork.rough)
        own = typical * survey.exact_gram(rows, groundwork)
        alone = _leverage(likelihood, roots(own + vouched)[1]).alone
        if survey.policy.fewest_holders == 1 or not len(alone):
            root, whitening = roots(own + others)
            leverage = _leverage(likelihood, whitening)
            sizes = (root @ part @ root for part in (leverage.of_curvature, leverage.of_score))
            return rows, Placed(likelihood, own, *sizes)
        rows = rows.without(alone, "values that no other row of the study shares")
    return rows, None


def _leverage(likelihood: Likelihood, whitening: Array) -> Leverage:
    values, used = likelihood.moments.values, likelihood.moments.scale.used
    flags = [] if values is None else np.flatnonzero(np.ptp(values, axis=0)[used]).tolist()
    return Leverage.of(likelihood.loss, likelihood.conversion @ whitening, flags)


@dataclass(frozen=True)
class BlurredLoss:
    """Of coefficients θ on the common scale: `loss` at `turn`·θ + `offset`, plus `added`."""

    loss: Loss
    turn: Array
    offset: Array
    added: Quadratic
    """The linear term, about the site's own fit."""
    covariance: Array | None
    """Of its slope."""
    least_squares: float
    """The part of the squared residuals that no coefficients can fit, with its own noise."""

    @classmethod
    def of(cls, placed: Placed, groundwork: Groundwork, noise: Noise, each: float) -> "BlurredLoss":
        likelihood, scale = placed.likelihood, groundwork.scale
        assert scale is not None
        loss, own = likelihood.loss, likelihood.conversion
        alone = fit_alone(likelihood.on(likelihood.moments.scale))
        back = np.linalg.pinv(own, 1e-10)
        fit, common = back @ alone.mean, likelihood.encoding.conversion(groundwork.rough, scale)
        tilt, covariance, least = np.eye(len(fit)), None, _least_squares(loss)
        added = Quadratic(own @ fit, 0, np.zeros(len(own)), np.zeros((len(own), len(own))))
        if noise.strength:
            centring = np.eye(len(fit))
            if not loss.family.has_shared_level:
                centring[:, 0] -= placed.gram[0] / placed.gram[0, 0]
            tilt = _tilt(placed, groundwork, centring, noise, each)
            row = _row_variance(loss, alone.point().residual_variance, groundwork)
            of_score = back.T @ centring @ placed.of_score @ centring.T @ back
            covariance = noise.score_covariance(loss.family, of_score, row, len(fit))
            added = replace(added, score=noise.draw(square_root(covariance)))
            # The sum of squares moves by about a row too.
            share = 2 * row * noise.strength / groundwork.sites**0.5
            least *= noise.random.lognormal(0, share / max(least, 2 * share))
        offset = own @ (fit - tilt @ fit)
        return cls(loss, own @ tilt @ common, offset, added, covariance, least)

    def marginal(self, trial: Trial) -> tuple[Marginal, float]:
        """What the site says of the mean effects, and any squared residuals at its own mode."""
        loss, variance, near = self.loss, trial.residual_variance, self._first
        if not loss.family.has_residual_variance:
            root = self.turn * np.sqrt(trial.variances)
            prior = Normal(self.turn @ trial.mean + self.offset, root)
            near = near_mode(self._expand, near, prior)
            near = replace(near, score=near.score - self._laplace_slope(near, root))
        covariance = self.covariance
        if covariance is not None:
            carry = self.turn.T
            if loss.repeats:
                carry = carry @ loss.repeats.discount(near.information)
            covariance = carry @ covariance @ carry.T / variance**2
        near = loss.effective(near).about(self.turn @ trial.mean + self.offset)
        information = self.turn.T @ near.information @ self.turn / variance
        near = Quadratic(trial.mean, 0, near.score @ self.turn / variance, information)
        measured = Measured.of(near, covariance)
        marginal = measured.marginal(trial.variances)
        if not loss.family.has_residual_variance:
            return marginal, 0.0
        misfit = measured.values[0] - measured.design[0] @ marginal.modes(trial.mean)[0]
        return marginal, self.least_squares + variance * float(misfit @ misfit)

    @cached_property
    def _first(self) -> Quadratic:
        """Every round starts here, so that an answer does not depend on the rounds before it."""
        return self._expand(self.added.centre)

    def _expand(self, centre: Array) -> Quadratic:
        return self.loss.expand(centre) + self.added.about(centre)

    def _laplace_slope(self, near: Quadratic, root: Array) -> Array:
        """The gradient of ½·log det(I + DH), which is ½·Σ w′·var(η)·x with w a row's curvature.

        Without it, the mode would stand for the mean, and effects at small sites would be too low.
        """
        family, slope = self.loss.family, np.zeros(len(root))
        if not family.has_shared_level:
            return slope  # The partial likelihood is no sum over rows.
        precision = root.T @ near.information @ root + np.eye(root.shape[1])
        spread = np.linalg.solve(np.linalg.cholesky(precision), root.T).T
        for block in self.loss.blocks:
            predictor = block.design @ near.centre
            above, below = (family.row_terms(block, predictor + by) for by in (_NUDGE, -_NUDGE))
            variances = ((block.design @ spread) ** 2).sum(axis=1)
            slope += (above.curvature - below.curvature) * variances @ block.design
        return slope / (4 * _NUDGE)


def _least_squares(loss: Loss) -> float:
    if not loss.family.has_residual_variance:
        return 0.0
    near = loss.effective(loss.expansion)
    explained = roots(near.information)[1] @ near.score
    return max(2 * near.loss - float(explained @ explained), 0)


def _tilt(
    placed: Placed, groundwork: Groundwork, centring: Array, noise: Noise, each: float
) -> Array:
    """T, such that the sites' changes TᵀHT − H add up to the blur of one large site's counts."""
    gram, units = groundwork.gram, groundwork.units
    assert gram is not None and units is not None
    size = len(gram)
    strengths, axes = measured_axes(centring @ placed.gram @ centring.T)
    if not len(strengths):
        return np.eye(size)
    whiten = axes / np.sqrt(strengths)
    # The whole study's `of_curvature`, about: the mean leverage, and one row in every direction.
    whole = each * units.centre[MASS] * (size * gram / max(gram[0, 0], size) + np.eye(size))
    carry = whiten.T @ centring
    tilted = noise.tilt(carry @ whole @ carry.T, carry @ placed.of_curvature @ carry.T)
    change = square_root(tilted) - np.eye(len(tilted))
    return np.asarray(np.eye(size) + whiten @ change @ (axes * np.sqrt(strengths)).T)


def _row_variance(loss: Loss, residual_variance: float | None, groundwork: Groundwork) -> float:
    """Of one row's score. A few rows may fit exactly, so the study's target counts as one more."""
    assert groundwork.units is not None
    weight = groundwork.units.centre[WEIGHT]
    if residual_variance is None:
        return float(loss.expand_with_level(loss.start).information[0, 0] / loss.count / weight)
    squares = loss.count * residual_variance + groundwork.target_variance * weight
    return float(squares / (loss.count + 1))
