"""Moves a staged output into an existing folder, in a way that a later run can always finish.

The old manifest goes first and the new one lands last. In between, the folder is refused as input.
"""

from __future__ import annotations

import errno
import json
import os
from typing import TYPE_CHECKING

from rowdeal._errors import LayoutError
from rowdeal._inputs.names import MANIFEST
from rowdeal._output import durable
from rowdeal._output.manifest import listed_files

if TYPE_CHECKING:
    from rowdeal._inputs.stamps import Stamps

_INTENT = "publishing.json"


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
    for below in {os.path.dirname(file) for file in (*old, *files)} - {""}:
        path = os.path.join(folder, below)
        if os.path.realpath(path) != path or os.path.isfile(path):
            reason = "The output needs a plain folder here"
            raise NotADirectoryError(errno.ENOTDIR, reason, os.path.join(name, below))


def begin(work: str, folder: str, files: list[str], job: str) -> None:
    """Records what is to happen. From here on, the merge only goes forwards."""
    stale = sorted(set(listed_files(folder)) - set(files))
    draft = os.path.join(work, "." + _INTENT)
    durable.write_file(draft, json.dumps({"job": job, "stale": stale, "files": files}))
    os.rename(draft, os.path.join(work, _INTENT))
    durable.sync_folder(work)


def is_under_way(work: str, tree: str) -> bool:
    paths = os.path.join(work, _INTENT), os.path.join(work, tree, MANIFEST)
    return all(map(os.path.exists, paths))


def finish(work: str, tree: str, folder: str) -> str | None:
    """Completes a merge if one is under way, and returns the identity of its job."""
    if not is_under_way(work, tree):
        return None
    with open(os.path.join(work, _INTENT), encoding="utf-8") as record:
        intent = json.load(record)
    for file in (MANIFEST, *intent["stale"]):
        _remove(folder, file)
    durable.sync_folder(folder)
    files = [file for file in intent["files"] if file != MANIFEST]
    for batch in (files, [MANIFEST]):
        for file in batch:
            staged, path = os.path.join(work, tree, file), os.path.join(folder, file)
            if os.path.exists(staged):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.rename(staged, path)
        for below in {os.path.dirname(file) for file in batch}:
            durable.sync_folder(os.path.join(folder, below))
    durable.remove_tree(os.path.join(work, tree))
    return str(intent["job"])


def _remove(folder: str, file: str) -> None:
    """Removes a file, and the folders that this leaves empty."""
    if os.path.lexists(os.path.join(folder, file)):
        os.unlink(os.path.join(folder, file))
    while file := os.path.dirname(file):
        try:
            os.rmdir(os.path.join(folder, file))
        except OSError:
            return
