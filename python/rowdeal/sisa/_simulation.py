"""Made-up requests, for choosing shards and slices. Low row numbers are the likely ones."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rowdeal._numbers import at_least, plural
from rowdeal._permutation import Permutation
from rowdeal._shard_rows import Rows

Distribution = Literal["uniform", "exponential", "pareto"]

_BLOCK_ROWS = 1 << 20
_FRACTIONS = 1 << 52


def request_risk(
    rows: int, distribution: Distribution = "uniform", parameter: float | None = None
) -> NDArray[np.float64]:
    """Each row's chance of being the one that a request names.

    `parameter` is the exponential's rate, by default `ln(20) / rows`, or Pareto's shape, by
    default 1.16, which is the 80/20 rule.
    """
    rows = at_least(1, "rows", rows)
    risk = np.exp(_log_weights(np.arange(rows), rows, distribution, parameter))
    return risk / float(risk.sum())


def simulate_requests(
    rows: int,
    count: int,
    distribution: Distribution = "uniform",
    parameter: float | None = None,
    *,
    seed: int = 0,
) -> Rows:
    """`count` different rows in the order of their requests, drawn as `request_risk` says."""
    rows, count = at_least(1, "rows", rows), at_least(0, "count", count)
    if count > rows:
        raise ValueError(f"{plural(rows, 'row')} cannot make {count:,} different requests")
    if distribution == "uniform" and parameter is None:
        return Permutation(rows, seed, epoch=1)[:count]  # epoch 0 is the deal of the same seed
    # Each row waits for an exponential time at its own rate, and the first to arrive are taken.
    fractions, step = Permutation(_FRACTIONS, seed), max(count, _BLOCK_ROWS)
    first, times = np.empty(0, np.int64), np.empty(0)
    for start in range(0, rows, step):
        block = np.arange(start, min(start + step, rows))
        waits = np.log(-np.log((fractions[block] + 0.5) / _FRACTIONS))
        waits -= _log_weights(block, rows, distribution, parameter)
        first, times = np.concatenate([first, block]), np.concatenate([times, waits])
        earliest = np.argpartition(times, count - 1)[:count]
        first, times = first[earliest], times[earliest]
    return first[np.argsort(times)]


def _log_weights(
    block: Rows, rows: int, distribution: str, parameter: float | None
) -> NDArray[np.float64]:
    if parameter is not None and (distribution == "uniform" or not 0 < parameter < math.inf):
        raise ValueError(f"{parameter} is no parameter of the {distribution} distribution")
    match distribution:
        case "uniform":
            return np.zeros(len(block))
        case "exponential":
            return -(parameter or math.log(20) / rows) * block.astype(np.float64)
        case "pareto":
            return -((parameter or 1.16) + 1) * np.log1p(block, dtype=np.float64)
    raise ValueError(f"distribution must be uniform, exponential or pareto, not {distribution!r}")
