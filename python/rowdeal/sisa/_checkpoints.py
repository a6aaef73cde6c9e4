"""The trainer's checkpoints: a folder each, named by its key, and a record for each label.

Folders come and go only under the database's write lock. One is renamed into place before its
record is committed, and removed after its record, so a folder with a record is whole.
"""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

import numpy as np

from rowdeal._output import durable
from rowdeal._output.workspace import Workspace, temporary_workspace
from rowdeal.sisa import _ledger

if TYPE_CHECKING:
    from pathlib import Path

    from rowdeal._shard_rows import Rows
    from rowdeal.sisa._database import Connection, Database
    from rowdeal.sisa._deal import Deal

_NEVER = np.iinfo(np.int64).max


class Checkpoints:
    def __init__(self, container: Path, database: Database, deal: Deal, label: str) -> None:
        self.folder, self.drafts = container / "checkpoints", container / "drafts"
        self._database, self._deal, self._label = database, deal, label

    def has(self, db: Connection, key: str) -> bool:
        """Under any label: equal keys are equal models."""
        is_recorded = db.execute("SELECT 1 FROM checkpoints WHERE key = ?", (key,)).fetchall()
        return bool(is_recorded) and (self.folder / key).is_dir()

    def workspace(self) -> Workspace:
        with self._database.writing():  # or a purge could take it for a dead one
            self.drafts.mkdir(exist_ok=True)
            return temporary_workspace(os.fspath(self.drafts))

    def add(self, db: Connection, key: str, draft: Path) -> None:
        """Moves a synced draft into place, unless another trainer was first."""
        if not self.has(db, key):
            self.folder.mkdir(exist_ok=True)
            durable.remove_tree(os.fspath(self.folder / key))
            draft.rename(self.folder / key)
            durable.sync_folder(os.fspath(self.folder))

    def claim(self, db: Connection, key: str, shard: int, slice: int, last_request: int) -> None:
        """Records that this label uses the checkpoint, which is right as of that request."""
        fields = key, self._label, shard, slice, last_request
        db.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?, ?, ?, ?)", fields)

    def progress(
        self, db: Connection, requests: list[_ledger.Request]
    ) -> tuple[list[int], list[int]]:
        """For each shard under this label: the slices that are trained, and stale checkpoints."""
        trained, stale = [0] * self._deal.shards, [0] * self._deal.shards
        tainted = self.tainted(db, requests)
        query = "SELECT key, shard, slice FROM checkpoints WHERE label = ?"
        for key, shard, slice in db.execute(query, (self._label,)):
            if not (self.folder / key).is_dir():
                continue
            if key in tainted:
                stale[shard] += 1
            else:
                trained[shard] = max(trained[shard], slice + 1)
        return trained, stale

    def unrecorded(self, db: Connection) -> list[Path]:
        keys = {key for (key,) in db.execute("SELECT key FROM checkpoints")}
        return [path for path in _listed(self.folder) if path.name not in keys]

    def unfinished(self) -> list[Path]:
        return [draft for work in _listed(self.drafts) for draft in _drafts_in(work)]

    def tainted(self, db: Connection, requests: list[_ledger.Request]) -> dict[str, list[int]]:
        """For each checkpoint of any label that trained on a requested row, the requests' ids."""
        if not requests:
            return {}
        rows = np.concatenate([request.rows for request in requests])
        ids = np.repeat([each.id for each in requests], [len(each.rows) for each in requests])
        cells = self._deal.cells(rows)
        by_cell = np.argsort(cells)
        rows, ids, cells = rows[by_cell], ids[by_cell], cells[by_cell]
        tainted, query = (
            {},
            "SELECT key, shard, slice, last_request FROM checkpoints WHERE label = ?",
        )
        for label in _ledger.labels(db):
            if records := db.execute(query, (label,)).fetchall():
                forgotten_at = _first_requests(_ledger.requests(db, label), rows)
            for key, shard, slice, last_request in records:
                first = shard * self._deal.slices
                start, stop = cells.searchsorted([first, first + slice + 1])
                seen = ids[start:stop][forgotten_at[start:stop] > last_request]
                if len(seen):
                    tainted[key] = sorted(set(seen.tolist()))
        return tainted

    def purge(self) -> int:
        """A scenario lets go of its own checkpoints. Real requests take them from every label."""
        with self._database.writing() as db:
            query = "DELETE FROM checkpoints WHERE key = ? AND (label = ? OR ?)"
            for key in self.tainted(db, _ledger.requests(db, self._label)):
                db.execute(query, (key, self._label, self._label == _ledger.REAL))
        with self._database.writing() as db:
            doomed = [p for p in self.unrecorded(db) if re.fullmatch("[0-9a-f]{64}", p.name)]
            for path in doomed:
                durable.remove_tree(os.fspath(path))
            if doomed:
                durable.sync_folder(os.fspath(self.folder))
            if _listed(self.drafts):
                temporary_workspace(os.fspath(self.drafts)).remove()  # clears those of dead runs
        return len(doomed)


def _first_requests(requests: list[_ledger.Request], rows: Rows) -> Rows:
    """The id of the first request that names each row."""
    named = np.concatenate([*(request.rows for request in requests), [_NEVER]])
    ids = np.repeat([*(r.id for r in requests), _NEVER], [*(len(r.rows) for r in requests), 1])
    by_row = np.argsort(named, kind="stable")
    found = by_row[named[by_row].searchsorted(rows)]
    return np.where(named[found] == rows, ids[found], _NEVER)


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def _drafts_in(workspace: Path) -> list[Path]:
    try:
        return [path for path in _listed(workspace) if path.is_dir()]
    except PermissionError:  # another user's
        return [workspace]
