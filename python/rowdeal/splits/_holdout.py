"""Training, validation and test rows, with classes in proportion or groups kept whole."""

from typing import Any, NamedTuple

import numpy as np

from rowdeal._errors import ShortageError
from rowdeal._labels import encode
from rowdeal._numbers import at_least
from rowdeal._random import generator
from rowdeal._rounding import Counts, take_evenly
from rowdeal.splits._deal import Rows, Shares, deal


class TrainValidTest(NamedTuple):
    train: Rows
    valid: Rows
    test: Rows


def stratified(
    labels: Any, *, valid: float = 0.1, test: float = 0.1, seed: int | None = None
) -> TrainValidTest:
    """Each part holds the classes in the proportions of the whole.

    `valid` and `test` are row counts or fractions of all rows, and `train` gets the rest.
    """
    rng, encoded = generator(seed), encode(labels)
    valid, test = _sizes(len(encoded.codes), valid, test)
    classes = np.arange(len(encoded.classes))
    one_owner = np.zeros(len(classes), np.uint8)
    held = take_evenly(encoded.counts, one_owner, np.array([valid + test]), rng)
    tested = take_evenly(held, one_owner, np.array([test]), rng)
    counts = np.concatenate([encoded.counts - held, held - tested, tested])
    shares = Shares(np.tile(classes, 3), np.arange(3).repeat(len(classes)), counts)
    return TrainValidTest(*deal(encoded, shares, 3, rng))


def grouped(
    ids: Any, *, valid: float = 0.1, test: float = 0.1, seed: int | None = None
) -> TrainValidTest:
    """All rows with the same id land in the same part.

    `valid` and `test` are row counts or fractions of all rows, met as far as whole groups allow.
    """
    rng, encoded = generator(seed), encode(ids, "ids")
    groups = len(encoded.classes)
    wanted = zip((1, 2), _sizes(len(encoded.codes), valid, test), strict=True)
    targets = {part: size for part, size in wanted if size}
    if groups <= len(targets):
        raise ShortageError(f"{len(targets) + 1} parts need a group each, but there are {groups}")
    parts = np.zeros(groups, np.int64)
    while targets:
        part, size = targets.popitem()
        free = rng.permutation(np.flatnonzero(parts == 0))
        chosen = _fill(encoded.counts[free], size)
        parts[free[chosen[: len(free) - len(targets) - 1]]] = part  # a group is left for each other
    return TrainValidTest(*deal(encoded, Shares(np.arange(groups), parts, encoded.counts), 3, rng))


def _sizes(rows: int, valid: float, test: float) -> tuple[int, int]:
    sizes = _size(rows, "valid", valid), _size(rows, "test", test)
    if sum(sizes) >= rows:
        raise ShortageError(
            f"valid and test take {sum(sizes):,} of the {rows:,} rows, and leave none to train on"
        )
    return sizes


def _size(rows: int, name: str, given: float) -> int:
    if not isinstance(given, float | np.floating):
        return at_least(0, name, given)
    if not 0 <= given < 1:
        raise ValueError(f"{name} must be a row count, or a fraction below 1, not {given}")
    return max(round(rows * float(given)), 1) if given else 0


def _fill(sizes: Counts, room: int) -> Counts:
    """Takes each group in turn if it fits, then the smallest of the rest if that comes closer."""
    taken = np.zeros(len(sizes), bool)
    fitting = np.flatnonzero(sizes <= room)
    while len(fitting):
        run = fitting[sizes[fitting].cumsum() <= room]
        taken[run] = True
        room -= sizes[run].sum()
        fitting = fitting[len(run) :]
        fitting = fitting[sizes[fitting] <= room]
    rest = np.flatnonzero(~taken)
    if len(rest) and (sizes[rest].min() < 2 * room or not taken.any()):
        taken[rest[sizes[rest].argmin()]] = True
    return np.flatnonzero(taken)
