"""What a site ends with: its fit, and what joining was worth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.families.base import Block, Family
from fedmtl_common.families.registry import BY_LINK
from fedmtl_common.findings import Link
from fedmtl_common.terms.moments import Scale

Folds = NDArray[np.int8]


@dataclass(frozen=True)
class Fit:
    """A linear model of one site's rows. Vectors are on `scale`, in the target's units."""

    link: Link
    scale: Scale
    coefficients: Array
    covariance: Array | None = None
    """Of the coefficients that are not lacking, from the methods that can give intervals."""
    residual_variance: float | None = None
    residual_dof: float | None = None
    """The degrees of freedom of the t distribution that intervals use; None for a normal one."""
    borrowed: Mask | None = None
    """The coefficients that come more from the other sites than from this one's rows."""
    threshold: float = 0.0
    """The linear predictor above which a row is labelled positive."""
    dispersion: float = 0.0
    """The family's, as these rows show it."""
    lacking: Array | None = None
    """In a study of very many levels: the variance of each that these rows lack, and 0 for every
    other term. Such a level's coefficient is its prior's, and independent of the rest."""

    @property
    def whole_covariance(self) -> Array | None:
        if self.covariance is None or self.lacking is None:
            return self.covariance
        whole, held = np.diag(self.lacking), self.lacking == 0
        whole[np.ix_(held, held)] = self.covariance
        return whole

    @property
    def family(self) -> Family:
        return BY_LINK[self.link]


@dataclass(frozen=True)
class Assessment:
    """What joining was worth, by cross-validation on the site's rows. It stays at the site."""

    alone: Fit
    """The best model that the site could fit without the study, less its covariance."""
    outcomes: Block
    """The rows that were held out, with no design: all of them, or a large sample."""
    folds: Folds
    """Of every row in the table's order; −1 for one that was never held out."""
    held_out_alone: Array
    """Each of those rows' linear predictor from a model that did not see it."""
    held_out_joined: Array
    alone_in_full: Callable[[], Fit] | None = None
    """With its covariance, which is dear at a wide site, and which only a report wants."""

    @property
    def target(self) -> Array:
        return self.outcomes.target
