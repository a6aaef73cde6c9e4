"""Opening many parts, and rows of a table, beside reading them whole. Timed in this process."""

import gzip
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import rowdeal
from benches.commands import SEED
from benches.inputs import PARQUET_LINES, TINY_PARTS, Store
from benches.measure import take_turns
from benches.report import Figures, Result, Target

BATCH = 256


@pytest.mark.parametrize("time", ["first", "again"])
def test_open(
    time: str, store: Store, results: list[Result], pytestconfig: pytest.Config, tmp_path: Path
) -> None:
    store.make(TINY_PARTS)
    folder, opened = store.path(TINY_PARTS), list[rowdeal.Dataset]()

    def ours() -> None:
        cache = tmp_path / str(len(opened) * (time == "first"))
        opened.append(rowdeal.open({"x": folder}, cache_dir=cache))

    def theirs() -> list[bytes]:
        parts = (gzip.decompress(part.read_bytes()) for part in sorted(folder.iterdir()))
        return [line for part in parts for line in part.splitlines()]

    seconds, python = take_turns([ours, theirs], pytestconfig.option.rounds, calls=1)
    assert opened[-1][:]["x"] == theirs()
    peers = [("Python, into a list", Figures(python, 0), Target())]
    results.append(Result(f"open_{time}", ours=Figures(seconds, 0), peers=peers))


def test_table_rows(
    store: Store, results: list[Result], pytestconfig: pytest.Config, tmp_path: Path
) -> None:
    store.make(PARQUET_LINES)
    data = rowdeal.open({"x": store.path(PARQUET_LINES)}, cache_dir=tmp_path)
    table = pyarrow.parquet.read_table(store.path(PARQUET_LINES))
    tables = {"pyarrow, as read": table, "pyarrow, in one chunk": table.combine_chunks()}
    batches = cycle(np.random.default_rng(SEED).integers(len(data), size=(10_000, BATCH)))
    rows = next(batches)
    assert data[rows]["x"] == table.take(rows)
    rounds, peers = pytestconfig.option.rounds, []
    (seconds,) = take_turns([lambda: data[next(batches)]], rounds, calls=5000)
    for (name, held), calls in zip(tables.items(), (3, 5000), strict=True):
        (theirs,) = take_turns([lambda held=held: held.take(next(batches))], rounds, calls)
        peers.append((name, Figures(theirs, 0), Target()))
    results.append(Result("table_rows", ours=Figures(seconds, 0), peers=peers))
