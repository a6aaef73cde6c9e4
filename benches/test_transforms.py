"""L: Take, Shuffle and Delta on 400 MB beside NumPy, and a cache hit. Timed in this process."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from benches.commands import SEED
from benches.inputs import Store
from benches.measure import median_seconds
from benches.report import Figures, Result, Target
from rowdeal.transforms import Delta, Shuffle, Take

SIZE = 400_000_000
TARGET = Target(faster=1.7)


def take(x: np.ndarray, axis: int) -> tuple[Callable, Callable, np.ndarray]:
    indices = np.random.default_rng(SEED).integers(0, x.shape[axis], x.shape[axis])
    expected = np.take(x, indices, axis)
    return lambda: Take(indices, axis)(x), lambda: np.take(x, indices, axis), expected


def shuffle(x: np.ndarray, axis: int) -> tuple[Callable, Callable, np.ndarray]:
    def theirs() -> np.ndarray:
        return np.take(x, np.random.default_rng(SEED).permutation(x.shape[axis]), axis)

    expected = np.take(x, rowdeal.Permutation(x.shape[axis], SEED)[:], axis)
    return lambda: Shuffle(axis, SEED)(x), theirs, expected


def delta(x: np.ndarray, axis: int) -> tuple[Callable, Callable, np.ndarray]:
    return lambda: Delta(axis)(x), lambda: np.diff(x, axis=axis), np.diff(x, axis=axis)


def matrix(size: float, row_bytes: int) -> np.ndarray:
    shape = max(2, int(size // row_bytes)), row_bytes // 4
    return np.random.default_rng(SEED).random(shape, np.float32)


@pytest.mark.parametrize(("row_bytes", "axis"), [(4000, 0), (4000, 1), (64, 0)])
@pytest.mark.parametrize("job", [take, shuffle, delta])
def test_L_transforms(
    job: Callable,
    row_bytes: int,
    axis: int,
    store: Store,
    results: list[Result],
    pytestconfig: pytest.Config,
) -> None:
    x = matrix(SIZE * store.scale, row_bytes)
    ours, theirs, expected = job(x, axis)
    assert np.array_equal(ours(), expected)
    del expected
    result = Result(f"L_{job.__name__}_{row_bytes}B_axis{axis}")
    result.ours = _figures(ours, pytestconfig)
    if not pytestconfig.option.no_peers:
        result.peers.append(("NumPy", _figures(theirs, pytestconfig), TARGET))
    results.append(result)


def test_L_cache_hit(
    store: Store, results: list[Result], pytestconfig: pytest.Config, tmp_path: Path
) -> None:
    """O(1): a hit on the whole file takes no longer than one on a thousandth of it."""
    shuffle, figures = Shuffle(random_state=SEED, cache=True, cache_dir=tmp_path), []
    for share in (1, 0.001):
        path, x = tmp_path / "in.npy", matrix(SIZE * store.scale * share, 4000)
        np.save(path, x)
        shuffle(path)
        assert np.array_equal(shuffle(path), x[rowdeal.Permutation(len(x), SEED)[:]])
        del x
        figures.append(_figures(lambda path=path: shuffle(path), pytestconfig))
    peers = [("a hit on 1/1000 of it", figures[1], Target(within=2))]
    results.append(Result("L_cache_hit", ours=figures[0], peers=peers))


def _figures(work: Callable[[], object], config: pytest.Config) -> Figures:
    """A call is short, so it gets five times the rounds. Its result is freed off the clock."""
    held = [work()]
    held.clear()
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    seconds = median_seconds(lambda: held.append(work()), held.clear, 5 * config.option.rounds)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return Figures(seconds, int(peak) << 10)
