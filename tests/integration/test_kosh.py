"""The transformers in a real Kosh store."""

import h5py
import kosh
import numpy as np
import pytest

import rowdeal.cache
import rowdeal.kosh
from rowdeal.kosh import ArrayCache, Delta, Shuffle, Take
from tests.test_transforms import assert_same, padded_diff, sample, shuffled

X = sample((2000, 6), "i8") + 2**60


@pytest.fixture
def store(here):
    store = kosh.connect("store.sql", delete_all_contents=True)
    yield store
    store.close()


def dataset_of(store, name, array):
    np.save(name, array)
    dataset = store.create(name=name)
    dataset.associate(name, mime_type="npy")
    return dataset


def test_each_is_a_kosh_transformer(store):
    dataset = dataset_of(store, "x.npy", X)
    for transformer, expected in [
        (Take(indices=[5, -1], axis=1), X[:, [5, -1]]),
        (Shuffle(random_state=3), shuffled(X, 3)),
        (Delta(axis=-1, pad="end", pad_value=7), padded_diff(X, -1, "end", 7)),
        (ArrayCache(cache=True, cache_dir="cache"), X),
    ]:
        assert isinstance(transformer, kosh.KoshTransformer)
        assert_same(dataset.get("ndarray", transformers=[transformer]), expected)


def test_lists_chains_and_kosh_s_own_transformers(store):
    dataset = dataset_of(store, "x.npy", X)
    double = kosh.numpy_transformer(lambda array: 2 * array)
    take, delta = Take(indices=[9, 1, 4]), Delta()
    wrapped = rowdeal.kosh.Transformer(take.wrapped | delta.wrapped)
    for steps in ([take, double, delta], [take | delta, double], [double, wrapped]):
        result = dataset.get("ndarray", format="numpy", transformers=steps)
        assert_same(result, 2 * np.diff(X[[9, 1, 4]], axis=0))


def test_an_hdf5_feature(store):
    with h5py.File("x.h5", "w") as file:
        file["pressure"] = X
    dataset = store.create()
    dataset.associate("x.h5", mime_type="hdf5")
    assert_same(dataset.get("pressure", transformers=[Shuffle(1, 2)]), shuffled(X, 2, 1))


def test_slicing_a_graph_slices_the_result(store):
    steps = [Shuffle(random_state=1), Delta()]
    graph = dataset_of(store, "x.npy", X).get_execution_graph("ndarray", transformers=steps)
    expected = np.diff(shuffled(X, 1), axis=0)
    for key in (slice(None), slice(3, 9), 4, (slice(2), 1)):
        assert_same(graph[key], expected[key])


def test_features_with_one_repr_have_an_entry_each(store):
    other = X.copy()
    other[1000] = 0
    assert repr(other) == repr(X)
    datasets = dataset_of(store, "a.npy", X), dataset_of(store, "b.npy", other)
    take = Take(indices=[1000], cache=True, cache_dir="cache")
    for dataset, array in 2 * list(zip(datasets, (X, other), strict=True)):
        assert_same(dataset.get("ndarray", transformers=[take]), array[[1000]])
    assert len(rowdeal.cache.entries("cache")) == 2


def test_save_and_load(here):
    cache = ArrayCache(cache_dir="cache")
    cache.save("pair", X, X[0])
    assert [each.shape for each in cache.load("pair")] == [X.shape, (6,)]
