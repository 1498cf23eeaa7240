"""The choice of λ: a falling path, scored by the sites' cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedmtl_common.arrays import Array, Mask

_RATIO = 10**-0.5
_SHORTEST, _LONGEST = 5, 15
# The path ends once this many steps have not cut the validation loss by this share.
_PATIENCE = 2
_GAIN = 1e-3


@dataclass(frozen=True)
class Path:
    first: float
    losses: Array
    """(steps, K) each site's validation loss at each λ so far."""
    awaited: Mask | None = None
    """While the last row is being filled in, the sites that have yet to answer."""

    def ask(self) -> Self:
        sites = self.losses.shape[1]
        return type(self)(
            self.first, np.vstack([self.losses, np.zeros(sites)]), np.full(sites, True)
        )

    def record(self, scores: Mapping[int, float]) -> Self:
        losses = self.losses.copy()
        losses[-1, list(scores)] = list(scores.values())
        answered = np.isin(np.arange(losses.shape[1]), list(scores))
        return type(self)(self.first, losses, np.where(answered, False, self.awaited))

    def close(self) -> Self:
        return replace(self, awaited=None)

    def among(self, kept: Mask) -> Self:
        """A validation under way is dropped, since the solution that it scores is now stale."""
        finished = self.losses if self.awaited is None else self.losses[:-1]
        return type(self)(self.first, finished[:, kept])

    def next_lam(self, weights: Array) -> tuple[float, bool]:
        """The λ to solve next, and whether it is the final choice."""
        totals = self.losses @ weights
        steps = len(totals)
        stalled = steps >= _SHORTEST and (
            totals[-_PATIENCE:].min() >= (1 - _GAIN) * totals[:-_PATIENCE].min()
        )
        if not stalled and steps < _LONGEST:
            return self.first * _RATIO**steps, False
        # Of losses that differ only by the solver's tolerance, the strongest penalty's wins.
        best = int(np.argmax(totals <= (1 + _GAIN / 10) * totals.min()))
        return self.first * _RATIO**best, True
