"""Per-channel normalisation and ZCA whitening, fitted in one pass over data of any length."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowdeal._arrays import is_tensor, real_array
from rowdeal._errors import BudgetError, FormatError, ShortageError
from rowdeal._extras import import_extra
from rowdeal._machine import available_memory
from rowdeal._numbers import checked_integer, show_size
from rowdeal._reading.dataset import Dataset
from rowdeal.splits._batches import fields, indexed, is_indexed, read

Floats = NDArray[np.float64]

# Small batches stay in cache, and a matrix product is only fast on large ones.
_VALUES_AT_ONCE = 1 << 18
_PRODUCT_ROWS = 2048
_MATRICES_AT_ONCE = 5


class Normalize:
    """Subtracts `mean` and divides by `std`, in a row or a batch: an array or a tensor.

    The result is float64 for float64, and else float32.
    """

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        self.mean: Floats = np.array(mean, np.float64)
        self.std: Floats = np.array(std, np.float64)

    @classmethod
    def fit(cls, data: Any, *, channel_axis: int | None, column: Any = None) -> "Normalize":
        """Each channel's mean and sample standard deviation, which is 1 if it is constant.

        Args:
            data: An array, a Dataset, a torch dataset, or an iterable of batches.
            channel_axis: In a batch: 1 for NCHW, -1 for NHWC or features, None for one channel.
            column: Which one to use: by default the only one, or a tuple's first.
        """
        return cls(*_Moments(data, channel_axis, column, products=False).mean_and_std())

    def __call__(self, x: Any) -> Any:
        x = _floats(x)
        _check_shape(x, self.mean.shape, broadcast=True)
        x -= _like(x, self.mean)
        x /= _like(x, self.std)
        return x


class Whiten:
    """Normalises a row or a batch, then multiplies each flattened row by `matrix`."""

    def __init__(self, mean: ArrayLike, std: ArrayLike, matrix: ArrayLike) -> None:
        self.mean: Floats = np.array(mean, np.float64)  # in the shape of a row
        self.std: Floats = np.array(std, np.float64)
        self.matrix: Floats = np.array(matrix, np.float64)
        self._cast: dict[str, Any] = {}

    @classmethod
    def fit(
        cls, data: Any, *, channel_axis: int | None, column: Any = None, regularization: float = 0.1
    ) -> "Whiten":
        """ZCA: with X the normalised rows and C = XᵀX / N, (C + r · trace(C) / d · I) ** -1/2.

        `r` is `regularization`, and the other arguments are those of `Normalize.fit`.
        """
        if not 0 <= regularization < math.inf:
            raise ValueError(f"regularization must be finite and from 0, not {regularization}")
        moments = _Moments(data, channel_axis, column, products=True)
        mean, std = (np.broadcast_to(own, moments.shape) for own in moments.mean_and_std())
        values, vectors = np.linalg.eigh(moments.products_about(mean, std))
        values += regularization * values.mean()
        if values[0] <= values[-1] * len(values) * np.finfo(float).eps:
            raise FormatError(
                "the data does not vary in every direction, so it cannot be whitened"
                + (" without more regularization" if values[-1] > 0 else "")
            )
        vectors *= values**-0.25
        return cls(mean, std, vectors @ vectors.T)

    def __call__(self, x: Any) -> Any:
        x = _floats(x)
        _check_shape(x, self.mean.shape, broadcast=False)
        kind = f"{x.dtype} {getattr(x, 'device', '')}"
        if kind not in self._cast:
            self._cast[kind] = [_like(x, own) for own in (self.mean, self.std, self.matrix)]
        mean, std, matrix = self._cast[kind]
        x -= mean
        x /= std
        return (x.reshape(-1, len(matrix)) @ matrix).reshape(x.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Whiten, (self.mean, self.std, self.matrix)


class _Moments:
    """Sums over the rows, in float64.

    Each channel is taken less its first value, so that a large mean costs no precision and a
    constant channel is exactly zero.
    """

    def __init__(self, data: Any, channel_axis: int | None, column: Any, products: bool) -> None:
        self._rows = 0
        self._products: Floats | None = None
        for batch in _batches(data, column, _PRODUCT_ROWS if products else 1):
            if not self._rows:
                self._start(batch, channel_axis, products)
            self._add(batch)
        if not self._rows:
            raise ShortageError("there are no rows to fit")

    def _start(self, batch: NDArray[Any], channel_axis: int | None, products: bool) -> None:
        self.shape, width = batch.shape[1:], batch[0].size
        axis = None
        if channel_axis is not None:
            if not 0 < abs(checked_integer("channel_axis", channel_axis)) < batch.ndim:
                raise ValueError(
                    f"channel_axis {channel_axis} is not in rows of shape {self.shape}; "
                    "it is 1 for NCHW, -1 for NHWC, and None for one channel"
                )
            axis = channel_axis % batch.ndim
        self._pooled = tuple(own for own in range(len(self.shape)) if own + 1 != axis)
        first = tuple(slice(1 if own in self._pooled else None) for own in range(len(self.shape)))
        self._origin = np.array(batch[0][first], np.float64)
        self._sums, self._squares = np.zeros(width), np.zeros(width)
        if products:
            if (size := _MATRICES_AT_ONCE * 8 * width**2) > available_memory():
                raise BudgetError(f"whitening rows of {width:,} values takes {show_size(size)}")
            self._products = np.zeros((width, width))

    def _add(self, batch: NDArray[Any]) -> None:
        if batch.shape[1:] != self.shape:
            raise FormatError(f"row {self._rows:,} has shape {batch.shape[1:]}, not {self.shape}")
        flat = batch.astype(np.float64, order="C").reshape(len(batch), -1)
        with np.errstate(invalid="ignore", over="ignore"):
            flat -= np.broadcast_to(self._origin, self.shape).reshape(-1)
            self._squares += np.einsum("ij,ij->j", flat, flat)
            if not np.isfinite(self._squares).all():
                row = self._rows + np.isfinite(np.square(flat)).all(axis=1).argmin()
                raise FormatError(f"row {row:,} holds NaN, infinity or too large a value")
        self._sums += flat.sum(axis=0)
        if self._products is not None:
            self._products += flat.T @ flat
        self._rows += len(batch)

    def mean_and_std(self) -> tuple[Floats, Floats]:
        sums, squares = (
            own.reshape(self.shape).sum(self._pooled, keepdims=True)
            for own in (self._sums, self._squares)
        )
        count = self._rows * self._sums.size // sums.size
        variance = (squares - sums * (sums / count)) / max(count - 1, 1)
        return self._origin + sums / count, np.sqrt(np.where(variance > 0, variance, 1))

    def products_about(self, mean: Floats, std: Floats) -> Floats:
        """XᵀX / N, for X = (rows - mean) / std."""
        assert self._products is not None
        centre = self._sums / self._rows
        offset = centre - (mean - self._origin).reshape(-1)
        products, self._products = self._products, None
        products /= self._rows
        products -= np.outer(centre, centre)
        products += np.outer(offset, offset)
        products /= np.outer(std, std)
        return products


def _batches(data: Any, column: Any, least_rows: int) -> Iterator[NDArray[Any]]:
    if not is_indexed(data):
        # torch's DataLoader gives a tuple of fields as a list.
        batches = (tuple(batch) if isinstance(batch, list) else batch for batch in data)
        yield from filter(len, (_column(batch, column) for batch in batches))
        return
    data, start, size = indexed(data), 0, 1
    if isinstance(data, Dataset) and column in data.columns:
        data = data.select(column)
    while start < len(data):
        batch = _column(read(data, start, min(start + size, len(data))), column)
        yield batch
        start += size
        size = max(_VALUES_AT_ONCE // batch[0].size, least_rows)


def _column(batch: Any, column: Any) -> NDArray[Any]:
    columns = fields(batch)
    if column is None and (len(columns) == 1 or isinstance(batch, tuple)):
        column = next(iter(columns))
    if column not in columns:
        raise ValueError(f"column must be one of {list(columns)}, not {column!r}")
    array = real_array("the data", columns[column])
    if not array.ndim or 0 in array.shape[1:]:
        raise ValueError(f"a batch must be rows of numbers, not of shape {array.shape}")
    return array


def _floats(x: Any) -> Any:
    """A copy of `x`: float64 if it is, and else float32."""
    if isinstance(x, Mapping):
        raise TypeError("this transforms one column; give `cached` a dict such as {'x': transform}")
    if is_tensor(x):
        return (x.double() if x.is_floating_point() and x.itemsize == 8 else x.float()).clone()
    x = real_array("the data", x)
    return x.astype(np.float64 if x.dtype.kind == "f" and x.itemsize >= 8 else np.float32)


def _check_shape(x: Any, fitted: tuple[int, ...], *, broadcast: bool) -> None:
    """With `broadcast`, an axis that was fitted with length 1 may have any length."""
    if x.ndim < len(fitted) or any(
        length != own and not (broadcast and own == 1)
        for length, own in zip(reversed(x.shape), reversed(fitted), strict=False)
    ):
        raise ValueError(f"rows of shape {fitted} were fitted, not {tuple(x.shape)}")


def _like(x: Any, values: Floats) -> Any:
    if not is_tensor(x):
        return values.astype(x.dtype, copy=False)
    # A tensor made in inference mode could not be used in training later.
    with import_extra("torch", "torch").inference_mode(False):
        return x.new_tensor(values)
