"""Chooses a file's format, and reads its head with that format's module.

A format only says where rows start, how they are cut, and how an output part is headed.
`foreign` refuses what would be destroyed by any of them.
"""

from rowdeal._formats import foreign, lines, raw, tables, vectors
from rowdeal._formats.base import Format, Head, Inspected, Matrix
from rowdeal._formats.lines import Text
from rowdeal._formats.tables import Table
from rowdeal._names import format_suffix

__all__ = [
    "Format",
    "Head",
    "Inspected",
    "Matrix",
    "Table",
    "Text",
    "binary_kind",
    "check_spec",
    "inspect",
]

NPY_MAGIC = b"\x93NUMPY"
_NAMED = ("lines", "nul", "csv", "npy", *tables.SPECS, *vectors.DTYPES)


def check_spec(spec: str) -> str:
    kind, colon, argument = spec.partition(":")
    if kind == "csv" and colon:
        if argument in ("tab", "\\t"):
            return "csv:\t"
        valid = len(argument) == 1 and argument.isascii() and argument not in '"\r\n\0'
    elif colon and argument.isdecimal():
        return raw.Raw(kind, int(argument)).spec
    else:
        valid = spec in _NAMED
    if not valid:
        raise ValueError(f"{spec!r} is not a format; there are {foreign.FORMATS}")
    return spec


def binary_kind(name: str) -> str | None:
    """The matrix format that a file's name stands for, if any."""
    suffix = format_suffix(name)[1:]
    if suffix in raw.SUFFIXES:
        return "raw"
    return suffix if suffix == "npy" or suffix in vectors.DTYPES else None


def spec_by_looks(head: Head, raw_spec: str | None, zero_terminated: bool, is_raw: bool) -> str:
    """The format that a file's name and first bytes stand for. `is_raw` stands in for the name."""
    by_name = "raw" if is_raw else binary_kind(head.name)
    kind = "npy" if head.data.startswith(NPY_MAGIC) else by_name
    if table := tables.spec_by_looks(head, is_matrix=kind is not None):
        return table
    foreign.refuse_container(head, is_matrix=kind is not None)
    if kind == "raw":
        return raw_spec or head.refuse(
            "a headerless matrix needs --dim, and --dtype unless it holds float32"
        )
    if kind:
        return kind
    foreign.refuse_unless_lines(head, zero_terminated)
    if zero_terminated:
        return "nul"
    return "csv" if format_suffix(head.name) == ".csv" else "lines"


def inspect(head: Head, spec: str, header: bool | None) -> Inspected:
    """`header` says whether text has one; None leaves that to the format."""
    kind, _, argument = spec.partition(":")
    if kind in ("lines", "nul"):
        return lines.inspect(head, kind, has_header=bool(header))
    if kind == "csv":
        from rowdeal._formats import csv

        return csv.inspect(head, argument, header)
    if kind == "npy":
        from rowdeal._formats import npy

        return npy.inspect(head)
    if kind in vectors.DTYPES:
        return vectors.inspect(head, kind)
    return Inspected(raw.Raw(kind, int(argument)), start=0)
