"""Consecutive batches of an array, a Dataset, a dict of arrays or a torch-style dataset."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

import rowdeal
from rowdeal._arrays import is_tensor


def indexed(dataset: Any) -> Any:
    """`dataset` as something with a length in rows."""
    if isinstance(dataset, Mapping):
        return rowdeal.Dataset(dataset)
    if isinstance(dataset, str | bytes | tuple) or not is_indexed(dataset):
        raise TypeError(
            "dataset must be an array, a dict of arrays, a rowdeal.Dataset or a map-style "
            f"torch dataset, not {type(dataset).__name__}"
        )
    return dataset


def is_indexed(dataset: Any) -> bool:
    return hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")


def read(dataset: Any, start: int, stop: int) -> Any:
    """A copy of those rows: an array or tensor, or a dict or tuple of them."""
    if is_tensor(dataset):
        return dataset[start:stop].clone()
    if isinstance(dataset, rowdeal.Dataset):
        return dict(dataset[np.arange(start, stop)])
    if hasattr(dataset, "__array__"):
        return np.array(dataset[start:stop])
    return _stacked([dataset[row] for row in range(start, stop)])


def fields(batch: Any) -> dict[Any, Any]:
    """The columns of a batch by name or position. A lone array is under None."""
    if isinstance(batch, Mapping):
        return dict(batch)
    return dict(enumerate(batch)) if isinstance(batch, tuple) else {None: batch}


def _stacked(rows: list[Any]) -> Any:
    first = rows[0]
    if isinstance(first, Mapping):
        return {name: _stacked([row[name] for row in rows]) for name in first}
    if isinstance(first, tuple):
        return tuple(_stacked(list(field)) for field in zip(*rows, strict=True))
    if isinstance(first, str | bytes):
        return rows
    return sys.modules["torch"].stack(rows) if is_tensor(first) else np.stack(rows)
