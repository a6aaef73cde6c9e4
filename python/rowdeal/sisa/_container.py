"""A deal of rows into shards and slices, with the ledger of those that were forgotten."""

from __future__ import annotations

import os
import sqlite3
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from rowdeal._numbers import at_least, checked_integer, plural
from rowdeal._permutation import Permutation
from rowdeal._reading.dataset import Dataset
from rowdeal._report import listed
from rowdeal._rows import checked_rows
from rowdeal._shard_rows import distinct, sorted_batches
from rowdeal.sisa import _contents, _costs, _exchange, _ledger
from rowdeal.sisa._audit import Audit, audit
from rowdeal.sisa._checkpoints import Checkpoints
from rowdeal.sisa._database import Database
from rowdeal.sisa._datasets import Data, Datasets
from rowdeal.sisa._deal import Deal, new_deal
from rowdeal.sisa._folders import local_path, new_folder
from rowdeal.sisa._keys import Histories, key_of, seed_of, text_of
from rowdeal.sisa._ledger import REAL, Forgotten

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from numpy.typing import ArrayLike

    from rowdeal._inputs.discovery import Source
    from rowdeal._jobs.job import Result
    from rowdeal._jobs.options import JobOptions
    from rowdeal._shard_rows import Rows
    from rowdeal.sisa._database import Connection

PathLike = str | os.PathLike[str]


class Container:
    """A folder that says which rows each shard's model may learn from.

    Get one from `create`, `open` or `from_sharded`. Every call sees the requests that any process
    has recorded so far. Shards and slices count from 0, and negative numbers from the end.
    """

    def __init__(self, path: PathLike, label: str = REAL) -> None:
        self.path, self.label = local_path(path).absolute(), label
        self._database = Database(self.path)
        self._database.check_version()
        with self._database.reading() as db:
            self._deal, labels = Deal.load(db, self.path), _ledger.labels(db)
        if label not in labels:
            raise ValueError(f"{path} has no label {label!r}; it has {listed(labels)}")
        self.row_count, self.shards = self._deal.rows, self._deal.shards
        self.slices = self._deal.slices
        self._known = Forgotten.nothing(self._deal)
        self._histories = Histories(self._deal)
        self._checkpoints = Checkpoints(self.path, self._database, self._deal, label)
        self._datasets = Datasets(self)

    @classmethod
    def create(
        cls,
        path: PathLike,
        rows: int,
        shards: int,
        slices: int = 1,
        seed: int = 0,
        *,
        contiguous: bool = False,
        groups: ArrayLike | None = None,
        risk: ArrayLike | None = None,
    ) -> Self:
        """Deal `rows` rows at random, into shards and slices that differ by at most one row.

        Args:
            path: A new or empty folder.
            contiguous: Cut the rows in their own order, as upstream does.
            groups: A string or integer for each row. Rows that share one share a slice.
            risk: Each row's chance of a request. Likely rows go to small shards and late slices.
        """
        deal = new_deal(
            rows, shards, slices, seed=seed, contiguous=contiguous, groups=groups, risk=risk
        )
        return cls._written(path, deal, {})

    @classmethod
    def open(cls, path: PathLike, label: str = REAL) -> Self:
        """Open a container, with its real requests or those of a scenario made by `fork`."""
        return cls(path, label)

    @classmethod
    def from_sharded(
        cls, path: PathLike, source: PathLike, slices: int = 1, *, rows: int | None = None
    ) -> Self:
        """Create a container from the split and request files of a `containers/NAME/` folder.

        `rows` is the dataset's length, if that is more than the split's highest row tells.
        """
        return cls._written(path, *_exchange.read(os.fspath(local_path(source)), slices, rows))

    @classmethod
    def _written(cls, path: PathLike, deal: Deal, requests: dict[str, Rows]) -> Self:
        with new_folder(path) as folder:
            database = Database(folder)
            database.create()
            with database.writing() as db:
                deal.save(db, folder)
                for label, rows in {REAL: np.empty(0, np.int64), **requests}.items():
                    _ledger.add_label(db, label)
                    if len(rows):
                        _ledger.add_request(db, label, rows, "imported")
        return cls(path)

    def to_sharded(self, path: PathLike) -> None:
        """Write the split, and each label's requests, to a new folder for `rowdeal.sharded`."""
        nothing = Forgotten.nothing(self._deal)
        with self._database.reading() as db:
            labels = _ledger.labels(db)
            requests = {each: nothing.caught_up(db, each, self._deal).rows.rows for each in labels}
        with new_folder(path) as folder:
            _exchange.write(folder, self._deal, requests)

    def fork(self, label: str) -> Self:
        """A scenario that starts with this label's requests, and then goes its own way."""
        with self._database.writing() as db:
            _ledger.add_label(db, label, copy_of=self.label)
        return type(self)(self.path, label)

    def labels(self) -> list[str]:
        with self._database.reading() as db:
            return _ledger.labels(db)

    def forget(
        self,
        rows: ArrayLike | set[int] | None = None,
        *,
        groups: Any = None,
        note: str = "",
        dry_run: bool = False,
    ) -> _costs.Plan:
        """Record a request durably, and return the retraining that it adds.

        Args:
            rows: A row number or several. An unknown row or group records nothing.
            groups: A group or several, as `create` was given them.
            note: Kept with the request, such as a ticket number.
            dry_run: Only return the plan.
        """
        named = self._named_rows(rows, groups)
        if not isinstance(note, str):
            raise TypeError(f"note must be a string, not {type(note).__name__}")
        is_recorded = len(named) and not dry_run
        with self._database.writing() if is_recorded else self._database.reading() as db:
            before = self._forgotten(db)
            request = _ledger.add_request(db, self.label, named, note) if is_recorded else None
        new = before.rows.remove_from(named)
        lost = self._deal.counts(new)
        return _costs.plan(self._deal.sizes - before.counts - lost, lost, len(new), request)

    def plan(self, since: int = 0) -> _costs.Plan:
        """The retraining that all requests after the one with the id `since` call for together."""
        with self._database.reading() as db:
            now = self._forgotten(db)
            until = min(at_least(0, "since", since), now.last_request)
            then = Forgotten.nothing(self._deal).caught_up(db, self.label, self._deal, until)
        rows = len(now.rows.rows) - len(then.rows.rows)
        return _costs.plan(self._deal.sizes - now.counts, now.counts - then.counts, rows, None)

    def requests(self) -> list[_ledger.Request]:
        """This label's requests, oldest first."""
        with self._database.reading() as db:
            return _ledger.requests(db, self.label)

    def forgotten(self) -> Rows:
        """Every row that a request names, ascending."""
        return self._forgotten().rows.rows.copy()

    def sizes(self) -> Rows:
        """How many rows survive in each slice, as an array of shape `(shards, slices)`."""
        return self._deal.sizes - self._forgotten().counts

    def rows(self, shard: int, slice: int = -1) -> Rows:
        """The surviving rows that the checkpoint after this slice has trained on, ascending."""
        return self._rows(*self._cell(shard, slice), self._forgotten())

    def key(self, shard: int, slice: int = -1, config: Any = None) -> str:
        """A name for that checkpoint. It changes when its rows, their slicing or `config` do.

        `config` is made of JSON values, dataclasses, paths and NumPy values.
        """
        histories = self._histories.up_to(*self._cell(shard, slice), self._forgotten())
        return key_of(histories[-1], text_of(config))

    def batches(
        self,
        data: Data,
        shard: int,
        slice: int = -1,
        *,
        batch_size: int,
        epoch: int = 0,
        shuffle: bool = True,
    ) -> Iterator[Any]:
        """One epoch over `rows(shard, slice)`, as `data[rows]` or `data(rows)` for each batch.

        The order depends only on `epoch` and on what the key depends on, `config` aside. A row
        that is forgotten meanwhile is left out from the next batch on. The categorical fields of
        a table come as plain values.
        """
        (shard, slice), forgotten = self._cell(shard, slice), self._forgotten()
        batch_size, rows = (
            at_least(1, "batch_size", batch_size),
            self._rows(shard, slice, forgotten),
        )
        if shuffle:
            seed = seed_of(self._histories.up_to(shard, slice, forgotten)[-1])
            rows = rows[Permutation(len(rows), seed, epoch)[:]]
        return self._served(self._datasets.loader(data), rows, batch_size, forgotten)

    def accept(
        self, data: Dataset | Source, *, vouch: bool = False, **options: Unpack[JobOptions]
    ) -> None:
        """Record `data` as this container's if it has none, or raise DatasetError if it differs.

        `batches`, `erase` and the trainer do this themselves.

        Args:
            data: A `Dataset`, or files with the options of `rowdeal.shuffle`.
            vouch: Accept other content too, on your word that its rows are numbered the same.
        """
        if isinstance(data, Dataset):
            if options:
                raise TypeError(f"{min(options)} is an option for files, not for an open Dataset")
            self._datasets.accept_dataset(data, vouch=vouch)
        else:
            self._datasets.accept_files(data, options, vouch=vouch)

    def erase(self, src: Source, out: PathLike, **options: Unpack[JobOptions]) -> Result:
        """Copy the data with every forgotten row blanked. The container accepts the copy.

        `src`, `out` and the options are as for `rowdeal.shuffle`. The original is left alone.
        """
        return self._datasets.erase(src, out, options)

    def status(self) -> dict[str, Any]:
        """The counts that `rowdeal sisa status --json` prints."""
        with self._database.reading() as db:
            db.execute("BEGIN")  # one moment's view
            forgotten, requests = self._forgotten(db), _ledger.requests(db, self.label)
            progress, labels = self._checkpoints.progress(db, requests), _ledger.labels(db)
        lost = forgotten.counts.sum(axis=1)
        columns = (self._deal.sizes.sum(axis=1) - lost).tolist(), lost.tolist(), *progress
        fields = "rows", "forgotten", "trained_slices", "stale_checkpoints"
        return {
            "rows": self.row_count,
            "slices": self.slices,
            "label": self.label,
            "labels": labels,
            "requests": len(requests),
            "forgotten": len(forgotten.rows.rows),
            "shards": [dict(zip(fields, each, strict=True)) for each in zip(*columns, strict=True)],
        }

    def purge(self) -> int:
        """Delete the trainer's checkpoints that saw forgotten rows, and return how many."""
        return self._checkpoints.purge()

    def audit(self, cache_dir: PathLike | None = None) -> Audit:
        """For each request, what still holds its rows.

        It examines the usual cache, those of the datasets that the container met, and `cache_dir`.
        """
        return audit(self, cache_dir)

    def __repr__(self) -> str:
        shape = f"{plural(self.shards, 'shard')} of {plural(self.slices, 'slice')}"
        return f"<Container {self.path}, label {self.label!r}: {self.row_count:,} rows in {shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.label)

    def _forgotten(self, db: Connection | None = None) -> Forgotten:
        if db is None:
            with self._database.reading() as db:
                return self._forgotten(db)
        self._known = now = self._known.caught_up(db, self.label, self._deal)
        return now

    def _cell(self, shard: int, slice: int) -> tuple[int, int]:
        return _index("shard", shard, self.shards), _index("slice", slice, self.slices)

    def _rows(self, shard: int, slice: int, forgotten: Forgotten) -> Rows:
        return np.sort(forgotten.rows.remove_from(self._deal.dealt(shard, 0, slice)))

    def _served(
        self, load: Callable[[Rows], Any], rows: Rows, batch_size: int, forgotten: Forgotten
    ) -> Iterator[Any]:
        with self._database.connect() as db:
            for batch in sorted_batches(rows, batch_size, forgotten.rows):
                try:
                    now = self._forgotten(db)
                except sqlite3.DatabaseError as error:
                    raise self._database.explained(error) from None
                if now is forgotten or len(batch := now.rows.remove_from(batch)):
                    yield load(batch)

    def _named_rows(self, rows: Any, groups: Any) -> Rows:
        if (rows is None) == (groups is None):
            raise ValueError("give either rows or groups")
        if groups is not None:
            if not self._deal.groups:
                raise ValueError(f"{self.path} was created without groups")
            spans = self._deal.groups.spans_of(groups)
            rows = np.concatenate([np.empty(0, np.int64), *(self._deal.at(*s) for s in spans)])
        is_one = np.isscalar(rows) or getattr(rows, "ndim", None) == 0
        return distinct(checked_rows([rows] if is_one else rows, self.row_count))


def created_for(src: Source, options: JobOptions, create: Callable[[int], Container]) -> Container:
    """`create(rows)` for these files, which one pass both counts and has accepted."""
    source = _contents.file_input(src, options, "rowdeal sisa create CONTAINER")
    content = _contents.of_input(source, options)
    container = create(content.rows)
    container._datasets.meet_files(content, source.stamps)
    return container


def _index(name: str, value: int, count: int) -> int:
    index = checked_integer(name, value)
    if not -count <= index < count:
        raise IndexError(f"{name} {index} is out of range for {plural(count, name)}")
    return index % count
