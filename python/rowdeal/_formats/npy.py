"""NumPy's `.npy`. Only the header is parsed, so nothing is ever unpickled."""

import io
import math
import tokenize
import warnings
from typing import Any

import numpy as np
from numpy.lib import format as npy

from rowdeal._formats.base import WIDEST_ROW, Head, Inspected, Matrix
from rowdeal._numbers import KiB

# Thousands of fields fit. Parsing takes hundreds of times as much memory.
LONGEST_HEADER = 128 * KiB
_MAGIC_BYTES = 8
# NumPy lets through whatever Python's parser and its own dtypes raise.
_INVALID = (
    *(ValueError, TypeError, LookupError, OverflowError),
    *(SyntaxError, tokenize.TokenError, RecursionError, MemoryError),
)


class Npy(Matrix):
    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        super().__init__("npy", dtype, shape, dtype.itemsize * math.prod(shape))
        self.description += " (.npy)"

    def header(self, rows: int) -> bytes:
        return header(self.dtype, (rows, *self.shape))


def header(dtype: np.dtype[Any], shape: tuple[int, ...], *, fortran_order: bool = False) -> bytes:
    # NumPy's public writers stop at version 2, which cannot name fields outside Latin-1.
    descr = npy.dtype_to_descr(dtype)
    text = repr({"descr": descr, "fortran_order": fortran_order, "shape": shape})
    version = 3 if not text.isascii() else 2 if len(text) > 65_000 else 1
    length_bytes = 2 if version == 1 else 4
    fields = text.encode()
    fields += b" " * (-(_MAGIC_BYTES + length_bytes + len(fields) + 1) % npy.ARRAY_ALIGN) + b"\n"
    return npy.magic(version, 0) + len(fields).to_bytes(length_bytes, "little") + fields


def inspect(head: Head) -> Inspected:
    try:
        start, (shape, fortran_order, dtype) = _read_header(head)
    except _INVALID as error:
        head.refuse(f"not a valid .npy file ({str(error)[:200]})")
    if dtype.hasobject:
        head.refuse("it is an object array, whose rows are pickles; those are never loaded")
    if dtype.subdtype:
        head.refuse(f"not a valid .npy file (its dtype is {dtype})")
    if not shape:
        head.refuse("it holds a single value, which has no rows")
    if min(shape) < 0 or max(*shape, dtype.itemsize * math.prod(shape[1:])) > WIDEST_ROW:
        head.refuse(f"not a valid .npy file (its shape is {shape})")
    column_major = fortran_order and sum(size > 1 for size in shape) > 1 and 0 not in shape
    return Inspected(Npy(dtype, shape[1:]), start, shape[0], column_major)


def _read_header(head: Head) -> tuple[int, tuple[tuple[int, ...], bool, np.dtype[Any]]]:
    version, _ = npy.read_magic(io.BytesIO(head.data))
    if version not in (1, 2, 3):
        raise ValueError(f"version {version} is unknown")
    first = _MAGIC_BYTES + (2 if version == 1 else 4)
    start = first + int.from_bytes(head.data[_MAGIC_BYTES:first], "little")
    if start > LONGEST_HEADER or len(head.extend(start)) < start:
        raise ValueError(f"its header claims {start:,} bytes")
    fields = head.data[first:start]
    if version == 3:
        # Version 2 with UTF-8, for which NumPy has no public reader. Escapes say the same.
        fields = fields.decode().encode("ascii", "backslashreplace")
    as_version_2 = io.BytesIO(len(fields).to_bytes(4, "little") + fields)
    with warnings.catch_warnings(action="ignore"):  # about files from Python 2
        return start, npy.read_array_header_2_0(as_version_2, max_header_size=len(fields))
