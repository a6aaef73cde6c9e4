"""Shares a `Take` among MPI ranks.

Rank 0 runs the call as it would alone, with its cache and its output. For each box that it needs,
every rank takes one block of the box's indices. So no message is larger than a box, and results may
pass MPI's limit of 2 GiB. A failure on any rank is raised on all, so that none is left waiting.
"""

from __future__ import annotations

import math
import sys
import zlib
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rowdeal._numbers import even_bounds
from rowdeal.transforms._boxes import BOX_BYTES, bytes_of, shape_of, with_side
from rowdeal.transforms._gather import Gather
from rowdeal.transforms._plan import Plan
from rowdeal.transforms._source import Source, refuse_objects

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from rowdeal.transforms._base import Step
    from rowdeal.transforms._boxes import Array, Box, Boxes
    from rowdeal.transforms._run import Run

T = TypeVar("T")

_SAMPLED_ITEMS = 64


def world() -> Any:
    """`COMM_WORLD`, if the program uses MPI and has several ranks. This never starts MPI."""
    mpi = sys.modules.get("mpi4py.MPI")
    is_running = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
    return mpi.COMM_WORLD if mpi and is_running and mpi.COMM_WORLD.size > 1 else None


def run_together(comm: Any, run: Run, steps: Sequence[Step], input: Any) -> Array | None:
    """Only a first step is shared, since what a later one reads is on rank 0 alone."""
    is_shared = steps[0].communicator() is comm and all(comm.allgather(input is not None))
    if is_shared:
        shared = _Shared(comm, _on_all(comm, lambda: _gather(steps[0], input)), steps[0])
        run.first_plan = shared
    if comm.rank > 0:
        while isinstance(order := comm.bcast(None), tuple):
            with suppress(Exception):  # rank 0 meets the same error, and ends the run with it
                shared.send(order)
        if order is not None:
            raise order
        return None
    try:
        result = run.finish(steps, shared.source if is_shared else Source(input))
    except BaseException as error:
        comm.bcast(error)
        raise
    comm.bcast(None)
    return result


def _gather(step: Step, input: Any) -> Gather:
    plan = step.plan(Source(input))
    assert isinstance(plan, Gather), "only Take has a communicator"
    refuse_objects(plan.dtype, "sent between ranks")
    return plan


def _on_all(comm: Any, work: Callable[[], T]) -> T:
    """`work()`, unless it fails on some rank."""
    try:
        result = work()
    except Exception as error:
        error.add_note(f"This happened on MPI rank {comm.rank}.")
        comm.allgather(error)
        raise
    for failure in comm.allgather(None):
        if failure is not None:
            raise failure
    return result


class _Shared(Plan):
    most_threads = 1

    def __init__(self, comm: Any, own: Gather, step: Step) -> None:
        super().__init__(own.source)
        self._comm, self._own = comm, own
        self.shape, self.result_shape = own.shape, own.result_shape
        self.rereads_over = own.rereads_over
        stored = own.source.stored
        sample = stored.flat[:: stored.size // _SAMPLED_ITEMS + 1].tolist()
        task = (
            stored.shape,
            stored.dtype,
            own.axis,
            step.parameters(),
            zlib.crc32(ascii(sample).encode()),
        )
        tasks = comm.allgather(task)
        if other := next((rank for rank, each in enumerate(tasks) if each != tasks[0]), None):
            raise ValueError(
                f"MPI ranks 0 and {other} gave Take different inputs or indices; "
                "for each rank to take its own, pass comm=MPI.COMM_SELF"
            )

    def boxes(self, limit: int = BOX_BYTES) -> Boxes:
        return self._own.boxes(limit)

    def fill(self, box: Box, out: Array) -> None:
        self._comm.bcast(box)
        blocks = self._blocks(box)
        counts = [math.prod(shape_of(block)) for block in blocks]
        joined = np.empty(out.size, self.dtype)
        self.send(box, (bytes_of(joined), [count * joined.itemsize for count in counts]))
        pieces = zip(np.split(joined, np.cumsum(counts[:-1])), blocks, strict=True)
        shaped = [piece.reshape(shape_of(block)) for piece, block in pieces]
        np.concatenate(shaped, self._own.axis, out=out)

    def send(self, box: Box, receiver: Any = None) -> None:
        """Computes this rank's block of `box`, and sends it to rank 0."""

        def own_block() -> Array:
            piece = self._own.piece(self._blocks(box)[self._comm.rank])
            self.source.stamps.check()
            return piece

        self._comm.Gatherv(bytes_of(_on_all(self._comm, own_block)), receiver)

    def _blocks(self, box: Box) -> list[Box]:
        axis = self._own.axis
        bounds = even_bounds(box[axis].start, box[axis].stop, self._comm.size)
        return [with_side(box, axis, *pair) for pair in pairwise(bounds)]
