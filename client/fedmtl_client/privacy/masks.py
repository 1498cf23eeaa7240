"""Masks that cancel in the sum over the sites.

This is the pairwise masking of Bonawitz et al. (2017), on the ring of neighbours of Bell et al.
(2020). It has none of their recovery from a dropped site, so no secret is ever shared out.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedmtl_common.arrays import require
from fedmtl_common.errors import ProtocolError
from fedmtl_common.methods.sealed.messages import KEY_BYTES
from fedmtl_common.methods.sealed.words import Narrow, Wide
from fedmtl_common.study.study import MIN_QUORUM

NEIGHBOURS = 32
"""To unmask a site, the coordinator needs the help of all of them."""


def public_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def split_keys(keys: bytes) -> list[bytes]:
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


class _Pair:
    """The masks that a site has in common with one neighbour."""

    def __init__(self, secret: bytes, *, adds: bool) -> None:
        keys = HKDF(SHA256(), 64, salt=None, info=b"fedmtl masks").derive(secret)
        self._cipher = Cipher(algorithms.AES(keys[:32]), modes.CTR(bytes(16))).encryptor()
        self._start_key, self.adds = keys[32:], adds

    def mask(self, query: bytes, zeros: bytes) -> bytes:
        """Its counter starts at a secret place, so no query can be chosen to overlap another's."""
        self._cipher.reset_nonce(
            hashlib.blake2s(query, digest_size=16, key=self._start_key).digest()
        )
        return self._cipher.update(zeros)


@dataclass(frozen=True)
class Masks:
    """One site's, among one set of keys."""

    keys: bytes
    _pairs: tuple[_Pair, ...] = field(repr=False)

    @classmethod
    def agree(cls, private: bytes, keys: bytes) -> "Masks":
        own, listed = public_key(private), split_keys(keys)
        require(len(set(listed)) == len(listed), "it lists a key twice")
        require(len(listed) >= MIN_QUORUM, f"a total needs {MIN_QUORUM} sites to hide each")
        require(own in listed, "its keys do not include this site's")
        exchange = X25519PrivateKey.from_private_bytes(private).exchange
        try:
            pairs = [
                _Pair(exchange(X25519PublicKey.from_public_bytes(other)), adds=own < other)
                for other in _neighbours(own, listed, hashlib.sha256(keys).digest())
            ]
        except ValueError:
            raise ProtocolError("it lists a key that would mask nothing") from None
        return cls(keys, tuple(pairs))

    def cover(self, words: bytes, layout: Wide | Narrow, query: bytes) -> bytes:
        """`query` is a digest of all that decides `words`, so no mask covers two answers."""
        masked, zeros = layout.read(words), bytes(len(words))
        for pair in self._pairs:
            mask = layout.read(pair.mask(query, zeros))
            masked = masked + mask if pair.adds else masked - mask
        return layout.write(masked)


def _neighbours(own: bytes, keys: list[bytes], salt: bytes) -> Iterator[bytes]:
    """The ring's order depends on every key, so no site can choose whom it sits beside."""
    ring = sorted(keys, key=lambda key: hashlib.sha256(salt + key).digest())
    place, reach = ring.index(own), NEIGHBOURS // 2
    places = {(place + step) % len(ring) for step in range(-reach, reach + 1)}
    return (ring[other] for other in places - {place})
