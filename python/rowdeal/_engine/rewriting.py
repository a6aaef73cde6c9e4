"""Temporary copies of inputs that cannot be read as they are stored."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from rowdeal import _places
from rowdeal._engine.counting import check_rows
from rowdeal._formats import Matrix
from rowdeal._inputs.columns import Part
from rowdeal._inputs.stored import Stored
from rowdeal._numbers import MiB, ceil_div, clamp

if TYPE_CHECKING:
    from rowdeal._engine.runner import Runner
    from rowdeal._inputs.columns import Column
    from rowdeal._output.destination import Destination

TILE_BYTES = 8 * MiB


def seekable(runner: Runner, scratch: Destination, part: Part, width: int) -> tuple[str, int]:
    """A plain file with the rows of a matrix, and the offset of the first."""
    file = part.file
    if not file.codec and _places.is_file(file.path):
        return file.path, part.start
    file.check_window(runner.budget.memory)
    path = scratch.scratch_file(f".unpacked-{os.urandom(4).hex()}")
    task = {
        "task": "unpack",
        "pieces": [file.piece(part.start)],
        "format": {"kind": "fixed", "width": width},
        "path": os.fsencode(path),
    }
    check_rows(part, runner.result("decoding", task, file.size)[0]["rows"])
    return path, 0


def row_major(runner: Runner, scratch: Destination, column: Column) -> Column:
    """Transposes the parts that are in Fortran order, where no row lies in one place."""
    parts = []
    for part in column.parts:
        if part.column_major and column.format.width:
            assert isinstance(column.format, Matrix)
            runner.budget.require(4 * column.format.width, f"transposing {part.file.name}")
            if _places.is_url(scratch.scratch_parent):
                raise ValueError(
                    f"{part.file.name} is in Fortran order, so it needs a --tmp-dir on disk"
                )
            source, start = seekable(runner, scratch, part, column.format.width)
            path = scratch.scratch_file(f".transposed-{os.urandom(4).hex()}")
            _transpose(runner, source, start, path, part.rows or 0, column.format)
            if source != part.file.path:
                os.unlink(source)
            part = Part(Stored(part.file.name, path, os.path.getsize(path)), 0, part.rows)
        parts.append(part)
    return column._replace(parts=tuple(parts))


def _transpose(
    runner: Runner, source: str, start: int, path: str, rows: int, format: Matrix
) -> None:
    """In tiles that are about square, so that reads and writes are large for any shape."""
    import numpy as np

    item, items = format.dtype.itemsize, math.prod(format.shape)
    opaque = np.dtype((np.void, item)) if item not in (1, 2, 4, 8) else np.dtype(f"u{item}")
    tile_items = max(1, TILE_BYTES // item)
    height = clamp(max(math.isqrt(tile_items), tile_items // items), 1, rows)
    breadth = clamp(ceil_div(tile_items, height), 1, items)
    runner.report.stage("transposing", rows * format.width)
    with _places.open_binary(source, "rb") as stored, open(path, "w+b") as copy:
        for top in range(0, rows, height):
            for left in range(0, items, breadth):
                tile = np.empty((min(breadth, items - left), min(height, rows - top)), opaque)
                for at, run in enumerate([tile] if height == rows else tile, left):
                    stored.seek(start + (at * rows + top) * item)
                    stored.readinto(run.reshape(-1).view(np.uint8).data)
                tile = np.ascontiguousarray(tile.T)
                for at, run in enumerate([tile] if breadth == items else tile, top):
                    copy.seek((at * items + left) * item)
                    copy.write(run.reshape(-1).view(np.uint8).data)
            runner.report.progress(top * format.width)
        # Each row is now in one place, but with its own axes still reversed.
        step = max(1, TILE_BYTES // format.width)
        for top in range(0, rows, step) if len(format.shape) > 1 else ():
            copy.seek(top * format.width)
            block = np.frombuffer(copy.read(step * format.width), opaque)
            axes = 0, *range(len(format.shape), 0, -1)
            copy.seek(top * format.width)
            copy.write(block.reshape(-1, *format.shape[::-1]).transpose(axes).tobytes())
