"""Small tables that describe a study, read whole."""

from collections.abc import Iterator

from fedmtl_client.tables.cells import Cell
from fedmtl_client.tables.sheet import Sheet


def records(sheet: Sheet) -> Iterator[tuple[int, tuple[Cell, ...]]]:
    """Each row's number and cells."""
    for block in sheet.blocks:
        coded = (cells.coded() for cells in block.columns)
        columns = ([distinct[code] for code in codes] for codes, distinct in coded)
        yield from zip(block.rows.tolist(), zip(*columns, strict=True), strict=True)
