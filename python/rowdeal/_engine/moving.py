"""Carries out the plans of a job: first the columns in memory, then those that need the disk."""

from __future__ import annotations

import os
from bisect import bisect_left
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal._engine import counting
from rowdeal._engine.budget import SCAN_BYTES
from rowdeal._engine.disk import FREES_PER_COLUMN, output_bytes
from rowdeal._engine.plan import Cuts
from rowdeal._engine.runner import Step
from rowdeal._engine.tasks import stored_bytes

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from rowdeal._engine.plan import Plan
    from rowdeal._engine.runner import Runner
    from rowdeal._engine.tasks import Order, Task
    from rowdeal._output.destination import Destination


class Written(NamedTuple):
    stored_bytes: int
    digest: int


class Mover:
    def __init__(self, runner: Runner, destination: Destination, order: Order) -> None:
        self.runner, self.destination, self.order = runner, destination, order
        self.journal = destination.journal
        self.digests = destination.is_folder

    def move(self, plans: list[Plan], before_scatter: Callable[[], None]) -> list[list[Written]]:
        """Returns what was written for each part of each column."""
        columns = [_Column(self, index, plan) for index, plan in enumerate(plans)]
        left = [column for column in columns if column.gathers]
        for column in columns:
            if not column.gathers and column.plan.source:
                self.runner.worker.release(column.plan.source.pieces)
        self._move_through_memory([c for c in left if c.plan.strategy == "memory"])
        self._gather([c for c in left if c.plan.strategy in ("reads", "none")])
        if spilled := [c for c in left if c.plan.strategy == "spill"]:
            before_scatter()
            steps = [step for column in spilled for step in column.scatter_steps()]
            total = sum(stored_bytes(step.task["pieces"]) for step in steps)
            self.runner.run("scattering", total, steps)
            self._gather(spilled)
        return [[Written(*each) for each in column.written] for column in columns]

    def _move_through_memory(self, columns: list[_Column]) -> None:
        """In waves that fit together. The first has all that counting kept."""
        budget = self.runner.budget
        columns.sort(key=lambda column: not column.source.is_kept)
        while columns:
            wave, taken, buffers = list[_Column](), 0, 0
            for column in columns:
                buffers = max(buffers, column.plan.least_memory, SCAN_BYTES + column.source.window)
                size = column.source.footprint(budget.threads)
                if wave and not column.source.is_kept and taken + size > budget.for_rows(buffers):
                    break
                wave.append(column)
                taken += size
            if missing := [column.source for column in wave if not column.source.is_kept]:
                counting.load(self.runner, missing, taken)
            self._gather(wave, taken)
            for column in wave:
                self.runner.worker.release(column.source.pieces)
            columns = columns[len(wave) :]

    def _gather(self, columns: list[_Column], taken: int = 0) -> None:
        if columns:
            memory = self.runner.budget.working - taken
            total = sum(column.bytes_of(*parts) for column in columns for parts in column.gathers)
            steps = chain.from_iterable(column.gather_steps(memory) for column in columns)
            self.runner.run("writing", total, steps, taken)


class _Column:
    """One column on its way. It does only what the journal does not have as done."""

    def __init__(self, mover: Mover, index: int, plan: Plan) -> None:
        self.mover, self.index, self.plan = mover, index, plan
        self.journal, self.parts = mover.journal, plan.target.parts
        if cuts := self.journal.get(f"cuts {index}"):
            if plan.source and plan.source.is_kept:
                mover.runner.worker.release(plan.source.pieces)
            plan.strategy, plan.cuts = "spill", Cuts(*cuts)
        self.written: list[Any] = [self._earlier(at) for at in range(len(self.parts))]
        self.gathers = [(a, b) for a, b in plan.cuts.gathers if None in self.written[a:b]]
        self.spill: dict[int, Task] = {}
        # What scatter learnt of each part. Its digests are of the rows as they were first read.
        self.part_bytes = [0] * len(self.parts)
        self.part_digests = [0] * len(self.parts)
        self.freed_buckets = 0

    @property
    def source(self) -> counting.Measured:
        assert self.plan.source, "only row numbers have no source"
        return self.plan.source

    def bytes_of(self, start: int, stop: int) -> int:
        return round((self.parts[stop - 1].end - self.parts[start].first) * self.plan.row_bytes)

    def _earlier(self, at: int) -> Any:
        written = self.journal.get(f"part {self.index} {at}")
        path = self.mover.destination.staged(self.parts[at].path)
        return written if written and _has_size(path, written[0]) else None

    def scatter_steps(self) -> Iterator[Step]:
        plan, source = self.plan, self.source
        self.journal.record(f"cuts {self.index}", plan.cuts)
        row_bounds = source.row_bounds
        part_bounds = [self.parts[0].first, *(part.end for part in self.parts)]
        for start, stop in plan.cuts.scatters:
            path = self.mover.destination.scratch_file(f"spill-{self.index}-{start}")
            key = f"scatter {self.index} {start}"
            if (result := self.journal.get(key)) and os.path.exists(path):
                self._scattered(start, path, None, result)
                continue
            size = plan.spill_bytes * sum(source.piece_bytes[start:stop]) // source.bytes
            run_bytes, memory = plan.scatter_memory(size)
            task = {
                "task": "scatter",
                "pieces": source.pieces[start:stop],
                "row_bounds": row_bounds[start : stop + 1],
                "format": source.format.splitting,
                "longest": source.longest,
                "order": self.mover.order,
                "bucket_bounds": plan.cuts.buckets,
                "part_bounds": part_bounds,
                "digests": self.mover.digests,
                "spill": os.fsencode(path),
                "run_bytes": run_bytes,
                "expected_bytes": size,
            }
            yield Step(task, partial(self._scattered, start, path, key), memory)

    def _scattered(self, start: int, path: str, key: str | None, result: Any) -> None:
        self.spill[start] = {"path": os.fsencode(path), "indexes": result["indexes"]}
        for at, tally in enumerate(result["tallies"]):
            self.part_bytes[at] += tally["bytes"]
            self.part_digests[at] = (self.part_digests[at] + tally["digest"]) % (1 << 64)
        if key:
            self.journal.record(key, result)

    def gather_steps(self, memory: int) -> Iterator[Step]:
        plan, format = self.plan, self.plan.target.format
        for start, stop in self.gathers:
            shape = plan.shape(self.bytes_of(start, stop), memory)
            task = {
                "task": "gather",
                "column": os.fsencode(plan.target.name),
                "format": format.splitting,
                "row_prefix": format.row_prefix,
                "source": self._gather_source(start, stop, shape.bucket_bytes),
                "order": self.mover.order,
                "first_position": self.parts[start].first,
                "parts": [self._part(at) for at in range(start, stop)],
                "encoding": shape.encoding,
                "digests": self.mover.digests and plan.strategy != "spill",
                "threads": shape.threads,
                "block_bytes": shape.block_bytes,
                "block_rows": shape.block_rows,
            }
            yield Step(task, partial(self._gathered, start), shape.memory, shape.cores)

    def _gather_source(self, start: int, stop: int, bucket_bytes: int) -> Task:
        strategy = self.plan.strategy
        if strategy == "none":
            return {"kind": "row_numbers"}  # or no rows at all
        if strategy == "memory":
            return {"kind": "memory", "pieces": self.source.pieces, "rows": self.source.rows}
        if strategy == "reads":
            return {
                "kind": "reads",
                "pieces": self.source.pieces,
                "width": self.source.longest,
                "direct_files": self.plan.direct_files,
            }
        first, last = (
            self._bucket_at(self.parts[start].first),
            self._bucket_at(self.parts[stop - 1].end),
        )
        return {
            "kind": "spill",
            "files": list(self.spill.values()),
            "first_bucket": first,
            "bucket_bounds": self.plan.cuts.buckets[first : last + 1],
            "bucket_bytes": bucket_bytes,
            "longest": self.source.longest,
            "scratch": os.fsencode(self.mover.destination.scratch()),
        }

    def _bucket_at(self, position: int) -> int:
        return bisect_left(self.plan.cuts.buckets, position)

    def _part(self, at: int) -> Task:
        plan, part, width = self.plan, self.parts[at], self.plan.target.format.width
        size = None
        if plan.strategy == "spill":
            size = self.part_bytes[at]
        elif width is not None or plan.strategy == "none":
            size = part.rows * (width or 0)
        elif part.rows == self.source.rows and self.mover.order["kind"] != "take":
            size = self.source.bytes
        return {
            **self.mover.destination.sink(part.path),
            "header": plan.target.format.header(part.rows),
            "rows": 0 if width == 0 else part.rows,
            "bytes": size,
            "expected_bytes": output_bytes(plan) * part.rows // max(plan.rows, 1),
        }

    def _gathered(self, start: int, results: list[Any]) -> Step | None:
        is_spilled = self.plan.strategy == "spill"
        for at, result in enumerate(results, start):
            digest = self.part_digests[at] if is_spilled else result["digest"]
            self.written[at] = result["stored_bytes"], digest
            self.journal.record(f"part {self.index} {at}", self.written[at])
        return self._free_spill() if is_spilled else None

    def _free_spill(self) -> Step | None:
        """Frees the spill behind the leading parts that are done."""
        if None not in self.written:
            self.journal.commit()
            for file in self.spill.values():
                os.unlink(file["path"])
            return None
        start = next(a for a, b in self.plan.cuts.gathers if None in self.written[a:b])
        buckets = self._bucket_at(self.parts[start].first)
        if (buckets - self.freed_buckets) * FREES_PER_COLUMN < len(self.plan.cuts.buckets):
            return None
        self.journal.commit()
        self.freed_buckets = buckets
        task = {"task": "free", "files": list(self.spill.values()), "buckets": buckets}
        return Step(task, lambda _: None, threads=0)


def _has_size(path: str, size: int) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) == size
