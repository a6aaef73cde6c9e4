import pickle

import numpy as np
import pytest

import rowdeal
from rowdeal.sampling import AdaptiveLoader
from tests.frequencies import assert_follows

N = 60
X = np.arange(N * 2, dtype=np.float32).reshape(N, 2)
Y = np.random.default_rng(0).choice([-5, 3, 1000], N)
TEST = np.arange(0, N, 4)
TRAIN = np.setdiff1d(np.arange(N), TEST)
METHODS = ["singleton", "pairwise", "uniform"]


def new(**options):
    dataset = rowdeal.Dataset({"x": X, "y": Y[:, None]})
    return AdaptiveLoader(dataset, splits={"test": TEST}, **options)


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_is_the_training_rows_that_it_names(method):
    loader = new(seed=0)
    data, labels, rows = loader.load_batch(2000, method)
    assert np.array_equal(np.unique(rows), TRAIN)
    assert np.array_equal(data, X[rows])
    assert loader.classes.tolist() == [-5, 3, 1000]
    assert np.array_equal(labels, Y[rows, None] == loader.classes)
    batch = loader.load_batch(2, method, one_hot=False)
    assert np.array_equal(batch.labels, Y[batch.rows])


@pytest.mark.parametrize("anchors", ["uniform", "adaptive"])
def test_feedback_steers_the_draws(anchors):
    loader = new(seed=0, anchors=anchors, decay=1, loss_scaling=20, kernel="gaussian", scale=0.002)
    loader.update(TRAIN[::-1], losses=TRAIN[::-1], embeddings=X[TRAIN[::-1]])
    even = np.isin(np.arange(N), TRAIN)
    weights = even * np.exp(np.arange(N) / 20)
    assert_follows(loader.load_batch(50_000).rows, weights)
    assert_follows(loader.load_batch(50_000, "uniform").rows, even)
    assert loader.importance([59], beta=1) == pytest.approx(weights[1] / weights[59])
    near = np.exp(-0.002 * ((X[:, None] - X) ** 2).sum(axis=2, dtype=float))
    near *= even * (Y[:, None] != Y)
    near *= (weights if anchors == "adaptive" else even)[:, None] / near.sum(axis=1, keepdims=True)
    assert_follows([N, 1] @ loader.load_batch(100_000, "pairwise").rows.reshape(2, -1), near)


def test_a_held_out_split_goes_round_and_leaves_training_alone():
    loader = new(seed=0)
    rows = np.concatenate([loader.load_batch(6, split="test").rows for _ in range(5)])
    assert sorted(rows[:15]) == sorted(rows[15:]) == TEST.tolist() != rows[:15].tolist()
    for method in METHODS:
        assert np.array_equal(*(each.load_batch(8, method).rows for each in (loader, new(seed=0))))


def test_a_held_out_dataset_shares_the_classes():
    test = {"x": X[:3], "y": ["b", "a", "d"]}
    loader = AdaptiveLoader({"x": X[:4], "y": ["b", "c", "c", "d"]}, splits={"test": test})
    assert loader.classes.tolist() == ["a", "b", "c", "d"]
    for split, codes in ("train", [1, 2, 2, 3]), ("test", [1, 0, 3]):
        batch = loader.load_batch(20, split=split)
        assert np.array_equal(batch.labels, np.eye(4)[codes][batch.rows])
    with pytest.raises(TypeError, match="one type"):
        AdaptiveLoader({"x": X, "y": Y}, splits={"test": test})


def test_a_view_of_files(tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "y.txt").write_text("\r\n".join(f"class {label}" for label in Y))
    (tmp_path / "t.txt").write_text("".join(f"row {row}\n" for row in range(N)))
    files = {"x": tmp_path / "x.npy", "label": tmp_path / "y.txt", "text": tmp_path / "t.txt"}
    loader = AdaptiveLoader(rowdeal.open(files).shuffled(3), "label", seed=0)
    data, labels, rows = loader.load_batch(200, "pairwise")
    stored = rowdeal.Permutation(N, 3)[rows]
    assert np.array_equal(data["x"], X[stored])
    assert data["text"] == [b"row %d" % row for row in stored]
    assert loader.classes[labels.argmax(axis=1)].tolist() == [b"class %d" % y for y in Y[stored]]


@pytest.mark.parametrize(
    ("feedback", "error", "message"),
    [
        (([1, 4], [1, 1]), IndexError, "row 4 is not a training row"),
        (([1, N], [1, 1]), IndexError, "row 60 is not a training row"),
        (([1, 59], [1, np.nan], X[:2]), ValueError, "loss of row 59"),
        (([1, 59], [1, 1], [[1], [np.nan]]), ValueError, "embedding of row 59"),
        (([1, 2],), TypeError, "losses or embeddings"),
    ],
)
def test_refused_feedback_changes_nothing(feedback, error, message):
    loader = new()
    before = loader.state_dict()
    with pytest.raises(error, match=message):
        loader.update(*feedback)
    assert loader.state_dict() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "z"}, "one of 'x', 'y', not 'z'"),
        ({"splits": {"train": [1, 2], "test": [2, 3]}}, "row 2 is both"),
        ({"splits": {"train": [1, 2, 1]}}, "row 1 twice"),
        ({"splits": {"test": range(N)}}, "'train' has no rows"),
    ],
)
def test_bad_splits(options, message):
    with pytest.raises(ValueError, match=message):
        AdaptiveLoader({"x": X, "y": Y}, **options)


def test_bad_requests():
    loader = AdaptiveLoader({"x": X, "y": np.zeros(N)})
    assert loader.load_batch(1).labels.tolist() == [[1]]
    with pytest.raises(ValueError, match="two classes"):
        loader.load_batch(2, "pairwise")
    with pytest.raises(ValueError, match="method must be"):
        loader.load_batch(2, "singletons")
    with pytest.raises(ValueError, match="'train', not 'test'"):
        loader.load_batch(2, split="test")


def test_a_saved_loader_goes_on_exactly():
    def train(loader):
        history = []
        for method in METHODS * 3:
            data, _, rows = loader.load_batch(8, method)
            loader.update(rows, data[:, 0], data / 50)
            history += [*rows, *loader.load_batch(4, split="test").rows]
        return history

    loader, restored = new(anchors="adaptive"), new(anchors="adaptive")
    train(loader)
    state = pickle.loads(pickle.dumps(loader.state_dict()))
    restored.load_state_dict(state)
    assert train(restored) == train(loader)
    with pytest.raises(ValueError, match="anchors 'adaptive', not 'uniform'"):
        new().load_state_dict(state)
    with pytest.raises(ValueError, match="'rows': 45"):
        AdaptiveLoader({"x": X, "y": Y}).load_state_dict(state)
