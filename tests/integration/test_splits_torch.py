import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

from rowdeal import splits

X = torch.rand(600, 3, 4, 4, generator=torch.Generator().manual_seed(0))
Y = torch.arange(600) % 10


class Images(torch.utils.data.Dataset):
    """Rows as torchvision gives them: an image and a Python integer."""

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row], int(Y[row])


@pytest.mark.parametrize("place", ["memory", "device", "file"])
def test_cached_tuples_feed_a_data_loader(place, tmp_path):
    options = {"memory": {}, "device": {"device": "cpu"}, "file": {"path": tmp_path / "out"}}[place]
    before = torch.get_rng_state()
    dataset = splits.cached(Images(), torch.neg, **options)
    rows, _ = splits.user(Y, size=100, seed=0)
    assert torch.equal(torch.get_rng_state(), before)
    assert len(dataset) == 600
    ((x, y),) = DataLoader(Subset(pickle.loads(pickle.dumps(dataset)), rows), 100)
    assert torch.equal(x, -X[rows])
    assert torch.equal(y, Y[rows])


def test_the_result_is_on_the_device():
    array = splits.cached(X.numpy(), device="meta")
    assert (array.device.type, array.shape) == ("meta", X.shape)
    assert [each.device.type for each in splits.cached(Images(), device="meta")[0]] == ["meta"] * 2
    row = splits.cached({"x": X, "y": Y}, {"x": np.negative}, device="cpu")[7]
    assert torch.equal(row["x"], -X[7])
    assert row["y"] == 7


def test_a_models_output_is_kept_without_its_graph():
    model = torch.nn.Conv2d(3, 2, 2)
    features, _ = splits.cached(TensorDataset(X, Y), model).tensors
    assert not features.requires_grad
    torch.testing.assert_close(features, model(X))


@pytest.mark.parametrize("data", [X, Images(), DataLoader(Images(), 64)], ids=type)
def test_whitening_matches_torch(data):
    standard = (X - X.mean((0, 2, 3), keepdim=True)) / X.std((0, 2, 3), keepdim=True)
    torch.testing.assert_close(splits.Normalize.fit(data, channel_axis=1)(X), standard)
    flat = standard.flatten(1).double()
    products = flat.T @ flat / len(flat)
    vectors, values, _ = torch.linalg.svd(products + 0.1 * products.trace() / 48 * torch.eye(48))
    expected = (flat @ vectors * values**-0.5 @ vectors.T).float().view_as(X)
    torch.testing.assert_close(splits.Whiten.fit(data, channel_axis=1)(X), expected)


def test_gradients_pass_through_whitening_after_inference():
    whiten, x = splits.Whiten.fit(X, channel_axis=1), X[:2].clone().requires_grad_()
    with torch.inference_mode():
        whiten(X)
    whiten(x).sum().backward()
    np.testing.assert_allclose(
        x.grad[0].flatten(), whiten.matrix.sum(axis=1) / whiten.std.flatten(), rtol=1e-4
    )
