"""A container's folders, which are local, and appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowdeal._output.drafts import published
from rowdeal._places import is_url


def local_path(path: str | os.PathLike[str]) -> Path:
    """`Path` would take `s3://bucket` for a folder called `s3:` on this machine."""
    if is_url(os.fspath(path)):
        raise ValueError("a container needs a file system with locks, so give a folder, not a URL")
    return Path(path)


@contextmanager
def new_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft that takes the name `path`, which must be free or an empty folder."""
    with published(local_path(path)) as draft:
        draft.mkdir()
        yield draft
