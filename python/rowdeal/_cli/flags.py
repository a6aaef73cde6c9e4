"""The flags that the jobs and `rowdeal sisa` share."""

import argparse
from functools import partial

from rowdeal._formats.foreign import FORMATS

_Parser = argparse.ArgumentParser
# A fixed width spares the import that measures the terminal.
FORMATTER = partial(argparse.RawDescriptionHelpFormatter, width=100, max_help_position=28)


def columns(parser: _Parser, pairs: list[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, paths = pair.partition("=")
        if not paths:
            parser.error(f"--column takes NAME=GLOB, not {pair!r}")
        columns.setdefault(name, []).append(paths)
    return columns


def add_json(parser: _Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_layout(parser: _Parser) -> None:
    add = parser.add_argument_group("sharding and compression").add_argument
    add(
        "--rows-per-shard",
        type=int,
        metavar="N",
        help="default: 1,000,000 if the input is in parts",
    )
    add("--shards", type=int, metavar="K", help="K parts that differ by at most one row")
    add(
        "--compress",
        choices=("gz", "zst", "none"),
        help="default: as the input, or as a file OUT is named",
    )
    add("--level", type=int, metavar="L", help="gz 1 to 12, zst 1 to 22 (default: 3)")


def add_reading(parser: _Parser) -> None:
    add = parser.add_argument_group("reading the input").add_argument
    add("--dim", type=int, metavar="D", help="the items in a row of a .bin or .raw matrix")
    add("--dtype", help="their type (default: float32)")
    add("--format", action="append", metavar="GLOB=FORMAT", help=f"the formats are {FORMATS}")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="the first row stays on top (default: in CSV only)",
    )
    add("-z", "--zero-terminated", action="store_true", help="rows end in NUL, not in LF")
    add("--concat", action="store_true", help="the files are parts of one column")
    add("--aligned", action="store_true", help="the files are columns of the same rows")
    add("--column", action="append", metavar="NAME=GLOB", help="a column and its parts")
    add("--exclude", action="append", metavar="GLOB", help="files to leave out")
    add("--allow-gaps", action="store_true", help="go on although a numbered part is missing")


def add_resources(parser: _Parser) -> None:
    add = parser.add_argument_group("resources").add_argument
    add("--memory", metavar="SIZE", help="such as 2G (default: half of what is available)")
    add("--threads", type=int, metavar="N", help="default: every usable CPU")
    add("--tmp-dir", metavar="DIR", help="where to spill (default: beside the output)")
    add(
        "--cluster",
        metavar="ADDRESS",
        help="a Dask scheduler; then memory and threads are a task's",
    )
    add("-q", "--quiet", action="store_true", help="print only errors and a drawn seed")
