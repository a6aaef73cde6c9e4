"""A Parquet or Arrow column, whose rows come as a `pyarrow.Table`."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from rowdeal import _core
from rowdeal._extras import import_extra
from rowdeal._reading.columns import Column, Memory, Rows
from rowdeal._report import describe

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._formats import Table
    from rowdeal._reading.copies import Files


class FileTable(Column):
    """Rows have the types that pyarrow gives their file."""

    files: Files

    def __init__(self, files: Files, format: Table) -> None:
        import_extra("pyarrow", "arrow")
        self.files, self.rows, self.description = files, files.rows, describe(files.column)
        self.row_bytes = files.bytes // max(files.rows, 1)
        self._format = format

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_exporting"}

    @cached_property
    def _exporting(self) -> tuple[Any, Any, _core.TableExporter]:
        """pyarrow, a table without rows, and what makes its like."""
        arrow, template = import_extra("pyarrow", "arrow"), self._format.template
        file = arrow.BufferReader(template["empty"])
        if self._format.spec == "arrow":
            empty = import_extra("pyarrow.ipc", "arrow").open_stream(file).read_all()
        else:
            parquet = import_extra("pyarrow.parquet", "arrow")
            empty = parquet.ParquetFile(file).read(use_threads=False)
        seen = empty.schema.serialize().to_pybytes()
        return arrow, empty, _core.TableExporter(template, seen, self.files.column.name)

    def read(self, rows: Rows) -> Any:
        arrow, empty, exporter = self._exporting
        arrays, schema = self.files.reader().table(rows, exporter), empty.schema
        batches = [arrow.record_batch(_Exported(schema, array)) for array in arrays]
        return arrow.Table.from_batches(batches, schema) if batches else empty

    def read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Any]:
        table = self.read(rows)
        return [table[start:stop] for start, stop in pairwise(bounds)]

    def read_as_bytes(self, rows: Rows) -> list[bytes]:
        return self.files.reader().texts(rows, 0)


class _Exported:
    """A batch for pyarrow to take over."""

    def __init__(self, schema: Any, array: object) -> None:
        self._capsules = schema.__arrow_c_schema__(), array

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._capsules
