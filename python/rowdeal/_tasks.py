"""The plain data that the core is given. rust/core/src/engine defines each task's fields."""

from typing import Any, TypedDict

Task = dict[str, Any]
Order = dict[str, Any]
Splitting = dict[str, Any]
Encoding = dict[str, Any]


class Piece(TypedDict):
    """A run of whole rows in one file."""

    path: bytes
    codec: str | None
    window: int
    threads: int
    groups: dict[str, Any] | None  # of a Parquet or Arrow file; then `stop` is only their size
    start: int  # in the decoded bytes
    stop: int  # in the stored bytes


def stored_bytes(pieces: list[Piece]) -> int:
    """The bytes that reading these pieces takes from their files."""
    return sum(piece["stop"] - (0 if piece["codec"] else piece["start"]) for piece in pieces)


def decoding_threads(pieces: list[Piece]) -> int:
    return max((piece["threads"] for piece in pieces), default=1)


def batches(sizes: list[int], least: int) -> list[tuple[int, int]]:
    """Cuts a list into consecutive slices whose `sizes` reach `least`, but for the last."""
    slices, start, total = [], 0, 0
    for index, size in enumerate(sizes):
        total += size
        if total >= least or index == len(sizes) - 1:
            slices.append((start, index + 1))
            start, total = index + 1, 0
    return slices
