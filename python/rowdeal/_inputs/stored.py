"""An input file as it is stored: where its bytes are, and how they are compressed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from rowdeal._errors import BudgetError, FormatError, WindowError
from rowdeal._numbers import GiB, MiB, memory_option, show_size

if TYPE_CHECKING:
    from rowdeal._core import Worker
    from rowdeal._tasks import Piece

CODEC_NAMES = {"gz": "gzip", "zst": "zstd", "xz": "xz", "bz2": "bzip2"}

# Enough for `zstd -19`, `xz -6` and `bzip2 -9`.
USUAL_WINDOW = 8 * MiB
_USUAL_TABLE_WINDOW = 32 * MiB
_LARGEST_WINDOW = 2 * GiB


class Group(NamedTuple):
    """A record batch, a row group or a share of a large one. The last two are estimates."""

    end: int  # as the core counts them
    stored_bytes: int
    decoded_bytes: int
    memory: int


class Stored(NamedTuple):
    name: str  # as the user knows it
    path: str  # where the worker finds it
    size: int
    codec: str | None = None
    window: int = 0  # the memory that its decoder may take
    container: str | None = None  # of a Parquet or Arrow file
    groups: tuple[Group, ...] = ()
    has_blocks: bool = True  # that can be decoded by themselves
    threads: int = 1  # that its decoder may take
    is_uncut: bool = False  # since a cut may have fallen within a row

    @property
    def is_plain(self) -> bool:
        return not (self.codec or self.container)

    def piece(self, start: int, stop: int | None = None) -> Piece:
        return {
            "path": os.fsencode(self.path),
            "codec": self.codec,
            "window": self.window,
            "threads": self.threads,
            "groups": None,
            "start": start,
            "stop": self.size if stop is None else stop,
        }

    def piece_of_groups(self, first: int, end: int) -> Piece:
        size = sum(group.stored_bytes for group in self.groups[first:end])
        span = tuple(self.groups[at - 1].end if at else 0 for at in (first, end))
        groups = {"container": self.container, "span": span}
        return {**self.piece(0, min(size, self.size)), "groups": groups}

    def whole(self, start: int) -> Piece:
        """All the rows, which start at `start`."""
        return self.piece_of_groups(0, len(self.groups)) if self.container else self.piece(start)

    def read(self, worker: Worker, start: int, limit: int) -> bytes:
        return self.read_widening(worker, start, limit)[1]

    def read_widening(self, worker: Worker, start: int, limit: int) -> tuple[Stored, bytes]:
        """Also gives this file with the window that it took to decode those bytes."""
        try:
            return self, worker.head(self.piece(start), limit)
        except WindowError:
            return self.widened().read_widening(worker, start, limit)

    def widened(self) -> Stored:
        if not 0 < self.window < _LARGEST_WINDOW:
            raise FormatError(f"{self.name} needs a window above {show_size(_LARGEST_WINDOW)}")
        return self._replace(window=2 * self.window)

    def check_window(self, memory: int, *, exact: bool = True) -> None:
        about = "" if exact else "at least "
        if self.container and self.window > max(memory, _USUAL_TABLE_WINDOW):
            raise BudgetError(
                f"{self.name} has pages or batches that are decoded {show_size(self.window)} at a "
                f"time, so reading it needs {about}{memory_option(self.window)}"
            )
        if self.codec and self.window > max(memory, USUAL_WINDOW):
            raise BudgetError(
                f"{self.name} was compressed with a window of {about}{show_size(self.window)}, "
                f"so reading it needs {about}{memory_option(self.window)}"
            )
