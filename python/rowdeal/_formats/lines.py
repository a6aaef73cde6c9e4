"""Rows that end at LF, or at NUL."""

from __future__ import annotations

from codecs import BOM_UTF8
from typing import TYPE_CHECKING

from rowdeal._formats.base import Format, Head, Inspected
from rowdeal._numbers import MiB, show_size

if TYPE_CHECKING:
    from rowdeal._tasks import Splitting

LONGEST_HEADER = 4 * MiB
_LONGEST_SHOWN = 60


class Text(Format):
    """`names` is the header without its line end; `top` is all that goes above the rows."""

    def __init__(
        self, spec: str, kind: str, splitting: Splitting, top: bytes, names: bytes | None
    ) -> None:
        self.spec, self.splitting, self.top, self.names = spec, splitting, top, names
        self.has_header = names is not None
        self.description = f"{kind} with a header" if self.has_header else kind

    def header(self, rows: int) -> bytes:
        return self.top

    def difference(self, other: Format) -> str | None:
        ours, theirs = self.names, other.names if isinstance(other, Text) else None
        if ours is not None and theirs is not None and ours != theirs:
            return (
                f"the headers differ, {shown(ours)} against {shown(theirs)}; "
                "if these are rows, give --no-header"
            )
        return super().difference(other)


def inspect(head: Head, spec: str, *, has_header: bool) -> Inspected:
    end = b"\0" if spec == "nul" else b"\n"
    start = mark_bytes(head)
    top, names = b"", None
    if has_header:
        if not head.extend_until(lambda data: end in data, LONGEST_HEADER) and not head.is_whole:
            head.refuse(f"its header is longer than {show_size(LONGEST_HEADER)}")
        line, found, _ = head.data[start:].partition(end)
        if line or found:
            top, names = line + end, line.rstrip(b"\r")
            start += len(line + found)
    kind = "NUL-ended records" if spec == "nul" else "lines"
    return Inspected(Text(spec, kind, {"kind": "lines", "terminator": end[0]}, top, names), start)


def mark_bytes(head: Head) -> int:
    """The length of a byte order mark, which belongs to the file and not to its first row."""
    return len(BOM_UTF8) if head.data.startswith(BOM_UTF8) else 0


def shown(line: bytes) -> str:
    text = line[:_LONGEST_SHOWN].decode(errors="replace").strip()
    return repr(text + "..." if len(line) > _LONGEST_SHOWN else text)
