"""Array types, and the check that every received array passes."""

import base64
import io
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from fedmtl_common.errors import ProtocolError

# Far beyond any real measurement, yet its square and sums of squares stay finite.
LARGEST = 1e100


def _to_text(array: NDArray[Any]) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(buffer.getvalue()).decode()


def _from_text(text: str) -> Any:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


# The annotations let pydantic store a dataclass of arrays in a checkpoint, bit for bit.
Array = Annotated[NDArray[np.float64], PlainValidator(_from_text), PlainSerializer(_to_text)]
Indices = Annotated[NDArray[np.int64], PlainValidator(_from_text), PlainSerializer(_to_text)]
Mask = Annotated[NDArray[np.bool_], PlainValidator(_from_text), PlainSerializer(_to_text)]


def take_rows(matrix: Array, rows: Mask | Indices | slice) -> Array:
    """`matrix[rows]`, but stored column by column, where indexing would store it row by row."""
    if isinstance(rows, slice):
        return matrix[rows]
    return matrix.T.take(rows.nonzero()[0] if rows.dtype == bool else rows, axis=1).T


def as_slice(places: Indices) -> Indices | slice:
    """Ascending places as a slice if they are consecutive, since that indexes without a copy."""
    if len(places) and (end := int(places[-1]) + 1) - places[0] == len(places):
        return slice(end - len(places), end)
    return places


@lru_cache(maxsize=4)
def identity(size: int) -> Array:
    """Shared, and so read-only."""
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix


def has_gaps(matrix: Array) -> bool:
    """Whether any entry is NaN, which is quicker to tell than which are."""
    return math.isnan(matrix.min(initial=0))


Aligned = Sequence[Any]
"""A matrix, and further arrays with an entry for each of its rows. Any of those may be None."""


def take_aligned(arrays: Aligned, rows: Mask | Indices | slice) -> Aligned:
    matrix, *others = arrays
    return take_rows(matrix, rows), *(None if each is None else each[rows] for each in others)


def join_aligned(parts: Sequence[Aligned]) -> Aligned:
    """One part's rows below another's. A single part is not copied."""
    if len(parts) == 1:
        return parts[0]
    return [None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)]


def require(condition: object, fault: str) -> None:
    """Refuse a message, giving `fault` as the reason, unless `condition` holds."""
    if not condition:
        raise ProtocolError(fault)


def require_numbers(name: str, values: Array | float, *shape: int, least: float = -LARGEST) -> None:
    """Refuse `values` unless they have this shape and are finite and at least `least`."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape != shape:
        raise ProtocolError(f"{name} has shape {array.shape}, not {shape}")
    # One product bounds every entry, and a NaN fails the comparison.
    bounded = np.vdot(array, array) <= LARGEST**2
    if not bounded or (least > -LARGEST and array.min(initial=np.inf) < least):
        raise ProtocolError(f"{name} holds an impossible value (NaN, infinite or out of range)")
