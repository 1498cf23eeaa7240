"""One marker for each feature, which is 1 where it is not recorded."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.terms.base import Term, TermGroup, Trait


class Markers(TermGroup):
    def make_terms(self) -> Iterator[Term]:
        for index, feature in enumerate(self.features):
            name, label = f"{feature.name} (missing)", feature.shown_name
            yield Term("missing", name, index, label=label, indicator=True, stands_in=True)

    def expand(self, values: Array, which: Indices) -> Mask:
        return self._missing(values)[:, which]

    def present(self, values: Array) -> Mask:
        return np.asarray(self._missing(values).any(axis=0))

    def make_traits(self) -> Iterator[Trait]:
        for feature in self.features:
            yield Trait(
                f"{feature.name} missing where it rarely is, or recorded where it rarely is"
            )

    def traits(self, values: Array) -> Mask:
        return self._missing(values)

    def _missing(self, values: Array) -> Mask:
        missing = np.isnan(values)
        for index in self._logged:
            missing[:, index] |= values[:, index] <= 0
        return missing

    @cached_property
    def _logged(self) -> list[int]:
        return [index for index, feature in enumerate(self.features) if feature.log]
