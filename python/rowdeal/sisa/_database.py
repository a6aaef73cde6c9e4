"""`container.sqlite`, which docs/unlearning.md specifies.

A connection lasts for one operation, so a container is safe to share with threads and forks.
"""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rowdeal._errors import FormatError
from rowdeal._shard_rows import Rows

Connection = sqlite3.Connection

NAME = "container.sqlite"
VERSION = 1
_APPLICATION_ID = int.from_bytes(b"SISA")
_WAIT_SECONDS = 600
_SCHEMA = """
CREATE TABLE deal (kind TEXT, rows INTEGER, shards INTEGER, slices INTEGER, seed TEXT,
                   bounds BLOB, group_salt BLOB);
CREATE TABLE labels (name TEXT PRIMARY KEY);
CREATE TABLE requests (id INTEGER PRIMARY KEY, label TEXT, time TEXT, note TEXT, rows BLOB);
CREATE INDEX requests_by_label ON requests (label, id);
CREATE TABLE checkpoints (key TEXT, label TEXT, shard INTEGER, slice INTEGER,
                          last_request INTEGER, PRIMARY KEY (key, label));
CREATE TABLE datasets (digests TEXT PRIMARY KEY, blanked BLOB, absent BLOB);
CREATE TABLE copies (fingerprint TEXT PRIMARY KEY, digests TEXT, files TEXT);
"""
_SYSTEM_FAULTS = {
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_READONLY: errno.EACCES,
}


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / NAME

    def create(self) -> None:
        self.path.touch()
        with self.reading() as db:
            db.executescript(
                f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {VERSION}; {_SCHEMA} COMMIT"
            )

    def check_version(self) -> None:
        with self.reading() as db:
            (application,) = db.execute("PRAGMA application_id").fetchone()
            (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise FormatError(f"{self.path} is not the database of a container")
        if version > VERSION:
            raise FormatError(
                f"{self.path} has format version {version}, and this rowdeal reads up to "
                f"{VERSION}; upgrade rowdeal"
            )

    def connect(self) -> closing[Connection]:
        """A connection on which each statement sees all that has been committed."""
        if not self.path.exists():
            reason = f"No container is here, since it has no {NAME}"
            raise FileNotFoundError(errno.ENOENT, reason, os.fspath(self.path.parent))
        uri = f"{self.path.as_uri()}?mode=rw"
        try:
            db = sqlite3.connect(
                uri, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        except sqlite3.DatabaseError as error:
            raise self.explained(error) from None
        return closing(db)

    def explained(self, error: sqlite3.DatabaseError) -> Exception:
        if number := _SYSTEM_FAULTS.get(error.sqlite_errorcode & 0xFF):
            return OSError(number, str(error), os.fspath(self.path))
        return FormatError(f"{self.path} is damaged: {error}")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Keep the user's code out of the block, since it may have a database of its own."""
        try:
            with self.connect() as db:
                yield db
        except sqlite3.DatabaseError as error:
            raise self.explained(error) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that keeps out other writers, and is on the disk when the block ends."""
        with self.reading() as db:
            # A commit is the journal's removal, which only EXTRA syncs. WAL fails on NFS.
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")


def to_blob(numbers: Rows) -> bytes:
    return numbers.astype("<i8", copy=False).tobytes()


def from_blob(blob: bytes) -> Rows:
    return np.frombuffer(blob, "<i8")
