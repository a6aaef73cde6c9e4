"""Small steps that must survive a power failure."""

import errno
import os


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


def remove_tree(top: str, keep: str | None = None) -> None:
    """Removes `top` if it exists, or with `keep`, all in it but that name. Follows no link."""
    if not os.path.lexists(top):
        return
    with os.scandir(top) as scan:
        entries = [entry for entry in scan if entry.name != keep]
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            remove_tree(entry.path)
        else:
            os.unlink(entry.path)
    if keep is None:
        os.rmdir(top)
