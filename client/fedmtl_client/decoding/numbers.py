"""Decoders for columns of numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fedmtl_client.decoding.aliases import entry, in_aliases
from fedmtl_client.decoding.decoders import Context, LineDecoder
from fedmtl_client.decoding.far import Tally
from fedmtl_client.decoding.faults import FaultKind
from fedmtl_client.decoding.spelling import (
    TRUTH,
    code_key,
    could_be_lists,
    readings,
    shown_marks,
)
from fedmtl_client.sources.cells import Cell, Cells, text_of
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.study.columns import Column, Target
from fedmtl_common.wording import count

# Variances, which are squares, must stay within what a message may hold.
LARGEST_VALUE = 1e40
SURVEY_ROWS = 1_000


@dataclass(frozen=True)
class Rule:
    allows: Callable[[Array], Mask]
    words: str
    """What it asks for, to follow "must be"."""


class NumberDecoder(LineDecoder):
    def __init__(self, column: Column, context: Context, rule: Rule | None = None) -> None:
        super().__init__(column, context)
        self._rule = rule
        self._mark = context.aliases.decimal
        self._mixed = self._lists = False
        self._low, self._high = column.range or (-LARGEST_VALUE, LARGEST_VALUE)
        renamed = entry(context.aliases.levels, column.name, {})
        self._renamed = {code_key(own): value for own, value in renamed.items()}
        self._renamed_points = [at for own in renamed if (at := self._point(own)) is not None]
        self._quantity = bool(column.unit) or column.name in context.quantities
        self._truths: dict[str, int] = {}
        """The yeses and noes that have been read as 1 and 0, each with its first row."""

    def _point(self, text: str) -> float | None:
        return readings(text, self.column.unit).get(".")

    def survey(self, cells: Cells) -> None:
        if self._mark is None:
            distinct = cells.take(np.flatnonzero(np.isnan(cells.numbers(None)))).coded()[1]
            self._mark = next(shown_marks(distinct, self.column.unit), None)
            self._lists = self._mark == "," and could_be_lists(map(text_of, distinct))
            self.context.marks |= {self._mark} if self._mark else set()

    @property
    def may_hold_lists(self) -> bool:
        """Its commas may part several choices, since other columns have decimal points."""
        return self._lists and "." in self.context.marks

    def decode(self, cells: Cells, rows: Indices) -> Array:
        values = self.plain(cells)
        rest = np.flatnonzero(np.isnan(values))
        if rest.size:
            codes, distinct = cells.take(rest).coded()
            marks = shown_marks(distinct[:SURVEY_ROWS], self.column.unit)
            self._mixed |= any(mark != self._mark for mark in marks)
            values[rest] = self._decode_distinct(codes, distinct, rows[rest])
            for code, cell in enumerate(distinct if self._truths else ()):
                if self._truths.get(text_of(cell)) == 0:
                    self._truths[text_of(cell)] = int(rows[rest[np.argmax(codes == code)]])
        self._quantity = self._quantity or bool(np.any((values != 0) & (np.abs(values - 1) > 0)))
        # Only among zeros and ones does "no" stand for a number.
        while self._quantity and self._truths:
            self.context.faults.add(self.column.name, self._no_number(), *self._truths.popitem(), 1)
        return values

    def plain(self, cells: Cells) -> Array:
        """The cells that are valid numbers just as they stand, and NaN for all others."""
        values = cells.numbers("." if self.may_hold_lists else self._mark or self.context.mark)
        fine = (values >= self._low) & (values <= self._high)
        if self._mark is None and not fine.all():
            others = cells.take(np.flatnonzero(~fine)).coded()[1]
            if mark := next(shown_marks(others, self.column.unit), None):
                self._mark = mark
                return self.plain(cells)
        if special := [*self._by_value, *self._renamed_points]:
            fine &= ~np.isin(values, special)
        if self._rule:
            fine &= self._rule.allows(values)
        if not fine.all():
            values[~fine] = np.nan
        return values

    def renamed(self, text: str) -> str:
        """What the aliases put in its place."""
        return self._renamed.get(code_key(text), text) if self._renamed else text

    def read(self, cell: Cell) -> float | FaultKind:
        if (text := self.renamed(text_of(cell))) != text_of(cell):
            cell = text if (point := self._point(text)) is None else point
        key = code_key(text)
        if key in self._by_text:
            return self._by_text[key]
        if key.isalpha() and key in TRUTH and not self._quantity:
            self._truths.setdefault(text_of(cell), 0)
            cell = TRUTH[key]
        number = self._number(cell)
        if isinstance(number, FaultKind):
            return number
        if number in self._by_value:
            return self._by_value[number]
        if self._rule and not self._rule.allows(np.array(number)):
            return FaultKind(f"must be {self._rule.words}", f"correct it; {self._or_missing()}")
        if self._low <= number <= self._high:
            return number
        return FaultKind(
            f"is outside the valid range, {self._low:g} to {self._high:g}",
            f"correct it or its unit; {self._or_missing()}",
        )

    def _no_number(self) -> FaultKind:
        unit = f" in {self.column.unit}" if self.column.unit else ""
        return FaultKind(f"is not a number{unit}", f"correct it; {self._or_code()}")

    def _number(self, cell: Cell) -> float | FaultKind:
        found = readings(cell, self.column.unit)
        if not found:
            return self._no_number()
        if self.may_hold_lists and "." not in found:
            setting = in_aliases('decimal = ","')
            return FaultKind(
                "could be several choices, since other columns have decimal points",
                f"ask the study lead to make it a category; if it is a number, {setting}",
            )
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        mark = self._mark or (self.context.mark if self.context.marks else None)
        if mark and (self.context.aliases.decimal or not self._mixed):
            return found[mark]
        return FaultKind(
            "could have a decimal mark or a thousands separator",
            in_aliases('decimal = "," or decimal = "."'),
        )


class OutcomeDecoder(NumberDecoder):
    """An outcome has no term to give to a far value, so a person must say what it is."""

    def __init__(self, column: Column, context: Context, rule: Rule | None = None) -> None:
        super().__init__(column, context, rule)
        self._tally = Tally()

    def decode(self, cells: Cells, rows: Indices) -> Array:
        numbers = super().decode(cells, rows)
        self._tally.add(numbers[~np.isnan(numbers)])
        return numbers

    def notes(self) -> Iterator[str]:
        for value, rows in self._tally.far().items():
            if not self._is_doubtful(value):
                continue
            yield (
                f"{self.column.name!r} is {text_of(value)} in {count(rows, 'row')}, far from its "
                f'other values. If that means "not recorded", put missing = ["{text_of(value)}"] '
                "in the study, or list it under [missing] in an aliases file."
            )

    def _is_doubtful(self, far: float) -> bool:
        # Follow-up often ends at one time for all who have had no event.
        timed = isinstance(self.column, Target) and self.column.event
        return not timed or set(text_of(far)) == {"9"}


class BoundDecoder(OutcomeDecoder):
    """For a binary target whose class is the side of a bound that its number lies on."""

    def __init__(self, target: Target, context: Context) -> None:
        super().__init__(target, context)
        self._above = np.inf if target.above is None else target.above
        self._at_least = np.inf if target.at_least is None else target.at_least

    def decode(self, cells: Cells, rows: Indices) -> Array:
        numbers = super().decode(cells, rows)
        outcome = (numbers > self._above) | (numbers >= self._at_least)
        return np.where(np.isnan(numbers), np.nan, outcome)


class WeightDecoder(NumberDecoder):
    def __init__(self, name: str, context: Context) -> None:
        super().__init__(Column(name=name, range=(1 / LARGEST_VALUE, LARGEST_VALUE)), context)

    def read(self, cell: Cell) -> float | FaultKind:
        weight = super().read(cell)
        if not isinstance(weight, FaultKind) and weight > 0:
            return weight
        return FaultKind("is not a weight above 0", "give the row a weight, or remove the row")
