"""Numbers as a report writes them: to the digits that matter, with a true minus sign."""

import math
from dataclasses import dataclass
from typing import Literal

Kind = Literal["plain", "ratio", "share"]
"""A ratio is drawn on a logarithmic axis, and a share is written as a percentage."""


def figure(value: float, detail: float | None = None) -> str:
    """To the decimal places that suit a number of the size of `detail`, by default its own."""
    if math.isnan(value):
        return "–"
    size = abs(value if detail is None else detail) or 1
    if size < 1e-5 or abs(value) >= 1e10:
        return f"{value:z.3g}".replace("-", "−").replace("inf", "∞")
    places = max(0, (2 if size >= 1 else 1) - math.floor(math.log10(size)))
    return f"{value:z,.{places}f}".replace("-", "−")


def percent(share: float, places: int = 0, sign: str = "") -> str:
    return "–" if math.isnan(share) else f"{share:{sign}z,.{places}%}".replace("-", "−")


def written(value: float, kind: Kind, detail: float | None = None) -> str:
    if kind == "share":
        return percent(value, places=1)
    return figure(value, detail)


def p_value(chance: float, named: bool = False) -> str:
    """As journals write it: `0.04` or `< 0.001`, and if named `p = 0.04` or `p < 0.001`."""
    if math.isnan(chance):
        return "–"
    if chance < 0.001:
        return "p\u00a0" * named + "<\u00a00.001"
    return "p\u00a0=\u00a0" * named + f"{chance:.{3 if chance < 0.1 else 2}f}"


def size_in_bytes(size: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} B"


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval. Whatever is unknown is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def bounded(self) -> bool:
        return not math.isnan(self.low)

    def text(self, kind: Kind) -> str:
        return written(self.value, kind, self._detail(kind))

    def range_text(self, kind: Kind) -> str:
        if not self.bounded:
            return ""
        low, high = (written(end, kind, self._detail(kind)) for end in (self.low, self.high))
        if kind == "ratio":  # Beyond these, the digits of a bound say nothing more.
            low = "<\u00a00.001" if self.low < 0.001 < self.value else low
            high = ">\u00a01,000" if self.high > 1_000 > self.value else high
        return f"{low} to {high}"

    def _detail(self, kind: Kind) -> float | None:
        """Enough places to tell the ends apart. Ratios far apart each keep their own."""
        width = self.high - self.low
        if not self.bounded or (kind == "ratio" and not (width < 0.02 and self.low > 0.1)):
            return None
        return min(max(abs(self.low), abs(self.high)), (30 if width > 1 / 30 else 5) * width)
