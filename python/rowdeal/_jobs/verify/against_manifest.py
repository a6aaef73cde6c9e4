"""Checks the files of an output folder against what its manifest records."""

from __future__ import annotations

import os
import zlib
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rowdeal._engine.digesting import Tally, digest_parts
from rowdeal._engine.source import recorded_columns
from rowdeal._errors import FormatError, LayoutError, VerificationError
from rowdeal._formats import Table
from rowdeal._inputs.columns import Inspector, Known
from rowdeal._inputs.files import list_files
from rowdeal._inputs.options import FormatRules
from rowdeal._inputs.series import shape
from rowdeal._inputs.stamps import Stamps
from rowdeal._inputs.stored import Stored
from rowdeal._names import MANIFEST
from rowdeal._numbers import plural
from rowdeal._output import manifest as manifests
from rowdeal._report import listed

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.discovery import FoundColumn
    from rowdeal._output.manifest import Manifest, PartRecord


def check_folder(runner: Runner, out: str, manifest: Manifest) -> list[Column]:
    """Returns the columns of the output."""
    with damage_as_failure():
        _check_split_manifests(out, manifest)
        found = recorded_columns(out, manifest).columns
        _check_other_files(runner, out, manifest)
        columns = [
            open_written(runner, each, list(map(record.known, record.parts)))
            for each, record in zip(found, manifest.columns, strict=True)
        ]
        tallies = digest_parts(runner, columns, manifest.part_bounds)
    for column, record, sums in zip(columns, manifest.columns, tallies, strict=True):
        for part, recorded, tally in zip(column.parts, record.parts, sums, strict=True):
            compare(part.file.name, tally, Tally(recorded.rows, recorded.digest), MANIFEST)
            _check_frame(runner, column, part.file, recorded)
    return columns


def open_written(runner: Runner, found: FoundColumn, known: list[Known]) -> Column:
    """Opens files whose format is not in doubt."""
    by_path = dict(zip(found.paths, known, strict=True))
    files = [Stored(path, path, stat.st_size) for path, stat in Stamps(found.paths).stats.items()]
    return Inspector(runner.worker, runner.budget.threads, FormatRules({}), by_path).open(
        found, files
    )


@contextmanager
def damage_as_failure() -> Iterator[None]:
    try:
        yield
    except (FormatError, LayoutError) as error:
        raise VerificationError(*error.args) from None


def compare(name: str, found: Tally, expected: Tally, basis: str) -> None:
    if found.rows != expected.rows:
        raise VerificationError(
            f"{name} has {plural(found.rows, 'row')}, but {basis} calls for {expected.rows:,}"
        )
    if found.digest != expected.digest:
        raise VerificationError(f"{name} does not match {basis}: rows were changed or moved")


def _check_frame(runner: Runner, column: Column, file: Stored, recorded: PartRecord) -> None:
    """The bytes outside the rows. A part may be compressed anew, so that size proves nothing."""
    if file.is_plain and file.size != recorded.bytes:
        raise VerificationError(f"{file.name} has {file.size:,} bytes, not {recorded.bytes:,}")
    if isinstance(column.format, Table):
        if zlib.crc32(column.format.names) != recorded.header_crc32:
            raise VerificationError(f"{file.name}: the names of its fields have changed")
    elif zlib.crc32(file.read(runner.worker, 0, recorded.header_bytes)) != recorded.header_crc32:
        raise VerificationError(f"{file.name}: its header has changed")


def _check_split_manifests(out: str, manifest: Manifest) -> None:
    for name, expected in manifest.of_splits().items():
        if manifests.read_if_any(os.path.join(out, name)) != expected:
            path = os.path.join(out, name, MANIFEST)
            raise VerificationError(f"{path} is missing, or disagrees with the one above it")


def _check_other_files(runner: Runner, out: str, manifest: Manifest) -> None:
    """Another column may be added to an output, but a stray part would be read as its rows."""
    ours, listing = set(manifest.part_paths), list_files([out], ())
    others = [path for path in listing.files if listing.relative(path) not in ours]
    shapes = set(map(shape, ours)) if others else set()
    for path in others:
        if shape(listing.relative(path)) in shapes:
            raise VerificationError(f"{path} is named like a part, but {MANIFEST} does not list it")
    if others:
        runner.report.say(f"Not part of the output, and not checked: {listed(others)}")
