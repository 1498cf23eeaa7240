"""Tables that are already in memory: pandas and Polars frames, mappings of arrays, records."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmtl_client.decoding.faults import TableError
from fedmtl_client.sources.cells import ArrayCells, Cells, ObjectCells
from fedmtl_client.sources.sheet import Irregular, Sheet, Stated, block_rows, numbered

_NAME = "the data"
_R_MISSING_INTEGER = -(2**31)


def open_frame(frame: Any) -> Sheet:
    if type(frame).__module__.startswith("polars"):
        from fedmtl_client.sources.columnar import polars_sheet

        frame = frame.lazy().collect()
        return polars_sheet(_NAME, frame.schema, [frame])
    if hasattr(frame, "iloc") and frame.ndim == 1:
        frame = frame.to_dict()
    if isinstance(frame, Mapping) and frame and all(map(_is_scalar, frame.values())):
        frame = [frame]
    if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
        names = dict.fromkeys(name for row in frame for name in row)
        frame = {name: [row.get(name) for row in frame] for name in names}
    if not (isinstance(frame, Mapping) or hasattr(frame, "iloc")):
        raise TableError(
            f"a {type(frame).__name__} is not a table. Give a path, a pandas or Polars data "
            "frame, a mapping from column names to arrays, or a list of records."
        )
    named = [(str(name), _as_array(column)) for name, column in frame.items()]
    for name, array in named:
        if array.ndim != 1 or len(array) != len(named[0][1]):
            raise TableError(
                f"{_NAME}: column {name!r} has shape {array.shape}, and every column must be "
                "one-dimensional and of the same length."
            )
    blocks = numbered(_parts([array for _, array in named]))
    stated = {
        at: Stated(category=str(getattr(column, "dtype", "")) == "category")
        for at, (_, column) in enumerate(frame.items())
    }
    return Sheet(_NAME, [name for name, _ in named], blocks, Irregular(_NAME), stated=stated)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _as_array(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ma.MaskedArray):
        column = column.tolist()
    # Left to itself, numpy would turn a list of numbers and text into text.
    array = np.asarray(column, object if isinstance(column, list | tuple) else None)
    if array.dtype == object and hasattr(column, "isna"):
        return np.where(np.asarray(column.isna()), np.array(None), array)
    return array


def _parts(arrays: list[NDArray[Any]]) -> Iterator[tuple[int, list[Cells]]]:
    count, size = len(arrays[0]), block_rows(len(arrays))
    for start in range(0, count, size):
        yield min(size, count - start), [_cells(array[start : start + size]) for array in arrays]


def _cells(array: NDArray[Any]) -> Cells:
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "D")
    if array.dtype == np.int32 and (gaps := array == _R_MISSING_INTEGER).any():
        array = np.where(gaps, np.nan, array)
    return ArrayCells(array) if array.dtype.kind in "biufM" else ObjectCells(array.tolist())
