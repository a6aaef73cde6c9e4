"""Reads ahead on threads, into memory that is used again once the user has let go of it."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from rowdeal._numbers import KiB, MiB, clamp

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator

    from rowdeal._reading.columns import Batch, Memory
    from rowdeal._reading.dataset import Dataset
    from rowdeal._reading.schedule import Order, Schedule

Job = TypeVar("Job")
Result = TypeVar("Result")

# Small batches are read several at a time, so that handing work to a thread is a small part of it.
# Much more, and the batches in flight no longer fit the CPU's cache.
_JOB_BYTES = 8 * MiB
_MOST_STEPS_PER_JOB = 64
_AHEAD_BYTES = 128 * MiB
_THREAD_NAME = "rowdeal-loader"
# The allocator keeps smaller blocks at hand by itself.
_SMALLEST_RECYCLED = 64 * KiB


def read_ahead(
    dataset: Dataset, order: Order, schedule: Schedule, threads: int, recycler: Recycler
) -> Generator[deque[tuple[int, Batch]], None, None]:
    """The batches of `schedule`, a few at a time, each with the position that follows it."""
    batch_bytes = schedule.batch_size * dataset._row_bytes
    most_steps = clamp(_JOB_BYTES // batch_bytes, 1, _MOST_STEPS_PER_JOB) if threads else 1
    ahead = clamp(_AHEAD_BYTES // (most_steps * batch_bytes), 1, threads)
    allocate = partial(recycler.allocate, (ahead + 2) * most_steps * len(dataset.columns))

    def jobs() -> Iterator[range]:
        start = 0
        while start < schedule.steps:
            # Short at first, so that the first batch comes soon.
            stop = min(start + clamp(start, 1, most_steps), schedule.steps)
            yield range(start, stop)
            start = stop

    def read(steps: range) -> deque[tuple[int, Batch]]:
        shares = [schedule.share(step) for step in steps]
        bounds = list(accumulate(map(len, shares), initial=0))
        batches = dataset._read_batches(order.at(shares), bounds, allocate)
        return deque(zip(map(schedule.stop, steps), batches, strict=True))

    try:
        yield from _prefetched(read, jobs(), threads, ahead) if threads else map(read, jobs())
    finally:
        recycler.free_shared()


def _prefetched(
    work: Callable[[Job], Result], jobs: Iterator[Job], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """`map(work, jobs)`, with up to `ahead` results under way beyond the one last given."""
    process, pool = os.getpid(), ThreadPoolExecutor(threads, _THREAD_NAME)
    pending: deque[tuple[Job, Future[Result]]] = deque()
    try:
        while os.getpid() == process:
            while len(pending) <= ahead and (job := next(jobs, None)) is not None:
                pending.append((job, pool.submit(work, job)))
            if not pending:
                return
            yield pending.popleft()[1].result()
        # A forked child has none of the threads.
        yield from (work(job) for job, _ in pending)
        yield from map(work, jobs)
    finally:
        if os.getpid() == process:
            # The garbage collector may run this on one of the pool's own threads.
            is_own = threading.current_thread().name.startswith(_THREAD_NAME)
            pool.shutdown(wait=not is_own, cancel_futures=True)


class Recycler:
    """Hands out blocks of memory. Fresh pages cost more than copying rows into them.

    A reading thread gets its own blocks back, since they may still be in its CPU's cache, and
    they stay for its successor in the next epoch. Larger ones are shared, and go with the loop.
    """

    def __init__(self) -> None:
        self._own: dict[tuple[str, int], deque[Memory]] = {}
        self._shared: dict[tuple[str, int], deque[Memory]] = {}

    def __reduce__(self) -> tuple[type[Recycler], tuple[()]]:
        return Recycler, ()

    def free_shared(self) -> None:
        self._shared.clear()

    def allocate(self, most_idle: int, size: int) -> Memory:
        if size < _SMALLEST_RECYCLED:
            return np.empty(size, np.uint8)
        name = threading.current_thread().name
        is_own = size <= _JOB_BYTES and name.startswith(_THREAD_NAME)
        pools, owner = (self._own, name) if is_own else (self._shared, "")
        idle = pools.setdefault((owner, size), deque(maxlen=most_idle))
        try:
            block = idle.pop()
        except IndexError:
            block = np.empty(size, np.uint8)
        # Every view, tensor and memoryview of the loan refers to it, so it dies last of all.
        loan = np.frombuffer(block.data, np.uint8)
        weakref.finalize(loan, idle.append, block)
        return loan
