"""Samples with weighted classes, and the uploaders and users of a Learnware market."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowdeal._errors import AlignmentError, ShortageError
from rowdeal._labels import encode, group
from rowdeal._numbers import at_least, plural
from rowdeal._random import generator
from rowdeal._rounding import Counts, apportion, checked_weights
from rowdeal._rows import checked_rows
from rowdeal.splits._deal import Rows

Weights = Sequence[float] | NDArray[Any]
Order = Sequence[int] | NDArray[Any]

UPLOADER_WEIGHTS = (4, 4, 1, 1)
USER_WEIGHTS = (3, 3, 1, 1, 1, 1)
_SIZE_BITS = 48  # quotas are floats, and must round to exact counts


class Sample(NamedTuple):
    rows: Rows
    order: Counts  # class c had the weight at order[c]


class Uploader(NamedTuple):
    train: Rows
    valid: Rows
    order: Counts


class Market(NamedTuple):
    uploaders: list[Uploader]
    users: list[Sample]


def by_class_weights(
    labels: Any, size: int, weights: Weights, order: Order | None = None, seed: int | None = None
) -> Sample:
    """`size` distinct rows, with class `c` (in sorted order) in proportion to `weights[order[c]]`.

    `order` is a permutation of the classes' positions, and by default a random one.

    Raises:
        ShortageError: A class has fewer rows than its share.
    """
    pool, checked = _Pool(labels, "labels"), checked_weights("weights", weights)
    if len(checked) != len(pool.classes):
        raise ValueError(f"there are {len(checked):,} weights for {len(pool.classes):,} classes")
    return _sample(pool, pool.quotas("size", size, checked), order, generator(seed))


def uploader(
    train_labels: Any,
    valid_labels: Any = None,
    *,
    train_size: int = 12_500,
    valid_size: int = 2_000,
    weights: Weights = UPLOADER_WEIGHTS,
    order: Order | None = None,
    seed: int | None = None,
) -> Uploader:
    """Training and validation rows under one order. Classes beyond `weights` get none.

    Without `valid_labels`, both come from `train_labels` and share no row.
    """
    rng, pool = generator(seed), _Pool(train_labels, "train_labels")
    order = pool.checked_order(order, rng)
    train = pool.quotas("train_size", train_size, weights)[order]
    valid = pool.quotas("valid_size", valid_size, weights)[order]
    if valid_labels is None or valid_labels is train_labels:
        train_rows, valid_rows = pool.draw([train, valid], rng)
        return Uploader(train_rows, valid_rows, order)
    held_out = _Pool(valid_labels, "valid_labels", like=pool)
    return Uploader(pool.draw([train], rng)[0], held_out.draw([valid], rng)[0], order)


def user(
    labels: Any,
    *,
    size: int = 3_000,
    weights: Weights = USER_WEIGHTS,
    rows: Any = None,
    order: Order | None = None,
    seed: int | None = None,
) -> Sample:
    """A user's rows. Classes beyond `weights` get none.

    Saved `rows` are checked and replayed, with `order`, or else the order that their classes show.
    """
    rng, pool = generator(seed), _Pool(labels, "labels")
    if rows is None:
        return _sample(pool, pool.quotas("size", size, weights), order, rng)
    saved = checked_rows(rows, len(pool.codes)).copy()
    if len(np.unique(saved)) < len(saved):
        raise ValueError("the saved rows name a row twice")
    quotas = pool.quotas("size", len(saved), weights)
    counts = np.bincount(pool.codes[saved], minlength=len(quotas))
    if order is None:
        order = np.empty_like(quotas)
        order[np.argsort(-counts, kind="stable")] = np.argsort(-quotas, kind="stable")
        return Sample(saved, order)
    order = pool.checked_order(order, rng)
    # Other tools round differently: Learnware gives all remainders to one class.
    if np.abs(counts - quotas[order]).max() > np.count_nonzero(weights):
        raise AlignmentError(
            f"the saved rows have {counts} of each class, where the weights and order "
            f"give {quotas[order]}; were they drawn from other labels?"
        )
    return Sample(saved, order)


def market(
    train_labels: Any,
    test_labels: Any,
    *,
    uploaders: int,
    users: int,
    disjoint: bool = False,
    train_size: int = 12_500,
    valid_size: int = 2_000,
    user_size: int = 3_000,
    uploader_weights: Weights = UPLOADER_WEIGHTS,
    user_weights: Weights = USER_WEIGHTS,
    seed: int | None = None,
) -> Market:
    """Uploaders and users, each with an order of its own.

    Training rows number `train_labels`; validation rows and users' rows number `test_labels`.
    With `disjoint`, no row is given out twice, and the orders are chosen to make room for that.
    """
    uploaders, users = at_least(0, "uploaders", uploaders), at_least(0, "users", users)
    if test_labels is train_labels:
        raise ValueError("users would be tested on training rows; hold some out with `stratified`")
    rng, train_pool = generator(seed), _Pool(train_labels, "train_labels")
    pools = train_pool, _Pool(test_labels, "test_labels", like=train_pool)
    # What each member takes of either pool, for each of its weights.
    quotas = np.zeros((uploaders + users, 2, len(train_pool.classes)), np.int64)
    if uploaders:
        quotas[:uploaders, 0] = train_pool.quotas("train_size", train_size, uploader_weights)
        quotas[:uploaders, 1] = train_pool.quotas("valid_size", valid_size, uploader_weights)
    if users:
        quotas[uploaders:, 1] = train_pool.quotas("user_size", user_size, user_weights)

    def needs(orders: Counts) -> Counts:
        return np.take_along_axis(quotas, orders[:, None], axis=2)

    orders = rng.random(quotas[:, 0].shape).argsort()
    room = np.stack([pool.sizes for pool in pools])
    if disjoint and (needs(orders).sum(axis=0) > room).any():
        orders = _packed(quotas, room, rng)
    train, test = (
        pool.draw(counts, rng) if disjoint else [pool.draw([own], rng)[0] for own in counts]
        for pool, counts in zip(pools, needs(orders).swapaxes(0, 1), strict=True)
    )
    return Market(
        list(map(Uploader, train[:uploaders], test, orders)),
        list(map(Sample, test[uploaders:], orders[uploaders:])),
    )


class _Pool:
    """Rows to draw from by class. With `like`, the classes are those of another pool."""

    def __init__(self, labels: Any, name: str, like: "_Pool | None" = None) -> None:
        encoded = encode(labels, name)
        self.name = name
        self.classes: list[Any] = encoded.classes.tolist()
        self.codes, self.sizes = encoded.codes, encoded.counts
        self._rows, _ = group(encoded)
        if like:
            sizes = dict(zip(self.classes, self.sizes.tolist(), strict=True))
            if strays := sizes.keys() - like.classes:
                raise AlignmentError(f"{name} has class {min(strays)!r}, and {like.name} does not")
            self.classes = like.classes
            self.sizes = np.array([sizes.get(label, 0) for label in like.classes])
        self._starts = self.sizes.cumsum() - self.sizes

    def quotas(self, name: str, size: int, weights: Weights) -> Counts:
        """The rows for each weight, with zeros added or dropped to leave one for each class."""
        given = np.trim_zeros(checked_weights("weights", weights), "b")
        if len(given) > len(self.classes):
            have = f"{self.name} has {len(self.classes):,}"
            raise ShortageError(f"the weights need {len(given):,} classes, but {have}")
        if at_least(0, name, size) >> _SIZE_BITS:
            raise ValueError(f"{name} must be below 2**{_SIZE_BITS}, not {size}")
        return np.pad(apportion(int(size), given), (0, len(self.classes) - len(given)))

    def checked_order(self, order: Order | None, rng: np.random.Generator) -> Counts:
        count = len(self.classes)
        if order is None:
            return rng.permutation(count)
        if not np.array_equal(np.sort(order), np.arange(count)):
            raise ValueError(f"order must hold each number below {count} once, one for each class")
        return checked_rows(order, name="position").copy()

    def draw(self, wanted: Sequence[Counts] | Counts, rng: np.random.Generator) -> list[Rows]:
        """Disjoint samples in random order, one for each list of rows by class."""
        counts = np.reshape(wanted, (len(wanted), len(self.classes)))
        totals = counts.sum(axis=0)
        if (lacking := totals > self.sizes).any():
            short = lacking.argmax()
            raise ShortageError(
                f"class {self.classes[short]!r} has {plural(self.sizes[short], 'row')} "
                f"in {self.name}, but its share is {totals[short]:,}"
            )
        places = [np.empty(0, np.int64)]
        for code in np.flatnonzero(totals):
            places.append(self._starts[code] + rng.choice(self.sizes[code], totals[code], False))
        codes, samples = counts.T.nonzero()
        owners = samples.repeat(counts[samples, codes])
        rows = self._rows[np.concatenate(places)[np.argsort(owners, kind="stable")]]
        return [rng.permutation(own) for own in np.split(rows, counts.sum(axis=1).cumsum())[:-1]]


def _sample(pool: _Pool, quotas: Counts, order: Order | None, rng: np.random.Generator) -> Sample:
    order = pool.checked_order(order, rng)
    return Sample(pool.draw([quotas[order]], rng)[0], order)


def _packed(quotas: Counts, room: Counts, rng: np.random.Generator) -> Counts:
    """Orders that spread the load: the largest quota first, to the class that it strains least."""
    members, _, classes = quotas.shape
    scale = np.maximum(room.mean(axis=1, keepdims=True), 1)
    loads = (quotas / scale).max(axis=1)
    orders = np.full((members, classes), -1)
    for flat in np.argsort(-loads, axis=None, kind="stable")[: np.count_nonzero(loads)]:
        member, weight = divmod(flat, classes)
        quota = quotas[member, :, weight, None]
        free = rng.permutation(np.flatnonzero(orders[member] < 0))
        left = ((room[:, free] - quota) / scale)[quota[:, 0] > 0].min(axis=0)
        chosen = free[left.argmax()]
        orders[member, chosen] = weight
        room = room - quota * (np.arange(classes) == chosen)
    for order, load in zip(orders, loads, strict=True):
        order[order < 0] = rng.permutation(np.flatnonzero(load == 0))
    return orders
