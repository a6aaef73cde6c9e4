"""J and K: shuffled batches from a file, cached or cold, and batches of text.

Each side opens the file once, and a round is an epoch in a new order. A cold round opens the file
anew, since mapped pages cannot be evicted, and stops after a few batches, while it is still cold.
"""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import rowdeal
from benches.commands import SEED
from benches.inputs import BIG_WIDE, GB, Input, Store, lines, matrix
from benches.measure import evict, median_seconds, warm
from benches.report import Figures, Result, Target

BATCH = 256
COLD_BATCHES = 40
NARROW = matrix("batches-512B.bin", GB / 4, 512)
TEXT = lines("batches.txt", 400_000)

Epoch = Callable[[], Iterable[Any]]
Side = Callable[[Path, Input], Epoch]


def ours(path: Path, source: Input) -> Epoch:
    loader = rowdeal.Loader(rowdeal.open({"x": path}, dim=source.dim), BATCH, SEED, 0, 1)
    return lambda: (batch["x"] for batch in loader)


def numpy_loop(path: Path, source: Input) -> Epoch:
    array, rng = _mapped(path, source), np.random.default_rng(SEED)
    return lambda: (np.take(array, rows, axis=0) for rows in _shuffled_rows(len(array), rng))


def torch_loader(path: Path, source: Input) -> Epoch:
    from torch import from_numpy
    from torch.utils.data import DataLoader

    loader = DataLoader(from_numpy(_mapped(path, source)), BATCH, shuffle=True)
    return lambda: loader


def torch_batched(path: Path, source: Input) -> Epoch:
    """The fastest use of a DataLoader: its sampler indexes the array with a whole batch."""
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    array = _mapped(path, source)
    loader = DataLoader(array, None, sampler=BatchSampler(RandomSampler(array), BATCH, False))
    return lambda: loader


def grain_loader(path: Path, source: Input) -> Epoch:
    import grain

    rows, seeds = grain.MapDataset.source(_mapped(path, source)), count(SEED)
    unthreaded = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)  # its advice for memory
    return lambda: rows.shuffle(next(seeds)).batch(BATCH).to_iter_dataset(unthreaded)


def hugging_face(path: Path, source: Input, *, indexed: bool) -> Epoch:
    import datasets

    datasets.disable_progress_bars()
    table, rng = datasets.Dataset.from_text(str(path)), np.random.default_rng(SEED)
    if indexed:
        return lambda: (table[rows]["text"] for rows in _shuffled_rows(len(table), rng))
    shuffled = partial(table.shuffle, generator=rng, keep_in_memory=True)
    return lambda: (batch["text"] for batch in shuffled().iter(BATCH))


def _matrix_peers(against_torch: float) -> dict[str, tuple[Side, Target]]:
    return {
        "torch DataLoader": (torch_loader, Target(faster=against_torch)),
        "torch DataLoader, batched": (torch_batched, Target()),
        "Grain": (grain_loader, Target()),
        "np.take loop": (numpy_loop, Target(faster=1)),
    }


JOBS = {
    "J_loader_12288B": (BIG_WIDE, _matrix_peers(3)),
    "J_loader_512B": (NARROW, _matrix_peers(10)),
    "J_loader_text": (
        TEXT,
        {
            "datasets, shuffle + iter": (partial(hugging_face, indexed=False), Target(faster=5)),
            "datasets, indexed": (partial(hugging_face, indexed=True), Target(faster=5)),
        },
    ),
    "K_loader_cold": (
        BIG_WIDE,
        {
            "np.take loop": (numpy_loop, Target(faster=10)),
            "torch DataLoader": (torch_loader, Target()),
            "Grain": (grain_loader, Target()),
        },
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_loader(
    job: str,
    store: Store,
    results: list[Result],
    benchmark: BenchmarkFixture,
    pytestconfig: pytest.Config,
    monkeypatch: pytest.MonkeyPatch,
    tmp_path: Path,
) -> None:
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY", "false")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    (source, peers), result, rounds = JOBS[job], Result(job), pytestconfig.option.rounds
    store.make(source)
    trial = partial(_Trial, store=store, source=source, cold=job.startswith("K"))
    for name, (side, target) in {} if pytestconfig.option.no_peers else peers.items():
        theirs = trial(side)
        seconds = median_seconds(theirs.run, theirs.prepare, rounds)
        result.peers.append((name, Figures(seconds, 0), target))
        del theirs
    mine = trial(ours)
    benchmark.pedantic(mine.run, setup=mine.prepare, rounds=rounds)
    result.ours = Figures(benchmark.stats.stats.median, 0)
    result.notes.append(f"{mine.rows:,} rows, {mine.rows / result.ours.seconds:,.0f} a second")
    results.append(result)
    benchmark.extra_info.update(asdict(result))


class _Trial:
    """One side's rounds. It starts with a free one, whose rows are checked."""

    def __init__(self, side: Side, store: Store, source: Input, cold: bool) -> None:
        self._path, self._cold = store.path(source), cold
        self._open = partial(side, self._path, source)
        self._steps = COLD_BATCHES if cold else None
        self.rows = min(store.rows(source), BATCH * COLD_BATCHES) if cold else store.rows(source)
        os.sync()  # pages that are not yet written cannot be evicted
        warm(self._path)
        self._epoch: Epoch | None = self._open()
        batches = islice(self._epoch(), self._steps)
        if source.dim:
            array, numbers = _mapped(self._path, source), []
            for batch in map(np.asarray, batches):
                # Each row starts with its number, counted in floats from 1.0.
                numbers.append(batch[:, 0].view(np.uint32) - np.float32(1).view(np.uint32))
                assert np.array_equal(batch, array[numbers[-1]])
            assert len(np.unique(np.concatenate(numbers))) == sum(map(len, numbers)) == self.rows
        else:
            got = [row if type(row) is bytes else row.encode() for rows in batches for row in rows]
            assert sorted(got) == sorted(self._path.read_bytes().splitlines())

    def prepare(self) -> None:
        if self._cold:
            self._epoch = None
            gc.collect()
            self._epoch = self._open()
            evict(self._path)

    def run(self) -> None:
        assert self._epoch
        assert sum(map(len, islice(self._epoch(), self._steps))) == self.rows


def _mapped(path: Path, source: Input) -> np.ndarray:
    """As a plain array, which is indexed faster than a memmap. torch wants it writable."""
    return np.asarray(np.memmap(path, np.float32, "c")).reshape(-1, source.dim)


def _shuffled_rows(rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    order = rng.permutation(rows)
    return (order[start : start + BATCH] for start in range(0, rows, BATCH))
