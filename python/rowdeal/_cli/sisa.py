"""The arguments of `rowdeal sisa`. `sisa_actions` carries them out, and only it needs NumPy."""

import argparse
from collections.abc import Callable
from typing import Any

from rowdeal._cli import flags

_Parser = argparse.ArgumentParser

_SUMMARIES = {
    "create": "deal rows into shards and slices",
    "forget": "record a deletion request, and show what to retrain",
    "status": "show the rows, requests and checkpoints of each shard",
    "audit": "look for checkpoints and cached copies that hold forgotten rows",
    "erase": "copy the data with the forgotten rows blanked",
}
_EXAMPLES = {
    "create": """\
  rowdeal sisa create box/ data/ --shards 20 --slices 50 --groups users.txt
  rowdeal sisa create box/ --from-sharded containers/5 --slices 10""",
    "forget": """\
  rowdeal sisa forget box/ 123 4567 --note "ticket 88"
  rowdeal sisa forget box/ --group ada@example.org""",
    "status": "  rowdeal sisa status box/ --since 12 --json",
    "audit": "  rowdeal sisa audit box/ --purge",
    "erase": "  rowdeal sisa erase box/ data/ -o erased/",
}


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The command, such as `sisa forget`, and its keywords."""
    if not arguments or arguments[0] not in _SUMMARIES:
        _exit_without_command(arguments)
    command = arguments[0]
    parser = _Parser(
        f"rowdeal sisa {command}",
        usage=f"%(prog)s CONTAINER {_OPERANDS.get(command, '')}[options]",
        description=_SUMMARIES[command].capitalize() + ".",
        epilog="examples:\n" + _EXAMPLES[command],
        formatter_class=flags.FORMATTER,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("path", metavar="CONTAINER", help="the container's folder")
    for add in _OPTIONS[command]:
        add(parser)
    options = vars(parser.parse_intermixed_args(arguments[1:]))
    if pairs := options.pop("column", None):
        options["column"] = flags.columns(parser, pairs)
    return f"sisa {command}", options


def _exit_without_command(arguments: list[str]) -> None:
    commands = "\n".join(f"  {name:8}{summary}" for name, summary in _SUMMARIES.items())
    parser = _Parser(
        "rowdeal sisa",
        usage="%(prog)s COMMAND CONTAINER [options]",
        description=f"Exact unlearning by shards and slices.\n\ncommands:\n{commands}",
        epilog="examples:\n" + "\n".join(_EXAMPLES.values()),
        formatter_class=flags.FORMATTER,
    )
    parser.add_argument("command", choices=_SUMMARIES, metavar="COMMAND", help=argparse.SUPPRESS)
    if not arguments:
        parser.exit(2, parser.format_help())
    parser.parse_args(arguments[:1])


def _inputs(parser: _Parser) -> None:
    parser.add_argument("src", nargs="*", metavar="INPUT", help="the data: files, folders or globs")


def _create(parser: _Parser) -> None:
    add = parser.add_argument
    add("--rows", type=int, metavar="N", help="the row count, if no INPUT is given")
    add("--shards", type=int, metavar="S", help="one model each")
    add("--slices", type=int, metavar="R", help="one checkpoint each, in every shard (default: 1)")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--contiguous", action="store_true", help="cut the rows in their own order")
    add("--groups", metavar="FILE", help="each row's group, in a .npy or one a line")
    add("--risk", metavar="FILE", help="each row's chance of a request, likewise")
    add("--from-sharded", metavar="DIR", help="import a folder with a splitfile.npy")


def _forget(parser: _Parser) -> None:
    add = parser.add_argument
    add("numbers", nargs="*", type=int, metavar="ROW", help="row numbers, from 0")
    add("--rows", metavar="FILE", help="row numbers in a .npy or one a line; - is stdin")
    add("--group", action="append", metavar="NAME", help="every row of a group; may repeat")
    add("--note", metavar="TEXT", help="kept with the request")
    add("--fork", metavar="NAME", help="record it under this new label, as a scenario")
    add("--dry-run", action="store_true", help="show the plan and record nothing")


def _status(parser: _Parser) -> None:
    add = parser.add_argument
    add("--since", type=int, metavar="ID", help="one plan for the requests after this; 0 is all")


def _audit(parser: _Parser) -> None:
    add = parser.add_argument
    add("--purge", action="store_true", help="first delete checkpoints that saw forgotten rows")
    add("--cache-dir", metavar="DIR", help="one more cache to examine")


def _erase(parser: _Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", dest="out", metavar="OUT", required=True, help="a file or folder")
    add("--overwrite", action="store_true", help="replace an earlier output")
    add("--vouch", action="store_true", help="INPUT is other data, with rows numbered the same")


def _label(parser: _Parser) -> None:
    parser.add_argument("--label", metavar="NAME", help="a scenario, in place of the real requests")


_OPERANDS = {"create": "[INPUT...] ", "forget": "[ROW...] ", "erase": "INPUT... -o OUT "}
_OPTIONS: dict[str, tuple[Callable[[_Parser], None], ...]] = {
    "create": (_inputs, _create, flags.add_reading, flags.add_resources),
    "forget": (_forget, _label, flags.add_json),
    "status": (_status, _label, flags.add_json),
    "audit": (_audit, _label, flags.add_json),
    "erase": (_inputs, _erase, _label, flags.add_layout, flags.add_reading, flags.add_resources),
}
