"""Rows that are not independent, because one person has several."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedmtl_common.algebra import roots, weighted_gram
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.families.base import Block, Family, weigh
from fedmtl_common.quadratic import Quadratic

# At 1, a contrast within a person would have no error at all.
_MOST_CORRELATION = 0.98


class People:
    """Sums over each person's rows, taken a block at a time."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        found = np.concatenate([block.person for block in blocks if block.person is not None])
        self._names, self.sizes = np.unique(found, return_counts=True)

    def owners(self, block: Block) -> Indices:
        assert block.person is not None
        return np.searchsorted(self._names, block.person)

    def add(self, totals: Array, block: Block, values: Array) -> None:
        """Add `values` (n, m) to their people's `totals` (people, m)."""
        np.add.at(totals, self.owners(block), values)


@dataclass(frozen=True)
class Repeats:
    """The score's covariance is R·inflation·R, with R the symmetric root of the curvature.

    One person's residuals are taken to have one correlation ρ. With z a row's terms times the
    root of its curvature, the covariance is (1 − ρ)·Σ_rows z·zᵀ + ρ·Σ_people (Σz)(Σz)ᵀ. That has
    one unknown, so it is steadier at a small site than a sum of the people's own scores.
    """

    inflation: Array
    design_effect: float
    """How many rows are worth one independent row, for the level."""
    gram: Array
    """The curvature that `inflation` was measured against."""

    @classmethod
    def of(cls, blocks: Iterable[Block], family: Family, fit: Array) -> "Repeats | None":
        people = People(blocks)
        if people.sizes.max() == 1:
            return None
        totals, gram = np.zeros((len(people.sizes), len(fit) + 2)), np.zeros((len(fit),) * 2)
        for block in blocks:
            _, residual, curvature = family.row_terms(block, block.design @ fit)
            residual = residual / np.sqrt(weigh(block, np.ones(len(block))))
            scaled = block.design * np.sqrt(curvature)[:, None]
            people.add(totals, block, np.column_stack([residual, residual**2, scaled]))
            gram += weighted_gram(block.design, curvature)
        sums, squares, terms = totals[:, 0], totals[:, 1], totals[:, 2:]
        agreement = (sums @ sums - squares.sum()) / ((people.sizes - 1) @ squares + 1e-300)
        if (correlation := min(agreement, _MOST_CORRELATION)) <= 0:
            return None
        whitened = terms @ roots(gram)[1]
        inflation = correlation * whitened.T @ whitened + (1 - correlation) * np.eye(len(fit))
        size = terms[:, 0] @ terms[:, 0] / gram[0, 0]
        return cls(inflation, float(1 + correlation * (size - 1)), gram)

    def discount(self, information: Array) -> Array:
        """H·V⁻¹, which turns a score of covariance V into one whose covariance is its curvature."""
        root, inverse_root = roots(information)
        return np.asarray(root @ np.linalg.solve(self.inflation, inverse_root))

    def allow_for(self, near: Quadratic) -> Quadratic:
        """It keeps its minimum's place, and takes the sandwich's variance about it."""
        root, inverse_root = roots(near.information)
        whitened, deflation = inverse_root @ near.score, np.linalg.inv(self.inflation)
        least = (near.loss - whitened @ whitened / 2) / self.design_effect
        loss = float(least + whitened @ deflation @ whitened / 2)
        return Quadratic(near.centre, loss, root @ deflation @ whitened, root @ deflation @ root)
