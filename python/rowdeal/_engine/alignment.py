"""Checks that all columns have the same rows."""

from collections.abc import Sequence
from typing import Protocol

from rowdeal._errors import AlignmentError
from rowdeal._formats import Format
from rowdeal._formats.raw import Raw
from rowdeal._inputs.columns import Column
from rowdeal._inputs.discovery import likely_missing
from rowdeal._names import format_suffix
from rowdeal._numbers import plural


class Counted(Protocol):
    column: Column
    format: Format

    @property
    def part_rows(self) -> list[int]: ...
    @property
    def rows(self) -> int: ...


def aligned_rows(columns: Sequence[Counted]) -> int:
    """Columns with as many parts as each other must agree part by part; others in total."""
    first_with: dict[int, Counted] = {}
    for column in columns:
        peer = first_with.setdefault(len(column.column.parts), column)
        for at, (ours, theirs) in enumerate(zip(peer.part_rows, column.part_rows, strict=True)):
            if ours != theirs:
                names = peer.column.parts[at].file.name, column.column.parts[at].file.name
                raise _unequal(names, (peer, column), (ours, theirs))
    first, *others = first_with.values()
    for column in others:
        if column.rows != first.rows:
            pair = first, column
            raise _unequal((_label(first), _label(column)), pair, (first.rows, column.rows))
    return first.rows


def _label(column: Counted) -> str:
    parts = column.column.parts
    return parts[0].file.name if len(parts) == 1 else f"{column.column.name} ({len(parts)} parts)"


def _unequal(
    names: tuple[str, str], columns: tuple[Counted, Counted], rows: tuple[int, int]
) -> AlignmentError:
    message = f"{names[0]} has {plural(rows[0], 'row')}, but {names[1]} has {rows[1]:,}"
    short, long = sorted((column.column.found.paths for column in columns), key=len)
    if len(short) < len(long) and (missing := likely_missing(short, long)):
        return AlignmentError(f"{message}; is {missing} missing?")
    for name, column, ours, theirs in zip(names, columns, rows, reversed(rows), strict=True):
        if column.format.has_header and ours + 1 == theirs:
            return AlignmentError(f"{message}; if {name} has no header, give --no-header")
        if format_suffix(name) == ".tsv" and not column.format.has_header and ours == theirs + 1:
            return AlignmentError(f"{message}; if {name} has a header, give --header")
        if isinstance(column.format, Raw) and ours and theirs:
            dim, rest = divmod(ours * column.format.shape[0], theirs)
            if not rest:
                return AlignmentError(f"{message}; they would agree with --dim {dim}")
    return AlignmentError(message)
