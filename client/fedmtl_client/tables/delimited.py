"""Text files: CSV, TSV and their kin.

The `csv` module sets the rules, being as lenient as a spreadsheet. It reads the start of a file,
which is all of a small one. After that Polars reads each stretch of lines that needs no leniency.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO, TextIO

from fedmtl_client.tables.aliases import in_aliases
from fedmtl_client.tables.faults import TableError
from fedmtl_client.tables.sheet import Block, Body, Score, Sheet, find_header

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t| "
_FIRST_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 1 << 22
_SAMPLE_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 1 << 24


def open_delimited(name: str, file: BinaryIO, score: Score, encoding: str | None) -> Sheet:
    text = _as_text(name, file, encoding)
    start = _read_lines(name, text, _FIRST_CHARACTERS)
    choices = [(find_header(_records(start, each), score), each) for each in _DELIMITERS]
    (_, position, header), delimiter = max(choices, key=_merit)
    body = Body(name, header)
    blocks = _blocks(name, start, text, delimiter, position, header, body)
    # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
    return Sheet(name, header, blocks, None if delimiter == ";" else ".", body.skipped)


def _merit(choice: tuple[tuple[float, int, list[str]], str]) -> tuple[float, bool, int]:
    (points, _, header), delimiter = choice
    return points, delimiter != " ", len(header)


def _as_text(name: str, file: BinaryIO, encoding: str | None) -> TextIO:
    if encoding is None:
        import chardet

        sample = _telling_sample(file)
        encoding = chardet.detect(sample, max_bytes=len(sample) + 1)["encoding"]
    if encoding is None:
        raise TableError(f"{name} is not a table. Save it as CSV, Parquet or an Excel workbook.")
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError:
        raise TableError(
            f'{name}: there is no encoding {encoding!r}; try "utf-8" or "windows-1252".'
        ) from None


def _telling_sample(file: BinaryIO) -> bytes:
    """The file's start, and the stretch that holds its first accent, however late that comes."""
    pieces = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
    sample = next(pieces, b"")
    if sample.isascii():
        sample += next((piece for piece in pieces if not piece.isascii()), b"")
    file.seek(0)
    return sample


def _read_lines(name: str, text: TextIO, size: int) -> str:
    try:
        start, rest = text.read(size), text.readline(MAX_LINE_CHARACTERS)
    except UnicodeError:
        fix = in_aliases('its encoding, such as encoding = "windows-1252",')
        raise TableError(
            f"{name} is not all in the encoding {text.encoding}. Save it as UTF-8, or {fix}."
        ) from None
    if len(rest) == MAX_LINE_CHARACTERS:
        raise TableError(f"{name} has a line longer than {MAX_LINE_CHARACTERS:,} characters.")
    return start + rest


def _split(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _records(start: str, delimiter: str) -> Iterator[list[str]]:
    # With the wrong delimiter, a line can be one cell that is past the limit.
    with suppress(csv.Error):
        yield from _split(io.StringIO(start), delimiter)


def _blocks(
    name: str,
    start: str,
    text: TextIO,
    delimiter: str,
    position: int,
    header: list[str],
    body: Body,
) -> Iterator[Block]:
    numbered = _Numbered(name, text, delimiter)
    records = numbered.records(start)
    for _ in range(position + 1):
        next(records)
    yield body.block(records)
    while stretch := _read_lines(name, text, _BLOCK_CHARACTERS):
        from fedmtl_client.tables.columnar import regular_block

        if block := regular_block(stretch, delimiter, header, numbered.line):
            numbered.line += len(block.rows)
        yield block or body.block(numbered.records(stretch))


class _Numbered:
    """Splits stretches of a file into records, and keeps count of its lines."""

    def __init__(self, name: str, text: TextIO, delimiter: str) -> None:
        self.line = 1
        self._name = name
        self._text = text
        self._delimiter = delimiter

    def records(self, stretch: str) -> Iterator[tuple[int, list[str]]]:
        """Those that begin in `stretch`; a quoted cell may run on into the rest of the file."""
        lines = io.StringIO(stretch).readlines()
        reader = _split(chain(lines, self._further_lines()), self._delimiter)
        first = self.line
        try:
            while reader.line_num < len(lines):
                yield self.line, next(reader)
                self.line = first + reader.line_num
        except csv.Error:
            raise TableError(
                f"{self._name}, row {self.line}: a cell is longer than the limit of "
                f"{csv.field_size_limit():,} characters. Is a closing double quote missing?"
            ) from None

    def _further_lines(self) -> Iterator[str]:
        while line := _read_lines(self._name, self._text, 0):
            yield line
        raise TableError(
            f"{self._name}, row {self.line}: a double quote is opened and never closed. "
            "Close it or remove it."
        )
