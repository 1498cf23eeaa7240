"""What K sites have measured of their d coefficients.

A site has one row for each of the r directions that it measured, and all the sites' rows are
stacked, R in all. Memory follows R × d, and never K × d × d unless that is about the same.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import TypeVar

import numpy as np

from fedmtl_common.algebra import apply, weighted_gram
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.mixed_model import marginal_whitening
from fedmtl_common.threads import share_out

T = TypeVar("T")

# Sites are worked on in runs of about this many cells, which bounds the memory of temporaries.
_RUN_CELLS = 200_000


@dataclass(frozen=True)
class Stack:
    """Which of the stacked rows are whose."""

    ranks: Indices
    """(K,) each at least 1."""
    size: int

    @cached_property
    def owners(self) -> Indices:
        return np.repeat(np.arange(len(self.ranks)), self.ranks)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.ranks) - self.ranks

    def rows(self, site: int) -> slice:
        return slice(self.starts[site], self.starts[site] + self.ranks[site])

    @cached_property
    def runs(self) -> list[tuple[Indices, Indices]]:
        """Sites (k,) of one rank, and their rows (k, r), for numpy's stacked linear algebra."""
        runs = []
        for rank in np.unique(self.ranks):
            sites = np.flatnonzero(self.ranks == rank)
            length = max(max(_RUN_CELLS, self.size**2 // 2) // (rank * self.size), 1)
            runs += np.split(sites, range(length, len(sites), length))
        return [(run, self.starts[run, None] + np.arange(self.ranks[run[0]])) for run in runs]

    def each_run(self, work: Callable[[Indices, Indices], T]) -> Iterator[T]:
        """Given its sites and their rows."""
        heavy = len(self.owners) * self.size > _RUN_CELLS * max(len(self.runs) / 4, 2)
        return share_out(lambda run: work(*run), self.runs, heavy)

    def each_part(self, work: Callable[[slice], T]) -> Iterator[T]:
        """Given some of the rows, whoever's they are."""
        rows = len(self.owners)
        step = -(-rows // 4) if rows * self.size > 2 * _RUN_CELLS else rows
        return share_out(work, (slice(at, at + step) for at in range(0, rows, step)), step < rows)


@dataclass(frozen=True)
class Measurements:
    """values_k ~ N(design_k @ β_k, I)"""

    design: Array
    """(R, d)"""
    values: Array
    """(R,)"""
    layout: Stack

    @staticmethod
    def stack(designs: Sequence[Array], values: Sequence[Array]) -> "Measurements":
        layout = Stack(np.array([len(value) for value in values]), designs[0].shape[1])
        return Measurements(np.concatenate(designs), np.concatenate(values), layout)

    def __len__(self) -> int:
        return len(self.ranks)

    def __getitem__(self, sites: Mask) -> "Measurements":
        if sites.all():
            return self
        rows, layout = sites[self.layout.owners], Stack(self.ranks[sites], self.size)
        return Measurements(self.design[rows], self.values[rows], layout)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def ranks(self) -> Indices:
        return self.layout.ranks

    def information(self, covariance: Array) -> "Information":
        """With β_k ~ N(c, T) integrated out, so that values_k has covariance C = I + F·T·Fᵀ.

        `covariance` is T (d, d), or its diagonal (d,).
        """
        root, values = np.empty_like(self.design), np.empty_like(self.values)
        log_determinant = np.empty(len(self))

        def fill(sites: Indices, rows: Indices) -> None:
            design = self.design[rows]
            whiten = marginal_whitening(design, covariance)
            root[rows], values[rows] = whiten @ design, apply(whiten, self.values[rows])
            log_determinant[sites] = -2 * np.log(whiten.diagonal(axis1=1, axis2=2)).sum(axis=1)

        list(self.layout.each_run(fill))
        return Information(root, values, self.layout, log_determinant)


@dataclass(frozen=True)
class Information:
    """Each site's log likelihood of the centre c that it deviates from.

    It is −(‖values_k − root_k·c‖² + log_determinant_k)/2, with precision P_k = root_kᵀ·root_k.
    """

    root: Array
    """(R, d)"""
    values: Array
    layout: Stack
    log_determinant: Array

    def runs(self) -> Iterator[tuple[Indices, Indices, Array]]:
        """Sites (k,), their rows (k, r) and their roots (k, r, d)."""
        return ((sites, rows, self.root[rows]) for sites, rows in self.layout.runs)

    def by_site(self, rows: Array) -> Array:
        """(K, ...) the sums of (R, ...) over each site's rows."""
        return np.add.reduceat(rows, self.layout.starts)

    def back(self, rows: Array) -> Array:
        """(K, d) root_kᵀ times the site's part of (R,)."""
        result = np.empty((len(self.layout.ranks), self.layout.size))
        for sites, places, root in self.runs():
            result[sites] = apply(root.mT, rows[places])
        return result

    @cached_property
    def diagonals(self) -> Array:
        """(K, d) of each P_k."""
        return self.by_site(self.root**2)

    @cached_property
    def precision(self) -> Array:
        """(d, d) ΣP_k"""
        return reduce(iadd, self.layout.each_part(lambda rows: self.root[rows].T @ self.root[rows]))

    @cached_property
    def _whole(self) -> Array | None:
        """(K, d²) every P_k, if the ranks are so full that they take little more than the roots."""
        sites, size = len(self.layout.ranks), self.layout.size
        if sites * size > 2 * len(self.root):
            return None
        whole = np.empty((sites, size, size))
        for run, _, root in self.runs():
            whole[run] = root.mT @ root
        return whole.reshape(sites, -1)

    def total(self, weights: Array) -> Array:
        """(d, d) Σ weights_k · P_k"""
        if self._whole is not None:
            return (weights @ self._whole).reshape(-1, self.layout.size)
        root, by_row = self.root, weights[self.layout.owners]
        return reduce(iadd, self.layout.each_part(lambda at: weighted_gram(root[at], by_row[at])))

    def times(self, matrix: Array) -> Array:
        """(R, d) root @ matrix"""
        product = np.empty_like(self.root)
        list(self.layout.each_part(lambda at: np.matmul(self.root[at], matrix, out=product[at])))
        return product

    def traces(self, matrix: Array) -> Array:
        """(K,) tr(P_k · matrix)"""
        if self._whole is not None:
            return self._whole @ matrix.ravel()
        return self.by_site(np.einsum("ij,ij->i", self.times(matrix), self.root))
