"""The covariance of many coefficients, in about a byte for each pair of them."""

import base64
import zlib
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedmtl_common.algebra import cholesky, invert_lower
from fedmtl_common.arrays import Array
from fedmtl_common.study.settings import Settings

# Up to this many terms a person might read the matrix, and it is about as long as the equation.
_MOST_PLAIN = 24
_WHOLE = np.dtype("<u4")

PlainCovariance = tuple[tuple[float, ...], ...]


class PackedCovariance(Settings):
    """The covariance is R·Rᵀ, where R is lower triangular and R_ij = steps_i × a whole number.

    `root` has those numbers row by row, each n as the 32 bits of 2n, or of −2n − 1 if it is
    negative: every lowest byte, then every second byte and so on, through zlib and base64.
    """

    steps: tuple[float, ...]
    root: str = Field(repr=False)

    @classmethod
    def of(cls, covariance: Array) -> Self:
        """Row i is rounded to s/2d, with s the SD of coefficient i given all the others.

        Rounding then adds at most about d·(1/2d)²·d/12 = 2% to the variance in a direction that
        collinear terms pin down, and far less in a usual one. d is taken as at least 250.
        """
        size, spreads = len(covariance), np.sqrt(np.maximum(covariance.diagonal(), 0))
        units = np.where(spreads > 0, spreads, 1)
        fineness = 2 * max(size, 250)
        # This much on the diagonal keeps the whole numbers within 32 bits, however collinear.
        jitter = (fineness / 2**30) ** 2 * np.eye(size)
        root = cholesky(covariance / np.outer(units, units) + jitter)
        steps = 1 / np.linalg.norm(invert_lower(root), axis=0) / fineness
        whole = np.rint(root / steps[:, None])[np.tri(size, dtype=bool)].astype(np.int32)
        planes = ((whole << 1) ^ (whole >> 31)).astype(_WHOLE).view(np.uint8).reshape(-1, 4).T
        # Rounded numbers have no repeats to look for, only runs of zero in their high bytes.
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        packed = packer.compress(planes.tobytes()) + packer.flush()
        return cls(steps=(steps * spreads).tolist(), root=base64.b64encode(packed).decode())

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            whole = len(self._planes()) == self._length
        except zlib.error:
            whole = False
        if not whole:
            raise ValueError("it is damaged")
        return self

    def __len__(self) -> int:
        return len(self.steps)

    def unpack(self) -> Array:
        coded = np.frombuffer(self._planes(), np.uint8).reshape(4, -1).T.copy().view(_WHOLE).ravel()
        root = np.zeros((len(self), len(self)))
        root[np.tri(len(self), dtype=bool)] = ((coded >> 1) ^ -(coded & 1)).view(np.int32)
        root *= np.array(self.steps)[:, None]
        return root @ root.T

    @property
    def _length(self) -> int:
        return _WHOLE.itemsize * len(self) * (len(self) + 1) // 2

    def _planes(self) -> bytes:
        return zlib.decompressobj().decompress(base64.b64decode(self.root), self._length + 1)


def stored(covariance: Array) -> PlainCovariance | PackedCovariance:
    if len(covariance) > _MOST_PLAIN:
        try:
            return PackedCovariance.of(covariance)
        except np.linalg.LinAlgError:
            pass  # Rounding has left it without a root, and written out it needs none.
    return tuple(map(tuple, covariance.tolist()))


def restored(covariance: PlainCovariance | PackedCovariance) -> Array:
    return covariance.unpack() if isinstance(covariance, PackedCovariance) else np.array(covariance)
