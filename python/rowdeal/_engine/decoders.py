"""Shares threads among compressed files, where there are too few files to keep them busy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowdeal import _places
from rowdeal._core import DECODER_THREAD_BYTES
from rowdeal._numbers import MiB
from rowdeal._tasks import decoding_threads

if TYPE_CHECKING:
    from rowdeal._engine.counting import Measured
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._inputs.stored import Stored

# The stored bytes that are worth a thread, by codec. A zstd frame cannot be shared.
BYTES_PER_THREAD = {"gz": 8 * MiB, "xz": MiB // 2, "bz2": MiB // 2}
# The decoders' part of the budget is one in this many.
_MEMORY_DIVISOR = 8
# So that a small file beside a large one does not cost that a thread.
_ROUNDING = 0.1


def with_threads(runner: Runner, columns: list[Column]) -> list[Column]:
    """Each file gets threads by its size. Their memory is taken off the runner's budget."""
    budget = runner.budget
    files = [part.file for column in columns for part in column.parts]
    total = sum(file.size for file in files if file.codec)
    window = max((file.window for file in files), default=0)
    room = (budget.memory - budget.held - window) // _MEMORY_DIVISOR
    spare, shares = min(room // DECODER_THREAD_BYTES, budget.lanes), {}
    for file in sorted((file for file in files if file.codec), key=lambda file: -file.size):
        share = int(budget.lanes * file.size / total + _ROUNDING)
        if share > 1 and (threads := min(share, _useful(file), budget.threads, spare)) > 1:
            shares[file], spare = threads, spare - threads
    if not shares:
        return columns
    taken = sum(shares.get(file, 0) for file in files) * DECODER_THREAD_BYTES
    runner.budget = budget._replace(held=budget.held + taken)
    return [
        each.with_files(part.file._replace(threads=shares.get(part.file, 1)) for part in each.parts)
        for each in columns
    ]


def yield_to_rows(runner: Runner, columns: list[Measured], writing: int) -> None:
    """After counting, takes back the threads if nothing needs them, or a column their memory."""
    shared = [piece for column in columns for piece in column.pieces if piece["threads"] > 1]
    if not shared:
        return
    now, taken = runner.budget, sum(piece["threads"] for piece in shared) * DECODER_THREAD_BYTES
    whole, left = now._replace(held=now.held - taken), [c for c in columns if not c.is_kept]

    def would_fit(column: Measured) -> bool:
        most = whole.for_rows(writing, column.window)
        # With a margin, since the plan may find that writing takes more.
        return most - 2 * taken < column.footprint(now.threads) <= most

    if any(map(would_fit, left)) or all(decoding_threads(column.pieces) == 1 for column in left):
        for column in columns:
            column.pieces = [{**piece, "threads": 1} for piece in column.pieces]
        runner.worker.release([])  # for what the decoders have freed
        runner.budget = whole


def _useful(file: Stored) -> int:
    # Gzip takes many small reads.
    is_far = file.codec == "gz" and _places.is_url(file.path)
    if file.codec not in BYTES_PER_THREAD or is_far or not file.has_blocks:
        return 1
    return file.size // BYTES_PER_THREAD[file.codec]
