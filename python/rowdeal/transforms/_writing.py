"""Streams a plan into a `.npy` file, a few boxes at a time."""

import os
from typing import BinaryIO

from rowdeal._engine.budget import HEADROOM, Budget
from rowdeal._numbers import KiB, MiB, ceil_div, clamp
from rowdeal.transforms._boxes import BOX_BYTES, Boxes, bytes_of, on_threads
from rowdeal.transforms._plan import Plan

_SMALLEST_BOX = 64 * KiB
# A thread holds its box, the pages that it came from, and up to 8 bytes of index for each byte.
_MEMORY_PER_BOX_BYTE = 12
_BUDGET_PER_ZSTD_WORKER = 128 * MiB


class _Pieces:
    """The bytes of each box. The source's pages are let go once they have been used."""

    def __init__(self, plan: Plan, budget: Budget) -> None:
        share = (budget.memory // 2 + HEADROOM) // (_MEMORY_PER_BOX_BYTE * budget.threads)
        self.boxes: Boxes = plan.boxes(clamp(share, _SMALLEST_BOX, BOX_BYTES))
        self._plan = plan
        self._release_every = max(1, ceil_div(plan.rereads_over, max(1, self.boxes.bytes_each)))

    def __call__(self, number: int) -> memoryview:
        if number % self._release_every == 0:
            self._plan.source.release()
        return bytes_of(self._plan.piece(self.boxes[number]))


def write(plan: Plan, path: str, budget: Budget) -> None:
    """Compresses if the name ends in `.zst`."""
    header, pieces = plan.header(), _Pieces(plan, budget)
    try:
        with open(path, "wb") as file:
            if path.endswith(".zst"):
                _compress(file, header, pieces, budget)
            else:
                _place(file, header, pieces, plan.most_threads or budget.threads)
    except OSError as error:
        error.filename = error.filename or path
        raise


def _place(file: BinaryIO, header: bytes, pieces: _Pieces, threads: int) -> None:
    def write_box(number: int) -> None:
        data, at = pieces(number), len(header) + pieces.boxes.offset(pieces.boxes[number])
        while data:
            written = os.pwrite(file.fileno(), data, at)
            data, at = data[written:], at + written

    file.write(header)
    on_threads(write_box, len(pieces.boxes), threads)


def _compress(file: BinaryIO, header: bytes, pieces: _Pieces, budget: Budget) -> None:
    import zstandard

    workers = min(budget.threads, budget.memory // _BUDGET_PER_ZSTD_WORKER)
    compressor = zstandard.ZstdCompressor(write_checksum=True, threads=workers)
    with compressor.stream_writer(file, closefd=False) as stream:
        stream.write(header)
        for number in range(len(pieces.boxes)):
            stream.write(pieces(number))
