"""The default method: one upload of a likelihood summary, answered with a prior."""

from dataclasses import dataclass
from typing import Literal

from fedmtl_common.arrays import Array
from fedmtl_common.encoding import Moments, Scale
from fedmtl_common.methods.base import MethodOptions


class FusionOptions(MethodOptions):
    name: Literal["fusion"] = "fusion"


@dataclass(frozen=True)
class Summary:
    """Up: a site's estimate along the directions that it has measured, on its own scale."""

    moments: Moments
    directions: Array
    estimate: Array
    variances: Array
    residual_variance: float


@dataclass(frozen=True)
class Prior:
    """Down: weighted Gaussians for one site's coefficients, built from the other sites."""

    scale: Scale
    weights: Array
    means: Array
    covariances: Array
