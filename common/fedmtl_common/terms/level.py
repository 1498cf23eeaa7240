"""One indicator for each level of a category but its reference."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.terms.base import Term, TermGroup, Trait

UNDECLARED = -1.0
"""Stands, in prediction only, for a level that the study does not list."""


class Levels(TermGroup):
    can_be_missing = True

    def make_terms(self) -> Iterator[Term]:
        for index, feature in enumerate(self.features):
            shown = [feature.shown_level(name) for name in feature.levels]
            reference = feature.reference_index
            for level, name in enumerate(feature.levels):
                if level != reference:
                    compares = shown[level], shown[reference]
                    place = f"{feature.name} = {name}", index, level, feature.shown_name
                    yield Term("level", *place, compares, indicator=True)

    def expand(self, values: Array, which: Indices) -> Array:
        codes = values[:, self.inputs[which]]
        return np.where(codes >= 0, codes == self.levels[which], np.nan)

    def present(self, values: Array) -> Mask:
        codes = values[:, self._categories]
        seen = np.zeros((len(self.features), self.levels.max() + 2), dtype=bool)
        # Whatever is not one of the terms' levels lands in the spare last column.
        places = np.where((codes >= 0) & (codes < seen.shape[1]), codes, -1).astype(np.int64)
        seen[self._categories, places] = True
        return seen[self.inputs, self.levels]

    def make_traits(self) -> Iterator[Trait]:
        for index in self._every_level[0]:
            yield Trait(f"a rare level of {self.features[index].name}")

    def traits(self, values: Array) -> Mask:
        inputs, levels = self._every_level
        return np.asarray(values[:, inputs] == levels)

    @cached_property
    def _categories(self) -> Indices:
        return np.unique(self.inputs)

    @cached_property
    def _every_level(self) -> Indices:
        """(2, levels) with the references, which the constant gives away."""
        pairs = [(i, level) for i, f in enumerate(self.features) for level in range(len(f.levels))]
        return np.array(pairs).T
