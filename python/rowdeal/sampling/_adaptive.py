"""Rows drawn in proportion to weights that follow their losses."""

from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal import _core
from rowdeal._arrays import real_array
from rowdeal._errors import StateError
from rowdeal._numbers import at_least, plural
from rowdeal._random import draw_seed
from rowdeal._rows import checked_rows
from rowdeal.sampling._arguments import checked_choice, checked_number, one_each
from rowdeal.sampling._batches import Batches
from rowdeal.sampling._state import State, Stateful, check_packed, pack, unpack


class AdaptiveSampler(Stateful):
    """Draws from `range(n)` in proportion to weight. A draw or an update takes O(log n).

    Args:
        n: The number of rows.
        decay: How much of a weight one update replaces, from 0 to 1.
        initial: Every row's first weight.
        loss_scaling: The loss that makes a row e times as likely as one without loss.
        seed: From 0 to 2**64 - 1. By default the system supplies one.
        rule: "exponential" is `w = (1 - decay) * w + decay * exp(loss / loss_scaling)`.
            "priority" is prioritised replay's `w = (loss + epsilon) ** alpha`.
    """

    def __init__(
        self,
        n: int,
        decay: float = 0.9,
        initial: float = 1.0,
        loss_scaling: float = 100,
        seed: int | None = None,
        *,
        rule: Literal["exponential", "priority"] = "exponential",
        alpha: float = 0.6,
        epsilon: float = 1e-6,
    ) -> None:
        super().__init__(seed)
        self._n = at_least(1, "n", n)
        if self._n >> 63:
            raise ValueError(f"n must be below 2**63, not {n}")
        self._decay = checked_number("decay", decay, most=1)
        self._loss_scaling = checked_number("loss_scaling", loss_scaling, zero=False)
        self._rule = checked_choice("rule", rule, "exponential", "priority")
        self._alpha = checked_number("alpha", alpha)
        self._epsilon = checked_number("epsilon", epsilon)
        self._tree = _core.SumTree(self._n)
        initial = checked_number("initial", initial, most=self._tree.limit())
        self._tree.reset(np.array([initial]).data)

    @property
    def n(self) -> int:
        return self._n

    @property
    def weights(self) -> NDArray[np.float64]:
        """A read-only copy of all weights. `set_weights` changes them."""
        weights, _, _ = self._read(None)
        weights.flags.writeable = False
        return weights

    def sample(self, k: int, *, replace: bool = True) -> NDArray[np.int64]:
        """`k` rows. Without `replace`, each is drawn among those not yet drawn in this call."""
        k = at_least(0, "k", k)
        if (drawable := self._tree.drawable()) < (min(k, 1) if replace else k):
            raise ValueError(
                f"cannot draw {plural(k, 'row' if replace else 'distinct row')} "
                f"from {drawable:,} with a weight above 0"
            )
        rows = np.empty(k, np.int64)
        self._tree.draw(draw_seed(self._generator), bool(replace), rows.data)
        return rows

    def batches(
        self, batch_size: int, count: int | None = None, *, replace: bool = True
    ) -> Batches:
        """A `batch_sampler` for torch, of `count` batches or enough for `n` rows."""
        return Batches(partial(self.sample, replace=replace), self._n, batch_size, count)

    def update(self, rows: ArrayLike, losses: ArrayLike) -> None:
        """Applies the rule to each row in turn. If one loss is refused, nothing changes."""
        rows = checked_rows(rows, self._n)
        self._update(rows, losses, rows)

    def set_weights(self, rows: ArrayLike, weights: ArrayLike) -> None:
        """Gives each row its weight, or all of them one. A row of weight 0 is never drawn."""
        rows, given = checked_rows(rows, self._n), real_array("weights", weights)
        weights = one_each("weights", given if given.ndim else given.repeat(len(rows)), len(rows))
        if (index := self._tree.blend(rows.data, weights.data, 1.0)) is not None:
            raise self._bad_weight(rows[index], weights[index])

    def probabilities(self, rows: ArrayLike | None = None) -> NDArray[np.float64]:
        """The chance of each of `rows`, or of every row, in one draw."""
        weights, total, _ = self._read(rows)
        if not total:
            raise ValueError("no row has a weight above 0")
        return np.divide(weights, total, out=weights)

    def importance(self, rows: ArrayLike, beta: float = 0.4) -> NDArray[np.float64]:
        """Factors for the rows' losses that undo the bias of sampling, fully at `beta` = 1.

        They are `(n * probability) ** -beta`, over the largest that a drawable row has.
        Ask for them before `update` changes the probabilities.
        """
        beta = checked_number("beta", beta, most=1)
        weights, _, least = self._read(rows)
        if np.count_nonzero(weights) < len(weights):
            row = checked_rows(rows)[weights.argmin()]
            raise ValueError(f"row {row} has weight 0, so it has no importance weight")
        return np.power(np.divide(least, weights, out=weights), beta, out=weights)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tree": self.weights}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _tree=_core.SumTree(attributes["_n"]))
        self._tree.reset(attributes["_tree"].data)

    def _update(self, rows: NDArray[np.int64], losses: ArrayLike, names: NDArray[np.int64]) -> None:
        """`names` are the numbers that the caller knows the rows by."""
        losses = one_each("losses", losses, len(rows))
        exponential = self._decay, self._loss_scaling
        priority = (self._alpha, self._epsilon) if self._rule == "priority" else None
        if (index := self._tree.update(rows.data, losses.data, exponential, priority)) is not None:
            loss = losses[index]
            if not np.isfinite(loss):
                cause = "is not finite"
            elif loss < 0:
                cause = "is negative; pass absolute errors"
            else:
                remedy = "raise loss_scaling" if self._rule == "exponential" else "lower alpha"
                cause = f"gives a weight that overflows; {remedy}"
            raise ValueError(f"the loss of row {names[index]}, {loss:g}, {cause}")

    def _read(self, rows: ArrayLike | None) -> tuple[NDArray[np.float64], float, float]:
        """The rows' weights, the total of all weights, and the least above 0."""
        numbers = None if rows is None else checked_rows(rows, self._n).data
        weights = np.empty(self._n if numbers is None else len(numbers))
        return weights, *self._tree.read(numbers, weights.data)

    def _bad_weight(self, row: int, weight: float) -> ValueError:
        return ValueError(
            f"the weight of row {row} must be from 0 to {self._tree.limit():.3g}, not {weight:g}"
        )

    def _settings(self) -> dict[str, Any]:
        return {
            "type": "AdaptiveSampler",
            "n": self._n,
            "rule": self._rule,
            "decay": self._decay,
            "loss_scaling": self._loss_scaling,
            "alpha": self._alpha,
            "epsilon": self._epsilon,
        }

    def _contents(self) -> dict[str, Any]:
        return {"weights": pack(self.weights)}

    def _check(self, state: State) -> None:
        super()._check(state)
        check_packed(state["weights"], 8 * self._n)

    def _restore(self, state: State) -> None:
        weights = np.empty(self._n)
        unpack(state["weights"], weights)
        if (row := self._tree.reset(weights.data)) is not None:
            raise StateError(f"the state is damaged: {self._bad_weight(row, weights[row])}")
