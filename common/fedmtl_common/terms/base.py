"""What a term is, and what a group of terms of one kind must know about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.study.columns import Feature


@dataclass(frozen=True)
class Term:
    kind: str
    name: str
    feature: int = 0
    """The place of its first input among the encoding's features."""
    level: int = 0
    """Which of that feature's levels, codes or curve terms it is."""
    label: str = ""
    """What a reader calls its inputs."""
    compares: tuple[str, str] | None = None
    """For a reader, the level that it stands for and the one that this is compared with."""
    meaning: str = ""
    """How it is worked out, where the name does not say."""
    indicator: bool = False
    """It is 0 or 1."""
    measured: bool = False
    """It is a number as recorded, so it has the feature's unit and is reported for a step."""
    logged: bool = False
    stands_in: bool = False
    """It is 1 in rows whose feature has no value to give its own terms, and 0 in the others."""
    block: str | None = None
    """Terms of one block are shrunk toward 0 together. A term of no block is reported unshrunk."""
    width: float = 1.0
    """For a term of a block, the effect expected of one unit, as a share of one SD of a line's."""
    factors: tuple[str, ...] = ()
    """The names of the terms that it is the product of."""


@dataclass(frozen=True)
class Trait:
    """A column in which a row can stand out so much that it could be read back from sums."""

    reason: str
    block: str | None = None
    """If given, it shows only through the terms of this block."""


@dataclass(frozen=True)
class TermGroup(ABC):
    """All of a study's terms of one kind. Rows are (n, features), as `Encoding` describes."""

    features: tuple[Feature, ...]

    can_be_missing = False
    """Whether its terms are NaN where their feature is not recorded."""

    @abstractmethod
    def make_terms(self) -> Iterator[Term]: ...

    @abstractmethod
    def expand(self, values: Array, which: Indices) -> Array | Mask:
        """(n, len(which)) the terms at these ascending places in `terms`. It may be a view."""

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(self.make_terms())

    def present(self, values: Array) -> Mask:
        """False for terms that are plainly 0, wherever they are recorded, in all these rows."""
        return np.ones(len(self.terms), dtype=bool)

    def make_traits(self) -> Iterator[Trait]:
        return iter(())

    def traits(self, values: Array) -> Array | Mask:
        """(n, traits), NaN for a row that a trait does not apply to."""
        return np.empty((len(values), 0))

    @cached_property
    def inputs(self) -> Indices:
        return np.array([term.feature for term in self.terms], dtype=np.int64)

    @cached_property
    def levels(self) -> Indices:
        return np.array([term.level for term in self.terms], dtype=np.int64)
