"""Chooses how each column's rows reach their positions, and cuts that work into tasks."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from rowdeal import _machine
from rowdeal._engine import budget as costs
from rowdeal._formats.tables import SMALLEST_GROUP
from rowdeal._numbers import GiB, KiB, MiB, ceil_div, clamp, even_bounds
from rowdeal._tasks import batches, stored_bytes

if TYPE_CHECKING:
    from rowdeal._engine.budget import Budget
    from rowdeal._engine.counting import Measured
    from rowdeal._output.layout import Target
    from rowdeal._tasks import Encoding

Strategy = Literal["memory", "reads", "spill", "none"]

# From this width on, a random read of each row beats writing and reading a spill.
WIDE_ROW = 8 * KiB
# A bucket of this size is sorted within a core's cache.
BUCKET_BYTES = 4 * MiB
LARGEST_BUCKET = GiB
MOST_BUCKETS = 16_384
RUN_BYTES = 16 * MiB
# A bucket's share of a run is one read: fast from the first size on, bearable at the second.
_GOOD_EXTENT, _SMALLEST_EXTENT = 128 * KiB, 16 * KiB
# Object storage needs all four this much larger, as a request takes as long as reading this much.
_OBJECT_SCALE, _REQUEST_BYTES = 16, 2 * MiB
# On its way into a table, a row is in this many buffers.
_COPIES_IN_TABLE = 6
# With this many times the memory that they need, a table's encoders keep the pages that they free.
_AMPLE = 8
_RECORD_OVERHEAD = 9
_MOST_BUCKET_ROWS = (1 << 32) - 1
_INDEX_BYTES = 4 * MiB

_TASK_BYTES = 8 * MiB
_BYTES_PER_THREAD = 512 * KiB
_PAGE = 4 * KiB
_MOST_READS = 256  # of one thread, at once


class Shape(NamedTuple):
    """How a gather task spends its threads and memory."""

    cores: int
    threads: int
    encoding: Encoding | None
    block_bytes: int
    block_rows: int
    bucket_bytes: int
    memory: int


class Cuts(NamedTuple):
    """Where a column's work is cut. A resumed job keeps these, since its spill depends on them."""

    gathers: list[tuple[int, int]]  # slices of the output parts
    scatters: list[tuple[int, int]]  # slices of the input pieces
    buckets: list[int]  # bounds, as positions


class Plan:
    """The plan for one output column. `source` is None for row numbers."""

    def __init__(
        self,
        source: Measured | None,
        target: Target,
        budget: Budget,
        *,
        spills_to_url: bool = False,
    ) -> None:
        self.source, self.target, self.budget = source, target, budget
        self._scale = _OBJECT_SCALE if spills_to_url else 1
        # Objects have no holes, and on a cluster a second run of a task may still be reading.
        self.frees_spill = not (spills_to_url or budget.workers)
        self.longest = source.longest if source else target.format.width or 0
        self.row_bytes = source.bytes / max(source.rows, 1) if source else float(self.longest)
        self.rows = sum(part.rows for part in target.parts)
        self.bytes = round(self.rows * self.row_bytes)
        self._largest_part_bytes = round(max(part.rows for part in target.parts) * self.row_bytes)
        self._is_table = bool(target.encoding and target.encoding["codec"] == "table")
        self._row_copies = _COPIES_IN_TABLE * self.longest * self._is_table
        self.least_memory = least_writing_memory(target.encoding, self.bytes) + self._row_copies
        self.strategy = self._choose()
        name = f"writing {target.name}"
        budget.require(self.least_memory + (self.strategy == "spill") * self._least_bucket(), name)
        self.cuts = self._cut()

    @property
    def spill_bytes(self) -> int:
        overhead = 4 if self.target.format.width else 5
        return self.bytes + overhead * self.rows if self.strategy == "spill" else 0

    @property
    def direct_files(self) -> int | None:
        """How many files a thread may open to read rows past the page cache, if it should.

        Caching a column that cannot stay cached costs more than reading it.
        """
        source = self.source
        if not source or source.has_urls or source.bytes <= _machine.available_memory():
            return None
        return self.budget.spare_files

    def _choose(self) -> Strategy:
        source, width = self.source, self.target.format.width
        if source is None or self.bytes == 0:
            return "none"
        # Rows were kept before the longest was known.
        if source.is_kept and source.bytes + self.least_memory <= self.budget.working:
            return "memory"
        room = self.budget.for_rows(self.least_memory, source.window)
        fits = source.footprint(self.budget.threads) <= room
        # On a cluster, each task would load the whole column for itself.
        if self.budget.workers and len(self.target.parts) > 1:
            fits &= source.bytes <= _TASK_BYTES
        if width and source.is_plain:
            seek = _REQUEST_BYTES if source.has_urls else _PAGE
            is_sparse = 4 * self.rows * (width + seek) < source.bytes
            if is_sparse or (width >= WIDE_ROW * seek // _PAGE and not fits):
                return "reads"
        return "memory" if fits else "spill"

    def _least_bucket(self) -> int:
        return 2 * (self.longest + BUCKET_BYTES) + _INDEX_BYTES

    def _cut(self) -> Cuts:
        sizes = [round(part.rows * self.row_bytes) + _PAGE for part in self.target.parts]
        pieces = self.source.pieces if self.source else []
        least = max(min(_TASK_BYTES, sum(sizes) // self.budget.lanes), 16 * KiB * len(pieces))
        if self.strategy != "spill":
            return Cuts(batches(sizes, least), [], [])
        bucket_rows = min(ceil_div(self.rows, self._bucket_count()), _MOST_BUCKET_ROWS)
        gathers = batches(sizes, max(least, round(bucket_rows * self.row_bytes)))
        buckets = [self.target.parts[0].first]
        for _, stop in gathers:
            end = self.target.parts[stop - 1].end
            if end > buckets[-1]:
                count = ceil_div(end - buckets[-1], bucket_rows)
                buckets += even_bounds(buckets[-1], end, count)[1:]
        share = stored_bytes(pieces) // self.budget.lanes
        least = max(share // 16, clamp(share, RUN_BYTES, self._scale * RUN_BYTES))
        scatters = batches([stored_bytes([piece]) for piece in pieces], least)
        return Cuts(gathers, scatters, buckets)

    def _bucket_count(self) -> int:
        """Small buckets if reads stay large; else buckets that still fit; else a second pass."""
        total = self.bytes + _RECORD_OVERHEAD * self.rows
        run = self._largest_run() // self._scale
        comfortable = min(ceil_div(total, self._scale * BUCKET_BYTES), run // _GOOD_EXTENT)
        limit = self._shape_within(self.bytes, self.budget.working, LARGEST_BUCKET).bucket_bytes
        needed = min(ceil_div(total, limit * 4 // 5), run // _SMALLEST_EXTENT)
        return clamp(max(comfortable, needed), 1, MOST_BUCKETS)

    def _scatter_overhead(self) -> int:
        window = self.source.window if self.source else 0
        return costs.SCAN_BYTES + costs.SPILL_WRITER_BYTES + window + self.longest

    def _largest_run(self) -> int:
        overhead, least = self._scatter_overhead(), max(self.longest, RUN_BYTES // 2)
        self.budget.require(overhead + least, f"spilling {self.target.name}")
        lanes = clamp(self.budget.working // (overhead + least), 1, self.budget.threads)
        return self.budget.working // lanes - overhead

    def scatter_memory(self, task_bytes: int) -> tuple[int, int]:
        """The size of a run, and the memory of a scatter task that spills `task_bytes`."""
        buckets = len(self.cuts.buckets)
        wanted = min(
            self._scale * max(RUN_BYTES, 2 * _GOOD_EXTENT * buckets), 2 * task_bytes + KiB * buckets
        )
        run = clamp(wanted, self.longest, self._largest_run())
        return run, run + self._scatter_overhead()

    def shape(self, task_bytes: int, memory: int) -> Shape:
        widest = max((b - a for a, b in pairwise(self.cuts.buckets)), default=0)
        usual_bucket = round(widest * (self.row_bytes + _RECORD_OVERHEAD))
        return self._shape_within(task_bytes, memory, min(2 * usual_bucket + MiB, LARGEST_BUCKET))

    def _shape_within(self, task_bytes: int, memory: int, largest_bucket: int) -> Shape:
        """As many cores as the task can use and `memory` allows."""
        cores = clamp(task_bytes // _BYTES_PER_THREAD, 1, self.budget.threads)
        is_small = task_bytes <= min(self.bytes // self.budget.threads, 2 * _TASK_BYTES)
        if is_small and not self.budget.workers:
            cores = 1  # small tasks overlap their syncs by running side by side
        while True:
            shape = self._shape_on(cores, task_bytes, memory, largest_bucket)
            if shape.memory <= memory or cores == 1:
                return shape
            cores -= max(1, cores // 8)

    def _shape_on(self, cores: int, task_bytes: int, memory: int, largest_bucket: int) -> Shape:
        encoding, threads = self.target.encoding, cores
        least_block, block_bytes = costs.SMALLEST_BLOCK, costs.BLOCK_BYTES
        if encoding and encoding["codec"] == "zst":
            encoding, threads = {**encoding, "threads": cores}, ceil_div(cores, 4)
        elif encoding and self._is_table:
            group = _group_bytes(cores, min(task_bytes, self._largest_part_bytes), memory)
            encoding, threads = (
                {**encoding, "threads": cores, "group_bytes": group},
                ceil_div(cores, 4),
            )
        elif encoding:
            least_block, block_bytes = costs.SMALLEST_GZIP_BLOCK, costs.GZIP_BLOCK_BYTES
        if self.strategy == "reads" and not encoding and memory > 16 * self.longest:
            threads *= 2  # some wait for the disk while others copy
        block_bytes = clamp(task_bytes // (4 * threads), least_block, block_bytes)
        used = costs.writing_memory(encoding, threads, block_bytes, task_bytes)
        used += cores * self._row_copies
        if encoding and self._is_table:
            encoding["has_room"] = memory * cores >= _AMPLE * used * self.budget.threads
        block_rows, bucket_bytes = self._block_rows(block_bytes), 0
        if self.strategy == "reads":
            used += threads * (block_rows * (self.longest + 2 * _PAGE) + 2 * MiB)
        elif self.strategy == "spill":
            # A thread holds a bucket, and the output made from it while an earlier one is written.
            room = (memory - used - _INDEX_BYTES) // (2 * threads)
            least = max(self.longest, min(BUCKET_BYTES, largest_bucket))
            bucket_bytes = clamp(room, least, largest_bucket)
            used += 2 * threads * bucket_bytes + _INDEX_BYTES
        return Shape(cores, threads, encoding, block_bytes, block_rows, bucket_bytes, used)

    def _block_rows(self, block_bytes: int) -> int:
        width = self.target.format.width
        if not width:
            return max(1, int(0.95 * block_bytes / max(self.row_bytes, 1)))
        if self.strategy == "reads":
            block_bytes = min(block_bytes, _MOST_READS * width)
        # Blocks of whole pages are written without being moved into alignment first.
        rows, step = max(1, block_bytes // width), _PAGE // math.gcd(width, _PAGE)
        return rows - rows % step or rows


def _group_bytes(cores: int, part_bytes: int, memory: int) -> int:
    """Row groups of one size that half of `memory` holds, as many for each core."""
    largest = clamp(memory // (4 * cores + 6), SMALLEST_GROUP, costs.GROUP_BYTES)
    count = cores * ceil_div(part_bytes, cores * largest)
    return max(part_bytes * 101 // (100 * max(count, 1)), min(largest, costs.GROUP_BYTES // 4))


def least_writing_memory(encoding: Encoding | None, size: int = 1 << 40) -> int:
    return costs.writing_memory(encoding, 1, costs.BLOCK_BYTES, size)
