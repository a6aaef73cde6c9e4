"""A container's folders, which are local, and appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowdeal._output import durable
from rowdeal._output.workspace import Workspace
from rowdeal._places import is_url


def local_path(path: str | os.PathLike[str]) -> Path:
    """`Path` would take `s3://bucket` for a folder called `s3:` on this machine."""
    if is_url(os.fspath(path)):
        raise ValueError("a container needs a file system with locks, so give a folder, not a URL")
    return Path(path)


@contextmanager
def new_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft that takes the name `path`, which must be free or an empty folder."""
    target = local_path(path).resolve()
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise FileExistsError(errno.EEXIST, "It exists, and is never replaced", os.fspath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    work = Workspace(
        os.fspath(target.with_name(f".{target.name:.50}.rowdeal-draft")), os.fspath(path)
    )
    try:
        work.clear()
        draft = Path(work.join("folder"))
        draft.mkdir()
        yield draft
        sync_contents(draft)
        draft.rename(target)
        durable.sync_folder(os.fspath(target.parent))
    finally:
        work.remove()


def sync_contents(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    durable.sync_tree(os.fspath(folder))
