"""Hands a gather from file to file to the engine, which needs no slab to fit in memory.

The engine sees the rows of all slabs as one matrix, so it serves any axis.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal._formats import Matrix
from rowdeal._inputs.columns import Part
from rowdeal._jobs.job import Job, Operation
from rowdeal._jobs.row_list import BLOCK_ROWS, RowArray
from rowdeal._jobs.shuffle import Shuffle
from rowdeal._jobs.take import Take

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._engine.budget import Budget
    from rowdeal._inputs.columns import Column
    from rowdeal.transforms._boxes import Array
    from rowdeal.transforms._gather import Gather


def gather(plan: Gather, source: str, out: str, budget: Budget) -> None:
    """`source` is a `.npy` file that holds the array of `plan.source`, in the same order."""
    operation: Operation
    if plan.seed is not None and plan.slabs == 1:
        operation = Shuffle(plan.seed, None, None)
    else:
        operation = Take(_RowsOfEverySlab(plan), is_dropped=False)
    operation.is_resumable = False

    def as_one_matrix(column: Column) -> Column:
        (part,) = column.parts
        rows = Part(part.file, part.start, plan.slabs * plan.slab_rows)
        return column._replace(format=_Rows(plan), parts=(rows,))

    options: Any = {"memory": budget.memory, "threads": budget.threads, "format": "npy"}
    job = Job(operation, source, out, options)
    job.view = as_one_matrix
    job.run()


class _Rows(Matrix):
    def __init__(self, plan: Gather) -> None:
        super().__init__("npy", np.dtype(np.uint8), (plan.width,), plan.width)
        self._header = plan.header()

    def header(self, rows: int) -> bytes:
        return self._header


class _RowsOfEverySlab(RowArray):
    def __init__(self, plan: Gather) -> None:
        self.paths, self._plan = [], plan

    def _blocks(self) -> Iterator[Array]:
        plan = self._plan
        for slab in range(plan.slabs):
            for at in range(0, len(plan.rows), BLOCK_ROWS):
                yield plan.rows[at : at + BLOCK_ROWS] + slab * plan.slab_rows
