"""What the planner would do with a corpus in a bucket that is too large to try.

python -m benches.sizing [--terabytes 100] [--workers 512] [--memory 4G]
"""

import argparse
from itertools import pairwise

from rowdeal import _core
from rowdeal._engine.budget import Budget
from rowdeal._engine.counting import Measured, task_slices
from rowdeal._engine.plan import Plan
from rowdeal._formats import Head, inspect
from rowdeal._inputs.columns import Column, Part
from rowdeal._inputs.discovery import FoundColumn
from rowdeal._inputs.stored import Stored
from rowdeal._names import numbered
from rowdeal._numbers import MiB, ceil_div, show_size
from rowdeal._output.layout import Layout, folder_target

PART_BYTES, ROW_BYTES, LONGEST_ROW, COMPRESSION = 10**9, 4000, 4 * MiB, 3
READ_BYTES, UPLOAD_BYTES = 4 * MiB, 8 * MiB


def plan_for(decoded_bytes: int, budget: Budget) -> Plan:
    """For zstd JSONL in parts of `PART_BYTES`, as counting would have found it."""
    name, count = "docs.jsonl.zst", decoded_bytes // PART_BYTES
    file = Stored(name, f"s3://bucket/{name}", PART_BYTES // COMPRESSION, "zst", 8 * MiB)
    format = inspect(Head(name, bytes, b"{}\n"), "lines", None).format
    found = FoundColumn(name, (file.path,), name, numbered(name), in_parts=True)
    column = Column(found, format, (Part(file, 0, None),) * count)
    source = Measured(_core.Worker(), column)
    source.piece_bytes, source.piece_rows = [PART_BYTES] * count, [PART_BYTES // ROW_BYTES] * count
    source.longest = LONGEST_ROW
    layout = Layout(None, None, None, None)
    (encoding,), cutting = layout.folder_encodings([column]), layout.cut({None: source.rows}, True)
    return Plan(source, folder_target(column, encoding, cutting), budget, spills_to_url=True)


def estimate(plan: Plan) -> dict[str, str]:
    cuts, source = plan.cuts, plan.source
    task_bytes = plan.spill_bytes // len(cuts.scatters)
    run_bytes, scatter_memory = plan.scatter_memory(task_bytes)
    runs, buckets = len(cuts.scatters) * ceil_div(task_bytes, run_bytes), len(cuts.buckets) - 1
    shape = plan.shape(plan.bytes // len(cuts.gathers), plan.budget.working)
    bucket_bytes = max(b - a for a, b in pairwise(cuts.buckets)) * ROW_BYTES
    # A bucket that does not fit is scattered again by its gather task, into pieces that do.
    pieces = ceil_div(2 * bucket_bytes, shape.bucket_bytes) * (bucket_bytes > shape.bucket_bytes)
    spill_passes = 2 if pieces else 1
    again = buckets * ceil_div(bucket_bytes, shape.bucket_bytes) * pieces + bool(
        pieces
    ) * plan.spill_bytes // (16 * MiB)
    stored = source.column.stored_bytes
    reads = 2 * stored // READ_BYTES + runs * (buckets + len(cuts.gathers)) + again
    writes = (spill_passes * plan.spill_bytes + stored) // UPLOAD_BYTES
    return {
        "Count tasks": f"{len(task_slices(source.pieces)):,}",
        "Scatter tasks, and spill objects": f"{len(cuts.scatters):,}",
        "Gather tasks": f"{len(cuts.gathers):,}",
        "Output objects": f"{len(plan.target.parts):,}",
        "Spill": show_size(plan.spill_bytes),
        "Times that a row is spilled": str(spill_passes),
        "A bucket's share of a run, read at once": show_size(plan.spill_bytes // runs // buckets),
        "Read requests": f"{reads / 1e6:,.0f} million",
        "Write requests": f"{writes / 1e6:,.0f} million",
        "Memory of a task": show_size(max(scatter_memory, shape.memory)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terabytes", type=float, default=100)
    parser.add_argument("--workers", type=int, default=512)
    parser.add_argument("--memory", default="4G")
    options = parser.parse_args()
    budget = Budget.of(options.memory, 1)._replace(workers=options.workers)
    for name, value in estimate(plan_for(int(options.terabytes * 1e12), budget)).items():
        print(f"| {name} | {value} |")
