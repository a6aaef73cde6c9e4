"""Parquet columns, wherever a dataset is used for training."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import rowdeal
from rowdeal import splits
from rowdeal.sampling import AdaptiveLoader

VECTORS = np.arange(24, dtype=np.float32).reshape(6, 4)
IDS = 2**60 + np.arange(6)
LISTS = {
    "name": list("abcabc"),
    "tokens": [[7] * row for row in range(6)],
    "age": [None, 1, 2, 3, 4, None],
}
TABLE = pa.table(
    {
        "id": IDS,
        "score": np.full(6, np.nan, np.float32),
        "vector": pa.FixedSizeListArray.from_arrays(VECTORS.reshape(-1), 4),
        **LISTS,
    }
)


@pytest.fixture
def dataset(tmp_path):
    pq.write_table(TABLE, tmp_path / "table.parquet")
    pq.write_table(pa.table({"label": np.arange(6, dtype=np.int8) % 3}), tmp_path / "y.parquet")
    return rowdeal.open({"t": tmp_path / "table.parquet", "y": tmp_path / "y.parquet"})


@pytest.mark.parametrize(
    "loader",
    [
        lambda dataset: rowdeal.Loader(dataset, 3, shuffle=False, tensors=True),
        lambda dataset: DataLoader(dataset, 3),
        lambda dataset: DataLoader(dataset, 3, num_workers=1),
    ],
)
def test_fields_become_tensors_of_their_own_type_or_lists(dataset, loader):
    _, last = loader(dataset)
    assert {name: last["t"].pop(name) for name in LISTS} == {n: v[3:] for n, v in LISTS.items()}
    numbers = {"id": IDS[3:], "score": np.full(3, np.nan, np.float32), "vector": VECTORS[3:]}
    torch.testing.assert_close(
        last["t"], {name: torch.tensor(own) for name, own in numbers.items()}, equal_nan=True
    )


def test_a_collate_fn_gets_dicts_that_it_may_change(dataset):
    def first_changed(samples):
        samples[0]["y"]["label"] = -1
        return default_collate(samples)

    batch = next(iter(DataLoader(dataset.select("y"), 3, collate_fn=first_changed)))
    assert batch["y"]["label"].tolist() == [-1, 1, 2]
    rows = next(iter(DataLoader(dataset, 6, collate_fn=list)))
    assert [row["t"]["tokens"] for row in rows] == LISTS["tokens"]


def test_cached_takes_fields_and_refuses_a_table(dataset):
    result = splits.cached(dataset, lambda b: {n: b["t"][n] for n in ("id", "vector", "name")})[:]
    np.testing.assert_array_equal(result["id"], IDS, strict=True)
    np.testing.assert_array_equal(result["vector"], VECTORS, strict=True)
    assert result["name"] == LISTS["name"]
    with pytest.raises(TypeError, match="column 't' is a table"):
        splits.cached(dataset, {"t": lambda table: table.select(["id", "score"])})


def test_labels_are_one_field(dataset):
    data, labels, rows = AdaptiveLoader(dataset, "y").load_batch(9, one_hot=False)
    assert data["id"].to_pylist() == IDS[rows].tolist()
    np.testing.assert_array_equal(labels, rows.astype(np.int8) % 3, strict=True)
    with pytest.raises(ValueError, match=r"one field, not a table of \['id'"):
        AdaptiveLoader(dataset, "t")
    assert [own.tolist() for own in splits.by_group(TABLE["name"])] == [[0, 3], [1, 4], [2, 5]]
