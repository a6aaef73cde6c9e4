"""Cuts a large file into pieces of whole rows, so that threads can share it."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from rowdeal import _core
from rowdeal._numbers import KiB, MiB, ceil_div, even_bounds
from rowdeal._tasks import batches

if TYPE_CHECKING:
    from rowdeal._inputs.columns import Column, Part
    from rowdeal._tasks import Piece, Splitting

PIECE_BYTES = 32 * MiB
ROW_END_SEARCH = 64 * KiB
_MOST_PIECES_PER_FILE = 1024


def cut_pieces(
    worker: _core.Worker, part: Part, column: Column, most: int = _MOST_PIECES_PER_FILE
) -> list[Piece]:
    file, width = part.file, column.format.width
    if width == 0:
        return []
    if file.container:
        sizes = [group.decoded_bytes for group in file.groups]
        least = max(PIECE_BYTES, sum(sizes) // most)
        return [file.piece_of_groups(*groups) for groups in batches(sizes, least)]
    if not _is_cut(part):
        return [file.piece(part.start)]
    cuts, count = {part.start, file.size}, min(ceil_div(file.size - part.start, PIECE_BYTES), most)
    for offset in even_bounds(part.start, file.size, count)[1:-1]:
        if width:
            cuts.add(offset - (offset - part.start) % width)
        elif end := _row_end(file.read(worker, offset, ROW_END_SEARCH), column.format.splitting):
            cuts.add(offset + end)
    return [file.piece(start, stop) for start, stop in pairwise(sorted(cuts))]


def has_guessed_cuts(part: Part, column: Column) -> bool:
    """If a guess is wrong, the piece before the first such cut ends in an open quote, and fails."""
    return column.format.splitting["kind"] == "csv" and _is_cut(part)


def _is_cut(part: Part) -> bool:
    return (
        part.file.is_plain and not part.file.is_uncut and part.file.size - part.start > PIECE_BYTES
    )


def _row_end(data: bytes, splitting: Splitting) -> int:
    """Where a row ends in `data`, which starts anywhere, or 0."""
    if splitting["kind"] != "csv":
        return data.find(splitting["terminator"]) + 1
    line_end = data.find(b"\n") + 1
    # That line end may be quoted. Where both readings end a record, it does not matter.
    unquoted = set(_core.row_ends(splitting, data[line_end:]))
    quoted = (end - 1 for end in _core.row_ends(splitting, b'"' + data[line_end:]))
    return line_end + next((end for end in quoted if end in unquoted), 0)
