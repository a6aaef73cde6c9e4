"""The data that a container has met: the first, its erased copies, and where their files lie.

Data is known by its content. Reading that takes a pass over it, so files that have not changed
since are known by their names and times.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rowdeal._inputs.stamps import Stamps
from rowdeal._numbers import plural
from rowdeal._reading.dataset import Dataset, backing
from rowdeal._shard_rows import Rows, RowSet, distinct
from rowdeal.sisa import _caches, _contents
from rowdeal.sisa._categories import read_plain
from rowdeal.sisa._contents import Content
from rowdeal.sisa._database import from_blob, to_blob
from rowdeal.sisa._erasing import write_blanked
from rowdeal.sisa._errors import DatasetError

if TYPE_CHECKING:
    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._jobs.job import Result
    from rowdeal._jobs.options import JobOptions
    from rowdeal.sisa._container import Container
    from rowdeal.sisa._database import Connection

Data = Dataset | Callable[[Rows], Any]


class Copy(NamedTuple):
    """Files in which the container has met its data."""

    absent: RowSet
    intact: set[str]
    changed: set[str]


class Datasets:
    def __init__(self, container: Container) -> None:
        self._container, self._database = container, container._database
        self._accepted: WeakKeyDictionary[Dataset, str] = WeakKeyDictionary()

    def loader(self, data: Data) -> Callable[[Rows], Any]:
        if isinstance(data, Dataset):
            self.accept_dataset(data)
            return partial(read_plain, data)
        if not callable(data):
            kind = type(data).__name__
            raise TypeError(f"data must be a rowdeal.Dataset or a function of rows, not {kind}")
        return data

    def accept_dataset(self, data: Dataset, *, vouch: bool = False) -> None:
        sample = data.subset(slice(None)).fingerprint  # anew, since arrays can change in place
        if self._accepted.get(data) == sample:
            return
        self._check_length(len(data))
        files = _contents.files_of(data)
        stamps = _real_stamps(p.file.path for each in files.values() for p in each.column.parts)
        views = [
            sha256(v.data).hexdigest() if isinstance(v, np.ndarray) else v
            for v in backing(data).views
        ]
        name, known = _name(stamps, sample, views), []
        if len(files) == len(data.columns):
            with self._database.reading() as db:
                query = "SELECT digests FROM copies WHERE fingerprint = ?"
                known = [Content(len(data), _parsed(t)) for (t,) in db.execute(query, (name,))]
        content = known[0] if known and not vouch else _contents.of_dataset(data)
        stamps.check()
        self._meet(content, name, stamps, vouch=vouch)
        if files:
            with self._database.writing() as db:
                _caches.record(db, {each.cache.folder for each in files.values()})
        self._accepted[data] = sample

    def accept_files(self, src: Source, options: JobOptions, *, vouch: bool) -> None:
        source = _contents.file_input(src, options, "rowdeal info")
        self.meet_files(_contents.of_input(source, options), source.stamps, vouch=vouch)

    def meet_files(self, content: Content, stamps: Stamps, *, vouch: bool = False) -> None:
        real = _real_stamps(stamps.stats)
        stamps.check()
        self._meet(content, _name(real), real, vouch=vouch)

    def erase(self, src: Source, out: Path, options: JobOptions) -> Result:
        if isinstance(src, Dataset):
            raise TypeError("erase copies files: give their paths, as for rowdeal.open")
        forgotten, copies = self._container._forgotten().rows.rows, []

        def on_copy(content: Content) -> None:
            # Before the copy exists, so that no kill leaves one that the container would refuse.
            with self._database.writing() as db:
                _add_dataset(db, content, forgotten, absent=forgotten)
            copies.append(content)

        result = write_blanked(src, out, options, forgotten, self.meet_files, on_copy)
        if copies:  # or the job only finished publishing what a killed one had written
            self.meet_files(copies[0], Stamps(result.files))
        return result

    def copies(self, db: Connection) -> list[Copy]:
        copies, query = [], "SELECT absent, files FROM copies JOIN datasets USING (digests)"
        for absent, files in db.execute(query).fetchall():
            stamps = {path: stamp for path, stamp in json.loads(files) if os.path.exists(path)}
            intact = {path for path, now in Stamps(stamps).fingerprint() if [*now] == stamps[path]}
            copies.append(Copy(RowSet(from_blob(absent)), intact, stamps.keys() - intact))
        return copies

    def _meet(self, content: Content, name: str, stamps: Stamps, *, vouch: bool) -> None:
        self._check_length(content.rows)
        with self._database.writing() as db:
            query = "SELECT digests, blanked FROM datasets ORDER BY length(blanked)"
            known = [(_parsed(text), rows) for text, rows in db.execute(query).fetchall()]
            # A column more or less leaves the rows as they are.
            wider = [entry for entry in known if content.digests <= entry[0]]
            narrower = [entry for entry in known if entry[0] < content.digests]
            digests = content.digests
            if wider:
                digests, blanked = next((e for e in wider if e[0] == digests), wider[0])
                self._check_blanked(db, from_blob(blanked))
            elif narrower or vouch or not known:
                # A new column may hold the rows that are blank in the others.
                blanked = from_blob(narrower[-1][1] if narrower else b"")
                self._check_blanked(db, blanked)
                _add_dataset(db, content, blanked, absent=blanked[:0])
            else:
                raise DatasetError(
                    f"this is not the data of {self._container.path}: its rows differ, or are in "
                    "another order. If they are numbered the same, vouch for that: "
                    "accept(data, vouch=True), or --vouch"
                )
            if stamps.stats:
                fields = name, _text(digests), json.dumps(stamps.fingerprint())
                db.execute("INSERT OR IGNORE INTO copies VALUES (?, ?, ?)", fields)

    def _check_length(self, rows: int) -> None:
        if rows != self._container.row_count:
            raise DatasetError(
                f"the data has {plural(rows, 'row')}, but {self._container.path} was dealt "
                f"{self._container.row_count:,}"
            )

    def _check_blanked(self, db: Connection, blanked: Rows) -> None:
        for row in self._container._forgotten(db).rows.remove_from(blanked)[:1]:
            raise DatasetError(
                f"row {row} is blanked in this copy of the data, but the label "
                f"{self._container.label!r} has not forgotten it"
            )


def _add_dataset(db: Connection, content: Content, blanked: Rows, *, absent: Rows) -> None:
    """Blanking rows that were blank already changes no content, but shows that they are absent."""
    text = _text(content.digests)
    db.execute("INSERT OR IGNORE INTO datasets VALUES (?, ?, x'')", (text, to_blob(blanked)))
    (before,) = db.execute("SELECT absent FROM datasets WHERE digests = ?", (text,)).fetchone()
    both = distinct(np.concatenate([from_blob(before), absent]))
    db.execute("UPDATE datasets SET absent = ? WHERE digests = ?", (to_blob(both), text))


def _real_stamps(paths: Any) -> Stamps:
    return Stamps(map(os.path.realpath, paths))


def _name(stamps: Stamps, *view: Any) -> str:
    return sha256(ascii((stamps.fingerprint(), *view)).encode()).hexdigest()


def _text(digests: frozenset[str]) -> str:
    return " ".join(sorted(digests))


def _parsed(text: str) -> frozenset[str]:
    return frozenset(text.split())
