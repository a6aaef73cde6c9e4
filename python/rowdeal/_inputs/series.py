"""Files whose paths match once numbers, dates and hashes are masked: the parts of one column.

A path is cut into fixed text and *slots*. The files of a series share the text. What they hold
in each slot tells which slot is the part number, whether a part is missing, and what to call
the column and its output.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from rowdeal._inputs.files import Listing
from rowdeal._names import (
    DEFAULT_DIGITS,
    DEFAULT_STEM,
    PartNames,
    format_suffix,
    numbered,
    split_codec,
    visible,
)

# Patterns stay text until used: most runs on one file need none of them.
_UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_SPARK_ID = f"(?:tid-[0-9]+-)?{_UUID}(?:-[0-9]+-[0-9]+)?(?:[-.]c[0-9]{{3}})?"
_HASH = f"{_SPARK_ID}|[0-9a-f]{{8,}}|[0-9A-F]{{8,}}"
_DATE = "(?:19|20)[0-9]{2}(?:(?:-[0-9]{2}){1,2}|[01][0-9][0-3][0-9])"
_FOLDER_NUMBER = "(?:(?<=chunk)|(?<=shard)|(?<=part)|(?<=batch))[0-9]+(?=/)"
_SLOT = rf"((?<![^\W_])(?:(?:{_HASH})(?!.*/)|{_DATE}|[0-9]+)(?![^\W_])|{_FOLDER_NUMBER})"
_OF = ("-of-", "_of_")
_NUMBER = "\0"  # stands for the part number; no path holds a NUL
_HEX_LETTERS = str.maketrans("abcdefABCDEF", "a" * 12)

Slots = tuple[str, ...]


class Series:
    def __init__(self, text: Slots, parts: list[tuple[str, Slots]]) -> None:
        self._text = text
        self._values = list(zip(*(slots for _, slots in parts), strict=True))
        self._varying = [at for at, values in enumerate(self._values) if len(set(values)) > 1]
        digits = [at for at, values in enumerate(self._values) if "".join(values).isdigit()]
        self._total = next((at for at in digits if text[at] in _OF and at - 1 in digits), None)
        self._hashes = [at for at in range(len(self._values)) if self._is_hash(at)]
        self._dates = [at for at in range(len(self._values)) if self._is_date(at)]
        others = [self._total, *self._hashes, *self._dates]
        self._numbers = [at for at in digits if at not in others]
        ordinal = sorted(self._numbers + self._dates)
        self._parts = sorted(parts, key=lambda part: (_ints(part[1], ordinal), part[1]))
        self.paths = tuple(path for path, _ in self._parts)
        self._counters = [at for at in self._numbers if at in self._varying and self._counts(at)]
        self._part_slot = self._find_part_slot()
        self.in_parts = len(parts) > 1 or self._part_slot is not None
        self.has_total = self._total is not None
        self.padded = self._part_slot is not None and self._is_padded(self._part_slot)

    def name(self) -> str:
        """The path less the part number, and less all else that tells parts apart."""
        counted = [at for at in self._numbers if self._is_padded(at) or at == self._part_slot]
        return self._render([*counted, *self._varying, *self._hashes, self._total])

    def whole_name(self) -> str:
        return visible(self.name() if self.in_parts else self._render([]))

    def part_names(self) -> PartNames:
        at = self._part_slot
        if at is None:
            return numbered(visible(self.name()))
        pattern = self._render([*self._varying, *self._hashes, self._total], number=at)
        before, after = visible(pattern).split(_NUMBER)
        digits = min(map(len, self._values[at])) if self.padded else DEFAULT_DIGITS
        return PartNames(before, after, max(digits, 2), self._text[at + 1] if self._total else "")

    def labels(self) -> list[tuple[int, ...] | Slots]:
        """What tells each part from the others, to compare with another column's."""
        ordinal = [at for at in self._varying if at in self._counters or at in self._dates]
        if not ordinal and self._part_slot is not None:
            ordinal = [self._part_slot]
        return [_ints(slots, ordinal) if ordinal else slots for _, slots in self._parts]

    def rivals(self) -> tuple[str, str] | None:
        """Two files that claim the same place, or disagree on how many parts there are."""
        if self._total is None and self._hashes:
            return None  # each job that appends to a folder numbers its parts from 0
        ordinal = sorted(self._numbers + self._dates)
        for (path, slots), (next_path, next_slots) in pairwise(self._parts):
            if _ints(slots, ordinal) == _ints(next_slots, ordinal):
                return path, next_path
            if at := self._total:
                same_set = slots[: at - 1] == next_slots[: at - 1]
                if same_set and int(slots[at]) != int(next_slots[at]):
                    return path, next_path
        return None

    def partition_key(self) -> str | None:
        """The field of Parquet parts that lie in several folders such as `year=2024`."""
        if format_suffix(self.paths[0]) != ".parquet":
            return None
        for at in self._varying:
            name = "".join(self._text[: at + 1]).rpartition("/")[2]
            if "=" in name and "/" in "".join(self._text[at + 1 :]):
                return name.partition("=")[0]
        return None

    def missing(self) -> str | None:
        """The path of the first part that the numbers call for and that is not there."""
        if self._total and (path := self._shortfall(self._total)):
            return path
        return next(filter(None, map(self._gap, self._counters)), None)

    def missing_beside(self, other: "Series") -> str | None:
        """The path that the first part which only `other` has would have here."""
        at, theirs = self._part_slot, other._part_slot
        if at is None or theirs is None:
            return None
        absent = set(map(int, other._values[theirs])) - set(map(int, self._values[at]))
        return self._expected(self._parts[-1], at, min(absent)) if absent else None

    def _is_date(self, at: int) -> bool:
        return all(len(value) > 6 and re.fullmatch(_DATE, value) for value in self._values[at])

    def _is_hash(self, at: int) -> bool:
        values = self._values[at]
        if at - 1 == self._total and len(values[0]) >= 8:
            return True  # some hashes happen to have no letter
        return not "".join(values).isdigit() and not self._is_date(at)

    def _is_padded(self, at: int) -> bool:
        return any(len(value) > 1 and value[0] == "0" for value in self._values[at])

    def _runs(self, at: int) -> list[dict[int, tuple[str, Slots]]]:
        """The parts by their number in one slot, for each setting of the slots before it."""
        outer = [slot for slot in range(at) if slot not in self._hashes]
        runs: dict[tuple[int, ...], dict[int, tuple[str, Slots]]] = {}
        for part in self._parts:
            runs.setdefault(_ints(part[1], outer), {}).setdefault(int(part[1][at]), part)
        return list(runs.values())

    def _counts(self, at: int) -> bool:
        """A time stamp or a row count after the part number varies too, but counts nothing."""
        return any(len(run) > 1 for run in self._runs(at))

    def _find_part_slot(self) -> int | None:
        if self._total:
            return self._total - 1
        padded = [at for at in self._numbers if self._is_padded(at)]
        return max(self._counters or padded, default=None)

    def _shortfall(self, total: int) -> str | None:
        for run in self._runs(total - 1):
            part = next(iter(run.values()))
            count = int(part[1][total])
            first = int(count in run and 0 not in run)
            for number in range(first, first + count):
                if number not in run:
                    return self._expected(part, total - 1, number)
        return None

    def _gap(self, at: int) -> str | None:
        runs = self._runs(at)
        lowest = min(map(min, runs))
        restarts = sum(lowest in run for run in runs) > 1
        following = lowest
        for run in runs:
            start, part = next(iter(run.items()))
            # A run starts again or carries on. Only 0 is sure to be a start: months begin anywhere.
            if lowest == 0 and start not in (0, following):
                carries_on = start > following and not restarts
                return self._expected(part, at, following if carries_on else 0)
            for number, next_number in pairwise(run):
                if next_number > number + 1:
                    return self._expected(run[number], at, number + 1)
            following = max(run) + 1
        return None

    def _expected(self, beside: tuple[str, Slots], at: int, number: int) -> str:
        path, slots = beside
        wanted = ["*" if slot in self._hashes else value for slot, value in enumerate(slots)]
        wanted[at] = str(number).zfill(len(slots[at]) if self._is_padded(at) else 0)
        return path[: -len(self._join(slots))] + self._join(wanted)

    def _join(self, slots: Iterable[str]) -> str:
        return "".join(text + slot for text, slot in zip(self._text, [*slots, ""], strict=True))

    def _render(self, dropped: list[int | None], number: int | None = None) -> str:
        """The first part's path, less the `dropped` slots and the separator of each."""
        path, began_name = "", False
        for at, value in enumerate([*self._parts[0][1], ""]):
            text = "" if at == self._total and at in dropped else self._text[at]
            path += text.lstrip("-_ ") if began_name else text
            began_name = False
            if at == number:
                path += _NUMBER
            elif at not in dropped:
                path += value
            elif path[-1:] in ("", "/"):
                began_name = True  # so its separator comes after it
            elif path[-1] in "-_.= ":
                path = path[:-1]
        *folders, name = path.split("/")
        names = [*filter(None, folders), name]
        return "/".join(DEFAULT_STEM + name if name[:1] in ("", ".") else name for name in names)


def find_series(listing: Listing, paths: Sequence[str]) -> list[Series]:
    groups: dict[tuple[Slots, str | None], tuple[Slots, list[tuple[str, Slots]]]] = {}
    by_text: dict[Slots, list[tuple[str, Slots]]] = {}
    for path, relative in zip(paths, listing.all_relative(paths), strict=True):
        pieces = _cut(relative)
        text = tuple(pieces[::2])
        if text not in by_text:
            last, codec = split_codec("_" + text[-1])
            by_text[text] = groups.setdefault(((*text[:-1], last), codec), (text, []))[1]
        by_text[text].append((path, tuple(pieces[1::2])))
    return [Series(text, parts) for text, parts in groups.values()]


def shape(path: str) -> str:
    """Paths of one shape are parts of one column, once they are compressed alike."""
    return "\0".join(_cut(split_codec(path)[0])[::2]).casefold()


def outline(path: str) -> str:
    """The path less every hash and digit, joined to letters or not."""
    return re.sub(rf"[-_. ]?(?:(?<![^\W_])(?:{_HASH})(?![^\W_])|\([0-9]+\)|[0-9]+)", "", path)


def _cut(path: str) -> list[str]:
    """Text and slots by turns, with text at both ends."""
    stem = split_codec(path)[0]
    if not any(map(str.isdigit, stem)) and "a" * 8 not in stem.translate(_HEX_LETTERS):
        return [path]
    return re.split(_SLOT, path, flags=re.DOTALL)


def _ints(slots: Slots, chosen: list[int]) -> tuple[int, ...]:
    return tuple([int(slots[at].replace("-", "")) for at in chosen])
