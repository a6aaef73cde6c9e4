"""Cuts an array into boxes that each lie in one piece in C order, and shares them among threads."""

import contextvars
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._machine import usable_cpus
from rowdeal._numbers import MiB, ceil_div

Array = NDArray[Any]
Box = tuple[slice, ...]

BOX_BYTES = 8 * MiB


class Boxes:
    """The boxes of `shape`, in order. Each holds at most `limit` bytes, or one item."""

    def __init__(self, shape: tuple[int, ...], itemsize: int, limit: int) -> None:
        axis, stride = len(shape) - 1, itemsize
        while axis > 0 and stride * shape[axis] <= limit:
            axis, stride = axis - 1, stride * shape[axis]
        self._shape, self._axis, self._itemsize = shape, axis, itemsize
        self._step = max(1, limit // max(1, stride))
        self._per_line = ceil_div(shape[axis], self._step) if stride else 0
        self.bytes_each = self._step * stride

    def __len__(self) -> int:
        return math.prod(self._shape[: self._axis]) * self._per_line

    def __iter__(self) -> Iterator[Box]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Box:
        line, start = divmod(number, self._per_line)
        box = [slice(0, size) for size in self._shape]
        start *= self._step
        box[self._axis] = slice(start, min(start + self._step, self._shape[self._axis]))
        for axis in reversed(range(self._axis)):
            line, at = divmod(line, self._shape[axis])
            box[axis] = slice(at, at + 1)
        return tuple(box)

    def offset(self, box: Box) -> int:
        """The bytes that come before `box`."""
        return int(np.ravel_multi_index([side.start for side in box], self._shape)) * self._itemsize


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def with_side(box: Box, axis: int, start: int, stop: int) -> Box:
    return (*box[:axis], slice(start, stop), *box[axis + 1 :])


def along(axis: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, index)


def bytes_of(contiguous: Array) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def on_threads(work: Callable[[int], object], count: int, threads: int | None) -> None:
    """Calls `work` on each number below `count`. A failure or Ctrl-C stops every thread."""
    numbers, is_stopped = iter(range(count)), False

    def lane() -> None:
        nonlocal is_stopped
        try:
            while not is_stopped and (number := next(numbers, None)) is not None:
                work(number)
        finally:
            is_stopped = True

    helpers = min(count, threads or usable_cpus()) - 1 if count > 1 else 0
    if not helpers:
        return lane()
    with ThreadPoolExecutor(helpers) as pool:
        # The context holds the caller's `numpy.errstate`.
        lanes = [pool.submit(contextvars.copy_context().run, lane) for _ in range(helpers)]
        lane()
    for finished in lanes:
        finished.result()
