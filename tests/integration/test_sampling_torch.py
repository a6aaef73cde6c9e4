import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import rowdeal
from rowdeal.sampling import AdaptiveLoader, AdaptiveSampler, PairSampler
from tests.frequencies import assert_follows

ROWS = np.arange(200)
LABELS = ROWS % 4


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_follows_the_weights(workers):
    sampler = AdaptiveSampler(200, decay=1, seed=0)
    dataset = rowdeal.Dataset({"row": ROWS, "y": LABELS})
    loader = DataLoader(dataset, batch_sampler=sampler.batches(500, 30), num_workers=workers)
    assert len(loader) == 30
    for batch in loader:
        sampler.update(batch["row"], 50.0 * batch["y"])
    assert_follows(torch.cat([batch["row"] for batch in loader]).numpy(), np.exp(LABELS / 2))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_loader_gives_the_samplers_pairs(workers):
    sampler, twin = (PairSampler(torch.tensor(LABELS), 8, seed=0) for _ in range(2))
    dataset = TensorDataset(torch.tensor(ROWS))
    loader = DataLoader(dataset, batch_sampler=sampler.batches(32), num_workers=workers)
    assert [rows.tolist() for (rows,) in loader] == [twin.sample(32).tolist() for _ in range(7)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_feedback_may_carry_a_gradient(dtype):
    loader = AdaptiveLoader({"x": ROWS, "y": LABELS}, decay=1, loss_scaling=1)
    embeddings = torch.ones(2, 3, dtype=dtype, requires_grad=True)
    loader.update(torch.tensor([5, 7]), embeddings.sum(dim=1), 2 * embeddings)
    assert loader.singletons.weights[[5, 7]] == pytest.approx(np.exp(3))
    assert (loader.pairs.embeddings[[5, 7]] == 2).all()


def test_a_checkpoint_loads_without_running_code(tmp_path):
    loader, restored = (AdaptiveLoader({"x": ROWS, "y": LABELS}) for _ in range(2))
    loader.update(ROWS, ROWS, ROWS[:, None])
    torch.save({"loader": loader.state_dict()}, tmp_path / "checkpoint.pt")
    restored.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["loader"])
    for method in "singleton", "pairwise", "uniform":
        assert np.array_equal(*(each.load_batch(50, method).rows for each in (loader, restored)))
