"""An input from its names to its open columns, with what an earlier run recorded about it."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rowdeal import _places
from rowdeal._engine import decoders, pipes
from rowdeal._errors import Error, LayoutError
from rowdeal._inputs.columns import Inspector, Known
from rowdeal._inputs.discovery import Found, FoundColumn, discover
from rowdeal._inputs.files import list_files
from rowdeal._inputs.options import FormatRules
from rowdeal._inputs.stamps import Stamps
from rowdeal._inputs.stored import Stored
from rowdeal._names import STDIN
from rowdeal._output import manifest as manifests

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.discovery import Source
    from rowdeal._inputs.options import InputOptions
    from rowdeal._output.destination import Destination
    from rowdeal._output.manifest import Manifest

_NAMING_OPTIONS = ("concat", "aligned", "column", "exclude", "allow_gaps")


class Input:
    """`joins_splits` lets the splits of an earlier output be read as one dataset."""

    def __init__(
        self, src: Source, options: InputOptions, command: str, *, joins_splits: bool = False
    ) -> None:
        self.rules = FormatRules(options)
        naming: dict[str, Any] = {
            key: value for key, value in options.items() if key in _NAMING_OPTIONS and value
        }
        folder = None if naming else _only_folder(src)
        found = _as_recorded(folder, joins_splits) if folder else None
        self.found = found or discover(src, **naming, command=command)
        self.paths = [path for column in self.found.columns for path in column.paths]
        self._files = {path: pipes.as_file(path) for path in self.paths}
        self.stamps = Stamps(file for file in self._files.values() if file)
        self.has_pipes = None in self._files.values()
        self.has_urls = any(map(_places.is_url, self.paths))
        folders = {os.path.dirname(path) for path in self.stamps.stats}
        if folder and (found or manifests.read_if_any(folder)):
            folders = {folder}
        self.manifests = {at: each for at in folders if (each := manifests.read_if_any(at))}
        self.labels: dict[str, str] = {}  # the user's name for each temporary copy

    def open(
        self, runner: Runner, scratch: Destination, specs: Mapping[str, str] | None = None
    ) -> list[Column]:
        """Drains the pipes, and reads the head of every file. `specs` are formats by column."""
        if runner.budget.workers and (self.has_pipes or STDIN in self.paths):
            raise ValueError("the workers of a cluster cannot read a pipe; save it to a file")
        runner.budget = runner.budget.with_files(len(self.paths))
        stored = pipes.drain(
            runner, scratch, [path for path in self.paths if not self._files[path]]
        )
        for path, file in self._files.items():
            if file:
                stored[path] = Stored(pipes.label(path), file, self.stamps.stats[file].st_size)
        self.labels = {each.path: each.name for each in stored.values() if each.path != each.name}
        found = [(column, [stored[path] for path in column.paths]) for column in self.found.columns]
        inspector = Inspector(runner.worker, runner.budget.threads, self.rules, self.recorded())
        return decoders.with_threads(runner, inspector.open_all(found, specs or {}))

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Blames a changed input before its symptoms, and names files as the user does."""
        try:
            yield
        except (Error, OSError) as error:
            if isinstance(error, Error | FileNotFoundError) or not self.has_urls:
                self.stamps.check()
            for path, label in self.labels.items() if isinstance(error, Error) else ():
                error.args = (str(error).replace(path, label),)
            raise

    def identity(self) -> Any:
        names = [(column.name, column.paths) for column in self.found.columns]
        return names, self.stamps.fingerprint(), vars(self.rules)

    def recorded(self) -> dict[str, Known]:
        """What manifests say of the files, unless one was replaced since."""
        records = {
            os.path.abspath(os.path.join(folder, part.path)): (column, part)
            for folder, manifest in self.manifests.items()
            for column in manifest.columns
            for part in column.parts
        }
        known = {}
        for path, stats in self.stamps.stats.items() if records else ():
            column, part = records.get(os.path.abspath(path), (None, None))
            if column and part and part.bytes == stats.st_size:
                known[path] = column.known(part)
        return known


def recorded_columns(folder: str, manifest: Manifest) -> Found:
    """The columns of an output, in the order and with the names that its manifest gives."""
    columns, (split, part_rows) = [], manifest.splits[0]
    top = os.path.join(folder, split or "")
    for record in manifest.columns:
        paths = tuple(os.path.join(folder, part.path) for part in record.parts)
        for path, is_there in zip(paths, _places.each(_places.is_file, paths), strict=True):
            if not is_there:
                raise LayoutError(f"part {path} is missing, although the manifest lists it")
        # New output names mirror those within one split.
        first = paths[: len(part_rows)]
        (named,) = discover(first, concat=True, allow_gaps=True).columns
        below = os.path.relpath(os.path.commonpath([os.path.dirname(path) for path in first]), top)
        below = "" if below == "." else below + "/"
        names = named.part_names._replace(before=below + named.part_names.before)
        whole_name = below + (named.whole_name if manifest.in_parts else os.path.basename(paths[0]))
        columns.append(FoundColumn(record.name, paths, whole_name, names, manifest.in_parts))
    return Found(tuple(columns), (), one_file=False)


def _only_folder(src: Source) -> str | None:
    paths = src if isinstance(src, list | tuple) else [src]
    path = (
        _places.checked(paths[0])
        if len(paths) == 1 and isinstance(paths[0], str | os.PathLike)
        else ""
    )
    return path if _places.is_folder(path) else None


def _as_recorded(folder: str, joins_splits: bool) -> Found | None:
    """An earlier output is read as its manifest says, unless files were added to it."""
    manifest = manifests.read_if_any(folder)
    if not manifest or (manifest.splits[0].name and not joins_splits):
        return None
    found, listing = recorded_columns(folder, manifest), list_files([folder], ())
    if len(listing.files) > len(manifest.part_paths):
        return None
    return found._replace(skipped=listing.skipped)
