"""The likelihood of a site's rows, and its fit under a Gaussian prior.

The usual steps, from an outcome's scale, mean and covariance to a site's own coefficients:

    own = Likelihood.of(rows, study)
    scale, prior = extend(study.encoding, own.moments, scale, Normal.of(mean, covariance))
    coefficients = own.on(scale).fit(prior).mean
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_client.fitting.loss import Loss
from fedmtl_client.fitting.newton import Normal, normal_equations
from fedmtl_client.tables.passes import Replay, each
from fedmtl_client.tables.rows import Rows, measure
from fedmtl_common.algebra import whitening
from fedmtl_common.arrays import Array, identity
from fedmtl_common.families.base import Block, Family
from fedmtl_common.study.study import Study
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Moments, Scale


@dataclass(frozen=True)
class Likelihood:
    """A site's loss as a function of coefficients on `scale`.

    The sums are always taken on the scale of the site's own `moments`, where they are well
    conditioned, so fits on different scales share their passes over the rows.
    """

    encoding: Encoding
    rows: Rows
    moments: Moments
    loss: Loss
    scale: Scale
    conversion: Array
    """Turns coefficients on `scale` into those of `loss`."""
    span: Array | None = None
    """(r, terms in use) the directions that `loss` has, if not the terms of `moments` as such."""

    @classmethod
    def of(
        cls, rows: Rows, study: Study, moments: Moments | None = None, family: Family | None = None
    ) -> "Likelihood":
        """On the rows' own scale. `moments` are those of `rows`, if they are already known."""
        moments = moments or measure(rows, study.encoding)
        loss = Loss.of(rows, study.encoding, moments, family or study.family)
        return cls(study.encoding, rows, moments, loss, moments.scale, identity(len(loss.start)))

    def on(self, scale: Scale) -> "Likelihood":
        conversion = self.encoding.conversion(self.moments.scale, scale)
        conversion = conversion if self.span is None else self.span @ conversion
        return replace(self, scale=scale, conversion=conversion)

    def compact(self) -> "Likelihood":
        """The same likelihood, with its sums taken in the span of the rows if they are few.

        It must be on its own scale.
        """
        loss, size = self.loss, len(self.loss.start)
        if size < 1.5 * loss.count + 20 or loss.repeats:
            return self
        rows = Block.join(loss.blocks)
        axes, square = np.linalg.qr(rows.design[:, 1:].T)
        span = np.zeros((len(square) + 1, size))
        span[0, 0], span[1:, 1:] = 1, axes.T
        blocks = [replace(rows, design=np.column_stack([rows.design[:, 0], square.T]))]
        loss = Loss(loss.family, blocks, loss.count, span @ loss.start)
        return replace(self, loss=loss, conversion=span, span=span)

    @cached_property
    def blocks(self) -> Iterable[Block]:
        """The rows with their design on `scale`, for a solver of another loss."""
        return Replay(
            lambda: each(lambda b: replace(b, design=b.design @ self.conversion), self.loss.blocks)
        )

    def convert(self, prior: Normal) -> Normal:
        """A Gaussian on `scale`, as one for the coefficients of `loss`."""
        return Normal(self.conversion @ prior.mean, self.conversion @ prior.root)

    def fit(self, prior: Normal, noise: float = 1) -> Normal:
        """The minimum of loss / noise + the prior's penalty, and the inverse curvature there.

        `noise` is the residual variance, and must be 1 where the family has none.
        """
        own = self.convert(prior)
        precision, shift = normal_equations(self.loss.near_mode(own), own, noise)
        inverse_root = whitening(precision)
        root = prior.root @ inverse_root.T
        return Normal(prior.mean + root @ (inverse_root @ shift), root)


def extend(
    encoding: Encoding, moments: Moments, scale: Scale, prior: Normal
) -> tuple[Scale, Normal]:
    """Add the terms that rows with these `moments` use but `scale` leaves out.

    Nobody shared anything on them, so each is expected to be 0, give or take the size of a
    typical effect. The new scale depends only on `moments` and `scale`.
    """
    centre = np.where(encoding.recorded_share(scale.centre) > 0, scale.centre, moments.mean)
    spread = np.sqrt(moments.variance + (moments.mean - centre) ** 2)
    new = (scale.spread == 0) & (spread > 0) & (encoding.recorded_share(moments.mean) > 0)
    if not new.any():
        return scale, prior
    # Standardising a rare level would let its few rows claim an enormous effect.
    spread[encoding.indicator] = 0.5
    wider = Scale(np.where(new, centre, scale.centre), np.where(new, spread, scale.spread))
    wider = encoding.damped(wider)
    added, width = new[wider.used], prior.root.shape[1]
    sizes = prior.mean[1:] ** 2 + (prior.root[1:] ** 2).sum(axis=1)
    typical = sizes.mean() if sizes.size else (prior.root**2).sum()
    mean, root = np.zeros(len(added)), np.zeros((len(added), width + added.sum()))
    mean[~added], root[~added, :width] = prior.mean, prior.root
    root[added, width:] = np.sqrt(typical) * np.eye(added.sum())
    return wider, Normal(mean, root)
