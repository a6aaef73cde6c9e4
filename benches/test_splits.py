"""Dirichlet over 10 M labels and 1,000 clients, beside Flower Datasets, timed in this process."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from benches.commands import SEED
from benches.inputs import Store
from benches.measure import median_seconds, peak_memory
from benches.report import Figures, Result, Target

CLIENTS, ALPHA, MIN_SIZE = 1000, 0.5, 10
OFFLINE = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY")

Partition = Callable[[], list[Any]]


def ours(labels: np.ndarray) -> Partition:
    from rowdeal.splits import dirichlet

    return lambda: dirichlet(labels, CLIENTS, ALPHA, min_size=MIN_SIZE, seed=SEED)


def flower(labels: np.ndarray) -> Partition:
    """Times only the choice of rows, from the format in which Flower reads labels fastest."""
    from datasets import Dataset
    from flwr_datasets.partitioner import DirichletPartitioner

    dataset = Dataset.from_dict({"label": labels}).with_format("arrow")

    def partition() -> list[Any]:
        partitioner = DirichletPartitioner(CLIENTS, "label", ALPHA, MIN_SIZE, seed=SEED)
        partitioner.dataset = dataset
        assert partitioner.num_partitions == CLIENTS  # asking makes it choose
        return list(partitioner._partition_id_to_indices.values())

    return partition


def make_labels(rows: int, classes: int) -> np.ndarray:
    return np.random.default_rng(SEED).integers(classes, size=rows)


@pytest.mark.parametrize("classes", [10, 100])
def test_dirichlet(
    classes: int,
    store: Store,
    results: list[Result],
    pytestconfig: pytest.Config,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    for name in OFFLINE:
        monkeypatch.setenv(name, "1")
    monkeypatch.chdir(pytestconfig.rootpath)
    # With fewer rows, Flower gives up on the least size.
    rows = max(round(10**7 * store.scale), 200 * CLIENTS)
    labels, result = make_labels(rows, classes), Result(f"dirichlet_{classes}_classes")

    def measured(side: Callable[[np.ndarray], Partition]) -> Figures:
        partition = side(labels)
        held = [partition()]  # so that a result is freed between rounds, not within one
        rounds = pytestconfig.option.rounds
        seconds = median_seconds(lambda: held.append(partition()), held.clear, rounds)
        parts = held.pop()
        assert len(parts) == CLIENTS
        assert min(map(len, parts)) >= MIN_SIZE
        assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(rows))
        code = f"import {__name__} as b; b.{side.__name__}(b.make_labels({rows}, {classes}))()"
        return Figures(seconds, peak_memory([sys.executable, "-c", code]))

    if not pytestconfig.option.no_peers:
        result.peers.append(("Flower Datasets", measured(flower), Target(faster=10)))
    result.ours = measured(ours)
    results.append(result)
