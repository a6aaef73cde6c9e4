"""Notices when an input changes."""

import os
from collections.abc import Iterable

from rowdeal._errors import InputChangedError


class Stamps:
    """The identity, size and change times of some files, as they were when this was made."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.stats: dict[str, os.stat_result] = {}
        self._by_inode: dict[tuple[int, int], str] = {}
        self.add(paths)

    def add(self, paths: Iterable[str]) -> None:
        for path in paths:
            stat = self.stats[path] = os.stat(path)
            self._by_inode[stat.st_dev, stat.st_ino] = path

    def fingerprint(self) -> list[tuple[str, tuple[int, ...]]]:
        """Equal for the same, unchanged files, also after their disk was mounted anew."""
        return [(os.path.abspath(path), _stamp(stat)) for path, stat in self.stats.items()]

    def find(self, stat: os.stat_result) -> str | None:
        """The input that is this very file, under whatever name."""
        return self._by_inode.get((stat.st_dev, stat.st_ino))

    def find_below(self, folder: str) -> str | None:
        """An input that lies in `folder`, a real path, or is a link that does."""
        for path in self.stats:
            places = os.path.realpath(path), os.path.realpath(os.path.dirname(path)) + "/"
            if any(place.startswith(os.path.join(folder, "")) for place in places):
                return path
        return None

    def check(self) -> None:
        for path, before in self.stats.items():
            if not os.path.exists(path) or _stamp(os.stat(path)) != _stamp(before):
                raise InputChangedError(f"{path} changed while it was being read") from None


def _stamp(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
