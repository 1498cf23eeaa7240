"""Cells held by Polars, which is imported only for long text files, Parquet and its own frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedmtl_client.tables.aliases import Mark
from fedmtl_client.tables.cells import Cells, Coded, ObjectCells, as_cell
from fedmtl_client.tables.sheet import Block
from fedmtl_common.arrays import Array, Indices


@dataclass(frozen=True)
class SeriesCells:
    series: pl.Series

    def numbers(self, mark: Mark | None) -> Array:
        series = self.series
        if series.dtype.is_numeric():
            return series.cast(pl.Float64).to_numpy(writable=True)
        if series.dtype != pl.String:
            return np.full(len(series), np.nan)
        if mark != ".":
            series = series.str.replace(".", "?", literal=True)
        if mark == ",":
            series = series.str.replace(",", ".", literal=True)
        numbers = series.cast(pl.Float64, strict=False)
        if numbers.null_count() > len(series) // 2:
            numbers = series.str.strip_chars().cast(pl.Float64, strict=False)
        return numbers.to_numpy(writable=True)

    def take(self, rows: Indices) -> Cells:
        return SeriesCells(self.series.gather(rows))

    def coded(self) -> Coded:
        series = self.series
        if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Null):
            return ObjectCells(series.to_list()).coded()
        texts = series.cast(pl.String).fill_null("")
        distinct = texts.unique(maintain_order=True)
        codes = texts.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
        if series.dtype.is_float() or series.dtype.is_decimal():
            distinct = distinct.cast(pl.Float64, strict=False)
            return codes, [as_cell(value) for value in distinct]
        return codes, distinct.to_list()


def frame_blocks(frames: Iterable[pl.DataFrame]) -> Iterator[Block]:
    first = 1
    for frame in frames:
        yield _block(frame, first)
        first += frame.height


def _block(frame: pl.DataFrame, first: int) -> Block:
    return Block(np.arange(first, first + frame.height), [SeriesCells(part) for part in frame])


def regular_block(text: str, delimiter: str, header: list[str], first: int) -> Block | None:
    """Whole lines of a text file, if each is simply one row of data; None if any needs care."""
    data = text.encode()
    if len(header) == 1 or delimiter == " " or (b'"' in data and f'{delimiter} "' in text):
        return None
    try:
        frame = pl.read_csv(
            # A first line of the right width makes Polars refuse any line that is wider.
            (delimiter * (len(header) - 1) + "\n").encode() + data,
            has_header=False,
            separator=delimiter,
            infer_schema=False,
        )[1:]
    except pl.exceptions.PolarsError:
        return None
    if frame.height != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    # Blank rows, repeated headers and footnotes all begin with two cells like these.
    one, two = (frame.to_series(column).fill_null("").str.strip_chars() for column in (0, 1))
    odd = frame.filter((two == "") | ((one == header[0].strip()) & (two == header[1].strip())))
    rest = pl.all_horizontal(pl.nth(range(1, frame.width)).fill_null("").str.strip_chars() == "")
    if odd.height and odd.select((rest | (pl.nth(1).str.strip_chars() != "")).any()).item():
        return None
    return _block(frame, first)
