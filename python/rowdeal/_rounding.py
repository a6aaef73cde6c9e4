"""Proportions as whole numbers of rows that add up exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def checked_weights(name: str, given: Any) -> NDArray[np.float64]:
    weights = np.asarray(given)
    if weights.dtype.kind not in "iuf" or weights.ndim != 1:
        raise TypeError(f"{name} must be a list of numbers, not {given!r}")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(f"{name} must be finite, not negative and not all zero: {weights}")
    return weights.astype(np.float64)


def apportion(total: int, weights: NDArray[Any]) -> Counts:
    """Rounds each quota down, and gives the rows left over to the largest remainders."""
    quotas = weights / weights.max()
    quotas *= total / quotas.sum()
    counts = quotas.astype(np.int64)
    # Equal remainders go by position, whatever their last bits.
    largest_first = np.argsort((counts - quotas).round(9), kind="stable")
    counts[largest_first[: total - counts.sum()]] += 1
    return counts  # type: ignore[no-any-return]


def apportion_within(total: int, weights: NDArray[Any], low: int, high: Counts | int) -> Counts:
    """As `apportion`, with every count from `low` to `high`. The total must allow that."""
    counts = np.zeros(len(weights), np.int64)
    free = np.arange(len(weights))
    highs = np.broadcast_to(high, len(weights))
    while len(free):
        wanted = apportion(total, weights[free])
        counts[free] = bounded = wanted.clip(low, highs[free])
        excess = bounded.sum() - total
        if not excess:
            break
        # Only those on the side that is further out are sure to stay at their bound.
        settled = bounded > wanted if excess > 0 else bounded < wanted
        total -= bounded[settled].sum()
        free = free[~settled]
    return counts


def round_shares(weights: NDArray[np.float64], totals: Counts, rng: np.random.Generator) -> Counts:
    """Divides `totals[i]` by `weights[i]`. A quota goes up or down at random, without bias."""
    marks = weights.cumsum(axis=1)
    marks /= marks[:, -1:]
    marks *= totals[:, None]
    marks += rng.random((len(totals), 1))
    return np.diff(np.minimum(marks.astype(np.int64), totals[:, None]), prepend=0)


def take_evenly(
    counts: Counts, owners: NDArray[Any], totals: Counts, rng: np.random.Generator
) -> Counts:
    """Takes `totals[o]` from the counts of each owner, in proportion and without bias."""
    mixed = rng.permutation(len(counts))
    order = mixed[np.argsort(owners[mixed], kind="stable")]
    counts, owners = counts[order], owners[order]
    held = sum_by(owners, counts, len(totals))
    ends = counts.cumsum() - (held.cumsum() - held)[owners]
    divisors = np.maximum(held, 1)
    offsets = rng.integers(divisors)[owners]
    if held.max(initial=0) >= 1 << 31:  # the products would overflow
        ends = ends.astype(object)
    after, before = (
        (marks * totals[owners] + offsets) // divisors[owners] for marks in (ends, ends - counts)
    )
    taken = np.empty_like(counts)
    taken[order] = after - before
    return taken


def sum_by(owners: NDArray[Any], counts: Counts, length: int) -> Counts:
    return np.bincount(owners, counts, length).astype(np.int64)
