"""From a row's values to the terms of a linear model, on a stated scale.

A row arrives as one float a feature: a number, a `code_value`, a level's index, or NaN where it is
missing. Its terms are the constant; the numbers and levels, feature by feature; a missing-value
marker for each feature; then codes, declared interactions, curves and flexible pairs. A `Scale`
says which of a study's terms are in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask, as_slice, has_gaps
from fedmtl_common.study.columns import Feature
from fedmtl_common.terms.base import Term, TermGroup, Trait
from fedmtl_common.terms.code import Codes
from fedmtl_common.terms.curve import Curves
from fedmtl_common.terms.interaction import Interactions, Pairs, flexible_pairs
from fedmtl_common.terms.level import Levels
from fedmtl_common.terms.missing import Markers
from fedmtl_common.terms.moments import Moments, Scale, pool_values
from fedmtl_common.terms.number import Constant, Numbers

_LINES = Numbers, Levels


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]
    interactions: tuple[tuple[int, int], ...] = ()
    """Pairs of places in `features`, each ascending."""
    flexible: bool = False

    @cached_property
    def groups(self) -> tuple[TermGroup, ...]:
        features = self.features
        pairs = flexible_pairs(features) if self.flexible else []
        groups = (
            *(kind(features) for kind in (Constant, Numbers, Levels, Markers, Codes)),
            Interactions(features, self.interactions),
            Curves(features, self.flexible),
            Pairs(features, tuple(pair for pair in pairs if pair not in self.interactions)),
        )
        return tuple(group for group in groups if group.terms)

    @cached_property
    def _places(self) -> Indices:
        """(2, terms) each term's group, and its place there."""
        keys = sorted(
            (1, term.feature, number, place)
            if isinstance(group, _LINES)
            else (number, 0, number, place)
            for number, group in enumerate(self.groups)
            for place, term in enumerate(group.terms)
        )
        return np.array(keys).T[2:]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(self.groups[group].terms[place] for group, place in self._places.T.tolist())

    @cached_property
    def first_marker(self) -> int:
        """The number of terms before the missing-value markers: the constant, numbers, levels."""
        return 1 + sum(len(group.terms) for group in self.groups if isinstance(group, _LINES))

    @cached_property
    def indicator(self) -> Mask:
        return np.array([term.indicator for term in self.terms])

    @cached_property
    def measured(self) -> Mask:
        return np.array([term.measured for term in self.terms])

    @cached_property
    def stands_in(self) -> Mask:
        return np.array([term.stands_in for term in self.terms])

    @cached_property
    def block_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.block for term in self.terms if term.block))

    @cached_property
    def block(self) -> Indices:
        """Each term's place in `block_names`; −1 for a term that is reported unshrunk."""
        places: dict[str | None, int] = {name: at for at, name in enumerate(self.block_names)}
        return np.array([places.get(term.block, -1) for term in self.terms])

    def emphasis(self, scale: Scale) -> Array:
        """For each term in use, the effect expected of it on a standardising scale; a line's is 1.

        It is a term's priority where directions are capped, and its relative SD under a ridge.
        """
        used = scale.used
        if not self.block_names:
            return np.ones(len(used))
        return np.where(self.block[used] < 0, 1, scale.spread[used] * self._width[used])

    def damped(self, scale: Scale) -> Scale:
        """The scale on which one prior or penalty suits lines, curves and flexible pairs alike."""
        spread = scale.spread.copy()
        spread[scale.used] /= self.emphasis(scale)
        return Scale(scale.centre, spread)

    def present(self, values: Array) -> Indices:
        """The terms that may be other than 0 in these rows (n, features), where recorded."""
        present = np.empty(len(self.terms), dtype=bool)
        for number, group in enumerate(self.groups):
            present[self._places[0] == number] = group.present(values)
        return present.nonzero()[0]

    def expand(self, values: Array, terms: Indices, origins: Array | None = None) -> Array:
        """The given terms (ascending) of rows (n, features), in the study's units, NaN kept.

        They are measured from `origins`, one for each, if those are given.
        """
        matrix = np.empty((len(values), len(terms)), order="F")
        origins = np.zeros(len(terms)) if origins is None else origins
        numbers, places = self._places[:, terms]
        for number, group in enumerate(self.groups):
            if len(columns := (numbers == number).nonzero()[0]):
                part, run = group.expand(values, places[columns]), as_slice(columns)
                if isinstance(run, slice):
                    np.subtract(part, origins[run], out=matrix[:, run])
                else:
                    matrix[:, run] = part - origins[run]
        return matrix

    def design(self, values: Array, scale: Scale) -> Array:
        """The design matrix (n, terms in use) of rows (n, features)."""
        matrix = self.expand(values, scale.used, scale.centre[scale.used])
        matrix *= 1 / scale.spread[scale.used]
        if has_gaps(matrix):
            np.copyto(matrix, 0, where=np.isnan(matrix))
        return matrix

    @cached_property
    def trait_list(self) -> tuple[Trait, ...]:
        return tuple(trait for group in self.groups for trait in group.make_traits())

    def traits(self, values: Array) -> list[Array | Mask]:
        """Side by side, the columns of `trait_list` for these rows. They are not to be changed."""
        return [part for group in self.groups if (part := group.traits(values)).shape[1]]

    def conversion(self, source: Scale, target: Scale) -> Array:
        """M with design(rows, target) = design(rows, source) @ M.

        It holds for rows that are constant in every term that `source` leaves out. Changing
        scale also changes the fill, which the terms that stand in make linear: with m their sum,
        x − c' = s·z + (c − c')(1 − m) on recorded rows, and both sides are 0 on the others.
        """
        own, used = source.used, target.used
        shift = (source.centre - target.centre)[used]
        matrix = np.zeros((len(own), len(used)))
        shared = (source.spread[used] != 0).nonzero()[0]
        matrix[own.searchsorted(used[shared]), shared] = source.spread[used[shared]]
        if len(rows := self.stands_in[own].nonzero()[0]):
            filled = self._can_be_missing[used] & (
                self._input[own[rows], None] == self._input[used]
            )
            matrix[rows] -= filled * np.outer(source.spread[own[rows]], shift)
        matrix[0] += shift * self.recorded_share(source.centre)[used]
        matrix /= target.spread[used]
        return matrix

    def recorded_share(self, mean: Array) -> Array:
        """For each term, the share of rows in which it is recorded, given the terms' means."""
        share = 1 - mean[..., self.first_marker : self.first_marker + len(self.features)]
        if len(terms := self._codes):
            np.subtract.at(share.T, self._input[terms], mean.T[terms])
            share[np.abs(share) < 1e-13] = 0
        return np.where(self._can_be_missing, share.take(self._input, axis=-1), 1.0)

    @cached_property
    def _codes(self) -> Indices:
        first = self.first_marker + len(self.features)
        return first + self.stands_in[first:].nonzero()[0]

    @cached_property
    def _can_be_missing(self) -> Mask:
        return np.asarray(np.array([g.can_be_missing for g in self.groups])[self._places[0]])

    @cached_property
    def _input(self) -> Indices:
        return np.array([term.feature for term in self.terms])

    @cached_property
    def _width(self) -> Array:
        return np.array([term.width for term in self.terms])

    def pool(self, parts: Sequence[Moments]) -> Moments:
        """The moments of all the parts' rows together."""
        if len(parts) == 1:
            return parts[0]
        rows = np.array([[part.rows] for part in parts])
        means = np.array([np.append(part.mean, part.target_mean) for part in parts])
        variances = np.array([np.append(part.variance, part.target_variance) for part in parts])
        counts = np.hstack([rows * self.recorded_share(means[:, :-1]), rows])
        share = counts / np.maximum(counts.sum(axis=0), 0.5)
        # Measured from one part's mean, a term that is constant everywhere stays exactly so.
        origin = means[counts.argmax(axis=0), np.arange(means.shape[1])]
        mean = origin + (share * (means - origin)).sum(axis=0)
        variance = (share * (variances + (means - mean) ** 2)).sum(axis=0)
        values = pool_values(parts, counts[:, :-1] > 0)
        said = [part.left_out for part in parts if part.left_out is not None]
        left_out = sum(said) if said else None
        return Moments(
            int(rows.sum()), mean[:-1], variance[:-1], mean[-1], variance[-1], values, left_out
        )
