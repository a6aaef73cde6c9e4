"""M: the hash and the batches of one shard. They are calls, so they are timed in this process."""

import json
import sys
import tracemalloc
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from benches import sharded_peer
from benches.commands import SEED
from benches.inputs import Store
from benches.measure import median_seconds
from benches.report import Figures, Result, Target
from rowdeal import sharded
from rowdeal.sisa import Container

SHARDS, REQUESTS, BATCH = 4, 100, 128


@pytest.fixture
def sides(
    store: Store, pytestconfig: pytest.Config, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> dict[str, Any]:
    """The peers by name, in a folder with shards of a million random rows and 100 requests each."""
    peers = {} if pytestconfig.option.no_peers else {"NumPy": sharded_peer}
    if path := pytestconfig.option.sharded_module:
        peers[path.name] = SimpleNamespace(**run_path(str(path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "row_numbers_loader", raising=False)
    rows = SHARDS * max(round(10**6 * store.scale), REQUESTS)
    split = np.random.default_rng(SEED).permutation(rows).reshape(SHARDS, -1)
    Path("containers/m").mkdir(parents=True)
    np.save("containers/m/splitfile.npy", split)
    np.save("containers/m/requestfile:m.npy", split[:, :: split.shape[1] // REQUESTS])
    Path("row_numbers_loader.py").write_text("def load(rows):\n    return rows\n")
    Path("datasetfile").write_text(json.dumps({"dataloader": "row_numbers_loader"}))
    return peers


def test_M_hash(sides: dict[str, Any], request: pytest.FixtureRequest) -> None:
    def work(module: Any) -> str:
        return module.getShardHash("m", "m", 1)

    assert {work(module) for module in (sharded_peer, *sides.values())} == {work(sharded)}
    _compare(Result("M_hash"), work, sides, Target(faster=20), request)


def test_M_batches(sides: dict[str, Any], request: pytest.FixtureRequest) -> None:
    def batches(module: Any) -> Any:
        return module.fetchShardBatch("m", "m", 1, BATCH, "datasetfile")

    ours = [batch.tolist() for batch in batches(sharded)]
    for module in (sharded_peer, *sides.values()):
        assert [batch.tolist() for batch in batches(module)] == ours
    result = Result("M_batches", notes=[f"all {len(ours):,} batches of {BATCH} rows, files read"])
    _compare(result, lambda module: deque(batches(module), 0), sides, Target(faster=10), request)


def test_M_forget(store: Store, tmp_path: Path, request: pytest.FixtureRequest) -> None:
    rows = max(round(10**8 * store.scale), 1000)
    Container.create(tmp_path / "box", rows, shards=20, slices=50)
    plans = []

    def work(_: Any) -> None:
        plans.append(Container.open(tmp_path / "box").forget(len(plans)))

    result = Result("M_forget", notes=[f"open a container of {rows:,} rows, and forget one"])
    _compare(result, work, {}, Target(), request)
    assert Container.open(tmp_path / "box").forgotten().tolist() == list(range(len(plans)))


def _compare(
    result: Result,
    work: Callable[[Any], object],
    peers: dict[str, Any],
    target: Target,
    request: pytest.FixtureRequest,
) -> None:
    rounds = request.config.option.rounds
    benchmark: BenchmarkFixture = request.getfixturevalue("benchmark")
    # Ours goes first, while the files are too new to be kept in memory between calls.
    peak = _allocated(work, sharded)
    benchmark.pedantic(work, (sharded,), rounds=rounds)
    for name, module in peers.items():
        seconds = median_seconds(lambda module=module: work(module), lambda: None, rounds)
        result.peers.append((name, Figures(seconds, _allocated(work, module)), target))
    result.ours = Figures(benchmark.stats.stats.median, peak)
    result.notes.append("MiB is what the call allocates")
    request.getfixturevalue("results").append(result)
    benchmark.extra_info.update(asdict(result))


def _allocated(work: Callable[[Any], object], module: Any) -> int:
    tracemalloc.start()
    try:
        work(module)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
