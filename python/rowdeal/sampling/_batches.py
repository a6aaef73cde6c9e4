"""A sampler in the form that torch's DataLoader takes."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from rowdeal._numbers import at_least, ceil_div


class Batches:
    """Lists of row numbers, each drawn when it is asked for. Every pass gives new ones."""

    def __init__(
        self,
        sample: Callable[[int], NDArray[np.int64]],
        rows: int,
        batch_size: int,
        count: int | None,
    ) -> None:
        self._sample = sample
        self.batch_size = at_least(1, "batch_size", batch_size)
        self._count = at_least(0, "count", ceil_div(rows, batch_size) if count is None else count)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[list[int]]:
        for _ in range(self._count):
            yield self._sample(self.batch_size).tolist()
