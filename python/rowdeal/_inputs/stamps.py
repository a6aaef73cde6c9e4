"""Notices when an input changes."""

import os
from collections.abc import Iterable
from itertools import filterfalse

from rowdeal import _places
from rowdeal._errors import InputChangedError
from rowdeal._places import ObjectStat

Stamp = tuple[int | str, ...]


class Stamps:
    """The identity, size and change times of some files, as they were when this was made."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.stats: dict[str, os.stat_result | ObjectStat] = {}
        self._by_inode: dict[tuple[int, int], str] = {}
        self.add(paths)

    def add(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        for path, stat in zip(paths, _places.each(_places.stat, paths), strict=True):
            self.stats[path] = stat
            if isinstance(stat, os.stat_result):
                self._by_inode[stat.st_dev, stat.st_ino] = path

    def fingerprint(self) -> list[tuple[str, Stamp]]:
        """Equal for the same, unchanged files, also after their disk was mounted anew."""
        return [(_places.absolute(path), _stamp(stat)) for path, stat in self.stats.items()]

    def find(self, stat: os.stat_result) -> str | None:
        """The input that is this very file, under whatever name."""
        return self._by_inode.get((stat.st_dev, stat.st_ino))

    def find_below(self, folder: str) -> str | None:
        """An input that lies in `folder`, a real path, or is a link that does."""
        for path in filterfalse(_places.is_url, self.stats):
            places = os.path.realpath(path), os.path.realpath(os.path.dirname(path)) + "/"
            if any(place.startswith(os.path.join(folder, "")) for place in places):
                return path
        return None

    def check(self) -> None:
        list(_places.each(self._check, list(self.stats)))

    def _check(self, path: str) -> None:
        if not has_stamp(path, _stamp(self.stats[path])):
            raise InputChangedError(f"{path} changed while it was being read") from None


def has_stamp(path: str, stamp: Stamp) -> bool:
    try:
        return _stamp(_places.stat(path)) == stamp
    except (FileNotFoundError, NotADirectoryError):
        return False


def _stamp(stat: os.stat_result | ObjectStat) -> Stamp:
    if isinstance(stat, ObjectStat):
        return tuple(stat)
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
