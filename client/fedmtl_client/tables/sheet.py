"""A table of any format, as a header and a stream of blocks."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedmtl_client.tables.aliases import Mark
from fedmtl_client.tables.cells import Cells, ObjectCells, as_cell, text_of
from fedmtl_client.tables.faults import TableError
from fedmtl_common.arrays import Indices

MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 100
BLOCK_CELLS = 1_000_000

Score = Callable[[Sequence[str]], float]
"""How much a row looks like the header that is wanted; 0 if not at all."""

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Block:
    rows: Indices
    """Each row's number, as an editor or a spreadsheet would show it."""
    columns: Sequence[Cells]

    def take(self, rows: Indices) -> "Block":
        return Block(self.rows[rows], [cells.take(rows) for cells in self.columns])


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    blocks: Iterator[Block]
    mark: Mark | None = "."
    """The decimal mark to assume where the numbers themselves show none."""
    skipped: Sequence[str] = ()
    """Notes on rows that are not data, complete once the blocks have been read."""


def find_header(records: Iterable[Sequence[Any]], score: Score) -> tuple[float, int, list[str]]:
    """The score, position and names of the first of the rows that score highest.

    Between equals the fuller row wins, since a title may well be just the target's name.
    """
    best: tuple[float, int, list[str]] = (0, 0, [])
    fullest = 0
    for position, record in zip(range(HEADER_SEARCH_ROWS), records, strict=False):
        names = [text_of(as_cell(value)) for value in record[: MAX_COLUMNS + 1]]
        points, filled = score(names), sum(map(bool, names))
        if (points, filled > 1.5 * fullest) > (best[0], False):
            best, fullest = (points, position, names), filled
    return best


class Body:
    """Turns the rows under a header into blocks, leaving out those that are not data."""

    def __init__(self, name: str, header: list[str]) -> None:
        self.skipped: list[str] = []
        self._name = name
        self._header = header

    def block(self, numbered: Iterable[tuple[int, list[Any]]]) -> Block:
        width = len(self._header)
        numbers, records = [], []
        for number, record in numbered:
            if self._is_data(number, record):
                numbers.append(number)
                records.append(record if len(record) == width else self._fitted(number, record))
        columns = zip(*records, strict=True) if records else [()] * width
        return Block(np.array(numbers, np.int64), [ObjectCells(column) for column in columns])

    def _is_data(self, number: int, record: list[Any]) -> bool:
        if len(self._header) == 1 or not record:
            return bool(record)
        first, second = str(record[0]).strip(), str(record[1]).strip() if record[1:] else ""
        if first and first == self._header[0]:
            return [str(value).strip() for value in record] != self._header
        if second or any(str(value).strip() for value in record[2:]):
            return True
        if len(record) == 1 and first and len(self._header) > 2:
            self.skipped.append(f"Row {number} of {self._name} is a remark, not data.")
            return False
        return bool(first)

    def _fitted(self, number: int, record: list[Any]) -> list[Any]:
        width = len(self._header)
        if any(str(value).strip() for value in record[width:]):
            raise TableError(
                f"{self._name}, row {number}: it has {len(record)} cells and the header has "
                f"{width}. Put double quotes round any value that holds the separator.",
                "A row of the table has more cells than its header.",
            )
        return record[:width] + [""] * (width - len(record))
