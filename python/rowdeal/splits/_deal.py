"""From how many rows of each class a part gets, to which rows those are."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowdeal import _core
from rowdeal._labels import Encoded
from rowdeal._machine import usable_cpus
from rowdeal._random import draw_seed
from rowdeal._rounding import Counts

Rows = NDArray[np.int64]


class Shares(NamedTuple):
    """Part `parts[i]` gets `counts[i]` rows of class `classes[i]`. A pair may come twice.

    A table of classes by parts could be far larger than the labels, and this list cannot.
    """

    classes: NDArray[Any]
    parts: NDArray[Any]
    counts: Counts


def joined(pieces: Iterable[Shares]) -> Shares:
    return Shares(*map(np.concatenate, zip(*pieces, strict=True)))


def deal(labels: Encoded, shares: Shares, parts: int, rng: np.random.Generator) -> list[Rows]:
    """Random rows for each part, in random order. The shares must use up every class."""
    table = np.stack(shares, axis=1)[np.argsort(shares.classes, kind="stable")]
    rows = np.empty(len(labels.codes), np.int64)
    seed, classes = draw_seed(rng), len(labels.classes)
    bounds = _core.deal(
        labels.codes.data, table.data, classes, parts, seed, usable_cpus(), rows.data
    )
    return cut(rows, bounds)


def cut(rows: Rows, bounds: Iterable[int]) -> list[Rows]:
    return [rows[start:stop] for start, stop in pairwise(bounds)]
