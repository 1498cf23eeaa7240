"""The steps that the plain fit and the shrunk one share: in μ, in σ², and to the next trial."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fedmtl_common.arrays import Array
from fedmtl_common.methods.sealed.messages import Trial
from fedmtl_common.methods.sealed.words import Sums
from fedmtl_common.mixed_model import Totals
from fedmtl_server.methods.shared_effects.steps import Inverse

# Away from the fit, a loss that is not a sum of squares is far from its quadratic. So no effect
# moves by more than this in a round, in log odds or the like.
_LONGEST_STEP = 2.0
# The precision of a tie to the last trial, which keeps a barely measured effect from swinging.
_STEADY = 0.1
# A variance falls by at most this factor in a round, so that the totals stay near their units.
_STEEPEST_FALL = 100


@dataclass(frozen=True)
class Step:
    mean: Array
    covariance: Array
    gain: float
    """What it adds to the log likelihood."""


@dataclass(frozen=True)
class Tried:
    """A trial, and the totals that it gave."""

    trial: Trial
    totals: Totals
    residuals: Array
    """Their sum of squares, and the rows that they are worth; 0 if the family has none."""

    @classmethod
    def of(cls, trial: Trial, sums: Sums, fit: str, sites: int) -> "Tried":
        totals = Totals(*(sums[f"{fit}_{part.name}"] for part in fields(Totals)))
        # A sum of squares can be too small for its bits, but is never less than equal shares give.
        products = np.maximum(totals.products, totals.precision**2 / sites)
        trace_squares = np.maximum(totals.trace_squares, totals.traces**2 / sites)
        totals = replace(totals, products=products, trace_squares=trace_squares)
        return cls(trial, totals, sums[f"{fit}_residuals"])

    @property
    def shares(self) -> Array:
        """For each term, 1/K if the sites are alike, and up to 1 if one outweighs the rest."""
        squared = self.totals.precision.diagonal() ** 2
        return np.minimum(self.totals.products.diagonal() / (squared + 1e-300), 1)

    def newton(self, origin: Array, penalty: Array, reach: Array | None) -> Step:
        """μ has a prior about `origin`. `reach` is given where the step needs damping."""
        precision = self.totals.precision + np.diag(penalty)
        gradient = self.totals.score - penalty * (self.trial.mean - origin)
        covariance = Inverse.of(precision).covariance
        step = covariance @ gradient
        if reach is not None:
            tied = precision + np.diag(_STEADY * reach**2)
            step = np.asarray(np.linalg.solve(tied, gradient), dtype=np.float64)
            step /= max(np.abs(step * reach).max() / _LONGEST_STEP, 1)
        return Step(self.trial.mean + step, covariance, float(step @ gradient) / 2)

    def residual_step(self, step: Step, least: float) -> tuple[float, float]:
        """The next σ², from the squares over the rows that the fit leaves free; and its gain."""
        (squares, rows), before = self.residuals, self.trial.residual_variance
        if not rows:
            return before, 0.0
        fitted = self.trial.variances @ self.totals.traces
        free = max(rows - fitted - np.vdot(step.covariance, self.totals.precision), 1)
        after = float(max(squares / free, before / _STEEPEST_FALL, least))
        # However many rows there are, a hundredth of σ² changes no conclusion.
        return after, float(min(free, 100) * np.log(after / before) ** 2 / 4)

    def following(
        self, step: Step, variances: Array, residual_variance: float, sites: int
    ) -> Trial:
        """With S and the units foreseen: 1/ΣP is shares·D, and a part in proportion to σ²."""
        trial, own = self.trial, self.totals.precision.diagonal()
        # A term that no site measures keeps its unit.
        before = 1 / np.where(own * trial.units**2 > 1e-8, own, trial.units**-2)
        within = np.maximum(before - self.shares * trial.variances, before / _STEEPEST_FALL)
        variances = np.maximum(variances, trial.variances / _STEEPEST_FALL - within / sites)
        # Where the noise outweighs σ², a rise in σ² changes little.
        rise = min(residual_variance / trial.residual_variance, _STEEPEST_FALL**0.5)
        after = within * rise + self.shares * variances
        errors = np.maximum(step.covariance.diagonal(), 1e-300)
        added = (after - before) * np.minimum(errors / before, 1) ** 2
        growth = np.sqrt(np.maximum(1 + added / errors, 1 / _STEEPEST_FALL))
        covariance = step.covariance * np.outer(growth, growth)
        return Trial(step.mean, variances, covariance, residual_variance, np.sqrt(after))
