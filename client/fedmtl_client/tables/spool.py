"""Decoded rows, kept in binary so that the methods' many passes parse nothing."""

import hashlib
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.passes import Pass, each
from fedmtl_client.tables.rows import Batch
from fedmtl_common.arrays import Array, has_gaps

_BYTES_IN_MEMORY = 1 << 25
_BATCH_CELLS = 1 << 20
_FEWEST_BATCH_ROWS = 512


def batch_rows(terms: int) -> int:
    """How many rows stay small once they are expanded into their terms."""
    return max(_BATCH_CELLS // terms, _FEWEST_BATCH_ROWS)


class _Tile(NamedTuple):
    """Consecutive rows of one batch, stored column by column, as every sum runs down a column."""

    start: int
    rows: int


class Spool:
    """Each site's rows of the features, the target, then any extra columns, weight and person.

    The file stays in memory while small, and has no name, so it is gone however the process ends.
    Batches do not depend on how the source was cut into blocks.
    """

    def __init__(
        self, features: int, terms: int, *, extras: int = 0, weighted: bool, people: bool
    ) -> None:
        self.count = 0
        self.counts: dict[int, int] = defaultdict(int)
        """By site."""
        self._batches: dict[int, list[list[_Tile]]] = defaultdict(list)
        self._batch_rows = batch_rows(terms)
        self._site = 0
        self._waiting: list[Array] = []
        self._features, self._width = features, features + 1 + extras + weighted + people
        self._extras, self._weighted, self._people = extras, weighted, people
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @property
    def small(self) -> bool:
        return self.count * self._width * 8 <= _BYTES_IN_MEMORY

    def append(self, matrix: Array, site: int = 0) -> None:
        """`matrix` is (columns, rows), and is not to be changed afterwards."""
        while matrix.size:
            filled = self.counts[site] % self._batch_rows
            if not filled or site != self._site:
                self.flush()
            if not filled:
                self._batches[site].append([])
            part, matrix = (
                matrix[:, : self._batch_rows - filled],
                matrix[:, self._batch_rows - filled :],
            )
            self._site = site
            self._waiting.append(part)
            self.count += part.shape[1]
            self.counts[site] += part.shape[1]

    def flush(self) -> None:
        """Write the rows that are waiting for their batch to fill, so that they can be read."""
        if self._waiting:
            tile, self._waiting = np.concatenate(self._waiting, axis=1), []
            self._write(tile)
            self._batches[self._site][-1].append(_Tile(self.count - tile.shape[1], tile.shape[1]))

    def _write(self, tile: Array) -> None:
        try:
            self._file.write(tile.ravel().data)
            self._file.flush()
        except OSError as error:
            raise TableError(
                f"the table's working copy does not fit in {tempfile.gettempdir()} "
                f"({error.strerror}). Free some space there, or set TMPDIR to another folder."
            ) from None

    def matrices(self, site: int) -> Iterator[Array]:
        """A new array (columns, rows) for each batch."""
        batches = self._batches[site]
        if self.small:
            return map(self._read, batches)
        return Pass(partial(self._read, tiles) for tiles in batches)

    def _read(self, tiles: Sequence[_Tile]) -> Array:
        parts = [np.empty((self._width, tile.rows)) for tile in tiles]
        with self._lock:
            for tile, part in zip(tiles, parts, strict=True):
                self._file.seek(tile.start * self._width * 8)
                self._file.readinto(part.data)
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def batch(self, matrix: Array) -> Batch:
        # Copies, so that to keep the outcomes is not to keep the features.
        others, weight = matrix[self._features :], 1 + self._extras
        return Batch(
            matrix[: self._features].T,
            others[0].copy(),
            others[weight].copy() if self._weighted else None,
            others[-1].astype(np.uint64) if self._people else None,
            others[1:weight].T.copy() if self._extras else None,
        )


@dataclass(frozen=True)
class StoredRows:
    """One site's rows in a spool."""

    store: Spool = field(repr=False)
    site: int = field(repr=False)

    @property
    def count(self) -> int:
        return self.store.counts[self.site]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the matched content: the same for every form of the same table."""
        digest = hashlib.sha256()
        for rows in each(_row_by_row, self.store.matrices(self.site)):
            digest.update(rows.data)
        return digest.hexdigest()

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._kept) if self.store.small else self._batches()

    @cached_property
    def _kept(self) -> list[Batch]:
        return list(self._batches())

    def _batches(self) -> Iterator[Batch]:
        return each(self.store.batch, self.store.matrices(self.site))


def _row_by_row(matrix: Array) -> Array:
    # There is more than one zero, and more than one NaN.
    matrix += 0.0
    if has_gaps(matrix):
        np.copyto(matrix, np.nan, where=np.isnan(matrix))
    return np.ascontiguousarray(matrix.T)
