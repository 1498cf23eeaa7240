"""From one column's cells to the study's floats: what every kind of column has in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from fedmtl_client.decoding.aliases import Aliases, Mark, entry, in_aliases
from fedmtl_client.decoding.faults import FaultKind, Faults
from fedmtl_client.decoding.spelling import MISSING_UNLESS_LEVEL, code_key, level_key
from fedmtl_client.sources.cells import Cell, Cells, text_of
from fedmtl_client.sources.sheet import Sheet
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.study.columns import Column, Feature
from fedmtl_common.terms.code import code_value

_MISSING_KEYS = [code_key(word) for word in MISSING_UNLESS_LEVEL]


@dataclass
class Context:
    """What the decoders of one table share."""

    aliases: Aliases
    faults: Faults
    mark: Mark | None
    """The decimal mark for a column that shows none of its own."""
    letters_in_doubt: bool = False
    """The file's encoding was guessed."""
    quantities: Collection[str] = ()
    """The numbers that are known to be more than 0 or 1, whatever this table shows."""
    marks: set[Mark] = field(default_factory=set)
    """The decimal marks that its columns have shown; with none, `1,234` is in doubt."""

    @classmethod
    def of(cls, sheet: Sheet, aliases: Aliases, quantities: Collection[str] = ()) -> "Context":
        doubt = sheet.guessed_encoding is not None
        return cls(aliases, Faults(sheet.name), sheet.mark, doubt, quantities)


class Decoder(ABC):
    def __init__(self, column: Column, context: Context) -> None:
        self.column = column
        self.context = context
        aliases, name = context.aliases, column.name
        self.missing = (
            column.missing + entry(aliases.missing, name, ()) + entry(aliases.far, name, ())
        )
        self.missing_codes = {level_key(code) for code in self.missing}
        self.value_labels: Mapping[str, str] = {}

    def take_labels(self, value_labels: Mapping[str, str]) -> None:
        """What the source says that its cells mean."""
        self.value_labels = value_labels

    def survey(self, cells: Cells) -> None:  # noqa: B027
        """Learn what can be from the column's first rows, before any column is decoded."""

    def decode(self, cells: Cells, rows: Indices) -> Array:
        """One float for each cell; NaN where it is missing, or bad and so added to the faults."""
        return self._decode_distinct(*cells.coded(), rows)

    @abstractmethod
    def read(self, cell: Cell) -> float | FaultKind: ...

    def notes(self) -> Iterator[str]:
        """What the decoded values no longer show."""
        return iter(())

    def _decode_distinct(self, codes: Indices, distinct: list[Cell], rows: Indices) -> Array:
        results = [self.read(cell) for cell in distinct]
        bad = {code: each for code, each in enumerate(results) if isinstance(each, FaultKind)}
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


class LineDecoder(Decoder):
    """For a number or a date, some of whose values are no point on its line."""

    def __init__(self, column: Column, context: Context) -> None:
        super().__init__(column, context)
        self._by_text = dict.fromkeys(_MISSING_KEYS, np.nan)
        self._by_value: dict[float, float] = {}
        for place, code in enumerate(column.codes if isinstance(column, Feature) else ()):
            self._set_apart(code, code_value(place))
        for code in self.missing:
            self._set_apart(code, np.nan)

    @abstractmethod
    def _point(self, text: str) -> float | None:
        """Where a text from the study would be on the line."""

    def _set_apart(self, text: str, result: float) -> None:
        self._by_text[code_key(text)] = result
        if (point := self._point(text)) is not None:
            self._by_value[point] = result

    def take_labels(self, value_labels: Mapping[str, str]) -> None:
        super().take_labels(value_labels)
        for code, label in value_labels.items():
            key = code_key(label)
            # A code labelled "None" is an answer, such as no children or no pain.
            if key in self._by_text and (key != "none" or key in self.missing_codes):
                self._set_apart(code, self._by_text.get(code_key(code), self._by_text[key]))

    def _or_code(self) -> str:
        own = "if it is real, ask the study lead to list it under codes; "
        return own * isinstance(self.column, Feature) + self._or_missing()
