import hashlib
import json
import os

import numpy as np
import pytest

import rowdeal
from rowdeal import splits
from tests.partitions import CIFAR_TEST, CIFAR_TRAIN, table

MADE = {
    "clients": lambda: splits.dirichlet(CIFAR_TEST, 30, 0.01, min_size=0),
    "holdout": lambda: splits.stratified(CIFAR_TEST, valid=0),
    "sample": lambda: splits.user(CIFAR_TEST),
    "market": lambda: splits.market(CIFAR_TRAIN, CIFAR_TEST, uploaders=2, users=0),
    "named": lambda: {"é/..": np.arange(3), 7: splits.iid(9, 2)},
    "rows": lambda: np.arange(5),
}


def plain(split):
    if isinstance(split, np.ndarray):
        return split.dtype, split.tolist()
    items = split.items() if isinstance(split, dict) else enumerate(split)
    return type(split), [(key, plain(part)) for key, part in items]


def write(path, **changes):
    """Version 1, as the manual describes it."""
    digest = hashlib.sha256(bytes([1, 0, 1])).hexdigest()[:16]
    record = {
        "version": 1,
        "layout": {"names": ["a"], "parts": [[{"type": "Sample", "parts": [0, 1]}]]},
        "labels": f"3 rows in 2 classes ({digest})",
    }
    arrays = {"rows": np.array([2, 0, 1, 1, 0]), "bounds": np.array([0, 3, 5])}
    arrays = {name: changes.pop(name, array) for name, array in arrays.items()}
    np.savez(path, record=json.dumps(record | changes).encode(), **arrays)


@pytest.mark.parametrize("name", MADE)
def test_a_split_comes_back_as_it_was(name, tmp_path):
    split = MADE[name]()
    splits.save(tmp_path / "new" / "split", split)
    assert os.listdir(tmp_path / "new") == ["split"]
    assert plain(splits.load(tmp_path / "new" / "split")) == plain(split)


def test_version_1_loads_and_is_written_alike(tmp_path):
    write(tmp_path / "old.npz")
    split = splits.load(tmp_path / "old.npz", labels=["y", "x", "y"])
    assert plain(split) == plain({"a": [splits.Sample(np.array([2, 0, 1]), np.array([1, 0]))]})
    splits.save(tmp_path / "new.npz", split, labels=[9, 4, 9])
    with np.load(tmp_path / "old.npz") as old, np.load(tmp_path / "new.npz") as new:
        assert {k: v.tolist() for k, v in old.items()} == {k: v.tolist() for k, v in new.items()}


def test_other_labels_are_noticed(tmp_path):
    write(tmp_path / "a.npz")
    with pytest.raises(rowdeal.AlignmentError, match="made for other labels"):
        splits.load(tmp_path / "a.npz", labels=[1, 1, 0])
    write(tmp_path / "a.npz", labels=None)
    with pytest.raises(ValueError, match="saved without labels"):
        splits.load(tmp_path / "a.npz", labels=[1, 0, 1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2, and this rowdeal reads up to 1"),
        ({"layout": 2}, "damaged"),
        ({"layout": {"type": "eval", "parts": []}}, "damaged"),
        ({"bounds": np.array([0, 3, 9])}, "damaged"),
        ({"bounds": np.array([0, 6, 5])}, "damaged"),
        ({"rows": np.array([0, 1, 2, 3, -4])}, "damaged"),
        ({"rows": np.array([0, 1, 2, 3, 4], object)}, "allow_pickle=False"),
    ],
)
def test_files_that_are_refused(changes, message, tmp_path):
    write(tmp_path / "a.npz", **changes)
    with pytest.raises(rowdeal.FormatError, match=message):
        splits.load(tmp_path / "a.npz")


def test_a_cut_or_changed_file_is_refused(tmp_path):
    splits.save(path := tmp_path / "a.npz", splits.iid(1000, 3))
    data = path.read_bytes()
    for damaged in b"", data[:-30], data[:4000] + b"\7" * 8 + data[4008:]:
        path.write_bytes(damaged)
        with pytest.raises(rowdeal.FormatError, match="damaged"):
            splits.load(path)


def test_a_file_is_replaced_only_on_request_and_by_a_whole_split(tmp_path):
    splits.save(path := tmp_path / "a.npz", [1, 2])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        splits.save(path, [3])
    with pytest.raises(TypeError, match="integer"):
        splits.save(path, [0.5], overwrite=True)
    assert splits.load(path).tolist() == [1, 2]
    splits.save(path, [3], overwrite=True)
    assert splits.load(path).tolist() == [3]


def test_class_counts():
    parts = splits.dirichlet(CIFAR_TEST, 20, 0.1)
    assert np.array_equal(splits.class_counts(CIFAR_TEST, parts).counts, table(CIFAR_TEST, parts))
    sample = splits.user(CIFAR_TEST)
    for split in sample, sample.rows, [sample]:
        counts = splits.class_counts(CIFAR_TEST, split).counts
        assert np.array_equal(counts, table(CIFAR_TEST, [sample.rows]))
    made = splits.market(CIFAR_TRAIN, CIFAR_TEST, uploaders=1, users=1)
    for split in made, made.uploaders, made.uploaders[0]:
        with pytest.raises(TypeError, match="two sets of labels"):
            splits.class_counts(CIFAR_TRAIN, split)


def test_the_printed_table():
    labels = [b"cat"] * 2000 + [b"ox"] * 10
    assert str(splits.class_counts(labels, splits.stratified(labels))).splitlines() == [
        "         cat  ox  total",
        "train  1,600   8  1,608",
        "valid    200   1    201",
        " test    200   1    201",
    ]
