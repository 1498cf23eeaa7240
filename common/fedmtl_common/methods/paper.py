"""One-shot fusion as published: an estimate and one variance up, a fused estimate down."""

from dataclasses import dataclass
from typing import Literal

from fedmtl_common.arrays import Array
from fedmtl_common.encoding import Moments, Scale
from fedmtl_common.methods.base import MethodOptions


class PaperOptions(MethodOptions):
    name: Literal["fusion-paper"] = "fusion-paper"


@dataclass(frozen=True)
class Estimate:
    moments: Moments
    coefficients: Array
    variance: float


@dataclass(frozen=True)
class FusedEstimate:
    scale: Scale
    coefficients: Array
