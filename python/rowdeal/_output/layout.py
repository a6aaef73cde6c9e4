"""Which files an output consists of, and how each is compressed."""

from __future__ import annotations

import os
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from rowdeal._errors import LayoutError
from rowdeal._formats import Table, Text, binary_kind
from rowdeal._formats.raw import Raw
from rowdeal._formats.tables import SMALLEST_GROUP, spec_by_name
from rowdeal._names import numbered, split_codec
from rowdeal._numbers import at_least, ceil_div, even_bounds
from rowdeal._output.manifest import Split

if TYPE_CHECKING:
    from rowdeal._formats import Format
    from rowdeal._inputs.columns import Column
    from rowdeal._names import PartNames
    from rowdeal._tasks import Encoding

ROWS_PER_SHARD = 1_000_000
MOST_PARTS = 1_000_000
ROW_NUMBERS = "row_numbers.npy"

# The default level and the highest. On prose, libdeflate's 3 is within 5% of the size of `gzip -6`.
_LEVELS = {"gz": (3, 12), "zst": (3, 22)}
_TABLE_LEVELS = {"gz": (3, 9), "zst": (3, 22), "brotli": (3, 11)}


class OutputPart(NamedTuple):
    path: str  # below the output
    first: int  # the position of its first row
    rows: int

    @property
    def end(self) -> int:
        return self.first + self.rows


class Target(NamedTuple):
    """One column of the output."""

    name: str
    format: Format
    encoding: Encoding | None
    parts: list[OutputPart]


class Cutting(NamedTuple):
    """How positions are cut into splits and parts, the same for every column."""

    first: int
    splits: list[Split]
    in_parts: bool

    @property
    def rows(self) -> int:
        return sum(sum(split.part_rows) for split in self.splits)


class Layout:
    """The user's choices of sharding and compression."""

    def __init__(
        self,
        rows_per_shard: int | None,
        shards: int | None,
        compress: str | None,
        level: int | None,
    ) -> None:
        if rows_per_shard is not None and shards is not None:
            raise ValueError("give --rows-per-shard or --shards, not both")
        if compress not in (None, "none", *_LEVELS):
            raise ValueError(f"compress must be gz, zst or none, not {compress!r}")
        self.is_sharded = rows_per_shard is not None or shards is not None
        rows = ROWS_PER_SHARD if rows_per_shard is None else rows_per_shard
        self.rows_per_shard = at_least(1, "rows per shard", rows)
        self.shards = None if shards is None else at_least(1, "shards", shards)
        self.compress = compress
        self.level = None if level is None else at_least(1, "level", level)

    def cut(self, sizes: dict[str | None, int], came_in_parts: bool) -> Cutting:
        """`sizes` gives the rows of each split."""
        if not (self.is_sharded or came_in_parts):
            return Cutting(0, [Split(name, [rows]) for name, rows in sizes.items()], False)
        return Cutting(
            0, [Split(name, self._part_rows(rows)) for name, rows in sizes.items()], True
        )

    def _part_rows(self, rows: int) -> list[int]:
        count = self.shards or max(1, ceil_div(rows, self.rows_per_shard))
        if count > MOST_PARTS:
            raise ValueError(f"that makes {count:,} parts; the limit is {MOST_PARTS:,}")
        if self.shards:
            return [stop - start for start, stop in pairwise(even_bounds(0, rows, count))]
        return [self.rows_per_shard] * (count - 1) + [rows - self.rows_per_shard * (count - 1)]

    def folder_encodings(self, columns: list[Column]) -> list[Encoding | None]:
        """Beside text, `--compress` spares plain matrices: they barely shrink, and get mapped."""
        has_text = any(column.format.width is None for column in columns)
        codecs = []
        for column in columns:
            mirrored = column.codec or split_codec(column.found.whole_name)[1]
            is_spared = has_text and column.format.width is not None and not column.codec
            codecs.append(mirrored if is_spared or not self.compress else self.compress)
        return self._encodings(columns, codecs)

    def file_encoding(self, column: Column, out: str | None) -> Encoding | None:
        """A file is compressed as its name says, and a stream only on request."""
        named = split_codec(out)[1] if out else None
        table = column.format.spec if isinstance(column.format, Table) else None
        if table and named:
            raise ValueError(f"{table.capitalize()} is compressed inside the file; rename {out}")
        if named not in (None, *_LEVELS):
            raise ValueError(f"rowdeal reads {named} but writes only .gz and .zst; rename {out}")
        if named and self.compress not in (None, named):
            raise ValueError(f"--compress {self.compress} contradicts the name {out}")
        kind = out and (binary_kind(out) or spec_by_name(out))
        is_raw = isinstance(column.format, Raw | Text)
        if kind and kind != ("raw" if is_raw else column.format.spec):
            description = column.format.description
            raise ValueError(f"{out} would hold {description}: formats are never converted")
        return self._encodings([column], [named or self.compress])[0]

    def _encodings(self, columns: list[Column], codecs: list[str | None]) -> list[Encoding | None]:
        encodings = [
            self._table_encoding(column.format)
            if isinstance(column.format, Table)
            else self._encoding(codec)
            for column, codec in zip(columns, codecs, strict=True)
        ]
        if self.level is not None and not any(each and each["level"] for each in encodings):
            raise ValueError("--level has no effect, since no output is compressed in levels")
        return encodings

    def _encoding(self, codec: str | None) -> Encoding | None:
        if codec in (None, "none"):
            return None
        codec = "zst" if codec == "zst" else "gz"
        return {"codec": codec, "level": self._level(codec, _LEVELS), "threads": 1}

    def _table_encoding(self, table: Table) -> Encoding:
        compression = self.compress or table.compression
        if (table.spec, compression) == ("arrow", "gz"):
            raise ValueError("Arrow files have no gzip; give --compress zst")
        return {
            "codec": "table",
            "template": table.template,
            "compression": compression,
            "level": self._level(compression, _TABLE_LEVELS) if compression in _TABLE_LEVELS else 0,
            "group_bytes": SMALLEST_GROUP,
            "threads": 1,
            "has_room": False,
        }

    def _level(self, codec: str, levels: dict[str, tuple[int, int]]) -> int:
        default, highest = levels[codec]
        if (self.level or default) > highest:
            raise ValueError(f"the highest level of {codec} is {highest}, not {self.level}")
        return self.level or default

    def __repr__(self) -> str:
        return f"Layout({vars(self)})"


def file_codec(encoding: Encoding | None) -> str | None:
    """The codec around a whole file. A table has its own inside."""
    return encoding["codec"] if encoding and encoding["codec"] in _LEVELS else None


def folder_target(column: Column, encoding: Encoding | None, cutting: Cutting) -> Target:
    codec, found = file_codec(encoding), column.found

    def renamed(name: str) -> str:
        stem, named = split_codec(name)
        is_unchanged = named == codec or (not named and column.codec == codec)
        return name if is_unchanged else stem + (f".{codec}" if codec else "")

    parts = _parts(found.whole_name, found.part_names, cutting)
    parts = [part._replace(path=renamed(part.path)) for part in parts]
    return Target(
        renamed(found.name) if split_codec(found.name)[1] else found.name,
        column.format,
        encoding,
        parts,
    )


def file_target(
    column: Column, encoding: Encoding | None, cutting: Cutting, out: str | None
) -> Target:
    part = OutputPart(os.path.basename(out or "stdout"), cutting.first, cutting.rows)
    return Target(column.name, column.format, encoding, [part])


def row_numbers_target(cutting: Cutting, others: list[Target]) -> Target:
    import numpy as np

    from rowdeal._formats.npy import Npy

    parts = _parts(ROW_NUMBERS, numbered(ROW_NUMBERS), cutting)
    if any(other.name == ROW_NUMBERS or other.parts[0].path == parts[0].path for other in others):
        raise LayoutError(
            f"the input already has a column {ROW_NUMBERS}; leave it out with --exclude"
        )
    return Target(ROW_NUMBERS, Npy(np.dtype("<i8"), ()), None, parts)


def _parts(whole_name: str, names: PartNames, cutting: Cutting) -> list[OutputPart]:
    parts, first = [], cutting.first
    for split, part_rows in cutting.splits:
        for index, rows in enumerate(part_rows):
            name = names.name(index, len(part_rows)) if cutting.in_parts else whole_name
            parts.append(OutputPart(f"{split}/{name}" if split else name, first, rows))
            first += rows
    return parts
