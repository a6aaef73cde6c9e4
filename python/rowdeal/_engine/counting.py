"""Learns the rows and bytes of every column, and keeps the text that fits in memory."""

from __future__ import annotations

from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from rowdeal import _places
from rowdeal._engine import decoders
from rowdeal._engine.budget import LONGEST_ROW, SCAN_BYTES
from rowdeal._engine.cutting import cut_pieces
from rowdeal._engine.retries import adapting
from rowdeal._engine.runner import Step
from rowdeal._errors import BudgetError, Error, FormatError, InputChangedError
from rowdeal._inputs.stored import Stored
from rowdeal._numbers import KiB, MiB, memory_option, plural, show_size
from rowdeal._tasks import batches, decoding_threads, stored_bytes

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._core import Worker
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column, Part
    from rowdeal._output.journal import Journal
    from rowdeal._tasks import Piece, Task

# Small files are counted together, so that starting a task is not most of its time.
_SMALLEST_TASK = 2 * MiB
_SEGMENT_OVERHEAD = 16 * KiB


class Measured:
    """A column, cut into pieces, with the size of each."""

    def __init__(self, worker: Worker, column: Column) -> None:
        self.column = column
        self.format = column.format
        cut = list(
            _places.each(
                partial(cut_pieces, worker, column=column), column.parts, column.found.paths
            )
        )
        self.pieces = [piece for pieces in cut for piece in pieces]
        self.part_of = [index for index, pieces in enumerate(cut) for _ in pieces]
        self.window = max(part.file.window for part in column.parts)
        self.is_plain = all(part.file.is_plain for part in column.parts)
        self.has_urls = any(_places.is_url(part.file.path) for part in column.parts)
        self.is_kept = False
        # Counting fills these in. For a plain matrix, sizes have told it all.
        self.longest = column.format.width or 0
        self.piece_bytes = [stored_bytes([piece]) for piece in self.pieces]
        self.piece_rows = [size // (self.longest or 1) for size in self.piece_bytes]

    @property
    def needs_counting(self) -> bool:
        return self.format.width is None or (not self.is_plain and self.format.width > 0)

    @property
    def rows(self) -> int:
        return sum(self.part_rows)

    @property
    def bytes(self) -> int:
        return sum(self.piece_bytes)

    @property
    def part_rows(self) -> list[int]:
        if self.format.width == 0:
            return [part.rows or 0 for part in self.column.parts]
        rows = [0] * len(self.column.parts)
        for part, count in zip(self.part_of, self.piece_rows, strict=True):
            rows[part] += count
        return rows

    @property
    def row_bounds(self) -> list[int]:
        return list(accumulate(self.piece_rows, initial=0))

    def append_row(self, path: str, size: int) -> None:
        """Adds the one row that a plain file holds to the end of the last part."""
        self.pieces.append(Stored(path, path, size).piece(0))
        self.part_of.append(len(self.column.parts) - 1)
        self.piece_rows.append(1)
        self.piece_bytes.append(size)
        self.longest = max(self.longest, size)

    def footprint(self, threads: int) -> int:
        """The memory that the rows take when kept, and for a moment while they are loaded."""
        index = 0 if self.format.width else 4 * self.rows
        settled = (self.bytes + index) * 101 // 100 + _SEGMENT_OVERHEAD * len(self.pieces)
        return settled + (0 if self.is_kept else min(threads * self.longest, self.bytes))

    def count_task(self, pieces: list[Piece], keep_within: int | None, longest: int) -> Task:
        return {
            "task": "count",
            "pieces": pieces,
            "format": self.format.splitting,
            "keep_within": keep_within,
            "longest_allowed": longest,
        }


def task_slices(pieces: list[Piece]) -> list[tuple[int, int]]:
    return batches([stored_bytes([piece]) + 16 * KiB for piece in pieces], _SMALLEST_TASK)


def measure(
    runner: Runner, columns: list[Column], journal: Journal, *, keep_beside: int | None
) -> list[Measured]:
    """`keep_beside` is the memory that writing will need beside kept rows; None keeps no rows."""

    def attempt(columns: list[Column]) -> list[Measured]:
        measured = [Measured(runner.worker, column) for column in columns]
        try:
            _Counting(runner, measured, journal, keep_beside).run()
        except Error:
            for each in measured:
                runner.worker.release(each.pieces)
            raise
        return measured

    measured = adapting(attempt, columns, runner.budget.memory)
    decoders.yield_to_rows(runner, measured, keep_beside or 0)
    return measured


def load(runner: Runner, columns: list[Measured], taken: int) -> None:
    """Keeps the rows of columns that are known to fit in `taken`."""

    def steps(column: Measured) -> Iterator[Step]:
        for start, stop in task_slices(column.pieces):

            def check(
                counts: list[Any], expected: list[int] = column.piece_rows[start:stop]
            ) -> None:
                if [count["rows"] for count in counts] != expected:
                    raise InputChangedError(f"{column.column.name} changed while it was being read")

            task = column.count_task(column.pieces[start:stop], 2 * taken, LONGEST_ROW)
            yield Step(task, check, SCAN_BYTES + column.window, decoding_threads(task["pieces"]))

    total = sum(stored_bytes(column.pieces) for column in columns)
    runner.run("loading", total, (step for column in columns for step in steps(column)), taken)


def check_rows(part: Part, rows: int) -> None:
    if part.rows not in (None, rows):
        promised = plural(part.rows or 0, "row")
        raise FormatError(f"{part.file.name}: its header promises {promised}, but {rows:,} follow")


class _Counting:
    def __init__(
        self, runner: Runner, measured: list[Measured], journal: Journal, keep_beside: int | None
    ) -> None:
        self.runner, self.measured, self.journal = runner, measured, journal
        window = max(column.window for column in measured)
        self.allowance = 0
        if keep_beside is not None and not runner.budget.workers:
            self.allowance = max(0, runner.budget.for_rows(keep_beside, window))
        self.counted = [column for column in measured if column.needs_counting]

    def run(self) -> None:
        for column in self.measured:
            for part in column.column.parts:
                part.file.check_window(self.runner.budget.memory)
            self.runner.budget.require(SCAN_BYTES + column.window, f"reading {column.column.name}")
            if column.format.width and any(part.rows != 0 for part in column.column.parts):
                self._check_length(column, 0, column.longest)
        total = sum(stored_bytes(column.pieces) for column in self.counted)
        self.runner.run("counting", total, self._steps(), self.allowance)
        for column in self.counted:
            self._release_unless_kept(column)
            for part, rows in zip(column.column.parts, column.part_rows, strict=True):
                check_rows(part, rows)

    def _steps(self) -> Iterator[Step]:
        longest = self.runner.budget.longest_row
        for column in self.counted:
            column.is_kept = stored_bytes(column.pieces) <= self.allowance
            cuts = len(column.pieces)
            for start, stop in task_slices(column.pieces):
                key = f"count {self.measured.index(column)} {start} {stop} {cuts} {column.window}"

                def done(
                    counts: list[Any], at: tuple[Measured, int, str] = (column, start, key)
                ) -> None:
                    self._note(at[0], at[1], counts)
                    self.journal.record(at[2], [{**count, "kept": False} for count in counts])

                if counts := self.journal.get(key):
                    self._note(column, start, counts)
                    continue
                keep_within = self.allowance if column.is_kept else None
                task = column.count_task(column.pieces[start:stop], keep_within, longest)
                yield Step(task, done, SCAN_BYTES + column.window, decoding_threads(task["pieces"]))

    def _note(self, column: Measured, start: int, counts: list[Any]) -> None:
        for index, count in enumerate(counts, start):
            self._check_length(column, column.part_of[index], count["longest"])
            column.piece_rows[index], column.piece_bytes[index] = count["rows"], count["bytes"]
            column.longest = max(column.longest, count["longest"])
        if column.is_kept and not all(count["kept"] for count in counts):
            column.is_kept = False
            self._release_unless_kept(column)  # at once, so that another column may still fit

    def _release_unless_kept(self, column: Measured) -> None:
        if not column.is_kept:
            self.runner.worker.release(column.pieces)

    def _check_length(self, column: Measured, part: int, length: int) -> None:
        if length <= self.runner.budget.longest_row:
            return
        name = column.column.parts[part].file.name
        is_csv = column.format.splitting["kind"] == "csv"
        doubt = ", unless a quote is left unclosed" if is_csv else ""
        if length > LONGEST_ROW:
            limit = show_size(LONGEST_ROW)
            raise BudgetError(f"{name} has a row above {limit}, which no --memory allows{doubt}")
        raise BudgetError(
            f"{name} has a row of {show_size(length)}{doubt}. A row may take a quarter of the "
            f"budget, so this needs {memory_option(4 * length)}"
        )
