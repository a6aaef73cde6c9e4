"""Orders of rows that blend corpora, or keep documents whole."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    mixed, slots = np.empty(total, np.int64), _order(total, rng)
    first_row = first_slot = 0
    for size, count in zip(sizes, apportion(total, weights).tolist(), strict=True):
        if count:
            positions = np.sort(slots[first_slot : first_slot + count])
            mixed[positions] = first_row + _passes(size, count, rng)
        first_row, first_slot = first_row + size, first_slot + count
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


def _passes(size: int, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """The first `count` rows of endless passes over `range(size)`, each in an order of its own."""
    whole, rest = divmod(count, size)
    last = _order(size, rng)[:rest]
    if not whole:
        return last
    return np.append(rng.permuted(np.broadcast_to(np.arange(size), (whole, size)), axis=1), last)


def _order(n: int, rng: np.random.Generator) -> Permutation:
    return Permutation(n, draw_seed(rng))
