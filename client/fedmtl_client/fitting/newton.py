"""The minimum of a convex loss plus a Gaussian penalty, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedmtl_common.algebra import cholesky
from fedmtl_common.arrays import Array
from fedmtl_common.errors import ProtocolError
from fedmtl_common.quadratic import Quadratic

SETTLED = 1e-7
"""A step that changes the linear predictor by this mean square leaves an error of its square."""

_MOST_STEPS = 200


@dataclass(frozen=True)
class Normal:
    """β = mean + root @ w, with w standard normal. As a penalty it is ‖w‖²/2."""

    mean: Array
    root: Array

    @classmethod
    def of(cls, mean: Array, covariance: Array) -> "Normal":
        try:
            return cls(mean, cholesky(covariance))
        except np.linalg.LinAlgError:
            raise ProtocolError("a covariance is not positive definite") from None

    @property
    def covariance(self) -> Array:
        return self.root @ self.root.T


def normal_equations(loss: Quadratic, prior: Normal, noise: float = 1) -> tuple[Array, Array]:
    """The precision of the prior's w given the rows, and that times its mean."""
    precision = prior.root.T @ loss.information @ prior.root / noise
    # The second part keeps it invertible where the rows' units dwarf the prior's 1.
    precision.flat[:: len(precision) + 1] += 1 + 1e-14 * len(precision) * precision.diagonal()
    score = loss.score - loss.information @ (prior.mean - loss.centre)
    return precision, score @ prior.root / noise


def mode(loss: Quadratic, prior: Normal) -> Array:
    """The minimum of the quadratic plus the penalty."""
    return np.asarray(prior.mean + prior.root @ np.linalg.solve(*normal_equations(loss, prior)))


def near_mode(
    expand: Callable[[Array], Quadratic], here: Quadratic, prior: Normal, settled: float = SETTLED
) -> Quadratic:
    """The loss within one small step of the minimum of loss + penalty, starting from `here`.

    A share t of the step δ promises a fall of at least t·δᵀHδ/2. It is halved until the loss
    exceeds its expansion by less than that, so every step goes down.
    """
    for _ in range(_MOST_STEPS):
        step = mode(here, prior) - here.centre
        size = step @ here.information @ step
        if size <= settled * here.information.trace() / len(step):
            break
        for share in (0.5**halvings for halvings in range(_MOST_STEPS)):
            trial = expand(here.centre + share * step)
            surprise = trial.loss - here.about(trial.centre).loss
            if surprise <= 0.45 * share * size + 1e-12 * abs(here.loss):
                break
        here = trial
    return here
