"""Makes the files of a column seekable, with what that takes kept in the cache.

Text gets an index of where its rows end. Compressed parts are decoded, and those in Fortran order
are transposed. A plain matrix needs nothing.
"""

from __future__ import annotations

import json
import os
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal import _core
from rowdeal._engine import counting, rewriting
from rowdeal._engine.budget import SCAN_BYTES, Budget
from rowdeal._engine.cutting import cut_pieces
from rowdeal._engine.retries import adapting
from rowdeal._engine.runner import Runner, Step
from rowdeal._inputs.files import real_paths
from rowdeal._inputs.stamps import Stamps
from rowdeal._output.destination import Destination
from rowdeal._report import Report
from rowdeal._tasks import decoding_threads, stored_bytes

if TYPE_CHECKING:
    from pathlib import Path

    from rowdeal._cache import Cache
    from rowdeal._inputs.columns import Column, Part
    from rowdeal._tasks import Piece

_VERSION = 2
_RUNS = "runs.json"
# Enough for threads to share the indexing of one file, without a mapping for every few megabytes.
_TEXT_PIECES = 16


class Files:
    """The files of one column. A pickle holds their paths, and maps them again when it is read."""

    def __init__(self, column: Column, cache: Cache, runner: Runner | None = None) -> None:
        paths = real_paths([part.file.path for part in column.parts])
        self.column = column.with_files(
            part.file._replace(path=path) for part, path in zip(column.parts, paths, strict=True)
        )
        self.format = column.format
        self.cache, self._stamps = cache, Stamps(paths)
        self.part_rows, self.bytes = [part.rows or 0 for part in column.parts], 0
        self._reader: _core.Reader | None = self._open(runner or _quiet_runner())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None}

    @property
    def rows(self) -> int:
        return sum(self.part_rows)

    def reader(self) -> _core.Reader:
        if self._reader is None:
            self._stamps.check()
            self._reader = self._open(_quiet_runner())
        return self._reader

    def _open(self, runner: Runner) -> _core.Reader:
        parts = self.column.parts
        has_copies = self.format.width != 0 and not all(map(_lies_in_rows, parts))
        if self.format.width is not None and not has_copies:
            return self._map(_runs_in_place(self.column), "")
        sources = [(part.file.path, part.file.codec, part.start) for part in parts]
        return self.cache.fetch(
            ["rows", _VERSION, self.format.spec, self.format.splitting, sources],
            partial(_write, runner, self.column),
            lambda folder: self._map(_read_runs(folder), f"{folder}/"),
            label=f"{'copy' if has_copies else 'index'} of {self.column.name}",
            sources=self._stamps,
            holder=self,
        )

    def _map(self, runs: list[_Run], prefix: str) -> _core.Reader:
        stamps, mapped = dict(self._stamps.fingerprint()), []
        part_rows = [0] * len(self.part_rows)
        for run in runs:
            source = self.column.parts[run.part].file.path
            part_rows[run.part] += run.rows
            mapped.append(
                {
                    "path": os.fsencode(prefix + run.copy if run.copy else source),
                    "start": run.start,
                    "stop": run.stop,
                    "rows": run.rows,
                    "index": run.ends and (os.fsencode(prefix + run.ends), run.first_end),
                    "source": os.fsencode(source),
                    "stamp": stamps[source],
                }
            )
        if self.format.width != 0:  # rows of no bytes have no runs
            self.part_rows = part_rows
        self.bytes = sum(run.stop - run.start for run in runs)
        return _core.Reader(mapped)


class _Run(NamedTuple):
    """Consecutive rows of a part, and the names of the cache's files that serve them."""

    part: int
    rows: int
    start: int
    stop: int
    copy: str | None = None
    ends: str | None = None
    first_end: int = 0


def _quiet_runner() -> Runner:
    return Runner(Budget.of(None, None), Report(quiet=True))


def _lies_in_rows(part: Part) -> bool:
    return part.file.is_plain and not part.column_major


def _runs_in_place(column: Column) -> list[_Run]:
    return [
        _Run(number, part.rows, part.start, part.file.size)
        for number, part in enumerate(column.parts)
        if column.format.width and part.rows and _lies_in_rows(part)
    ]


def _read_runs(folder: Path) -> list[_Run]:
    return [_Run(*run) for run in json.loads((folder / _RUNS).read_bytes())]


def _write(runner: Runner, column: Column, folder: Path) -> None:
    column, runs = adapting(partial(_unpack, runner, folder), [column], runner.budget.memory)
    transposed = rewriting.row_major(runner, _Folder(folder), column)
    for number, (part, now) in enumerate(zip(column.parts, transposed.parts, strict=True)):
        if part.column_major and part.rows:
            name = f"{number}.transposed"
            os.rename(now.file.path, folder / name)
            runs.append(_Run(number, part.rows, 0, now.file.size, name))
    runs = sorted(runs + _runs_in_place(column), key=lambda run: run.part)
    (folder / _RUNS).write_text(json.dumps(runs))


def _unpack(runner: Runner, folder: Path, columns: list[Column]) -> tuple[Column, list[_Run]]:
    """Decodes and indexes. Small parts share their files in the cache."""
    (column,), is_text = columns, columns[0].format.width is None
    for path in folder.iterdir():  # of an earlier attempt
        path.unlink()
    most = max(1, max(_TEXT_PIECES, runner.budget.threads) // len(column.parts))
    numbered = []
    for number, part in enumerate(column.parts):
        part.file.check_window(runner.budget.memory)
        if is_text or (part.file.codec and not part.column_major):
            numbered += [(number, each) for each in cut_pieces(runner.worker, part, column, most)]
    steps, by_task = list[Step](), dict[int, list[_Run]]()

    def step(members: list[tuple[int, Piece]], at: int, is_plain: bool) -> Step:
        pieces = [piece for _, piece in members]
        copy, ends = None if is_plain else f"{at}.rows", f"{at}.ends" if is_text else None

        def done(sizes: list[dict[str, int]]) -> None:
            runs, first, offset = by_task.setdefault(at, []), 0, 0
            for (number, piece), size in zip(members, sizes, strict=True):
                span = (offset, offset + size["bytes"]) if copy else (piece["start"], piece["stop"])
                runs.append(_Run(number, size["rows"], *span, copy, ends, first))
                first, offset = first + size["rows"], offset + size["bytes"]

        task = {
            "task": "unpack",
            "pieces": pieces,
            "format": column.format.splitting,
            "path": copy and os.fsencode(folder / copy),
            "index": ends and os.fsencode(folder / ends),
        }
        window = max(piece["window"] for piece in pieces)
        return Step(task, done, SCAN_BYTES + window, decoding_threads(pieces))

    for is_plain, group in groupby(numbered, lambda each: column.parts[each[0]].file.is_plain):
        alike = list(group)
        for start, stop in counting.task_slices([piece for _, piece in alike]):
            steps.append(step(alike[start:stop], len(steps), is_plain))
    runner.run("indexing", stored_bytes([piece for _, piece in numbered]), steps)
    runs = [run for at in sorted(by_task) for run in by_task[at]]
    for number, own in groupby(runs, lambda run: run.part):
        counting.check_rows(column.parts[number], sum(run.rows for run in own))
    return column, [run for run in runs if run.rows]


class _Folder(Destination):
    """Scratch space in a folder that the caller removes."""

    def __init__(self, path: Path) -> None:
        super().__init__(None)
        self._path = os.fspath(path)

    def scratch(self) -> str:
        return self._path
