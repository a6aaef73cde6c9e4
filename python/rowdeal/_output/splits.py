"""`--split`: names for consecutive ranges of the order."""

import re
from collections.abc import Mapping

from rowdeal._errors import AlignmentError
from rowdeal._names import visible
from rowdeal._numbers import at_least, plural

SplitSizes = str | Mapping[str, int | str]

_REST = "rest"
# Percentages are exact to this many decimals; a float would round 29% of 100 down to 28.
_DECIMALS = 12
_WHOLE = 100 * 10**_DECIMALS


class Splits:
    def __init__(self, given: SplitSizes) -> None:
        if isinstance(given, str):
            pairs = [item.partition("=")[::2] for item in given.split(",")]
            items: list[tuple[str, int | str]] = [(name.strip(), size) for name, size in pairs]
        elif isinstance(given, Mapping):
            items = list(given.items())
        else:
            raise TypeError(f"split must be a string or a mapping, not {type(given).__name__}")
        self.names = [_checked_name(name) for name, _ in items]
        if len({name.lower() for name in self.names}) < len(items) or not items:
            raise ValueError("each split needs a name of its own")
        self._counts: dict[str, int] = {}
        self._shares: dict[str, int] = {}
        for name, size in items:
            self._add(name, size)
        self._rests = [name for name in self.names if name not in self._counts | self._shares]
        if len(self._rests) > 1:
            raise ValueError("only one split can take the rest")
        if sum(self._shares.values()) > _WHOLE:
            raise ValueError("the splits add up to more than 100%")

    def _add(self, name: str, size: int | str) -> None:
        if not isinstance(size, str):
            self._counts[name] = at_least(0, f"the size of split {name}", size)
        elif size.strip().isdecimal():
            self._counts[name] = int(size)
        elif share := re.fullmatch(rf"\s*(?=\.?\d)(\d*)(?:\.(\d{{0,{_DECIMALS}}}))?%\s*", size):
            self._shares[name] = int(share[1] + (share[2] or "").ljust(_DECIMALS, "0"))
        elif size.strip() != _REST:
            raise ValueError(
                f"the size of split {name} must be a row count, a percentage or 'rest', "
                f"as in valid=1000,test=1%,train=rest; not {size!r}"
            )

    def sizes(self, rows: int) -> dict[str, int]:
        sizes = self._counts | {
            name: rows * share // _WHOLE for name, share in self._shares.items()
        }
        left = rows - sum(sizes.values())
        if left < 0:
            raise AlignmentError(
                f"the splits take {plural(rows - left, 'row')}, but there are {rows:,}"
            )
        if left and not self._rests and sum(self._shares.values()) == _WHOLE:
            largest = max(self._shares, key=self._shares.__getitem__)
            raise AlignmentError(
                f"percentages are rounded down, which would lose {left:,} of the {rows:,} rows; "
                f"give {largest}=rest"
            )
        return {name: sizes.get(name, left) for name in self.names}

    def __repr__(self) -> str:
        return f"Splits({self.names}, {self._counts}, {self._shares})"


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not name or {"/", "\0"} & set(name) or visible(name) != name:
        raise ValueError(f"a split's name must be a plain folder name, not {name!r}")
    return name
