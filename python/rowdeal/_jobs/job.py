"""One run from input to published output: count, plan, move, publish."""

from __future__ import annotations

import os
import time
import zlib
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal import _core, _places
from rowdeal._engine import counting, moving, rewriting
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.digesting import digest_text
from rowdeal._engine.plan import Plan, least_writing_memory
from rowdeal._engine.source import Input
from rowdeal._errors import LayoutError
from rowdeal._formats import Table
from rowdeal._formats.tables import spec_by_name
from rowdeal._jobs.options import JobOptions, checked_tmp_dir, input_options, layout_of, runner_of
from rowdeal._names import format_suffix, split_codec
from rowdeal._numbers import plural, show_size
from rowdeal._output import layout as layouts
from rowdeal._output import manifest as manifests
from rowdeal._output.destination import Destination, Stream
from rowdeal._output.manifest import ColumnRecord, Manifest, PartRecord
from rowdeal._output.staging import Staging

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._engine.gathering import Written
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.discovery import Found, Path, Source
    from rowdeal._output.layout import Cutting, Target
    from rowdeal._tasks import Order


class Result(NamedTuple):
    """What a job wrote."""

    out: str | None  # None for stdout
    rows: int
    source_rows: int
    seed: int | None
    files: tuple[str, ...]  # the parts, column by column


class Operation:
    """What sets one kind of job apart: the order, and how its positions are cut."""

    name: str
    verb: str
    seed: int | None = None
    needs_folder = False
    is_resumable = True

    def identity(self) -> Any:
        """All that the output depends on, beside the input and the shared options."""
        raise NotImplementedError

    def guarded_paths(self) -> list[str]:
        """Further files that the job reads, and so must not replace."""
        return []

    def begin(self, job: Job) -> None:
        """Work that can fail before the input is counted."""

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        raise NotImplementedError

    def before_scatter(self, job: Job) -> None:
        """Work that only a column which spills needs."""


class Job:
    def __init__(
        self, operation: Operation, src: Source, out: Path | None, options: JobOptions
    ) -> None:
        self._started = time.monotonic()
        self.operation, self.options = operation, options
        self.out = None if out is None or os.fsdecode(out) == "-" else _places.checked(out)
        if self.out == "":
            raise ValueError("the output's name is empty")
        self.layout = layout_of(options)
        self.runner = runner_of(options)
        self.report = self.runner.report
        self._tmp_dir = checked_tmp_dir(options.get("tmp_dir"))
        command, joins_splits = f"rowdeal {operation.name}", operation.name == "unshuffle"
        self.input = Input(
            src, input_options(options, JobOptions), command, joins_splits=joins_splits
        )
        self.input.stamps.add(operation.guarded_paths())
        self.destination = Destination(self._tmp_dir)
        # A caller may change how a column is read and written.
        self.view: Callable[[Column], Column] = lambda column: column

    @property
    def came_in_parts(self) -> bool:
        return self.destination.is_folder and any(
            each.in_parts for each in self.input.found.columns
        )

    def run(self) -> Result:
        with (
            self._destination() as self.destination,
            self.runner.started(self.destination),
            self.input.explaining_errors(),
        ):
            resumable = self.operation.is_resumable and not self.input.has_pipes
            if self.destination.open(self._identity, resumable=resumable):
                assert self.out, "only a folder is published in steps"
                return self._finish(manifests.read(self.out))
            self.runner.on_tick = self.destination.tick
            if self.destination.journal.is_resumed:
                self.report.say("Resuming an earlier run")
            manifest = self._write()
            self.input.stamps.check()
            self.destination.publish(manifest.texts() if self.destination.is_folder else {})
        return self._finish(manifest)

    def _destination(self) -> Destination:
        out, found, options = self.out, self.input.found, self.options
        is_many = (
            self.operation.needs_folder or self.layout.is_sharded or options.get("row_numbers")
        )
        if out is None or _is_stream(out):
            if is_many or len(found.columns) > 1:
                raise ValueError(
                    "this output takes several files, so it needs a folder: give -o OUT"
                )
            if self.runner.budget.workers:
                raise ValueError("the workers of a cluster cannot write to a pipe: give -o OUT")
            stream = Stream(out, self._tmp_dir)
            if name := self.input.stamps.find(os.fstat(stream.descriptor)):
                with stream:
                    raise LayoutError(f"the output would be written to {name}, which is an input")
            return stream
        is_file = found.one_file or _is_named_as_file(out, found)
        is_folder = bool(is_many or not is_file or out.endswith("/") or _places.is_folder(out))
        overwrite = bool(options.get("overwrite"))
        kind: Callable[..., Destination] = Staging
        if _places.is_url(out):
            from rowdeal._output.bucket import Bucket as kind
        return kind(
            out,
            is_folder=is_folder,
            overwrite=overwrite,
            tmp_dir=self._tmp_dir,
            inputs=self.input.stamps,
        )

    def _identity(self) -> str:
        import hashlib

        options = [self.options.get(key) for key in ("memory", "threads", "row_numbers")]
        job = _core.VERSION, self.operation.name, self.operation.identity(), self.input.identity()
        return hashlib.sha256(
            ascii((job, self.layout, options, self._tmp_dir)).encode()
        ).hexdigest()

    def _write(self) -> Manifest:
        runner, destination = self.runner, self.destination
        columns = list(map(self.view, self.input.open(runner, destination)))
        self.report.columns(columns, self.input.found.skipped)
        if destination.is_folder:
            encodings = self.layout.folder_encodings(columns)
        else:
            encodings = [self.layout.file_encoding(columns[0], self.out)]
        self.operation.begin(self)

        readable = [rewriting.row_major(runner, destination, column) for column in columns]
        buffers = max(map(least_writing_memory, encodings))
        measured = counting.measure(runner, readable, destination.journal, keep_beside=buffers)
        self.measured, rows = measured, aligned_rows(measured)
        order, cutting = self.operation.select(self, rows)

        parts = sum(len(split.part_rows) for split in cutting.splits)
        runner.budget = runner.budget.with_files(parts * len(columns))
        if destination.is_folder:
            targets = [
                layouts.folder_target(*pair, cutting)
                for pair in zip(columns, encodings, strict=True)
            ]
        else:
            targets = [layouts.file_target(columns[0], encodings[0], cutting, self.out)]
        plan = partial(
            Plan, budget=runner.budget, spills_to_url=_places.is_url(destination.scratch_parent)
        )
        plans = list(map(plan, measured, targets))
        if self.options.get("row_numbers"):
            plans.append(plan(None, layouts.row_numbers_target(cutting, targets)))
        before_scatter = partial(self.operation.before_scatter, self)
        written = moving.move(runner, destination, plans, order, before_scatter)
        return Manifest(
            operation=self.operation.name,
            seed=self.operation.seed,
            source_rows=rows,
            positions=(cutting.first, cutting.first + cutting.rows),
            in_parts=cutting.in_parts,
            splits=cutting.splits,
            columns=[_record(plan.target, each) for plan, each in zip(plans, written, strict=True)],
        )

    def _finish(self, manifest: Manifest) -> Result:
        files: tuple[str, ...] = (self.out,) if self.out else ()
        if self.out and self.destination.is_folder:
            files = tuple(os.path.join(self.out, path) for path in manifest.part_paths)
        size = sum(part.bytes for column in manifest.columns for part in column.parts)
        of = f" of {manifest.source_rows:,}" if manifest.rows != manifest.source_rows else ""
        seed = "" if manifest.seed is None else f" with seed {manifest.seed}"
        splits = [f"{name} {sum(rows):,}" for name, rows in manifest.splits if name]
        details = [*splits, *([plural(len(files), "file")] if self.destination.is_folder else [])]
        seconds = time.monotonic() - self._started
        self.report.say(
            f"{self.operation.verb} {plural(manifest.rows, 'row')}{of}{seed} into "
            f"{self.out or 'stdout'} ({', '.join([*details, show_size(size)])}) in {seconds:.1f} s"
        )
        return Result(self.out, manifest.rows, manifest.source_rows, manifest.seed, files)


def _is_stream(out: str) -> bool:
    if out in ("/dev/stdout", "/dev/stderr") or out.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True  # renaming onto one of these would replace the link, not fill the file
    return os.path.exists(out) and not os.path.isfile(out) and not os.path.isdir(out)


def _is_named_as_file(out: str, found: Found) -> bool:
    """Nobody means a folder by `all.jsonl.gz`, but folders of tables are often `NAME.parquet`."""
    if len(found.columns) > 1 or spec_by_name(out):
        return False
    suffix = format_suffix(found.columns[0].paths[0])
    return bool(split_codec(out)[1] or (suffix and out.lower().endswith(suffix)))


def _record(target: Target, written: list[Written]) -> ColumnRecord:
    codec, parts = layouts.file_codec(target.encoding), []
    for part, (size, digest) in zip(target.parts, written, strict=True):
        header = target.format.header(part.rows)
        parts.append(
            PartRecord(
                part.path,
                codec,
                part.rows,
                size,
                len(header),
                zlib.crc32(target.format.names if isinstance(target.format, Table) else header),
                digest_text(digest),
            )
        )
    return ColumnRecord(target.name, target.format.spec, target.format.has_header, parts)
