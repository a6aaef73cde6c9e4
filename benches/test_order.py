"""I: a whole order as an array. It is a call, not a command, so it is timed in this process."""

import sys
from dataclasses import asdict

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import rowdeal
from benches.commands import SEED
from benches.inputs import Store
from benches.measure import median_seconds, peak_memory
from benches.report import Figures, Result, Target


def test_I_order(
    store: Store, results: list[Result], benchmark: BenchmarkFixture, pytestconfig: pytest.Config
) -> None:
    n, rounds = round(10**8 * store.scale), pytestconfig.option.rounds
    result = Result("I_order")
    held: list[np.ndarray] = []  # so that an array is freed between rounds, not within one

    def theirs() -> None:
        held.append(np.random.default_rng(SEED).permutation(n))

    def ours() -> None:
        held.append(np.asarray(rowdeal.Permutation(n, SEED)))

    if not pytestconfig.option.no_peers:
        peak = _peak(f"import numpy; numpy.random.default_rng({SEED}).permutation({n})")
        theirs()
        figures = Figures(median_seconds(theirs, held.clear, rounds), peak)
        assert held.pop().shape == (n,)
        result.peers.append(("Generator.permutation", figures, Target(faster=6)))

    peak = _peak(f"import numpy, rowdeal; numpy.asarray(rowdeal.Permutation({n}, {SEED}))")
    benchmark.pedantic(ours, setup=held.clear, rounds=rounds, warmup_rounds=1)
    order, permutation = held.pop(), rowdeal.Permutation(n, SEED)
    assert np.array_equal(np.sort(order), np.arange(n))
    assert all(order[j] == permutation[j] for j in range(0, n, n // 1000 + 1))
    result.ours = Figures(benchmark.stats.stats.median, peak)
    results.append(result)
    benchmark.extra_info.update(asdict(result))


def _peak(code: str) -> int:
    return peak_memory([sys.executable, "-c", code])
