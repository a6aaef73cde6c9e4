"""Partitions among clients: disjoint arrays that hold every row between them."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rowdeal._errors import AlignmentError, ShortageError
from rowdeal._labels import encode, group
from rowdeal._numbers import at_least, even_bounds, plural
from rowdeal._permutation import Permutation
from rowdeal._random import draw_seed, generator
from rowdeal._rounding import Counts, apportion, apportion_within, checked_weights
from rowdeal.splits._deal import Rows, Shares, cut, deal

_POWERS = {"linear": 1, "square": 2}
_TRADING_ROUNDS = 16


def iid(labels: Any, clients: int, *, seed: int | None = None) -> list[Rows]:
    """Random rows, in sizes that differ by at most one. `labels` may be just the row count."""
    rows, clients = _row_count(labels), at_least(1, "clients", clients)
    check_enough(rows, clients, 1)
    return _random_parts(np.diff(even_bounds(0, rows, clients)), seed)


def by_sizes(
    labels: Any, sizes: Sequence[float] | NDArray[Any], *, seed: int | None = None
) -> list[Rows]:
    """Random rows, in `sizes`: counts that add up to all rows, or fractions that add up to 1."""
    rows, given = _row_count(labels), checked_weights("sizes", sizes)
    if np.asarray(sizes).dtype.kind == "f":
        if not math.isclose(given.sum(), 1, abs_tol=1e-6):
            raise ValueError(f"sizes that are fractions must add up to 1, not {given.sum():g}")
        return _random_parts(apportion(rows, given), seed)
    if given.sum() != rows:
        raise AlignmentError(f"the sizes add up to {given.sum():,.0f} rows, but there are {rows:,}")
    return _random_parts(given.astype(np.int64), seed)


def skewed_sizes(
    labels: Any,
    clients: int,
    skew: Literal["linear", "square", "exponential"] | float = "linear",
    *,
    min_size: int = 1,
    seed: int | None = None,
) -> list[Rows]:
    """Random rows, in sizes that grow with the client's rank `r` from 1: as r, r² or exp(r).

    A number as `skew` is the power of `r`, so -1 follows Zipf's law.
    """
    rows, clients = _row_count(labels), at_least(1, "clients", clients)
    min_size = at_least(0, "min_size", min_size)
    check_enough(rows, clients, min_size)
    ranks = np.arange(1.0, clients + 1)
    power = _POWERS.get(skew) if isinstance(skew, str) else skew
    if skew == "exponential":
        logs = ranks
    elif isinstance(power, Real) and abs(power) < 1e300:
        logs = float(power) * np.log(ranks)
    else:
        raise ValueError(f"skew must be 'linear', 'square', 'exponential' or a power, not {skew!r}")
    return _random_parts(apportion_within(rows, np.exp(logs - logs.max()), min_size, rows), seed)


def classes_per_client(
    labels: Any, clients: int, classes: int, *, seed: int | None = None
) -> list[Rows]:
    """Each client holds rows of exactly `classes` classes. A larger class has more holders."""
    clients, classes = at_least(1, "clients", clients), at_least(1, "classes", classes)
    rng, encoded = generator(seed), encode(labels)
    sizes, places = encoded.counts, clients * classes
    most_holders = np.minimum(sizes, min(clients, len(encoded.codes)))
    asked = f"{plural(clients, 'client')} with {classes:,} each"
    if places < len(sizes):
        raise ValueError(f"there are {len(sizes):,} classes, and {asked} hold only {places:,}")
    if places > int(most_holders.sum()):
        raise ShortageError(
            f"the classes have rows for {most_holders.sum():,} places, and {asked} need {places:,}"
        )
    mixed = rng.permutation(len(sizes))
    holders = np.empty_like(sizes)
    holders[mixed] = apportion_within(places, sizes[mixed], 1, most_holders[mixed])
    # No class has more holders than there are clients, so dealing in turn repeats none in a hand.
    hands = _traded(mixed.repeat(holders[mixed]).reshape(classes, clients).T, rng).reshape(-1)

    order = rng.permutation(places)
    order = order[np.argsort(hands[order], kind="stable")]
    held = hands[order]
    rank = np.arange(places) - (holders.cumsum() - holders)[held]
    each, extra = np.divmod(sizes, holders)
    shares = Shares(held, order // classes, each[held] + (rank < extra[held]))
    return deal(encoded, shares, clients, rng)


def shards(
    labels: Any, clients: int, shards_per_client: int = 2, *, seed: int | None = None
) -> list[Rows]:
    """Sorts the rows by label, cuts them into equal shards, and deals those out at random."""
    clients = at_least(1, "clients", clients)
    each = at_least(1, "shards_per_client", shards_per_client)
    rng, encoded = generator(seed), encode(labels)
    check_enough(len(encoded.codes), clients, each)
    shard_ends = np.array(even_bounds(0, len(encoded.codes), clients * each)[1:])
    class_ends = encoded.counts.cumsum()
    ends = np.union1d(shard_ends, class_ends)
    owners = rng.permutation(clients * each)[np.searchsorted(shard_ends, ends)] // each
    shares = Shares(np.searchsorted(class_ends, ends), owners, np.diff(ends, prepend=0))
    return deal(encoded, shares, clients, rng)


def by_group(ids: Any, clients: int | None = None, *, seed: int | None = None) -> list[Rows]:
    """A client for each id, in sorted order, or whole groups dealt evenly to `clients`.

    A client's rows stay in their original order.
    """
    rng, encoded = generator(seed), encode(ids, "ids")
    if clients is not None:
        clients, groups = at_least(1, "clients", clients), len(encoded.classes)
        if groups < clients:
            raise ShortageError(f"{clients:,} clients need a group each, but there are {groups:,}")
        encoded = encode((rng.permutation(groups) % clients)[encoded.codes])
    rows, bounds = group(encoded)
    return cut(rows, bounds.tolist())


def check_enough(rows: int, clients: int, each: int) -> None:
    if rows < clients * each:
        raise ShortageError(
            f"{plural(clients, 'client')} of at least {plural(each, 'row')} "
            f"take {clients * each:,}, but there are {rows:,}"
        )


def _row_count(labels: Any) -> int:
    if isinstance(labels, str | bytes | dict):
        raise TypeError(f"labels must be an array or a row count, not {type(labels).__name__}")
    return len(labels) if hasattr(labels, "__len__") else at_least(0, "the row count", labels)


def _random_parts(sizes: Counts, seed: int | None) -> list[Rows]:
    bounds = [0, *sizes.cumsum().tolist()]
    return cut(Permutation(bounds[-1], draw_seed(generator(seed)))[:], bounds)


def _traded(hands: Counts, rng: np.random.Generator) -> Counts:
    """Mixes which classes go together: random pairs of hands reshuffle those they don't share."""
    width = hands.shape[1]
    for _ in range(_TRADING_ROUNDS):
        hands = rng.permutation(hands)
        pairs = hands[len(hands) % 2 :].reshape(-1, 2 * width)
        pooled = np.sort(pairs)
        keys = rng.random(pooled.shape)
        shared = pooled[:, :-1] == pooled[:, 1:]
        keys[:, :-1][shared], keys[:, 1:][shared] = -1, 2
        traded = np.take_along_axis(pooled, keys.argsort(), axis=1)
        hands[len(hands) % 2 :] = traded.reshape(-1, width)
    return hands
