"""A file or folder that Python code writes, and that appears only when it is complete and synced.

The output of a job, which has a manifest and can be resumed, goes through `staging` instead.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowdeal._output import durable
from rowdeal._output.workspace import Workspace
from rowdeal._places import is_url

PathLike = str | os.PathLike[str]


@contextmanager
def published(path: PathLike, *, overwrite: bool | None = None) -> Iterator[Path]:
    """Yields the name of a draft to create, which then becomes `path`.

    `overwrite` replaces a file by a file, or a folder by one that has all the same names in it.
    It is None where the user has no such option.
    """
    if is_url(os.fspath(path)):
        raise ValueError("this is written to a file system, so give a path, not a URL")
    target = Path(path).resolve()
    _check_free(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    work = Workspace(str(target.with_name(f".{target.name:.50}.rowdeal-draft")), os.fspath(path))
    try:
        work.clear()  # of what a killed run left
        draft = Path(work.join("new"))
        yield draft
        sync_contents(draft)
        _check_free(target, overwrite)
        if target.exists():
            shutil.copymode(target, draft)
        if draft.is_dir() and target.is_dir() and os.listdir(target):
            _check_replaced(target, draft)
            target.rename(work.join("old"))
        draft.replace(target)
        durable.sync_folder(str(target.parent))
    finally:
        work.remove()


def sync_contents(top: Path) -> None:
    """Of a file, or of a folder and all below it."""
    for path in (top, *top.rglob("*")):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    durable.sync_tree(str(top))


def _check_free(target: Path, overwrite: bool | None) -> None:
    if target.exists() and not overwrite and not (target.is_dir() and not os.listdir(target)):
        remedy = "is never replaced" if overwrite is None else "overwrite=True replaces it"
        raise FileExistsError(errno.EEXIST, f"It exists, and {remedy}", str(target))


def _check_replaced(target: Path, draft: Path) -> None:
    for old in target.iterdir():
        if old.is_dir() or not (draft / old.name).exists():
            reason = "Overwriting the folder would lose what the new one lacks"
            raise FileExistsError(errno.EEXIST, reason, str(old))
