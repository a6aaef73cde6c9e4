"""Row numbers as users give them, turned into the int64 arrays that the core takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._arrays import as_array
from rowdeal._numbers import checked_integer, plural


def checked_rows(
    given: Any, count: int | None = None, *, name: str = "row", from_end: bool = False
) -> NDArray[np.int64]:
    """One contiguous list of numbers from 0 and below `count`. It may be `given` itself.

    A set is sorted. With `from_end`, negative numbers count back from `count`, as in NumPy.
    """
    stop = 1 << 63 if count is None else count
    if type(given) is np.ndarray and _are_ready(given, stop):
        return given
    numbers = integer_array(sorted(given) if isinstance(given, set | frozenset) else given, name)
    if numbers.ndim != 1:
        raise ValueError(f"{name} numbers must be one list, not of shape {numbers.shape}")
    # Checked before the cast, which would wrap a large uint64 to a valid negative.
    ends = (int(numbers.min()), int(numbers.max())) if len(numbers) else ()
    for number in ends:
        if not (-stop if from_end else 0) <= number < stop:
            of = "" if count is None else f" for {plural(count, 'row')}"
            raise IndexError(f"{name} {number} is out of range{of}")
    rows = np.require(numbers, np.int64, ["C", "A", "E"])
    return rows % stop if ends and ends[0] < 0 else rows


def _are_ready(rows: NDArray[Any], stop: int) -> bool:
    """The usual batch, which must cost little beside the few microseconds of work on it."""
    if rows.dtype != np.int64 or rows.ndim != 1 or not (len(rows) and rows.flags.carray):
        return False
    unsigned = rows.view(np.uint64)  # in which negative numbers are the largest
    return int(unsigned[unsigned.argmax()]) < stop


def integer_array(given: Any, name: str) -> NDArray[Any]:
    """An array of any shape whose items are all integers, however large."""
    numbers = as_array(given)
    if numbers.dtype.kind in "iu":
        return numbers
    if numbers.dtype == bool:
        raise TypeError(
            f"{name} numbers must be integers, not bool; numpy.flatnonzero turns a mask into them"
        )
    if numbers.size and not isinstance(given, list | tuple | range):
        kind = numbers.dtype if numbers.ndim else type(given).__name__
        raise TypeError(f"{name} numbers must be integers, not {kind}")
    # NumPy reads an empty list, or one of very large integers, as floats or objects.
    items = np.asarray(given, dtype=object)
    integers = [checked_integer(f"a {name} number", item) for item in items.flat]
    return np.array(integers, dtype=object).reshape(items.shape)
