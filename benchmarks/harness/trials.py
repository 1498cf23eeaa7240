"""Generated studies of a treatment whose effect is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_client.tables.rows import Batch
from fedmtl_common.arrays import Array
from fedmtl_common.study.study import Study

_CLASSES = {"type": "binary", "positive": ["1"], "negative": ["0"]}
_TARGETS: dict[str, dict[str, object]] = {
    "number": {},
    "binary": _CLASSES,
    "count": {"type": "count", "exposure": "years"},
    "survival": {"type": "survival", "event": {"name": "died", **_CLASSES}},
}


@dataclass(frozen=True)
class Design:
    """The features are `a`, the treatment; `b`, a number that matters; and irrelevant numbers."""

    outcome: str
    sites: int
    rows: int
    effect: float
    treated: float = 0.5
    rate: float = 0.5
    """The share of untreated rows with the event, or their mean count."""
    spread: float = 0.0
    """The SD of the effect across sites."""
    irrelevant: int = 0
    copies: int = 1
    dispersion: float = 0.0
    method: str = "fusion"

    def __str__(self) -> str:
        parts = [f"{self.sites} × {self.rows:,}", self.outcome, f"{self.treated:.0%} treated"]
        parts += [f"rate {self.rate:g}"] * (self.outcome != "number")
        extras = ("spread", "irrelevant", "dispersion")
        parts += [f"{name} {value:g}" for name in extras if (value := getattr(self, name))]
        return ", ".join(parts + [f"{self.copies} rows a person"] * (self.copies > 1))

    @cached_property
    def study(self) -> Study:
        names = ["a", "b", *(f"c{index}" for index in range(self.irrelevant))]
        content = {
            "target": {"name": "y", **_TARGETS[self.outcome]},
            "features": [{"name": name} for name in names],
            "method": {"name": self.method},
            "person": "person" if self.copies > 1 else None,
        }
        return Study.parse(content, "the design")

    def draw(self, seed: int) -> Iterator[tuple[str, list[Batch], float]]:
        """Each site's name, rows and true effect."""
        random = np.random.default_rng(seed)
        for site in range(self.sites):
            values = random.normal(size=(self.rows, 2 + self.irrelevant))
            values[:, 0] = random.random(self.rows) < self.treated
            effect = random.normal(self.effect, self.spread)
            predictor = random.normal(0, 0.3) + values[:, :2] @ [effect, 0.3]
            target, extra = self._outcomes(predictor, random)
            person = np.arange(self.rows, dtype=np.uint64) if self.copies > 1 else None
            batch = Batch(values, target, None, person, extra)
            yield f"s{site:03}", [batch[np.arange(self.rows).repeat(self.copies)]], effect

    def _outcomes(
        self, predictor: Array, random: np.random.Generator
    ) -> tuple[Array, Array | None]:
        count = len(predictor)
        if self.outcome == "number":
            return predictor + random.normal(size=count), None
        if self.outcome == "binary":
            odds = np.log(self.rate / (1 - self.rate))
            return (predictor + odds + random.logistic(size=count) > 0).astype(float), None
        rates, years = self.rate * np.exp(predictor), random.uniform(0.5, 1.5, count)
        if self.outcome == "survival":
            times = random.exponential(1 / rates)
            return (times < years).astype(float), np.minimum(times, years).round(2)[:, None]
        if self.dispersion:
            rates *= random.gamma(1 / self.dispersion, self.dispersion, count)
        return random.poisson(rates * years).astype(float), years[:, None]
