"""Divides the memory of a job among its tasks.

A job may take its budget and 100 MiB more. Python and NumPy get part of that margin, and the rest
is headroom for buffers, which is why a tiny budget is still fast.
"""

from typing import NamedTuple

from rowdeal import _core, _machine
from rowdeal._errors import BudgetError
from rowdeal._numbers import GiB, KiB, MiB, at_least, clamp, memory_option, parse_size
from rowdeal._tasks import Encoding

HEADROOM = 56 * MiB
SMALLEST_BUDGET = 4 * KiB
LONGEST_ROW = 2 * GiB

# With the slack that the core adds, the largest block is one huge page.
SMALLEST_BLOCK, BLOCK_BYTES = 64 * KiB, 2 * MiB - 12 * KiB
# Each gzip block starts with an empty dictionary, so smaller ones compress worse.
SMALLEST_GZIP_BLOCK, GZIP_BLOCK_BYTES = 512 * KiB, MiB

# The decoded rows of one row group or record batch. Readers like them large.
GROUP_BYTES = 32 * MiB

# What one thread needs to stream a file, beside its decoder's window, and to write a spill.
SCAN_BYTES = 6 * MiB
SPILL_WRITER_BYTES = 5 * MiB
# The blocks that a gathering thread holds, and those that a file has in flight.
_BLOCKS_PER_THREAD = 3
_BLOCKS_PER_FILE = 3

# A thread has at most an input, a spill and its duplicate, and a list of rows open.
_FILES_PER_THREAD = 6
_FILES_RESERVED = 16
_FILE_BYTES = 3 * KiB
_MOST_SPARE_FILES = 64
_USUAL_OPEN_FILES = 1024


class Budget(NamedTuple):
    memory: int
    threads: int
    held: int = 0  # taken by pipes that stay in memory, and by the records of files
    workers: int = 0  # of a cluster. Then each task has this budget to itself.

    @classmethod
    def of(cls, memory: int | str | None, threads: int | None) -> "Budget":
        size = _machine.available_memory() // 2 if memory is None else parse_size("memory", memory)
        if size < SMALLEST_BUDGET and memory is not None:
            raise ValueError(
                f"memory must be at least 4K, not {memory!r}; add a unit such as M or G"
            )
        count = _machine.usable_cpus() if threads is None else at_least(1, "threads", threads)
        most = (_machine.most_open_files() - _FILES_RESERVED) // _FILES_PER_THREAD
        return cls(max(size, SMALLEST_BUDGET), clamp(count, 1, most))

    @property
    def working(self) -> int:
        """All that rows and buffers may take together."""
        return self.memory + HEADROOM - self.held

    @property
    def lanes(self) -> int:
        """The threads of all workers."""
        return self.threads * max(self.workers, 1)

    @property
    def spare_files(self) -> int:
        """How many files a thread may keep open for a purpose where one would do."""
        most = _USUAL_OPEN_FILES if self.workers else _machine.most_open_files()
        return clamp(most // (8 * self.threads), 1, _MOST_SPARE_FILES)

    @property
    def longest_row(self) -> int:
        return min(self.memory // 4, LONGEST_ROW)

    def for_rows(self, writing: int, window: int) -> int:
        """What rows may take, if one task needs `writing` to write them or `window` to decode."""
        all_threads = self.threads * (SCAN_BYTES + max(4 * BLOCK_BYTES, window))
        wanted = min(all_threads, HEADROOM + self.memory // 4)
        return self.working - max(HEADROOM, wanted, writing, SCAN_BYTES + window)

    def with_files(self, count: int) -> "Budget":
        """Less what the driver takes to keep track of `count` more files."""
        if self.workers:
            return self
        self.require(count * _FILE_BYTES + SCAN_BYTES, f"keeping track of {count:,} files")
        return self._replace(held=self.held + count * _FILE_BYTES)

    def require(self, memory: int, purpose: str) -> None:
        if memory > self.working:
            # Rows and pipes take shares of the budget, so this leaves a margin.
            needed = self.memory + 2 * (memory - self.working)
            raise BudgetError(f"{purpose} needs {memory_option(needed)}")


def writing_memory(
    encoding: Encoding | None, threads: int, block_bytes: int, part_bytes: int
) -> int:
    """The buffers and encoders of a task that gathers on `threads` threads."""
    block = block_bytes + block_bytes // 64 + 16 * KiB
    encoder = _core.encoder_memory(encoding, part_bytes) if encoding else 0
    encoders = threads if encoding and encoding["codec"] == "gz" else 1
    return (threads * _BLOCKS_PER_THREAD + _BLOCKS_PER_FILE) * block + encoders * encoder + MiB
