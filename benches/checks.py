"""What a job must write, checked with NumPy and `Permutation` but without rowdeal's engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.ipc
import pyarrow.parquet

import rowdeal
from benches import numpy_path
from benches.commands import SEED
from benches.inputs import Input, Store

CHECKED_WHOLE_BYTES = 512 << 20
CHECKED_WHOLE_ROWS = 5_000_000
SAMPLED_ROWS = 20_000

# How many rows the output has, and which input row stands at each of some positions.
Order = tuple[int, Callable[[np.ndarray], np.ndarray]]
# How many rows a stretch of a file has, and the bytes of some of them.
Block = tuple[int, Callable[[np.ndarray], Iterator[bytes]]]


@dataclass(frozen=True)
class Expected:
    source: Input
    order: Callable[[Store], Order]
    splits: tuple[str, ...] = ("",)

    def check_count(self, store: Store, out: Path) -> None:
        """Peers have orders of their own, so only their rows are counted."""
        count, _ = self.order(store)
        for _, parts in self._columns(store, out):
            found, _ = self._fetch(parts, np.arange(0))
            assert found == count, f"{parts[0]} has {found} rows, not {count}"

    def check(self, store: Store, out: Path) -> None:
        count, rows_at = self.order(store)
        positions = self._positions(count)
        for source_parts, parts in self._columns(store, out):
            found, written = self._fetch(parts, positions)
            assert found == count, f"{parts[0]} has {found} rows, not {count}"
            _, wanted = self._fetch(source_parts, rows_at(positions))
            wrong = positions[written != wanted]
            assert not wrong.size, f"{parts[0]} has {wrong.size} wrong rows, first at {wrong[0]}"
            if parts[0].suffix == ".csv":
                assert _header(parts[0]) == _header(source_parts[0])

    def _columns(self, store: Store, out: Path) -> Iterator[tuple[list[Path], list[Path]]]:
        """Each column's parts in the input and in the output."""
        sources = numpy_path.find_columns(store.path(self.source)).values()
        splits = [numpy_path.find_columns(out / split).values() for split in self.splits]
        for source_parts, *pieces in zip(sources, *splits, strict=True):
            yield source_parts, [part for piece in pieces for part in piece]

    def _positions(self, count: int) -> np.ndarray:
        if count <= min(CHECKED_WHOLE_ROWS, CHECKED_WHOLE_BYTES // self.source.row_bytes):
            return np.arange(count)
        return np.union1d(
            np.random.default_rng(0).integers(count, size=SAMPLED_ROWS), [0, count - 1]
        )

    def _fetch(self, parts: list[Path], rows: np.ndarray) -> tuple[int, np.ndarray]:
        """A column's row count, and the given rows as an array of `bytes`."""
        fetched = np.empty(len(rows), object)
        ascending = np.argsort(rows)
        wanted, count = rows[ascending], 0
        for length, read in (block for part in parts for block in self._blocks(part)):
            low, high = np.searchsorted(wanted, [count, count + length])
            fetched[ascending[low:high]] = np.fromiter(read(wanted[low:high] - count), object)
            count += length
        return count, fetched

    def _blocks(self, part: Path) -> Iterator[Block]:
        if part.suffix in numpy_path.MATRIX_SUFFIXES:
            matrix = numpy_path.map_matrix(part, self.source.dim)
            yield len(matrix), lambda rows: map(bytes, matrix.take(rows, axis=0))
        elif part.suffix == ".parquet":
            for batch in pyarrow.parquet.ParquetFile(part).iter_batches():
                yield len(batch), partial(_records, batch)
        elif part.suffix == ".feather":
            for batch in pyarrow.ipc.open_file(part).read_all().to_batches():
                yield len(batch), partial(_records, batch)
        else:
            yield from _text_blocks(part, ord(self.source.end))


def shuffled(
    source: Input, *, head: int | None = None, splits: tuple[str, ...] = ("",)
) -> Expected:
    def order(store: Store) -> Order:
        rows = store.rows(source)
        return head or rows, rowdeal.Permutation(rows, SEED).__getitem__

    return Expected(source, order, splits)


def unshuffled(source: Input) -> Expected:
    def order(store: Store) -> Order:
        return _listed(np.argsort(np.asarray(rowdeal.Permutation(store.rows(source), SEED))))

    return Expected(source, order)


def taken(source: Input, numbers: Input) -> Expected:
    return Expected(source, lambda store: _listed(np.load(store.path(numbers))))


def dropped(source: Input, numbers: Input) -> Expected:
    def order(store: Store) -> Order:
        return _listed(np.delete(np.arange(store.rows(source)), np.load(store.path(numbers))))

    return Expected(source, order)


def _listed(rows: np.ndarray) -> Order:
    return len(rows), rows.take


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline()


def _text_blocks(path: Path, end: int) -> Iterator[Block]:
    is_csv = path.suffix == ".csv"
    with numpy_path.open_text(path) as file:
        if is_csv:
            file.readline()
        rest = b""
        while chunk := file.read(numpy_path.BLOCK_BYTES):
            text = rest + chunk
            codes = np.frombuffer(text, np.uint8)
            ends = np.flatnonzero(codes == end)
            if is_csv:
                quotes_before = np.searchsorted(np.flatnonzero(codes == ord('"')), ends)
                ends = ends[quotes_before % 2 == 0]
            bounds = np.concatenate([[0], ends + 1])
            yield len(ends), partial(_slices, text, bounds)
            rest = text[bounds[-1] :]
    assert not rest, f"{path} ends within a row"


def _records(batch: pyarrow.RecordBatch, rows: np.ndarray) -> Iterator[bytes]:
    return (repr(record).encode() for record in batch.take(rows).to_pylist())


def _slices(text: bytes, bounds: np.ndarray, rows: np.ndarray) -> Iterator[bytes]:
    starts, stops = bounds[rows].tolist(), bounds[rows + 1].tolist()
    return (text[start:stop] for start, stop in zip(starts, stops, strict=True))
