"""The order that every shuffle follows. NumPy is imported only when an array is asked for."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from rowdeal import _core
from rowdeal._numbers import checked_integer

if TYPE_CHECKING:
    from collections.abc import Iterator

    import numpy as np
    from numpy.typing import DTypeLike, NDArray

# Python sees Ctrl-C only between native calls, so each call is kept short.
_ROWS_PER_CALL = 1 << 24
_ROWS_PER_ITERATION_STEP = 4096


def checked_seed(seed: SupportsIndex) -> int:
    """Return `seed` as an int, or raise TypeError or ValueError if it cannot be a seed."""
    return _checked_unsigned("seed", seed, bits=64)


class Permutation:
    """A pseudo-random order of `range(n)`, computed on demand in constant memory.

    `p[j]` is the row at position `j`. A slice, or a list or array of integers, gives an int64
    array, and `numpy.asarray(p)` gives the whole order. The order depends on `n`, `seed` and
    `epoch` alone, on every platform and in every release. It is not cryptographic.

    Args:
        n: The number of rows, below 2**63.
        seed: From 0 to 2**64 - 1.
        epoch: From 0 to 2**64 - 1. Each epoch of a seed has an unrelated order.
    """

    __slots__ = ("_epoch", "_inverted", "_n", "_native", "_seed")

    def __init__(self, n: SupportsIndex, seed: SupportsIndex, epoch: SupportsIndex = 0) -> None:
        self._n = _checked_unsigned("n", n, bits=63)
        self._seed = checked_seed(seed)
        self._epoch = _checked_unsigned("epoch", epoch, bits=64)
        self._inverted = False
        self._native = _core.Permutation(self._n, self._seed, self._epoch)

    @property
    def inverse(self) -> Permutation:
        """The order that gives each row's position: `p.inverse[p[j]] == j`."""
        inverse = object.__new__(Permutation)
        inverse._n, inverse._seed, inverse._epoch = self._n, self._seed, self._epoch
        inverse._inverted = not self._inverted
        inverse._native = self._native.inverse()
        return inverse

    def __len__(self) -> int:
        return self._n

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> int: ...
    @overload
    def __getitem__(
        self, key: slice | range | list[Any] | NDArray[np.integer[Any]]
    ) -> NDArray[np.int64]: ...
    def __getitem__(self, key: Any) -> int | NDArray[np.int64]:
        if isinstance(key, slice):
            return self._at_range(range(self._n)[key])
        if isinstance(key, list | range) or getattr(key, "ndim", 0) > 0:
            return self._at_array(key)
        position = checked_integer("a position", key)
        self._check_position(position)
        return self._native.at(position % self._n)

    def __iter__(self) -> Iterator[int]:
        for first in range(0, self._n, _ROWS_PER_ITERATION_STEP):
            count = min(_ROWS_PER_ITERATION_STEP, self._n - first)
            rows = memoryview(bytearray(8 * count)).cast("q")
            self._native.fill(first, rows)
            yield from rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Permutation stores no array, so it cannot give one without a copy")
        rows = self[:]
        return rows if dtype is None else rows.astype(dtype, copy=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Permutation):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        forward = f"Permutation({self._n}, seed={self._seed}, epoch={self._epoch})"
        return f"{forward}.inverse" if self._inverted else forward

    def __reduce__(self) -> tuple[Any, ...]:
        if self._inverted:
            return operator.attrgetter("inverse"), (self.inverse,)
        return Permutation, (self._n, self._seed, self._epoch)

    def _identity(self) -> tuple[int, int, int, bool]:
        return self._n, self._seed, self._epoch, self._inverted

    def _check_position(self, position: int) -> None:
        if not -self._n <= position < self._n:
            raise IndexError(f"position {position} is out of range for {self._n} rows")

    def _at_range(self, positions: range) -> NDArray[np.int64]:
        import numpy as np

        rows = np.empty(len(positions), np.int64)
        for start in range(0, len(rows), _ROWS_PER_CALL):
            piece = rows[start : start + _ROWS_PER_CALL]
            # The step of a one-row slice may not fit an int64.
            if positions.step == 1 or len(piece) == 1:
                self._native.fill(positions[start], piece.data)
            else:
                np.multiply(np.arange(len(piece)), positions.step, out=piece)
                piece += positions[start]
                self._native.apply(piece.data)
        return rows

    def _at_array(self, key: Any) -> NDArray[np.int64]:
        import numpy as np

        from rowdeal._rows import integer_array

        positions = integer_array(key, "position")
        rows = np.empty(positions.shape, np.int64)
        flat_positions, flat_rows = positions.reshape(-1), rows.reshape(-1)
        for start in range(0, rows.size, _ROWS_PER_CALL):
            given = flat_positions[start : start + _ROWS_PER_CALL]
            # Checked before the cast, which would wrap a large uint64 to a valid negative.
            lowest = int(given.min())
            self._check_position(lowest)
            self._check_position(int(given.max()))
            piece = flat_rows[start : start + _ROWS_PER_CALL]
            piece[:] = given
            if lowest < 0:
                piece[piece < 0] += self._n
            self._native.apply(piece.data)
        return rows


def _checked_unsigned(name: str, value: SupportsIndex, *, bits: int) -> int:
    number = checked_integer(name, value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} must be from 0 to 2**{bits} - 1, not {number}")
    return number
