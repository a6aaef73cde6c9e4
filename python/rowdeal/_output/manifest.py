"""`rowdeal.json`, which docs/manifest.md specifies."""

from __future__ import annotations

import json
import os
from itertools import accumulate
from typing import Any, NamedTuple

from rowdeal import _places
from rowdeal._errors import FormatError
from rowdeal._formats import check_spec
from rowdeal._inputs.columns import Known
from rowdeal._inputs.stored import CODEC_NAMES
from rowdeal._names import MANIFEST

VERSION = 1

# Readers hold a header in memory. No format writes one as long as this.
_HEADER_LIMIT = 1 << 25


class PartRecord(NamedTuple):
    path: str
    codec: str | None
    rows: int
    bytes: int
    header_bytes: int
    header_crc32: int
    digest: str


class ColumnRecord(NamedTuple):
    name: str
    format: str
    header: bool
    parts: list[PartRecord]

    def known(self, part: PartRecord) -> Known:
        return Known(self.format, self.header, bool(part.codec), part.header_bytes)


class Split(NamedTuple):
    name: str | None  # None for an output that is not split
    part_rows: list[int]


class Manifest(NamedTuple):
    operation: str
    seed: int | None
    source_rows: int
    positions: tuple[int, int]
    in_parts: bool
    splits: list[Split]
    columns: list[ColumnRecord]

    @property
    def rows(self) -> int:
        return self.positions[1] - self.positions[0]

    @property
    def part_paths(self) -> list[str]:
        return [part.path for column in self.columns for part in column.parts]

    @property
    def part_bounds(self) -> list[int]:
        """The position at which each part starts, and the one at which the last ends."""
        part_rows = (rows for split in self.splits for rows in split.part_rows)
        return list(accumulate(part_rows, initial=self.positions[0]))

    def of_splits(self) -> dict[str, Manifest]:
        """A split's folder is an output in its own right, with a manifest of its own."""
        manifests, bounds, first = {}, self.part_bounds, 0
        for name, part_rows in self.splits:
            end = first + len(part_rows)
            if name is not None:
                manifests[name] = self._replace(
                    positions=(bounds[first], bounds[end]),
                    splits=[Split(None, part_rows)],
                    columns=[_within(column, name, slice(first, end)) for column in self.columns],
                )
            first = end
        return manifests

    def texts(self) -> dict[str, str]:
        """The text at each manifest's path."""
        below = {f"{name}/{MANIFEST}": each._text() for name, each in self.of_splits().items()}
        return {**below, MANIFEST: self._text()}

    def _text(self) -> str:
        return json.dumps({"version": VERSION, **_plain(self)}, indent=1) + "\n"


def read(folder: str) -> Manifest:
    path = os.path.join(folder, MANIFEST)
    text = _places.read_bytes(path)
    try:
        fields = json.loads(text)
        version = _typed(fields["version"], int)
        if version > VERSION:
            raise FormatError(
                f"{path} has format version {version}, and this rowdeal reads up to {VERSION}; "
                "upgrade rowdeal"
            )
        _one_of(version, (VERSION,))
        return _consistent(_parsed(fields))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{path} is not a valid manifest: {reason}") from None


def read_if_any(folder: str) -> Manifest | None:
    return read(folder) if _places.is_file(os.path.join(folder, MANIFEST)) else None


def listed_files(folder: str) -> list[str]:
    """Every file of the output in `folder`, manifests too; none if it has no manifest."""
    manifest = read_if_any(folder)
    if not manifest:
        return []
    below = [f"{split.name}/{MANIFEST}" for split in manifest.splits if split.name]
    return [*manifest.part_paths, *below, MANIFEST]


def _within(column: ColumnRecord, split: str, parts: slice) -> ColumnRecord:
    below = [
        part._replace(path=part.path.removeprefix(split + "/")) for part in column.parts[parts]
    ]
    return column._replace(parts=below)


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {key: _plain(field) for key, field in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _parsed(fields: Any) -> Manifest:
    start, end = (_count(position) for position in fields["positions"])
    return Manifest(
        operation=_one_of(fields["operation"], ("shuffle", "unshuffle", "take")),
        seed=None if fields["operation"] == "take" else _count(fields["seed"], 1 << 64),
        source_rows=_count(fields["source_rows"]),
        positions=(start, end),
        in_parts=_typed(fields["in_parts"], bool),
        splits=[_split(each) for each in fields["splits"]],
        columns=[_column(each) for each in fields["columns"]],
    )


def _consistent(manifest: Manifest) -> Manifest:
    names = [split.name for split in manifest.splits]
    if not manifest.columns or not names:
        raise ValueError("it lists no part")
    if len(set(names)) < len(names) or (None in names and len(names) > 1):
        raise ValueError("each split needs a name of its own")
    expected = [(name, rows) for name, part_rows in manifest.splits for rows in part_rows]
    for column in manifest.columns:
        if [part.rows for part in column.parts] != [rows for _, rows in expected]:
            raise ValueError("its row counts disagree")
        for part, (name, _) in zip(column.parts, expected, strict=True):
            if name is not None and not part.path.startswith(f"{name}/"):
                raise ValueError(f"the path {part.path!r:.60} leaves its split")
    start, end = manifest.positions
    is_possible = {
        "shuffle": end <= manifest.source_rows,
        "unshuffle": (start, end) == (0, manifest.source_rows),
        "take": start == 0,
    }[manifest.operation]
    if not is_possible or manifest.part_bounds[-1] != end:
        raise ValueError("its row counts disagree")
    if len(set(manifest.part_paths)) < len(manifest.part_paths):
        raise ValueError("it lists a part twice")
    return manifest


def _split(fields: Any) -> Split:
    name, part_rows = fields["name"], [_count(rows) for rows in fields["part_rows"]]
    if not part_rows:
        raise ValueError("a split has no part")
    return Split(None if name is None else _inside(name), part_rows)


def _column(fields: Any) -> ColumnRecord:
    return ColumnRecord(
        name=_typed(fields["name"], str),
        format=check_spec(_typed(fields["format"], str)),
        header=_typed(fields["header"], bool),
        parts=[_part(each) for each in fields["parts"]],
    )


def _part(fields: Any) -> PartRecord:
    return PartRecord(
        path=_inside(fields["path"]),
        codec=_one_of(fields["codec"], (None, *CODEC_NAMES)),
        rows=_count(fields["rows"]),
        bytes=_count(fields["bytes"]),
        header_bytes=_count(fields["header_bytes"], _HEADER_LIMIT),
        header_crc32=_count(fields["header_crc32"]),
        digest=_typed(fields["digest"], str),
    )


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.60} is not of type {kind.__name__}")
    return value


def _one_of(value: Any, choices: tuple[object, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{value!r:.60} is unknown")
    return value


def _count(value: Any, limit: int = 1 << 63) -> int:
    if not 0 <= _typed(value, int) < limit:
        raise ValueError(f"{value} is out of range")
    return int(value)


def _inside(path: Any) -> str:
    """`--overwrite` deletes what a manifest lists, so no path may lead out of the folder."""
    if b"\0" in os.fsencode(_typed(path, str)) or {"", ".", ".."} & set(path.split("/")):
        raise ValueError(f"the path {path!r:.60} leaves its folder")
    return str(path)
