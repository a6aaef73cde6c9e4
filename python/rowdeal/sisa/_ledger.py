"""The requests of each label. They are only ever added to."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rowdeal._shard_rows import RowSet
from rowdeal.sisa._database import from_blob, to_blob

if TYPE_CHECKING:
    from rowdeal._shard_rows import Rows
    from rowdeal.sisa._database import Connection
    from rowdeal.sisa._deal import Deal

# The label of real requests. It has upstream's name for its default.
REAL = "latest"


class Request(NamedTuple):
    """One call of `forget`."""

    id: int
    time: str  # ISO 8601, in UTC
    note: str
    rows: Rows


class Forgotten(NamedTuple):
    """What one label had forgotten at one moment."""

    last_request: int
    rows: RowSet
    counts: Rows  # by shard and slice

    @classmethod
    def nothing(cls, deal: Deal) -> Forgotten:
        return cls(0, RowSet(np.empty(0, np.int64)), np.zeros_like(deal.sizes))

    def caught_up(self, db: Connection, label: str, deal: Deal, until: int = 1 << 62) -> Forgotten:
        """With the requests that came since. If there are none, this very object."""
        query = "SELECT id, rows FROM requests WHERE label = ? AND id > ? AND id <= ? ORDER BY id"
        later = db.execute(query, (label, self.last_request, until)).fetchall()
        if not later:
            return self
        rows = RowSet(np.concatenate([self.rows.rows, from_blob(b"".join(b for _, b in later))]))
        new = self.rows.remove_from(rows.rows)
        return Forgotten(later[-1][0], rows, self.counts + deal.counts(new))


def requests(db: Connection, label: str) -> list[Request]:
    query = "SELECT id, time, note, rows FROM requests WHERE label = ? ORDER BY id"
    found = db.execute(query, (label,)).fetchall()
    return [Request(id, time, note, from_blob(rows)) for id, time, note, rows in found]


def add_request(db: Connection, label: str, rows: Rows, note: str) -> int | None:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    query = "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?)"
    return db.execute(query, (label, time, note, to_blob(rows))).lastrowid


def labels(db: Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM labels ORDER BY rowid")]


def add_label(db: Connection, name: str, copy_of: str | None = None) -> None:
    # An export puts the label into a file's name.
    if not isinstance(name, str):
        raise TypeError(f"a label must be a string, not {type(name).__name__}")
    if not 0 < len(name.encode(errors="replace")) <= 200 or "/" in name or not name.isprintable():
        raise ValueError(f"a label is up to 200 bytes of printable text with no '/': {name!r:.60}")
    if name in labels(db):
        raise ValueError(f"the label {name!r} exists")
    db.execute("INSERT INTO labels VALUES (?)", (name,))
    db.execute(
        "INSERT INTO requests SELECT NULL, ?, time, note, rows FROM requests"
        " WHERE label = ? ORDER BY id",
        (name, copy_of),
    )
