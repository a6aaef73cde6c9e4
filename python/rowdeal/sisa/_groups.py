"""Finds the rows of a group, such as one person. Names are stored only as salted hashes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import numpy as np

from rowdeal._labels import encode
from rowdeal._shard_rows import inverse
from rowdeal.sisa._stored_arrays import map_array

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from rowdeal._shard_rows import Rows

_HASH_BYTES = 16


class Groups(NamedTuple):
    salt: bytes
    hashes: NDArray[np.bytes_]  # sorted
    spans: Rows  # the first position of each group's rows, and the one after its last

    @classmethod
    def of(cls, names: list[bytes], starts: Rows, stops: Rows) -> Groups:
        salt = os.urandom(_HASH_BYTES)
        hashes = _hashed(names, salt)
        by_hash = np.argsort(hashes)
        return cls(salt, hashes[by_hash], np.column_stack([starts, stops])[by_hash])

    @classmethod
    def load(cls, folder: Path, salt: bytes) -> Groups:
        hashes = map_array(folder / "group-hashes.npy")
        return cls(salt, hashes, map_array(folder / "group-spans.npy", len(hashes)))

    def save(self, folder: Path) -> None:
        np.save(folder / "group-hashes.npy", self.hashes)
        np.save(folder / "group-spans.npy", self.spans)

    def spans_of(self, groups: Any) -> list[list[int]]:
        is_one = isinstance(groups, str | bytes) or not isinstance(groups, Iterable)
        names = [_name(group) for group in ([groups] if is_one else groups)]
        hashes = _hashed(names, self.salt)
        found = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        for unknown in np.flatnonzero(self.hashes[found] != hashes)[:1]:
            raise IndexError(f"no row is in the group {names[unknown].decode(errors='replace')!r}")
        return self.spans[found].tolist()  # type: ignore[no-any-return]


def numbered(groups: Any, rows: int) -> tuple[Rows, list[bytes]]:
    """Each row's group as a number, by first appearance so that names play no part; the names."""
    classes, codes, _ = encode(groups, "groups")
    if classes.dtype.kind == "S":  # only a list has its names with and without a CR joined
        classes, joined, _ = encode(classes.tolist(), "groups")
        codes = joined[codes]
    if len(codes) != rows:
        raise ValueError(
            f"groups must name one group for each of {rows:,} rows, not {len(codes):,}"
        )
    firsts = np.full(len(classes), rows)
    np.minimum.at(firsts, codes, np.arange(rows))
    by_first = np.argsort(firsts)
    return inverse(by_first)[codes], list(map(_name, classes[by_first].tolist()))


def _name(group: Any) -> bytes:
    """17 and "17" are one group, since a command line cannot tell them apart."""
    if isinstance(group, bytes):
        return group.removesuffix(b"\r")  # as a line of a CRLF file has it
    if isinstance(group, bool) or not isinstance(group, str | int | np.integer | UUID):
        raise TypeError(f"a group must be a string or an integer, not {group!r:.60}")
    return str(group).encode(errors="surrogateescape")


def _hashed(names: list[bytes], salt: bytes) -> NDArray[np.bytes_]:
    hashes = (blake2b(name, digest_size=_HASH_BYTES, salt=salt).digest() for name in names)
    return np.fromiter(hashes, f"S{_HASH_BYTES}", len(names))
