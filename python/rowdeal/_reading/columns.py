"""What a dataset asks of a column, wherever its rows lie."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._machine import usable_cpus
from rowdeal._numbers import MiB

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._reading.copies import Files

Rows = NDArray[np.int64]
Memory = NDArray[np.uint8]

# A large read is cut into calls of this size, which threads share and Ctrl-C can come between.
_CALL_BYTES = 8 * MiB


class Batch(dict[str, Any]):
    """The values of each column for some rows. `rows` holds their numbers in the dataset."""

    __slots__ = ("rows",)
    rows: Rows


class Column:
    """Row numbers arrive checked. Values are the caller's to keep or change."""

    description: str
    rows: int
    row_bytes: int  # on average
    files: Files | None = None  # unless the rows are in memory

    def read(self, rows: Rows) -> Any:
        raise NotImplementedError

    def read_as_bytes(self, rows: Rows) -> list[bytes]:
        """What hashes are taken of."""
        return each_as_bytes(self.read(rows))

    def read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Any]:
        """The values between each two `bounds` of `rows`. Arrays may lie in `allocate(size)`."""
        return [self.read(rows[start:stop]) for start, stop in pairwise(bounds)]


class Fixed(Column):
    """Rows of one dtype and shape, which the core copies as bytes."""

    def __init__(self, rows: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.rows, self.dtype, self.shape = rows, dtype, shape
        self.row_bytes = dtype.itemsize * math.prod(shape)
        self.description = " x ".join(map(str, (dtype, *shape)))

    def copy(self, rows: Rows, outs: list[Memory]) -> None:
        raise NotImplementedError

    def read(self, rows: Rows) -> Any:
        values = np.empty((len(rows), *self.shape), self.dtype)
        if not values.nbytes:
            return values
        out, step = as_bytes(values), max(1, _CALL_BYTES // self.row_bytes)
        if len(rows) <= step:
            self.copy(rows, [out])
            return values

        def copy_from(start: int) -> None:
            share = out[start * self.row_bytes :][: step * self.row_bytes]
            self.copy(rows[start : start + step], [share])

        with ThreadPoolExecutor(usable_cpus()) as pool:
            list(pool.map(copy_from, range(0, len(rows), step)))
        return values

    def read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Any]:
        counts = [stop - start for start, stop in pairwise(bounds)]
        outs = [allocate(count * self.row_bytes) for count in counts]
        if self.row_bytes:
            self.copy(rows, outs)
        return [
            np.ndarray((count, *self.shape), self.dtype, out)
            for count, out in zip(counts, outs, strict=True)
        ]


def each_as_bytes(values: Any) -> list[bytes]:
    if isinstance(values, list):
        return [
            row.encode(errors="surrogatepass") if isinstance(row, str) else row for row in values
        ]
    return [row.tobytes() for row in as_bytes(values).reshape(len(values), -1)]


def by_row(values: Any) -> Any:
    """What a column read, as a sequence of rows. Those of a table are dicts."""
    return values if isinstance(values, np.ndarray | list) else values.to_pylist()


def as_bytes(array: NDArray[Any]) -> Memory:
    """A view, if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
