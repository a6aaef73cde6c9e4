"""Batches of a dataset, chosen by the samplers."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal._arrow import field_values, is_table
from rowdeal._labels import encode
from rowdeal._numbers import at_least
from rowdeal._permutation import Permutation, checked_seed
from rowdeal._random import draw_seed
from rowdeal._reading.dataset import Dataset
from rowdeal._rows import checked_rows
from rowdeal.sampling._adaptive import AdaptiveSampler
from rowdeal.sampling._arguments import checked_choice
from rowdeal.sampling._pairs import PairSampler
from rowdeal.sampling._state import State, Stateful, checksum

_PAIR_OPTIONS = ("embeddings", "kernel", "scale", "pool", "threads")


class LabelledBatch(NamedTuple):
    data: Any  # the column beside the labels, or a dict if there are several
    labels: Any
    rows: NDArray[np.int64]


class _Split(NamedTuple):
    dataset: Dataset
    rows: NDArray[np.int64]  # rising
    codes: NDArray[Any]  # the class of each of `rows`


class AdaptiveLoader(Stateful):
    """Loads batches by loss, as pairs or uniformly, and learns from what `update` feeds back.

    Args:
        dataset: A `rowdeal.Dataset`, or the dict of arrays to make one from.
        labels: The name of the column that holds the labels.
        splits: For each name, rows of `dataset`, or a dataset of held-out rows. Unless it is
            given, "train" is every row of `dataset` that no other split holds.
        anchors: Whether the anchors of pairs are drawn uniformly or by their weights.
        seed: From 0 to 2**64 - 1. By default the system supplies one.
        **options: The settings of `AdaptiveSampler` and `PairSampler`.

    Attributes:
        classes: The sorted labels of all splits, one for each one-hot column.
        train_rows: The training rows, rising. The samplers number them from 0.
        singletons: The `AdaptiveSampler`.
    """

    def __init__(
        self,
        dataset: Dataset | Mapping[str, Any],
        labels: str = "y",
        *,
        splits: Mapping[str, Any] | None = None,
        anchors: Literal["uniform", "adaptive"] = "uniform",
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(seed)
        adaptive = checked_choice("anchors", anchors, "uniform", "adaptive") == "adaptive"
        self._label_column = labels
        self.classes, self._splits = _encode(_resolve(_as_dataset(dataset), splits or {}), labels)
        _, self.train_rows, codes = self._splits["train"]
        self._positions = dict.fromkeys(self._splits.keys() - {"train"}, 0)
        self._order_seed = draw_seed(self._generator)
        pairwise = {name: options.pop(name) for name in _PAIR_OPTIONS if name in options}
        self.singletons = AdaptiveSampler(len(codes), seed=draw_seed(self._generator), **options)
        pairwise |= {
            "anchors": self.singletons if adaptive else None,
            "seed": draw_seed(self._generator),
        }
        self._pairs = PairSampler(codes, **pairwise) if codes.min() < codes.max() else None

    @property
    def pairs(self) -> PairSampler:
        """The `PairSampler`."""
        if self._pairs is None:
            raise ValueError("pairs need two classes or more, and the training rows hold one")
        return self._pairs

    def load_batch(
        self,
        batch_size: int = 16,
        method: Literal["singleton", "pairwise", "uniform"] = "singleton",
        one_hot: bool = True,
        split: str = "train",
    ) -> LabelledBatch:
        """Data, labels and their row numbers in the split's dataset.

        `method` chooses training rows. Other splits go round one shuffled order, so that a
        full turn holds each row once.
        """
        checked_choice("method", method, "singleton", "pairwise", "uniform")
        dataset, rows, codes = self._splits[checked_choice("split", split, *self._splits)]
        size = at_least(1, "batch_size", batch_size)
        if split != "train":
            positions = (self._positions[split] + np.arange(size)) % len(rows)
            chosen = Permutation(len(rows), self._order_seed)[positions]
            self._positions[split] += size
        elif method == "uniform":
            chosen = self._generator.integers(len(rows), size=size)
        else:
            chosen = (self.pairs if method == "pairwise" else self.singletons).sample(size)
        data = dict(dataset[rows[chosen]])
        labels = data.pop(self._label_column)
        labels = field_values(labels.column(0)) if is_table(labels) else labels
        if one_hot:
            labels = np.zeros((size, len(self.classes)), np.float32)
            labels[np.arange(size), codes[chosen]] = 1
        elif isinstance(labels, np.ndarray):
            labels = labels.reshape(size)
        return LabelledBatch(data.popitem()[1] if len(data) == 1 else data, labels, rows[chosen])

    def update(
        self, rows: ArrayLike, losses: ArrayLike | None = None, embeddings: ArrayLike | None = None
    ) -> None:
        """Feeds back each row's loss, embedding or both. If one is refused, nothing changes."""
        if losses is None and embeddings is None:
            raise TypeError("update needs losses or embeddings")
        chosen = self._among_training_rows(rows)
        rows = self.train_rows[chosen]
        moved = None if embeddings is None else self.pairs._checked_embeddings(rows, embeddings)
        if losses is not None:
            self.singletons._update(chosen, losses, rows)
        if moved is not None:
            self.pairs._write(chosen, moved)

    def importance(self, rows: ArrayLike, beta: float = 0.4) -> NDArray[np.float64]:
        """`AdaptiveSampler.importance` for the rows of a "singleton" batch."""
        return self.singletons.importance(self._among_training_rows(rows), beta)

    def state_dict(self, *, embeddings: bool = True) -> dict[str, Any]:
        """A copy of everything that later batches depend on. See `PairSampler.state_dict`."""
        return self._state(self._contents(embeddings))

    def _among_training_rows(self, rows: ArrayLike) -> NDArray[np.int64]:
        rows, count = checked_rows(rows), len(self.train_rows)
        if self.train_rows[-1] == count - 1:
            return checked_rows(rows, count)
        chosen = np.searchsorted(self.train_rows[:-1], rows)
        if (strangers := rows[self.train_rows[chosen] != rows]).size:
            raise IndexError(f"row {strangers[0]} is not a training row")
        return chosen

    def _settings(self) -> dict[str, Any]:
        splits = {
            name: {"rows": len(rows), "checksum": checksum(rows) ^ checksum(codes)}
            for name, (_, rows, codes) in self._splits.items()
        }
        return {"type": "AdaptiveLoader", "splits": splits}

    def _contents(self, embeddings: bool = True) -> dict[str, Any]:
        return {
            "singletons": self.singletons.state_dict(),
            "pairs": self._pairs and self._pairs.state_dict(embeddings=embeddings),
            "order_seed": self._order_seed,
            "positions": dict(self._positions),
        }

    def _check(self, state: State) -> None:
        super()._check(state)
        checked_seed(state["order_seed"])
        for name in self._positions:
            at_least(0, "a position", state["positions"][name])
        self.singletons._check(state["singletons"])
        if self._pairs:
            self._pairs._check(state["pairs"])

    def _restore(self, state: State) -> None:
        self.singletons.load_state_dict(state["singletons"])
        if self._pairs:
            self._pairs.load_state_dict(state["pairs"])
        self._order_seed, self._positions = state["order_seed"], dict(state["positions"])


def _as_dataset(given: Dataset | Mapping[str, Any]) -> Dataset:
    return given if isinstance(given, Dataset) else Dataset(given)


def _resolve(
    dataset: Dataset, splits: Mapping[str, Any]
) -> dict[str, tuple[Dataset, NDArray[np.int64]]]:
    """Each split's dataset and rows. No held-out row is a training row."""
    resolved = {}
    for name, given in splits.items():
        if not isinstance(given, Dataset | Mapping):
            resolved[name] = dataset, np.sort(checked_rows(given, len(dataset)))
        elif name == "train":
            raise TypeError("the training split must be row numbers of the dataset")
        else:
            resolved[name] = (own := _as_dataset(given)), np.arange(len(own))
    held_out = np.zeros(len(dataset), bool)
    for name, (source, rows) in resolved.items():
        if name != "train" and source is dataset:
            held_out[rows] = True
    _, train = resolved.setdefault("train", (dataset, np.flatnonzero(~held_out)))
    if (shared := train[held_out[train]]).size:
        raise ValueError(f"row {shared[0]} is both a training row and in another split")
    for name, (_, rows) in resolved.items():
        if not len(rows):
            raise ValueError(f"the split {name!r} has no rows")
        if (repeated := rows[1:][rows[1:] == rows[:-1]]).size:
            raise ValueError(f"the split {name!r} holds row {repeated[0]} twice")
        rows.flags.writeable = False
    return resolved


def _encode(
    splits: dict[str, tuple[Dataset, NDArray[np.int64]]], column: str
) -> tuple[NDArray[Any], dict[str, _Split]]:
    """Numbers the classes alike in all splits. Only the labels are read."""
    encoded = []
    for name, (dataset, rows) in splits.items():
        checked_choice("labels", column, *dataset.columns)
        labels, title = dataset.select(column), f"the column {column!r} of the split {name!r}"
        encode(labels[rows[:1]][column], title)  # refuses a wide column before it fills memory
        encoded.append(encode(labels[rows][column], title))
    # As Python objects, classes of different types are refused, where NumPy would convert them.
    classes, codes, _ = encode([label for each in encoded for label in each.classes.tolist()])
    renumberings = np.split(codes, np.cumsum([len(each.classes) for each in encoded])[:-1])
    return classes, {
        name: _Split(*split, renumbering[each.codes])
        for (name, split), each, renumbering in zip(
            splits.items(), encoded, renumberings, strict=True
        )
    }
