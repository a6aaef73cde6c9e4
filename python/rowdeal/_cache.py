"""Derived files that are kept between runs: line indexes, decoded text, transformed arrays.

An entry is a folder, named by a hash of what it was made from. It is written as a draft under a
lock and then renamed, so it is whole or absent, and processes that want it at once make it once.
Its record lists its sources and its own files, which is how a stale or damaged one is found.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import random
import re
import shutil
import time
import weakref
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import platformdirs

from rowdeal._errors import FormatError
from rowdeal._inputs.stamps import Stamps, has_stamp
from rowdeal._numbers import parse_size

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

T = TypeVar("T")
CacheDir = str | os.PathLike[str] | None

_VERSION = 1
_DEFAULT_CAP = "32G"
_RECORD = "entry.json"
_NAME = re.compile(r"([0-9a-f]{40})(\.draft|\.lock)?")
# File times move in ticks of up to 10 ms, and two writes within one tick look like one.
_TICK_NS = 20_000_000
# What a call sweeps at most, on average; and the share of the cap that may go unnoticed.
_SWEPT_ENTRIES = 64
_SLACK = 0.01


class Entry(NamedTuple):
    """One thing in the cache."""

    path: Path
    label: str
    sources: tuple[str, ...]  # the files that it was made from
    bytes: int
    last_used: float  # as `time.time` gives it


class Cache:
    """The entries under `cache_dir`, in a folder of their own, so that no other file is touched."""

    def __init__(self, cache_dir: CacheDir = None) -> None:
        root = cache_dir or os.getenv("ROWDEAL_CACHE_DIR") or platformdirs.user_cache_dir("rowdeal")
        self.root = Path(root).expanduser().absolute()
        self.folder = self.root / f"rowdeal-{os.geteuid()}-v{_VERSION}"
        self.cap = parse_size("ROWDEAL_CACHE_SIZE", os.getenv("ROWDEAL_CACHE_SIZE") or _DEFAULT_CAP)

    def fetch(
        self,
        key: Any,
        write: Callable[[Path], object],
        read: Callable[[Path], T],
        *,
        label: str,
        sources: Stamps | None = None,
        refresh: bool = False,
        holder: object = None,
    ) -> T:
        """`read(folder)` of an entry, after `write(folder)` if it is missing or damaged.

        Args:
            key: JSON values that, with `sources`, decide the content. Include a format version.
            write: Puts files, and no folders, into the empty folder that it is given.
            read: Loads or maps those files. It may raise FormatError to have them written again.
            label: What a listing calls the entry.
            sources: The files that `write` reads. The entry goes once one changes or is gone.
            refresh: Write the entry even if it is there.
            holder: The cap spares the entry for as long as this object lives.
        """
        sources = sources or Stamps(())
        name = hashlib.sha256(json.dumps([key, sources.fingerprint()]).encode()).hexdigest()[:40]
        entry = self._private_folder() / name
        if not refresh:
            with suppress(FileNotFoundError, FormatError):
                return self._read(entry, read, holder)
        with _locked(entry):
            if not refresh:  # another process may have held the lock to write it
                with suppress(FileNotFoundError, FormatError):
                    return self._read(entry, read, holder)
            self.tidy()
            _write(entry, write, label, sources)
            result, size = self._read(entry, read, holder), _bytes(_files(entry))
        self.tidy(size)
        return result

    def tidy(self, added: int = 0) -> None:
        """Sweeps. Among many entries that is left to chance, unless many bytes were `added`."""
        if self.folder.exists():
            count = len(os.listdir(self.folder))
            chance = max(_SWEPT_ENTRIES / max(count, 1), added / max(_SLACK * self.cap, 1))
            if random.SystemRandom().random() < chance:  # leaves the user's own stream alone
                self.sweep()

    def sweep(self, *, clear: bool = False) -> list[Entry]:
        """Drops what is stale, damaged or over the cap. Returns the rest, last used first."""
        if not self.folder.exists():
            return []
        found = map(_NAME.fullmatch, os.listdir(self._private_folder()))
        entries = []
        for name in {match[1] for match in found if match}:
            path = self.folder / name
            try:
                entry, host, is_stale = _describe(path)
            except (FileNotFoundError, FormatError):
                _drop_remains(path)
                continue
            if path.with_suffix(".draft").exists():
                _drop_remains(path)
            # A machine that shares this folder may see sources that this one does not.
            if (clear or is_stale) and _drop(path, even_if_held=host == os.uname().nodename):
                continue
            entries.append(entry)
        entries.sort(key=lambda entry: entry.last_used, reverse=True)
        total = sum(entry.bytes for entry in entries)
        kept = set(entries)
        # An entry that can never fit goes first, so that it does not push out all the others.
        for entry in sorted(entries, key=lambda entry: (entry.bytes <= self.cap, entry.last_used)):
            if total > self.cap:
                if _drop(entry.path, even_if_held=False):
                    kept.remove(entry)
                elif entry.bytes <= self.cap:
                    continue
                total -= entry.bytes
        return [entry for entry in entries if entry in kept]

    def _private_folder(self) -> Path:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        stat = self.folder.lstat()
        if stat.st_uid != os.geteuid() or self.folder.is_symlink():
            reason = "The cache must be a folder of your own"
            raise PermissionError(errno.EACCES, reason, str(self.folder))
        if stat.st_mode & 0o077:
            self.folder.chmod(0o700)
        return self.folder

    def _read(self, entry: Path, read: Callable[[Path], T], holder: object) -> T:
        descriptor = os.open(entry / _RECORD, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            size = _bytes(_checked_record(entry)["files"])
            result = read(entry)
            os.utime(descriptor, ns=(time.time_ns(),) * 2)
            if holder is not None:
                weakref.finalize(holder, self._release, os.dup(descriptor), size)
            return result
        finally:
            os.close(descriptor)

    def _release(self, descriptor: int, size: int) -> None:
        os.close(descriptor)
        with suppress(OSError):  # a finalizer has no caller to tell
            self.tidy(size)


def _write(entry: Path, write: Callable[[Path], object], label: str, sources: Stamps) -> None:
    changed = max((os.stat(path).st_ctime_ns for path in sources.stats), default=0)
    time.sleep(min(max(changed + _TICK_NS - time.time_ns(), 0), _TICK_NS) / 1e9)
    draft = entry.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(0o700)
    try:
        write(draft)
        sources.check()
        for path in draft.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            # Dated back, so that any later write shows. If a crash undoes it, the entry is remade.
            os.utime(path, (time.time() - 2,) * 2)
        record = {
            "label": label,
            "host": os.uname().nodename,
            "sources": sources.fingerprint(),
            "files": _files(draft),
        }
        (draft / _RECORD).write_text(json.dumps(record))
        shutil.rmtree(entry, ignore_errors=True)
        draft.rename(entry)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _files(entry: Path) -> dict[str, list[int]]:
    stats = {path.name: path.stat() for path in entry.iterdir() if path.name != _RECORD}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _bytes(files: dict[str, list[int]]) -> int:
    return sum(size for size, _ in files.values())


def _checked_record(entry: Path) -> Any:
    with suppress(ValueError, TypeError, KeyError):
        record = json.loads((entry / _RECORD).read_bytes())
        if record["files"] == _files(entry) and record.keys() >= {"label", "host", "sources"}:
            return record
    raise FormatError(f"{entry} is damaged")


def _describe(path: Path) -> tuple[Entry, str, bool]:
    """An entry, the machine that wrote it, and whether a source has changed or gone."""
    record = _checked_record(path)
    sources = tuple(source for source, _ in record["sources"])
    try:
        is_stale = not all(has_stamp(source, tuple(stamp)) for source, stamp in record["sources"])
    except OSError:
        is_stale = True
    size = _bytes(record["files"])
    entry = Entry(path, record["label"], sources, size, (path / _RECORD).stat().st_mtime)
    return entry, record["host"], is_stale


def _drop(entry: Path, *, even_if_held: bool) -> bool:
    """Removes an entry, unless it is being written. What is mapped stays readable."""
    with suppress(BlockingIOError), _locked(entry, fcntl.LOCK_NB):
        with suppress(FileNotFoundError), (entry / _RECORD).open("r+b") as record:
            if not even_if_held:
                fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (entry / _RECORD).unlink()
        shutil.rmtree(entry, ignore_errors=True)
        return True
    return False


def _drop_remains(entry: Path) -> None:
    """Removes a damaged entry, and the draft of a process that was killed."""
    with suppress(BlockingIOError), _locked(entry, fcntl.LOCK_NB):
        shutil.rmtree(entry.with_suffix(".draft"), ignore_errors=True)
        try:
            _checked_record(entry)  # its writer may have finished just now
        except (FileNotFoundError, FormatError):
            shutil.rmtree(entry, ignore_errors=True)


@contextmanager
def _locked(entry: Path, flags: int = 0) -> Iterator[None]:
    """The right to write or remove `entry`. The lock's file goes with it, so none pile up."""
    path = entry.with_suffix(".lock")
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | flags)
            try:
                is_current = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:
                continue
            if is_current:
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                    fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may hold the file open
                return
