"""What the coordinator has learned from a finished study, whatever the method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedmtl_common.arrays import Array, Indices
from fedmtl_common.terms.moments import Moments, Scale

Link = str
"""A family's name in stored files: a key of `families.registry.BY_LINK`."""


@dataclass(frozen=True)
class SharedEffects:
    """The mixed model's answer, unshrunk. Arrays are (d,), and NaN where nothing can be said."""

    estimate: Array
    """NaN for an effect that the data cannot identify."""
    covariance: Array
    """(d, d)"""
    dof: Array
    """Of the t distribution of (estimate − truth) / standard error."""
    sd: Array
    """Of the effect across sites."""
    sd_low: Array
    sd_high: Array
    heterogeneity_p: Array
    new_site_reach: Array
    """Half the width of the 95% range of the effect at a further site."""
    residual_variance: float | None = None
    """A typical site's, for a family that has one."""


@dataclass(frozen=True)
class SiteEstimates:
    """(K, d) what each site's upload says by itself; NaN where that identifies nothing."""

    estimate: Array
    errors: Array


@dataclass(frozen=True)
class Factored:
    """A sites × sites matrix that is never formed: diag(diagonal) + left @ right."""

    diagonal: Array
    """(K,)"""
    left: Array
    """(K, r)"""
    right: Array
    """(r, K)"""

    @staticmethod
    def dense(matrix: Array) -> "Factored":
        """For a method that needs the whole matrix anyway, and so has few sites."""
        return Factored(np.zeros(len(matrix)), matrix, np.eye(len(matrix)))

    def apply(self, columns: Array) -> Array:
        """The matrix times `columns` (K, d)."""
        return self.diagonal[:, None] * columns + self.left @ (self.right @ columns)

    def matrix(self) -> Array:
        return np.diag(self.diagonal) + self.left @ self.right


@dataclass(frozen=True)
class Round:
    """One round of MOCHA."""

    number: int
    lam: float
    gap: float | None
    """The best certified relative duality gap so far at this λ; None before the first."""
    asked: Indices
    """The sites asked for a vector, as positions in `Findings.sites`."""
    uploads: int
    """Vectors received."""
    scalar_replies: int
    downloads: int
    passes: float


@dataclass(frozen=True)
class Findings:
    """The coordinator's view of K sites that shared. Vectors are on `scale`, in target units."""

    description: str
    """One or two sentences that name the variant and objective, and say how the run ended."""
    link: Link
    sites: tuple[str, ...]
    scale: Scale
    coefficients: Array
    """(K, d)"""
    errors: Array | None
    """(K, d) standard errors, from the methods that have them."""
    shared: Array
    """(d,) the effects that the sites have in common."""
    shared_errors: Array | None
    variation: Array
    """(d,) each effect's standard deviation across sites."""
    groups: Indices
    """(K,) each site's group, numbered from 0."""
    affinity: Factored | None
    """How much the row's site borrowed from, or resembles, the column's; None if unseen."""
    affinity_kind: Literal["mixing weights", "task correlations"]
    odd_sites: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    history: tuple[Round, ...] = ()
    tolerance: float | None = None
    """The duality gap at which `history` was to stop."""
    correlations_of: Literal["departures", "models", "assumptions"] = "models"
    """What task correlations compare: departures from the mean model, or whole models; or that
    they were set by the study and not learned."""
    threshold: float = 0.0
    """For two classes, the linear predictor above which a row is labelled positive."""
    final: bool = False
    """`coefficients` are the sites' finished models, so the coordinator knows those."""
    effects: SharedEffects | None = None
    """From the methods that give an answer to publish. `shared` is penalised, for prediction."""
    site_estimates: SiteEstimates | None = None
    pooled: Moments | None = None
    """Of all the shared rows, from a method that sees no site's own."""
