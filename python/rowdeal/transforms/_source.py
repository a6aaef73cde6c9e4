"""What a transform reads: an array, a memmap or a `.npy` file."""

import errno
import hashlib
import mmap
import os
import stat
import tokenize
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from rowdeal import _core
from rowdeal._errors import FormatError, InputChangedError
from rowdeal._formats.npy import LONGEST_HEADER
from rowdeal._inputs.stamps import Stamps
from rowdeal.transforms._boxes import BOX_BYTES, Array, Boxes, bytes_of, on_threads

Path = str | os.PathLike[str]


class Source:
    def __init__(self, given: Any) -> None:
        self.path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        self.stamps = Stamps([] if self.path is None else [self.path])
        if given is None or isinstance(given, np.ma.MaskedArray):
            kind = "None" if given is None else "a masked array, whose mask would be lost"
            raise TypeError(f"the input must be an array or the path of a .npy file, not {kind}")
        self.array: Array = np.asanyarray(given) if self.path is None else map_npy(self.path, "r")
        self.memmap = _memmap_below(self.array)
        if self.path is None and self.memmap is not None:
            name, end = self.memmap.filename, self.memmap.offset + self.memmap.nbytes
            if self._mapping.size() < end and os.path.isfile(name or ""):  # a device has no size
                raise InputChangedError(f"{name} has shrunk since it was mapped")
        plain = np.asarray(self.array)
        # Work follows the order in memory, so a Fortran array is treated as its transpose.
        self.is_fortran = plain.flags.fnc
        self.stored: Array = plain.T if self.is_fortran else plain if plain.ndim else plain[None]

    @property
    def _mapping(self) -> Any:
        return getattr(self.memmap, "base", None)

    def stored_axis(self, axis: int) -> int:
        dimensions = self.array.ndim
        if not -dimensions <= axis < dimensions:
            raise np.exceptions.AxisError(axis, dimensions)
        return (-1 - axis if self.is_fortran else axis) % dimensions

    def release(self) -> None:
        """Stops counting the pages read so far as resident. A private mapping would lose edits."""
        if self.memmap is not None and self.memmap.mode != "c":
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def guard(self, read: Callable[[], object]) -> None:
        """Calls `read`, with an error in place of the SIGBUS of a file that shrinks meanwhile."""
        if self.path is None:  # the guard would leave zeros in the user's own memmap
            read()
        elif not _core.guarded(self._mapping, read):
            self.stamps.check()
            raise OSError(errno.EIO, os.strerror(errno.EIO), self.path)

    def digest(self, threads: int | None = None) -> str:
        """A hash of the dtype, the shape and every byte."""
        stored = self.stored
        refuse_objects(stored.dtype, "cached")
        boxes = Boxes(stored.shape, stored.itemsize, BOX_BYTES)
        hashes = [0] * len(boxes)

        def hash_box(number: int) -> None:
            piece = np.ascontiguousarray(stored[boxes[number]])
            hashes[number] = _core.hash_bytes(bytes_of(piece))
            self.release()

        on_threads(hash_box, len(boxes), threads)
        layout = np.lib.format.dtype_to_descr(stored.dtype), self.array.shape, self.is_fortran
        return hashlib.sha256(ascii((layout, hashes)).encode()).hexdigest()


def map_npy(path: Path, mode: Literal["r", "c"]) -> "np.memmap[Any, Any]":
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        raise FormatError(f"{path} is not a plain file, so it cannot be mapped as a .npy")
    try:
        array = np.lib.format.open_memmap(path, mode, max_header_size=LONGEST_HEADER)
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        reason = str(error)[:200].replace("mmap length is greater than file size", "it is cut off")
        raise FormatError(f"{path}: not a .npy file that can be mapped ({reason})") from None
    if extra := found.st_size - array.offset - array.nbytes:
        raise FormatError(f"{path}: {extra:,} bytes follow the array that its header promises")
    return array


def refuse_objects(dtype: np.dtype[Any], purpose: str) -> None:
    if dtype.hasobject:
        raise TypeError(f"an array of {dtype} cannot be {purpose}, since that would pickle it")


def _memmap_below(array: Any) -> "np.memmap[Any, Any] | None":
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None
