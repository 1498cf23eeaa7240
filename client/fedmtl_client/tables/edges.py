"""A similarity graph's edge list: two columns of site names, and optionally a weight."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from fedmtl_client.tables.aliases import NO_ALIASES
from fedmtl_client.tables.cells import Cell, text_of
from fedmtl_client.tables.faults import TableError, quoted
from fedmtl_client.tables.records import records
from fedmtl_client.tables.sources import open_sheet
from fedmtl_client.tables.spelling import readings
from fedmtl_common.columns import match_key

_HEADINGS = [
    (f"{noun}{gap}{first}", f"{noun}{gap}{second}")
    for noun in ("site", "node", "task", "name")
    for gap in ("", " ")
    for first, second in ("12", "ab", "ij")
] + [("source", "target"), ("from", "to"), ("site", "site"), ("site", "neighbour"),
     ("site", "neighbor"), ("site", "other"), ("first", "second"), ("src", "dst")]  # fmt: skip


def read_edges(path: Path) -> dict[tuple[str, str], float]:
    """Weights by pair of names, in alphabetical order. An edge with no weight has weight 1."""
    edges: dict[tuple[str, str], float] = {}
    with open_sheet(path, lambda row: sum(map(bool, row)) >= 2, NO_ALIASES) as sheet:
        if len(sheet.header) < 2:
            raise TableError(f"{path} needs two columns of site names, and may add a weight.")
        first = [] if _is_header(sheet.header) else [(1, sheet.header)]
        for row, cells in chain(first, records(sheet)):
            place = f"{path}, row {row}"
            one, other = sorted(map(text_of, cells[:2]))
            if not one or one == other:
                raise TableError(f"{place}: an edge needs the names of two different sites.")
            weight = _weight(place, cells[2] if len(cells) > 2 else "")
            if edges.setdefault((one, other), weight) != weight:
                raise TableError(f"{place}: {one!r} and {other!r} already have another weight.")
    if not edges:
        raise TableError(f"{path} lists no edges. Give two site names a row.")
    return edges


def _is_header(row: Sequence[str]) -> bool:
    if len(row) > 2 and row[2]:
        return not readings(row[2])
    return (match_key(row[0]), match_key(row[1])) in _HEADINGS


def _weight(place: str, cell: Cell) -> float:
    found = readings(cell) if text_of(cell) else {".": 1.0}
    # A weight is not written with a thousands separator, so the smaller reading is the one meant.
    weight = min(found.values(), default=-1)
    if not 0 <= weight < float("inf"):
        raise TableError(f"{place}: the weight {quoted(text_of(cell))} must be 0 or more.")
    return weight
