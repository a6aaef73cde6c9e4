"""`Delta`: the differences between neighbours along an axis."""

from typing import Any, Literal, Unpack

import numpy as np

from rowdeal._numbers import checked_integer
from rowdeal.transforms._base import CacheOptions, Step
from rowdeal.transforms._boxes import Array, Box, along, with_side
from rowdeal.transforms._plan import Plan
from rowdeal.transforms._source import Source

# By the kind of a pad that does not fit: the types to widen towards, narrowest first.
_WIDER = {"i": ("i1", "i2", "i4"), "u": ("i1", "i2", "i4", "i8"), "c": ("c8",)}


class Delta(Step):
    """`numpy.diff(input, axis=axis)`, with one more slice if padded.

    Args:
        axis: The axis to take differences along.
        pad: Where to add a slice of `pad_value`: `"start"`, `"end"`, or None for nowhere.
        pad_value: One number. The result's dtype is widened only if it cannot hold this.
        **options: `cache` (False, True, or 2 to recompute), `cache_dir` and `compress`.
    """

    shown = ("axis", "pad", "pad_value")

    def __init__(
        self,
        axis: int = 0,
        pad: Literal["start", "end"] | None = None,
        pad_value: Any = 0,
        **options: Unpack[CacheOptions],
    ) -> None:
        super().__init__(**options)
        if pad not in (None, "start", "end"):
            raise ValueError(f"pad must be None, 'start' or 'end', not {pad!r}")
        value = np.asarray(pad_value)
        if value.ndim or value.dtype.kind not in "biufcm":
            raise TypeError(f"pad_value must be one number that NumPy can hold, not {pad_value!r}")
        self.axis, self.pad, self.pad_value = checked_integer("axis", axis), pad, pad_value

    def parameters(self) -> list[Any]:
        value = np.asarray(self.pad_value)
        return [self.axis, self.pad, value.dtype.str, value.tobytes().hex()]

    def plan(self, source: Source) -> Plan:
        return _Differences(source, source.stored_axis(self.axis), self.pad, self.pad_value)


class _Differences(Plan):
    def __init__(self, source: Source, axis: int, pad: str | None, pad_value: Any) -> None:
        super().__init__(source)
        self._axis, self._count = axis, max(self.shape[axis] - 1, 0)
        self._subtract = np.not_equal if self.dtype == bool else np.subtract
        try:
            self.dtype = np.diff(np.empty(0, self.dtype)).dtype
        except TypeError:
            raise TypeError(f"Delta cannot subtract items of {self.dtype}") from None
        self._first = int(pad == "start")
        self._pad_at = {"start": 0, "end": self._count}.get(pad or "", -1)
        if pad:
            self._pad = _fitted(np.asarray(pad_value), self.dtype)
            self.dtype = self._pad.dtype
        length = self._count + bool(pad)
        self.resize(axis, (length,), length)

    def fill(self, box: Box, out: Array) -> None:
        axis, stored = self._axis, self.source.stored
        start, stop = box[axis].start, box[axis].stop
        low, high = max(start - self._first, 0), min(stop - self._first, self._count)
        if low < high:
            at = low + self._first - start
            self._subtract(
                stored[with_side(box, axis, low + 1, high + 1)],
                stored[with_side(box, axis, low, high)],
                out=out[along(axis, slice(at, at + high - low))],
            )
        if start <= self._pad_at < stop:
            at = self._pad_at - start
            out[along(axis, slice(at, at + 1))] = self._pad


def _fitted(value: Array, dtype: np.dtype[Any]) -> Array:
    """`value` in `dtype` if it fits, or else in a wider one."""
    if value.dtype.kind == "c" and not value.imag:
        value = value.real
    is_time = value.dtype.kind == "m"
    if dtype.kind != "O" and (is_time if dtype.kind != "m" else value.dtype.kind in "fc"):
        raise TypeError(f"pad_value {value} cannot stand among differences of {dtype}")
    with np.errstate(all="ignore"):
        for other in (dtype, *map(np.dtype, _WIDER.get(value.dtype.kind, ()))):
            if value.dtype.kind != "c" or other.kind in "cO":
                cast = value.astype(np.promote_types(dtype, other))
                if dtype.kind == "O" or _stands_for(cast, value):
                    return cast
    return value.astype(np.promote_types(dtype, value.dtype))


def _stands_for(cast: Array, value: Array) -> bool:
    """Floats may be rounded, though not to zero or infinity. Everything else must be exact."""
    if value.dtype.kind in "fc" and cast.dtype.kind in "fc":
        return bool(np.isfinite(cast) == np.isfinite(value) and (cast == 0) == (value == 0))
    if cast.dtype.kind == "m":
        return bool(value.dtype.kind != "m" or cast == value or np.isnat(value))
    return bool(cast.item() == value.item())
