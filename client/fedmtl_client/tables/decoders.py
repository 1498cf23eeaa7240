"""From one column's cells to the study's floats: a number, a date or a level's index."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from fedmtl_client.tables.aliases import ANY_OTHER, Aliases, Mark, entry, in_aliases
from fedmtl_client.tables.cells import Cell, Cells, text_of
from fedmtl_client.tables.dates import date_readings, shown_order
from fedmtl_client.tables.faults import Faults, Problem, TableError, listed
from fedmtl_client.tables.spelling import (
    MISSING,
    MISSING_UNLESS_LEVEL,
    TRUTH,
    level_key,
    readings,
    shown_marks,
)
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.columns import Column, Feature, Target, match_key
from fedmtl_common.encoding import UNDECLARED

# Variances, which are squares, must stay within what a message may hold.
LARGEST_VALUE = 1e40
_HASH_BYTES = 6
_SURVEY_ROWS = 1_000


@dataclass
class Context:
    """What the decoders of one table share."""

    aliases: Aliases
    faults: Faults
    mark: Mark | None
    """The decimal mark for a column that shows none of its own."""
    mark_shown: bool = False
    """Whether other columns have shown that mark; if not, `1,234` is in doubt."""

    def survey(self, columns: Sequence[tuple["Decoder", Cells]], count: int) -> None:
        """Learn the decimal marks from the first of a table's `count` rows."""
        if self.aliases.decimal:
            return
        first = np.arange(min(count, _SURVEY_ROWS))
        marks = set()
        for decoder, cells in columns:
            if isinstance(decoder, NumberDecoder):
                decoder.learn_mark(cells.take(first))
                marks |= {decoder.mark} - {None}
        if marks:
            self.mark, self.mark_shown = marks.pop() if len(marks) == 1 else None, True


class Decoder(ABC):
    def __init__(self, column: Column, context: Context) -> None:
        self.column = column
        self.context = context
        codes = column.missing + entry(context.aliases.missing, column.name, ())
        self.missing_codes = {level_key(code) for code in codes}

    def decode(self, cells: Cells, rows: Indices) -> Array:
        """One float for each cell; NaN where it is missing, or bad and so added to the faults."""
        return self._decode_distinct(*cells.coded(), rows)

    @abstractmethod
    def read(self, cell: Cell) -> float | Problem: ...

    def _decode_distinct(self, codes: Indices, distinct: list[Cell], rows: Indices) -> Array:
        results = [self.read(cell) for cell in distinct]
        bad = {code: each for code, each in enumerate(results) if isinstance(each, Problem)}
        if bad:
            _, first, counts = np.unique(codes, return_index=True, return_counts=True)
            for code, problem in bad.items():
                place = text_of(distinct[code]), int(rows[first[code]]), int(counts[code])
                self.context.faults.add(self.column.name, problem, *place)
                results[code] = np.nan
        return np.array(results, float)[codes]

    def _or_missing(self) -> str:
        setting = in_aliases(f'"{self.column.name}" = ["VALUE"]', "missing")
        return f'if it means "not recorded", {setting}'


class NumberDecoder(Decoder):
    def __init__(self, column: Column, context: Context) -> None:
        super().__init__(column, context)
        self.mark = context.aliases.decimal
        self._mixed = False
        self._quantity = False
        self.low, self.high = column.range or (-LARGEST_VALUE, LARGEST_VALUE)
        numbers = (readings(code).get(".") for code in self.missing_codes)
        self._missing_numbers = [number for number in numbers if number is not None]
        renamed = entry(context.aliases.levels, column.name, {})
        self._renamed = {level_key(own): value for own, value in renamed.items()}

    def decode(self, cells: Cells, rows: Indices) -> Array:
        values = self.plain(cells)
        rest = np.flatnonzero(np.isnan(values))
        if rest.size:
            codes, distinct = cells.take(rest).coded()
            self._mixed |= any(
                mark != self.mark for mark in shown_marks(distinct, self.column.unit)
            )
            self._quantity |= bool(np.any(np.abs(values * (1 - values)) > 0))
            values[rest] = self._decode_distinct(codes, distinct, rows[rest])
        return values

    def learn_mark(self, cells: Cells) -> None:
        self.mark = next(shown_marks(cells.coded()[1], self.column.unit), None)

    def plain(self, cells: Cells) -> Array:
        """The cells that are valid numbers just as they stand, and NaN for all others."""
        values = cells.numbers(self.mark or self.context.mark)
        fine = (values >= self.low) & (values <= self.high)
        if self.mark is None and not fine.all():
            self.learn_mark(cells.take(np.flatnonzero(~fine)))
            if self.mark is not None:
                return self.plain(cells)
        if self._missing_numbers:
            fine &= ~np.isin(values, self._missing_numbers)
        values[~fine | bool(self._renamed)] = np.nan
        return values

    def read(self, cell: Cell) -> float | Problem:
        key = level_key(text_of(cell))
        if key in self._renamed:
            key = cell = level_key(self._renamed[key])
        if key in MISSING_UNLESS_LEVEL or key in self.missing_codes:
            return np.nan
        # Only among zeros and ones does "yes" stand for a number.
        truth = key.isalpha() and key in TRUTH and not self._quantity
        number = TRUTH[key] if truth else self._number(cell)
        if isinstance(number, Problem) or self.low <= number <= self.high:
            return np.nan if number in self._missing_numbers else number
        return Problem(
            f"is outside the valid range, {self.low:g} to {self.high:g}",
            f"correct it or its unit; {self._or_missing()}",
        )

    def _number(self, cell: Cell) -> float | Problem:
        found = readings(cell, self.column.unit)
        if not found:
            unit = f" in {self.column.unit}" if self.column.unit else ""
            return Problem(f"is not a number{unit}", f"correct it; {self._or_missing()}")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        mark = self.mark or (self.context.mark if self.context.mark_shown else None)
        if mark and (self.context.aliases.decimal or not self._mixed):
            return found[mark]
        return Problem(
            "could have a decimal mark or a thousands separator",
            in_aliases('decimal = "," or decimal = "."'),
        )


class DateDecoder(Decoder):
    def __init__(self, column: Column, context: Context) -> None:
        super().__init__(column, context)
        self._order = context.aliases.dates

    def decode(self, cells: Cells, rows: Indices) -> Array:
        codes, distinct = cells.coded()
        self._order = self._order or shown_order(map(text_of, distinct))
        return self._decode_distinct(codes, distinct, rows)

    def read(self, cell: Cell) -> float | Problem:
        text = text_of(cell)
        if self.missing_codes and level_key(text) in self.missing_codes:
            return np.nan
        found = date_readings(text)
        if self._order in found:
            return found[self._order]
        if not found:
            if level_key(text) in MISSING_UNLESS_LEVEL:
                return np.nan
            if readings(cell):
                return Problem(
                    "is a number, not a date",
                    "give the column a date format in the spreadsheet, and save it again",
                )
            return Problem("is not a date", f"write it as YYYY-MM-DD; {self._or_missing()}")
        if self._order:
            return Problem(
                f"is not a date in the column's {self._order} order", "write it as YYYY-MM-DD"
            )
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        return Problem(
            "could have its day or its month first",
            in_aliases('dates = "day-first" or dates = "month-first"'),
        )


class LevelDecoder(Decoder):
    """For a category, and for a target of two classes."""

    def __init__(
        self, column: Column, context: Context, codes: Mapping[str, float], *, refuse: bool
    ) -> None:
        super().__init__(column, context)
        self.unlisted = 0
        """How many rows have held a value that is not listed, and were not refused."""
        self._names = list(codes)
        self._refuse = refuse
        self._codes = dict.fromkeys(MISSING, np.nan) | _with_synonyms(codes)
        self._codes |= dict.fromkeys(self.missing_codes, np.nan)
        renamed = entry(context.aliases.levels, column.name, {})
        self._codes |= {level_key(own): self._code(level) for own, level in renamed.items()}
        self.other = renamed.get(ANY_OTHER, column.other)

    def _code(self, level: str) -> float:
        if level_key(level) not in self._codes:
            raise TableError(
                f"the aliases map a value of {self.column.name!r} onto {level!r}, and the study "
                f"has only {listed(self._names)}. Choose one of those."
            )
        return self._codes[level_key(level)]

    def decode(self, cells: Cells, rows: Indices) -> Array:
        values = super().decode(cells, rows)
        unlisted = values == UNDECLARED
        self.unlisted += int(unlisted.sum())
        if self.other is not None:
            values[unlisted] = self._code(self.other)
        return values

    def read(self, cell: Cell) -> float | Problem:
        code = self._codes.get(level_key(text_of(cell)))
        if code is not None:
            return code
        if self.other is not None or not self._refuse:
            return UNDECLARED
        setting = in_aliases(f'"VALUE" = "{self._names[-1]}"', f'levels."{self.column.name}"')
        return Problem(
            f"is not one of the study's levels, {listed(self._names)}",
            f"ask the study lead to add it, or map it onto a level: {setting}, with "
            f'"{ANY_OTHER}" for every unlisted value; {self._or_missing()}',
        )


def _with_synonyms(codes: Mapping[str, float]) -> dict[str, float]:
    """By key. Where the levels are a yes and a no, any other way of writing those is taken."""
    keyed = {level_key(name): code for name, code in codes.items()}
    words = [key for key in keyed if key in TRUTH]
    truths = {TRUTH[key]: keyed[key] for key in words}
    # Among more levels, 0 and 1 are codes like the rest.
    codes_only = len(set(keyed.values())) > 2 and not all(map(str.isalpha, words))
    if len(set(truths.values())) < 2 or codes_only:
        return keyed
    return {word: truths[truth] for word, truth in TRUTH.items()} | keyed


class WeightDecoder(NumberDecoder):
    def __init__(self, name: str, context: Context) -> None:
        super().__init__(Column(name=name, range=(1 / LARGEST_VALUE, LARGEST_VALUE)), context)

    def read(self, cell: Cell) -> float | Problem:
        weight = super().read(cell)
        if not isinstance(weight, Problem) and weight > 0:
            return weight
        return Problem("is not a weight above 0", "give the row a weight, or remove the row")


class PersonDecoder(Decoder):
    """A hash of each ID, short enough for a float to hold exactly."""

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(Column(name=name), context)

    def read(self, cell: Cell) -> float | Problem:
        key = match_key(text_of(cell))
        if key in MISSING:
            return Problem("is not a person's ID", "give every row one")
        return int.from_bytes(blake2b(key.encode(), digest_size=_HASH_BYTES).digest())


class SiteDecoder(Decoder):
    """Numbers the sites as they appear."""

    def __init__(self, name: str, context: Context, *, training: bool) -> None:
        super().__init__(Column(name=name), context)
        self._training = training
        self._numbers: dict[str, int] = {}
        self._spelt: dict[Cell, int] = {}
        self._counts: Counter[Cell] = Counter()
        self.first_names: list[str] = []
        """Each site by the first spelling that was met."""

    def decode(self, cells: Cells, rows: Indices) -> Array:
        codes, distinct = cells.coded()
        if self._training:
            self._counts.update(dict(zip(distinct, np.bincount(codes).tolist(), strict=True)))
        return self._decode_distinct(codes, distinct, rows)

    def read(self, cell: Cell) -> float | Problem:
        if cell not in self._spelt:
            text = text_of(cell)
            if not text and self._training:
                return Problem("names no site", "fill in the row's site, or remove the row")
            self._spelt[cell] = self._numbers.setdefault(match_key(text), len(self._numbers))
            if len(self._numbers) > len(self.first_names):
                self.first_names.append(text)
        return self._spelt[cell]

    @property
    def names(self) -> list[str]:
        """Each site by its most common spelling in training, whatever the order of the rows."""
        by_use = sorted(self._spelt, key=lambda cell: (self._counts[cell], text_of(cell)))
        common = {self._spelt[cell]: text_of(cell) for cell in by_use}
        return [common[number] for number in range(len(common))]

    @property
    def respelt(self) -> set[str]:
        """The other spellings that were met."""
        return set(map(text_of, self._spelt)) - set(self.names)


def decoder_for(column: Feature | Target, context: Context, *, training: bool) -> Decoder:
    if isinstance(column, Target) and column.binary:
        classes = dict.fromkeys(column.negative, 0.0) | dict.fromkeys(column.positive, 1.0)
        return LevelDecoder(column, context, classes, refuse=True)
    if isinstance(column, Feature) and column.type == "category":
        indices = {level: float(index) for index, level in enumerate(column.levels)}
        return LevelDecoder(column, context, indices, refuse=training)
    return (DateDecoder if column.type == "date" else NumberDecoder)(column, context)
