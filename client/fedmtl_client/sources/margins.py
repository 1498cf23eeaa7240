"""What people put at the edges of a table that is not data: units and footnotes."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from fedmtl_client.decoding.spelling import MISSING_UNLESS_LEVEL, TRUTH, level_key, readings
from fedmtl_client.sources.cells import text_of
from fedmtl_client.sources.sheet import CellBlock, Sheet

_QUANTITY = re.compile(r"([<>≤≥]=? ?)?[-+−$€£]?[.,]?\d(?!.* .* )|\(\d[\d.,]*\)")
_REMARK = re.compile(r"#|\*|```|\x1a|\(\d+ rows?\)|\w+: |\S+( \S+){2}")
_ROWS_COMPARED = 50
_MOST_FOOTNOTES = 10


def without_margins(sheet: Sheet, levels: Collection[str]) -> Iterator[CellBlock]:
    """The blocks, less a row of units at the top and any footnotes; each is noted."""
    levels = set(map(level_key, levels)) | set(TRUTH)
    held = None
    for block in sheet.blocks:
        if not len(block.rows):
            continue
        if held is not None:
            yield held
        elif _begins_with_units(block, levels):
            sheet.irregular.add("skipped, as it holds units", block.rows[0])
            block = block.take(np.arange(1, len(block.rows)))
        held = block
    if held is not None:
        yield _without_footnotes(held, sheet, levels)


def _row(block: CellBlock, row: int) -> Iterator[str]:
    """One cell at a time, since the first few of a wide row show that it is data."""
    return (text_of(cells.take(np.array([row])).coded()[1][0]) for cells in block.columns)


def _begins_with_units(block: CellBlock, levels: Collection[str]) -> bool:
    """Labels stand above the numbers, and the row has nothing that the other rows have."""
    if min(len(block.columns), len(block.rows)) < 2:
        return False
    if any(_is_value(text, levels) for text in _row(block, 0)):
        return False
    below = block.take(np.arange(1, min(len(block.rows), _ROWS_COMPARED)))
    labels, blanks, strangers = 0, 0, 0
    for text, cells in zip(_row(block, 0), below.columns, strict=True):
        key, column = level_key(text), list(map(text_of, cells.coded()[1]))
        if not text:
            blanks += 1
        elif text in column:
            return False
        elif any(map(readings, column)):
            labels += key == "-" or key not in MISSING_UNLESS_LEVEL
        else:
            strangers += 1
    return labels > 1 or (labels == 1 and not strangers and blanks > 0)


def _without_footnotes(block: CellBlock, sheet: Sheet, levels: Collection[str]) -> CellBlock:
    stop = len(block.rows)
    while stop > max(len(block.rows) - _MOST_FOOTNOTES, 0) and _is_footnote(
        block, stop - 1, levels
    ):
        stop -= 1
        sheet.irregular.add("skipped, as it holds a footnote", block.rows[stop])
    return block if stop == len(block.rows) else block.take(np.arange(stop))


def _is_footnote(block: CellBlock, row: int, levels: Collection[str]) -> bool:
    """A remark that stands alone in its row, and is no value of its column."""
    # The text of a column of numbers may have to be parsed again, so they are looked at first.
    if any(np.isfinite(cells.take(np.array([row])).numbers(".")[0]) for cells in block.columns):
        return False
    filled = list(islice(((at, text) for at, text in enumerate(_row(block, row)) if text), 2))
    if len(block.columns) < 2 or len(filled) != 1:
        return False
    ((at, text),) = filled
    if not _REMARK.match(text) or _is_value(text, levels):
        return False
    codes, distinct = block.columns[at].coded()
    return bool(np.array([text_of(cell) == text for cell in distinct])[codes].sum() == 1)


def _is_value(text: str, levels: Collection[str]) -> bool:
    return level_key(text) in levels or bool(_QUANTITY.match(text))
