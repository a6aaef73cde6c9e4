"""Writes an output out of sight, and publishes it whole.

A new output is staged beside its name and renamed. An existing folder, which may be a mount point,
is staged inside, and `merging` moves the files into it.
"""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from rowdeal import _places
from rowdeal._errors import BudgetError, Error, LayoutError
from rowdeal._names import WORK_FOLDER
from rowdeal._output import durable, merging
from rowdeal._output.destination import Destination, new_scratch, remove_scratch
from rowdeal._output.journal import Journal
from rowdeal._output.workspace import Workspace

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._inputs.stamps import Stamps

# What a workspace holds.
_TREE = "output"
_SCRATCH = "scratch"
_JOURNAL = "journal"
_COMPLETE = "complete"  # the tree has had all its files, so an empty tree has been published
_INTENT = "publishing.json"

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
        self._folders: list[str] = []
        self._is_open = False
        if self._is_merged and (name := inputs.find_below(self.path)):
            raise LayoutError(f"{out} holds {name}, which is an input; write to another folder")

        parent, name = os.path.split(self.path)
        short_name = os.fsdecode(os.fsencode(name)[: _LONGEST_NAME - len(WORK_FOLDER) - 1])
        work = os.path.join(parent, f".{short_name}{WORK_FOLDER}")
        if self._is_merged:
            if os.path.exists(work):  # left by a run that was killed just after publishing
                _discard(Workspace(work, out))
            work = os.path.join(self.path, WORK_FOLDER)
        elif not os.path.lexists(parent):
            os.makedirs(parent, exist_ok=True)
        self.output_folder = os.path.dirname(work)
        self.scratch_parent = tmp_dir or self.output_folder
        self._work = Workspace(work, out)
        self._tree = self._work.join(_TREE)
        self._merge = merging.Merge(self._work.join(_INTENT), self._tree, self.path)

    def open(self, identity: Callable[[], str], *, resumable: bool) -> bool:
        # A file has no digests, and its name chooses its codec.
        kind = "folder" if self.is_folder else f"file {os.path.basename(self.name)}"
        self._identity = lambda: f"{identity()} {kind}"
        finished = self._merge.finish() if self._merge.is_under_way else None
        if finished and resumable and finished == self._identity():
            return True
        if self._is_published():
            _clear(self._work)
        self._check_free()
        journal = self._work.join(_JOURNAL) if resumable else None
        self.journal = Journal(journal, self._identity, self._sync_folders)
        self._is_open = True
        if self.journal.is_resumed:
            _remove_drafts(self._tree)
            _remove_drafts(self._work.join(_SCRATCH, ""))
        else:
            _clear(self._work)
        return False

    def close(self, error: BaseException | None) -> None:
        if isinstance(error, OSError) and isinstance(error.filename, str):
            error.filename = self._as_published(error.filename)
        if isinstance(error, KeyboardInterrupt) and self._merge.is_under_way:
            with suppress(OSError):  # only renames are left
                self._merge.finish()
        if not (error and self._is_worth_keeping(error)):
            _discard(self._work)
            return
        with suppress(OSError):  # the disk may be full
            self.journal.commit()
        self._work.leave()
        if self._is_open:
            error.add_note(f"The work so far is in {self._work.path}; the same command resumes it.")

    def scratch(self) -> str:
        """The spill's folder. Under `--tmp-dir`, a link in the workspace leads to it."""
        link = self._work.join(_SCRATCH)
        if self._tmp_dir and not os.path.lexists(link):
            os.symlink(new_scratch(self._tmp_dir), link)
        folder = _scratch_of(self._work)
        if not _places.is_url(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        return folder

    def staged(self, part: str) -> str:
        return os.path.join(self._tree, part)

    def prepare(self, parts: list[str]) -> None:
        if self._is_merged:
            merging.check(self.name, self.path, parts, self._inputs)
        folders = [self.staged(below) for below in merging.folders_of(parts)]
        for folder in folders:
            os.makedirs(folder, exist_ok=True)
        self._parts, self._folders = parts, folders

    def publish(self, manifests: dict[str, str]) -> None:
        if self.is_folder:
            _remove_drafts(self._tree)  # of workers that died
        for path, text in manifests.items():
            durable.write_file(self.staged(path), text)
        for folder in self._folders if self.is_folder else ():
            durable.sync_folder(folder)
        if self.journal.is_on_disk:
            self.journal.commit()
            durable.write_file(self._work.join(_COMPLETE), "")
        self._check_free()
        if self._is_merged:
            files = [*self._parts, *manifests]
            merging.check(self.name, self.path, files, self._inputs)
            self._merge.begin(files, self._identity())
            self._merge.finish()
            return
        staged = self._tree if self.is_folder else self.staged(self._parts[0])
        if os.path.isfile(self.path):
            os.chmod(staged, stat.S_IMODE(os.stat(self.path).st_mode))
        os.rename(staged, self.path)
        durable.sync_folder(os.path.dirname(self.path))

    def _check_free(self) -> None:
        if os.path.isdir(self.path):
            is_taken = bool(set(os.listdir(self.path)) - {WORK_FOLDER, "lost+found"})
            if is_taken and not self._is_merged:
                raise FileExistsError(errno.EEXIST, "The output appeared during the run", self.name)
        elif is_taken := os.path.exists(self.path):
            merging.refuse_input(self.path, self._inputs)
            if self.is_folder:
                raise NotADirectoryError(errno.ENOTDIR, "This output must be a folder", self.name)
            is_taken = os.path.getsize(self.path) > 0
        if is_taken and not self._overwrite:
            reason = "The output exists; --overwrite replaces it"
            raise FileExistsError(errno.EEXIST, reason, self.name)

    def _is_published(self) -> bool:
        return os.path.exists(self._work.join(_COMPLETE)) and not _files_below(self._tree)

    def _is_worth_keeping(self, error: BaseException) -> bool:
        if self._merge.is_under_way:
            return True
        if self._is_published():
            return False
        if not self._is_open:  # a refused run leaves an earlier one's work alone
            return os.path.exists(self._work.join(_JOURNAL))
        if isinstance(error, Error):  # bad data stays bad, but the default budget may grow again
            return isinstance(error, BudgetError) and self.journal.is_resumed
        return self.journal.is_worth_keeping

    def _sync_folders(self) -> None:
        for folder in (*self._folders, self._work.join(_SCRATCH), self._work.path):
            if os.path.exists(folder):
                durable.sync_folder(folder)

    def _as_published(self, path: str) -> str:
        if not path.startswith(self._tree):
            return path
        below = path.removeprefix(self._tree) if self.is_folder else ""
        return self.name.rstrip("/") + below


def _files_below(top: str) -> list[str]:
    return [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]


def _remove_drafts(top: str) -> None:
    """The core hides every file that a task has not finished with."""
    for path in _files_below(top):
        if os.path.basename(path).startswith("."):
            durable.remove_file(path)


def _scratch_of(work: Workspace) -> str:
    link = work.join(_SCRATCH)
    return os.readlink(link) if os.path.islink(link) else link


def _clear(work: Workspace) -> None:
    if os.path.exists(work.join(_JOURNAL)):
        # First of all, or it could outlast its files and vouch for those of another job.
        os.unlink(work.join(_JOURNAL))
        durable.sync_folder(work.path)
    remove_scratch(_scratch_of(work))
    work.clear()


def _discard(work: Workspace) -> None:
    try:
        _clear(work)
    finally:
        work.remove()
