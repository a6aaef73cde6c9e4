"""A result that has not been computed yet."""

import numpy as np

from rowdeal._formats import npy
from rowdeal.transforms._boxes import BOX_BYTES, Array, Box, Boxes, on_threads, shape_of
from rowdeal.transforms._source import Source, refuse_objects


class Plan:
    """By itself, a copy of its source.

    Boxes, `shape` and any axis refer to the result as it is stored, which is transposed for a
    Fortran source. `result_shape` is what the user sees.
    """

    most_threads: int | None = None
    # The bytes of result over which the same pages of the source are read again and again.
    rereads_over = 0

    def __init__(self, source: Source) -> None:
        self.source = source
        self.dtype = source.stored.dtype
        self.shape: tuple[int, ...] = source.stored.shape
        self.result_shape: tuple[int, ...] = source.array.shape

    def resize(self, axis: int, shape: tuple[int, ...], length: int) -> None:
        """Gives the stored `axis` a new length, which the user sees as `shape`."""
        before, after = self.shape[:axis], self.shape[axis + 1 :]
        self.shape = (*before, length, *after)
        if self.source.is_fortran:
            before, after = after[::-1], before[::-1]
        self.result_shape = (*before, *shape, *after)

    def boxes(self, limit: int = BOX_BYTES) -> Boxes:
        return Boxes(self.shape, self.dtype.itemsize, limit)

    def fill(self, box: Box, out: Array) -> None:
        out[...] = self.source.stored[box]

    def piece(self, box: Box) -> Array:
        out = np.empty(shape_of(box), self.dtype)
        self.source.guard(lambda: self.fill(box, out))
        return out

    def compute(self, threads: int | None) -> Array:
        out, boxes = np.empty(self.shape, self.dtype), self.boxes()

        def fill(number: int) -> None:
            box = boxes[number]
            self.source.guard(lambda: self.fill(box, out[box]))

        on_threads(fill, len(boxes), self.most_threads or threads)
        if self.source.is_fortran:
            return out.reshape(self.result_shape[::-1]).T
        return out if self.shape == self.result_shape else out.reshape(self.result_shape)

    def header(self) -> bytes:
        refuse_objects(self.dtype, "written to a file")
        return npy.header(self.dtype, self.result_shape, fortran_order=self.source.is_fortran)
