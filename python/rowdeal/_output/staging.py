"""Writes an output out of sight, and publishes it whole.

A new output is staged beside its name and renamed. An existing folder, which may be a mount point,
is staged inside, and `merging` moves the files into it.
"""

from __future__ import annotations

import errno
import os
import stat
from typing import TYPE_CHECKING

from rowdeal._errors import Error
from rowdeal._inputs.names import WORK_FOLDER
from rowdeal._output import durable, merging
from rowdeal._output.destination import Destination
from rowdeal._output.journal import Journal
from rowdeal._output.workspace import Workspace

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

    from rowdeal._inputs.stamps import Stamps

_TREE = "output"
_SCRATCH = "scratch"
_EXTERNAL_SCRATCH_PREFIX = "rowdeal-scratch-"
_LONGEST_NAME = 255


class Staging(Destination):
    def __init__(
        self, out: str, *, is_folder: bool, overwrite: bool, tmp_dir: str | None, inputs: Stamps
    ) -> None:
        super().__init__(tmp_dir)
        self.name, self.path = out, os.path.realpath(out)
        self.is_folder, self._overwrite, self._inputs = is_folder, overwrite, inputs
        self._tmp_dir = tmp_dir
        self._is_merged = os.path.isdir(self.path)
        self._identity: Callable[[], str] = str
        self._parts: list[str] = []
        self._is_open = False
        parent, name = os.path.split(self.path)
        short_name = os.fsdecode(os.fsencode(name)[: _LONGEST_NAME - len(WORK_FOLDER) - 1])
        beside = os.path.join(parent, f".{short_name}{WORK_FOLDER}")
        if self._is_merged and os.path.exists(beside):
            _discard(Workspace(beside, out))  # left by a run that was killed just after publishing
        os.makedirs(parent, exist_ok=True)
        self.output_folder = self.path if self._is_merged else parent
        self.scratch_parent = tmp_dir or self.output_folder
        self._work = Workspace(
            os.path.join(self.path, WORK_FOLDER) if self._is_merged else beside, out
        )

    def open(self, identity: Callable[[], str], *, resumable: bool) -> bool:
        self._identity = identity
        finished = self._is_merged and merging.finish(self._work.path, _TREE, self.path)
        if finished and finished == identity():
            return True
        self._check_free()
        journal = self._work.join("journal") if resumable else None
        self.journal = Journal(journal, identity, self._sync_folders)
        self._is_open = True
        if self.journal.is_resumed:
            self._remove_drafts()
        else:
            _clear(self._work)
        return False

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, OSError) and isinstance(error.filename, str):
            error.filename = self._as_published(error.filename)
        can_go_on = error and not isinstance(error, Error) and self.journal.is_worth_keeping
        is_published = os.path.exists(self.path) and not os.path.exists(self._work.join(_TREE))
        untouched = (
            not self._is_open and os.path.exists(self._work.join("journal")) and not is_published
        )
        if error and (can_go_on or untouched or merging.is_under_way(self._work.path, _TREE)):
            error.add_note(f"The work so far is in {self._work.path}; the same command resumes it.")
            self._work.leave()
        else:
            _discard(self._work)

    def scratch(self) -> str:
        """The spill's folder. Under `--tmp-dir`, a link in the workspace leads to it."""
        link = self._work.join(_SCRATCH)
        if self._tmp_dir and not os.path.lexists(link):
            name = _EXTERNAL_SCRATCH_PREFIX + os.urandom(8).hex()
            os.symlink(os.path.join(os.path.abspath(self._tmp_dir), name), link)
        folder = os.path.realpath(link)
        os.makedirs(folder, 0o700, exist_ok=True)
        return folder

    def staged(self, part: str) -> str:
        return self._work.join(_TREE, part)

    def bytes_in_place(self) -> int:
        return sum(512 * os.stat(path).st_blocks for path in self._files())

    def prepare(self, parts: list[str]) -> None:
        self._parts = parts
        if self._is_merged:
            merging.check(self.name, self.path, parts, self._inputs)
        for folder in {os.path.dirname(self.staged(part)) for part in parts}:
            os.makedirs(folder, exist_ok=True)

    def publish(self, manifests: dict[str, str]) -> None:
        for path, text in manifests.items():
            durable.write_file(self.staged(path), text)
        tree = self._work.join(_TREE)
        if self.is_folder:
            durable.sync_tree(tree)
        self._check_free()
        if self._is_merged:
            files = [*self._parts, *manifests]
            merging.check(self.name, self.path, files, self._inputs)
            merging.begin(self._work.path, self.path, files, self._identity())
            merging.finish(self._work.path, _TREE, self.path)
            return
        staged = tree if self.is_folder else self.staged(self._parts[0])
        if os.path.isfile(self.path):
            os.chmod(staged, stat.S_IMODE(os.stat(self.path).st_mode))
        os.rename(staged, self.path)
        durable.remove_tree(tree)
        durable.sync_folder(os.path.dirname(self.path))

    def _check_free(self) -> None:
        if self._is_merged:
            is_taken = any(
                name not in (WORK_FOLDER, "lost+found") for name in os.listdir(self.path)
            )
        elif is_taken := os.path.exists(self.path):
            merging.refuse_input(self.path, self._inputs)
            if self.is_folder:
                raise NotADirectoryError(errno.ENOTDIR, "This output must be a folder", self.name)
            is_taken = os.path.getsize(self.path) > 0
        if is_taken and not self._overwrite:
            raise FileExistsError(
                errno.EEXIST, "The output exists; --overwrite replaces it", self.name
            )

    def _files(self) -> list[str]:
        tops = self._work.join(_TREE), self._work.join(_SCRATCH, "")
        return [
            os.path.join(at, name)
            for top in tops
            for at, _, names in os.walk(top)
            for name in names
        ]

    def _remove_drafts(self) -> None:
        """The core hides every file that a task has not finished with."""
        for path in self._files():
            if os.path.basename(path).startswith("."):
                os.unlink(path)

    def _sync_folders(self) -> None:
        durable.sync_tree(self._work.path)
        if os.path.islink(self._work.join(_SCRATCH)):
            durable.sync_folder(self.scratch())

    def _as_published(self, path: str) -> str:
        tree = self._work.join(_TREE, "")
        if not path.startswith(tree):
            return path
        return os.path.join(self.name, path.removeprefix(tree)) if self.is_folder else self.name


def _clear(work: Workspace) -> None:
    scratch = os.path.realpath(work.join(_SCRATCH))
    if os.path.basename(scratch).startswith(_EXTERNAL_SCRATCH_PREFIX):
        durable.remove_tree(scratch)
    work.clear()


def _discard(work: Workspace) -> None:
    try:
        _clear(work)
    finally:
        work.remove()
