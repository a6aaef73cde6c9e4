"""Arrays from what users give, which may be torch tensors."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # no value is a tensor unless torch has been imported
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(values: Any) -> NDArray[Any]:
    """A tensor may carry a gradient, and be on any device."""
    return np.asarray(values.numpy(force=True) if is_tensor(values) else values)


def real_array(name: str, values: Any) -> NDArray[Any]:
    if is_tensor(values) and values.is_floating_point() and values.itemsize < 4:
        values = values.float()  # NumPy has no bfloat16
    array = as_array(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    return array
