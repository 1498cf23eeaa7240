"""Checks the arrays that a researcher passes to `fuse` or `mocha`."""

import numpy as np
from numpy.typing import ArrayLike

from fedmtl_common.arrays import LARGEST, Array
from fedmtl_common.errors import FedmtlError


def as_numbers(
    name: str, values: ArrayLike, shape: tuple[int, ...] | None = None, largest: float = LARGEST
) -> Array:
    try:
        array = np.array(values, dtype=np.float64, order="C", copy=None)
    except (TypeError, ValueError):
        raise FedmtlError(f"{name} must be numbers, dense and in rows of equal length") from None
    if shape is not None and array.shape != shape:
        raise FedmtlError(f"{name} has shape {array.shape}; give {shape}")
    if array.size and not -largest <= array.min() <= array.max() <= largest:
        first = np.argwhere(~(np.abs(np.atleast_1d(array)) <= largest))[0, 0]
        raise FedmtlError(
            f"{name}[{first}] holds NaN, an infinity or a number beyond {largest:g}; "
            "correct it, or leave it out"
        )
    return array
