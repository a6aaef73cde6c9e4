"""Makes the files of a column seekable, with what that takes kept in the cache.

Text gets an index of where its rows end. Compressed parts are decoded, and those in Fortran order
are transposed. A plain matrix needs nothing.
"""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from rowdeal import _core
from rowdeal._engine import counting, rewriting
from rowdeal._engine.budget import SCAN_BYTES, Budget
from rowdeal._engine.runner import Runner, Step
from rowdeal._engine.windows import widening
from rowdeal._inputs.stamps import Stamps
from rowdeal._output.destination import Destination
from rowdeal._report import Report
from rowdeal._tasks import stored_bytes

if TYPE_CHECKING:
    from pathlib import Path

    from rowdeal._cache import Cache
    from rowdeal._inputs.columns import Column
    from rowdeal._tasks import Piece

_VERSION = 1
_END_BYTES = 8
# Enough for threads to share the indexing of one file, without a mapping for every few megabytes.
_TEXT_PIECES = 16


class Files:
    """The files of one column. A pickle holds their paths, and maps them again when it is read."""

    def __init__(self, column: Column, cache: Cache, runner: Runner | None = None) -> None:
        parts = tuple(
            part._replace(file=part.file._replace(path=os.path.realpath(part.file.path)))
            for part in column.parts
        )
        self.column, self.format = column._replace(parts=parts), column.format
        self.cache, self._stamps = cache, Stamps(part.file.path for part in parts)
        self.part_rows, self.bytes = [part.rows or 0 for part in parts], 0
        self._reader: _core.Reader | None = None
        self.reader(runner)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None}

    @property
    def rows(self) -> int:
        return sum(self.part_rows)

    def reader(self, runner: Runner | None = None) -> _core.Reader:
        if self._reader is None:
            self._stamps.check()
            self._reader = self._open(runner or Runner(Budget.of(None, None), Report(quiet=True)))
        return self._reader

    def _open(self, runner: Runner) -> _core.Reader:
        parts, is_text = self.column.parts, self.format.width is None
        most = max(1, _TEXT_PIECES // len(parts)) if is_text else 1
        pieces = [
            (number, piece)
            for number, part in enumerate(parts)
            for piece in counting.cut_pieces(runner.worker, part, self.column, most)
        ]
        has_copies = any(self._is_copied(number) for number, _ in pieces)
        if not is_text and not has_copies:
            return self._map(pieces, "")
        ranges = [(number, piece["codec"], piece["start"]) for number, piece in pieces]
        paths = [part.file.path for part in parts]
        return self.cache.fetch(
            ["rows", _VERSION, self.format.spec, self.format.splitting, paths, ranges],
            partial(self._write, runner, pieces),
            partial(self._map, pieces),
            label=f"{'copy' if has_copies else 'index'} of {self.column.name}",
            sources=self._stamps,
            holder=self,
        )

    def _is_copied(self, number: int) -> bool:
        part = self.column.parts[number]
        return not part.file.is_plain or part.column_major

    def _places(self, folder: Path | str, at: int, number: int) -> dict[str, bytes | None]:
        """Where the cache has the rows and the index of a piece, as far as it needs them."""
        return {
            "path": os.fsencode(f"{folder}/{at}.rows") if self._is_copied(number) else None,
            "index": os.fsencode(f"{folder}/{at}.ends") if self.format.width is None else None,
        }

    def _write(self, runner: Runner, pieces: list[tuple[int, Piece]], folder: Path) -> None:
        def unpack(columns: list[Column]) -> Column:
            (column,), steps = columns, []
            for at, (number, piece) in enumerate(pieces):
                part, places = column.parts[number], self._places(folder, at, number)
                part.file.check_window(runner.budget.memory)
                if not part.column_major and any(places.values()):
                    task = {"task": "unpack", "format": self.format.splitting, **places}
                    task["piece"] = {**piece, "window": part.file.window}
                    steps.append(Step(task, lambda _: None, SCAN_BYTES + part.file.window))
            runner.run("indexing", stored_bytes([step.task["piece"] for step in steps]), steps)
            return column

        column = widening(unpack, [self.column], runner.budget.memory)
        transposed = rewriting.row_major(runner, _Folder(folder), column)
        for at, (part, now) in enumerate(zip(column.parts, transposed.parts, strict=True)):
            if part.column_major:
                os.rename(now.file.path, folder / f"{at}.rows")
            elif part.file.codec and self.format.width:
                counting.check_rows(
                    part, (folder / f"{at}.rows").stat().st_size // self.format.width
                )

    def _map(self, pieces: list[tuple[int, Piece]], folder: Path | str) -> _core.Reader:
        stamps, runs = dict(self._stamps.fingerprint()), list[dict[str, Any]]()
        part_rows = [0] * len(self.part_rows)
        for at, (number, piece) in enumerate(pieces):
            places = self._places(folder, at, number)
            path, index = places["path"], places["index"]
            start, stop = (0, os.path.getsize(path)) if path else (piece["start"], piece["stop"])
            width = self.format.width or 1
            rows = os.path.getsize(index) // _END_BYTES if index else (stop - start) // width
            part_rows[number] += rows
            run = {"path": path or piece["path"], "start": start, "stop": stop, "rows": rows}
            stamp = stamps[self.column.parts[number].file.path]
            if rows:
                runs.append({**run, "index": index, "source": piece["path"], "stamp": stamp})
        if pieces:  # rows of no bytes have none
            self.part_rows = part_rows
        self.bytes = sum(run["stop"] - run["start"] for run in runs)
        return _core.Reader(runs)


class _Folder(Destination):
    """Scratch space in a folder that the caller removes."""

    def __init__(self, path: Path) -> None:
        super().__init__(None)
        self._path = os.fspath(path)

    def scratch(self) -> str:
        return self._path
