"""Filters, hashes and batches of row numbers, for both `rowdeal.sharded` and `rowdeal.sisa`."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._numbers import clamp

Rows = NDArray[np.int64]

# A block and its temporaries stay in a core's cache.
_BLOCK_ROWS = 1 << 15
_POWERS_OF_TEN = 10 ** np.arange(1, 19)
_FOUR_DIGITS = (
    (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype("u1").view("u4")[:, 0]
)


class RowSet:
    """Row numbers to test others against, in time and memory that ignore how large they are."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self.rows: Rows = distinct(rows).astype(np.int64, copy=False)
        # Its low bits clear most rows, and only the rest are searched for.
        self._low_bits = (1 << clamp(len(self.rows).bit_length() + 6, 10, 24)) - 1
        self._sieve = np.zeros(self._low_bits + 1, bool)
        self._sieve[self.rows & self._low_bits] = True

    def holds(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        rows = rows.astype(np.int64, copy=False)
        held: NDArray[np.bool_] = self._sieve.take(rows & self._low_bits)
        suspects = rows[held]
        held[held] = self.rows.take(self.rows.searchsorted(suspects), mode="clip") == suspects
        return held

    def remove_from(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows[~self.holds(rows)] if len(self.rows) else rows


def distinct(rows: NDArray[Any]) -> NDArray[Any]:
    """As `numpy.unique`, which takes many times longer than a sort."""
    rows = np.sort(rows)
    is_new = _differs_from_previous(rows)
    return rows if is_new.all() else rows[is_new]


def inverse(order: Rows) -> Rows:
    """Where each number stands in an order of them all."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def hash_rows(rows: NDArray[Any], without: RowSet) -> str:
    """The SHA-256 of the distinct rows that remain, ascending, in decimal and joined by colons."""
    if rows.max(initial=0) < 1 << 32:
        rows = rows.astype(np.uint32)  # sorts and divides twice as fast
    rows = distinct(rows)
    digest, skipped = sha256(), 1
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = without.remove_from(rows[start : start + _BLOCK_ROWS])
        bounds = [0, *block.searchsorted(_POWERS_OF_TEN).tolist(), len(block)]
        for digits, (first, end) in enumerate(pairwise(bounds), 1):
            if first < end:
                digest.update(_after_colons(block[first:end], digits)[skipped:].data)
                skipped = 0
    return digest.hexdigest()


def sorted_batches(rows: NDArray[Any], size: int, without: RowSet) -> Iterator[NDArray[Any]]:
    """Cuts `rows` into batches, then filters and sorts each. Those left empty are skipped."""
    step, whole = max(_BLOCK_ROWS // size, 1) * size, len(rows) - len(rows) % size
    for start, stop in pairwise([*range(0, whole, step), whole, len(rows)]):
        if start == stop:
            continue
        block = np.sort(rows[start:stop].reshape(-1, min(size, stop - start)))
        is_kept = _differs_from_previous(block) & ~without.holds(block)
        kept, first = block[is_kept], 0
        for end in is_kept.sum(axis=1).cumsum().tolist():
            if first < end:
                yield kept[first:end]
            first = end


def _differs_from_previous(rows: NDArray[Any]) -> NDArray[np.bool_]:
    differs = np.ones(rows.shape, bool)
    np.not_equal(rows[..., 1:], rows[..., :-1], out=differs[..., 1:])
    return differs


def _after_colons(numbers: NDArray[Any], digits: int) -> NDArray[np.uint8]:
    """The text `:123:456` of numbers that all have so many digits."""
    words = np.empty((len(numbers), digits // 4 + 1), np.uint32)
    for word in reversed(range(words.shape[1])):
        higher = numbers // 10_000
        words[:, word] = _FOUR_DIGITS.take((numbers - higher * 10_000).astype(np.intp))
        numbers = higher
    text = words.view(np.uint8)[:, -digits - 1 :]
    text[:, 0] = ord(":")
    return np.ascontiguousarray(text.view(f"V{digits + 1}")).view(np.uint8).reshape(-1)
