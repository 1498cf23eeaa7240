"""A site's rows once they are matched to the study, and their moments."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedmtl_client.tables.passes import each
from fedmtl_common.arrays import Aligned, Array, Indices, Mask, has_gaps, join_aligned, take_aligned
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Moments


@dataclass(frozen=True)
class Batch:
    values: Array
    """(n, features) in the encoding's order: a number or a level's index, NaN where missing."""
    target: Array
    """(n,) the first of the family's columns: a number, a count, or 0 and 1."""
    weight: Array | None = None
    person: NDArray[np.uint64] | None = None
    """(n,) a hash of the person's ID, the same for all of one person's rows."""
    extra: Array | None = None
    """(n, m) the family's further columns, such as an exposure or a follow-up time."""

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Mask | Indices | slice) -> "Batch":
        return Batch(*take_aligned(self.arrays, rows))

    @property
    def arrays(self) -> Aligned:
        return self.values, self.target, self.weight, self.person, self.extra


Rows = Iterable[Batch]
"""Batches that can be read any number of times, each small enough to expand into its terms."""


def row_count(rows: Rows) -> int:
    """With no pass over them, if they know it."""
    count = getattr(rows, "count", None)
    return count if isinstance(count, int) else sum(map(len, rows))


def gather(rows: Rows) -> Batch:
    """All the rows in memory, as one batch."""
    return Batch(*join_aligned([batch.arrays for batch in rows]))


def measure(rows: Rows, encoding: Encoding) -> Moments:
    """The unweighted moments of one or more rows, in one pass."""
    parts = each(lambda batch: _batch_moments(batch, encoding) if len(batch) else None, rows)
    return encoding.pool(list(parts))


def _batch_moments(batch: Batch, encoding: Encoding) -> Moments:
    terms = encoding.present(batch.values)
    columns = np.zeros((4, len(encoding.terms)))
    columns[:, terms] = _describe(encoding.expand(batch.values, terms))
    target_mean, target_variance, _, _ = _describe(batch.target[:, None].copy())[:, 0].tolist()
    return Moments(len(batch), columns[0], columns[1], target_mean, target_variance, columns[2:])


def _describe(matrix: Array) -> Array:
    """(4, columns) each one's mean and variance, skipping NaN, and its values if it has just two.

    Overwrites `matrix`.
    """
    count, holes = np.array(len(matrix)), np.isnan(matrix) if has_gaps(matrix) else None
    ends = np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])
    if holes is not None:
        count, ends = np.maximum(count - holes.sum(axis=0), 1), np.nan_to_num(ends)
    # Measured from one of its own values, a constant column has a variance of exactly 0.
    matrix -= ends[1]
    if holes is not None:
        matrix[holes] = 0
    offset = matrix.sum(axis=0) / count
    matrix -= offset
    if holes is not None:
        matrix[holes] = 0
    variance = np.einsum("ij,ij->j", matrix, matrix) / count
    # Only two values reach the greatest variance that a mean and a range allow.
    two = (variance > 0) & (variance > (1 - 1e-9) * -offset * (ends[1] - ends[0] + offset))
    # Multiplying by 0 would keep the sign of a column's least and greatest values.
    return np.array([ends[1] + offset, variance, *np.where(two, ends, 0)])
