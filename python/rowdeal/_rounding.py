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
