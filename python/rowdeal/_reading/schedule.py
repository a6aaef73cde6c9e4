"""Which positions of an epoch each rank takes at each step. Every rank works this out alike."""

from typing import NamedTuple

import numpy as np

from rowdeal._permutation import Permutation
from rowdeal._reading.columns import Rows


class Schedule(NamedTuple):
    """The steps from position `first` to the end of an epoch of `rows`."""

    rows: int
    first: int
    batch_size: int
    rank: int
    world_size: int
    drop_last: bool

    @property
    def steps(self) -> int:
        """Rows too few for every rank to have one make no step: they join the one before."""
        full, rest = divmod(self.rows - self.first, self.batch_size * self.world_size)
        return full + (rest >= self.world_size and not self.drop_last)

    def stop(self, step: int) -> int:
        """The position that all ranks together have reached after `step`."""
        if step == self.steps - 1 and not self.drop_last:
            return self.rows
        return self.first + (step + 1) * self.batch_size * self.world_size

    def share(self, step: int) -> range:
        """This rank's positions. The shares of a step differ by at most one row, longest first."""
        start = self.first + step * self.batch_size * self.world_size
        size, longer = divmod(self.stop(step) - start, self.world_size)
        start += self.rank * size + min(self.rank, longer)
        return range(start, start + size + (self.rank < longer))


class Order:
    """The rows of an epoch. Positions below zero count from the end of the epoch before."""

    def __init__(self, rows: int, seed: int | None, epoch: int) -> None:
        self._rows, self._seed, self._epoch = rows, seed, epoch
        self._shuffled = None if seed is None else Permutation(rows, seed, epoch)

    def at(self, shares: list[range]) -> Rows:
        """The rows at these rising positions, in one array."""
        start, stop = shares[0].start, shares[-1].stop
        if self._shuffled is not None and start >= 0 and stop - start == sum(map(len, shares)):
            return self._shuffled[start:stop]
        positions = np.concatenate([np.arange(each.start, each.stop) for each in shares])
        if self._seed is None or self._shuffled is None:
            return positions % self._rows
        rows = self._shuffled[positions]
        if start < 0:
            carried = positions[positions < 0]
            rows[: len(carried)] = Permutation(self._rows, self._seed, self._epoch - 1)[carried]
        return rows
