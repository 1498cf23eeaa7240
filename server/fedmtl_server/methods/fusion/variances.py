"""How much each coefficient varies across the sites, and the prior that steadies that estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_common.algebra import invert_positive
from fedmtl_common.arrays import Array
from fedmtl_server.methods.fusion.roles import Roles

# Log odds and log rates have no variance to take as the unit; nearly all lie within ±5.
LOG_UNIT = 25.0
# Log variances scatter about a level for each kind of term. A level is known only vaguely: within
# about a factor of 100 of this share of the unit.
_TYPICAL_SHARE, _LEVEL_VARIANCE = 0.004, 6.0
# The variance of that scatter is learned, from a first guess that is worth this many coefficients.
_SCATTER, _SCATTER_DOF = 0.5, 2.0
# Sites usually differ most in their intercepts.
_INTERCEPT_EXCESS, _INTERCEPT_SCATTER = 2.0, 4.0
# A curve or a pair is expected to differ between sites by a quarter as much as a line, for its
# size. Otherwise a table with nothing to find would pay for fitting every site its own.
_SHRUNK_EXCESS = -3.0


@dataclass(frozen=True)
class Variances:
    """The diagonal D of the deviations' covariance, with a Gaussian prior on log D."""

    roles: Roles
    logs: Array
    expected: Array
    """The prior's mean."""
    scatter: float
    level_variance: float = 0
    """The posterior variance of the lines' average log variance."""
    log_volume: float = 0
    """The log determinant of the posterior covariance of `logs`."""

    @classmethod
    def guess(cls, roles: Roles, unit: float) -> "Variances":
        """`unit` is the variance of the target, or of the estimates."""
        expected = np.full(len(roles.kinds), np.log(_TYPICAL_SHARE * unit))
        expected[roles.kinds > 0] += _SHRUNK_EXCESS
        expected[0] += _INTERCEPT_EXCESS * roles.intercept
        return cls(roles, expected, expected, _SCATTER)

    @cached_property
    def values(self) -> Array:
        return np.exp(self.logs)

    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        """w and U of the prior's precision diag(w) − U·Uᵀ, with a column of U for each level."""
        weights = np.full(len(self.logs), 1 / self.scatter)
        weights[: self.roles.intercept] = 1 / _INTERCEPT_SCATTER
        levels = weights[:, None] * self.roles.members
        return weights, levels / np.sqrt(1 / _LEVEL_VARIANCE + levels.sum(axis=0))

    def _pull(self, departures: Array) -> Array:
        """(..., d) times the prior's precision."""
        weights, levels = self._prior
        return np.asarray(departures * weights - departures @ levels @ levels.T)

    def improve(self, score: Array, fisher: Array) -> tuple["Variances", float]:
        """One Fisher scoring step, given the derivatives in D, and the gain that it promises."""
        values, (weights, levels), slopes = self.values, self._prior, self.roles.slopes
        pull = self._pull(self.logs - self.expected)
        gradient = score * values - pull
        curvature = fisher * values * values[:, None] - levels @ levels.T
        curvature.flat[:: len(values) + 1] += weights + np.abs(pull)
        uncertainty, log_volume = invert_positive(curvature)
        step = uncertainty @ gradient
        # Scoring is exact for one variance on its own scale, so the step is taken on that scale.
        logs = self.logs + np.log1p(np.maximum(step, -0.85))
        departures = self.scatter * self._pull(logs - self.expected)[slopes]
        # The diagonal of Q − Q·uncertainty·Q, for the prior's precision Q.
        carried = uncertainty @ levels
        resolved = weights - weights**2 * uncertainty.diagonal()
        resolved += (
            levels * (2 * weights[:, None] * carried - levels @ (levels.T @ carried) - levels)
        ).sum(1)
        scatter = (departures @ departures + _SCATTER_DOF * _SCATTER) / (
            self.scatter * resolved[slopes].sum() + _SCATTER_DOF
        )
        lines = self.roles.members[:, 0] / self.roles.members[:, 0].sum()
        level_variance = float(lines @ uncertainty @ lines)
        improved = Variances(self.roles, logs, self.expected, scatter, level_variance, log_volume)
        return improved, float(step @ gradient) / 2

    def as_certain_as(self, other: "Variances") -> "Variances":
        return replace(self, level_variance=other.level_variance, log_volume=other.log_volume)

    def log_occam_factor(self) -> float:
        """What integrating over log D adds to the log evidence, by Laplace's method."""
        weights, departure = self._prior[0], self.logs - self.expected
        volume = self.log_volume + np.log(weights).sum()
        volume -= np.log1p(_LEVEL_VARIANCE * weights @ self.roles.members).sum()
        return float(volume - departure @ self._pull(departure)) / 2
