"""The split and request files of a `containers/NAME/` folder: one list of rows for each shard.

Lists of unequal length are stored as a pickle. NumPy's own constructors never see it, since a
crafted state makes them read arbitrary memory: stand-ins take their place and accept only numbers.
"""

import os
import pickle
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from rowdeal._errors import FormatError
from rowdeal._numbers import checked_integer, plural

SPLIT_FILE = "splitfile.npy"
REQUEST_FILE = "requestfile:{}.npy"

# A file can change again within one tick of its clock, and some clocks tick this slowly.
_SETTLED_SECONDS = 2


class Lists:
    """The rows of each shard, read and checked when asked for: most callers need only one."""

    def __init__(self, path: str, *, is_split: bool) -> None:
        self._path, self._is_split = path, is_split
        self._checked: dict[int, NDArray[Any]] = {}
        with self._explaining():
            # A request file may be rewritten at any moment, which a mapping would not survive.
            self._stored = list(_load(path, may_map=is_split))

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, shard: int) -> NDArray[Any]:
        if not -len(self) <= checked_integer("shard", shard) < len(self):
            raise IndexError(f"shard {shard} is out of range for {plural(len(self), 'shard')}")
        if shard not in self._checked:
            with self._explaining():
                self._checked[shard] = np.array(_row_numbers(self._stored[shard], self._is_split))
        return self._checked[shard]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            reason = f"{self._path} does not hold a list of rows per shard: {error}"
            raise FormatError(reason) from None


def read_split(folder: str) -> Lists:
    return _read(os.path.join(folder, SPLIT_FILE), is_split=True)


def read_requests(folder: str, label: object, shards: int) -> Lists:
    path = os.path.join(folder, REQUEST_FILE.format(label))
    requests = _read(path, is_split=False)
    if len(requests) != shards:
        raise FormatError(f"{path} has {len(requests):,} shards, and {SPLIT_FILE} has {shards:,}")
    return requests


def labels_in(folder: str) -> list[str]:
    before, after = REQUEST_FILE.split("{}")
    names = sorted(os.listdir(folder))
    return [
        n[len(before) : -len(after)] for n in names if n.startswith(before) and n.endswith(after)
    ]


def write_lists(path: str, lists: list[NDArray[Any]]) -> None:
    if len(set(map(len, lists))) == 1:
        np.save(path, np.stack(lists))
    else:
        np.save(path, np.fromiter(lists, object, len(lists)))


def _read(path: str, *, is_split: bool) -> Lists:
    with open(path, "rb", buffering=0) as file:  # on NFS, only opening refreshes the times
        stat = os.fstat(file.fileno())
    is_settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
    stamp = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return (_parse if is_settled else _parse.__wrapped__)(path, stamp, is_split)


@lru_cache(maxsize=4)
def _parse(path: str, stamp: tuple[int, ...], is_split: bool) -> Lists:
    return Lists(path, is_split=is_split)


def _load(path: str, *, may_map: bool) -> Any:
    with open(path, "rb") as file:
        is_first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
        if not shape or shape[0] > max(os.path.getsize(path), 1 << 20):
            raise ValueError(f"its shape is {shape}")
        if dtype.hasobject:
            return _ArrayUnpickler(file).load().value
    return np.asarray(np.load(path, "r" if may_map and all(shape) else None))


def _row_numbers(stored: Any, is_split: bool) -> NDArray[Any]:
    rows = _built(stored)
    if isinstance(rows, list) or getattr(rows, "dtype", None) == np.dtype(object):
        items = [_built(item) for item in rows]
        if not all(isinstance(item, int | float | np.number) for item in items):
            raise ValueError("a shard holds something other than numbers")
        rows = np.array(items)
    if not isinstance(rows, np.ndarray) or rows.ndim != 1 or rows.dtype.kind not in "iuf":
        raise ValueError("a shard is not one list of numbers")
    if rows.dtype.kind == "f":
        if is_split and len(rows):
            raise ValueError(f"its rows are {rows.dtype}, not integers")
        return rows[(rows == np.floor(rows)) & (np.abs(rows) < 2.0**63)].astype(np.int64)  # type: ignore[no-any-return]
    if is_split and len(rows) and not 0 <= int(rows.min()) <= int(rows.max()) < 1 << 63:
        raise ValueError("a row number is out of range")
    return rows


def _built(value: Any) -> Any:
    return value.value if isinstance(value, _Array) else value


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[iufO]\d", code):
            raise ValueError(f"it holds items of type {code!r:.20}")
        self.value = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.value = self.value.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        if dtype.value.hasobject:  # items are listed in C order, whatever the array's own
            self.value = np.fromiter(data, object, len(data)).reshape(shape)
        else:
            order: Any = "F" if is_fortran else "C"
            self.value = np.frombuffer(data, dtype.value).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.value)[0]


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core.", ".core."), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return _Array
            case "numpy", "dtype":
                return _Dtype
            case "numpy.core.multiarray", "scalar":
                return _scalar
            case "_codecs", "encode":  # how NumPy before 1.17 wrote bytes
                return lambda text, _: text.encode("latin-1")
        raise ValueError(f"its pickle asks for {module}.{name}, and only arrays are loaded")
