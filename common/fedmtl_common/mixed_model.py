"""The sites' part of the mixed model β_k ~ N(μ, D), with D diagonal.

Its fit needs only sums over the sites. Under one-shot fusion the coordinator takes them from the
uploads, and under sealed fusion each site takes its own. With H_k a site's curvature,
P_k = (H_k⁻¹ + D)⁻¹ is what it says of μ, and r_k its pull on μ.
"""

from dataclasses import dataclass, fields

import numpy as np

from fedmtl_common.algebra import apply, measured_axes, squared_products, whitening
from fedmtl_common.arrays import Array
from fedmtl_common.quadratic import Quadratic
from fedmtl_common.threads import unlocked_property


@dataclass(frozen=True)
class Totals:
    """Sums over sites, given μ, D and the covariance S of μ. Q_k is P_k − P_k·S·P_k."""

    precision: Array
    """(d, d) Σ P"""
    score: Array
    """Σ r"""
    squares: Array
    """Σ r²"""
    traces: Array
    """Σ diag Q, which is what `squares` should come to."""
    trace_squares: Array
    """Σ (diag Q)²"""
    leverage_squares: Array
    """Σ (diag P·S·P)²"""
    products: Array
    """(d, d) Σ P∘P"""

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Measured:
    """values_k ~ N(design_k @ β_k, I), for K sites. Rows of 0 pad a site with fewer directions."""

    design: Array
    """(K, r, d)"""
    values: Array
    """(K, r)"""

    @classmethod
    def of(cls, near: Quadratic, noise: Array | None = None) -> "Measured":
        """One site's expanded loss, whose score has this further covariance."""
        strengths, axes = measured_axes(near.information + (0 if noise is None else noise))
        whiten = (axes / np.sqrt(strengths)).T
        design = whiten @ near.information
        return cls(design[None], (whiten @ near.score + design @ near.centre)[None])

    def marginal(self, variances: Array) -> "Marginal":
        """With each site's own deviation from μ integrated out."""
        whiten = marginal_whitening(self.design, variances)
        return Marginal(whiten @ self.design, apply(whiten, self.values), whiten, variances)


@dataclass(frozen=True)
class Marginal:
    """values_k ~ N(root_k @ μ, I), so that P_k = root_kᵀ·root_k."""

    root: Array
    values: Array
    whiten: Array
    """(K, r, r) from the measured values to these."""
    variances: Array

    @unlocked_property
    def precision(self) -> Array:
        rows = self.root.reshape(-1, self.root.shape[2])
        return rows.T @ rows

    def pulls(self, mean: Array) -> Array:
        """(K, d) r_k"""
        return apply(self.root.mT, self.values - self.root @ mean)

    def modes(self, mean: Array) -> Array:
        """(K, d) each site's likeliest coefficients."""
        return mean + self.variances * self.pulls(mean)

    def totals(self, mean: Array, covariance: Array) -> Totals:
        pulls, own = self.pulls(mean), np.einsum("kij,kij->kj", self.root, self.root)
        explained = self._carried(covariance) @ self.root.mT @ self.root
        leverages = np.einsum("kij,kij->kj", explained, self.root)
        traces = own - leverages
        sums = np.array([pulls, pulls**2, traces, traces**2, leverages**2]).sum(axis=1)
        return Totals(self.precision, *sums, squared_products(self.root, self.root))  # type: ignore[call-arg]

    def sensitivity(self, covariance: Array) -> Array:
        """(d, d) Σ (S·P)∘(S·P), the derivative of diag S in D."""
        return squared_products(self._carried(covariance), self.root)

    def _carried(self, covariance: Array) -> Array:
        return (self.root.reshape(-1, len(covariance)) @ covariance).reshape(self.root.shape)


def marginal_whitening(design: Array, covariance: Array) -> Array:
    """(K, r, r) that of I + F·T·Fᵀ for each site's design F. T is (d, d), or its diagonal (d,)."""
    marginal = (design * covariance if covariance.ndim == 1 else design @ covariance) @ design.mT
    diagonals = np.einsum("kii->ki", marginal)
    # Without the second part, rounding can cancel the I at a site whose units are far off.
    diagonals += 1 + 1e-13 * design.shape[1] * diagonals
    return whitening(marginal)
