"""Secret noise the size of a row, for each kind of number that leaves a site."""

import hmac
from dataclasses import dataclass, replace

import numpy as np

from fedmtl_client.privacy.leverage import noise_share
from fedmtl_client.privacy.shared_view import View
from fedmtl_common.algebra import square_root
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Family
from fedmtl_common.terms.moments import Moments

# A count in XᵀX moves by about this many rows, and no curvature by more than this share.
_TILT = 0.75
# The standard deviation, in rows, of the noise in how many rows have a value.
JITTER_ROWS = 2.0
# Tables whose standardised sums agree to this many decimals are one table, and get one noise.
_DECIMALS = 4


@dataclass(frozen=True)
class Noise:
    random: np.random.Generator
    strength: float
    """A multiple of the default standard deviations; see `Policy.strength`."""

    @classmethod
    def of(cls, secret: bytes, view: View, strength: float) -> "Noise":
        """Drawn for the view as a whole: noise keyed to each row would cancel between two runs."""
        sums = [np.sort(np.abs(view.leverage.bearing)), np.sort(view.overlaps)]
        # One draw at two sizes could be solved for, so all that sizes it is in the seed too.
        sizes = [view.moments.rows, view.people, len(view.directions), strength]
        content = np.concatenate([sizes, *sums])
        digest = hmac.digest(secret, content.round(_DECIMALS).tobytes(), "sha256")
        return cls(np.random.default_rng(int.from_bytes(digest)), strength)

    def score_covariance(self, family: Family, of_score: Array, row: float, rank: int) -> Array:
        """Of the noise in the score, given `Leverage.of_score` and one row's residual variance."""
        if family.has_events or not family.has_residual_variance:
            row = max(row, 1)
        return self.strength**2 * noise_share(family, rank) * row * of_score

    def draw(self, root: Array) -> Array:
        """With the covariance of which this is the `square_root`."""
        return root @ self.random.standard_normal(len(root))

    def tilt(self, first: Array, second: Array | None = None) -> Array:
        """A matrix near I, by which a whitened curvature is multiplied to blur its counts.

        It is I + f(S), with S = first^½·A·second^½ made symmetric, A standard normal, and f a
        tanh on the eigenvalues that keeps it positive. Each argument is a `Leverage.of_curvature`.
        """
        left = square_root(first)
        right = left if second is None else square_root(second)
        drawn = left @ self.random.standard_normal(first.shape) @ right
        values, vectors = np.linalg.eigh(self.strength * (drawn + drawn.T) / np.sqrt(2))
        return np.asarray(vectors * (1 + _TILT * np.tanh(values)) @ vectors.T)

    def blur(self, root: Array, size: Array) -> Array:
        """The matrix of which this is the `square_root`, tilted."""
        blurred = root @ self.tilt(size) @ root
        return np.asarray((blurred + blurred.T) / 2)

    def tilt_variance(self, size: Array) -> float:
        """Roughly the mean square of f(S): the share by which a tilt adds to a weighted mean's
        variance, since it gives the site the wrong weight.
        """
        spread = (self.strength * np.trace(size)) ** 2 / len(size)
        return float(f"{_TILT**2 * spread / (1 + spread):.1g}")

    def factor(self, view: View) -> float:
        """For a variance, to which an outlying row adds about 4 parts in n."""
        spread = min(self.strength * JITTER_ROWS**2 / view.people, 0.5)
        return float(np.exp(spread * self.random.standard_normal()))

    def features(self, view: View) -> Moments:
        """The view's moments, with each term's moved as if by a row or two."""
        moments, used = view.moments, view.moments.scale.used[1:]
        counts = moments.rows * view.likelihood.encoding.recorded_share(moments.mean)[used]
        # Terms that are copies of each other get one draw, so that it cannot be averaged away.
        loadings = view.axes / (np.linalg.norm(view.axes, axis=1, keepdims=True) + 1e-300)
        first, second = self.random.standard_normal((2, view.axes.shape[1])) @ loadings.T
        # In SDs, the size of the rows that matter most to each term: its kurtosis, about.
        directions, shared = view.directions[:, 1:], np.trace(view.leverage.of_curvature)
        mass = view.directions[0, 0] ** 2 / moments.rows
        squares = ((view.leverage.of_curvature @ directions) * directions).sum(axis=0) / mass
        each = moments.rows / view.people
        sizes = np.maximum(squares - moments.rows * shared / len(directions), JITTER_ROWS**2)
        shifts = self.strength * each / counts * first
        mean, variance = moments.mean.copy(), moments.variance.copy()
        mean[used] += shifts * np.sqrt(sizes * variance[used])
        variance[used] *= np.exp(np.minimum(self.strength * each * sizes / counts, 0.5) * second)
        if moments.values is not None:
            # The share of the higher value gives both moments, which must not be two readings.
            low, gap = moments.values[0, used], np.diff(moments.values[:, used], axis=0)[0]
            share = (moments.mean[used] - low) / np.where(gap, gap, 1) + JITTER_ROWS * shifts
            share = np.clip(share, 0.5 / counts, 1 - 0.5 / counts)
            share *= _room(view, share)
            mean[used] = np.where(gap, low + gap * share, mean[used])
            variance[used] = np.where(gap, gap**2 * share * (1 - share), variance[used])
        return replace(moments, mean=mean, variance=variance)


def _room(view: View, share: Array) -> Array:
    """Scales the shares of a feature's marker and codes, so that they leave room for its values."""
    encoding, used = view.likelihood.encoding, view.moments.scale.used[1:]
    stands_in, factors = encoding.stands_in[used], np.ones(len(used))
    if stands_in.sum() > 1:
        owners = [encoding.terms[term].feature for term in used[stands_in]]
        total, exact = (
            np.bincount(owners, s[stands_in])[owners] for s in (share, view.moments.mean[used])
        )
        most = np.where(exact > 1 - 1e-9, 1, np.minimum(total, 1 - 0.5 / view.moments.rows))
        factors[stands_in] = most / total
    return factors
