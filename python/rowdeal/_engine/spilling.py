"""The spill of one column: scattered once, read by gather tasks, and freed behind them."""

from __future__ import annotations

import os
from bisect import bisect_left
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from rowdeal import _places
from rowdeal._engine.disk import FREES_PER_COLUMN
from rowdeal._engine.runner import Step
from rowdeal._tasks import decoding_threads

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._engine.plan import Plan
    from rowdeal._output.destination import Destination
    from rowdeal._tasks import Order, Task


class Spill:
    """One file for each scatter task. Those of an earlier run are kept only if it `reuses` them."""

    def __init__(
        self, destination: Destination, order: Order, index: int, plan: Plan, *, reuses: bool
    ) -> None:
        assert plan.source, "row numbers never spill"
        self._destination, self._journal = destination, destination.journal
        self._order, self._index, self._plan, self._source = order, index, plan, plan.source
        self._files: dict[int, Task] = {}
        self._freed_buckets = 0
        # What scatter learnt of each part. Its digests are of the rows as they were first read.
        self.part_bytes = [0] * len(plan.target.parts)
        self.part_digests = [0] * len(plan.target.parts)
        if self._journal.is_resumed:
            self._take_over(reuses)

    def _take_over(self, reuses: bool) -> None:
        for start, _ in self._plan.cuts.scatters:
            result = self._journal.get(self._name(start))
            if result and reuses and _places.is_file(self._path(start)):
                self._add(start, result)
                continue
            _places.remove([self._path(start)])
            if result:
                self._journal.record(self._name(start), None)
        # A new file may be laid out differently, so it must never meet the old file's record.
        self._journal.commit()

    def bytes_left(self) -> int:
        return sum(self._expected_bytes(*pieces) for pieces in self._slices_left())

    def bytes_on_disk(self) -> int:
        paths = filterfalse(_places.is_url, map(self._path, self._files))
        return sum(512 * os.stat(path).st_blocks for path in paths)

    def steps(self) -> Iterator[Step]:
        plan, source, parts = self._plan, self._source, self._plan.target.parts
        row_bounds, part_bounds = source.row_bounds, [parts[0].first, *(part.end for part in parts)]
        for start, stop in self._slices_left():
            pieces, size = source.pieces[start:stop], self._expected_bytes(start, stop)
            run_bytes, memory = plan.scatter_memory(size)
            task = {
                "task": "scatter",
                "pieces": pieces,
                "row_bounds": row_bounds[start : stop + 1],
                "format": source.format.splitting,
                "longest": source.longest,
                "order": self._order,
                "bucket_bounds": plan.cuts.buckets,
                "part_bounds": part_bounds,
                "digests": self._destination.is_folder,
                "spill": os.fsencode(self._path(start)),
                "run_bytes": run_bytes,
                "expected_bytes": size,
            }
            yield Step(task, partial(self._done, start), memory, decoding_threads(pieces))

    def task_source(self, first: int, end: int, bucket_bytes: int) -> Task:
        """Where a gather task finds the rows for the positions from `first` to `end`."""
        start, stop = self._bucket_at(first), self._bucket_at(end)
        return {
            "kind": "spill",
            "files": list(self._files.values()),
            "first_bucket": start,
            "bucket_bounds": self._plan.cuts.buckets[start : stop + 1],
            "bucket_bytes": bucket_bytes,
            "longest": self._source.longest,
            "scratch": os.fsencode(self._destination.scratch()),
        }

    def free_before(self, position: int) -> Step | None:
        """Frees the rows before `position`, whose parts are done, once that is worth a task."""
        buckets = self._bucket_at(position)
        is_due = (buckets - self._freed_buckets) * FREES_PER_COLUMN >= len(self._plan.cuts.buckets)
        if not (is_due and self._plan.frees_spill):
            return None
        self._journal.commit()
        self._freed_buckets = buckets
        task = {"task": "free", "files": list(self._files.values()), "buckets": buckets}
        return Step(task, lambda _: None, threads=0)

    def remove(self) -> None:
        self._journal.commit()
        _places.remove([self._path(start) for start in self._files])

    def _name(self, start: int) -> str:
        return f"spill-{self._index}-{start}"

    def _path(self, start: int) -> str:
        return self._destination.scratch_file(self._name(start))

    def _slices_left(self) -> list[tuple[int, int]]:
        return [(a, b) for a, b in self._plan.cuts.scatters if a not in self._files]

    def _expected_bytes(self, start: int, stop: int) -> int:
        source = self._source
        return self._plan.spill_bytes * sum(source.piece_bytes[start:stop]) // source.bytes

    def _bucket_at(self, position: int) -> int:
        return bisect_left(self._plan.cuts.buckets, position)

    def _done(self, start: int, result: Any) -> None:
        self._add(start, result)
        self._journal.record(self._name(start), result)

    def _add(self, start: int, result: Any) -> None:
        self._files[start] = {"path": os.fsencode(self._path(start)), "indexes": result["indexes"]}
        for at, tally in enumerate(result["tallies"]):
            self.part_bytes[at] += tally["bytes"]
            self.part_digests[at] = (self.part_digests[at] + tally["digest"]) % (1 << 64)
