"""Reads the head of every file, and checks that the parts of each column belong together."""

from __future__ import annotations

import os
import re
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from rowdeal import _formats, _places
from rowdeal._errors import FormatError
from rowdeal._formats import Format, Head, Inspected, Text, tables
from rowdeal._inputs.heads import Glance, glance, glances, open_head, open_table
from rowdeal._inputs.stored import Stored
from rowdeal._names import format_suffix
from rowdeal._numbers import plural

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from rowdeal._core import Worker
    from rowdeal._inputs.discovery import FoundColumn
    from rowdeal._inputs.options import FormatRules

_CORPUS_EMBEDDINGS = r"corpus\.[^.]+\.[0-9]+\.bin"
_CORPUS_DIM = 3072


class Known(NamedTuple):
    """What is certain of a file that rowdeal wrote, whatever its first row may look like."""

    spec: str
    has_header: bool
    is_compressed: bool | None  # None if only its first bytes can tell
    start: int


class Part(NamedTuple):
    file: Stored
    start: int  # the offset of the first row in the decoded bytes
    rows: int | None  # if the header or the size tells
    column_major: bool = False


class Column(NamedTuple):
    found: FoundColumn
    format: Format
    parts: tuple[Part, ...]

    @property
    def name(self) -> str:
        return self.found.name

    @property
    def codec(self) -> str | None:
        return next((part.file.codec for part in self.parts if part.file.size), None)

    @property
    def stored_bytes(self) -> int:
        return sum(part.file.size for part in self.parts)

    def with_files(self, files: Iterable[Stored]) -> Column:
        """The same parts, each read as one of `files`."""
        parts = (part._replace(file=file) for part, file in zip(self.parts, files, strict=True))
        return self._replace(parts=tuple(parts))


class Inspector:
    """Opens the columns of one input."""

    def __init__(
        self, worker: Worker, threads: int, rules: FormatRules, known: Mapping[str, Known]
    ) -> None:
        self._worker, self._threads, self._rules, self._known = worker, threads, rules, known
        self._unused_globs = {glob for glob, _ in rules.by_glob}
        self._is_all_raw = False

    def open_all(
        self, found: list[tuple[FoundColumn, list[Stored]]], specs: Mapping[str, str]
    ) -> list[Column]:
        has_text = None in [_formats.binary_kind(files[0].name) for _, files in found]
        # A lone file without a telling name, such as a pipe, is what --dim says it is.
        is_lone = len(found) == 1 and format_suffix(found[0][1][0].name) == ""
        self._is_all_raw = is_lone and self._rules.raw_spec is not None
        columns = [
            self.open(column, files, specs.get(column.name), has_text) for column, files in found
        ]
        if self._unused_globs:
            raise ValueError(f"--format {min(self._unused_globs)}=... matches no input")
        if self._rules.raw_spec and not any(column.format.width is not None for column in columns):
            raise ValueError(
                "--dim is for .bin and .raw files; for other names give "
                f"--format GLOB={self._rules.raw_spec}"
            )
        return columns

    def open(
        self,
        found: FoundColumn,
        files: list[Stored],
        spec: str | None = None,
        beside_text: bool = False,
    ) -> Column:
        leader, heads = None, list[tuple[Stored, Inspected, bool]]()
        while len(heads) < len(files) and not (leader and not leader.is_empty):
            heads.append(self._inspect(found, spec, beside_text, None, files[len(heads)]))
            file, inspected, is_empty = heads[-1]
            if leader is None or not is_empty:
                leader = _Leader(file.name, inspected.format, is_empty)
        assert leader, "a column has a part"
        inspect = partial(self._inspect, found, spec, beside_text, leader)
        rest = files[len(heads) :]
        if any(map(_places.is_url, found.paths)):
            others = _places.each(inspect, rest, found.paths)
        else:
            others = map(inspect, rest, glances(self._worker, rest, self._threads))
        parts = []
        for file, inspected, is_empty in chain(heads, others):
            if not is_empty:
                if difference := leader.format.difference(inspected.format):
                    raise FormatError(f"{leader.name} and {file.name} do not match: {difference}")
                leader.format.absorb(inspected.format)
            rows = _matrix_rows(file, inspected)
            parts.append(Part(file, inspected.start, rows, inspected.column_major))
            self._check_last_prefix(parts[-1], inspected.format)
        return Column(found, leader.format, tuple(parts))

    def _inspect(
        self,
        found: FoundColumn,
        spec: str | None,
        beside_text: bool,
        leader: _Leader | None,
        file: Stored,
        seen: Glance | None = None,
    ) -> tuple[Stored, Inspected, bool]:
        rules, known = self._rules, self._known.get(file.path)
        if stated := rules.stated(file.name, found.name):
            self._unused_globs.discard(stated[0])
            known, spec = None, stated[1]
        elif known and rules.overrule(known.spec, known.has_header):
            known = None
        seen = seen or glance(self._worker, [file])[0]
        sniff = not known or known.is_compressed is not False
        file, head = open_head(self._worker, file, seen, sniff=sniff)
        spec = known.spec if known else spec
        if not spec:
            raw_spec = rules.raw_spec or self._corpus_spec(file.name, beside_text)
            spec = _formats.spec_by_looks(head, raw_spec, rules.zero_terminated, self._is_all_raw)
        if spec in tables.SPECS:
            file, inspected = open_table(self._worker, file, head, spec)
            return file, inspected, not file.groups or inspected.stated_rows == 0
        if spec == "csv" and leader and leader.format.spec[:3] == spec:
            spec = leader.format.spec  # a short part may not show its separator
        inspected = _formats.inspect(head, spec, known.has_header if known else rules.header)
        if known and isinstance(inspected.format, Text):
            inspected.format.top = head.extend(known.start)[: known.start]
            inspected = inspected._replace(start=known.start)
        return file, inspected, _is_empty(head, inspected)

    def _corpus_spec(self, name: str, beside_text: bool) -> str | None:
        """The one default width. It is safe only where a text column confirms the row count."""
        is_corpus = beside_text and "corpus." in name
        if is_corpus and re.fullmatch(_CORPUS_EMBEDDINGS, os.path.basename(name)):
            return f"{self._rules.dtype}:{_CORPUS_DIM}"
        return None

    def _check_last_prefix(self, part: Part, format: Format) -> None:
        """Finds most damage early, and names the file. The core checks every row that it writes."""
        if format.row_prefix and format.width and part.rows and not part.file.codec:
            last = part.file.read(
                self._worker, part.file.size - format.width, len(format.row_prefix)
            )
            if last != format.row_prefix:
                raise FormatError(f"{part.file.name}: its vectors differ in width")


class _Leader(NamedTuple):
    """The part that the others of its column must match: the first that is not empty."""

    name: str
    format: Format
    is_empty: bool


def _is_empty(head: Head, inspected: Inspected) -> bool:
    """A part with neither rows nor names says nothing of its column, as `numpy.array([])` shows."""
    is_all_head = head.is_whole and len(head.data) == inspected.start
    return is_all_head and not inspected.stated_rows and not inspected.format.has_header


def _matrix_rows(file: Stored, inspected: Inspected) -> int | None:
    width, stated = inspected.format.width, inspected.stated_rows
    if width is None or file.codec:
        return stated
    size = file.size - inspected.start
    if stated is not None and size != stated * width:
        raise FormatError(
            f"{file.name}: its header promises {plural(stated, 'row')} of {width:,} bytes, "
            f"which is {stated * width:,} bytes, but {size:,} follow"
        )
    if stated is None and size % width:
        raise FormatError(
            f"{file.name}: its {size:,} bytes are no multiple of a row, "
            f"which is {width:,} bytes for {inspected.format.description}"
        )
    return size // width if stated is None else stated
