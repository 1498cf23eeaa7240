"""One-shot fusion as published: an estimate and one variance up, a fused estimate down."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedmtl_common.arrays import Array
from fedmtl_common.methods.base import Contribution, MethodOptions, Outcome
from fedmtl_common.study.columns import Target, Text
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Moments, Scale


class PaperOptions(MethodOptions):
    name: Literal["fusion-paper"] = "fusion-paper"
    units: Literal["standardised", "study"] = Field(
        default="standardised",
        description="The units in which estimates are compared. standardised: no column's unit "
        "or origin changes the result. study: the columns' own, as in the paper's Table 1.",
    )
    variance: Literal["analytic", "bootstrap"] = Field(
        default="analytic", description="How each site finds the variance of its estimate."
    )
    resamples: int = Field(default=200, ge=10, le=10_000, description="For the bootstrap.")
    seed: int = Field(default=0, ge=0, description="For the bootstrap.")
    iterations: Annotated[int, Field(ge=0, le=1_000)] | Literal["auto"] = Field(
        default=2,
        description='How often the weights are applied; "auto" minimises an estimate of the error.',
    )
    threshold: float = Field(
        default=0, ge=0, lt=1, description="Mixing weights smaller than this in size become 0."
    )
    graph: Text | None = Field(
        default=None,
        description="A CSV file of similar sites. It sets the weights, in place of the iterations.",
    )
    lam: float = Field(default=1, gt=0, description="How strongly the graph pulls sites together.")
    lower: float | None = Field(
        default=None, description="The least that a coefficient may be; 0 for non-negative."
    )
    upper: float | None = Field(default=None, description="The most that a coefficient may be.")
    radius: float | None = Field(
        default=None, gt=0, description="The greatest Euclidean length of the coefficients."
    )

    @model_validator(mode="after")
    def _check_constraint(self) -> Self:
        if self.radius is not None and (self.lower, self.upper) != (None, None):
            raise ValueError("give a box (lower, upper) or a ball (radius), not both")
        if self.lower is not None and self.upper is not None and self.lower > self.upper:
            raise ValueError("lower is above upper; swap them")
        return self

    def check_target(self, target: Target, *, weighted: bool) -> None:
        if target.type not in ("number", "binary"):
            raise ValueError(
                "fusion-paper fits least squares, which suits neither counts nor times to an "
                "event; use the method fusion, or fusion-sealed"
            )

    def project(self, coefficients: Array) -> Array:
        """The nearest point of the constraint set to each row of `coefficients`."""
        if self.radius is None:
            lower = -np.inf if self.lower is None else self.lower
            return np.clip(coefficients, lower, self.upper)
        lengths = np.linalg.norm(coefficients, axis=-1, keepdims=True)
        projected: Array = coefficients * (self.radius / np.maximum(lengths, self.radius))
        return projected

    def constrain(self, coefficients: Array, scale: Scale, encoding: Encoding, at: Array) -> Array:
        """Project the features' coefficients (on `scale`), measured in the columns' own units.

        The intercept and the missing-value markers are free. The intercept moves so as to keep
        the prediction for the design row `at`, since a column's origin may lie far from its data.
        """
        features = slice(1, np.searchsorted(scale.used, encoding.first_marker))
        spread = scale.spread[scale.used[features]]
        result = coefficients.copy()
        result[..., features] = self.project(coefficients[..., features] / spread) * spread
        result[..., 0] -= ((result - coefficients) * at).sum(axis=-1)
        return result


@dataclass(frozen=True)
class Estimate(Contribution):
    """Up: a site's least-squares estimate, and one variance."""

    moments: Moments
    coefficients: Array
    """On the site's own scale, `moments.scale`."""
    variance: float
    """The estimate's expected squared error: on that scale, or in the study's units (`units`)."""


@dataclass(frozen=True)
class FusedEstimate(Outcome):
    """Down: a site's fused estimate or, if it did not share, the average of all of them."""

    scale: Scale
    coefficients: Array
    own_share: float
    """How far these coefficients follow a change in the site's own estimate, from 0 to 1."""
    variation: Array | None
    """Only with the average: each coefficient's standard deviation across the sites."""


def in_study_units(coefficients: Array, scale: Scale) -> Array:
    """Coefficients on `scale` (the last axis), for columns that are neither centred nor scaled."""
    result = coefficients / scale.spread[scale.used]
    result[..., 0] -= result @ scale.centre[scale.used]
    return result
