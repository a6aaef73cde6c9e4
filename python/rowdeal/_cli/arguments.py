"""The command line. Each flag has the name of a keyword of the function that it calls.

This is argparse because importing click takes longer than a small shuffle.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

from rowdeal._cli import flags
from rowdeal._core import VERSION

_Parser = argparse.ArgumentParser

_EXAMPLES = {
    "shuffle": """\
  rowdeal shuffle train.en train.de -o shuffled/ --seed 1     two files, one order
  rowdeal shuffle corpus/ -o shuffled/ --memory 2G            every column in a folder
  rowdeal shuffle docs.jsonl.zst -o data/ --split valid=1000,train=rest
  rowdeal shuffle scores.npy --like shuffled/ -o scores/      line up with an earlier run
  zcat big.gz | rowdeal shuffle -n 1000 > sample.txt""",
    "take": """\
  rowdeal take corpus/ --rows picked.npy -o picked/
  rowdeal take corpus/ --drop duplicates.txt -o clean/""",
    "unshuffle": """\
  rowdeal unshuffle shuffled/ -o restored/
  rowdeal unshuffle predictions.txt --like shuffled/ -o in-order.txt""",
    "verify": """\
  rowdeal verify shuffled/
  rowdeal verify shuffled/ --against corpus/
  rowdeal verify shuffled.txt --against lines.txt --seed 1""",
    "info": """\
  rowdeal info corpus/ --memory 2G
  rowdeal info vectors.bin --dim 1024 --dtype float16 --json""",
}
_SUMMARIES = {
    "shuffle": "write the rows in one random order, the same for every column",
    "take": "write the listed rows, or all but those",
    "unshuffle": "restore the original order",
    "verify": "prove that an output has the right rows in the right places",
    "info": "show the columns, their sizes, and the plan of a shuffle",
    "sisa": "exact unlearning: shards, deletion requests and what to retrain",
}
_SHUF_EQUIVALENTS = {
    ("-i", "--input-range"): "seq LOW HIGH | rowdeal shuffle",
    ("-e", "--echo"): "printf '%s\\n' ARG... | rowdeal shuffle",
    ("-r", "--repeat"): "shuf -r -n COUNT -i 0-LAST_ROW | rowdeal take INPUT --rows -",
    ("--random-source",): "rowdeal shuffle INPUT --seed N",
}


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The command and its keywords. Exits after help, or on wrong usage."""
    if not arguments or arguments[0] not in _SUMMARIES:
        _exit_without_command(arguments)
    command = arguments[0]
    if command == "sisa":
        from rowdeal._cli import sisa

        return sisa.parse(arguments[1:])
    parser = _Parser(
        f"rowdeal {command}",
        usage=f"%(prog)s {'OUT' if command == 'verify' else '[INPUT...]'} [options]",
        description=_SUMMARIES[command].capitalize() + ".",
        epilog="examples:\n" + _EXAMPLES[command],
        formatter_class=flags.FORMATTER,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for add in _OPTIONS[command]:
        add(parser)
    options = {"quiet": False, **vars(parser.parse_intermixed_args(arguments[1:]))}
    if pairs := options.pop("column", None):
        options["column"] = flags.columns(parser, pairs)
    elif command != "verify" and not options.get("src"):
        if sys.stdin is None or sys.stdin.isatty():
            parser.error("name an input, or pipe one in")
        options["src"] = "-"
    return command, options


def _exit_without_command(arguments: list[str]) -> None:
    commands = "\n".join(f"  {name:11}{summary}" for name, summary in _SUMMARIES.items())
    parser = _Parser(
        "rowdeal",
        usage="%(prog)s COMMAND [options]",
        description="Shuffle, shard and sample datasets larger than memory.\n\ncommands:\n"
        + commands,
        epilog=f"examples:\n{_EXAMPLES['shuffle']}\n\n'rowdeal COMMAND --help' lists the options.",
        formatter_class=flags.FORMATTER,
    )
    parser.add_argument("--version", action="version", version=f"rowdeal {VERSION}")
    parser.add_argument("command", choices=_SUMMARIES, metavar="COMMAND", help=argparse.SUPPRESS)
    if not arguments:
        parser.exit(2, parser.format_help())
    parser.parse_args(arguments[:1])


def _inputs(parser: _Parser) -> None:
    parser.add_argument(
        "src", nargs="*", metavar="INPUT", help="files, folders, globs or URLs; - is stdin"
    )


def _selection(parser: _Parser) -> None:
    add = parser.add_argument
    add(
        "-n",
        "--head-count",
        dest="n",
        type=int,
        metavar="COUNT",
        help="only the first COUNT rows of the order",
    )
    add(
        "--split", metavar="NAME=SIZE,...", help="a sub-folder each: valid=1000,test=1%%,train=rest"
    )


def _seed(parser: _Parser) -> None:
    add = parser.add_argument
    add("--seed", type=int, metavar="N", help="the same seed and row count give the same order")
    add("--like", metavar="EARLIER_OUT", help="take the seed from an earlier output folder")


def _shuf_flags(parser: _Parser) -> None:
    class Redirect(argparse.Action):
        def __call__(self, *_: Any) -> None:
            parser.error(f"{self.option_strings[0]} is shuf's. The equivalent is:\n  {self.const}")

    for names, equivalent in _SHUF_EQUIVALENTS.items():
        parser.add_argument(
            *names, action=Redirect, nargs="*", const=equivalent, help=argparse.SUPPRESS
        )


def _row_list(parser: _Parser) -> None:
    add = parser.add_argument
    add("--rows", metavar="FILE", help="row numbers from 0, in a .npy or one a line; may repeat")
    add("--drop", metavar="FILE", help="row numbers to leave out; the rest keep their order")


def _verify(parser: _Parser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="an output folder, or a single file")
    add("--against", nargs="+", metavar="INPUT", help="also compare with the input")
    add("--seed", type=int, metavar="N", help="the seed that wrote a single file")
    add("-n", type=int, metavar="COUNT", help="the -n that wrote a single file")


def _output(parser: _Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", dest="out", metavar="OUT", help="a file or folder (default: stdout)")
    add(
        "--overwrite",
        action="store_true",
        help="replace an earlier output once the new one is complete",
    )
    add("--row-numbers", action="store_true", help="add each row's source number as a column")


_OPTIONS: dict[str, tuple[Callable[[_Parser], None], ...]] = {
    "shuffle": (
        _inputs,
        _output,
        _seed,
        _selection,
        _shuf_flags,
        flags.add_layout,
        flags.add_reading,
        flags.add_resources,
    ),
    "take": (_inputs, _row_list, _output, flags.add_layout, flags.add_reading, flags.add_resources),
    "unshuffle": (
        _inputs,
        _output,
        _seed,
        flags.add_layout,
        flags.add_reading,
        flags.add_resources,
    ),
    "verify": (_verify, flags.add_reading, flags.add_resources),
    "info": (
        _inputs,
        flags.add_json,
        _selection,
        flags.add_layout,
        flags.add_reading,
        flags.add_resources,
    ),
}
