"""Shares threads among compressed files, where there are too few files to keep them busy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowdeal import _places
from rowdeal._core import DECODER_THREAD_BYTES
from rowdeal._numbers import MiB

if TYPE_CHECKING:
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column, Part
    from rowdeal._inputs.stored import Stored

# By codec. A zstd frame cannot be shared.
SMALLEST_SHARED = {"gz": 16 * MiB, "xz": MiB, "bz2": MiB}
# The decoders' part of the budget is one in this many.
MEMORY_DIVISOR = 8


def with_threads(runner: Runner, columns: list[Column]) -> list[Column]:
    """Each file gets threads by its size. Their memory is taken off the runner's budget."""
    budget = runner.budget
    files = [part.file for column in columns for part in column.parts]
    total = sum(file.size for file in files if file.codec)
    window = max((file.window for file in files), default=0)
    room = (budget.memory - budget.held - window) // MEMORY_DIVISOR
    spare, shares = room // DECODER_THREAD_BYTES, {}
    for file in sorted(filter(_is_shareable, files), key=lambda file: -file.size):
        threads = min(round(budget.lanes * file.size / total), budget.threads, spare)
        if threads > 1:
            shares[file], spare = threads, spare - threads
    if not shares:
        return columns
    runner.budget = budget._replace(held=budget.held + sum(shares.values()) * DECODER_THREAD_BYTES)

    def shared(part: Part) -> Part:
        return part._replace(file=part.file._replace(threads=shares.get(part.file, 1)))

    return [column._replace(parts=tuple(map(shared, column.parts))) for column in columns]


def _is_shareable(file: Stored) -> bool:
    # Gzip takes many small reads.
    is_far = file.codec == "gz" and _places.is_url(file.path)
    return file.codec in SMALLEST_SHARED and file.size >= SMALLEST_SHARED[file.codec] and not is_far
