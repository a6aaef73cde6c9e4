"""N: draw and update a batch of weighted rows. Then pairs and mixes, beside NumPy.

These are calls, so they are timed in this process, and their memory is not measured.
"""

from functools import partial
from itertools import cycle

import numpy as np
import pytest
from cpprb import PrioritizedReplayBuffer

from benches.commands import SEED
from benches.inputs import Store
from benches.measure import take_turns
from benches.report import Figures, Result, Target
from rowdeal.sampling import AdaptiveSampler, PairSampler, mix

BATCH = 256
ALPHA, BETA, EPSILON = 0.6, 0.4, 1e-4


@pytest.mark.parametrize("millions", [1, 10])
def test_N_weighted(
    millions: int, store: Store, results: list[Result], pytestconfig: pytest.Config
) -> None:
    """Both sides do prioritised replay in full: rows, importance weights, new priorities."""
    n, rng = round(millions * 10**6 * store.scale), np.random.default_rng(SEED)
    first_losses, losses = rng.exponential(size=n), cycle(rng.exponential(size=(100, BATCH)))
    sampler = AdaptiveSampler(n, rule="priority", alpha=ALPHA, epsilon=EPSILON, seed=SEED)
    sampler.update(np.arange(n), first_losses)

    def ours() -> tuple[np.ndarray, np.ndarray]:
        rows, loss = sampler.sample(BATCH), next(losses)
        sampler.importance(rows, BETA)
        sampler.update(rows, loss)
        return rows, loss

    sides = [ours]
    if not pytestconfig.option.no_peers:
        replay = PrioritizedReplayBuffer(n, {"x": {"dtype": np.uint8}}, alpha=ALPHA, eps=EPSILON)
        replay.add(x=np.zeros(n, np.uint8), priorities=first_losses)
        sides.append(
            lambda: replay.update_priorities(replay.sample(BATCH, BETA)["indexes"], next(losses))
        )

    seconds, *peer = take_turns(sides, pytestconfig.option.rounds, calls=1000)
    rows, loss = ours()
    assert np.isclose(sampler.weights[rows[-1]], (loss[-1] + EPSILON) ** ALPHA)
    peers = [("cpprb", Figures(theirs, 0), Target(faster=5)) for theirs in peer]
    results.append(Result(f"N_weighted_{millions}M", ours=Figures(seconds, 0), peers=peers))


@pytest.mark.parametrize("batch", [32, 256])
@pytest.mark.parametrize("kernel", ["inverse", "gaussian"])
def test_pairs(
    kernel: str, batch: int, store: Store, results: list[Result], pytestconfig: pytest.Config
) -> None:
    """At this scale the inverse kernel is flat enough for rejection; the Gaussian forces a scan."""
    n, rng = round(50_000 * store.scale), np.random.default_rng(SEED)
    labels = np.arange(n) % 10
    sampler = PairSampler(labels, 2048, kernel=kernel, seed=SEED)
    table = sampler.embeddings
    norms = np.einsum("ij,ij->i", table, table)

    def theirs() -> np.ndarray:
        anchors = rng.integers(n, size=batch // 2)
        # With few anchors, the product is faster in this order.
        work = (table @ table[anchors].T).T.copy() if batch < 64 else table[anchors] @ table.T
        work *= -2
        work += norms
        work += norms[anchors, None] + 1
        np.putmask(work, labels[anchors, None] == labels, np.inf)
        if kernel == "inverse":
            np.reciprocal(work, out=work)
        else:
            np.exp(np.subtract(work.min(axis=1, keepdims=True), work, out=work), out=work)
        np.cumsum(work, axis=1, out=work)
        points = rng.random(len(anchors), np.float32) * work[:, -1]
        return np.append(anchors, [*map(np.searchsorted, work, points)])

    sides = [lambda: sampler.sample(batch), theirs][: 1 if pytestconfig.option.no_peers else 2]
    seconds, *peer = take_turns(sides, pytestconfig.option.rounds, calls=5)
    for side in sides:
        anchors, partners = side().reshape(2, -1)
        assert (labels[anchors] != labels[partners]).all()
    peers = [("NumPy", Figures(theirs, 0), Target(faster=2)) for theirs in peer]
    results.append(Result(f"pairs_{kernel}_{batch}", ours=Figures(seconds, 0), peers=peers))


@pytest.mark.parametrize(("sources", "size", "total"), [(3, 10**7, 10**7), (5000, 2000, 50_000)])
def test_mix(
    sources: int, size: int, total: int, results: list[Result], pytestconfig: pytest.Config
) -> None:
    rng, share = np.random.default_rng(SEED), total // sources

    def theirs() -> np.ndarray:
        drawn = [at * size + rng.choice(size, share, replace=False) for at in range(sources)]
        return rng.permutation(np.concatenate(drawn))

    ours = partial(mix, [size] * sources, [1] * sources, total, SEED)
    assert len(np.unique(ours())) == total
    seconds, numpy = take_turns([ours, theirs], pytestconfig.option.rounds, calls=3)
    peers = [("NumPy", Figures(numpy, 0), Target(faster=1))]
    results.append(Result(f"mix_{sources}", ours=Figures(seconds, 0), peers=peers))
