"""Finds the rows that stand out so much that they could be read back from a site's messages.

One test covers rare levels, rare binary values, rare missing values and lone extreme values.
Each is a column (a level or a missing value counts as a column of 0 and 1) in which fewer than
`min_count` people lie far beyond everyone else.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from fedmtl_client.tables.passes import each
from fedmtl_client.tables.rows import Batch, Rows
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.families.base import weigh
from fedmtl_common.study.study import Study

# "Far" is this many times the range of everyone else. It is not a round number, so that whole
# numbers never tie with it and a change of units cannot tip the result.
FAR = 2.01


@dataclass(frozen=True)
class Traits:
    """The columns in which a row can stand out."""

    study: Study

    @cached_property
    def reasons(self) -> list[str]:
        """For each column, what it means that a row stands out in it."""
        return [
            *(trait.reason for trait in self.study.encoding.trait_list),
            "an extreme weight",
            f"an extreme value of {self.study.target.name}",
        ]

    @cached_property
    def shrunk(self) -> Mask:
        """The columns of curves and flexible pairs, whose terms are the first to be cut off."""
        blocks = [trait.block for trait in self.study.encoding.trait_list]
        return np.array([*map(bool, blocks), False, False])

    target = -1
    """The target's column."""

    @cached_property
    def least_ranges(self) -> Array:
        """At each end. The noise hides a count of 1 or 2, so the rest are taken to span as much."""
        ranges = np.zeros((2, len(self.reasons)))
        ranges[:, self.target] = 0 if self.study.family.has_residual_variance else 2
        return ranges.ravel()

    def parts(self, batch: Batch) -> list[Array | Mask]:
        """The columns, some at a time. They are not to be changed."""
        weight = weigh(batch, np.ones(len(batch)))
        return [*self.study.encoding.traits(batch.values), weight[:, None], batch.target[:, None]]

    def of(self, batch: Batch) -> Array:
        whole = np.empty((len(self.reasons), len(batch)))
        return np.concatenate([part.T for part in self.parts(batch)], out=whole).T


traits_of = lru_cache(maxsize=1)(Traits)
"""The sites of a study that runs in one process share one."""


@dataclass(frozen=True)
class Bounds:
    """The values, in each of the traits' columns, that do not stand out."""

    low: Array
    high: Array

    def breaches(self, traits: Array | Mask) -> Mask:
        return (traits < self.low) | (traits > self.high)

    def without(self, columns: int | Mask) -> "Bounds":
        low, high = self.low.copy(), self.high.copy()
        low[columns], high[columns] = -np.inf, np.inf
        return Bounds(low, high)

    @property
    def binding(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())


def find_bounds(rows: Rows, traits: Traits, min_count: int) -> Bounds:
    """The bounds that leave out whoever stands out among `rows`, in one pass."""
    ends = _Ends(max(min_count, 2), len(traits.reasons))
    for batch in each(partial(ends.contenders, traits), rows):
        ends.add(traits.of(batch), batch.person)
    cut = _cut(ends.top, min_count, traits.least_ranges)
    if traits.study.weight and min_count > 1:
        cut = np.minimum(cut, _cut_lopsided(rows, traits, ends.top, min_count))
    low, high = cut.reshape(2, -1)
    bounds = Bounds(-low, high)
    return bounds.without(traits.target) if traits.study.family.has_events else bounds


def effective_count(total: Array, squares: Array) -> Array:
    """How many equal rows are worth rows whose weights have this sum and this sum of squares."""
    return np.asarray(np.rint(total**2 / np.maximum(squares, 1e-300)))


def _cut_lopsided(rows: Rows, traits: Traits, top: Array, min_count: int) -> Array:
    """Cuts off a column's end value where enough rows hold it, but a few outweigh the others."""
    total, squares = np.zeros((2, top.shape[1]))
    for batch in rows:
        assert batch.weight is not None
        values = traits.of(batch)
        holders = np.hstack([-values, values]) == top[0]
        total += batch.weight @ holders
        squares += batch.weight**2 @ holders
    shared = np.isfinite(top[0]) & (top[min_count - 1] == top[0])
    lopsided = shared & (effective_count(total, squares) < min_count)
    return np.where(lopsided, np.nextafter(top[0], -np.inf), np.inf)


def _cut(top: Array, min_count: int, least: Array) -> Array:
    """The highest value to keep in each column, given its largest few values in falling order.

    The first half of the columns are the negatives of the second. The k largest stand out if
    top[k−1] − top[k] > FAR · (top[k] − second smallest), for some k below `min_count`.
    """
    second_smallest = -top[1].reshape(2, -1)[::-1].ravel()
    above, rest = top[: min_count - 1], top[1:min_count]
    with np.errstate(invalid="ignore"):
        apart = above - rest > FAR * np.maximum(rest - second_smallest, least)
        apart &= np.isfinite(rest)
    cut: Array = np.where(apart, rest, np.inf).min(axis=0, initial=np.inf)
    return cut


class _Ends:
    """The few largest values of each column and of its negative, at most one from each person."""

    def __init__(self, depth: int, columns: int) -> None:
        self.top = np.full((depth, 2 * columns), -np.inf)
        self._holders = self.top[:0]
        self._people = np.empty(0, dtype=np.uint64)

    def contenders(self, traits: Traits, batch: Batch) -> Batch | None:
        """The rows that could change `top`. It only ever rises, so an earlier one will do."""
        if (least := self.top[-1]).max() == -np.inf:
            return batch
        (low, high), done = least.reshape(2, -1), 0
        beyond = np.zeros(len(batch), dtype=bool)
        for part in traits.parts(batch):
            own = slice(done, done := done + part.shape[1])
            bounds, extremes = Bounds(-low[own], high[own]), [np.fmin, np.fmax]
            passed = bounds.breaches(np.array([each.reduce(part) for each in extremes])).any(axis=0)
            beyond |= (
                Bounds(bounds.low[passed], bounds.high[passed]).breaches(part[:, passed]).any(1)
            )
        return batch[beyond] if beyond.any() else None

    def add(self, traits: Array, people: NDArray[np.uint64] | None) -> None:
        signed = np.fmax(np.concatenate([-traits.T, traits.T]), -np.inf)
        if people is None:
            both = np.concatenate([self.top.T, signed], axis=1)
            both.sort()
            self.top = both.T[: -len(self.top) - 1 : -1].copy()
        else:
            self._merge(signed.T, people)

    def _merge(self, signed: Array, people: NDArray[np.uint64]) -> None:
        people = np.concatenate([self._people, people])
        order = np.argsort(people)
        people, starts = np.unique(people[order], return_index=True)
        best = np.maximum.reduceat(np.vstack([self._holders, signed])[order], starts)
        ranks = np.argsort(-best, axis=0)[: len(self.top)]
        self.top = np.vstack([np.take_along_axis(best, ranks, axis=0), self.top[len(ranks) :]])
        kept = np.unique(ranks)
        self._people, self._holders = people[kept], best[kept]
