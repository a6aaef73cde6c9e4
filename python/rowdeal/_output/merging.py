"""Moves a staged output into an existing folder, in a way that a later run can always finish.

All old files go before the first new one comes, so rows of two orders never lie side by side.
The old manifest goes first and the new one lands last. In between, the folder is refused as input.
"""

from __future__ import annotations

import errno
import json
import os
from typing import TYPE_CHECKING

from rowdeal._errors import FormatError, LayoutError
from rowdeal._names import MANIFEST
from rowdeal._output import durable
from rowdeal._output.manifest import listed_files

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rowdeal._inputs.stamps import Stamps

_VERSION = 1


def refuse_input(path: str, inputs: Stamps) -> None:
    if os.path.exists(path) and (name := inputs.find(os.stat(path))):
        raise LayoutError(f"the output would replace {name}, which is an input")


def check(name: str, folder: str, files: list[str], inputs: Stamps) -> None:
    """Only what the folder's manifest lists may be replaced, and never an input."""
    old = set(listed_files(folder))
    for file in (*old, *files):
        path = os.path.join(folder, file)
        refuse_input(path, inputs)
        if os.path.isdir(path) or (file not in old and os.path.lexists(path)):
            reason = "This is in the way, and no manifest lists it as an earlier output"
            raise FileExistsError(errno.EEXIST, reason, os.path.join(name, file))
    for below in folders_of([*old, *files]) - {""}:
        path = os.path.join(folder, below)
        if os.path.islink(path) or os.path.ismount(path) or os.path.isfile(path):
            reason = "The output needs a plain folder here"
            raise NotADirectoryError(errno.ENOTDIR, reason, os.path.join(name, below))


def folders_of(files: Iterable[str]) -> set[str]:
    """Every folder on the way to these relative paths. The top one is the empty string."""
    folders = {os.path.dirname(file) for file in files}
    return folders | folders_of(folders - {""}) if folders else folders


class Merge:
    """Of the files below `tree` into `folder`. It is under way while the file `intent` exists."""

    def __init__(self, intent: str, tree: str, folder: str) -> None:
        self._intent, self._tree, self._folder = intent, tree, folder

    @property
    def is_under_way(self) -> bool:
        return os.path.exists(self._intent)

    def begin(self, files: list[str], job: str) -> None:
        """Records what is to happen. From here on, the merge only goes forwards."""
        intent = {"version": _VERSION, "job": job, "old": listed_files(self._folder), "new": files}
        durable.write_file(self._intent + ".draft", json.dumps(intent))
        os.rename(self._intent + ".draft", self._intent)
        durable.sync_folder(os.path.dirname(self._intent))

    def finish(self) -> str:
        """Does whatever is left to do, and returns the identity of the job."""
        with open(self._intent, encoding="utf-8") as record:
            intent = json.load(record)
        if intent["version"] > _VERSION:
            raise FormatError(f"{self._intent} was left by a newer rowdeal; finish with that one")
        waiting = [file for file in intent["new"] if os.path.exists(f"{self._tree}/{file}")]
        arrived = set(intent["new"]) - set(waiting)
        # Manifests come after the parts in both lists, and the folder's own is the very last.
        for file in reversed(intent["old"]):
            if file not in arrived:
                self._remove(file)
        durable.sync_folder(self._folder)
        self._move_in([file for file in waiting if file != MANIFEST])
        for below in folders_of(intent["new"]):
            durable.sync_folder(os.path.join(self._folder, below))
        self._move_in([file for file in waiting if file == MANIFEST])
        durable.sync_folder(self._folder)
        os.unlink(self._intent)
        return str(intent["job"])

    def _remove(self, file: str) -> None:
        """Removes a file, and the folders that this leaves empty."""
        durable.remove_file(os.path.join(self._folder, file))
        while file := os.path.dirname(file):
            try:
                os.rmdir(os.path.join(self._folder, file))
            except FileNotFoundError:
                continue
            except OSError:
                return

    def _move_in(self, files: list[str]) -> None:
        for file in files:
            path = os.path.join(self._folder, file)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(os.path.join(self._tree, file), path)
