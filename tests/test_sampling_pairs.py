import pickle
import signal

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

import rowdeal
from rowdeal.sampling import AdaptiveSampler, PairSampler
from tests.frequencies import assert_follows


def points(n, width, seed=0):
    """Labels, and embeddings at distances that vary widely."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, width)) * rng.uniform(0.1, 1, (n, 1)) / width**0.5
    return rng.choice(["ant", "bee", "cat"], n), table.astype(np.float32)


def exact(labels, table, anchors, kernel="inverse", scale=1.0):
    """Each anchor's partner probabilities, straight from the definition."""
    distances = cdist(table[anchors], table, "sqeuclidean")
    logs = -np.log(distances + scale) if kernel == "inverse" else -scale * distances
    return softmax(np.where(labels[anchors, None] == labels, -np.inf, logs), axis=1)


@pytest.mark.parametrize(("n", "width"), [(7, 1), (129, 3), (300, 50), (2000, 17)])
@pytest.mark.parametrize(
    ("kernel", "scale"), [("inverse", 1), ("inverse", 1e-3), ("gaussian", 0.5), ("gaussian", 12)]
)
def test_partners_follow_their_exact_probabilities(n, width, kernel, scale):
    labels, table = points(n, width)
    sampler = PairSampler(labels, table, kernel=kernel, scale=scale, seed=1)
    which = np.random.default_rng(2).integers(5, size=40_000)
    anchors = np.array([0, 1, 2, n // 2, n - 1])
    expected = exact(labels, table, anchors, kernel, scale) * np.bincount(which)[:, None]
    assert_follows(which * n + sampler.partners(anchors[which]), expected)


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_partners_in_a_batch_are_independent(scale):
    labels, table = points(400, 4)
    sampler = PairSampler(labels, table, scale=scale, seed=0)
    cells = np.array([sampler.partners([0, 0]) for _ in range(8000)]) // 40
    chances = exact(labels, table, [0], scale=scale).reshape(10, 40).sum(axis=1)
    assert_follows(cells @ [10, 1], np.outer(chances, chances))


def test_neighbours_far_from_the_origin():
    labels, table = points(200, 8)
    table += 3000
    sampler = PairSampler(labels, table, scale=0.01, seed=0)
    assert_follows(sampler.partners([3] * 30_000), exact(labels, table, [3], scale=0.01))


def test_tight_clusters_far_apart():
    """Rounded to 16 bits, all rows of a cluster look the same."""
    labels, table = points(600, 33)
    table[::2] += 1e4
    sampler = PairSampler(labels, table, kernel="gaussian", scale=12, seed=0)
    which = np.arange(30_000) % 2
    expected = exact(labels, table, [0, 1], "gaussian", 12)
    assert_follows(which * 600 + sampler.partners(which), expected)


def test_equal_distances_tie_at_any_scale():
    labels, table = np.arange(500) % 2, np.arange(500.0)[:, None] % 2
    sampler = PairSampler(labels, table, kernel="gaussian", scale=1e30, seed=0)
    assert_follows(sampler.partners([0] * 10_000), labels)


def test_weights_that_would_all_underflow():
    labels, table = points(300, 8)
    table[0] = 0
    table[1:, 0] = 40
    sampler = PairSampler(labels, table, kernel="gaussian", scale=5, seed=0)
    assert_follows(sampler.partners([0] * 30_000), exact(labels, table, [0], "gaussian", 5))


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_batch_is_anchors_and_then_their_partners(adaptive):
    labels, table = points(30, 4)
    weights, anchors = np.ones(30), None
    if adaptive:
        weights, anchors = np.arange(30.0), AdaptiveSampler(30, seed=0)
        anchors.set_weights(range(30), weights)
    rows = PairSampler(labels, table, anchors=anchors, seed=0).sample(200_000)
    assert rows.dtype == np.int64
    joint = weights[:, None] * exact(labels, table, np.arange(30))
    assert_follows(rows[:100_000] * 30 + rows[100_000:], joint)


def test_updates_move_rows_and_leave_the_callers_array_alone():
    labels, table = points(50, 6)
    sampler, given = PairSampler(labels, table, scale=0.1, seed=0), table.copy()
    _, moved = points(3, 6, seed=5)
    sampler.update([0, 9, 0], moved[:, :, None, None])
    assert np.array_equal(table, given)
    table[[9, 0]] = moved[1:]
    assert np.array_equal(sampler.embeddings, table)
    assert not sampler.embeddings.flags.writeable
    assert_follows(sampler.partners([0] * 30_000), exact(labels, table, [0], scale=0.1))


def test_the_first_update_sets_the_width():
    labels = np.arange(600) % 3 * 1000
    sampler = PairSampler(labels, seed=0)
    assert_follows(sampler.partners([1] * 20_000), labels != 1000)
    sampler.update([4], np.ones((1, 100)))
    for table in sampler.embeddings[5:], PairSampler(labels, 100, seed=0).embeddings[5:]:
        assert table.shape == (595, 100)
        assert (table.mean(), table.std()) == pytest.approx((0.3, 0.6), abs=0.01)


def test_a_pool_is_a_uniform_sample_that_partners_are_drawn_from():
    labels, table = np.array([0, 1, 1, 1, 1]), np.arange(5.0)[:, None]
    sampler = PairSampler(labels, table, pool=2, seed=0)
    weights = exact(labels, table, [0])[0]
    pools = [np.isin(range(5), [a, b]) * weights for a in range(5) for b in range(a)]
    draws = np.concatenate([sampler.partners([0]) for _ in range(10_000)])
    assert_follows(draws, sum(pool / pool.sum() for pool in pools))
    # Most pools lack row 0, the only partner that these anchors can have.
    assert all(sampler.partners([1, 4]).tolist() == [0, 0] for _ in range(50))


def test_draws_are_the_same_mapped_or_loaded_and_on_any_threads(tmp_path):
    labels, table = points(3000, 200)
    np.save(tmp_path / "e.npy", table)
    mapped = np.load(tmp_path / "e.npy", mmap_mode="r")
    first, *others = (
        PairSampler(labels, embeddings, scale=1e-6, seed=3, threads=threads).sample(200)
        for embeddings, threads in [(table, 1), (np.asfortranarray(table), 2), (mapped, 5)]
    )
    assert all(np.array_equal(first, other) for other in others)


def test_a_mapped_table_is_used_in_place(tmp_path):
    labels, table = points(20, 4)
    np.save(path := tmp_path / "e.npy", table)
    reader = PairSampler(labels, np.load(path, mmap_mode="r"))
    state = reader.state_dict()
    assert "embeddings" not in state
    reader.load_state_dict(state)
    with pytest.raises(ValueError, match="read-only"):
        reader.update([2], np.ones((1, 4)))
    PairSampler(labels, np.load(path, mmap_mode="r+")).update([2], np.ones((1, 4)))
    assert np.load(path)[2].tolist() == [1] * 4
    with pytest.raises(ValueError, match="saved with other ones"):
        reader.load_state_dict(state)
    np.load(path, mmap_mode="r+")[0] = np.nan
    with pytest.raises(rowdeal.FormatError, match="row 0 is at no finite distance"):
        reader.partners([0])
    np.save(tmp_path / "half.npy", table.astype(np.float16))
    with pytest.raises(ValueError, match="float32, and these are float16"):
        PairSampler(labels, np.load(tmp_path / "half.npy", mmap_mode="r"))


@pytest.mark.parametrize(
    ("rows", "embeddings", "error", "message"),
    [
        ([0, 1], [[1, 1], [1, np.nan]], ValueError, "row 1 holds NaN"),
        ([0, 3], [[1, 1], [-1e30, 1]], ValueError, "row 3 holds"),
        ([0], np.full((1, 2), np.inf, np.float16), ValueError, "row 0 holds"),
        ([0, 1], [[1, 1, 1], [1, 1, 1]], ValueError, "width 2, not 3"),
        ([0, 1], [[1, 1]], ValueError, r"shape \(2, width\)"),
        ([0, 9], [[1, 1], [1, 1]], IndexError, "row 9"),
    ],
)
def test_a_refused_update_changes_nothing(rows, embeddings, error, message):
    sampler = PairSampler(*points(9, 2))
    before = sampler.state_dict()
    with pytest.raises(error, match=message):
        sampler.update(rows, embeddings)
    assert sampler.state_dict() == before


def test_bad_arguments():
    with pytest.raises(rowdeal.FormatError, match="two classes"):
        PairSampler([1, 1, 1])
    with pytest.raises(rowdeal.FormatError, match="row 1 holds NaN"):
        PairSampler([0, 1], [[0.0], [np.nan]])
    with pytest.raises(rowdeal.AlignmentError, match="2 labels, but anchors has 3"):
        PairSampler([0, 1], anchors=AdaptiveSampler(3))
    with pytest.raises(ValueError, match="scale must be above 0"):
        PairSampler([0, 1], scale=0)
    with pytest.raises(ValueError, match="even size, not 7"):
        PairSampler([0, 1]).batches(7)
    assert PairSampler([0, 1]).sample(0).shape == (0,)


@pytest.mark.parametrize("steps", [0, 5])
def test_a_saved_or_pickled_sampler_goes_on_exactly(steps):
    labels, table = points(300, 5)

    def new():
        anchors = AdaptiveSampler(300)
        return PairSampler(labels, anchors=anchors, pool=100), anchors

    def train(sampler, anchors, steps=10):
        history = []
        for step in range(steps):
            history.append(rows := sampler.sample(20).tolist())
            sampler.update(rows, table[rows] * step)
            anchors.update(rows, rows)
        return history

    original, restored = new(), new()
    train(*original, steps)
    state, pickled = original[0].state_dict(), pickle.dumps(original)
    expected = train(*original)
    train(*restored, 5 - steps)
    restored[0].load_state_dict(state)
    assert train(*restored) == train(*pickle.loads(pickled)) == expected
    with pytest.raises(ValueError, match="labels_checksum"):
        PairSampler(labels[::-1]).load_state_dict(state)


def test_a_signal_stops_a_long_draw():
    sampler = PairSampler(np.arange(20_000) % 2, 128, scale=1e-9)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    anchors = np.zeros(2_000_000, np.int64)  # minutes of work
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            sampler.partners(anchors)
    finally:
        signal.signal(signal.SIGALRM, previous)
