"""Tensors on a GPU, where there is one, give what the same values give as arrays."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowdeal
from rowdeal import splits
from rowdeal.sampling import AdaptiveLoader

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
X = np.random.default_rng(0).random((600, 3, 4, 4), np.float32)
Y = np.arange(600) % 10


def on_device(values):
    return torch.tensor(values, device=DEVICE)


def test_whitening_stays_on_the_device():
    expected = splits.Whiten.fit(X, channel_axis=1)(X)
    found = splits.Whiten.fit(on_device(X), channel_axis=1)(on_device(X))
    torch.testing.assert_close(found, on_device(expected), atol=1e-4, rtol=1e-4)


def test_a_cache_is_filled_on_the_device_and_from_it(tmp_path):
    row = splits.cached({"x": X, "y": Y}, {"x": np.negative}, device=DEVICE)[7]
    torch.testing.assert_close(row, {"x": on_device(-X[7]), "y": on_device(Y[7])})
    for options in {}, {"path": tmp_path / "x.npy"}:
        assert np.array_equal(splits.cached(X, lambda x: -on_device(x), **options), -X)


def test_labels_may_be_on_the_device():
    found, expected = (splits.dirichlet(y, 5, 0.5, seed=0) for y in (on_device(Y), Y))
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_feedback_may_be_on_the_device(dtype):
    loader = AdaptiveLoader({"x": X, "y": Y}, decay=1, loss_scaling=1)
    embeddings = torch.ones(2, 3, dtype=dtype, device=DEVICE, requires_grad=True)
    loader.update(on_device([5, 7]), embeddings.sum(dim=1), 2 * embeddings)
    assert loader.singletons.weights[[5, 7]] == pytest.approx(np.exp(3))
    assert (loader.pairs.embeddings[[5, 7]] == 2).all()


def test_batches_reach_the_device_whole_while_their_memory_is_used_again():
    rows = np.arange(4096 * 1024, dtype=np.int32).reshape(4096, -1)
    loader = rowdeal.Loader(rowdeal.Dataset({"x": rows}), 64, seed=1, tensors=True)
    moved = [batch["x"].to(DEVICE, non_blocking=True, copy=True) for batch in loader]
    assert np.array_equal(torch.cat(moved).cpu(), rows[rowdeal.Permutation(4096, 1)[:]])


def test_a_data_loader_may_pin_a_datasets_batches():
    batches = DataLoader(rowdeal.Dataset({"x": X}), 64, pin_memory=HAS_GPU)
    moved = [batch["x"].to(DEVICE, non_blocking=True) for batch in batches]
    assert torch.equal(torch.cat(moved), on_device(X))
