"""The plan of `Take` and `Shuffle`.

The source is seen as *slabs*, one for each index of the axes before the chosen one. A slab has a
*row* for each index of that axis, and every slab gives up the same rows.
"""

import math

from rowdeal import _core
from rowdeal._numbers import KiB
from rowdeal._permutation import Permutation
from rowdeal.transforms._boxes import BOX_BYTES, Array, Box, Boxes, along, bytes_of, with_side
from rowdeal.transforms._plan import Plan
from rowdeal.transforms._source import Source

# A longer order is computed anew for each slab, which costs less than that slab's cache misses.
_LONGEST_KEPT_ORDER = 1 << 22
# What the system maps or reads around one page that is asked for.
READ_AROUND = 128 * KiB
# In a cold file, rows this far apart come sooner when each is asked for than when all is read.
_SPARSE_BYTES = 8 * KiB


class Gather(Plan):
    def __init__(
        self,
        source: Source,
        axis: int,
        rows: Array | Permutation,
        shape: tuple[int, ...],
        seed: int | None = None,
    ) -> None:
        super().__init__(source)
        self.axis, self.seed = axis, seed
        self.slabs, self.slab_rows = math.prod(self.shape[:axis]), self.shape[axis]
        self.width = math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize
        self.rows = rows[:] if self.slabs > 1 and len(rows) <= _LONGEST_KEPT_ORDER else rows
        self.rereads_over = len(rows) * self.width if self.width < READ_AROUND else 0
        is_sparse = self.slab_rows * self.width >= len(rows) * _SPARSE_BYTES
        self._requests_rows = is_sparse and self.slabs == 1 and source.memmap is not None
        self.resize(axis, shape, len(rows))

    def boxes(self, limit: int = BOX_BYTES) -> Boxes:
        taken = len(self.rows)
        if taken < self.slab_rows:  # then it is the slabs that a box reads which must fit
            limit = max(limit * taken // self.slab_rows, min(limit, taken * self.width))
        return super().boxes(limit)

    def fill(self, box: Box, out: Array) -> None:
        rows = self.rows[box[self.axis]]
        slabs = self.source.stored[with_side(box, self.axis, 0, self.slab_rows)]
        is_whole_rows = out.shape[self.axis + 1 :] == self.shape[self.axis + 1 :]
        if not (slabs.flags.c_contiguous and is_whole_rows) or self.dtype.hasobject:
            out[...] = slabs[along(self.axis, rows)]  # `take` would first copy all of `slabs`
        elif self._requests_rows:
            _core.copy_rows(bytes_of(slabs), rows.data, self.width, [bytes_of(out)])
        else:
            _core.take(bytes_of(slabs), self.slab_rows, self.width, rows.data, bytes_of(out))
