"""What a dataset holds, whatever its files' names, compression and parts.

`Dataset.fingerprint` samples rows, so it can miss two that changed places, or one that was blanked.
These digests cover every row, and are the same for an array and for its file.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rowdeal import _core
from rowdeal._engine import counting, rewriting
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.digesting import digest_moved, digest_text
from rowdeal._engine.source import Input
from rowdeal._jobs.options import JobOptions, checked_tmp_dir, input_options, runner_of
from rowdeal._numbers import MiB
from rowdeal._output.destination import Destination
from rowdeal._reading.columns import Rows, as_bytes, each_as_bytes
from rowdeal._reading.dataset import backing
from rowdeal._reading.tables import FileTable

if TYPE_CHECKING:
    from rowdeal import Dataset
    from rowdeal._engine.counting import Measured
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.discovery import Source
    from rowdeal._reading.columns import Column as DatasetColumn
    from rowdeal._reading.copies import Files
    from rowdeal._tasks import Order

UNCHANGED: Order = {"kind": "identity"}

_BLOCK_BYTES = 4 * MiB
_MOST_BLOCK_ROWS = 1 << 14


class Content(NamedTuple):
    rows: int
    digests: frozenset[str]  # of its columns


def of_dataset(data: Dataset) -> Content:
    behind, digests = backing(data), set[str]()
    streamed = {} if behind.views else files_of(data)
    if streamed:
        with Destination(None) as scratch:
            columns = [each.column for each in streamed.values()]
            digests |= _of_columns(runner_of({}), scratch, columns).digests
    for name in behind.columns.keys() - streamed.keys():
        column, total = behind.columns[name], 0
        step = min(_BLOCK_BYTES // (column.row_bytes + 1) + 1, _MOST_BLOCK_ROWS)
        for start in range(0, len(data), step):
            rows = np.arange(start, min(start + step, len(data)))
            total += _digest(start, column, behind.stored(rows))
        digests.add(digest_text(total))
    return Content(len(data), frozenset(digests))


def of_input(source: Input, options: JobOptions) -> Content:
    """Reads the files through, in bounded memory and leaving nothing in the cache."""
    runner, scratch = runner_of(options), Destination(checked_tmp_dir(options.get("tmp_dir")))
    with scratch, runner.started(scratch), source.explaining_errors():
        content = _of_columns(runner, scratch, source.open(runner, scratch))
    source.stamps.check()
    return content


def of_moved(runner: Runner, columns: list[Measured], order: Order, rows: int) -> Content:
    tallies = digest_moved(runner, columns, order, [0, rows])
    return Content(rows, frozenset(whole.digest for (whole,) in tallies))


def file_input(src: Source, options: JobOptions, command: str) -> Input:
    source = Input(src, input_options(options, JobOptions), command)
    if source.has_pipes or source.has_urls or "-" in source.paths:
        raise ValueError("a container's data must be in local files, not in a pipe or at a URL")
    return source


def files_of(data: Dataset) -> dict[str, Files]:
    """Of the columns that lie in files."""
    return {name: each.files for name, each in backing(data).columns.items() if each.files}


def _of_columns(runner: Runner, scratch: Destination, columns: list[Column]) -> Content:
    readable = [rewriting.row_major(runner, scratch, column) for column in columns]
    measured = counting.measure(runner, readable, scratch.journal, keep_beside=None)
    return of_moved(runner, measured, UNCHANGED, aligned_rows(measured))


def _digest(first_position: int, column: DatasetColumn, rows: Rows) -> int:
    """Of the rows' bytes as they would stand in a file."""
    values = None if isinstance(column, FileTable) else column.read(rows)
    if isinstance(values, np.ndarray):
        ends = np.arange(1, len(values) + 1) * (values.nbytes // len(values))
        data = as_bytes(values).data
        return _core.digest_rows(first_position, data, ends.data) if values.nbytes else 0
    end = b"" if values is None else b"\n"
    texts = column.read_as_bytes(rows) if values is None else each_as_bytes(values)
    ends = np.cumsum([len(text) + len(end) for text in texts], dtype=np.int64)
    return _core.digest_rows(first_position, end.join([*texts, b""]), ends.data)
