"""`info`: what an input holds, and how a shuffle would move it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

from rowdeal import _places
from rowdeal._engine import counting, disk
from rowdeal._engine.alignment import aligned_rows
from rowdeal._engine.plan import Plan
from rowdeal._engine.source import Input
from rowdeal._jobs.options import JobOptions, checked_tmp_dir, input_options, layout_of, runner_of
from rowdeal._jobs.shuffle import Shuffle
from rowdeal._output.destination import Destination
from rowdeal._output.layout import folder_target
from rowdeal._report import describe

if TYPE_CHECKING:
    from rowdeal._inputs.discovery import Source
    from rowdeal._output.splits import SplitSizes


def info(
    src: Source = None,
    *,
    n: int | None = None,
    split: SplitSizes | None = None,
    **options: Unpack[JobOptions],
) -> dict[str, Any]:
    """Count the rows of `src`, and plan a shuffle with these options without running it.

    The result is what `rowdeal info --json` prints; docs/commands.md lists its fields.
    """
    operation, layout = Shuffle(None, n, split), layout_of(options)
    runner = runner_of(options)
    source = Input(src, input_options(options, JobOptions), "rowdeal info", joins_splits=True)
    scratch = Destination(checked_tmp_dir(options.get("tmp_dir")))
    with scratch, runner.started(scratch), source.explaining_errors():
        columns = source.open(runner, scratch)
        encodings = layout.folder_encodings(columns)
        measured = counting.measure(runner, columns, scratch.journal, keep_beside=None)
    rows = aligned_rows(measured)
    cutting = operation.cut(layout, rows, any(column.found.in_parts for column in columns))
    plans = [
        Plan(
            each,
            folder_target(each.column, encoding, cutting),
            runner.budget,
            spills_to_url=_places.is_url(scratch.scratch_parent),
        )
        for each, encoding in zip(measured, encodings, strict=True)
    ]
    recorded = source.manifests if source.recorded() else {}
    return {
        "rows": rows,
        "columns": [_column(each, plan) for each, plan in zip(measured, plans, strict=True)],
        "passed_over": list(source.found.skipped),
        "written_by": [
            {"folder": folder or os.curdir, "operation": manifest.operation, "seed": manifest.seed}
            for folder, manifest in recorded.items()
        ],
        "plan": {
            "memory": runner.budget.memory,
            "threads": runner.budget.threads,
            "parts": len(plans[0].target.parts),
            "output_bytes": sum(map(disk.output_bytes, plans)),
            "spill_bytes": sum(plan.spill_bytes for plan in plans),
            "peak_disk_bytes": disk.peak_disk(plans),
        },
    }


def _column(measured: counting.Measured, plan: Plan) -> dict[str, Any]:
    column = measured.column
    return {
        "name": column.name,
        "format": column.format.spec,
        "description": describe(column),
        "codec": column.codec,
        "rows": measured.rows,
        "stored_bytes": column.stored_bytes,
        "decoded_bytes": measured.bytes,
        "longest_row_bytes": measured.longest,
        "strategy": plan.strategy,
        "parts": [
            {"path": part.file.name, "rows": rows, "stored_bytes": part.file.size}
            for part, rows in zip(column.parts, measured.part_rows, strict=True)
        ],
    }
