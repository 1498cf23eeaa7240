"""Is a federated study worth setting up? The answer that a comparison gives, and its reasons."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl.evaluation.statistic import around, error_of_sum
from fedmtl.simulation.comparison import Comparison, SiteScore
from fedmtl.simulation.scores import share
from fedmtl_common.methods.registry import METHODS
from fedmtl_common.study.study import Study
from fedmtl_common.wording import count, listing

_THIRDS = ("smallest", "middle", "largest")
_LEAST_FOR_THIRDS = 9


def ratio(error: float, other: float) -> float:
    """Of two errors, either of which may be 0."""
    if other == 0:
        return 1 if error == 0 else math.inf
    return error / other


@dataclass(frozen=True)
class Verdict:
    comparison: Comparison
    study: Study

    @property
    def answer(self) -> str:
        """Judged against working alone, which is the choice of sites that cannot pool rows."""
        if not self.comparison.sites:
            return "This table cannot tell."
        if self._saves(self.comparison.overall):
            return "Yes." if self._consistent else "Probably."
        if self.thirds and self._saves(self.thirds[0]):
            return "Perhaps, for the small sites."
        return "Not on this evidence."

    @property
    def reasons(self) -> list[str]:
        scores = self.comparison.sites
        if not scores:
            return ["No site has rows to hold out, so the models could not be scored."]
        overall, winners = self.comparison.overall, sum(s.fedmtl < s.alone for s in scores)
        reasons = [
            f"The held-out {self.comparison.measure} with fedmtl is "
            f"{self._against(overall.fedmtl, overall.alone)} with each site alone, and "
            f"{self._against(overall.fedmtl, overall.shared)} with one model of all the rows.",
            f"It beats working alone at {winners:,} of {count(len(scores), 'site')}.",
        ]
        if unscored := self.comparison.unscored:
            reasons.append(
                f"The errors leave out {count(len(unscored), 'site')} with a model but no rows "
                f"to hold out: {listing(unscored)}."
            )
        if self.thirds:
            small = self.thirds[0]
            reasons.append(
                f"At the {small.site} the error is "
                f"{self._against(small.fedmtl, small.alone)} alone."
            )
        if self._saves(overall) and not self._consistent:
            reasons.append(
                "The gain is too small or uneven, or the sites too few, to rule out chance."
            )
        if ratio(overall.shared, overall.fedmtl) < 1 + self.comparison.worthwhile:
            reasons.append("If the rows may be pooled, one model is simpler and no worse.")
        default = next(iter(METHODS))
        if not self._saves(overall) and self.study.method.name != default:
            reasons.append(f"Try the default method, {default}, before you decide.")
        if gain := self.comparison.flexible_gain:
            reasons.append(
                "Try --flexible: in a quick trial, curves and pairs lowered the error by a "
                f"further {share(gain)}."
            )
        return reasons

    @cached_property
    def by_size(self) -> list[SiteScore]:
        return sorted(self.comparison.sites, key=lambda score: score.rows)

    @cached_property
    def thirds(self) -> list[SiteScore]:
        """The sites pooled by size, as small ones usually gain most; empty if sizes are alike."""
        sizes = [score.rows for score in self.by_size]
        if len(sizes) < _LEAST_FOR_THIRDS or sizes[-1] < 1.5 * sizes[0]:
            return []
        thirds = []
        for name, places in zip(_THIRDS, np.array_split(range(len(sizes)), 3), strict=True):
            part = replace(self.comparison, sites=tuple(self.by_size[place] for place in places))
            thirds.append(replace(part.overall, site=f"{name} {count(len(places), 'site')}"))
        return thirds

    def _saves(self, score: SiteScore) -> bool:
        return ratio(score.fedmtl, score.alone) <= 1 - self.comparison.worthwhile

    @cached_property
    def _consistent(self) -> bool:
        """Whether a t test, with the sites as units, puts the gain above the least that counts.

        Against 0 it would pass unrelated sites, which gain a little by learning how far to shrink.
        Borrowing m rows' worth saves 1/n − 1/(n + m), which for a small m goes as 1/n². So
        cross-validation overstates a slight gain by that much, and the bar rises to match.
        Each site's relative gain is multiplied by the root of its rows, which evens out the noise.
        """
        kept = 1 - self.comparison.worthwhile / self.comparison.trained_on**2
        gains = [
            s.held_out**0.5 * (kept * s.alone - s.fedmtl) / (s.alone + s.fedmtl or 1)
            for s in self.comparison.sites
        ]
        return len(gains) >= 3 and around(sum(gains), *error_of_sum(np.array(gains), None)).low > 0

    def _against(self, error: float, other: float) -> str:
        times, least = ratio(error, other), self.comparison.worthwhile
        if abs(times - 1) < least:
            return f"within {100 * least:.2g}% of that"
        if times > 10:
            return "over ten times that"
        return f"{share(abs(times - 1))} {'lower' if times < 1 else 'higher'} than"
