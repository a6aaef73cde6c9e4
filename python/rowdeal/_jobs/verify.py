"""`verify`: proves that an output holds the right rows in the right places."""

from __future__ import annotations

import os
import time
import zlib
from contextlib import closing
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Unpack

from rowdeal._engine import counting, rewriting
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.budget import Budget
from rowdeal._engine.digesting import Tally, digest_moved, digest_parts
from rowdeal._engine.runner import Runner
from rowdeal._errors import FormatError, LayoutError, VerificationError
from rowdeal._inputs.columns import Column, Inspector, Known
from rowdeal._inputs.files import list_files
from rowdeal._inputs.names import MANIFEST, split_codec
from rowdeal._inputs.options import FormatRules, InputOptions
from rowdeal._inputs.source import Input, recorded_columns
from rowdeal._inputs.stored import Stored
from rowdeal._jobs.job import checked_tmp_dir, input_options
from rowdeal._jobs.shuffle import shuffle_order
from rowdeal._jobs.unshuffle import unshuffle_order
from rowdeal._numbers import at_least, plural
from rowdeal._output import manifest as manifests
from rowdeal._output.destination import Destination
from rowdeal._permutation import checked_seed
from rowdeal._report import Report, listed

if TYPE_CHECKING:
    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._output.manifest import Manifest


class VerifyOptions(InputOptions, total=False):
    memory: int | str | None
    threads: int | None
    tmp_dir: Path | None
    quiet: bool


class Verified(NamedTuple):
    """What was proved right. Anything wrong raises `VerificationError` instead."""

    rows: int
    columns: tuple[str, ...]
    seed: int | None


def verify(
    out: Path,
    against: Source = None,
    *,
    seed: int | None = None,
    n: int | None = None,
    **options: Unpack[VerifyOptions],
) -> Verified:
    """Check the order, content and alignment of every row of `out`.

    Args:
        out: An output folder, which is checked against its manifest, or a single file.
        against: The input, named as for `shuffle`. The output must be its rows in the seed's order.
            A single file has no manifest, so it needs this and `seed`.
        seed: The seed of the shuffle.
        n: The `n` of the shuffle that wrote a single file, if it had one.
        **options: How to read `against`, and `memory`, `threads`, `tmp_dir` and `quiet`.

    Raises:
        VerificationError: The output is not what it should be.
    """
    started, out = time.monotonic(), os.fsdecode(out)
    seed = None if seed is None else checked_seed(seed)
    n = None if n is None else at_least(0, "n", n)
    reading, report = (
        input_options(options, VerifyOptions),
        Report(quiet=options.get("quiet", True)),
    )
    runner = Runner(Budget.of(options.get("memory"), options.get("threads")), report)
    has_input = against is not None or options.get("column")
    source = (
        Input(against, reading, f"rowdeal verify {out} --against", joins_splits=True)
        if has_input
        else None
    )
    with closing(report), Destination(checked_tmp_dir(options.get("tmp_dir"))) as scratch:
        if os.path.isdir(out):
            verified = _verify_folder(runner, scratch, out, source, seed)
        elif os.stat(out) and source and seed is not None:
            verified = _verify_file(runner, scratch, out, source, seed, n)
        else:
            raise ValueError(
                f"{out} is a single file, which has no manifest; give --against and --seed"
            )
    what = f"{plural(verified.rows, 'row')} in {plural(len(verified.columns), 'column')}"
    basis = "the input" if source else MANIFEST
    report.say(f"Verified {what} of {out} against {basis} in {time.monotonic() - started:.1f} s")
    return verified


def _verify_folder(
    runner: Runner, scratch: Destination, out: str, source: Input | None, seed: int | None
) -> Verified:
    manifest = manifests.read(out)
    if seed not in (None, manifest.seed):
        raise VerificationError(f"{out} was written with seed {manifest.seed}, not {seed}")
    if source and manifest.operation == "take":
        raise ValueError(
            f"{out} was written by take, whose row numbers are not recorded; leave out --against"
        )
    bounds = list(
        accumulate((part.rows for part in manifest.columns[0].parts), initial=manifest.positions[0])
    )
    try:
        columns = _open_output(runner, out, manifest)
        tallies = digest_parts(runner, columns, bounds)
    except (FormatError, LayoutError) as error:
        raise VerificationError(*error.args) from None
    for column, record, found in zip(columns, manifest.columns, tallies, strict=True):
        for part, recorded, tally in zip(column.parts, record.parts, found, strict=True):
            _compare(part.file.name, tally, Tally(recorded.rows, recorded.digest), MANIFEST)
            if not part.file.codec and part.file.size != recorded.bytes:
                raise VerificationError(
                    f"{part.file.name} has {part.file.size:,} bytes, not {recorded.bytes:,}"
                )
            if (
                zlib.crc32(part.file.read(runner.worker, 0, recorded.header_bytes))
                != recorded.header_crc32
            ):
                raise VerificationError(f"{part.file.name}: its header has changed")
    ours = {os.path.abspath(path) for column in columns for path in column.found.paths}
    if others := [
        path for path in list_files([out], ()).files if os.path.abspath(path) not in ours
    ]:
        runner.report.say(f"Not part of the output, and not checked: {listed(others)}")
    if source:
        with source.explaining_errors():
            _compare_with_input(runner, scratch, source, manifest, columns, tallies, bounds)
    return Verified(manifest.rows, tuple(column.name for column in columns), manifest.seed)


def _open_output(runner: Runner, out: str, manifest: Manifest) -> list[Column]:
    columns = []
    for found, record in zip(
        recorded_columns(out, manifest).columns, manifest.columns, strict=True
    ):
        known = {
            path: Known(record.format, record.header, bool(part.codec), part.header_bytes)
            for path, part in zip(found.paths, record.parts, strict=True)
        }
        files = [Stored(path, path, os.path.getsize(path)) for path in found.paths]
        columns.append(Inspector(runner.worker, FormatRules({}), known).open(found, files))
    return columns


def _compare_with_input(
    runner: Runner,
    scratch: Destination,
    source: Input,
    manifest: Manifest,
    columns: list[Column],
    tallies: list[list[Tally]],
    bounds: list[int],
) -> None:
    by_name = {split_codec(column.name)[0]: at for at, column in enumerate(columns)}
    matches = {}
    for found in source.found.columns:
        is_only = len(columns) == 1 == len(source.found.columns)
        matches[found.name] = 0 if is_only else by_name.get(split_codec(found.name)[0], -1)
        if matches[found.name] < 0:
            raise VerificationError(
                f"the output has no column {found.name}, only {listed(list(by_name))}"
            )
    specs = {name: columns[at].format.spec for name, at in matches.items()}
    headers = {
        columns[at].format.has_header for at in matches.values() if columns[at].format.width is None
    }
    if source.rules.header is None and len(headers) == 1:
        source.rules.header = headers.pop()
    measured, rows = _measure(runner, scratch, source, specs)
    if rows != manifest.source_rows:
        raise VerificationError(
            f"the input has {plural(rows, 'row')}, but the output's had {manifest.source_rows:,}"
        )
    is_shuffle = manifest.operation == "shuffle"
    order = (
        shuffle_order(rows, manifest.seed, manifest.positions)
        if is_shuffle
        else unshuffle_order(rows, manifest.seed)
    )
    for each, expected in zip(measured, digest_moved(runner, measured, order, bounds), strict=True):
        at = matches[each.column.name]
        _compare_formats(each.column, columns[at])
        for part, tally, wanted in zip(columns[at].parts, tallies[at], expected, strict=True):
            _compare(part.file.name, tally, wanted, "the input")
    if unmatched := [
        column.name for at, column in enumerate(columns) if at not in matches.values()
    ]:
        runner.report.say(
            f"Not in the input, so checked against {MANIFEST} only: {listed(unmatched)}"
        )


def _verify_file(
    runner: Runner, scratch: Destination, out: str, source: Input, seed: int, n: int | None
) -> Verified:
    if len(source.found.columns) > 1:
        raise ValueError(f"{out} is one column, but the input has {len(source.found.columns)}")
    with source.explaining_errors():
        measured, rows = _measure(runner, scratch, source, {})
        positions = 0, rows if n is None else min(n, rows)
        ((expected,),) = digest_moved(
            runner, measured, shuffle_order(rows, seed, positions), [*positions]
        )
    original = measured[0].column
    format = original.format
    known = Known(format.spec, format.has_header, None, len(format.header(positions[1])))
    try:
        inspector = Inspector(runner.worker, FormatRules({}), {out: known})
        column = inspector.open(original.found, [Stored(out, out, os.path.getsize(out))])
        ((found,),) = digest_parts(runner, [column], [*positions])
    except FormatError as error:
        raise VerificationError(*error.args) from None
    _compare_formats(original, column)
    _compare(out, found, expected, f"the input with seed {seed}")
    return Verified(found.rows, (original.name,), seed)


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


def _compare(name: str, found: Tally, expected: Tally, basis: str) -> None:
    if found.rows != expected.rows:
        raise VerificationError(
            f"{name} has {plural(found.rows, 'row')}, but {basis} calls for {expected.rows:,}"
        )
    if found.digest != expected.digest:
        raise VerificationError(f"{name} does not match {basis}: rows were changed or moved")
