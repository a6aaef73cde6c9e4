"""Which rows each slice of each shard holds.

A deal is an order of the rows, cut into cells: the slices of shard 0, then those of shard 1, and
so on. Rows past the last cell are in no shard, which only an imported split can cause.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal._errors import FormatError
from rowdeal._labels import Encoded, group
from rowdeal._numbers import at_least, even_bounds, plural
from rowdeal._permutation import Permutation, checked_seed
from rowdeal._shard_rows import inverse
from rowdeal.sisa._database import from_blob, to_blob
from rowdeal.sisa._groups import Groups, numbered
from rowdeal.sisa._stored_arrays import map_array

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import ArrayLike, NDArray

    from rowdeal._shard_rows import Rows
    from rowdeal.sisa._database import Connection

# How far a row's weight may stray from the mean. Tiny shards make poor models.
_WEIGHT_RANGE = 4


class Deal:
    """`order` gives the row at each position. With none, every row stands at its own number."""

    def __init__(
        self,
        rows: int,
        slices: int,
        bounds: ArrayLike,
        order: Permutation | Rows | None,
        seed: int | None = None,
        groups: Groups | None = None,
    ) -> None:
        self.bounds: Rows = np.asarray(bounds, np.int64)
        self.rows, self.shards, self.slices = rows, (len(self.bounds) - 1) // slices, slices
        self.seed, self.groups, self._order = seed, groups, order
        self._positions: Permutation | Rows | None = getattr(order, "inverse", None)

    @property
    def kind(self) -> str:
        if self._order is None:
            return "contiguous"
        return "random" if isinstance(self._order, Permutation) else "stored"

    @property
    def sizes(self) -> Rows:
        return np.diff(self.bounds).reshape(self.shards, self.slices)

    def at(self, start: int, stop: int) -> Rows:
        """The rows at these positions."""
        return np.arange(start, stop) if self._order is None else np.array(self._order[start:stop])

    def dealt(self, shard: int, first_slice: int, last_slice: int) -> Rows:
        cell = shard * self.slices
        return self.at(self.bounds[cell + first_slice], self.bounds[cell + last_slice + 1])

    def cells(self, rows: Rows) -> Rows:
        """`shard * slices + slice` of each row, or the number of cells for one in no shard."""
        positions = rows if self._positions is None else self._positions[rows]
        return self.bounds.searchsorted(positions, "right") - 1

    def counts(self, rows: Rows) -> Rows:
        """How many of `rows` are in each shard and slice."""
        counts = np.bincount(self.cells(rows), minlength=len(self.bounds))
        return counts[:-1].reshape(self.shards, self.slices)

    def save(self, db: Connection, folder: Path) -> None:
        if isinstance(self._order, np.ndarray):
            np.save(folder / "order.npy", self._order)
            np.save(folder / "positions.npy", inverse(self._order))
        if self.groups:
            self.groups.save(folder)
        seed = None if self.seed is None else str(self.seed)  # SQLite's integers are signed
        fields = self.kind, self.rows, self.shards, self.slices, seed, to_blob(self.bounds)
        salt = self.groups.salt if self.groups else None
        db.execute("INSERT INTO deal VALUES (?, ?, ?, ?, ?, ?, ?)", (*fields, salt))

    @classmethod
    def load(cls, db: Connection, folder: Path) -> Deal:
        """Stored indexes are mapped, not read."""
        try:
            ((kind, rows, _, slices, seed, bounds, salt),) = db.execute("SELECT * FROM deal")
        except ValueError:
            raise FormatError(f"{folder} is damaged: it does not record one deal") from None
        order = Permutation(rows, int(seed)) if kind == "random" else None
        seed = None if seed is None else int(seed)
        groups = Groups.load(folder, salt) if salt else None
        deal = cls(rows, slices, from_blob(bounds), order, seed, groups)
        if kind == "stored":
            deal._order = map_array(folder / "order.npy", rows)
            deal._positions = map_array(folder / "positions.npy", rows)
        return deal


def new_deal(
    rows: int,
    shards: int,
    slices: int,
    *,
    seed: int = 0,
    contiguous: bool = False,
    groups: ArrayLike | None = None,
    risk: ArrayLike | None = None,
) -> Deal:
    rows, seed = at_least(1, "rows", rows), checked_seed(seed)
    shards, slices = at_least(1, "shards", shards), at_least(1, "slices", slices)
    if shards * slices > rows:
        cells = f"{plural(shards, 'shard')} of {plural(slices, 'slice')}"
        raise ValueError(f"{plural(rows, 'row')} cannot fill {cells}")
    if groups is not None or risk is not None:
        if contiguous:
            raise ValueError("a contiguous deal cannot follow groups or risk")
        return _arranged(rows, shards, slices, seed, groups, risk)
    if contiguous:
        return Deal(rows, slices, upstream_cells(_rest_last(0, rows, shards), slices), None)
    pairs = pairwise(even_bounds(0, rows, shards))
    bounds = [0, *(bound for pair in pairs for bound in even_bounds(*pair, slices)[1:])]
    return Deal(rows, slices, bounds, Permutation(rows, seed), seed)


def upstream_cells(shard_bounds: list[int], slices: int) -> list[int]:
    pairs = pairwise(shard_bounds)
    return [0, *(bound for pair in pairs for bound in _rest_last(*pair, slices)[1:])]


def checked_risk(risk: ArrayLike, rows: int) -> NDArray[np.float64]:
    chances = np.asarray(risk, np.float64)
    if chances.shape != (rows,):
        raise ValueError(f"risk must have one number for each of {rows:,} rows: {chances.shape}")
    if not (chances.min() >= 0 and 0 < chances.sum() < np.inf):
        raise ValueError("risk must be finite and not negative, and above 0 for some row")
    return chances


def _rest_last(start: int, stop: int, count: int) -> list[int]:
    """Upstream's cut: equal ranges, of which the last also takes the remainder."""
    return [*(start + (stop - start) // count * index for index in range(count)), stop]


def _arranged(
    rows: int, shards: int, slices: int, seed: int, groups: ArrayLike | None, risk: ArrayLike | None
) -> Deal:
    """Deals units, which are groups or else single rows, at random and then by rising risk."""
    unit_of, names = (np.arange(rows), None) if groups is None else numbered(groups, rows)
    sizes = np.bincount(unit_of)
    if len(sizes) < shards:
        raise ValueError(f"{plural(len(sizes), 'group')} cannot fill {plural(shards, 'shard')}")
    units = Permutation(len(sizes), seed)[:]
    weights: NDArray[Any] = sizes
    if risk is not None:
        unit_risk = np.zeros(len(sizes))
        np.maximum.at(unit_risk, unit_of, checked_risk(risk, rows))
        units = units[np.argsort(unit_risk[units], kind="stable")]
        # A request costs its shard's size, and the expected cost is least with sizes that are
        # inverse to the square root of the risk.
        roots = np.sqrt(unit_risk)
        weights = sizes * np.clip(
            roots * rows / (roots * sizes).sum(), 1 / _WEIGHT_RANGE, _WEIGHT_RANGE
        )

    starts = np.concatenate([[0], np.cumsum(sizes[units])])
    cuts = _nearest_cuts(np.concatenate([[0], np.cumsum(weights[units])]), shards)
    steps = np.arange(shards + 1)  # every shard gets a unit, however large one of them is
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(units) - shards) + steps
    cells = [starts[a + _nearest_cuts(starts[a : b + 1], slices)[1:]] for a, b in pairwise(cuts)]
    bounds = np.concatenate([[0], *cells])
    if names is None:
        return Deal(rows, slices, bounds, units, seed)
    places = inverse(units)
    order, _ = group(Encoded(units, places[unit_of], sizes[units]))
    first = starts[places]
    return Deal(rows, slices, bounds, order, seed, Groups.of(names, first, first + sizes))


def _nearest_cuts(totals: NDArray[Any], count: int) -> Rows:
    """The indexes of the running `totals` that come closest to cutting them into equal parts."""
    wanted = np.linspace(totals[0], totals[-1], count + 1)
    above = totals.searchsorted(wanted).clip(1, len(totals) - 1)
    cuts: Rows = above - (wanted - totals[above - 1] < totals[above] - wanted)
    return cuts
