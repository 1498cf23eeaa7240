"""The constant, and the line of each number or of its logarithm."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, as_slice
from fedmtl_common.study.columns import Feature
from fedmtl_common.terms.base import Term, TermGroup, Trait
from fedmtl_common.terms.code import FIRST_CODE


def line_name(feature: Feature, name: str) -> str:
    return f"log({name})" if feature.log else name


def on_line(feature: Feature, column: Array) -> Array:
    """Where values lie on the feature's line: NaN for a code, and for what has no logarithm."""
    if feature.codes:
        column = np.where(column < FIRST_CODE, column, np.nan)
    return np.log(np.where(column > 0, column, np.nan)) if feature.log else column


class Constant(TermGroup):
    def make_terms(self) -> Iterator[Term]:
        yield Term("intercept", "(intercept)")

    def expand(self, values: Array, which: Indices) -> Array:
        return np.ones((len(values), len(which)))


class Numbers(TermGroup):
    can_be_missing = True

    def make_terms(self) -> Iterator[Term]:
        for index, feature in enumerate(self.features):
            if not feature.levels:
                name, label = line_name(feature, feature.name), feature.shown_name
                log = feature.log
                yield Term("number", name, index, label=label, measured=not log, logged=log)

    def expand(self, values: Array, which: Indices) -> Array:
        inputs = self.inputs[which]
        altered = self._altered[inputs].nonzero()[0]
        matrix = values[:, inputs if len(altered) else as_slice(inputs)]
        for column in altered:
            matrix[:, column] = on_line(self.features[inputs[column]], matrix[:, column])
        return matrix

    def make_traits(self) -> Iterator[Trait]:
        for index in self.inputs:
            yield Trait(f"a rare or extreme value of {self.features[index].name}")

    def traits(self, values: Array) -> Array:
        return self.expand(values, np.arange(len(self.terms)))

    @cached_property
    def _altered(self) -> Array:
        return np.array([feature.log or bool(feature.codes) for feature in self.features])
