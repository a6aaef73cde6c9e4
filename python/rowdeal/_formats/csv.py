"""CSV: finds the separator and the header. The core's CSV parser finds where records end."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from rowdeal import _core
from rowdeal._formats.base import Head, Inspected
from rowdeal._formats.lines import LONGEST_HEADER, Text, mark_bytes, shown
from rowdeal._numbers import KiB, show_size

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rowdeal._tasks import Splitting

# A decimal comma is far more common than a stray tab or semicolon, so the comma loses ties.
_SEPARATORS = "\t;|,"
_SAMPLE_BYTES = 64 * KiB
_SAMPLE_RECORDS = 50
_OTHER_QUOTING: list[tuple[str, str, dict[str, Any]]] = [
    ('\\"', "quotes escaped by a backslash", {"escapechar": "\\"}),
    (' "', "spaces before quoted fields", {"skipinitialspace": True}),
]
# What may stand above the header: blank lines, and the line that tells Excel the separator.
_PREAMBLE = re.compile(rb'(?:"?sep=([\t !#-~])"?\r?\n)?(?:\r?\n)*')


def inspect(head: Head, separator: str, header: bool | None) -> Inspected:
    head.extend(_SAMPLE_BYTES)
    mark = mark_bytes(head)
    preamble = _PREAMBLE.match(head.data, mark)
    assert preamble, "every part of the pattern is optional"
    body = preamble.end() if header is not False or preamble[1] else mark
    sample = head.data[body : body + _SAMPLE_BYTES].decode("latin-1")
    if not separator:
        separator = preamble[1].decode("latin-1") if preamble[1] else _likely_separator(sample)
        _refuse_other_quoting(head, sample, separator)
    splitting: Splitting = {"kind": "csv", "separator": ord(separator), "crlf": False}

    def ends(data: bytes) -> list[int]:
        return _core.row_ends(splitting, data[body:])[:1]

    head.extend_until(lambda data: bool(ends(data)), LONGEST_HEADER)
    first_end = next(iter(ends(head.data + b"\n" * head.is_whole)), None)
    first = head.data[body:][:first_end]
    splitting["crlf"] = first.endswith(b"\r\n")
    # Spreadsheets that end records in CR still break lines within a cell by LF.
    if b"".join(first.rstrip(b"\r\n").split(b'"')[::2]).count(b"\r") > 1:
        head.refuse("its records end in CR alone; convert them to LF, for example with tr")

    start, names = body, None
    if header is not False and first:
        if first_end is None:
            limit = "the end of the file" if head.is_whole else show_size(LONGEST_HEADER)
            head.refuse(f"its header runs on past {limit}; is a quote left unclosed?")
        if header is None:
            _refuse_title(head, first, _records(sample, separator))
        start, names = body + len(first), first.rstrip(b"\r\n")
    top = head.data[:start] + (b"\n" if names and not first.endswith(b"\n") else b"")
    kind = f"CSV separated by {separator!r}"
    format = Text(f"csv:{separator}", kind, splitting, top, names)
    if not names:
        format.description += " with no header"
    return Inspected(format, start)


def _records(sample: str, separator: str) -> list[list[str]]:
    """The first records that are not blank. The last may be cut short."""
    records = []
    try:
        for record in islice(csv.reader(io.StringIO(sample), delimiter=separator), _SAMPLE_RECORDS):
            records.append(record)
    except csv.Error:
        pass  # a bare CR or a huge field: what came before is sample enough
    return [record for record in records if record]


def _likely_separator(sample: str) -> str:
    """The one that cuts most records into as many fields as the one before."""

    def score(separator: str) -> tuple[bool, int, int]:
        widths = [len(record) for record in _records(sample, separator)]
        steady = sum(1 < a == b for a, b in pairwise(widths))
        beside_quotes = sample.count(f'{separator}"') + sample.count(f'"{separator}')
        return max(widths[:1], default=0) > 1, steady, beside_quotes

    best = max(_SEPARATORS, key=score)
    if score(best)[0]:
        return best
    # One column, or a title on top, which only a separator in all later records can tell.
    return max(",;\t|", key=lambda separator: score(separator)[1])


def _refuse_other_quoting(head: Head, sample: str, separator: str) -> None:
    """Refuses a file whose records are even only under rules that end them elsewhere."""
    for sign, what, rules in _OTHER_QUOTING:
        if sign not in sample:
            continue
        ours, theirs = _widths(sample, separator), _widths(sample, separator, **rules)
        last = min(max(ours, default=0), max(theirs, default=0))  # may be cut short
        last += head.is_whole and len(head.data) <= _SAMPLE_BYTES
        ours, theirs = ({end: n for end, n in w.items() if end < last} for w in (ours, theirs))
        if ours.keys() != theirs.keys() and len(set(theirs.values())) == 1 < len({*ours.values()}):
            head.refuse(
                f"it seems to have {what}, so its records would be torn apart. "
                "Save it as standard CSV, or give --format GLOB=csv:SEPARATOR if it is"
            )


def _widths(sample: str, separator: str, **rules: Any) -> dict[int, int]:
    """The fields of each record that is not blank, by the line on which it ends."""
    widths, reader = {}, csv.reader(io.StringIO(sample), delimiter=separator, **rules)
    with suppress(csv.Error):
        for record in filter(None, reader):
            widths[reader.line_num] = len(record)
    return widths


def _refuse_title(head: Head, first: bytes, records: list[list[str]]) -> None:
    """A title would be kept on top, and the real header shuffled in among the rows."""
    if len(records) < 3:
        return
    top, *below = records
    fields, filled = _usual(map(len, below)), _usual(map(_filled, below))
    # R leaves out the name of its first column, and pandas leaves it blank.
    is_index = len(top) == fields == 2 and not top[0]
    is_comment = top[0].startswith("#") and len(top) < fields
    if len(top) < fields - 1 or is_comment or (_filled(top) <= 1 < filled and not is_index):
        head.refuse(
            f"the first line, {shown(first)}, looks like a title: the records below have "
            f"{max(fields, filled)} fields. Remove what stands above the header, or give --header "
            "if this is the header"
        )


def _filled(record: list[str]) -> int:
    return sum(bool(field.strip()) for field in record)


def _usual(counts: Iterable[int]) -> int:
    """The count that half of them have, if there is one, or 0."""
    tally = Counter(counts)
    count, times = tally.most_common(1)[0]
    return count if 2 * times >= tally.total() else 0
