"""The few questions that jobs ask of a path, answered for URLs too."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    T = TypeVar("T")

_CONCURRENT_REQUESTS = 32


class ObjectStat(NamedTuple):
    st_size: int
    version: str


def is_url(path: str) -> bool:
    return "://" in path and (scheme := path.partition("://")[0]).isascii() and scheme.isalnum()


def checked(path: str | bytes | os.PathLike[str]) -> str:
    """A path that a user gave. URLs end up in messages and tasks, so they may hold no secret."""
    text = os.fsdecode(path)
    if not is_url(text):
        return text
    scheme, _, rest = text.partition("://")
    login, at, _ = rest.partition("@")
    if (at and ":" in login.partition("/")[0]) or "=" in rest.partition("?")[2]:
        raise ValueError(
            f"a {scheme}:// URL holds a password or a query; "
            "give credentials through the environment or fsspec's configuration"
        )
    if scheme in ("file", "local"):
        raise ValueError(f"give a local file by its plain path, not as {text}")
    return text


def absolute(path: str) -> str:
    return path.rstrip("/") if is_url(path) else os.path.abspath(path)


def stat(path: str) -> os.stat_result | ObjectStat:
    return storage().stat(path) if is_url(path) else os.stat(path)


def is_file(path: str) -> bool:
    return storage().kind(path) == "file" if is_url(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    return storage().kind(path) == "directory" if is_url(path) else os.path.isdir(path)


def read_bytes(path: str) -> bytes:
    if is_url(path):
        return bytes(storage().read(path))
    with open(path, "rb") as file:
        return file.read()


def open_binary(path: str, mode: str) -> Any:
    return storage().open(path, mode) if is_url(path) else open(path, mode)


def remove(paths: Sequence[str]) -> None:
    """Files that are gone already are no error."""
    if urls := [path for path in paths if is_url(path)]:
        storage().remove(urls)
    for path in paths:
        if not is_url(path):
            with suppress(FileNotFoundError):
                os.unlink(path)


def each(work: Callable[[Any], T], items: Sequence[Any], paths: Sequence[str] = ()) -> Iterator[T]:
    """`map`, on threads if it waits for requests: if `paths`, or else `items`, hold a URL."""
    if len(items) < 2 or not any(map(is_url, paths or items)):
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def storage() -> Any:
    """`rowdeal._storage`, which a job on local files never imports."""
    from rowdeal import _storage

    return _storage
