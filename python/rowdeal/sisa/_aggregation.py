"""Joins the predictions of the shards' models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal._arrays import as_array


def vote(outputs: ArrayLike, weights: ArrayLike | None = None) -> NDArray[Any]:
    """The class with the most votes for each example. A tie goes to the lowest.

    Args:
        outputs: For each model, a class for each example, or a row of scores whose highest
            is its vote.
        weights: One for each model. By default all count the same.
    """
    votes = _stacked(outputs)
    if votes.ndim == 3:
        votes = _without_nan(votes).argmax(axis=2)
    if votes.ndim != 2:
        raise ValueError(f"outputs must be (models, examples[, classes]), not {votes.shape}")
    shares = _checked_weights(weights, len(votes))
    # Sorting each example's votes needs no table of examples by classes, which could be huge.
    by_class = np.argsort(votes, axis=0, kind="stable")
    votes, support = np.take_along_axis(votes, by_class, axis=0), shares[by_class]
    for model in range(1, len(votes)):
        support[model] += support[model - 1] * (votes[model] == votes[model - 1])
    winners: NDArray[Any] = votes[support.argmax(axis=0), np.arange(votes.shape[1])]
    return winners


def mean_probability(outputs: ArrayLike, weights: ArrayLike | None = None) -> NDArray[np.float64]:
    """The weighted mean of `(models, examples, classes)` probabilities over the models."""
    probabilities = _stacked(outputs)
    if probabilities.ndim != 3:
        raise ValueError(f"outputs must be (models, examples, classes), not {probabilities.shape}")
    shares = _checked_weights(weights, len(probabilities))
    return np.tensordot(shares / shares.sum(), _without_nan(probabilities), axes=1)


def _stacked(outputs: ArrayLike) -> NDArray[Any]:
    """Each model's output may be a tensor."""
    return as_array([*map(as_array, outputs)] if isinstance(outputs, list | tuple) else outputs)


def _without_nan(scores: NDArray[Any]) -> NDArray[Any]:
    if np.isnan(scores).any():
        raise ValueError("a model's scores hold NaN")
    return scores


def _checked_weights(weights: ArrayLike | None, models: int) -> NDArray[np.float64]:
    shares = np.ones(models) if weights is None else np.asarray(weights, np.float64)
    if shares.shape != (models,) or not (0 < shares.sum() < np.inf and shares.min() >= 0):
        raise ValueError(f"each of {models} models needs a weight: none below 0, and some above")
    return shares
