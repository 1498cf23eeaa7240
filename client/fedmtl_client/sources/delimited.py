"""Text files: CSV, TSV and their kin.

The `csv` module sets the rules, being as lenient as a spreadsheet. It reads the start of a file,
which is all of a small one. After that Polars reads each stretch of lines that needs no leniency.
"""

import csv
import io
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TextIO

from fedmtl_client.decoding.aliases import Mark
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.sources.body import Body
from fedmtl_client.sources.header import SEARCHED_ROWS, Header, find_header
from fedmtl_client.sources.sheet import CellBlock, OpenFile, Score, Sheet
from fedmtl_client.sources.text import encoding_hint, open_text, read_lines

_DELIMITERS = ",;\t|"
_FIRST_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 1 << 22
_WIDE = 1_000
_MOST_GROWTH = 3


def open_table(opened: OpenFile) -> Sheet:
    name = opened.name
    text, guess = open_text(opened)
    start = read_lines(name, text, _FIRST_CHARACTERS)
    delimiter, header = _layout(start, opened.score)
    body = Body(name, header.names)
    blocks = _blocks(_Lines(name, text, delimiter), start, header.end, body)
    opened.cleanup.callback(blocks.close)
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    mark: Mark | None = None if delimiter == ";" else "."
    if guess:
        body.irregular.remarks.append(f"{name} is not UTF-8. {encoding_hint(guess)}")
    return Sheet(
        name, header.names, blocks, body.irregular, mark, guess, header.stated, typed_by_hand=True
    )


def _layout(start: str, score: Score) -> tuple[str, Header]:
    present = [each for each in _DELIMITERS if each in start] or [","]
    choices = {each: find_header(_records(start, each), score) for each in present}
    delimiter = max(choices, key=lambda each: (choices[each].points, len(choices[each].names)))
    header = choices[delimiter]
    # Spaces also part the words of titles and names, so they are the last resort.
    if len(header.names) < 2:
        spaced = find_header(_records(start, " "), score)
        delimiter, header = (" ", spaced) if spaced.points > header.points else (delimiter, header)
    if _has_row_names(start, delimiter, header):
        header = replace(header, names=["", *header.names])
    return delimiter, header


def _has_row_names(start: str, delimiter: str, header: Header) -> bool:
    """R's `write.table` begins each row with its name, and leaves that column out of the header."""
    rows = list(filter(None, islice(_records(start, delimiter), header.end, SEARCHED_ROWS)))
    if {len(row) for row in rows} != {len(header.names) + 1} or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    # A comma or a space too many in every row can also come from a number or a name with one.
    marked = f'\n"{names[0]}"' in start or names == [str(at + 1) for at in range(len(rows))]
    return len(set(names)) == len(names) and (marked or delimiter not in ", ")


def _records(start: str, delimiter: str) -> Iterator[list[str]]:
    # With the wrong delimiter, a line can be one cell that is past the limit.
    with suppress(csv.Error):
        yield from csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)


@dataclass
class _Lines:
    """The part of a file that is still to be read."""

    name: str
    text: TextIO
    delimiter: str
    number: int = 1

    def records(self, stretch: str) -> Iterator[tuple[int, list[str]]]:
        """Those that begin in `stretch`; a quoted cell may run on into the rest of the file."""
        lines = io.StringIO(stretch).readlines()
        first, count = self.number, len(lines)
        source = chain(lines, self._further(lines))
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True)
        try:
            while (start := reader.line_num) < count:
                record = next(reader)
                if reader.line_num > start + 1:
                    self._check_quotes(lines[start : reader.line_num])
                yield self.number, record
                self.number = first + reader.line_num
        except csv.Error:
            raise TableError(
                f"{self.name}, row {self.number}: a cell is longer than the limit of "
                f"{csv.field_size_limit():,} characters. Is a closing double quote missing?"
            ) from None

    def _further(self, lines: list[str]) -> Iterator[str]:
        while line := read_lines(self.name, self.text, 0):
            lines.append(line)
            yield line
        raise self._unclosed()

    def _check_quotes(self, lines: list[str]) -> None:
        """A stray quote would otherwise swallow every row up to the next one."""
        try:
            next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise self._unclosed() from None

    def _unclosed(self) -> TableError:
        return TableError(
            f"{self.name}, row {self.number}: a double quote is opened and not closed. "
            "Close it or remove it."
        )


def _blocks(
    lines: _Lines, start: str, skipped: int, body: Body
) -> Generator[CellBlock, None, None]:
    yield body.block(islice(lines.records(start), skipped, None))
    later = _later_blocks(lines, body)
    # The next block is parsed while this one is decoded, as Polars does not hold up Python.
    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(next, later, None)
        while block := coming.result():
            coming = helper.submit(next, later, None)
            yield block


def _later_blocks(lines: _Lines, body: Body) -> Iterator[CellBlock]:
    parser = None
    # Each column of a block costs some fixed work, which a wide table spreads over more text.
    size = _BLOCK_CHARACTERS * min(1 + len(body.header) // _WIDE, _MOST_GROWTH)
    while stretch := read_lines(lines.name, lines.text, size):
        from fedmtl_client.sources.long_text import RegularLines

        parser = parser or RegularLines(lines.delimiter, body.header)
        if block := parser.block(stretch, lines.number):
            lines.number += len(block.rows)
        yield block or body.block(lines.records(stretch))
