"""A Parquet or Arrow column, whose rows come as a `pyarrow.Table`."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from rowdeal._extras import import_extra
from rowdeal._reading.columns import Column, Memory, Rows
from rowdeal._report import describe

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._formats import Table
    from rowdeal._reading.copies import Files

_ONE_GROUP = 1 << 30


class FileTable(Column):
    """Rows reach pyarrow as a small file like their own, so they have the types that it gives."""

    files: Files

    def __init__(self, files: Files, format: Table) -> None:
        import_extra("pyarrow", "arrow")
        self.files, self.rows, self.description = files, files.rows, describe(files.column)
        self.row_bytes = files.bytes // max(files.rows, 1)
        self._settings = {
            "template": format.template,
            "compression": "none",
            "level": 0,
            "group_bytes": _ONE_GROUP,
            "threads": 0,
        }
        if format.spec == "arrow":
            self._settings["template"] = {**format.template, "container": "arrow_stream"}

    def read(self, rows: Rows) -> Any:
        data = self.files.reader().table(rows, self._settings, self.files.column.name)
        file = import_extra("pyarrow", "arrow").BufferReader(data)
        if self.files.format.spec == "arrow":
            return import_extra("pyarrow.ipc", "arrow").open_stream(file).read_all()
        return import_extra("pyarrow.parquet", "arrow").ParquetFile(file).read(use_threads=False)

    def read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Any]:
        table = self.read(rows)
        return [table[start:stop] for start, stop in pairwise(bounds)]

    def read_as_bytes(self, rows: Rows) -> list[bytes]:
        return self.files.reader().texts(rows, 0)
