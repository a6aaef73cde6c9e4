"""Numbers as users give them and read them."""

import operator
from typing import Any

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30

_UNITS = "KMGT"
# As good as no limit, and small multiples of it still fit the core's integers.
_LARGEST_SIZE = 1 << 56


def checked_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    return operator.index(value)


def at_least(least: int, name: str, value: Any) -> int:
    number = checked_integer(name, value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def parse_size(name: str, size: int | str) -> int:
    """Bytes from a number or a text such as `512M`, `1.5G` or `2GiB`. Units are powers of 1024."""
    number = _from_text(name, size) if isinstance(size, str) else checked_integer(name, size)
    return min(number, _LARGEST_SIZE)


def _from_text(name: str, size: str) -> int:
    text = size.strip().upper().removesuffix("B").removesuffix("I")
    power = _UNITS.find(text[-1:] or " ") + 1
    try:
        return int(float(text[:-1] if power else text) * 1024**power)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be a size such as 512M or 2G, not {size!r}") from None


def show_size(size: float) -> str:
    for power in range(len(_UNITS), 0, -1):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {_UNITS[power - 1]}iB"
    return f"{size:.0f} B"


def memory_option(size: int) -> str:
    """The option that grants at least `size` bytes."""
    unit, suffix = (MiB, "M") if size > MiB else (KiB, "K")
    return f"--memory {ceil_div(size, unit)}{suffix}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def clamp(value: int, low: int, high: int) -> int:
    """`value` within the bounds. Where they cross, `low` wins."""
    return max(low, min(value, high))


def even_bounds(start: int, stop: int, count: int) -> list[int]:
    """The bounds of `count` consecutive ranges that differ by at most one, longest first."""
    size, longer = divmod(stop - start, count)
    return [start + index * size + min(index, longer) for index in range(count + 1)]
