import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

import rowdeal
from rowdeal.splits import Normalize, Whiten, cached


def images(rows=5000):
    """NCHW, with correlated pixels and channels of their own mean and spread."""
    walks = np.random.default_rng(0).normal(size=(rows, 3, 4, 5)).cumsum(axis=3)
    return walks * np.reshape([1, 5, 0.1], (3, 1, 1)) + np.reshape([0, 100, -3], (3, 1, 1))


def standardised(x, axes=(0, 2, 3)):
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, ddof=1, keepdims=True)


def whitened(x, regularization=0.1):
    flat = standardised(x).reshape(len(x), -1)
    products = flat.T @ flat / len(flat)
    products += regularization * np.trace(products) / len(products) * np.eye(len(products))
    return (flat @ fractional_matrix_power(products, -0.5)).reshape(x.shape)


@pytest.mark.parametrize("source", ["array", "batches", "dict", "file", "rows"])
def test_any_source_matches_the_direct_computation(source, tmp_path):
    x = images()
    np.save(tmp_path / "x.npy", x)
    data = {
        "array": lambda: x,
        "batches": lambda: iter(np.split(x, [0, 1, 700, 700, 4000])),
        "dict": lambda: {"x": x, "y": np.arange(len(x))},
        "file": lambda: rowdeal.open(tmp_path / "x.npy"),
        "rows": lambda: [(image, 0) for image in x],
    }[source]
    options = {"channel_axis": 1, "column": "x" if source == "dict" else None}
    np.testing.assert_allclose(Normalize.fit(data(), **options)(x), standardised(x), atol=1e-10)
    np.testing.assert_allclose(Whiten.fit(data(), **options)(x), whitened(x), atol=1e-9)


@pytest.mark.parametrize(("axis", "pooled"), [(-1, (0, 1, 2)), (2, (0, 1, 3)), (None, None)])
def test_channels_on_any_axis(axis, pooled):
    x = images(50)
    found = Normalize.fit(x, channel_axis=axis)(x)
    np.testing.assert_allclose(found, standardised(x, pooled), atol=1e-10)


def test_without_regularization_the_result_is_white():
    x = images()
    flat = Whiten.fit(x, channel_axis=1, regularization=0)(x).reshape(len(x), -1)
    np.testing.assert_allclose(flat.T @ flat / len(x), np.eye(60), atol=1e-9)


def test_a_huge_mean_costs_no_precision():
    x = images(500) + 1e9
    np.testing.assert_allclose(Whiten.fit(x, channel_axis=1)(x), whitened(x - 1e9), atol=1e-4)


def test_bytes_give_float32_for_a_row_or_a_batch():
    x = (images(500) % 256).astype(np.uint8)
    kept, whiten = x.copy(), pickle.loads(pickle.dumps(Whiten.fit(x, channel_axis=1)))
    assert whiten(x).dtype == np.float32
    np.testing.assert_allclose(whiten(x), whitened(x.astype(float)), atol=1e-4)
    np.testing.assert_allclose(whiten(x[7]), whiten(x)[7], atol=1e-5)
    assert np.array_equal(x, kept)


def test_a_constant_channel_becomes_zero():
    x = images(100)
    x[:, 1] = 0.1
    for kind in Normalize, Whiten:
        np.testing.assert_allclose(kind.fit(x, channel_axis=1)(x)[:, 1], 0, atol=1e-12)


def test_memory_does_not_grow_with_the_rows(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (400_000, 32))
    x[:] = np.arange(32) * (np.arange(400_000)[:, None] % 7)
    dataset = rowdeal.open({"x": tmp_path / "x.npy"})
    tracemalloc.start()
    try:
        whiten = Whiten.fit(dataset, channel_axis=None)
        result = cached(dataset, {"x": whiten}, path=tmp_path / "white")
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 5
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(result[-3:]["x"], whiten(x[-3:]), atol=1e-5)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (np.empty((0, 3)), {}, rowdeal.Error, "no rows"),
        (np.ones((5, 3)), {}, rowdeal.FormatError, "does not vary"),
        (np.eye(3)[:2], {"regularization": 0}, rowdeal.FormatError, "more regularization"),
        (np.eye(3), {"regularization": -1}, ValueError, "regularization must"),
        (np.eye(3), {"channel_axis": 0}, ValueError, "1 for NCHW"),
        (np.array([[1], [2], [np.nan]]), {}, rowdeal.FormatError, "row 2 holds NaN"),
        (np.eye(3) * 1j, {}, TypeError, "real numbers"),
        (iter([np.eye(2), np.eye(3)]), {}, rowdeal.FormatError, r"row 2 has shape \(3,\)"),
        ({"x": np.eye(3), "y": np.eye(3)}, {}, ValueError, "column must be one of"),
        (np.ones((1, 10**6)), {}, rowdeal.BudgetError, "1,000,000 values"),
    ],
)
def test_data_that_cannot_be_whitened(data, options, error, message):
    with pytest.raises(error, match=message):
        Whiten.fit(data, **{"channel_axis": -1} | options)


@pytest.mark.parametrize("kind", [Normalize, Whiten])
def test_rows_of_another_layout_are_refused(kind):
    x = images(50)
    with pytest.raises(ValueError, match="were fitted, not"):
        kind.fit(x, channel_axis=1)(x.transpose(0, 2, 3, 1))
