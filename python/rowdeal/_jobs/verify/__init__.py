"""`verify`: proves that an output holds the right rows in the right places."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple, Unpack

from rowdeal import _places
from rowdeal._engine.source import Input
from rowdeal._errors import VerificationError
from rowdeal._jobs.options import RunOptions, checked_tmp_dir, input_options, runner_of
from rowdeal._jobs.verify import against_input, against_manifest
from rowdeal._names import MANIFEST
from rowdeal._numbers import at_least, plural
from rowdeal._output import manifest as manifests
from rowdeal._output.destination import Destination
from rowdeal._permutation import checked_seed

if TYPE_CHECKING:
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.discovery import Path, Source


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
    **options: Unpack[RunOptions],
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
    started, out = time.monotonic(), _places.checked(out)
    seed = None if seed is None else checked_seed(seed)
    n = None if n is None else at_least(0, "n", n)
    reading, runner, source = input_options(options, RunOptions), runner_of(options), None
    if against is not None or options.get("column"):
        source = Input(against, reading, f"rowdeal verify {out} --against", joins_splits=True)
    _places.stat(out)
    with Destination(checked_tmp_dir(options.get("tmp_dir"))) as scratch, runner.started(scratch):
        check = _folder if _places.is_folder(out) else _file
        verified = check(runner, scratch, out, source, seed, n)
    what = f"{plural(verified.rows, 'row')} in {plural(len(verified.columns), 'column')}"
    basis, seconds = "the input" if source else MANIFEST, time.monotonic() - started
    runner.report.say(f"Verified {what} of {out} against {basis} in {seconds:.1f} s")
    return verified


def _folder(
    runner: Runner,
    scratch: Destination,
    out: str,
    source: Input | None,
    seed: int | None,
    n: int | None,
) -> Verified:
    manifest = manifests.read(out)
    if seed not in (None, manifest.seed):
        raise VerificationError(f"{out} was written with seed {manifest.seed}, not {seed}")
    if n is not None and manifest.rows != min(n, manifest.source_rows):
        raise VerificationError(f"{out} holds {plural(manifest.rows, 'row')}, not {n:,}")
    if source and manifest.operation == "take":
        raise ValueError(
            f"{out} was written by take, whose row numbers are not recorded; leave out --against"
        )
    columns = against_manifest.check_folder(runner, out, manifest)
    if source:
        with source.explaining_errors():
            against_input.check_folder(runner, scratch, source, manifest, columns)
    return Verified(manifest.rows, tuple(column.name for column in columns), manifest.seed)


def _file(
    runner: Runner,
    scratch: Destination,
    out: str,
    source: Input | None,
    seed: int | None,
    n: int | None,
) -> Verified:
    if source is None or seed is None:
        raise ValueError(
            f"{out} is a single file, which has no manifest; give --against and --seed"
        )
    with source.explaining_errors():
        rows = against_input.check_file(runner, scratch, source, out, seed, n)
    return Verified(rows, (source.found.columns[0].name,), seed)
