"""Orders of rows that blend corpora, or keep documents whole."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal import _core
from rowdeal._labels import encode, group
from rowdeal._numbers import at_least
from rowdeal._permutation import Permutation
from rowdeal._random import draw_seed, generator
from rowdeal._rounding import apportion, checked_weights


def mix(
    sizes: Iterable[int], weights: ArrayLike, total: int, seed: int | None = None
) -> NDArray[np.int64]:
    """`total` rows of several sources, numbered as if the sources lay end to end.

    Each source gives its share of `total`, rounded by largest remainder. Read from the start,
    the result repeats a row only once the rest of its source has come up as often.
    """
    sizes = [at_least(0, "a size", size) for size in sizes]
    weights, total = checked_weights("weights", weights), at_least(0, "total", total)
    if len(sizes) != len(weights):
        raise ValueError(f"there are {len(sizes)} sizes, but {len(weights)} weights")
    if sum(sizes) >> 63:
        raise ValueError(f"the sizes must add up to less than 2**63, not {sum(sizes)}")
    for source, (size, weight) in enumerate(zip(sizes, weights, strict=True)):
        if weight and not size:
            raise ValueError(f"source {source} has weight {weight:g}, but no rows")
    rng = generator(seed)
    counts = apportion(total, weights)
    # Source after source: the positions that it gets, and its rows for them.
    positions, rows, start = _order(total, rng)[:], np.empty(total, np.int64), 0
    for size, count in zip(sizes, counts.tolist(), strict=True):
        if count:
            positions[start : start + count].sort()
            _fill_with_passes(rows[start : start + count], size, rng)
            start += count
    rows += np.repeat(np.cumsum([0, *sizes[:-1]]), counts)
    mixed = np.empty(total, np.int64)
    mixed[positions] = rows
    return mixed


def by_group(ids: Any, seed: int | None = None) -> NDArray[np.int64]:
    """All rows, with the groups in random order and each group's rows together and in order."""
    encoded = encode(ids, "ids")
    rows, bounds = group(encoded)
    order = _order(len(encoded.counts), generator(seed))[:]
    counts = encoded.counts[order]
    # A row moves as far as the start of its group does.
    sources = np.repeat(bounds[order] - (counts.cumsum() - counts), counts)
    sources += np.arange(len(rows))
    return rows.take(sources)


def _fill_with_passes(out: NDArray[np.int64], size: int, rng: np.random.Generator) -> None:
    """The first rows of endless passes over `range(size)`, each in an order of its own."""
    whole, seed = len(out) - len(out) % size, draw_seed(rng)
    if whole < len(out):
        _core.Permutation(size, seed, 0).fill(0, out[whole:].data)
    if whole:
        passes = out[:whole].reshape(-1, size)
        passes[:] = np.arange(size)
        rng.permuted(passes, axis=1, out=passes)


def _order(n: int, rng: np.random.Generator) -> Permutation:
    return Permutation(n, draw_seed(rng))
