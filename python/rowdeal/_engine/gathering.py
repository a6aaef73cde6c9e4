"""Writes the parts of one column, except those that an earlier run of the job has finished."""

from __future__ import annotations

import os
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal import _places
from rowdeal._engine import disk
from rowdeal._engine.plan import Cuts
from rowdeal._engine.runner import Step
from rowdeal._engine.spilling import Spill

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._engine.counting import Measured
    from rowdeal._engine.plan import Plan
    from rowdeal._output.destination import Destination
    from rowdeal._tasks import Order, Task


class Written(NamedTuple):
    stored_bytes: int
    digest: int


class Gathering:
    """`groups` are the slices of the parts that are left to write, each by one task."""

    def __init__(self, destination: Destination, order: Order, index: int, plan: Plan) -> None:
        self.plan = plan
        self._destination, self._journal = destination, destination.journal
        self._order, self._index, self._parts = order, index, plan.target.parts
        self._output_bytes = disk.output_bytes(plan)
        if cuts := self._journal.get(f"cuts {index}"):
            plan.strategy, plan.cuts = "spill", Cuts(*cuts)

        recorded = [self._journal.get(self._key(at)) for at in range(len(self._parts))]
        self._written = {
            at: Written(*each)
            for at, each in enumerate(recorded)
            if each and _has_size(destination.staged(self._parts[at].path), each[0])
        }
        self.groups = [group for cut in plan.cuts.gathers for group in self._left_of(*cut)]
        self.bytes_left = sum(self._bytes_of(*group) for group in self.groups)
        self._unfinished = dict(self.groups)

        self.spill: Spill | None = None
        if plan.strategy == "spill":
            self._journal.record(f"cuts {index}", plan.cuts)
            # The spill under a part that has gone missing may have been freed.
            is_intact = len(self._written) == sum(map(bool, recorded))
            reuses = is_intact and bool(self.groups)
            self.spill = Spill(destination, order, index, plan, reuses=reuses)

    @property
    def source(self) -> Measured:
        assert self.plan.source, "only row numbers have no source"
        return self.plan.source

    def demand(self) -> disk.Demand:
        output = self._output_bytes * self.bytes_left // max(self.plan.bytes, 1)
        spill = (self.spill.bytes_left(), self.spill.bytes_on_disk()) if self.spill else (0, 0)
        return disk.Demand(output, disk.in_flight(self.plan), *spill)

    def results(self) -> list[Written]:
        return [self._written[at] for at in range(len(self._parts))]

    def steps(self, memory: int) -> Iterator[Step]:
        plan, format = self.plan, self.plan.target.format
        for start, stop in self.groups:
            shape = plan.shape(self._bytes_of(start, stop), memory)
            task = {
                "task": "gather",
                "column": os.fsencode(plan.target.name),
                "format": format.splitting,
                "row_prefix": format.row_prefix,
                "source": self._task_source(start, stop, shape.bucket_bytes),
                "order": self._order,
                "first_position": self._parts[start].first,
                "parts": [self._task_part(at) for at in range(start, stop)],
                "synced_together": plan.budget.spare_files,
                "encoding": shape.encoding,
                "digests": self._destination.is_folder and not self.spill,
                "threads": shape.threads,
                "block_bytes": shape.block_bytes,
                "block_rows": shape.block_rows,
            }
            yield Step(task, partial(self._done, start), shape.memory, shape.cores)

    def _key(self, at: int) -> str:
        return f"part {self._index} {at}"

    def _left_of(self, start: int, stop: int) -> list[tuple[int, int]]:
        parts = groupby(range(start, stop), self._written.__contains__)
        runs = [list(run) for is_written, run in parts if not is_written]
        if runs and self.plan.strategy == "spill":
            return [(start, stop)]  # buckets end only where the planned groups do
        return [(run[0], run[-1] + 1) for run in runs]

    def _bytes_of(self, start: int, stop: int) -> int:
        return round((self._parts[stop - 1].end - self._parts[start].first) * self.plan.row_bytes)

    def _task_source(self, start: int, stop: int, bucket_bytes: int) -> Task:
        if self.spill:
            first, end = self._parts[start].first, self._parts[stop - 1].end
            return self.spill.task_source(first, end, bucket_bytes)
        if self.plan.strategy == "memory":
            return {"kind": "memory", "pieces": self.source.pieces, "rows": self.source.rows}
        if self.plan.strategy == "reads":
            return {
                "kind": "reads",
                "pieces": self.source.pieces,
                "width": self.source.longest,
                "direct_files": self.plan.direct_files,
            }
        return {"kind": "row_numbers"}  # or no rows at all

    def _task_part(self, at: int) -> Task:
        plan, part, width = self.plan, self._parts[at], self.plan.target.format.width
        size = None
        if self.spill:
            size = self.spill.part_bytes[at]
        elif width is not None or plan.strategy == "none":
            size = part.rows * (width or 0)
        elif self._order["kind"] != "take" and part.rows == plan.rows == self.source.rows:
            size = self.source.bytes
        return {
            **self._destination.sink(part.path),
            "header": plan.target.format.header(part.rows),
            "rows": 0 if width == 0 else part.rows,
            "bytes": size,
            "expected_bytes": self._output_bytes * part.rows // max(plan.rows, 1),
        }

    def _done(self, start: int, results: list[Any]) -> Step | None:
        for at, result in enumerate(results, start):
            digest = self.spill.part_digests[at] if self.spill else result["digest"]
            self._written[at] = Written(result["stored_bytes"], digest)
            self._journal.record(self._key(at), self._written[at])
        del self._unfinished[start]
        if self.spill and self._unfinished:
            return self.spill.free_before(self._parts[next(iter(self._unfinished))].first)
        if self.spill:
            self.spill.remove()
        return None


def _has_size(path: str, size: int) -> bool:
    return _places.is_file(path) and _places.stat(path).st_size == size
