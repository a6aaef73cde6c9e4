"""`take`: the rows of a list, or all but those."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

from rowdeal._engine.budget import SCAN_BYTES
from rowdeal._jobs.job import Job, Operation, Result
from rowdeal._jobs.options import JobOptions
from rowdeal._jobs.row_list import RowArray, RowFile

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._output.layout import Cutting
    from rowdeal._tasks import Order

    Rows = Path | Sequence[int] | ArrayLike


def take(
    src: Source = None,
    out: Path | None = None,
    *,
    rows: Rows | None = None,
    drop: Rows | None = None,
    **options: Unpack[JobOptions],
) -> Result:
    """Write the listed rows of `src`, or all the others.

    Args:
        src: As for `shuffle`.
        out: As for `shuffle`.
        rows: Row numbers from 0, in the order to write them, with any repeats: a sequence, an
            array, or the path of a `.npy` or of a text file with one number a line.
        drop: Row numbers to leave out. The other rows keep their order.
        **options: As for `shuffle`.
    """
    if (rows is None) == (drop is None):
        raise ValueError("give either --rows or --drop")
    listed = drop if rows is None else rows
    row_list = (
        RowFile(os.fspath(listed)) if isinstance(listed, str | os.PathLike) else RowArray(listed)
    )
    return Job(Take(row_list, is_dropped=rows is None), src, out, options).run()


class Take(Operation):
    name, verb = "take", "Took"

    def __init__(self, row_list: RowFile | RowArray, *, is_dropped: bool) -> None:
        self._row_list, self._is_dropped = row_list, is_dropped
        self.is_resumable = row_list.is_repeatable
        self._list = self._sorted = b""
        self._count = self._largest = 0

    def identity(self) -> Any:
        return self._is_dropped, self._row_list.identity()

    def guarded_paths(self) -> list[str]:
        return self._row_list.paths

    def begin(self, job: Job) -> None:
        if self._row_list.is_stdin and "-" in job.input.paths:
            raise ValueError("stdin cannot hold both the input and the row numbers")
        path = job.destination.scratch_file("rows")
        self._list, self._sorted = os.fsencode(path), os.fsencode(path + "-sorted")
        self._count, self._largest = self._row_list.write(job.runner, job.destination, path)
        if self._is_dropped:
            self._count = self._sort(job)

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        if self._count and self._largest >= rows:
            self._row_list.refuse(
                f"row {self._largest:,} is out of range for {rows:,} rows, counted from 0"
            )
        if self._is_dropped:
            order, count = {"kind": "drop", "sorted": self._sorted}, rows - self._count
        else:
            order, count = {"kind": "take", "list": self._list, "sorted": self._sorted}, self._count
        return order, job.layout.cut({None: count}, job.came_in_parts)

    def before_scatter(self, job: Job) -> None:
        if not self._is_dropped:
            self._sort(job)

    def _sort(self, job: Job) -> int:
        task = {
            "task": "sort_rows",
            "list": self._list,
            "sorted": self._sorted,
            "distinct": self._is_dropped,
            "memory": (job.runner.budget.working - SCAN_BYTES) // 2,
        }
        return int(job.runner.result("sorting", task)["count"])
