"""`Take` and `Shuffle`: the slices of an axis, by a list or by a `Permutation`."""

import os
from functools import cached_property
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from rowdeal._numbers import checked_integer
from rowdeal._permutation import Permutation, checked_seed
from rowdeal._rows import checked_rows, integer_array
from rowdeal.transforms import _mpi
from rowdeal.transforms._base import CacheOptions, Step
from rowdeal.transforms._boxes import Array
from rowdeal.transforms._gather import Gather
from rowdeal.transforms._source import Source


class Take(Step):
    """`numpy.take(input, indices, axis)`.

    Args:
        indices: Integers in any shape, with any repeats. Negative ones count from the end.
        axis: The axis to take from.
        comm: The mpi4py communicator whose ranks share the work. By default it is `COMM_WORLD`
            once `mpi4py.MPI` has been imported. `MPI.COMM_SELF` keeps a rank to itself.
        **options: `cache` (False, True, or 2 to recompute), `cache_dir` and `compress`.
    """

    shown = ("indices", "axis")

    def __init__(
        self,
        indices: ArrayLike,
        axis: int = 0,
        *,
        comm: Any = None,
        **options: Unpack[CacheOptions],
    ) -> None:
        super().__init__(**options)
        self.axis, self.comm = checked_integer("axis", axis), comm
        given = integer_array(indices, "index")
        try:
            self._indices = np.array(given, np.int64 if given.dtype == object else None)
        except OverflowError:
            raise IndexError("an index is out of range for any array") from None

    @property
    def indices(self) -> Array:
        """Read-only, since the cache key is computed from it only once."""
        view = self._indices.view()
        view.flags.writeable = False
        return view

    @cached_property
    def _digest(self) -> str:
        return Source(self._indices).digest()

    def parameters(self) -> list[Any]:
        return [self._digest, self.axis]

    def communicator(self) -> Any:
        if self.comm is None:
            return _mpi.world()
        return self.comm if self.comm.size > 1 else None

    def plan(self, source: Source) -> Gather:
        axis = source.stored_axis(self.axis)
        listed = self._indices.ravel("F" if source.is_fortran else "C")
        rows = checked_rows(listed, source.stored.shape[axis], name="index", from_end=True)
        return Gather(source, axis, rows, self._indices.shape)


class Shuffle(Step):
    """`numpy.take(input, Permutation(n, random_state), axis)`, for an axis of length `n`.

    Args:
        axis: The axis to shuffle.
        random_state: From 0 to 2**64 - 1. With None, each call has a new order and is not cached.
        **options: `cache` (False, True, or 2 to recompute), `cache_dir` and `compress`.
    """

    shown = ("axis", "random_state")

    def __init__(
        self, axis: int = 0, random_state: int | None = None, **options: Unpack[CacheOptions]
    ) -> None:
        super().__init__(**options)
        self.axis = checked_integer("axis", axis)
        if random_state is not None:
            random_state = checked_seed(checked_integer("random_state", random_state))
        self.random_state = random_state

    def parameters(self) -> list[Any] | None:
        return None if self.random_state is None else [self.axis, self.random_state]

    def plan(self, source: Source) -> Gather:
        axis = source.stored_axis(self.axis)
        seed = int.from_bytes(os.urandom(8)) if self.random_state is None else self.random_state
        length = source.stored.shape[axis]
        return Gather(source, axis, Permutation(length, seed), (length,), seed)
