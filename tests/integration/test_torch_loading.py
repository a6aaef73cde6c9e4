import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate

import rowdeal
from tests.support import joined, numbered_lines, write

LINES = numbered_lines(103)
MATRIX = np.arange(103 * 4096, dtype=np.float32).reshape(103, -1)


@pytest.fixture
def dataset(tmp_path):
    write(tmp_path / "text.gz", joined(LINES))
    np.save(tmp_path / "x.npy", MATRIX)
    np.save(tmp_path / "y.npy", np.arange(103))
    return rowdeal.open({path.name.split(".")[0]: path for path in tmp_path.iterdir()})


def assert_whole(batches):
    rows = [row for batch in batches for row in batch["y"].tolist()]
    assert sorted(rows) == list(range(103))
    assert [line for batch in batches for line in batch["text"]] == [LINES[row] for row in rows]
    assert torch.equal(torch.cat([batch["x"] for batch in batches]), torch.tensor(MATRIX[rows]))


@pytest.mark.parametrize("method", [None, "fork", "spawn"])
def test_a_dataloader_with_workers(dataset, method):
    workers = {"num_workers": 2, "multiprocessing_context": method} if method else {}
    assert_whole(list(DataLoader(dataset.shuffled(1), 10, shuffle=True, **workers)))


def test_a_dataloader_reads_a_batch_in_one_call_and_stacks_nothing(dataset, monkeypatch):
    monkeypatch.delattr(rowdeal.Dataset, "__getitem__")
    monkeypatch.delattr(torch, "stack")
    assert_whole(list(DataLoader(Subset(dataset, range(103)), 10)))


def test_collating_gives_what_torch_gives_for_single_rows(dataset):
    ours, theirs = (next(iter(DataLoader(each, 5))) for each in (dataset, ConcatDataset([dataset])))
    assert ours.pop("text") == theirs.pop("text")
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_collate_fn_gets_rows_that_it_may_change(dataset):
    def backwards(samples):
        samples.sort(key=lambda sample: -sample["y"])
        return default_collate(samples)

    def first_changed(samples):
        samples[0]["y"] = np.int64(-1)
        return default_collate(samples)

    def first(collate, **options):
        return next(iter(DataLoader(dataset, 3, collate_fn=collate, **options)))

    assert first(backwards)["y"].tolist() == [2, 1, 0]
    assert first(first_changed)["y"].tolist() == [-1, 1, 2]
    assert first(lambda samples: default_collate(samples[1:]))["y"].tolist() == [1, 2]
    assert [row["text"] for row in first(lambda samples: samples, num_workers=1)] == LINES[:3]


def test_a_file_that_shrinks_does_not_kill_a_worker(dataset, tmp_path):
    dataset[0]
    os.truncate(tmp_path / "x.npy", 0)
    with pytest.raises(rowdeal.InputChangedError):
        list(DataLoader(dataset, 10, num_workers=1, multiprocessing_context="fork"))


def test_tensors_stay_as_they_were_delivered(dataset):
    assert_whole(list(rowdeal.Loader(dataset, 5, tensors=True)))
    odd = rowdeal.Dataset({"big": np.arange(3, dtype=">i4"), "name": np.array(["a", "b", "c"])})
    (batch,) = rowdeal.Loader(odd, 3, shuffle=False, tensors=True)
    assert torch.equal(batch["big"], torch.arange(3, dtype=torch.int32))
    assert batch["name"].tolist() == ["a", "b", "c"]


RANK_SCRIPT = """
import json, sys, torch, torch.distributed as dist, rowdeal
folder, rank = sys.argv[1], int(sys.argv[2])
loader = rowdeal.Loader(rowdeal.open({"y": f"{folder}/y.npy"}), 17, seed=3, tensors=True)
dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
steps = []
for batch in loader:
    steps.append([None, None])
    dist.all_gather_object(steps[-1], batch["y"].tolist())
print(json.dumps(steps))
dist.destroy_process_group()
"""


def test_two_gloo_ranks_share_an_epoch(dataset, tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    # torch.distributed's own numbers come before the environment's.
    env = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "RANK": "5", "WORLD_SIZE": "9"}
    command = [sys.executable, "-c", RANK_SCRIPT, tmp_path]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=env) for rank in "01"]
    try:
        steps, same = (json.loads(rank.communicate(timeout=120)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert steps == same
    assert [list(map(len, step)) for step in steps] == [[17, 17], [17, 17], [18, 17]]
    rows = [row for step in steps for share in step for row in share]
    assert rows == list(rowdeal.Permutation(103, 3))


def test_outputs_that_carry_a_gradient_are_aggregated():
    outputs = [torch.tensor([[0.25, 0.75]], requires_grad=True) for _ in range(3)]
    assert rowdeal.sisa.vote(outputs).tolist() == [1]
    assert rowdeal.sisa.mean_probability(outputs).tolist() == [[0.25, 0.75]]
