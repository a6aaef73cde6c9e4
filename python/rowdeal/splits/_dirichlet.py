"""Label skew from a Dirichlet distribution, with a least size that needs no retries."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._labels import encode
from rowdeal._numbers import at_least
from rowdeal._random import generator
from rowdeal._rounding import Counts, round_shares, sum_by, take_evenly
from rowdeal.splits._clients import check_enough
from rowdeal.splits._deal import Rows, Shares, deal, joined

Floats = NDArray[np.float64]

_CELLS_AT_ONCE = 1 << 18


def dirichlet(
    labels: Any,
    clients: int,
    alpha: float | Sequence[float] | Floats,
    *,
    min_size: int = 10,
    seed: int | None = None,
) -> list[Rows]:
    """Divides each class among the clients in proportions drawn from Dirichlet(alpha).

    Args:
        alpha: One for all clients, or one each. At 0.01 most clients hold mainly one class; at 100
            all look alike.
        min_size: A client that draws fewer rows is topped up from those that have more, with a
            mix of classes as skewed as `alpha` says. `len(labels) // clients` evens the sizes.

    Raises:
        ShortageError: There are fewer than `clients * min_size` rows.
    """
    clients, min_size = at_least(1, "clients", clients), at_least(0, "min_size", min_size)
    rng, encoded = generator(seed), encode(labels)
    check_enough(len(encoded.codes), clients, min_size)
    alphas = _checked_alphas(alpha, clients)
    if not len(encoded.codes):
        return [np.empty(0, np.int64) for _ in range(clients)]
    shares = joined(_draw(encoded.counts, alphas, rng))
    shares = _topped_up(shares, len(encoded.classes), alphas, min_size, rng)
    return deal(encoded, shares, clients, rng)


def _checked_alphas(alpha: Any, clients: int) -> Floats:
    alphas = np.asarray(alpha)
    if alphas.dtype.kind not in "iuf":
        raise TypeError(f"alpha must be a number, or one for each client, not {alpha!r}")
    if alphas.shape not in ((), (clients,)):
        raise ValueError(f"alpha has shape {alphas.shape}, but there are {clients:,} clients")
    if not (np.isfinite(alphas) & (alphas > 0)).all():
        raise ValueError(f"alpha must be finite and above 0, not {alpha}")
    return np.broadcast_to(alphas.astype(np.float64).clip(min=1e-300), clients)


def _draw(class_sizes: Counts, alphas: Floats, rng: np.random.Generator) -> Iterator[Shares]:
    for classes in _blocks(np.arange(len(class_sizes)), width=len(alphas)):
        weights = _gammas(np.broadcast_to(alphas, (len(classes), len(alphas))), rng)
        table = round_shares(weights, class_sizes[classes], rng)
        found, clients = table.nonzero()
        yield Shares(classes[found], clients, table[found, clients])


def _topped_up(
    shares: Shares, classes: int, alphas: Floats, min_size: int, rng: np.random.Generator
) -> Shares:
    """Large clients offer their surplus across their classes; small ones choose from all of it."""
    sizes = sum_by(shares.parts, shares.counts, len(alphas))
    short = np.flatnonzero(sizes < min_size)
    if not len(short):
        return shares
    offered = take_evenly(shares.counts, shares.parts, (sizes - min_size).clip(min=0), rng)
    spare = sum_by(shares.classes, offered, classes)

    queue = rng.permutation(short)
    place = np.full(len(alphas), len(queue))
    place[queue] = np.arange(len(queue))
    by_place = np.argsort(place[shares.parts])
    places = place[shares.parts[by_place]]
    gains = []
    for block in _blocks(np.arange(len(queue)), width=classes):
        clients = queue[block]
        own = by_place[slice(*np.searchsorted(places, [block[0], block[-1] + 1]))]
        held = np.zeros((len(block), classes), np.int64)
        held[place[shares.parts[own]] - block[0], shares.classes[own]] = shares.counts[own]
        table = _choose(held, min_size - sizes[clients], alphas[clients], spare, rng)
        spare -= table.sum(axis=0)
        found, chosen = table.nonzero()
        gains.append(Shares(chosen, clients[found], table[found, chosen]))

    gained = joined(gains)
    given = take_evenly(
        offered, shares.classes, sum_by(gained.classes, gained.counts, classes), rng
    )
    return joined([shares._replace(counts=shares.counts - given), gained])


def _choose(
    held: Counts, needs: Counts, alphas: Floats, spare: Counts, rng: np.random.Generator
) -> Counts:
    """The spare rows that each client takes, in a mix drawn given the rows that it holds.

    Every round either serves all clients or uses up a class, so the rounds are bounded.
    """
    taken = np.zeros_like(held)
    while len(waiting := np.flatnonzero(needs)):
        left = np.flatnonzero(spare)
        cells = np.ix_(waiting, left)
        mixes = _gammas(alphas[waiting, None] + held[cells] + taken[cells], rng) * spare[left]
        asked = round_shares(mixes, needs[waiting], rng)
        granted = np.diff(np.minimum(asked.cumsum(axis=0), spare[left]), axis=0, prepend=0)
        taken[cells] += granted
        needs = needs - sum_by(waiting, granted.sum(axis=1), len(needs))
        spare = spare - sum_by(left, granted.sum(axis=0), len(spare))
    return taken


def _gammas(alphas: Floats, rng: np.random.Generator) -> Floats:
    """Dirichlet draws by row, scaled so that the largest of each is 1.

    For a small alpha, plain gamma draws all underflow to 0, so these are made as logarithms.
    """
    logs = np.log(rng.standard_gamma(alphas + 1)) - rng.standard_exponential(alphas.shape) / alphas
    return np.exp(logs - logs.max(axis=1, keepdims=True))  # type: ignore[no-any-return]


def _blocks(items: Counts, width: int) -> list[Counts]:
    step = max(_CELLS_AT_ONCE // width, 1)
    return [items[start : start + step] for start in range(0, len(items), step)]
