"""Columns that lie in files."""

from __future__ import annotations

import math
from contextlib import closing, suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal._cache import Cache, CacheDir
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.budget import Budget
from rowdeal._engine.runner import Runner
from rowdeal._engine.source import Input
from rowdeal._formats import Matrix, Table
from rowdeal._inputs import columns as inputs
from rowdeal._inputs.discovery import FoundColumn
from rowdeal._inputs.stored import Stored
from rowdeal._names import PartNames
from rowdeal._output.destination import Destination
from rowdeal._reading.columns import Column, Fixed, Memory, Rows
from rowdeal._reading.copies import Files
from rowdeal._reading.tables import FileTable
from rowdeal._report import Report, describe

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._inputs.discovery import Source
    from rowdeal._inputs.options import InputOptions


def open_columns(
    src: Source, options: InputOptions, cache_dir: CacheDir, budget: Budget, report: Report
) -> dict[str, Column]:
    source = Input(src, options, "rowdeal info")
    if source.has_pipes or "-" in source.paths:
        raise ValueError("a dataset is read many times, which a pipe cannot be; save it to a file")
    if source.has_urls:
        raise ValueError("a dataset is read a row at a time, too slowly for a URL; copy it to disk")
    runner, cache = Runner(budget, report), Cache(cache_dir)
    with suppress(OSError):  # a matrix needs no cache, so it opens without one
        cache.tidy()
    with closing(report), Destination(None) as scratch, source.explaining_errors():
        columns = source.open(runner, scratch)
        report.columns(columns, source.found.skipped)
        opened = [Files(column, cache, runner) for column in columns]
        aligned_rows(opened)
    source.stamps.check()
    return {files.column.name: _column(files) for files in opened}


def mapped_matrix(path: str, start: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Column:
    """An array that starts anywhere in a file."""
    format = Matrix("memmap", dtype, shape[1:], dtype.itemsize * math.prod(shape[1:]))
    part = inputs.Part(Stored(path, path, start + shape[0] * format.width), start, shape[0])
    found = FoundColumn(path, (path,), path, PartNames("", ""), in_parts=False)
    return FileMatrix(Files(inputs.Column(found, format, (part,)), Cache()), format)


def _column(files: Files) -> Column:
    if isinstance(files.format, Matrix):
        is_bfloat = isinstance(files.format.dtype, str) and files.format.dtype == "bfloat16"
        return Bfloat16(files, files.format) if is_bfloat else FileMatrix(files, files.format)
    return FileTable(files, files.format) if isinstance(files.format, Table) else FileText(files)


class FileMatrix(Fixed):
    files: Files

    def __init__(self, files: Files, format: Matrix, dtype: Any = None) -> None:
        super().__init__(files.rows, np.dtype(dtype or format.dtype), format.shape)
        self.files, self._prefix = files, format.row_prefix
        self.description = describe(files.column)

    def copy(self, rows: Rows, outs: list[Memory]) -> None:
        self.files.reader().copy(rows, self._prefix, self.row_bytes, outs)


class Bfloat16(Column):
    """NumPy has no bfloat16, so rows come as float32, which holds each value exactly."""

    def __init__(self, files: Files, format: Matrix) -> None:
        self._bits = FileMatrix(files, format, "<u2")
        self.files, self.rows, self.row_bytes = files, files.rows, 2 * format.width
        self.description = f"{self._bits.description}, as float32"

    def read(self, rows: Rows) -> Any:
        return np.left_shift(self._bits.read(rows), 16, dtype=np.uint32).view(np.float32)


class FileText(Column):
    files: Files

    def __init__(self, files: Files) -> None:
        self.files, self.rows, self.description = files, files.rows, describe(files.column)
        self.row_bytes = files.bytes // max(files.rows, 1) + bytes.__basicsize__

    def read(self, rows: Rows) -> Any:
        return self.files.reader().texts(rows, 1)  # less the terminator

    def read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Any]:
        texts = self.read(rows)
        return [texts[start:stop] for start, stop in pairwise(bounds)]
