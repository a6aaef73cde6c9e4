"""Parquet and Arrow IPC, which the core decodes to byte rows and encodes again."""

from __future__ import annotations

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from rowdeal._formats.base import Format
from rowdeal._names import format_suffix
from rowdeal._numbers import MiB

if TYPE_CHECKING:
    from rowdeal._formats.base import Head

SPECS = ("parquet", "arrow")
SMALLEST_GROUP = MiB  # the decoded rows of a row group or record batch

_PARQUET_MAGIC, _ARROW_FILE_MAGIC, _ARROW_STREAM_START = b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff"
_ENCRYPTED_MAGIC = b"PARE"
_SUFFIXES = {
    **dict.fromkeys((".parquet", ".parq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather"), "arrow"),
}
_MOST_NAMES_SHOWN = 4


class Table(Format):
    """`inspected` is what the core's inspect task found."""

    def __init__(self, spec: str, inspected: dict[str, Any]) -> None:
        self.spec, self.splitting = spec, {"kind": "framed"}
        self.fields: list[tuple[str, str]] = inspected["fields"]
        self.template: dict[str, Any] = inspected["template"]
        self.compression: str = inspected["compression"]
        names = [name for name, _ in self.fields]
        more = ", ..." if names[_MOST_NAMES_SHOWN:] else ""
        self.description = f"{spec.capitalize()} ({', '.join(names[:_MOST_NAMES_SHOWN])}{more})"

    @property
    def names(self) -> bytes:
        """What a manifest takes the checksum of, in place of a header."""
        return "\n".join(name for name, _ in self.fields).encode()

    def difference(self, other: Format) -> str | None:
        if not isinstance(other, Table) or other.spec != self.spec:
            return f"{self.description} against {other.description}"
        ours, theirs = dict(self.fields), dict(other.fields)
        for name in ours | theirs:
            if (types := (ours.get(name), theirs.get(name)))[0] != types[1]:
                return f"field {name} is {types[0] or 'missing'} against {types[1] or 'missing'}"
        for first, second in zip_longest(self.fields, other.fields):
            if first != second:
                return f"field {(first or second)[0]} stands in another place"
        for first, second in self._dictionaries_beside(other):
            is_known = first["ordered"] and first["values"] and second["values"]
            if is_known and first["values"] != second["values"]:
                return f"field {first['field']} has other ordered categories"
        return None

    def absorb(self, other: Format) -> None:
        assert isinstance(other, Table), "or `difference` would have found one"
        for ours, theirs in self._dictionaries_beside(other):
            # An Arrow file has one dictionary, to which not every reader can add.
            if self.spec == "arrow" or not ours["values"]:
                ours["values"] = list(dict.fromkeys(ours["values"] + theirs["values"]))

    def _dictionaries_beside(self, other: Table) -> list[tuple[Any, Any]]:
        pairs = zip(self.template["categories"], other.template["categories"], strict=False)
        return [(ours, theirs) for ours, theirs in pairs if ours["field"] == theirs["field"]]


def spec_by_name(name: str) -> str | None:
    return _SUFFIXES.get(format_suffix(name))


def spec_by_looks(head: Head, *, is_matrix: bool) -> str | None:
    if head.data.startswith(_PARQUET_MAGIC + b"\x15"):
        return "parquet"
    is_stream = head.data.startswith(_ARROW_STREAM_START) and not is_matrix
    if is_stream or head.data.startswith(_ARROW_FILE_MAGIC):
        return "arrow"
    return spec_by_name(head.name)


def container(head: Head, spec: str) -> str:
    """The core's name for the file's framing."""
    if spec == "parquet" and head.data.startswith(_PARQUET_MAGIC):
        return "parquet"
    if spec == "arrow" and head.data.startswith((_ARROW_FILE_MAGIC, _ARROW_STREAM_START)):
        return "arrow_file" if head.data.startswith(_ARROW_FILE_MAGIC) else "arrow_stream"
    if head.data.startswith(_ENCRYPTED_MAGIC):
        head.refuse("it is encrypted")
    head.refuse(f"it does not start as {spec.capitalize()} data does")
