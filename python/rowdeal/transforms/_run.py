"""One call: takes a source through its steps, by way of the cache, into memory or a file."""

from __future__ import annotations

import errno
import os
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from rowdeal._cache import Cache
from rowdeal._engine.budget import Budget
from rowdeal._inputs.stamps import Stamps
from rowdeal._output import durable
from rowdeal._output.staging import Staging
from rowdeal._places import is_url
from rowdeal.transforms import _entries, _writing
from rowdeal.transforms._gather import READ_AROUND, Gather
from rowdeal.transforms._plan import Plan
from rowdeal.transforms._source import Source, map_npy

if TYPE_CHECKING:
    import pathlib
    from collections.abc import Sequence

    from rowdeal.transforms._base import Step
    from rowdeal.transforms._boxes import Array
    from rowdeal.transforms._source import Path

_RESULT = "result.npy"


class Run:
    def __init__(
        self, out: Path | None, *, overwrite: bool, memory: int | None, threads: int | None
    ) -> None:
        self._out = None if out is None else os.fspath(out)
        self._overwrite, self._memory, self._threads = overwrite, memory, threads
        self._staging: Staging | None = None
        self._scratch_numbers = count()
        self._digest: str | None = None
        # MPI puts its own version of the first step's plan here.
        self.first_plan: Plan | None = None

    @cached_property
    def _budget(self) -> Budget:
        return Budget.of(self._memory, self._threads)

    def finish(self, steps: Sequence[Step], source: Source) -> Array:
        self._source = source
        if self._out is None:
            result = self._evaluated(self._plan(steps)).array
            source.stamps.check()
            return result
        with self._staged(self._out) as self._staging:
            self._staging.open(str, resumable=False)
            self._staging.prepare([_RESULT])
            path = self._staging.staged(_RESULT)
            self._write(self._plan(steps), path)
            durable.sync_folder(path)
            source.stamps.check()
            self._staging.publish({})
        return map_npy(self._out, "r")

    def _plan(self, steps: Sequence[Step]) -> Plan:
        """The result of `steps`. Only the last is left to compute, unless the cache has it."""
        step = steps[-1]
        parameters = [each.parameters() for each in steps] if step.cache else [None]
        if None in parameters:
            return self._uncached_plan(steps)
        if self._source.path is None:
            self._digest = self._digest or self._source.digest(self._threads)
        names = [type(each).__name__ for each in steps]
        recipe = list(zip(names, [each.version for each in steps], parameters, strict=True))

        def write(folder: pathlib.Path) -> None:
            if self._source.path is not None:
                # A write through a memmap moves the file's times only if its page was clean.
                durable.sync_folder(self._source.path)
            self._write(self._uncached_plan(steps), _entries.file(folder, 0, step.compress))

        (array,) = Cache(step.cache_dir).fetch(
            [_entries.FORMAT, self._digest, recipe, step.compress],
            write,
            lambda folder: _entries.read(folder, self._scratch_file if self._staging else None),
            label=" | ".join(names),
            sources=self._source.stamps,
            refresh=step.cache == 2,
        )
        return Plan(Source(array))

    def _uncached_plan(self, steps: Sequence[Step]) -> Plan:
        *earlier, step = steps
        if earlier:
            return step.plan(self._evaluated(self._plan(earlier)))
        return self.first_plan or step.plan(self._source)

    def _evaluated(self, plan: Plan) -> Source:
        if type(plan) is Plan:
            return plan.source
        if not self._staging:
            return Source(plan.compute(self._threads))
        path = self._scratch_file()
        self._write(plan, path)
        return Source(path)

    def _write(self, plan: Plan, path: str) -> None:
        source = plan.source
        if self._staging and isinstance(plan, Gather) and self._suits_the_engine(plan):
            from rowdeal.transforms import _engine

            source = source if source.path else self._copy(source)
            plain = path if path.endswith(".npy") else self._scratch_file()
            _engine.gather(plan, source.path or "", plain, self._budget)
            if plain != path:
                self._write(Plan(Source(plain)), path)
        else:
            _writing.write(plan, path, self._budget)
        if source.path and source is not self._source:
            os.unlink(source.path)

    def _suits_the_engine(self, plan: Gather) -> bool:
        source, budget = plan.source, self._budget
        if source.memmap is None or 0 in plan.shape or not 0 < plan.width <= budget.longest_row:
            return False
        slab_bytes = plan.slab_rows * plan.width
        is_too_large = slab_bytes > budget.memory // 2
        if source.path:
            return is_too_large or plan.slabs == 1
        # A memmap may differ from its file. Copying it pays if most of it would be read anyway.
        return is_too_large and plan.rereads_over > 0 and len(plan.rows) * READ_AROUND > slab_bytes

    def _copy(self, source: Source) -> Source:
        path = self._scratch_file()
        _writing.write(Plan(source), path, self._budget)
        return Source(path)

    def _scratch_file(self) -> str:
        assert self._staging, "only a run that streams has scratch space"
        return self._staging.scratch_file(f"step{next(self._scratch_numbers)}.npy")

    def _staged(self, out: str) -> Staging:
        if is_url(out):
            raise ValueError("the result is mapped from a file, so out must be a path, not a URL")
        if not os.path.basename(out) or (os.path.exists(out) and not os.path.isfile(out)):
            raise OSError(errno.EINVAL, "The output must be a plain file", out)
        mapped = None if self._source.memmap is None else self._source.memmap.filename
        inputs = Stamps([os.fspath(mapped)] if mapped and os.path.exists(mapped) else [])
        return Staging(out, is_folder=False, overwrite=self._overwrite, tmp_dir=None, inputs=inputs)
