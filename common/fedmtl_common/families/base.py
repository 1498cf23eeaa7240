"""What every kind of outcome provides: its columns, loss, predictions, error and words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.algebra import summed_products, weighted_gram
from fedmtl_common.arrays import Aligned, Array, Indices, Mask, join_aligned, take_aligned
from fedmtl_common.quadratic import Quadratic
from fedmtl_common.study.columns import Target


class Outcomes(Protocol):
    """What happened to some rows."""

    @property
    def target(self) -> Array:
        """(n,) the first of the family's `columns`."""

    @property
    def extra(self) -> Array | None:
        """(n, m) its other columns, which only the family interprets."""

    @property
    def weight(self) -> Array | None: ...


@dataclass(frozen=True)
class Block:
    """Some rows, expanded into their terms. The first term is the constant 1."""

    design: Array
    target: Array
    weight: Array | None = None
    person: NDArray[np.uint64] | None = None
    extra: Array | None = None

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Mask | Indices | slice) -> "Block":
        return Block(*take_aligned(self._arrays, rows))

    @staticmethod
    def join(blocks: Iterable["Block"]) -> "Block":
        return Block(*join_aligned([block._arrays for block in blocks]))

    @property
    def _arrays(self) -> Aligned:
        return self.design, self.target, self.weight, self.person, self.extra


def weigh(rows: Outcomes, values: Array) -> Array:
    return values if rows.weight is None else values * rows.weight


class RowTerms(NamedTuple):
    """The rows' summed loss, and by each row's linear predictor its slope (negated) and bend."""

    loss: float
    residual: Array
    curvature: Array


@dataclass(frozen=True)
class TargetColumn:
    """A column that a family reads. A row that lacks it has no outcome."""

    column: Target
    allowed: Callable[[Array], Mask] | None = None
    rule: str = ""
    """What `allowed` asks for, to follow "must be"."""


@dataclass(frozen=True)
class Words:
    model: str
    """As a paper would name it: "logistic regression"."""
    effect: str
    """ "odds ratio" """
    prediction: str
    """ "predicted risk" """
    measure: str
    """The name of `Family.errors`: "log loss"."""
    measure_means: str
    mean_target: str
    """What the mean of `Outcomes.target` is: "share with the outcome"."""


@dataclass(frozen=True)
class Family(ABC):
    dispersion: float = 0.0
    """The α of variance = mean + α·mean², for a family that learns it from a site's rows."""

    link: ClassVar[str]
    """Its name in stored files: what the linear predictor is."""
    words: ClassVar[Words]
    has_residual_variance: ClassVar[bool] = False
    """The loss is half a sum of squares, so its expansion is exact, in the target's own units."""
    has_ratios: ClassVar[bool] = False
    """An effect is read as exp(coefficient)."""
    has_shared_level: ClassVar[bool] = True
    """If not, each site is a stratum: its constant is its own affair, and is never reported."""
    has_events: ClassVar[bool] = False
    """The target is 0 or 1 in every row."""
    has_classes: ClassVar[bool] = False
    """A prediction comes with a label."""

    def columns(self, target: Target) -> tuple[TargetColumn, ...]:
        """`Outcomes.target`, then the columns of `Outcomes.extra`."""
        return (TargetColumn(target),)

    def contradictions(self, extra: Array) -> tuple[Mask, str] | None:
        """The rows whose columns cannot all be true, and what is wrong with them."""
        return None

    @abstractmethod
    def start(self, total: float, size: float) -> float:
        """The constant of a model with no features, for rows of this summed target and size."""

    def sizes(self, rows: Outcomes) -> Array:
        """What each row's expected target is in proportion to."""
        return np.ones(len(rows.target))

    def arrange(self, blocks: Iterable[Block]) -> Iterable[Block]:
        """The table in blocks whose losses add up."""
        return blocks

    @abstractmethod
    def row_terms(self, rows: Outcomes, predictor: Array) -> RowTerms:
        """Of one of `arrange`'s blocks, weights included."""

    def expand(self, block: Block, centre: Array) -> Quadratic:
        """The loss of one of `arrange`'s blocks about these coefficients."""
        loss, residual, curvature = self.row_terms(block, block.design @ centre)
        score = summed_products(residual, block.design)
        return Quadratic(centre, loss, score, weighted_gram(block.design, curvature))

    def without_level(self, near: Quadratic) -> Quadratic:
        """The loss at the best value of a level that is the site's own."""
        return near

    @property
    def learns_dispersion(self) -> bool:
        return False

    def dispersed(self, rows: Outcomes, predictor: Array, fitted: float, usual: float = 0) -> Self:
        """With the dispersion that the rows show about a fit of this many coefficients.

        `usual` is that of the other sites, if it is known.
        """
        return self

    def saturation(self, mean_size: float) -> float:
        """The c with which a row's curvature goes as expit(η + c)·expit(−η − c), about.

        It is far below 0 where the curvature is simply in proportion to exp(η).
        """
        return -40.0

    @abstractmethod
    def predict(self, predictor: Array) -> Array:
        """What `predict` prints for a row of size 1."""

    @abstractmethod
    def errors(self, rows: Outcomes, predictor: Array, threshold: float = 0) -> Array:
        """Each of one site's rows' error, by the measure that the family is judged on."""
