"""Object storage through fsspec. Each function takes URLs, and rides out a short outage.

Endpoints and credentials come from the environment or fsspec's configuration of each process, so
they never pass through rowdeal.
"""

from __future__ import annotations

import errno
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from rowdeal._errors import LayoutError, UploadError
from rowdeal._extras import import_extra
from rowdeal._numbers import MiB, ceil_div
from rowdeal._places import ObjectStat, each

if TYPE_CHECKING:
    from collections.abc import Callable

    T = TypeVar("T")

# The waits before each further try, on top of those that the protocol's own client makes.
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 16)

_LEAST_BLOCK_BYTES = 8 * MiB
# S3 takes 10,000 blocks an object, and the size of a compressed part is only a guess.
_EXPECTED_BLOCKS = 1000
_LASTING = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
}
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "created")
_VERSION_QUERY = "?versionId="


def stat(url: str) -> ObjectStat:
    info = _request(url, lambda files, path: files.info(path))
    return ObjectStat(info["size"], next((str(info[k]) for k in _VERSION_KEYS if k in info), ""))


def size(url: str) -> int:
    return stat(url).st_size


def kind(url: str) -> str | None:
    """`file`, `directory`, or None if there is nothing."""
    try:
        return str(_request(url, lambda files, path: files.info(path))["type"])
    except FileNotFoundError:
        return None


def is_within(url: str, top: str) -> bool:
    """Whether `url` is `top` or lies below it, also under another scheme such as `s3a`."""
    (files, path), (top_files, top_path) = _locate(url), _locate(top)
    return files == top_files and f"{path}/".startswith(f"{top_path.rstrip('/')}/")


def files_below(folder: str) -> list[str]:
    found = _request(folder, lambda files, path: {path: files.find(path)})
    ((path, names),) = found.items()
    prefix = path.rstrip("/") + "/"
    # A name that ends in a slash stands for an empty folder.
    below = (name for name in names if name.startswith(prefix) and not name.endswith("/"))
    return [f"{folder.rstrip('/')}/{name.removeprefix(prefix)}" for name in below]


def glob(pattern: str) -> list[str]:
    """Folders end in a slash."""
    found = _request(pattern, lambda files, path: {path: files.glob(path, detail=True)})
    ((path, matches),) = found.items()
    # The file system's own path may lack the URL's scheme and host.
    start = pattern.rstrip("/").removesuffix(path.lstrip("/").rstrip("/"))
    return [
        start + name.strip("/") + "/" * (info["type"] == "directory")
        for name, info in matches.items()
    ]


def read(url: str, start: int | None = None, stop: int | None = None) -> bytes:
    return _request(url, lambda files, path: files.cat_file(path, start=start, end=stop))  # type: ignore[no-any-return]


def write(url: str, data: bytes, *, is_new: bool = False) -> None:
    mode = {"mode": "create"} if is_new else {}
    _request(url, lambda files, path: files.pipe_file(path, data, **mode))


def open(url: str, mode: str) -> Any:
    return _request(url, lambda files, path: files.open(path, mode, block_size=_LEAST_BLOCK_BYTES))


def copy(source: str, target: str) -> None:
    _request(target, lambda files, path: files.cp_file(_locate(source)[1], path))


def remove(urls: list[str]) -> None:
    """One by one, since fsspec's `rm` would take a name with brackets for a glob."""

    def remove_one(url: str) -> None:
        with suppress(FileNotFoundError):
            _request(url, lambda files, path: files.rm_file(path))

    list(each(remove_one, urls))


def remove_tree(folder: str) -> None:
    remove(files_below(folder))


class Upload:
    """An object that appears once it is finished. After a failure it can only be begun anew."""

    def __init__(self, url: str, expected_bytes: int) -> None:
        block = max(_LEAST_BLOCK_BYTES, ceil_div(expected_bytes, _EXPECTED_BLOCKS))
        self._url, self._is_finished = url, False
        self._file = _request(
            url, lambda files, path: files.open(path, "wb", block_size=block, autocommit=False)
        )

    def write(self, data: bytes) -> None:
        self._step(self._file.write, data)

    def finish(self) -> None:
        self._step(self._file.close)
        self._step(self._file.commit)
        self._is_finished = True

    def abandon(self) -> None:
        if not self._is_finished:
            with suppress(Exception):  # the failure that led here is the one to report
                self._file.closed = True  # or the collector would upload the rest
            with suppress(Exception):
                self._file.discard()

    def _step(self, step: Callable[..., object], *arguments: bytes) -> None:
        try:
            step(*arguments)
        except Exception as error:
            failure = _as_os_error(error, self._url)
            # A server that has lost an upload says that there is none.
            if isinstance(error, PermissionError):
                raise failure from None
            raise UploadError(errno.EIO, failure.strerror, self._url) from None


def _locate(url: str) -> tuple[Any, str]:
    fsspec = import_extra("fsspec", "s3")
    if _VERSION_QUERY in url:
        raise LayoutError(f"{url} cannot be told from a version of another object; rename it")
    try:
        # fsspec takes `::` for a chain of URLs. A cached listing would hide what workers wrote.
        files, path = fsspec.core.url_to_fs(url.replace("::", "\0"), use_listings_cache=False)
    except ImportError as error:
        raise ModuleNotFoundError(f"{url}: {error}") from None
    return files, path.replace("\0", "::")


def _request(url: str, request: Callable[[Any, str], T]) -> T:
    files, path = _locate(url)
    waits = list(RETRY_SECONDS)
    while True:
        try:
            return request(files, path)
        except Exception as error:  # each protocol's client has exceptions of its own
            if not waits or not _may_pass(error):
                raise _as_os_error(error, url) from None
        time.sleep(waits.pop(0))


def _may_pass(error: Exception) -> bool:
    is_mistake = isinstance(error, ValueError | TypeError | NotImplementedError | MemoryError)
    lacks_credentials = "credential" in type(error).__name__.lower()
    return not (is_mistake or lacks_credentials or isinstance(error, tuple(_LASTING)))


def _as_os_error(error: Exception, url: str) -> OSError:
    for kind, number in _LASTING.items():
        if isinstance(error, kind):
            return kind(number, os.strerror(number), url)
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return OSError(errno.EIO, reason, url)
