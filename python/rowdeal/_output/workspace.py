"""Private folders for unfinished work, each locked by the one run that uses it."""

import errno
import fcntl
import os
from contextlib import suppress

from rowdeal._output import durable

_LOCK = "lock"


class Workspace:
    """Creates `path` if need be, and locks it. The lock ends with the process, however it ends."""

    def __init__(self, path: str, output: str) -> None:
        self.path = path
        while not self._lock(output):
            pass

    def _lock(self, output: str) -> bool:
        """False if the run that had the folder removed it meanwhile."""
        try:
            os.mkdir(self.path, 0o700)
        except FileExistsError:
            if os.path.islink(self.path) or os.lstat(self.path).st_uid != os.geteuid():
                raise FileExistsError(
                    errno.EEXIST, "Another user's work is in the way", self.path
                ) from None
        except OSError as error:
            error.filename = output
            raise
        lock = self.join(_LOCK)
        try:
            self._descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise OSError(errno.EBUSY, "Another run is writing this output", output) from None
        except OSError:
            pass  # some cluster file systems are mounted without locks
        if os.fstat(self._descriptor).st_nlink:
            return True
        os.close(self._descriptor)
        return False

    def join(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def clear(self) -> None:
        durable.remove_tree(self.path, keep=_LOCK)

    def remove(self) -> None:
        try:
            self.clear()
            os.unlink(self.join(_LOCK))
        finally:
            self.leave()  # NFS keeps a deleted file in its folder for as long as it is open
        with suppress(OSError):  # the next run may have moved in already
            os.rmdir(self.path)

    def leave(self) -> None:
        os.close(self._descriptor)


def temporary_workspace(parent: str) -> Workspace:
    """A new workspace for a run with no output folder. Those of killed runs are cleared away."""
    prefix = f"rowdeal-temp-{os.geteuid()}-"
    for name in os.listdir(parent):
        if name.startswith(prefix):
            try:
                Workspace(os.path.join(parent, name), parent).remove()
            except OSError:
                continue  # it is in use
    return Workspace(os.path.join(parent, prefix + os.urandom(8).hex()), parent)
