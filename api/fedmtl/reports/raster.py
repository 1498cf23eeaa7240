"""A matrix as colours, and as a small picture where it has too many cells to draw one by one."""

import base64
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.arrays import Array

MOST_PIXELS = 250

# Orange to blue, which colour-blind readers can tell apart, and then grey for an empty cell.
_STOPS = np.array([(179, 80, 14), (240, 178, 122), (250, 250, 250), (133, 180, 220), (16, 68, 128)])
_SHADES = 41
_RAMP = [np.interp(np.linspace(0, 4, _SHADES), range(5), channel) for channel in _STOPS.T]
_PALETTE = np.vstack([np.transpose(_RAMP), (222, 225, 229)]).round().astype(np.uint8)


def colour(strength: float) -> str:
    """For a strength from −1 to 1, or NaN for an empty cell."""
    return f"#{_PALETTE[_shades(np.array(strength))].tobytes().hex()}"


def shrink(matrix: Array) -> Array:
    """The means of blocks of neighbouring cells, at most MOST_PIXELS each way, skipping NaN."""
    totals, counts = np.nan_to_num(matrix), 1.0 * ~np.isnan(matrix)
    for axis, size in enumerate(matrix.shape):
        starts = np.linspace(0, size, min(size, MOST_PIXELS), endpoint=False).astype(int)
        totals, counts = (np.add.reduceat(part, starts, axis) for part in (totals, counts))
    means: Array = totals / np.where(counts > 0, counts, np.nan)
    return means


def picture(strengths: Array) -> str:
    """A PNG with a pixel for each cell, as a data URL."""
    height, width = strengths.shape
    lines = np.pad(_shades(strengths), ((0, 0), (1, 0)))  # Each opens with its filter: none.
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + _PALETTE.tobytes(),
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    )
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _shades(strengths: Array) -> NDArray[np.uint8]:
    places = ((strengths.clip(-1, 1) + 1) * (_SHADES - 1) / 2).round()
    return np.where(np.isnan(strengths), _SHADES, places).astype(np.uint8)
