"""Checks of the settings and the feedback that samplers are given."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._arrays import real_array


def checked_number(name: str, value: Any, *, zero: bool = True, most: float = math.inf) -> float:
    """A finite number from 0, or without `zero` above 0, up to `most`."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    number = float(value)
    if not (math.isfinite(number) and 0 <= number <= most and (zero or number)):
        upper = "finite" if most == math.inf else f"at most {most:g}"
        raise ValueError(f"{name} must be {'at least' if zero else 'above'} 0 and {upper}: {value}")
    return number


def checked_choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def one_each(name: str, values: Any, count: int) -> NDArray[np.float64]:
    array = real_array(name, values)
    if array.size != count:
        raise ValueError(f"{name} must hold one number for each of {count}, not {array.size}")
    return array.astype(np.float64).reshape(-1)
