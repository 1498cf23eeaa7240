"""How predictions compare with what happened, in bands too large to show any one row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fedmtl.reports.axis import Axis, round_step
from fedmtl.reports.figures import Interval, Kind
from fedmtl.reports.survival import KaplanMeier, risks_by
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Block, Family, Outcomes
from fedmtl_common.families.binomial import Binomial
from fedmtl_common.families.count import Count
from fedmtl_common.families.gaussian import Score
from fedmtl_common.families.survival import Survival
from fedmtl_common.student import Z_95, quantile_975

LEAST_ROWS = 10
_MOST_BANDS = 10

Risks = Callable[[float], Array]
"""From a time to each row's chance of the event by then, or NaN, by a model's own baseline."""


@dataclass(frozen=True)
class Band:
    """Rows with neighbouring predictions."""

    rows: int
    predicted: float
    observed: float
    low: float
    high: float
    residual_sd: float | None = None
    """For a numeric target."""


@dataclass(frozen=True)
class Calibration:
    """Of a number: its mean in each band. The other families' charts derive from this one."""

    family: Family
    rows: Block
    """With the linear predictor as the only column of the design."""
    risks: Risks | None = None

    kind: ClassVar[Kind] = "plain"
    has_diagonal: ClassVar[bool] = True
    """The predictions are of the same kind as what is observed."""
    observed: ClassVar[str] = "Observed mean of"

    @staticmethod
    def of(
        family: Family, rows: Outcomes, predictor: Array, risks: Risks | None = None
    ) -> "Calibration":
        block = Block(predictor[:, None], rows.target, rows.weight, extra=rows.extra)
        return _CHARTS.get(type(family), Calibration)(family, block, risks)

    @cached_property
    def bands(self) -> list[Band]:
        """From the lowest predictions to the highest; none if two bands cannot be filled."""
        if (number := min(_MOST_BANDS, round(self._evidence**0.5 / 2))) < 2:
            return []
        predicted = self._predicted()
        known = np.flatnonzero(~np.isnan(predicted))
        if (number := min(number, len(known) // LEAST_ROWS)) < 2:
            return []
        # Held-out rows can arrive sorted by target, which must not decide the band of a tie.
        shuffled = np.random.default_rng(0).permutation(known)
        order = shuffled[np.argsort(predicted[shuffled], kind="stable")]
        return [self._band(self.rows[i], predicted[i]) for i in np.array_split(order, number)]

    @property
    def prediction(self) -> str:
        return self.family.words.prediction

    @property
    def horizon(self) -> float | None:
        """The time by which a risk is judged."""
        return None

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        """Of the predicted and the observed."""
        predicted = [band.predicted for band in self.bands]
        observed = [(band.observed, band.low, band.high) for band in self.bands]
        if not self.has_diagonal:
            return Axis.covering("plain", predicted), Axis.covering(self.kind, observed)
        both = Axis.covering(self.kind, predicted, observed)
        return both, both

    @property
    def _evidence(self) -> float:
        return len(self.rows)

    def _predicted(self) -> Array:
        return self.family.predict(self.rows.design[:, 0])

    def _band(self, rows: Block, predicted: Array) -> Band:
        mean, spread = float(rows.target.mean()), float(np.std(rows.target - predicted, ddof=1))
        reach = float(quantile_975(len(rows) - 1)) * spread / len(rows) ** 0.5
        return Band(len(rows), float(predicted.mean()), mean, mean - reach, mean + reach, spread)


class RiskCalibration(Calibration):
    kind, observed = "share", "Observed share with"

    def _band(self, rows: Block, predicted: Array) -> Band:
        share = float(rows.target.mean())
        return Band(len(rows), float(predicted.mean()), share, *_wilson(share, len(rows)))


class ScoreCalibration(RiskCalibration):
    has_diagonal = False


class RateCalibration(Calibration):
    @property
    def prediction(self) -> str:
        return super().prediction if self.rows.extra is None else "predicted rate"

    def _band(self, rows: Block, predicted: Array) -> Band:
        """Poisson's exact interval, for a total counted in units of the band's overdispersion."""
        from scipy.special import gammaincinv

        sizes, total = self.family.sizes(rows), rows.target.sum()
        expected = predicted * sizes
        squares = np.sum((rows.target - expected * total / expected.sum()) ** 2)
        unit = max(squares / max(total, 1) * len(rows) / (len(rows) - 1), 1)
        ends = np.nan_to_num(gammaincinv([total / unit, total / unit + 1], [0.025, 0.975])) * unit
        return Band(len(rows), *(np.array([expected.sum(), total, *ends]) / sizes.sum()).tolist())


class SurvivalCalibration(RiskCalibration):
    """The risk by a time that most events precede, against one less Kaplan and Meier's curve."""

    @property
    def prediction(self) -> str:
        return "predicted risk"

    @cached_property
    def horizon(self) -> float:
        assert self.rows.extra is not None
        times = self.rows.extra[:, 0]
        # Follow-up must last that long in the bands too, so it is no later than most rows' end.
        latest = min(np.quantile(times[self.rows.target > 0], 0.75), np.quantile(times, 0.6))
        step = round_step(float(latest) / 5 or 1)
        return round(float(latest // step * step), 12)

    @property
    def _evidence(self) -> float:
        return float(self.rows.target.sum())

    @cached_property
    def given_risks(self) -> Array | None:
        """None unless the model has a baseline for most rows."""
        given = self.risks(self.horizon) if self.risks else None
        return None if given is None or np.isnan(given).mean() > 0.5 else given

    def _predicted(self) -> Array:
        if self.given_risks is not None:
            return self.given_risks
        return risks_by(self.horizon, self.rows, self.rows.design[:, 0])

    def _band(self, rows: Block, predicted: Array) -> Band:
        risk = Interval(*(1 - KaplanMeier(rows).at(self.horizon)[[0, 2, 1]]).tolist())
        # Greenwood's interval does not exist where none of the rows, or all, had the event.
        ends = (risk.low, risk.high) if 0 < risk.value < 1 else _wilson(risk.value, len(rows))
        return Band(len(rows), float(predicted.mean()), risk.value, *ends)


_CHARTS: dict[type[Family], type[Calibration]] = {
    Binomial: RiskCalibration,
    Score: ScoreCalibration,
    Count: RateCalibration,
    Survival: SurvivalCalibration,
}


def _wilson(share: float, rows: int) -> tuple[float, float]:
    """The 95% score interval of a share, which has a width even at 0 and at 1."""
    pull = Z_95**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(centre - reach, 0), min(centre + reach, 1)
