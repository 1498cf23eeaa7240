"""One indicator for each of a number's codes: values such as 999 that are no point on its line."""

from collections.abc import Iterator

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.terms.base import Term, TermGroup, Trait

FIRST_CODE = 2.0**900
"""Far above any number that a table may hold."""


def code_value(place: int) -> float:
    """What a row holds for the code at this place in `Feature.codes`."""
    return FIRST_CODE * (place + 1)


class Codes(TermGroup):
    def make_terms(self) -> Iterator[Term]:
        for index, feature in enumerate(self.features):
            for level, code in enumerate(feature.codes):
                place = f"{feature.name} = {code}", index, level, feature.shown_name
                yield Term(
                    "code", *place, (code, "an average value"), indicator=True, stands_in=True
                )

    def expand(self, values: Array, which: Indices) -> Mask:
        codes = [code_value(level) for level in self.levels[which]]
        return np.asarray(values[:, self.inputs[which]] == codes)

    def make_traits(self) -> Iterator[Trait]:
        for index in [*self.inputs, *np.unique(self.inputs)]:
            yield Trait(f"a rare code of {self.features[index].name}, or a number among its codes")

    def traits(self, values: Array) -> Mask:
        numbers = values[:, np.unique(self.inputs)] < FIRST_CODE
        return np.hstack([self.expand(values, np.arange(len(self.terms))), numbers])
