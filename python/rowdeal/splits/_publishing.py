"""A new file or folder that appears under its name only when it is complete and synced."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowdeal._output.durable import sync_folder

PathLike = str | os.PathLike[str]


@contextmanager
def published(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """Yields a draft to write, which then becomes `path`.

    `overwrite` replaces a file by a file, or a folder by one that has all the same names in it.
    """
    target = Path(path).resolve()
    _check_free(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".rowdeal-", dir=target.parent) as staging:
        draft = Path(staging, "new")
        yield draft
        for written in draft.iterdir() if draft.is_dir() else [draft]:
            with written.open("rb") as file:
                os.fsync(file.fileno())
        _check_free(target, overwrite)
        if draft.is_dir():
            sync_folder(str(draft))
            if target.is_dir():
                _check_replaced(target, draft)
                target.rename(Path(staging, "old"))
        draft.replace(target)
        sync_folder(str(target.parent))


def _check_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite and not (target.is_dir() and not os.listdir(target)):
        raise FileExistsError(errno.EEXIST, "Pass overwrite=True to replace it", str(target))


def _check_replaced(target: Path, draft: Path) -> None:
    for old in target.iterdir():
        if old.is_dir() or not (draft / old.name).exists():
            reason = "Overwriting the folder would lose what the new one lacks"
            raise FileExistsError(errno.EEXIST, reason, str(old))
