"""A copy of the data with rows blanked, written by the engine like any other output."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from rowdeal._core import blank_table_row
from rowdeal._formats import Table
from rowdeal._formats.lines import LONGEST_HEADER
from rowdeal._jobs.job import Job
from rowdeal._jobs.row_list import RowArray
from rowdeal._jobs.take import Take
from rowdeal._names import format_suffix
from rowdeal._places import is_url
from rowdeal.sisa._contents import UNCHANGED, Content, file_input, of_moved

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._core import Worker
    from rowdeal._engine.counting import Measured
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._inputs.stamps import Stamps
    from rowdeal._jobs.job import Result
    from rowdeal._jobs.options import JobOptions
    from rowdeal._output.layout import Cutting
    from rowdeal._shard_rows import Rows
    from rowdeal._tasks import Order

    OnSource = Callable[[Content, Stamps], None]
    OnCopy = Callable[[Content], None]


def write_blanked(
    src: Source, out: Path, options: JobOptions, rows: Rows, on_source: OnSource, on_copy: OnCopy
) -> Result:
    """Both functions are called before any row is written, and may raise to stop the job."""
    if out is None or os.fsdecode(out) == "-":
        raise ValueError("the erased copy needs a file or folder: give -o OUT")
    if any(is_url(os.fsdecode(place)) for place in (out, options.get("tmp_dir") or "")):
        raise ValueError("an audit examines local files, so OUT and tmp_dir cannot be URLs")
    if options.get("row_numbers"):
        raise ValueError("an erased copy keeps every row's number, so row_numbers has no use")
    file_input(src, options, "rowdeal sisa erase CONTAINER")
    job = Job(_Erase(rows, on_source, on_copy), src, out, options)
    job.view = _without_categories
    return job.run()


def _without_categories(column: Column) -> Column:
    """They list the values of forgotten rows too. Only an ordered scale is kept."""
    for each in column.format.template["categories"] if isinstance(column.format, Table) else ():
        if not each["ordered"]:
            each["values"] = []
    return column


class _Erase(Take):
    """Gives each column one more row, a blank one, and takes that for every forgotten row."""

    verb = "Copied"

    def __init__(self, rows: Rows, on_source: OnSource, on_copy: OnCopy) -> None:
        super().__init__(RowArray(rows), is_dropped=True)
        self._on_source, self._on_copy = on_source, on_copy
        self.is_resumable = False  # what is kept for resuming may hold forgotten rows

    def identity(self) -> object:
        return "erase", super().identity()

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        runner, columns = job.runner, job.measured
        self._on_source(of_moved(runner, columns, UNCHANGED, rows), job.input.stamps)
        for index, column in enumerate(columns):
            if column.format.width != 0:
                path = job.destination.scratch_file(f"blank-{index}")
                with open(path, "wb") as file:
                    column.append_row(path, file.write(_blank_row(runner.worker, column)))
        order = {"kind": "blank", "sorted": self._sorted, "blank": rows}
        self._on_copy(of_moved(runner, columns, order, rows))
        return order, job.layout.cut({None: rows}, job.came_in_parts)


def _blank_row(worker: Worker, column: Measured) -> bytes:
    """One that readers of the format count as a row: most skip an empty line of JSONL or CSV."""
    format, splitting = column.format, column.format.splitting
    if isinstance(format, Table):
        return blank_table_row(format.template, column.column.name)
    if format.width is not None:
        return format.row_prefix.ljust(format.width, b"\0")
    if splitting.get("terminator") == 0:
        return b"\0"
    piece = next(p for p, rows in zip(column.pieces, column.piece_rows, strict=True) if rows)
    top = getattr(format, "names", None) or worker.head(piece, min(column.longest, LONGEST_HEADER))
    if splitting["kind"] == "csv":
        separator = bytes([splitting["separator"]])
        unquoted = re.sub(rb'(?<![^%s])(?:"[^"]*")+' % re.escape(separator), b"", top)
        blank = separator * unquoted.partition(b"\n")[0].count(separator) or b'""'
        return blank + (b"\r\n" if splitting["crlf"] else b"\n")
    first, suffix = top.partition(b"\n")[0], format_suffix(column.column.parts[0].file.name)
    if suffix == ".tsv":
        return b"\t" * first.count(b"\t") + b"\n"
    is_json = suffix in (".jsonl", ".ndjson") or re.fullmatch(rb'\s*\{\s*(".*)?\}\s*', first)
    return b"{}\n" if is_json else b"\n"
