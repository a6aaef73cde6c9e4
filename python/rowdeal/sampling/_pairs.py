"""Anchors, each with a partner of another class that lies near it."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal import _core
from rowdeal._arrays import real_array
from rowdeal._errors import AlignmentError, FormatError, StateError
from rowdeal._labels import encode
from rowdeal._machine import usable_cpus
from rowdeal._numbers import at_least
from rowdeal._random import draw_seed
from rowdeal._rows import checked_rows
from rowdeal.sampling._adaptive import AdaptiveSampler
from rowdeal.sampling._arguments import checked_choice, checked_number
from rowdeal.sampling._batches import Batches
from rowdeal.sampling._state import State, Stateful, check_packed, checksum, pack, unpack

# Below this, no squared distance overflows a float32.
_LARGEST_VALUE = 1e14
_VALUES_PER_CHECK = 1 << 18
_FIRST_MEAN, _FIRST_DEVIATION = 0.3, 0.6


class PairSampler(Stateful):
    """Draws anchors, and for each a partner of another class, the more likely the nearer it is.

    Args:
        labels: One label a row, of any type.
        embeddings: An array with one embedding a row, which is copied; a float32
            `numpy.memmap`, which is used and updated in place; or a width, for a random table.
            By default the first `update` sets the width, and until then all rows are as near.
        kernel: A partner's weight at squared distance d2: "inverse" is `1 / (d2 + scale)`,
            and "gaussian" is `exp(-scale * d2)`.
        anchors: The sampler that draws the anchors. By default they are uniform.
        pool: Look for partners among so many rows, drawn anew for each call, and not among all.
        seed: From 0 to 2**64 - 1. By default the system supplies one.
        threads: By default, the CPUs that the process may use. Draws don't depend on it.
    """

    def __init__(
        self,
        labels: Any,
        embeddings: ArrayLike | None = None,
        *,
        kernel: Literal["inverse", "gaussian"] = "inverse",
        scale: float = 1.0,
        anchors: AdaptiveSampler | None = None,
        pool: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(seed)
        self._kernel = checked_choice("kernel", kernel, "inverse", "gaussian")
        self._scale = checked_number("scale", scale, zero=False)
        self._pool = None if pool is None else at_least(1, "pool", pool)
        self._threads = usable_cpus() if threads is None else at_least(1, "threads", threads)
        classes, codes, _ = encode(labels)
        if len(classes) < 2:
            raise FormatError(f"pairs need two classes or more, and the labels hold {len(classes)}")
        self._classes = codes.astype(np.uint32, casting="safe")
        if not isinstance(anchors, AdaptiveSampler | None):
            raise TypeError(f"anchors must be an AdaptiveSampler, not {type(anchors).__name__}")
        if anchors is not None and anchors.n != self.n:
            raise AlignmentError(f"there are {self.n:,} labels, but anchors has {anchors.n:,} rows")
        self._anchors = anchors
        self._given = embeddings is not None
        self._table: NDArray[np.float32] | None = None
        if isinstance(embeddings, int | np.integer):
            self._table = self._random_table(at_least(1, "embeddings", embeddings))
        elif embeddings is not None:
            self._table = self._given_table(embeddings)

    @property
    def n(self) -> int:
        return len(self._classes)

    @property
    def embeddings(self) -> NDArray[np.float32] | None:
        """A read-only view of the table, if there is one yet. `update` changes it."""
        return None if self._table is None else np.broadcast_to(self._table, self._table.shape)

    def sample(self, k: int) -> NDArray[np.int64]:
        """`k // 2` anchors, followed by their partners in the same order."""
        half = _half(k)
        if self._anchors is None:
            anchors = self._generator.integers(self.n, size=half)
        else:
            anchors = self._anchors.sample(half)
        return np.concatenate([anchors, self.partners(anchors)])

    def partners(self, anchors: ArrayLike) -> NDArray[np.int64]:
        """One partner for each of `anchors`."""
        anchors = checked_rows(anchors, self.n)
        pool = None
        if self._pool is not None and self._pool < self.n:
            pool = np.sort(self._generator.choice(self.n, self._pool, replace=False, shuffle=False))
        partners = self._draw(anchors, pool)
        if (alone := partners < 0).any():  # the whole pool was of their own class
            partners[alone] = self._draw(anchors[alone], None)
        if (alone := partners < 0).any():
            raise FormatError(
                f"row {anchors[alone][0]} is at no finite distance from another class: "
                "the mapped embeddings were changed from outside"
            )
        return partners

    def batches(self, batch_size: int, count: int | None = None) -> Batches:
        """A `batch_sampler` for torch, of `count` batches or enough for `n` rows."""
        _half(batch_size)
        return Batches(self.sample, self.n, batch_size, count)

    def update(self, rows: ArrayLike, embeddings: ArrayLike) -> None:
        """Replaces the rows' embeddings. If one is refused, nothing changes."""
        rows = checked_rows(rows, self.n)
        self._write(rows, self._checked_embeddings(rows, embeddings))

    def state_dict(self, *, embeddings: bool = True) -> dict[str, Any]:
        """A copy of everything that later draws depend on.

        Of a read-only table, or without `embeddings`, it holds only a checksum. Such a state
        loads only where the table is the same.
        """
        return self._state(self._contents(embeddings))

    def _draw(
        self, anchors: NDArray[np.int64], pool: NDArray[np.int64] | None
    ) -> NDArray[np.int64]:
        table = np.zeros(self.n, np.float32) if self._table is None else self._table
        partners = _core.partners(
            (table.data, self._classes.data),
            (self._kernel == "gaussian", self._scale),
            anchors.data,
            None if pool is None else pool.data,
            draw_seed(self._generator),
            self._threads,
        )
        return np.array(partners, np.int64)

    def _random_table(self, width: int) -> NDArray[np.float32]:
        table = self._generator.standard_normal((self.n, width), np.float32)
        table *= _FIRST_DEVIATION
        table += _FIRST_MEAN
        return table

    def _given_table(self, embeddings: ArrayLike) -> NDArray[np.float32]:
        table = _matrix(embeddings, self.n)
        mapped = isinstance(embeddings, np.memmap) and embeddings.filename is not None
        if mapped:
            flags = np.asarray(embeddings).flags
            if table.dtype != np.float32 or not (flags.c_contiguous and flags.aligned):
                raise ValueError(
                    f"mapped embeddings must be contiguous float32, and these are {table.dtype}"
                    f"{'' if flags.c_contiguous else ' and strided'}; numpy.array() loads them"
                )
        if (row := _first_unfit(table)) is not None:
            raise FormatError(_unfit(row))
        return table if mapped else table.astype(np.float32, order="C")

    def _checked_embeddings(self, rows: NDArray[np.int64], embeddings: ArrayLike) -> NDArray[Any]:
        values = _matrix(embeddings, len(rows))
        if self._table is not None:
            if not self._table.flags.writeable:
                raise ValueError("the embeddings are mapped read-only; map them as 'r+' or 'c'")
            if values.shape[1] != (width := self._table.shape[1]):
                raise ValueError(f"embeddings must have width {width}, not {values.shape[1]}")
        if (index := _first_unfit(values)) is not None:
            raise ValueError(_unfit(rows[index]))
        return values

    def _write(self, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        if self._table is None:
            self._table = self._random_table(values.shape[1])
        self._table[rows] = values

    def _settings(self) -> dict[str, Any]:
        return {
            "type": "PairSampler",
            "n": self.n,
            "labels_checksum": checksum(self._classes),
            "kernel": self._kernel,
            "scale": self._scale,
            "pool": self._pool,
            "anchors": "uniform" if self._anchors is None else "adaptive",
        }

    def _contents(self, embeddings: bool = True) -> dict[str, Any]:
        contents: dict[str, Any] = {"width": 0}
        if self._anchors is not None:
            contents["anchors"] = self._anchors.state_dict()
        if self._table is not None:
            contents["width"] = self._table.shape[1]
            if embeddings and self._table.flags.writeable:
                contents["embeddings"] = pack(self._table)
            else:
                contents["checksum"] = checksum(self._table)
        return contents

    def _check(self, state: State) -> None:
        super()._check(state)
        if self._anchors is not None:
            self._anchors._check(state["anchors"])
        table, width = self._table, state["width"]
        if table is not None and (width or self._given) and table.shape[1] != width:
            raise StateError(f"the state was saved with width {width}, not {table.shape[1]}")
        if "checksum" in state:
            if table is None or checksum(table) != state["checksum"]:
                raise StateError("the state holds no embeddings, and was saved with other ones")
        elif width:
            check_packed(state["embeddings"], 4 * self.n * width)
            if table is not None and not table.flags.writeable:
                raise StateError("the state holds embeddings, and these are mapped read-only")

    def _restore(self, state: State) -> None:
        if self._anchors is not None:
            self._anchors.load_state_dict(state["anchors"])
        if not state["width"]:
            self._table = None
        elif "embeddings" in state:
            if self._table is None:
                self._table = np.empty((self.n, state["width"]), np.float32)
            unpack(state["embeddings"], self._table)


def _half(batch_size: int) -> int:
    half, odd = divmod(at_least(0, "a batch size", batch_size), 2)
    if odd:
        raise ValueError(f"a batch of pairs must have an even size, not {batch_size}")
    return half


def _matrix(embeddings: ArrayLike, rows: int) -> NDArray[Any]:
    """One flat embedding a row, as from a pooling layer's `(rows, width, 1, 1)`."""
    values = real_array("embeddings", embeddings)
    width = math.prod(values.shape[1:])
    if values.shape[:1] != (rows,) or not width:
        raise ValueError(f"embeddings must have shape ({rows}, width), not {values.shape}")
    return values.reshape(rows, width)


def _first_unfit(values: NDArray[Any]) -> int | None:
    """Looks block by block, since the values may be larger than memory."""
    step = _VALUES_PER_CHECK // values.shape[1] + 1
    for start in range(0, len(values), step):
        fit = np.abs(values[start : start + step]) < np.array([_LARGEST_VALUE], np.float32)
        if not fit.all():
            return start + int(fit.all(axis=1).argmin())
    return None


def _unfit(row: int) -> str:
    return f"the embedding of row {row} holds NaN, or a value beyond {_LARGEST_VALUE:g}"
