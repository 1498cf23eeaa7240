"""A round's sums as whole numbers, which masks can cover and which add up exactly."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.errors import FedmtlError
from fedmtl_common.methods.sealed.messages import FURTHER, Groundwork, Query, Stage, Trial

Sums = dict[str, Array]

POWERS = 5
VALUE_BITS = 100
"""In the first round a value is a multiple of 2^−100, and less than 2^100 in size."""

# Room for a fourth power, a weight with VALUE_BITS of its own, and the sum over rows and sites.
_WIDE_BYTES = 128
# Bits after the point: for what is near 1 in its units, for its square, and for what may be large.
_FINE, _SQUARED, _COARSE = 40, 32, 24


def _out_of_range(what: str) -> FedmtlError:
    return FedmtlError(
        f"this site's sum of {what} is too large to be masked; check that its columns are in the "
        "study's units, or use the method fusion"
    )


@dataclass(frozen=True)
class Wide:
    """Sums in units that nobody knows yet, side by side in one long integer."""

    count: int
    sites: int

    @property
    def size(self) -> int:
        return self.count * _WIDE_BYTES

    @property
    def _limit(self) -> int:
        """Each site adds this, so that no sum is negative or runs into its neighbour."""
        return (1 << 8 * _WIDE_BYTES - 1) // self.sites

    def encode(self, sums: Sequence[int]) -> bytes:
        if max(map(abs, sums)) >= (limit := self._limit):
            raise _out_of_range("fourth powers")
        return b"".join((value + limit).to_bytes(_WIDE_BYTES) for value in sums)

    def decode(self, total: bytes) -> list[int]:
        offset, starts = self.sites * self._limit, range(0, self.size, _WIDE_BYTES)
        return [int.from_bytes(total[at : at + _WIDE_BYTES]) - offset for at in starts]

    def read(self, words: bytes) -> Any:
        """As something that + and − work on."""
        return int.from_bytes(words)

    def write(self, value: Any) -> bytes:
        return int(value & (1 << 8 * self.size) - 1).to_bytes(self.size)


@dataclass(frozen=True)
class Slot:
    unit: Array
    """Of each entry, which gives the shape."""
    bits: int
    symmetric: bool = False

    @property
    def quanta(self) -> Array:
        return self.entries(self.unit) * 2.0**-self.bits

    def entries(self, array: Array) -> Array:
        return array[_upper(len(array))] if self.symmetric else array.ravel()

    def array(self, entries: Array) -> Array:
        if not self.symmetric:
            return entries.reshape(self.unit.shape)
        matrix, upper = np.empty(self.unit.shape), _upper(len(self.unit))
        matrix[upper] = matrix.T[upper] = entries
        return matrix


@cache
def _upper(size: int) -> Mask:
    return np.tri(size, dtype=bool).T.copy()


@dataclass(frozen=True)
class Narrow:
    """Named sums in known units, as 64-bit fixed point."""

    slots: Mapping[str, Slot]
    sites: int

    @property
    def size(self) -> int:
        return 8 * len(self._quanta)

    def encode(self, sums: Sums) -> bytes:
        """Each site keeps within its share of the range, so the total cannot wrap."""
        entries = [slot.entries(sums[name]) for name, slot in self.slots.items()]
        whole = np.rint(np.concatenate(entries) / self._quanta)
        if not (fits := np.abs(whole) < 2.0**62 / self.sites).all():
            name = next(name for name, part in self._by_slot(fits) if not part.all())
            raise _out_of_range(name.replace("_", " "))
        return whole.astype("<i8").tobytes()

    def decode(self, total: bytes) -> Sums:
        parts = self._by_slot(np.frombuffer(total, "<i8") * self._quanta)
        return {name: self.slots[name].array(entries) for name, entries in parts}

    @cached_property
    def _quanta(self) -> Array:
        return np.concatenate([slot.quanta for slot in self.slots.values()])

    def _by_slot(self, entries: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
        ends = np.cumsum([len(slot.quanta) for slot in self.slots.values()])
        return zip(self.slots, np.split(entries, ends[:-1]), strict=True)

    def read(self, words: bytes) -> Any:
        return np.frombuffer(words, "<u8")

    def write(self, value: Any) -> bytes:
        return bytes(value.tobytes())


def layout(query: Query, groundwork: Groundwork, terms: int) -> Wide | Narrow:
    """Of the answers to `query`."""
    if groundwork.stage is Stage.MOMENTS:
        return Wide(POWERS * (terms + len(FURTHER)) + 1, groundwork.sites)
    size = len(groundwork.rough.used)
    slots = {"rows": Slot(np.ones(1), _COARSE)}
    if query.plain is None or query.shrunk is None:
        slots["gram"] = Slot(np.ones((size, size)), _COARSE, symmetric=True)
        slots |= {"target": Slot(np.ones(2), _COARSE), "policy": Slot(np.ones(2), _COARSE)}
        return Narrow(slots, groundwork.sites)
    slots |= {"moments": Slot(np.ones((2, size + 1)), _COARSE), "left_out": slots["rows"]}
    slots |= _trial_slots("plain", query.plain) | _trial_slots("shrunk", query.shrunk)
    each, errors = query.plain.units**2, query.plain.covariance.diagonal()
    slots["plain_sensitivity"] = Slot(np.outer(np.maximum(errors, each), 1 / each), _SQUARED)
    return Narrow(slots, groundwork.sites)


def _trial_slots(fit: str, trial: Trial) -> dict[str, Slot]:
    """`mixed_model.Totals`, and the squared residuals with the rows that they are worth."""
    pull = 1 / trial.units
    products = pull[:, None] * pull
    slots = {
        "precision": Slot(products, _FINE, symmetric=True),
        "products": Slot(products**2, _SQUARED, symmetric=True),
        "score": Slot(pull, _COARSE),
        "squares": Slot(pull**2, _COARSE),
        "traces": Slot(pull**2, _FINE),
        "trace_squares": Slot(pull**4, _SQUARED),
        "leverage_squares": Slot(pull**4, _SQUARED),
        "residuals": Slot(np.array([trial.residual_variance, 1]), _COARSE),
    }
    return {f"{fit}_{name}": slot for name, slot in slots.items()}
