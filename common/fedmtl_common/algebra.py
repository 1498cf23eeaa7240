"""Linear algebra on one matrix, or on a stack of them."""

from functools import reduce
from operator import iadd

import numpy as np

from fedmtl_common.arrays import Array

# Rows are multiplied in runs of about this many cells, so that the scaled copy stays in cache.
_RUN_CELLS = 1 << 17
_LOW_RANK = 16
# Up to this size numpy's general inverse is as quick as anything.
_SMALL = 24


def apply(matrices: Array, vectors: Array) -> Array:
    """Each of the matrices (K, m, n) times its own one of the vectors (K, n)."""
    return (matrices @ vectors[:, :, None])[:, :, 0]


def inverse(matrices: Array) -> Array:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def cholesky(matrices: Array) -> Array:
    return np.asarray(np.linalg.cholesky(matrices), dtype=np.float64)


def summed_products(left: Array, right: Array) -> Array:
    """leftᵀ·right, over many rows. With so small a result, `@` would hold up other threads."""
    return np.asarray(np.dot(left.T, right))


def weighted_gram(design: Array, weights: Array) -> Array:
    """Σ_i weights_i · x_i·x_iᵀ, for weights of 0 or more."""
    size = design.shape[1]
    if len(design) > (run := max(_RUN_CELLS // size, size)):
        runs = (slice(first, first + run) for first in range(0, len(design), run))
        return reduce(iadd, (weighted_gram(design[rows], weights[rows]) for rows in runs))
    scaled = design * np.sqrt(weights)[:, None]
    return summed_products(scaled, scaled)


def measured_axes(information: Array, tolerance: float = 1e-13) -> tuple[Array, Array]:
    """The eigenvalues (r,) above this share of the largest, rising, and their vectors (d, r)."""
    strengths, axes = np.linalg.eigh(information)
    first = strengths.searchsorted(tolerance * max(strengths[-1], 0), "right") if axes.size else 0
    return strengths[first:], axes[:, first:]


def square_root(matrix: Array) -> Array:
    """The symmetric one, of a positive semidefinite matrix."""
    strengths, axes = measured_axes(matrix)
    return axes * np.sqrt(strengths) @ axes.T


def roots(matrix: Array) -> tuple[Array, Array]:
    """Its `square_root` and the pseudo-inverse of that, from one decomposition."""
    strengths, axes = measured_axes(matrix)
    return axes * np.sqrt(strengths) @ axes.T, axes / np.sqrt(strengths) @ axes.T


def invert_lower(lower: Array) -> Array:
    """Of a lower triangular matrix, or a stack of them. By halves, it is mostly products."""
    if (size := lower.shape[-1]) <= _SMALL:
        return inverse(lower)
    half, whole = size // 2, np.zeros_like(lower)
    whole[..., :half, :half] = first = invert_lower(lower[..., :half, :half])
    whole[..., half:, half:] = second = invert_lower(lower[..., half:, half:])
    whole[..., half:, :half] = -second @ lower[..., half:, :half] @ first
    return whole


def whitening(covariance: Array) -> Array:
    """For a positive definite C, or a stack of them, the lower triangular W with W·C·Wᵀ = I."""
    return invert_lower(cholesky(covariance))


def invert_positive(matrix: Array) -> tuple[Array, float]:
    """The inverse of a positive definite matrix, and the inverse's log determinant."""
    whiten = whitening(matrix)
    return whiten.T @ whiten, 2 * float(np.log(whiten.diagonal()).sum())


def squared_products(left: Array, right: Array) -> Array:
    """(d, d) Σ_k M_k∘M_k, where M_k = left_kᵀ·right_k for stacks (K, r, d)."""
    sites, rank, size = left.shape
    # M∘M = Σ_ab (l_a∘l_b)·(r_a∘r_b)ᵀ: one product for many sites, which is quicker at low rank.
    paired = 0 < rank <= min(_LOW_RANK, size / 2)
    depth = rank * (rank + 1) // 2 if paired else size
    total, run = np.zeros((size, size)), max(max(_RUN_CELLS, size**2) // (size * depth), 1)
    for start in range(0, sites, run):
        one, other = left[start : start + run], right[start : start + run]
        if paired:
            one = _row_pairs(one)
            total += one.T @ (one if left is right else _row_pairs(other))
        else:
            products = one.mT @ other
            total += np.einsum("kij,kij->ij", products, products)
    return total


def _row_pairs(stack: Array) -> Array:
    first, second = np.triu_indices(stack.shape[1])
    twice = np.sqrt(1 + (first < second))[:, None]
    return np.asarray(stack[:, first] * stack[:, second] * twice).reshape(-1, stack.shape[2])
