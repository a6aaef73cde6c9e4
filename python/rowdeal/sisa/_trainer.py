"""Keeps one checkpoint for each slice of each shard, whatever the framework."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from rowdeal._numbers import at_least, ceil_div
from rowdeal._output import durable
from rowdeal._output.drafts import sync_contents
from rowdeal._permutation import Permutation
from rowdeal.sisa._aggregation import mean_probability, vote
from rowdeal.sisa._costs import epoch_share
from rowdeal.sisa._errors import UntrainedError
from rowdeal.sisa._keys import key_of, seed_of, text_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from numpy.typing import ArrayLike, NDArray

    from rowdeal.sisa._container import Container
    from rowdeal.sisa._datasets import Data
    from rowdeal.sisa._ledger import Forgotten

Model = TypeVar("Model")

# Below the checkpoint's folder, so that `save` may add a suffix or make a folder of it.
_FILE = "model"


class Step:
    """What `fit` is to train on: one shard, up to and including one slice.

    Attributes:
        rows: The surviving rows, ascending.
        epochs: This slice's share of the trainer's epochs. It need not be whole.
        seed: Below 2**32, for all of `fit`'s randomness. It depends on the rows alone.
    """

    def __init__(self, trainer: Trainer[Any], shard: int, slice: int, forgotten: Forgotten) -> None:
        container = trainer.container
        self.shard, self.slice, self._trainer, self._forgotten = shard, slice, trainer, forgotten
        self.rows = container._rows(shard, slice, forgotten)
        self.rows.flags.writeable = False
        self.epochs = trainer.epochs * epoch_share(container.slices)
        self._order_seed = seed_of(container._histories.up_to(shard, slice, forgotten)[-1])
        self.seed = self._order_seed >> 32

    def batches(self) -> Iterator[Any]:
        """`epochs` passes over the rows, each in a new order. The last may stop part-way."""
        trainer, count = self._trainer, len(self.rows)
        total = max(round(self.epochs * count), 1)
        for epoch in range(ceil_div(total, count)):
            order = Permutation(count, self._order_seed, epoch)[: total - epoch * count]
            yield from trainer.container._served(
                trainer._load_rows, self.rows[order], trainer.batch_size, self._forgotten
            )


class Trainer(Generic[Model]):
    """Trains what a container's shards lack, and predicts with their models.

    Args:
        data: A `Dataset`, or a function from row numbers to a batch.
        fit: `fit(model, step)` trains on `step.batches()` and returns the model. For a shard's
            first step, the model is None.
        save: `save(model, path)` writes a file or folder at `path`, with or without a suffix.
        load: `load(path)` reads it again. Every step starts from what `load` returns, so a
            retrained model equals one that was trained in one go.
        config: All else that shapes the model, as for `Container.key`. Change it with `fit`.
        epochs: A shard costs as much as this many passes over its rows.
    """

    def __init__(
        self,
        container: Container,
        data: Data,
        *,
        fit: Callable[[Model | None, Step], Model],
        save: Callable[[Model, Path], object],
        load: Callable[[Path], Model],
        config: Any = None,
        epochs: float = 1,
        batch_size: int = 32,
    ) -> None:
        if not 0 < epochs < math.inf:
            raise ValueError(f"epochs must be above 0, not {epochs}")
        self.container, self._fit, self._save, self._load = container, fit, save, load
        self.epochs, self.batch_size = float(epochs), at_least(1, "batch_size", batch_size)
        self._config_text = text_of([config, self.epochs, self.batch_size, container.slices])
        self._load_rows = container._datasets.loader(data)
        self._checkpoints = container._checkpoints

    def train(self, shards: Iterable[int] | None = None) -> list[tuple[int, int]]:
        """Bring all shards, or these, up to date. Returns each `(shard, slice)` that it trained.

        Checkpoints that saw forgotten rows are deleted first. Other processes may train or forget
        meanwhile: a step whose rows change is thrown away and done again.
        """
        wanted = range(self.container.shards) if shards is None else shards
        wanted = [self.container._cell(shard, 0)[0] for shard in wanted]
        trained, settled = list[tuple[int, int]](), None
        workspace = self._checkpoints.workspace()
        try:
            while settled != (last_request := self.container._forgotten().last_request):
                settled = last_request
                self.container.purge()
                for shard in wanted:
                    trained += self._train_shard(shard, Path(workspace.join("checkpoint")))
        finally:
            workspace.remove()
        return trained

    def model(self, shard: int) -> Model:
        """The shard's finished model. One that saw a forgotten row is never returned."""
        shard, _ = self.container._cell(shard, 0)
        keys = self._keys(shard, self.container._forgotten())
        if not keys:
            raise UntrainedError(f"shard {shard} has no rows left, and so no model")
        key = keys[self.container.slices - 1]
        if not self._is_stored(key):
            raise UntrainedError(f"shard {shard} has no model for its present rows; call train()")
        return self._load(self._checkpoints.folder / key / _FILE)

    def predict(
        self,
        predict: Callable[[Model], ArrayLike],
        *,
        by: Literal["vote", "mean"] = "vote",
        weights: Literal["uniform", "size"] = "uniform",
    ) -> NDArray[Any]:
        """The class of each example, from `predict(model)` of each shard that has rows.

        `predict` returns a row of probabilities for each example, or for a vote, its class.
        `weights="size"` weighs a model by its shard's surviving rows.
        """
        if by not in ("vote", "mean") or weights not in ("uniform", "size"):
            raise ValueError("by must be 'vote' or 'mean', and weights 'uniform' or 'size'")
        sizes = self.container.sizes().sum(axis=1)
        if not sizes.any():
            raise UntrainedError("every row has been forgotten, so there is no model")
        outputs: Any = [predict(self.model(shard)) for shard in sizes.nonzero()[0]]
        shares = sizes[sizes > 0] if weights == "size" else None
        return (
            vote(outputs, shares) if by == "vote" else mean_probability(outputs, shares).argmax(1)
        )

    def _keys(self, shard: int, forgotten: Forgotten) -> dict[int, str]:
        """By slice. Those before the shard's first surviving row have no checkpoint."""
        container = self.container
        histories = container._histories.up_to(shard, container.slices - 1, forgotten)
        sizes = (container._deal.sizes[shard] - forgotten.counts[shard]).cumsum()
        return {
            at: key_of(each, self._config_text) for at, each in enumerate(histories) if sizes[at]
        }

    def _is_stored(self, key: str) -> bool:
        with self.container._database.reading() as db:
            return self._checkpoints.has(db, key)

    def _train_shard(self, shard: int, draft: Path) -> Iterator[tuple[int, int]]:
        while missing := self._next_step(shard):
            step, key, previous = missing
            try:
                model = (
                    self._load(self._checkpoints.folder / previous / _FILE) if previous else None
                )
            except Exception:
                if not previous or self._is_stored(previous):
                    raise
                continue  # another process has just purged it
            self._write(self._fit(model, step), draft)
            if self._commit(step, key, draft):
                yield shard, step.slice
            else:
                self.container.purge()

    def _next_step(self, shard: int) -> tuple[Step, str, str | None] | None:
        """The step after the shard's last checkpoint, its key, and that checkpoint's."""
        with self.container._database.writing() as db:
            forgotten = self.container._forgotten(db)
            keys = self._keys(shard, forgotten)
            stored = [at for at, key in keys.items() if self._checkpoints.has(db, key)]
            for at in stored:
                self._checkpoints.claim(db, keys[at], shard, at, forgotten.last_request)
        at = stored[-1] + 1 if stored else min(keys, default=-1)
        if at not in keys:
            return None
        return Step(self, shard, at, forgotten), keys[at], keys.get(at - 1)

    def _write(self, model: Model, draft: Path) -> None:
        if model is None:
            raise TypeError("fit must return the model")
        durable.remove_tree(os.fspath(draft))
        draft.mkdir()
        self._save(model, draft / _FILE)
        if not any(draft.iterdir()):
            raise ValueError("save must write to the path that it is given")
        sync_contents(draft)

    def _commit(self, step: Step, key: str, draft: Path) -> bool:
        """No request can come between this check of the key and the checkpoint's record."""
        with self.container._database.writing() as db:
            forgotten = self.container._forgotten(db)
            is_current = self._keys(step.shard, forgotten).get(step.slice) == key
            if is_current:
                self._checkpoints.add(db, key, draft)
                self._checkpoints.claim(db, key, step.shard, step.slice, forgotten.last_request)
        durable.remove_tree(os.fspath(draft))
        return is_current
