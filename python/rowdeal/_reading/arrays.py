"""Columns that the user holds in memory."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal import _core
from rowdeal._arrow import field_values, is_field, is_table
from rowdeal._reading.columns import Column, Fixed, Memory, Rows, as_bytes

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ROWS_COMPARED = 16


def column_of(name: str, values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if isinstance(values, str | bytes | os.PathLike):
        raise TypeError(f"column {name!r} must be an array; rowdeal.open reads files")
    if np.ma.is_masked(values):
        raise TypeError(f"column {name!r} would lose its mask; fill it, or make the mask a column")
    if is_table(values):
        raise TypeError(f"column {name!r} is a table; give each of its fields as a column")
    if is_field(values):
        if values.null_count:
            raise TypeError(f"column {name!r} has nulls; fill them, or drop their rows")
        values = field_values(values)
    is_text = isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes)
    array = np.asarray(values, dtype=object if is_text else None)
    if not array.ndim:
        raise TypeError(f"column {name!r} must be an array, not {type(values).__name__}")
    if array.dtype.hasobject:
        return Texts(name, array)
    if not array.flags.c_contiguous:
        return Strided(array)
    return _mapped_file(values) or Contiguous(array)


class Contiguous(Fixed):
    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(len(array), array.dtype, array.shape[1:])
        self._array = array

    def copy(self, rows: Rows, outs: list[Memory]) -> None:
        _core.copy_rows(as_bytes(self._array), rows, self.row_bytes, outs)


class Strided(Fixed):
    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(len(array), array.dtype, array.shape[1:])
        self._array = array

    def copy(self, rows: Rows, outs: list[Memory]) -> None:
        for out in outs:
            count = len(out) // self.row_bytes
            out[:], rows = as_bytes(self._array[rows[:count]]), rows[count:]


class Texts(Column):
    description = "text"
    row_bytes = 8  # a batch only refers to them

    def __init__(self, name: str, array: NDArray[Any]) -> None:
        self._array, self.rows = array.astype(object, copy=False), len(array)
        for row, item in enumerate(self._array):
            if not isinstance(item, str | bytes):
                raise TypeError(
                    f"column {name!r} must hold numbers of one shape, or str or bytes, "
                    f"but row {row} is {type(item).__name__}"
                )

    def read(self, rows: Rows) -> Any:
        return self._array[rows].tolist()


def _mapped_file(array: Any) -> Column | None:
    """A whole read-only memmap as its file, which pickles as a path and reads faster when cold."""
    is_whole = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    if not is_whole or array.mode != "r" or not array.size or not array.filename:
        return None
    end = array.offset + array.nbytes
    if not os.path.isfile(array.filename) or os.path.getsize(array.filename) < end:
        return None
    from rowdeal._reading.files import mapped_matrix

    column = mapped_matrix(os.fspath(array.filename), array.offset, array.dtype, array.shape)
    # Another file may have taken that name since.
    rows = np.linspace(0, len(array) - 1, _ROWS_COMPARED, dtype=np.int64)
    is_same = column.read(rows).tobytes() == Contiguous(array).read(rows).tobytes()
    return column if is_same else None
