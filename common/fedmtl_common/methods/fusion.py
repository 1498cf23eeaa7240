"""The default method: one upload of a likelihood summary, answered with a prior."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from fedmtl_common.arrays import Array
from fedmtl_common.methods.base import Contribution, MethodOptions, Outcome
from fedmtl_common.terms.moments import Moments, Scale

MAX_GROUPS = 8


class FusionOptions(MethodOptions):
    name: Literal["fusion"] = "fusion"
    max_groups: int = Field(
        default=MAX_GROUPS,
        ge=1,
        le=MAX_GROUPS,
        description="The most groups of sites to look for. The evidence decides how many.",
    )


@dataclass(frozen=True)
class Summary(Contribution):
    """Up: a site's estimate along the r directions that it has measured.

    With β its coefficients on `moments.scale`, the entries of `estimate` are independent, with
    means `directions @ β` and variances `residual_variance * variances + noise`.
    """

    moments: Moments
    directions: Array
    """(r, terms in use)"""
    estimate: Array
    variances: Array
    residual_variance: float
    """On `moments.rows` − r degrees of freedom; 1 for a family that has none."""
    noise: Array | None = None
    """(r,) roughly the variance of the noise that the site added to each estimate."""
    point: Array | None = None
    """(r,) `directions @ β` where the loss was expanded, unless it is exactly quadratic."""
    saturation: float = 0.0
    """See `Family.saturation`."""
    tilt: float = 0.0
    """Roughly the mean square of the share by which the site has blurred its precision."""
    dispersion: float = 0.0
    """The family's at this site, to one figure."""

    @property
    def total_weight(self) -> float:
        """The sum of the rows' curvatures, which for a number are their weights."""
        return float(self.directions[:, 0] ** 2 @ (1 / self.variances))


@dataclass(frozen=True)
class Prior(Outcome):
    """Down: weighted Gaussians for one site's coefficients, built from the other sites."""

    scale: Scale
    weights: Array
    """(G,) one for each group of sites."""
    means: Array
    """(G, terms in use)"""
    covariance: Array
    """Of the terms in use that are not lacking; the same in every group."""
    dof: float
    """The covariance is uncertain by a factor, which makes each Gaussian a t."""
    residual_variance: float
    """What is typical of the sites; 1 for a family that has none."""
    residual_dof: float
    """How many rows of the site's own that typical value is worth."""
    lacking: Array | None = None
    """(terms in use,) in a study of very many levels, the variance of each rare one that the site
    lacks, which is taken as independent; 0 for every other term."""
    dispersion: float = 0.0
    """What is typical of the sites; 0 if they have not said."""
