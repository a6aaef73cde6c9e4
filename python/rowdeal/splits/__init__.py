"""Rows chosen by class: skewed samples, clients of federated learning, and train/valid/test.

A split is made of int64 row numbers, for `Dataset.subset`, `rowdeal take` or torch's `Subset`.
Labels are an array, list, tensor or series with one value a row, and classes are in sorted order.
"""

from rowdeal._errors import ShortageError
from rowdeal.splits._cached import cached
from rowdeal.splits._clients import (
    by_group,
    by_sizes,
    classes_per_client,
    iid,
    shards,
    skewed_sizes,
)
from rowdeal.splits._counts import ClassCounts, class_counts
from rowdeal.splits._dirichlet import dirichlet
from rowdeal.splits._holdout import TrainValidTest, grouped, stratified
from rowdeal.splits._market import (
    Market,
    Sample,
    Uploader,
    by_class_weights,
    market,
    uploader,
    user,
)
from rowdeal.splits._saving import load, save
from rowdeal.splits._whitening import Normalize, Whiten

__all__ = [
    "ClassCounts",
    "Market",
    "Normalize",
    "Sample",
    "ShortageError",
    "TrainValidTest",
    "Uploader",
    "Whiten",
    "by_class_weights",
    "by_group",
    "by_sizes",
    "cached",
    "class_counts",
    "classes_per_client",
    "dirichlet",
    "grouped",
    "iid",
    "load",
    "market",
    "save",
    "shards",
    "skewed_sizes",
    "stratified",
    "uploader",
    "user",
]
