import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowdeal
from rowdeal import splits
from rowdeal.splits import ShortageError
from tests.frequencies import assert_follows
from tests.partitions import CIFAR_TEST, CIFAR_TRAIN, any_labels, assert_partition, seeds, table

SPLITS = {
    "iid": lambda y, seed: splits.iid(y, 5, seed=seed),
    "by_sizes": lambda y, seed: splits.by_sizes(y, [0.3, 0.7], seed=seed),
    "skewed_sizes": lambda y, seed: splits.skewed_sizes(y, 5, seed=seed),
    "dirichlet": lambda y, seed: splits.dirichlet(y, 50, 0.05, seed=seed),
    "classes_per_client": lambda y, seed: splits.classes_per_client(y, 20, 2, seed=seed),
    "shards": lambda y, seed: splits.shards(y, 20, seed=seed),
    "by_group": lambda y, seed: splits.by_group(y, 5, seed=seed),
    "stratified": lambda y, seed: splits.stratified(y, seed=seed),
    "grouped": lambda y, seed: splits.grouped(y, seed=seed),
    "by_class_weights": lambda y, seed: splits.by_class_weights(y, 50, [1] * 10, seed=seed),
    "uploader": lambda y, seed: splits.uploader(y, train_size=50, valid_size=9, seed=seed),
    "user": lambda y, seed: splits.user(y, seed=seed),
    "market": lambda y, seed: splits.market(y, y[::-1], uploaders=0, users=1, seed=seed).users[0],
}


@pytest.mark.parametrize("name", SPLITS)
def test_a_seed_fixes_a_split_however_the_classes_are_spelt(name):
    def made(labels, seed):
        return [part.tolist() for part in SPLITS[name](labels, seed)]

    before = random.getstate(), pickle.dumps(np.random.get_state())
    first = made(CIFAR_TEST, 1)
    for labels in CIFAR_TEST * 10**12 - 5, [f"class {y}" for y in CIFAR_TEST], CIFAR_TEST[:, None]:
        assert made(labels, 1) == first
    assert first != made(CIFAR_TEST, 2)
    assert any(made(CIFAR_TEST, None) != made(CIFAR_TEST, None) for _ in range(5))
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))


@given(any_labels(min_size=9), st.integers(1, 9), seeds)
def test_iid_sizes_differ_by_one_at_most(labels, clients, seed):
    parts = splits.iid(labels, clients, seed=seed)
    assert_partition(parts, len(labels), clients)
    assert np.ptp([len(part) for part in parts]) <= 1


def test_iid_clients_of_sorted_labels_look_alike():
    labels = np.sort(CIFAR_TRAIN)
    for part in splits.iid(len(labels), 10, seed=0):
        assert_follows(labels[part], np.ones(10))


@pytest.mark.parametrize(
    ("sizes", "expected"), [([7, 0, 93], [7, 0, 93]), ([1 / 3] * 3, [34, 33, 33]), ([1.0], [100])]
)
def test_given_sizes(sizes, expected):
    parts = splits.by_sizes(100, sizes)
    assert_partition(parts, 100, len(sizes))
    assert [len(part) for part in parts] == expected


@pytest.mark.parametrize(
    ("skew", "min_size", "expected"),
    [
        ("linear", 1, [30, 60, 90, 120]),
        ("square", 1, [10, 40, 90, 160]),
        ("exponential", 1, [10, 26, 71, 193]),
        (-1, 1, [144, 72, 48, 36]),
        ("square", 50, [50, 50, 72, 128]),
    ],
)
def test_skewed_sizes(skew, min_size, expected):
    parts = splits.skewed_sizes(300, 4, skew, min_size=min_size)
    assert_partition(parts, 300, 4)
    assert [len(part) for part in parts] == expected


def test_exponential_sizes_of_many_clients_leave_none_empty():
    parts = splits.skewed_sizes(5000, 2000, "exponential")
    assert_partition(parts, 5000, 2000)
    assert min(map(len, parts)) == 1


@given(any_labels(), st.integers(1, 30), st.integers(1, 6), seeds)
def test_each_client_has_exactly_so_many_classes_whenever_possible(labels, clients, classes, seed):
    (sizes,) = table(labels, [slice(None)])
    if not len(sizes) <= clients * classes <= np.minimum(sizes, clients).sum():
        with pytest.raises(ValueError, match=r"hold only|places"):
            splits.classes_per_client(labels, clients, classes, seed=seed)
        return
    parts = splits.classes_per_client(labels, clients, classes, seed=seed)
    assert_partition(parts, len(labels), clients)
    counts = table(labels, parts)
    assert ((counts > 0).sum(axis=1) == classes).all()
    assert all(np.ptp(column[column > 0]) <= 1 for column in counts.T)


def test_any_two_classes_are_as_likely_to_share_a_client():
    parts = splits.classes_per_client(CIFAR_TRAIN, 2500, 2, seed=0)
    assert {len(part) for part in parts} == {20}
    pairs = np.array([np.unique(CIFAR_TRAIN[part]) for part in parts])
    assert_follows(pairs @ [10, 1], np.triu(np.ones((10, 10)), 1))


@given(any_labels(min_size=24), st.integers(1, 8), st.integers(1, 3), seeds)
def test_shards_are_equal(labels, clients, each, seed):
    parts = splits.shards(labels, clients, each, seed=seed)
    assert_partition(parts, len(labels), clients)
    least = len(labels) // (clients * each) * each
    assert all(least <= len(part) <= least + each for part in parts)


def test_shards_are_cut_from_the_sorted_labels():
    counts = table(CIFAR_TRAIN, splits.shards(CIFAR_TRAIN, 100, seed=0))
    assert set(counts.flat) == {0, 250, 500}
    counts = table(CIFAR_TRAIN, splits.shards(CIFAR_TRAIN, 4, 1, seed=0))
    expected = np.bincount(np.arange(50_000) // 12_500 * 10 + np.sort(CIFAR_TRAIN)).reshape(4, 10)
    assert sorted(counts.tolist()) == sorted(expected.tolist())


@given(any_labels(), st.data(), seeds)
def test_groups_stay_whole(ids, data, seed):
    names = sorted(set(ids))
    expected = [[row for row, each in enumerate(ids) if each == name] for name in names]
    assert [part.tolist() for part in splits.by_group(ids)] == expected
    clients = data.draw(st.integers(1, len(names)))
    parts = splits.by_group(ids, clients, seed=seed)
    assert_partition(parts, len(ids), clients)
    holds = table(ids, parts) > 0
    assert (holds.sum(axis=0) == 1).all()
    assert np.ptp(holds.sum(axis=1)) <= 1


@given(any_labels(min_size=3), st.data(), seeds)
def test_stratified_parts_have_exact_sizes_and_the_classes_in_proportion(labels, data, seed):
    n = len(labels)
    valid, test = (data.draw(st.integers(0, (n - 1) // 2)) for _ in range(2))
    parts = splits.stratified(labels, valid=valid, test=test, seed=seed)
    assert_partition(parts, n, 3)
    assert (len(parts.valid), len(parts.test)) == (valid, test)
    counts = table(labels, parts)
    assert (abs(counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n) < 2).all()


def test_stratified_fractions_and_random_rows():
    counts = table(CIFAR_TRAIN, splits.stratified(CIFAR_TRAIN, test=0.2))
    assert counts.T.tolist() == [[3500, 500, 1000]] * 10
    labels = np.array([0] * 9 + [1] * 3)
    firsts = [splits.stratified(labels, valid=2, test=3, seed=s).test[0] for s in range(1500)]
    assert_follows(firsts, np.ones(12))


@given(any_labels().filter(lambda ids: len(set(ids)) > 2), seeds)
def test_no_group_is_in_two_parts_and_no_part_is_empty(ids, seed):
    parts = splits.grouped(ids, seed=seed)
    assert_partition(parts, len(ids), 3)
    assert ((table(ids, parts) > 0).sum(axis=0) == 1).all()
    assert all(map(len, parts))


def test_grouped_sizes_come_close():
    ids = np.repeat(np.arange(500), np.random.default_rng(0).integers(1, 80, 500))
    parts = splits.grouped(ids, valid=0, test=4000, seed=0)
    assert len(parts.valid) == 0
    assert abs(len(parts.test) - 4000) <= 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: splits.iid(3, 4), ShortageError, "take 4, but there are 3"),
        (lambda: splits.iid(3, 0), ValueError, "clients must be at least 1"),
        (lambda: splits.iid("abc", 1), TypeError, "not str"),
        (lambda: splits.iid(3, 1, seed=-1), ValueError, "seed"),
        (lambda: splits.by_sizes(9, [4, 4]), rowdeal.AlignmentError, "8 rows, but there are 9"),
        (lambda: splits.by_sizes(9, [0.5, 0.4]), ValueError, "add up to 1, not 0.9"),
        (lambda: splits.skewed_sizes(9, 2, "cubic"), ValueError, "skew must be"),
        (lambda: splits.skewed_sizes(9, 2, np.nan), ValueError, "skew must be"),
        (lambda: splits.shards([0, 1, 1], 2), ShortageError, "take 4, but there are 3"),
        (lambda: splits.shards([0, None], 1), rowdeal.FormatError, "no value in row 1"),
        (lambda: splits.by_group([0, 1, 1], 3), ShortageError, "but there are 2"),
        (lambda: splits.stratified([0, 1], valid=1, test=1), ShortageError, "none to train on"),
        (lambda: splits.stratified([0] * 9, test=1.0), ValueError, "fraction below 1"),
        (lambda: splits.grouped([0, 1] * 9), ShortageError, "3 parts need a group each"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_split_of_files_feeds_subset_the_loader_and_take(tmp_path):
    lines = [f"class {row % 4}".encode() for row in range(100)]
    (tmp_path / "y.txt").write_bytes(b"\n".join(lines))
    dataset = rowdeal.open({"y": tmp_path / "y.txt"})
    rows, _ = splits.classes_per_client(dataset[:]["y"], 2, 2, seed=0)
    expected = [lines[row] for row in rows]
    assert len(set(expected)) == 2
    (batch,) = rowdeal.Loader(dataset.subset(rows), 50)
    assert sorted(batch["y"]) == sorted(expected)
    rowdeal.take(tmp_path / "y.txt", tmp_path / "out.txt", rows=rows)
    assert (tmp_path / "out.txt").read_bytes().splitlines() == expected
