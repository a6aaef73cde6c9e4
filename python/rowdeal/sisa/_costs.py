"""What retraining costs under the paper's schedule, in rows trained on per epoch.

Every slice gets `2 / (slices + 1)` of the epochs, over its own rows and all before them. So
training a whole shard costs as much as it would without slices.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rowdeal._numbers import at_least
from rowdeal.sisa._deal import checked_risk, new_deal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from rowdeal._shard_rows import Rows


@dataclass(frozen=True)
class Cost:
    """Rows to train on for each epoch: to catch up, and to retrain everything."""

    cost: float
    full_cost: float

    @property
    def speedup(self) -> float:
        return self.full_cost / self.cost if self.cost else math.inf


@dataclass(frozen=True)
class Plan(Cost):
    """The retraining that newly forgotten rows call for."""

    restarts: dict[int, int]  # for each shard that is affected, its first slice to train again
    rows: int  # newly forgotten
    request: int | None  # the id in the ledger, if one was recorded


def epoch_share(slices: int) -> float:
    return 2 / (slices + 1)


def plan(surviving: Rows, lost: Rows, rows: int, request: int | None) -> Plan:
    """`surviving` and `lost` count rows by shard and slice."""
    is_stale = lost.cumsum(axis=1) > 0
    restarts = {int(at): int(is_stale[at].argmax()) for at in np.flatnonzero(is_stale[:, -1])}
    return Plan(*_costs(surviving, is_stale), restarts, rows, request)


def estimate(
    rows: int, shards: int, slices: int, requests: int = 1, *, risk: ArrayLike | None = None
) -> Cost:
    """The expected cost of serving so many requests at once, each for one random row.

    With `risk`, requests follow it, and so does the deal, as in `Container.create`.
    """
    deal = new_deal(rows, shards, slices, risk=risk)
    mass = deal.sizes.astype(float)
    if risk is not None:
        totals = np.concatenate([[0], checked_risk(risk, rows)[deal.at(0, rows)].cumsum()])
        mass = np.diff(totals[deal.bounds]).reshape(mass.shape)
    missed = (1 - mass.cumsum(axis=1) / mass.sum()).clip(min=0)
    return Cost(*_costs(deal.sizes, 1 - missed ** at_least(0, "requests", requests)))


def _costs(sizes: Rows, is_stale: NDArray[np.bool_ | np.float64]) -> tuple[float, float]:
    steps = sizes.cumsum(axis=1) * epoch_share(sizes.shape[1])
    return float((steps * is_stale).sum()), float(steps.sum())
