"""Everything that reads or writes a table.

A source is opened as a `Sheet` (sources.py): a header and blocks of cells, whatever the format.
Its columns are then matched to the study's (matching.py) and decoded to floats (decoders.py).
"""

from fedmtl_client.tables.aliases import NO_ALIASES, Aliases
from fedmtl_client.tables.cases import Cases, Chunk, read_cases
from fedmtl_client.tables.dictionary import draft_from_dictionary, is_dictionary
from fedmtl_client.tables.draft import Draft, draft_study
from fedmtl_client.tables.edges import read_edges
from fedmtl_client.tables.faults import TableError
from fedmtl_client.tables.output import write_csv
from fedmtl_client.tables.sources import Source
from fedmtl_client.tables.training import Sites, Table, read_rows, read_sites

__all__ = [
    "NO_ALIASES",
    "Aliases",
    "Cases",
    "Chunk",
    "Draft",
    "Sites",
    "Source",
    "Table",
    "TableError",
    "draft_from_dictionary",
    "draft_study",
    "is_dictionary",
    "read_cases",
    "read_edges",
    "read_rows",
    "read_sites",
    "write_csv",
]
