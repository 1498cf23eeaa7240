"""A chart's axis. Places are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fedmtl.reports.figures import Interval, Kind

_MARGIN = 0.06
_TICKS = 5
_DWARFING = 6
_MOST_DECADES = 16


@dataclass(frozen=True)
class Axis:
    """From `low` to `high`, which for ratios are logarithms to base 10."""

    kind: Kind
    low: float
    high: float

    @classmethod
    def covering(cls, kind: Kind, *values: ArrayLike) -> Self:
        """With a margin round all the finite values. Ratios that are extreme fall on its ends."""
        points = np.concatenate([np.ravel(part) for part in values]).astype(float)
        points = points[np.isfinite(points)]
        if kind == "ratio":
            points = np.log10(points[points > 0]).clip(-_MOST_DECADES, _MOST_DECADES)
        low, high = (float(points.min()), float(points.max())) if points.size else (0.0, 0.0)
        size = max(abs(low), abs(high))
        margin = _MARGIN * (high - low if high - low > 1e-9 * size else size or 1)
        return cls(kind, low - margin, high + margin)

    @classmethod
    def fitting(cls, kind: Kind, intervals: Sequence[Interval], *values: ArrayLike) -> Self:
        """Covers the intervals, but for any so much wider than most that it would dwarf them."""
        ends = np.array([(each.value, each.low, each.high) for each in intervals]).reshape(-1, 3)
        with np.errstate(divide="ignore", invalid="ignore"):
            widths = np.ptp(np.log(ends) if kind == "ratio" else ends, axis=1)
        if len(known := widths[np.isfinite(widths)]):
            ends = ends[~(widths > _DWARFING * np.quantile(known, 0.75, method="lower"))]
        return cls.covering(kind, ends, *values)

    def stretched(self, values: ArrayLike) -> Self:
        """Toward these values, but at each end by no more than half its own length."""
        if not np.isfinite(values).any():
            return self
        wanted, span = self.covering(self.kind, values), (self.high - self.low) / 2
        low = np.clip(wanted.low, self.low - span, self.low)
        return replace(self, low=low, high=np.clip(wanted.high, self.high, self.high + span))

    def path(self, up: "Axis", across: Iterable[float], heights: Iterable[float]) -> str:
        """An SVG list of points, with this axis across. Unknown heights are left out."""
        points = (p for p in zip(across, heights, strict=True) if not math.isnan(p[1]))
        return " ".join(f"{self.place(x):g},{up.rise(y):g}" for x, y in points)

    def place(self, value: float) -> float:
        """From 0 to 100; a value beyond an end is put on that end."""
        if self.kind == "ratio":
            value = math.log10(value) if value > 0 else -math.inf
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 1)

    def rise(self, value: float) -> float:
        """The place on an upright axis, which SVG measures from the top."""
        return round(100 - self.place(value), 1)

    @cached_property
    def ticks(self) -> list[tuple[float, str]]:
        """A few round values, each with its label."""
        if self.kind != "ratio":
            values = _even_ticks(self.low, self.high)
        elif len(values := _ratio_ticks(self.low, self.high)) < 3 and self.high - self.low < 1:
            values = _even_ticks(10**self.low, 10**self.high)
        if self.kind == "share":
            return [(value, f"{100 * value:z.6g}%") for value in values if 0 <= value <= 1]
        return [(value, _label(value)) for value in values]


def round_step(size: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    power = math.floor(math.log10(size))
    steps = [float(f"{digit}e{power}") for digit in (1, 2, 5, 10)]
    return min(steps, key=lambda step: abs(math.log(step / size)))


def _even_ticks(low: float, high: float) -> list[float]:
    step = round_step((high - low) / _TICKS)
    if (high - low) / step > _TICKS + 1:
        step = round_step(2.1 * step)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _ratio_ticks(low: float, high: float) -> list[float]:
    digits = (1, 2, 5) if high - low < 2 else (1, 3) if high - low < 3 else (1,)
    stride = math.ceil((high - low) / (_TICKS + 1))
    powers = [power for power in range(math.floor(low), math.ceil(high) + 1) if power % stride == 0]
    values = [digit * 10.0**power for power in powers for digit in digits]
    return [value for value in values if low <= math.log10(value) <= high]


def _label(value: float) -> str:
    for unit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * unit <= abs(value) < 1e15:
            return _label(value / unit) + suffix
    return f"{value:z.10g}".replace("e-0", "e-").replace("-", "−")
