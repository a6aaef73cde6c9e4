"""Private folders for unfinished work, each locked by the one run that uses it."""

import errno
import fcntl
import os
from contextlib import ExitStack, suppress

from rowdeal._output import durable

_LOCK = "lock"
_CLAIM = "claimed"


class Workspace:
    """Creates `path` if need be, and locks it. The lock ends with the process, however it ends."""

    def __init__(self, path: str, output: str) -> None:
        self.path = path
        while not self._try_to_take(output):
            pass

    def _try_to_take(self, output: str) -> bool:
        """False if the run that had the folder removed it meanwhile."""
        try:
            os.mkdir(self.path, 0o700)
        except FileExistsError:
            self._refuse_if_foreign()
        except OSError as error:
            error.filename = output
            raise
        return self._lock(output)

    def _refuse_if_foreign(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.islink(self.path) or os.lstat(self.path).st_uid != os.geteuid():
                reason = "Another user's work is in the way"
                raise FileExistsError(errno.EEXIST, reason, self.path) from None

    def _lock(self, output: str) -> bool:
        try:
            self._descriptor = os.open(self.join(_LOCK), os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            return False
        with ExitStack() as unless_locked:
            unless_locked.callback(os.close, self._descriptor)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError(errno.EBUSY, "Another run is writing this output", output) from None
            except OSError:
                self._claim(output)
            if not os.fstat(self._descriptor).st_nlink:
                return False
            unless_locked.pop_all()
        return True

    def _claim(self, output: str) -> None:
        """For cluster file systems that are mounted without locks. A claim outlasts a kill."""
        try:
            os.close(os.open(self.join(_CLAIM), os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            reason = (
                f"Another run is writing this output; if it has died, delete {self.join(_CLAIM)}"
            )
            raise OSError(errno.EBUSY, reason, output) from None

    def join(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def clear(self) -> None:
        durable.remove_tree(self.path, keep=(_LOCK, _CLAIM))

    def remove(self) -> None:
        try:
            self.clear()
            os.unlink(self.join(_LOCK))
        finally:
            self.leave()  # NFS keeps a deleted file in its folder for as long as it is open
        with suppress(OSError):  # the next run may have moved in already
            os.rmdir(self.path)

    def leave(self) -> None:
        durable.remove_file(self.join(_CLAIM))
        os.close(self._descriptor)


def temporary_workspace(parent: str) -> Workspace:
    """A new workspace for a run with no output folder. Those of killed runs are cleared away."""
    prefix = f"rowdeal-temp-{os.geteuid()}-"
    for name in os.listdir(parent):
        if name.startswith(prefix):
            with suppress(OSError):  # it is in use
                Workspace(os.path.join(parent, name), parent).remove()
    while True:
        try:
            return Workspace(os.path.join(parent, prefix + os.urandom(8).hex()), parent)
        except OSError as error:
            if error.errno != errno.EBUSY:  # else a run that is clearing up was quicker
                raise
