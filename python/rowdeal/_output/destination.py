"""Where a job writes: scratch space, a journal, and the files of its output."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Self

from rowdeal._output.journal import Journal
from rowdeal._output.workspace import Workspace, temporary_workspace

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

    from rowdeal._engine.tasks import Task


class Destination:
    """By itself, only scratch space. That is created on first use, and removed on leaving."""

    is_folder = False
    output_folder: str | None = None

    def __init__(self, tmp_dir: str | None) -> None:
        # Not /tmp, which is often in memory.
        self.scratch_parent = tmp_dir or os.environ.get("TMPDIR") or "/var/tmp"
        self.journal = Journal()
        self._temporary: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._temporary:
            self._temporary.remove()

    def open(self, identity: Callable[[], str], *, resumable: bool) -> bool:
        """Takes over what an earlier run left. True if that completed this very job."""
        return False

    def scratch(self) -> str:
        self._temporary = self._temporary or temporary_workspace(self.scratch_parent)
        return self._temporary.path

    def scratch_file(self, name: str) -> str:
        return os.path.join(self.scratch(), name)

    def staged(self, part: str) -> str:
        """Where an output part is written."""
        return part

    def sink(self, part: str) -> Task:
        return {"path": os.fsencode(self.staged(part)), "descriptor": None}

    def bytes_in_place(self) -> int:
        """The disk space that an earlier run of the job has already taken."""
        return 0

    def prepare(self, parts: list[str]) -> None:
        """Makes sure that these parts can be written and published."""

    def publish(self, manifests: dict[str, str]) -> None:
        """Makes the output appear, with a manifest's text at each of the given paths."""


class Stream(Destination):
    """Standard output, a pipe or a device."""

    def __init__(self, path: str | None, tmp_dir: str | None) -> None:
        super().__init__(tmp_dir)
        self.name = path or "stdout"
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND) if path else os.dup(1)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        os.close(self.descriptor)
        super().__exit__(kind, error, _)

    def sink(self, part: str) -> Task:
        return {"path": os.fsencode(self.name), "descriptor": self.descriptor}
