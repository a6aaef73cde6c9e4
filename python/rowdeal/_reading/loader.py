"""`Loader`: batches in the order of each epoch, shared among ranks and resumable at any point."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, SupportsIndex

from rowdeal._errors import StateError
from rowdeal._machine import usable_cpus
from rowdeal._numbers import at_least, clamp, plural
from rowdeal._permutation import Permutation, checked_seed
from rowdeal._reading import state as states
from rowdeal._reading.dataset import Dataset
from rowdeal._reading.prefetch import Recycler, read_ahead
from rowdeal._reading.ranks import place
from rowdeal._reading.schedule import Order, Schedule
from rowdeal._reading.tensors import as_tensors, torch

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from rowdeal._reading.columns import Batch

_MOST_DEFAULT_THREADS = 4


class Loader:
    """Batches of a dataset. Each `for` gives the rest of an epoch, and once that is over, the next.

    Epoch `e` follows `Permutation(len(dataset), seed, epoch=e)`, and at each step the ranks take
    consecutive slices of it. Every row comes once an epoch. All ranks take the same number of
    steps, and no batch is empty. A batch is a dict of columns, with the row numbers in `.rows`.

    Args:
        dataset: A `Dataset`, or a view of one.
        batch_size: Rows for each rank at each step. The last step is split evenly, and if it has
            fewer rows than there are ranks, they join the step before.
        seed: The same on every rank.
        rank: By default torch.distributed's, or else `RANK`, as they are at the first iteration.
        world_size: Likewise, from torch.distributed or `WORLD_SIZE`.
        shuffle: False keeps the dataset's order.
        drop_last: Leave out the rows that do not fill a step.
        tensors: Give arrays of numbers as torch tensors.
        threads: How many read ahead. With 0, a batch is read when it is asked for.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: SupportsIndex,
        seed: SupportsIndex = 0,
        rank: SupportsIndex | None = None,
        world_size: SupportsIndex | None = None,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        tensors: bool = False,
        threads: SupportsIndex | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"a Loader takes a Dataset, not {type(dataset).__name__}; "
                "make one with rowdeal.open(files) or rowdeal.Dataset({name: array})"
            )
        self._dataset, self._batch_size = dataset, at_least(1, "batch_size", batch_size)
        self._seed, self._shuffle = checked_seed(seed), bool(shuffle)
        self._rank = None if rank is None else at_least(0, "rank", rank)
        self._world_size = None if world_size is None else at_least(1, "world_size", world_size)
        if rank is not None and world_size is not None:
            place(self._rank, self._world_size)
        self._drop_last, self._tensors = bool(drop_last), bool(tensors)
        if tensors:
            torch()
        usual = clamp(usable_cpus(), 2, _MOST_DEFAULT_THREADS)
        self._threads = usual if threads is None else at_least(0, "threads", threads)
        # Taken now, so that a state can still be saved after a file has failed.
        self._fingerprint = dataset.fingerprint
        # The rows of the epoch that all ranks together have delivered. Below zero, the epoch
        # starts with that many rows from the end of the one before.
        self._epoch = self._position = 0
        self._is_epoch_set = False
        self._recycler = Recycler()
        self._feed: weakref.ref[Generator[Batch, None, None]] | None = None

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or else the one that the next `for` will give."""
        is_over = not self._is_epoch_set and not self._open_feed() and self._is_over()
        return self._epoch + is_over

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Go to the start of another epoch. Naming the one under way keeps the place in it."""
        number = at_least(0, "epoch", epoch)
        Permutation(0, 0, number)  # checks its range
        self._end_feed()
        if number == self._epoch + 1 and self._is_over():
            self._next_epoch()
        elif number != self._epoch:
            self._epoch, self._position = number, 0
        self._is_epoch_set = True

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as JSON values. It is alike on all ranks."""
        return {
            "version": states.VERSION,
            "fingerprint": self._fingerprint,
            "rows": len(self._dataset),
            "seed": self._seed,
            "shuffle": self._shuffle,
            "epoch": self._epoch,
            "position": self._position,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from `state`, in its order, with this loader's batch size and world size."""
        states.check(state)
        ours = len(self._dataset), self._fingerprint
        if (state["rows"], state["fingerprint"]) != ours:
            raise StateError(
                f"the state is of another dataset: {plural(state['rows'], 'row')} with fingerprint "
                f"{state['fingerprint']}, against {ours[0]:,} with {ours[1]} here"
            )
        self._end_feed()
        self._seed, self._shuffle = state["seed"], state["shuffle"]
        self._epoch, self._position = state["epoch"], state["position"]
        self._is_epoch_set = False

    def __len__(self) -> int:
        """The steps of a whole epoch."""
        return self._schedule(0).steps

    def __iter__(self) -> Iterator[Batch]:
        whole = self._schedule(0)
        if whole.rows and not whole.steps:
            size = plural(whole.batch_size if whole.drop_last else 1, "row")
            raise ValueError(
                f"{plural(whole.rows, 'row')} cannot give a batch of {size} "
                f"to every rank, with a world size of {whole.world_size}"
            )
        self._rank, self._world_size = whole.rank, whole.world_size
        return self._rest_of_epoch()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_feed": None}

    def __repr__(self) -> str:
        order = f"seed {self._seed}" if self._shuffle else "unshuffled"
        return (
            f"Loader of {plural(len(self._dataset), 'row')} in batches of {self._batch_size:,}, "
            f"{order}, at row {self._position:,} of epoch {self._epoch}"
        )

    def _schedule(self, first: int) -> Schedule:
        ranks = place(self._rank, self._world_size)
        return Schedule(len(self._dataset), first, self._batch_size, *ranks, self._drop_last)

    def _is_over(self) -> bool:
        return self._position > 0 and not self._schedule(self._position).steps

    def _next_epoch(self) -> None:
        """After a resume on more ranks, rows too few for a step may be left. They come along."""
        left = 0 if self._drop_last else len(self._dataset) - self._position
        self._epoch, self._position = self._epoch + 1, -left

    def _open_feed(self) -> Generator[Batch, None, None] | None:
        return self._feed() if self._feed else None

    def _end_feed(self) -> None:
        if feed := self._open_feed():
            feed.close()
        self._feed = None

    def _rest_of_epoch(self) -> Iterator[Batch]:
        if not self._is_epoch_set and self._is_over():
            self._next_epoch()
        self._is_epoch_set, epoch = False, self._epoch
        # A feed ends early if another loop or a loaded state moves the position meanwhile.
        while self._epoch == epoch:
            if not self._schedule(self._position).steps:
                return self._next_epoch()
            self._end_feed()
            feed = self._deliver()
            self._feed = weakref.ref(feed)  # weak, so that leaving a loop ends its threads at once
            yield from feed

    def _deliver(self) -> Generator[Batch, None, None]:
        schedule = self._schedule(self._position)
        order = Order(schedule.rows, self._seed if self._shuffle else None, self._epoch)
        jobs = read_ahead(self._dataset, order, schedule, self._threads, self._recycler)
        with closing(jobs):
            for ready in jobs:
                while ready:  # popped, so that a batch lives only as long as the user wants
                    if self._tensors:
                        as_tensors(ready[0][1])
                    self._position = ready[0][0]
                    yield ready.popleft()[1]
