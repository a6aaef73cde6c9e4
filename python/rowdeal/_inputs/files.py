"""Turns paths, globs and folders into a list of files. Opens none of them."""

import errno
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import Any, NamedTuple

from rowdeal import _places
from rowdeal._errors import LayoutError
from rowdeal._names import MANIFEST, STDIN, WORK_FOLDER, is_marker, is_note


class Listing(NamedTuple):
    files: tuple[str, ...]  # in the order given; within a folder or a glob, in numeric order
    skipped: tuple[str, ...]
    pipes: frozenset[str]  # those of `files` that can be read only once
    root: str  # the inputs' common folder, absolute
    named: bool  # no file came from a folder or a glob

    def relative(self, path: str) -> str:
        return _below(self.root, path)

    def all_relative(self, paths: Sequence[str]) -> list[str]:
        return _by_folder(self.relative, paths)


def list_files(inputs: Sequence[str], exclude: Sequence[str]) -> Listing:
    """Every file that `inputs` stand for, less those that match a glob in `exclude`."""
    matches = list(_places.each(_expand, inputs))
    pipes = frozenset(text for text in inputs if _is_pipe(text))
    walk = _Walk(_matcher(exclude, matches, pipes))
    sources: list[str] = []
    named = True
    for text, paths in zip(inputs, matches, strict=True):
        for path in paths:
            if walk.excluded(path):
                continue
            if path in pipes:
                walk.files.append(path)
            elif _is_folder(path):
                walk.add_folder(path)
                sources.append(path)
                named = False
            elif _is_beside_data(path, named=path == text) and (path != text or len(inputs) > 1):
                walk.skipped.append(path)
            else:
                walk.add_file(path)
                sources.append(os.path.dirname(path))
                named &= path == text
    folders = set(sources)
    list(_places.each(_refuse_unfinished, list({up for each in folders for up in _upwards(each)})))
    _refuse_named_twice(walk.files)
    return Listing(tuple(walk.files), tuple(walk.skipped), pipes, _common(folders), named)


def refuse_link_beside_target(paths: Sequence[str]) -> None:
    """Two links to one blob are two files, as in a download cache. A link and its target aren't."""
    links = [path for path in paths if os.path.islink(path)]
    if 0 < len(links) < len(paths):
        targets = {os.path.realpath(link): link for link in links}
        for path, entry in zip(paths, _entries(paths), strict=True):
            if entry in targets:
                raise LayoutError(
                    f"{targets[entry]} is a link to {path}, so its rows would be read twice; "
                    "leave one out with --exclude"
                )


def real_paths(paths: Sequence[str]) -> list[str]:
    return [os.path.realpath(path) if os.path.islink(path) else path for path in _entries(paths)]


def numeric_order(path: str) -> tuple[list[str | int], str]:
    pieces: list[Any] = re.split("([0-9]+)", path)
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


class _Walk:
    """Collects files, and what was passed over on the way."""

    def __init__(self, excluded: Callable[[str], bool]) -> None:
        self.excluded = excluded
        self.files: list[str] = []
        self.skipped: list[str] = []

    def add_file(self, path: str) -> None:
        if not _places.is_url(path):
            os.stat(path)  # a broken link is a missing file, not one to pass over
        self.files.append(path)

    def add_folder(self, top: str) -> None:
        files, skipped = self._objects(top) if _places.is_url(top) else self._local_files(top)
        self.files += sorted(files, key=numeric_order)
        self.skipped += sorted(skipped)

    def _objects(self, top: str) -> tuple[list[str], list[str]]:
        files, skipped = [], set()
        for url in filterfalse(self.excluded, _places.storage().files_below(top)):
            above, dot, hidden = url.removeprefix(top[:-1]).partition("/.")
            if dot:
                skipped.add(top[:-1] + above + dot + hidden.partition("/")[0])
            elif _is_beside_data(url, named=False):
                skipped.add(url)
            else:
                files.append(url)
        for url in skipped:
            if os.path.basename(url) == WORK_FOLDER:
                _refuse_unfinished(os.path.dirname(url))
        return files, list(skipped)

    def _local_files(self, top: str) -> tuple[list[str], list[str]]:
        files, skipped = [], list[str]()
        for folder, entries in self.folders(top, skipped):
            # An output below its own input must not stop the run that would finish it.
            if folder == top or entries or os.listdir(folder) != [WORK_FOLDER]:
                _refuse_unfinished(folder)
            for entry in entries:
                if _is_beside_data(entry.path, named=False):
                    skipped.append(entry.path)
                elif entry.is_file() or stat.S_ISREG(entry.stat().st_mode):  # raises if broken
                    files.append(entry.path)
                else:
                    skipped.append(entry.path)
        return files, skipped

    def folders(self, top: str, skipped: list[str]) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
        """Each visible folder from `top` down, once, with its entries that are not folders."""
        seen = set()
        real_top = os.path.join(os.path.realpath(top), "")
        pending = deque([top])
        while pending:
            folder = pending.pop()
            real = os.path.join(os.path.realpath(folder), "")
            if real in seen or (real != real_top and real_top.startswith(real)):
                skipped.append(folder)
                continue
            seen.add(real)
            others, prefix = [], os.path.join(folder, "")
            with os.scandir(folder or ".") as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
            for entry in entries:
                path = prefix + entry.name
                if self.excluded(path):
                    continue
                if entry.name.startswith("."):
                    skipped.append(path)
                elif not entry.is_dir():
                    others.append(entry)
                elif entry.is_symlink():
                    pending.appendleft(path)  # links last, so a folder goes by its own name
                else:
                    pending.append(path)
            yield folder, others


def _is_folder(path: str) -> bool:
    """For a path from `_expand`."""
    return path.endswith("/") if _places.is_url(path) else os.path.isdir(path)


def _expand_url(text: str) -> list[str]:
    """Folders end in a slash."""
    if kind := _places.storage().kind(text):
        return [text.rstrip("/") + "/" * (kind == "directory")]
    matches = _places.storage().glob(text) if any(wildcard in text for wildcard in "*?[") else []
    # As in a shell, wildcards pass over hidden names.
    matches = [url for url in matches if url.count("/.") <= text.count("/.")]
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No object matches", text)
    if "**" in text:  # which lists the files of its folders too
        matches = [url for url in matches if not url.endswith("/")]
    return sorted(matches, key=numeric_order)


def _expand(text: str) -> list[str]:
    if _places.is_url(text):
        return _expand_url(text)
    if text == STDIN or os.path.lexists(text):
        return [text]
    if not any(wildcard in text for wildcard in "*?["):
        os.stat(text)
    matches = {path.rstrip("/") for path in _glob(text)}
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches", text)
    return sorted(matches, key=numeric_order)


def _glob(pattern: str) -> Iterator[str]:
    """Like `glob.glob`, whose own `**` runs round link loops."""
    import glob

    above, deep, below = f"/{pattern}/".partition("/**/")
    if not deep:
        yield from glob.glob(pattern)
        return
    for top in glob.glob(above[1:] + "/") if above else [""]:
        for folder, _ in _Walk(lambda _: False).folders(top, []):
            for path in _glob(os.path.join(glob.escape(folder), below[:-1] or "*")):
                if not os.path.isdir(path) or below.strip("*/"):  # `**` lists its files itself
                    yield path


def _matcher(
    globs: Sequence[str], matches: list[list[str]], pipes: frozenset[str]
) -> Callable[[str], bool]:
    """Tests a path against `--exclude`. Folders above the inputs count only when spelled out."""
    if not globs:
        return lambda _: False
    import fnmatch
    import glob

    def any_of(patterns: list[str]) -> re.Pattern[str]:
        either = [fnmatch.translate(text + tail) for text in patterns for tail in ("", "/*")]
        return re.compile("|".join(either) or "(?!)")

    paths = [path for paths in matches for path in paths if path not in pipes]
    root = _common({path if _is_folder(path) else os.path.dirname(path) for path in paths})
    here = glob.escape(os.getcwd())
    inside = any_of([head + text.rstrip("/") for text in globs for head in ("", "*/")])
    spelled = [text for text in globs if "/" in text and not text.startswith("*")]
    whole = any_of([os.path.normpath(os.path.join(here, text)) for text in spelled])
    return lambda path: bool(
        inside.match("/" + _below(root, path)) or whole.match(os.path.abspath(path))
    )


def _is_pipe(path: str) -> bool:
    if path == STDIN or path.startswith(("/dev/fd/", "/proc/self/fd/")):
        return path == STDIN or os.path.exists(path)
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _is_beside_data(path: str, *, named: bool) -> bool:
    """The shell's `data/*` names README too, but a named `license.txt` may well be a column."""
    name = path.rpartition("/")[2]
    return is_marker(name) or (is_note(name) and not (named and name.islower()))


def _common(folders: set[str]) -> str:
    return os.path.commonpath([os.path.abspath(folder) for folder in folders or {""}])


def _below(root: str, path: str) -> str:
    return os.path.abspath(path).removeprefix(root).lstrip("/")


def _entries(paths: Sequence[str]) -> list[str]:
    """Each path with the links among its folders resolved."""
    return _by_folder(os.path.realpath, paths)


def _by_folder(convert: Callable[[str], str], paths: Sequence[str]) -> list[str]:
    """Each path with its folder converted, which is done once for all the files in it."""
    split = [path.rpartition("/") for path in paths]
    folders = {folder + slash for folder, slash, _ in split}
    converted = {folder: os.path.join(convert(folder), "") for folder in folders}
    return [converted[folder + slash] + name for folder, slash, name in split]


def _refuse_named_twice(paths: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for path, entry in zip(paths, _entries(paths), strict=True):
        if entry in first:
            also = "" if first[entry] == path else f", also as {first[entry]}"
            raise LayoutError(f"{path} is among the inputs twice{also}; name each file once")
        first[entry] = path


def _refuse_unfinished(folder: str) -> None:
    def holds(name: str) -> bool:
        path = os.path.join(folder, name)
        with suppress(PermissionError):  # a key may be good for one folder only
            return bool(
                _places.storage().kind(path) if _places.is_url(path) else os.path.lexists(path)
            )
        return False

    if holds(WORK_FOLDER) and not holds(MANIFEST):
        raise LayoutError(
            f"{folder} is an unfinished output: it holds {WORK_FOLDER} and no {MANIFEST}; "
            "run the command that was writing it again, or leave it out with --exclude"
        )


def _upwards(folder: str) -> Iterator[str]:
    """A folder and all above it."""
    is_url = _places.is_url(folder)
    folder, previous = folder.rstrip("/") if is_url else os.path.realpath(folder), None
    while folder != previous and _places.is_url(folder) == is_url:
        yield folder
        folder, previous = os.path.dirname(folder), folder
