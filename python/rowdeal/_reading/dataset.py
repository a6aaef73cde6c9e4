"""`Dataset`, its views, and `open`."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, Unpack

import numpy as np

from rowdeal._errors import AlignmentError
from rowdeal._numbers import plural
from rowdeal._permutation import Permutation
from rowdeal._reading.arrays import column_of
from rowdeal._reading.columns import Batch, Column, Memory, Rows, by_row
from rowdeal._rows import checked_rows

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from rowdeal._cache import CacheDir
    from rowdeal._inputs.discovery import Source
    from rowdeal._inputs.options import InputOptions

# Saved states hold fingerprints, so these two never change.
_SAMPLED_ROWS = 256
_SAMPLE_SEED = 0

_ITERATION_BYTES = 4 << 20


def open(
    src: Source = None,
    *,
    cache_dir: CacheDir = None,
    threads: int | None = None,
    quiet: bool = True,
    **options: Unpack[InputOptions],
) -> Dataset:
    """Open files for reading rows in any order.

    Args:
        src: A path, glob or list of them, or `{column: paths}`, as for `shuffle`.
        cache_dir: Where to keep line indexes and decoded text, in place of the usual cache.
        threads: For indexing and decoding. The default is every usable CPU.
        quiet: False lists the columns and shows progress, on stderr.
        **options: How to read the files, as for `shuffle`: `dim`, `dtype`, `format` and so on.
    """
    from rowdeal._engine.budget import Budget
    from rowdeal._inputs.options import InputOptions
    from rowdeal._jobs.options import input_options
    from rowdeal._reading.files import open_columns
    from rowdeal._report import Report

    checked, budget = input_options(options, InputOptions), Budget.of(None, threads)
    return Dataset(open_columns(src, checked, cache_dir, budget, Report(quiet=quiet)))


class Dataset:
    """Columns with the same number of rows, which can be read in any order.

    `ds[i]` is a dict with the value of each column in row `i`. `ds[rows]`, for a slice or for a
    list or array of integers, has an array for each matrix, a list for each text column, and a
    `pyarrow.Table` for Parquet and Arrow. Lines are bytes without their LF.
    What is returned is a copy.

    Args:
        columns: Each column's name, and an array or a list of str or bytes. Arrays are not copied.
            `rowdeal.open` makes a dataset of files.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        if not isinstance(columns, Mapping):
            raise TypeError("a Dataset takes a dict of arrays; rowdeal.open reads files")
        if not columns:
            raise ValueError("a Dataset needs at least one column")
        self._columns = {name: column_of(name, values) for name, values in columns.items()}
        first, self._rows = next((name, each.rows) for name, each in self._columns.items())
        for name, column in self._columns.items():
            if column.rows != self._rows:
                raise AlignmentError(
                    f"{first} has {plural(self._rows, 'row')}, but {name} has {column.rows:,}"
                )
        # Each maps the row numbers of a view to those of the dataset that it was made from.
        self._views: tuple[Permutation | range | Rows, ...] = ()
        self._fingerprint: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._columns)

    @property
    def fingerprint(self) -> str:
        """A hash of the row count and of 258 sampled rows, the same in every release.

        It does not depend on names, places, compression, or how the rows are cut into parts.
        """
        if self._fingerprint is None:
            self._fingerprint = self._hash_sample()
        return self._fingerprint

    def subset(self, rows: Any) -> Dataset:
        """A view of these rows, in this order and with any repeats. A slice takes no memory."""
        if isinstance(rows, slice):
            return self._view(range(self._rows)[rows])
        return self._view(checked_rows(rows, self._rows, from_end=True).copy())

    def select(self, *columns: str) -> Dataset:
        """A view of these columns, which reads none of the others."""
        if not columns or any(name not in self.columns for name in columns):
            raise ValueError(f"select takes one or more of {self.columns}, not {columns}")
        view = copy.copy(self)
        view._columns, view._fingerprint = {name: self._columns[name] for name in columns}, None
        return view

    def shuffled(self, seed: SupportsIndex) -> Dataset:
        """A view with the rows in the order that `rowdeal.shuffle` writes for this seed."""
        return self._view(Permutation(self._rows, seed))

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, key: Any) -> dict[str, Any]:
        if isinstance(key, slice):
            return self._read(_at(range(self._rows)[key], None))
        if isinstance(key, str):
            raise TypeError(f"a dataset is indexed by rows, as in ds.select({key!r})[:][{key!r}]")
        if isinstance(key, tuple):
            raise TypeError("a dataset has one axis; give several rows as a list or an array")
        if isinstance(key, int | np.integer) or getattr(key, "ndim", None) == 0:
            is_plain = type(key) is int and 0 <= key < self._rows
            rows = np.array([key]) if is_plain else checked_rows([key], self._rows, from_end=True)
            batch = self._read(rows)
            return {name: by_row(values)[0] for name, values in batch.items()}
        return self._read(checked_rows(key, self._rows, from_end=True))

    def __getitems__(self, rows: Sequence[int]) -> Sequence[dict[str, Any]]:
        """The samples that torch's DataLoader asks for, read in one call."""
        from rowdeal._reading.tensors import Samples

        return Samples.of(self._read(checked_rows(rows, self._rows, from_end=True)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        step = max(1, _ITERATION_BYTES // self._row_bytes)
        for start in range(0, self._rows, step):
            batch = self[start : start + step]
            for values in zip(*map(by_row, batch.values()), strict=True):
                # A row that is kept must not keep its neighbours in memory.
                own = (each.copy() if isinstance(each, np.ndarray) else each for each in values)
                yield dict(zip(batch, own, strict=True))

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self._columns)
        lines = [f"  {name!s:{width}}  {each.description}" for name, each in self._columns.items()]
        stored = next(iter(self._columns.values())).rows
        view = f", a view of {stored:,}" if self._views else ""
        return "\n".join([f"Dataset of {plural(self._rows, 'row')}{view}", *lines])

    @property
    def _row_bytes(self) -> int:
        """The memory that a row takes in a batch, with its number."""
        return 8 + sum(column.row_bytes for column in self._columns.values())

    def _view(self, rows: Permutation | range | Rows) -> Dataset:
        view = copy.copy(self)
        view._views, view._rows, view._fingerprint = (rows, *self._views), len(rows), None
        return view

    def _stored(self, rows: Rows) -> Rows:
        for view in self._views:
            rows = _at(view, rows) if isinstance(view, range) else view[rows]
        return rows

    def _read(self, rows: Rows) -> Batch:
        stored = self._stored(rows)
        batch = Batch({name: column.read(stored) for name, column in self._columns.items()})
        batch.rows = rows
        return batch

    def _read_batches(
        self, rows: Rows, bounds: list[int], allocate: Callable[[int], Memory]
    ) -> list[Batch]:
        """A batch for the `rows` between each two `bounds`, with one native call a column."""
        stored, batches = self._stored(rows), [Batch() for _ in bounds[1:]]
        for name, column in self._columns.items():
            for batch, values in zip(
                batches, column.read_batches(stored, bounds, allocate), strict=True
            ):
                batch[name] = values
        for at, batch in enumerate(batches):
            batch.rows = rows[bounds[at] : bounds[at + 1]].copy()
        return batches

    def _hash_sample(self) -> str:
        ends = np.array([0, self._rows - 1] if self._rows else [], np.int64)
        sample = np.append(ends, Permutation(self._rows, _SAMPLE_SEED)[:_SAMPLED_ROWS])
        step, digests = max(1, _ITERATION_BYTES // self._row_bytes), []
        for column in self._columns.values():
            digest = hashlib.sha256()
            for start in range(0, len(sample), step):
                for row in column.read_as_bytes(self._stored(sample[start : start + step])):
                    digest.update(len(row).to_bytes(8, "little") + row)
            digests.append(digest.digest())
        # Sorted, since the order of columns follows their names.
        whole = hashlib.sha256(self._rows.to_bytes(8, "little") + b"".join(sorted(digests)))
        return whole.hexdigest()[:32]


class Backing(NamedTuple):
    """What lies behind a dataset, for rowdeal's other packages."""

    columns: dict[str, Column]
    views: tuple[Permutation | range | Rows, ...]
    stored: Callable[[Rows], Rows]  # the columns' numbers for rows of the dataset


def backing(data: Dataset) -> Backing:
    return Backing(data._columns, data._views, data._stored)


def _at(numbers: range, positions: Rows | None) -> Rows:
    """`numbers[positions]`, or all of them."""
    positions = np.arange(len(numbers), dtype=np.int64) if positions is None else positions
    # The step of a one-row slice may not fit an int64.
    return positions * (numbers.step if len(numbers) > 1 else 1) + numbers.start
