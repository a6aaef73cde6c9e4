"""Small steps that must survive a power failure."""

import errno
import os
from contextlib import suppress


def write_file(path: str, text: str, mode: str = "w") -> None:
    try:
        with open(path, mode, encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = path
        raise


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some cannot sync a folder
            error.filename = path
            raise
    finally:
        os.close(descriptor)


def sync_tree(top: str) -> None:
    for folder, _, _ in os.walk(top):
        sync_folder(folder)


def remove_file(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(top: str, keep: tuple[str, ...] = ()) -> None:
    """Removes `top` if it exists, or with `keep`, all in it but those names. Follows no link."""
    while os.path.lexists(top):
        with os.scandir(top) as scan:
            entries = [entry for entry in scan if entry.name not in keep]
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            else:
                remove_file(entry.path)
        if keep:
            return
        try:
            os.rmdir(top)
        except OSError as error:
            # A cancelled task that has yet to stop may have added a draft.
            if error.errno != errno.ENOTEMPTY or not entries:
                raise
