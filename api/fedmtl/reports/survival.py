"""The chance of being free of an event: Kaplan and Meier's curve, and a model's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedmtl.reports.axis import Axis, round_step
from fedmtl.reports.figures import Interval
from fedmtl.reports.page import Table
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.families.base import Outcomes
from fedmtl_common.families.survival import RiskSets, Survival
from fedmtl_common.student import Z_95

LEAST_AT_RISK = 10
"""The curve ends where fewer remain, since each step would then be one row's."""

_STEPS = 60


@dataclass(frozen=True)
class KaplanMeier:
    """Each row counts once, whatever its weight."""

    rows: Outcomes

    @cached_property
    def _sets(self) -> RiskSets:
        return RiskSets(self.rows)

    @cached_property
    def _ends_and_entries(self) -> Array:
        assert self.rows.extra is not None
        return np.sort(self.rows.extra.T, axis=1)

    def at_risk(self, times: ArrayLike) -> Indices:
        """The rows still followed at each time, counting those that end or enter just then."""
        ends, *entries = self._ends_and_entries
        entered = np.searchsorted(entries[0], times, "right") if entries else len(ends)
        return np.asarray(entered - np.searchsorted(ends, times))

    def at(self, times: ArrayLike) -> Array:
        """(3, …) the share free of the event, and Greenwood's interval for its log(−log)."""
        sets = self._sets
        exposed = sets.at_risk(np.ones(len(self.rows.target)))
        passed = np.searchsorted(sets.times, times, "right")
        with np.errstate(divide="ignore", invalid="ignore"):
            hazard = np.append(0, -np.log1p(-sets.ties / exposed).cumsum())[passed]
            variance = np.append(0, (sets.ties / exposed / (exposed - sets.ties)).cumsum())[passed]
            factor = np.exp(Z_95 * np.sqrt(variance) / hazard)
            ends: Array = np.exp(-hazard * np.array([np.ones_like(factor), factor, 1 / factor]))
        return ends

    @cached_property
    def times(self) -> Array:
        """Round times, which blur each row's own. There are none if the rows are too few."""
        ends = self._ends_and_entries[0]
        last = ends[self.at_risk(ends) >= LEAST_AT_RISK].max(initial=0)
        if len(ends) < 2 * LEAST_AT_RISK or last == 0:
            return np.empty(0)
        step = round_step(last / _STEPS)
        return (step * np.arange(last // step + 1)).round(12)

    @cached_property
    def curve(self) -> Array:
        return self.at(self.times)

    @property
    def steps(self) -> tuple[Array, list[Array]]:
        """The corners of the curve and of its band, each level until the next time."""
        return self.times.repeat(2)[1:], [heights.repeat(2)[:-1] for heights in self.curve]

    @property
    def axes(self) -> tuple[Axis, Axis]:
        lowest = np.nanmin(self.curve)
        up = Axis.covering("share", 1, min(lowest, 0.99) if lowest > 0.5 else 0)
        return Axis("plain", 0, self.times[-1]), up

    @property
    def median(self) -> Interval:
        """When the curve, and each edge of its band, falls to a half; NaN if it never does."""
        halved = self.at(self._sets.times) <= 0.5 + 1e-12
        return Interval(*(next(iter(self._sets.times[each]), np.nan) for each in halved))

    def table(self) -> Table:
        columns = dict(zip(("event_free", "low", "high"), self.curve, strict=True))
        return {"time": self.times, "at_risk": self.at_risk(self.times), **columns}


def risks_by(time: float, rows: Outcomes, predictor: Array) -> Array:
    """Each row's chance of the event by this time, from these rows' baseline with Efron's ties."""
    sets, hazards = RiskSets(rows), Survival().predict(predictor - predictor.max())
    return np.asarray(-np.expm1(-hazards * sets.jumps(hazards)[sets.times <= time].sum()))
