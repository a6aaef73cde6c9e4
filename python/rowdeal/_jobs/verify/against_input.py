"""Checks an output against the digests that its input would give, moved by the seed's order."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowdeal._engine import counting, rewriting
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.digesting import Tally, digest_moved, digest_parts
from rowdeal._errors import VerificationError
from rowdeal._inputs.columns import Known
from rowdeal._jobs.shuffle import shuffle_order
from rowdeal._jobs.unshuffle import unshuffle_order
from rowdeal._jobs.verify.against_manifest import compare, damage_as_failure, open_written
from rowdeal._names import MANIFEST, split_codec
from rowdeal._numbers import plural
from rowdeal._report import listed

if TYPE_CHECKING:
    from rowdeal._engine.runner import Runner
    from rowdeal._engine.source import Input
    from rowdeal._inputs.columns import Column
    from rowdeal._output.destination import Destination
    from rowdeal._output.manifest import Manifest


def check_folder(
    runner: Runner, scratch: Destination, source: Input, manifest: Manifest, columns: list[Column]
) -> None:
    """`columns` are known to match `manifest`."""
    matches = _matches(source, columns)
    # The input is read as the job read it, without the user having to say so again.
    formats = {name: columns[at].format for name, at in matches.items()}
    headers = {format.has_header for format in formats.values() if format.width is None}
    if source.rules.header is None and len(headers) == 1:
        source.rules.header = headers.pop()
    specs = {name: format.spec for name, format in formats.items()}
    measured, rows = _measure(runner, scratch, source, specs)
    if rows != manifest.source_rows:
        raise VerificationError(
            f"the input has {plural(rows, 'row')}, "
            f"but the output was made from {manifest.source_rows:,}"
        )
    if manifest.operation == "shuffle":
        order = shuffle_order(rows, manifest.seed, manifest.positions)
    else:
        order = unshuffle_order(rows, manifest.seed)
    tallies = digest_moved(runner, measured, order, manifest.part_bounds)
    for each, expected in zip(measured, tallies, strict=True):
        at = matches[each.column.name]
        _compare_formats(each.column, columns[at])
        records = manifest.columns[at].parts
        for part, record, tally in zip(columns[at].parts, records, expected, strict=True):
            compare(part.file.name, Tally(record.rows, record.digest), tally, "the input")
    if others := [column.name for at, column in enumerate(columns) if at not in matches.values()]:
        runner.report.say(f"Not in the input, so checked against {MANIFEST} only: {listed(others)}")


def check_file(
    runner: Runner, scratch: Destination, source: Input, out: str, seed: int, n: int | None
) -> int:
    """Returns the rows of `out`."""
    if len(source.found.columns) > 1:
        raise ValueError(f"{out} is one column, but the input has {len(source.found.columns)}")
    measured, rows = _measure(runner, scratch, source, {})
    kept, original = rows if n is None else min(n, rows), measured[0].column
    ((expected,),) = digest_moved(runner, measured, shuffle_order(rows, seed, (0, kept)), [0, kept])
    header = original.format.header(kept)
    known = Known(original.format.spec, original.format.has_header, None, len(header))
    with damage_as_failure():
        column = open_written(runner, original.found._replace(paths=(out,)), [known])
        ((found,),) = digest_parts(runner, [column], [0, kept])
    _compare_formats(original, column)
    compare(out, found, expected, f"the input with seed {seed}")
    (part,) = column.parts
    if column.format.width is None:
        is_headed_alike = column.format.header(kept) == header
    else:  # the same array has many valid headers
        is_headed_alike = part.rows in (None, kept) and not part.column_major
    if not is_headed_alike:
        raise VerificationError(f"{out}: its header has changed")
    return kept


def _matches(source: Input, columns: list[Column]) -> dict[str, int]:
    """For the name of each input column, its place among `columns`."""
    names = [column.name for column in source.found.columns]
    if len(names) == len(columns) == 1:
        return {names[0]: 0}
    places = {split_codec(column.name)[0]: at for at, column in enumerate(columns)}
    for name in names:
        if split_codec(name)[0] not in places:
            raise VerificationError(f"the output has no column {name}, only {listed(list(places))}")
    return {name: places[split_codec(name)[0]] for name in names}


def _measure(
    runner: Runner, scratch: Destination, source: Input, specs: dict[str, str]
) -> tuple[list[counting.Measured], int]:
    columns = [
        rewriting.row_major(runner, scratch, each) for each in source.open(runner, scratch, specs)
    ]
    measured = counting.measure(runner, columns, scratch.journal, keep_beside=None)
    return measured, aligned_rows(measured)


def _compare_formats(original: Column, output: Column) -> None:
    if difference := original.format.difference(output.format):
        raise VerificationError(
            f"{output.parts[0].file.name} does not match the input: {difference}"
        )
