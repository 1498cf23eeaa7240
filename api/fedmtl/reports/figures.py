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
        return f"{value:z.3g}".replace("-", "−")
    places = max(0, (2 if size >= 1 else 1) - math.floor(math.log10(size)))
    return f"{value:z,.{places}f}".replace("-", "−")


def percent(share: float, places: int = 0, sign: str = "") -> str:
    return "–" if math.isnan(share) else f"{share:{sign}z,.{places}%}".replace("-", "−")


def written(value: float, kind: Kind, detail: float | None = None) -> str:
    if kind == "share":
        return percent(value, places=1)
    return figure(value, detail if kind == "plain" else None)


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
        return written(self.value, kind, self._detail)

    def range_text(self, kind: Kind) -> str:
        if not self.bounded:
            return ""
        return " to ".join(written(end, kind, self._detail) for end in (self.low, self.high))

    @property
    def _detail(self) -> float | None:
        """All three numbers get the same places, and enough of them to tell the ends apart."""
        if not self.bounded:
            return None
        return min(max(abs(self.low), abs(self.high)), 30 * (self.high - self.low))
