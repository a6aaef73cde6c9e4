"""Computes the digests of output parts: from the parts themselves, or from the input."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal._engine.budget import SCAN_BYTES
from rowdeal._engine.counting import task_slices
from rowdeal._engine.cutting import cut_pieces
from rowdeal._engine.decoders import with_threads
from rowdeal._engine.retries import adapting
from rowdeal._engine.runner import Step
from rowdeal._tasks import decoding_threads, stored_bytes

if TYPE_CHECKING:
    from rowdeal._engine.counting import Measured
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._tasks import Order, Piece, Task

# Uncached reads get no read-ahead, so a second task hashes while the first waits.
_TASKS_PER_THREAD = 2


class Tally(NamedTuple):
    rows: int
    digest: str


class _Sums:
    def __init__(self, column: Column, bounds: list[int]) -> None:
        # Rows of no bytes are never read.
        self.rows = [
            (stop - start) * (column.format.width == 0) for start, stop in pairwise(bounds)
        ]
        self.digests = [0] * len(self.rows)

    def add(self, first_part: int, tallies: list[Any]) -> None:
        for at, tally in enumerate(tallies, first_part):
            self.rows[at] += tally["rows"]
            self.digests[at] += tally["digest"]

    def tallies(self) -> list[Tally]:
        return [
            Tally(rows, digest_text(digest))
            for rows, digest in zip(self.rows, self.digests, strict=True)
        ]


def digest_text(digest: int) -> str:
    return f"{digest % (1 << 64):016x}"


def digest_parts(runner: Runner, columns: list[Column], bounds: list[int]) -> list[list[Tally]]:
    """Reads each column's parts, which stand at the positions between `bounds`, from the disk."""
    columns = with_threads(runner, columns)
    return adapting(partial(_digest_parts, runner, bounds), columns, runner.budget.memory)


def _digest_parts(runner: Runner, bounds: list[int], columns: list[Column]) -> list[list[Tally]]:
    sums, steps = [_Sums(column, bounds) for column in columns], []
    for column, column_sums in zip(columns, sums, strict=True):
        width = column.format.width
        for at, part in enumerate(column.parts):
            part.file.check_window(runner.budget.memory)
            # Text is read in one piece, since only counting would tell where a later one starts.
            pieces = (
                [part.file.whole(part.start)]
                if width is None
                else cut_pieces(runner.worker, part, column)
            )
            for piece in pieces:
                first = bounds[at] + (piece["start"] - part.start) // (width or 1)
                task = _task(column, [piece], first, {"kind": "identity"}, bounds[at : at + 2])
                memory = SCAN_BYTES + part.file.window
                steps.append(
                    Step(
                        {**task, "uncached": True},
                        partial(column_sums.add, at),
                        memory,
                        piece["threads"] / _TASKS_PER_THREAD,
                    )
                )
    steps.sort(key=lambda step: -stored_bytes(step.task["pieces"]))
    return _run(runner, "verifying", steps, sums)


def digest_moved(
    runner: Runner, columns: list[Measured], order: Order, bounds: list[int]
) -> list[list[Tally]]:
    """The digests that parts between `bounds` would have, were `columns` moved by `order`."""
    sums, steps = [_Sums(each.column, bounds) for each in columns], []
    for each, column_sums in zip(columns, sums, strict=True):
        row_bounds = each.row_bounds
        for start, stop in task_slices(each.pieces):
            task = _task(each.column, each.pieces[start:stop], row_bounds[start], order, bounds)
            memory, threads = SCAN_BYTES + each.window, decoding_threads(task["pieces"])
            steps.append(Step(task, partial(column_sums.add, 0), memory, threads))
    return _run(runner, "comparing", steps, sums)


def _task(
    column: Column, pieces: list[Piece], first_row: int, order: Order, bounds: list[int]
) -> Task:
    return {
        "task": "digest",
        "pieces": pieces,
        "first_row": first_row,
        "format": column.format.splitting,
        "order": order,
        "part_bounds": bounds,
        "uncached": False,
    }


def _run(runner: Runner, stage: str, steps: list[Step], sums: list[_Sums]) -> list[list[Tally]]:
    runner.run(stage, sum(stored_bytes(step.task["pieces"]) for step in steps), steps)
    return [each.tallies() for each in sums]
