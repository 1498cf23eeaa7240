"""A table's loss under its family, as a function of the coefficients of its design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import TypeVar

import numpy as np

from fedmtl_client.fitting.newton import SETTLED, Normal, mode, near_mode
from fedmtl_client.fitting.repeats import Repeats
from fedmtl_client.tables.passes import Replay, each
from fedmtl_client.tables.rows import Batch, Rows
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.families.base import Block, Family
from fedmtl_common.memory import require_memory
from fedmtl_common.quadratic import Quadratic
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Moments, Scale
from fedmtl_common.threads import unlocked_property
from fedmtl_common.wording import count

Part = TypeVar("Part", Batch, Block)

# A design with more cells than this (32 MB) is rebuilt on each pass instead of being kept.
_KEPT_CELLS = 4_000_000
# A fit that only sets a nuisance, or starts another, need not be closer than this.
_ROUGH = 1e-3
# One step from a fit to that many cells comes this close, and the next needs no pass.
_TWO_PASSES = 1e-6


@dataclass(frozen=True)
class Loss:
    family: Family
    blocks: Iterable[Block]
    count: int
    start: Array
    """Where every fit starts."""
    repeats: Repeats | None = None
    emphasis: Array | float = 1.0
    """See `Encoding.emphasis`."""
    known: Quadratic | None = None
    """Its `expansion`, where that needed no pass."""

    @staticmethod
    def of(rows: Rows, encoding: Encoding, moments: Moments, family: Family) -> "Loss":
        """On the scale of the rows' own `moments`, with what they show of their dispersion."""
        scale, first = moments.scale, next(iter(rows))

        _require_room(moments.rows, len(scale.used))
        blocks = _Designed(rows, encoding, scale)
        size = moments.rows if first.extra is None else sum(family.sizes(b).sum() for b in rows)
        start = np.zeros(len(scale.used))
        start[0] = family.start(moments.target_mean * moments.rows, size)
        if moments.rows * len(start) <= _KEPT_CELLS:
            loss = Loss(family, list(blocks), moments.rows, start)
        else:
            loss = _LongLoss(family, blocks, moments.rows, start)
        loss = replace(loss, emphasis=np.minimum(encoding.emphasis(scale), 1)).dispersed()
        if first.person is not None:
            near = loss.near_mode(loss._weak_ridge, _ROUGH)
            loss = replace(loss, repeats=Repeats.of(loss.arranged, loss.family, loss._level(near)))
        return loss

    def dispersed(self, usual: float = 0) -> "Loss":
        """With the rows' dispersion, in the light of the other sites' if that is known."""
        if not self.family.learns_dispersion:
            return self
        sample = self._sample()
        rows, identity = Block.join(sample.blocks), np.eye(len(self.start))
        # Twice, since a fit with no dispersion follows the largest counts too closely.
        for _ in range(2):
            near = sample.near_mode(self._weak_ridge, _ROUGH)
            measured = near.information * np.outer(self.emphasis, self.emphasis)
            fitted = len(identity) - np.trace(np.linalg.inv(measured + identity))
            family = self.family.dispersed(rows, rows.design @ near.centre, fitted, usual)
            sample = replace(sample, family=family, start=near.centre)
        return replace(self, family=sample.family)

    def part(self, chosen: Mask, start: Array) -> "Loss":
        """The same loss of some of the rows, which are kept in memory if they are few enough."""
        blocks = _among(self.blocks, chosen)
        if (rows := int(chosen.sum())) * len(start) <= _KEPT_CELLS:
            blocks = list(blocks)
        return Loss(self.family, blocks, rows, start, self.repeats)

    def split(self, held: Mask, start: Array) -> tuple["Loss", "Loss"]:
        """The loss of the rows that are not `held`, and of those that are."""
        return self.part(~held, start), self.part(held, start)

    @cached_property
    def arranged(self) -> Iterable[Block]:
        return self.family.arrange(self.blocks)

    @unlocked_property
    def expansion(self) -> Quadratic:
        """The expansion that every fit starts from. For least squares it is exact."""
        return self.known or self.expand(self.start)

    def expand(self, centre: Array) -> Quadratic:
        """One pass over the rows. A level that is the site's own is minimised out."""
        return self.family.without_level(self.expand_with_level(centre))

    def expand_with_level(self, centre: Array) -> Quadratic:
        return reduce(add, each(lambda block: self.family.expand(block, centre), self.arranged))

    def near_mode(
        self, prior: Normal, settled: float = SETTLED, start: Quadratic | None = None
    ) -> Quadratic:
        if self.family.has_residual_variance:
            return self.expansion
        return near_mode(self.expand, start or self.expansion, prior, settled)

    def effective(self, near: Quadratic) -> Quadratic:
        """An expansion as the loss of as many independent rows as these are worth."""
        return near if self.repeats is None else self.repeats.allow_for(near)

    @property
    def effective_count(self) -> float:
        return self.count / (self.repeats.design_effect if self.repeats else 1)

    @property
    def _weak_ridge(self) -> Normal:
        """It keeps a fit finite, and hardly moves one that is."""
        unit = 1e6 if self.family.has_residual_variance else 1
        return Normal(self.start, unit * self.emphasis * np.eye(len(self.start)))

    def _level(self, near: Quadratic) -> Array:
        """The weak ridge's fit, with the level at which the residuals sum to 0."""
        whole = self.expand_with_level(mode(near, self._weak_ridge))
        if self.family.has_shared_level:
            return whole.centre
        expected = whole.information[0, 0]
        shift = np.log(max(1 + whole.score[0] / expected, 1e-9))
        return np.asarray(whole.centre + shift * (np.arange(len(self.start)) == 0))

    def _sample(self) -> "Loss":
        """As many of the rows as are kept in memory."""
        stride = -(-self.count * len(self.start) // _KEPT_CELLS)
        chosen = np.zeros(self.count, dtype=bool)
        chosen[::stride] = True
        return Loss(self.family, list(_among(self.blocks, chosen)), int(chosen.sum()), self.start)


class _LongLoss(Loss):
    """Passes are dear, so all fits start from one weak ridge fit, and seldom need another pass."""

    @unlocked_property
    def expansion(self) -> Quadratic:
        if self.family.has_residual_variance:
            return self.expand(self.start)
        guess = mode(self._sample().near_mode(self._weak_ridge, _ROUGH), self._weak_ridge)
        return self.near_mode(self._weak_ridge, _TWO_PASSES, self.expand(guess))

    def split(self, held: Mask, start: Array) -> tuple[Loss, Loss]:
        rest, part = super().split(held, start)
        if self.arranged is not self.blocks:
            return rest, part
        # A loss that is a sum over rows is the whole's less the held rows'.
        return replace(rest, known=self.expansion - part.expand(self.expansion.centre)), part


def _require_room(rows: int, size: int) -> None:
    """As measured, a site's peak is 10 square matrices, and 28 if its rows fill every direction."""
    require_memory(
        8 * size * (10 * size + 18 * min(rows / 3, size)),
        f"fitting {count(size, 'term')}",
        "Give this machine more memory, or have the study leave out features or merge levels.",
    )


@dataclass(frozen=True)
class _Designed:
    """Rows whose design is made afresh on each pass."""

    rows: Rows
    encoding: Encoding
    scale: Scale

    def __iter__(self) -> Iterator[Block]:
        return each(self._block, self.rows)

    def _block(self, batch: Batch) -> Block | None:
        if not len(batch):
            return None
        design = self.encoding.design(batch.values, self.scale)
        return Block(design, batch.target, batch.weight, batch.person, batch.extra)


def _among(blocks: Iterable[Block], chosen: Mask) -> Iterable[Block]:
    """No design is made for the other rows."""
    if isinstance(blocks, _Designed):
        return replace(blocks, rows=Replay(partial(_select, blocks.rows, chosen)))
    return Replay(partial(_select, blocks, chosen))


def _select(parts: Iterable[Part], chosen: Mask) -> Iterator[Part]:
    done = 0
    for part in parts:
        yield part[chosen[done : (done := done + len(part))]]
