"""Where a job writes: scratch space, a journal, and the files of its output."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from rowdeal import _places
from rowdeal._numbers import show_size
from rowdeal._output import durable
from rowdeal._output.journal import Journal
from rowdeal._output.workspace import Workspace, temporary_workspace

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._tasks import Task

SCRATCH_PREFIX = "rowdeal-scratch-"
_OUT_OF_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Destination:
    """By itself, only scratch space. That is created on first use, and removed on leaving."""

    is_folder = False
    output_folder: str | None = None
    space_needed = 0  # by the whole job, once that is known

    def __init__(self, tmp_dir: str | None) -> None:
        # Not /tmp, which is often in memory.
        self.scratch_parent = tmp_dir or os.environ.get("TMPDIR") or "/var/tmp"
        self.journal = Journal()
        self._temporary: Workspace | None = None
        self._temporary_url: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError) and error.errno in _OUT_OF_SPACE and self.space_needed:
            error.add_note(f"The job needs about {show_size(self.space_needed)} of space.")
        self.close(error)

    def close(self, error: BaseException | None) -> None:
        if self._temporary:
            self._temporary.remove()
        if self._temporary_url:
            remove_scratch(self._temporary_url)

    def tick(self) -> None:
        """Is called often while tasks run."""
        self.journal.tick()

    def open(self, identity: Callable[[], str], *, resumable: bool) -> bool:
        """Takes over what an earlier run left. True if that completed this very job."""
        return False

    def scratch(self) -> str:
        if _places.is_url(self.scratch_parent):
            self._temporary_url = self._temporary_url or new_scratch(self.scratch_parent)
            return self._temporary_url
        self._temporary = self._temporary or temporary_workspace(self.scratch_parent)
        return self._temporary.path

    def scratch_file(self, name: str) -> str:
        return os.path.join(self.scratch(), name)

    def staged(self, part: str) -> str:
        """Where an output part is written."""
        return part

    def sink(self, part: str) -> Task:
        return {"path": os.fsencode(self.staged(part)), "descriptor": None}

    def prepare(self, parts: list[str]) -> None:
        """Makes sure that these parts can be written and published."""

    def publish(self, manifests: dict[str, str]) -> None:
        """Makes the output appear, with a manifest's text at each of the given paths."""


class Stream(Destination):
    """Standard output, a pipe or a device."""

    def __init__(self, path: str | None, tmp_dir: str | None) -> None:
        super().__init__(tmp_dir)
        self.name = path or "stdout"
        if not path and sys.stdout:
            sys.stdout.flush()  # what the caller has printed comes before the rows
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND) if path else os.dup(1)
        if stat.S_ISFIFO(os.fstat(self.descriptor).st_mode):
            # A write that blocks cannot be cancelled. Opened anew, the pipe has flags of its own,
            # so that no other process finds it non-blocking.
            with suppress(OSError):
                anew = os.open(f"/proc/self/fd/{self.descriptor}", os.O_WRONLY | os.O_NONBLOCK)
                os.close(self.descriptor)
                self.descriptor = anew

    def close(self, error: BaseException | None) -> None:
        os.close(self.descriptor)
        super().close(error)

    def sink(self, part: str) -> Task:
        return {"path": os.fsencode(self.name), "descriptor": self.descriptor}


def new_scratch(parent: str) -> str:
    return os.path.join(parent, SCRATCH_PREFIX + os.urandom(8).hex())


def remove_scratch(folder: str) -> None:
    """Links and records lead here, so only a name that `new_scratch` gave is removed."""
    if os.path.basename(folder).startswith(SCRATCH_PREFIX):
        (_places.storage() if _places.is_url(folder) else durable).remove_tree(folder)
