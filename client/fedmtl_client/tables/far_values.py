"""Keeping off the slope a far value that a site has, and that its study does not list."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedmtl_client.decoding.aliases import Aliases, entry
from fedmtl_client.decoding.dates import written
from fedmtl_client.decoding.eligibility import ineligible_codes
from fedmtl_client.decoding.far import Tally
from fedmtl_client.decoding.faults import listed
from fedmtl_client.tables.spool import Spool
from fedmtl_common.arrays import Array
from fedmtl_common.study.columns import Feature
from fedmtl_common.study.criteria import Criterion
from fedmtl_common.terms.code import FIRST_CODE
from fedmtl_common.wording import count


class FarValues:
    """They count as missing, since every feature has a term for that.

    Like a listed code, such a value is within no criterion's bounds.
    """

    def __init__(self, features: Sequence[Feature], criteria: Sequence[Criterion]) -> None:
        self._features, self._criteria = features, criteria
        self._tallies = {at: Tally() for at, feature in enumerate(features) if not feature.levels}
        self.found: dict[int, dict[float, int]] = {}
        """By feature, each value with its count."""

    def add(self, matrix: Array) -> None:
        for at, tally in self._tallies.items():
            on_line = matrix[at] < FIRST_CODE
            tally.add(matrix[at] if on_line.all() else matrix[at, on_line])

    def find(self) -> None:
        for at, tally in self._tallies.items():
            feature = self._features[at]
            # Knots span what the study knows to be usual, however it looks at one site.
            low, high = min(feature.knots, default=0), max(feature.knots, default=0)
            far = tally.far(logged=feature.log)
            if far := {value: rows for value, rows in far.items() if not low < value < high}:
                self.found[at] = far

    def copy(self, source: Spool, target: Spool) -> None:
        """The rows that are still eligible, without the far values."""
        unfit = {at: self._ineligible(at) for at in self.found}
        for site in source.counts:
            for matrix in source.matrices(site):
                eligible = np.ones(matrix.shape[1], dtype=bool)
                for at, far in self.found.items():
                    eligible &= ~np.isin(matrix[at], unfit[at])
                    matrix[at, np.isin(matrix[at], list(far))] = np.nan
                target.append(matrix.compress(eligible, axis=1), site)
        target.flush()

    def _ineligible(self, at: int) -> list[float]:
        values = dict(zip(self._texts(at), self.found[at], strict=True))
        unfit = ineligible_codes(self._features[at].name, list(values), self._criteria)
        return [values[text] for text in unfit]

    def _texts(self, at: int) -> tuple[str, ...]:
        return tuple(written(value, self._features[at].type) for value in self.found[at])

    def onto(self, aliases: Aliases) -> Aliases:
        """So that predictions read these values as training did."""
        names = {at: self._features[at].name for at in self.found}
        far = {name: entry(aliases.far, name, ()) + self._texts(at) for at, name in names.items()}
        return aliases.model_copy(update={"far": aliases.far | far}) if far else aliases

    def notes(self) -> Iterator[str]:
        for at, far in self.found.items():
            cost, remedy = "", "list it under codes, or "
            if self._ineligible(at):
                cost, remedy = ", so they are not eligible", ""
            yield (
                f"{self._features[at].name!r} is {listed(self._texts(at))} in "
                f"{count(sum(far.values()), 'row')}, far from its other values, and counts as "
                f"missing there{cost}. If that is a real value, the study lead can {remedy}"
                "give knots that span it."
            )
