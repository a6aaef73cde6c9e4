"""Headerless matrices, whose width only the user knows."""

from typing import Any

from rowdeal._formats.base import WIDEST_ROW, Matrix
from rowdeal._numbers import at_least

SUFFIXES = ("bin", "raw")

# These spare the command NumPy's import, which takes longer than many jobs.
_ITEM_BYTES = {
    "bfloat16": 2,
    **{f"float{8 * size}": size for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": size for kind in ("int", "uint") for size in (1, 2, 4, 8)},
}


class Raw(Matrix):
    def __init__(self, dtype: Any, dim: int) -> None:
        dtype, self.item_bytes = _named(dtype)
        dim = at_least(1, "dim", dim)
        if dim * self.item_bytes > WIDEST_ROW:
            raise ValueError(f"no row can have {dim:,} items")
        super().__init__(f"{dtype}:{dim}", dtype, (dim,), dim * self.item_bytes)


def _named(dtype: Any) -> tuple[str, int]:
    if isinstance(dtype, str) and dtype in _ITEM_BYTES:
        return dtype, _ITEM_BYTES[dtype]
    import numpy as np

    try:
        parsed = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        parsed = None
    if parsed is None or parsed.kind not in "biufc":
        raise ValueError(f"{dtype!r} is not a numeric dtype such as float32, float16 or uint8")
    return str(parsed), parsed.itemsize
