"""A site's own baseline hazard, which turns a hazard ratio into a risk. It is never sent."""

from typing import Self

import numpy as np
from pydantic import model_validator

from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Outcomes
from fedmtl_common.families.survival import RiskSets
from fedmtl_common.study.settings import Settings

# Steps within this share of the last are merged, so a million events need under 2,000 steps.
_PRECISION = 0.005
_LEAST_RISK = 1e-13


class BaselineHazard(Settings):
    """The cumulative hazard for a row whose linear predictor is 0, as a step function."""

    times: tuple[float, ...]
    hazards: tuple[float, ...]
    """Each holds from its time until the next."""
    last_follow_up: float

    @classmethod
    def of(cls, rows: Outcomes, ratios: Array) -> Self | None:
        """From the rows' hazard ratios; None if no event was seen."""
        assert rows.extra is not None
        sets = RiskSets(rows)
        if not len(sets.times):
            return None
        hazards = np.cumsum(sets.jumps(ratios))
        _, kept = np.unique(np.floor(np.log(hazards) / _PRECISION), return_index=True)
        return cls(
            times=sets.times[kept].tolist(),
            hazards=hazards[kept].tolist(),
            last_follow_up=float(rows.extra[:, 0].max()),
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.times) != len(self.hazards):
            raise ValueError("each time needs one hazard")
        return self

    def risk(self, predictor: Array, time: float) -> Array:
        """The chance of the event by `time`. It is NaN beyond the time that anyone was followed."""
        if time > self.last_follow_up:
            return np.full(len(predictor), np.nan)
        hazard = (0, *self.hazards)[int(np.searchsorted(self.times, time, "right"))]
        with np.errstate(over="ignore", divide="ignore"):
            risks: Array = -np.expm1(-np.exp(np.log(hazard) + predictor))
        return np.clip(risks, _LEAST_RISK, 1 - _LEAST_RISK)
