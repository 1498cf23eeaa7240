"""Messages to and from protobuf. A dataclass and its proto message have the same field names."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from google.protobuf.message import DecodeError
from pydantic.alias_generators import to_snake

from fedmtl_common.arrays import Array, require
from fedmtl_common.errors import ProtocolError
from fedmtl_common.messages import PROTOCOL_VERSION, Downward, Envelope, Upward
from fedmtl_proto import fedmtl_pb2 as pb

_FLOAT = np.dtype("<f8")
_FIELDS = {kind: to_snake(kind.__name__) for kind in get_args(Upward | Downward)}
_KINDS = {name: kind for kind, name in _FIELDS.items()}

Convert = Callable[[Any], Any]


def to_bytes(envelope: Envelope) -> bytes:
    kind: Any = type(envelope.message)
    body = {_FIELDS[kind]: _converters(kind)[0](envelope.message)}
    wire = pb.Envelope(version=PROTOCOL_VERSION, study=envelope.study, round=envelope.round, **body)
    return wire.SerializeToString(deterministic=True)


def from_bytes(content: bytes, sender: str, receiver: str) -> Envelope:
    """`sender` and `receiver` are for saying which of them must upgrade."""
    try:
        wire = pb.Envelope.FromString(content)
    except DecodeError:
        raise ProtocolError("the message is damaged") from None
    if wire.version != PROTOCOL_VERSION:
        raise ProtocolError(
            f"{sender} speaks version {wire.version} of the protocol and {receiver} version "
            f"{PROTOCOL_VERSION}; upgrade fedmtl at "
            f"{sender if wire.version < PROTOCOL_VERSION else receiver}"
        )
    name = wire.WhichOneof("message")
    if name is None:
        raise ProtocolError("the message is of no known kind")
    return Envelope(wire.study, wire.round, _converters(_KINDS[name])[1](getattr(wire, name)))


def content_hash(message: Upward) -> bytes:
    """Lets the two sides compare uploads without either sending one."""
    return hashlib.sha256(to_bytes(Envelope(b"", 0, message))).digest()


def _array_to_wire(array: Array) -> dict[str, Any]:
    return {"shape": array.shape, "data": array.astype(_FLOAT, copy=False).tobytes()}


def _array_from_wire(wire: pb.Array) -> Array:
    shape, data = tuple(wire.shape), wire.data
    fits = len(shape) <= 3 and math.prod(shape) * _FLOAT.itemsize == len(data)
    require(fits and max(shape, default=0) < 2**20, "an array's shape does not match its data")
    return np.frombuffer(data, _FLOAT).astype(np.float64).reshape(shape)


@cache
def _converters(kind: Any) -> tuple[Convert, Convert]:
    """The pair (to a proto message's keyword arguments, from a proto message) for a type."""
    if get_origin(kind) is np.ndarray:
        return _array_to_wire, _array_from_wire
    if not is_dataclass(kind):
        return kind, kind
    hints = get_type_hints(kind)
    plan = []
    for field in fields(kind):
        hint = hints[field.name]
        optional = get_origin(hint) in (Union, UnionType)
        if optional:
            (hint,) = set(get_args(hint)) - {NoneType}
        plan.append((field.name, optional, *_converters(hint)))

    def outward(value: Any) -> dict[str, Any]:
        present = ((name, out, getattr(value, name)) for name, _, out, _ in plan)
        return {name: out(item) for name, out, item in present if item is not None}

    def inward(wire: Any) -> Any:
        values = {
            name: None if optional and not wire.HasField(name) else back(getattr(wire, name))
            for name, optional, _, back in plan
        }
        return kind(**values)  # type: ignore[operator]

    return outward, inward
