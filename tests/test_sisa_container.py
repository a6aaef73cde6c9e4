import dataclasses
import hashlib
import pickle
import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal import sharded
from rowdeal.sisa import Container, estimate

pytestmark = pytest.mark.usefixtures("here")


def cells(box):
    """The rows of each slice on its own, by shard."""
    found = []
    for shard in range(box.shards):
        seen = [set(), *(set(box.rows(shard, at).tolist()) for at in range(box.slices))]
        assert all(seen[at] <= seen[at + 1] for at in range(box.slices))
        found.append([seen[at + 1] - seen[at] for at in range(box.slices)])
    return found


def places(box):
    """Each row's shard and slice. No row may have two."""
    dealt = cells(box)
    pairs = [(row, at) for at in np.ndindex(box.shards, box.slices) for row in dealt[at[0]][at[1]]]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def keys(box, config=None):
    return {at: box.key(*at, config) for at in np.ndindex(box.shards, box.slices)}


def served(box, *cell, **options):
    return [batch.tolist() for batch in box.batches(lambda rows: rows, *cell, **options)]


@pytest.mark.parametrize("shape", [(1, 1, 1), (12, 3, 4), (103, 4, 5), (599, 20, 10), (5001, 7, 3)])
def test_a_random_deal_is_even_and_holds_each_row_once(shape):
    box = Container.create("box", *shape)
    sizes = np.array([[len(cell) for cell in shard] for shard in cells(box)])
    assert sorted(places(box)) == list(range(shape[0]))
    assert np.ptp(sizes) <= 1
    assert np.ptp(sizes.sum(axis=1)) <= 1
    assert box.sizes().tolist() == sizes.tolist()


def test_the_seed_decides_the_deal():
    a, b, c = (Container.create(str(at), 1000, 2, 2, seed) for at, seed in enumerate([1, 1, 2**63]))
    assert cells(a) == cells(b) != cells(c) == cells(Container.open("2"))
    assert 450 < a.rows(0).mean() < 550


def test_a_contiguous_deal_leaves_the_remainder_to_the_last():
    box = Container.create("box", rows=11, shards=2, slices=2, contiguous=True)
    assert cells(box) == [[{0, 1}, {2, 3, 4}], [{5, 6, 7}, {8, 9, 10}]]


@pytest.mark.parametrize("spell", [np.asarray, lambda ids: [f"user{each}" for each in ids]])
def test_a_group_shares_a_slice_and_is_forgotten_whole(spell):
    people = np.random.default_rng(0).integers(0, 200, 2000) * 10**9
    groups = spell(people)
    Container.create("box", 2000, 4, 5, groups=groups)
    box = Container.open("box")
    place = places(box)
    assert len({(people[row], place[row]) for row in range(2000)}) == len(set(people))
    assert np.abs(box.sizes() - 100).max() < 20
    assert cells(box) == cells(Container.create("renamed", 2000, 4, 5, groups=-people))

    with pytest.raises(IndexError, match="nobody"):
        box.forget(groups=[groups[7], "nobody"])
    assert box.forget(groups=groups[7]).restarts == dict([place[7]])
    box.forget(groups=[groups[8], str(groups[9])])
    assert box.forgotten().tolist() == np.flatnonzero(np.isin(people, people[7:10])).tolist()
    assert not any(b"user" in path.read_bytes() for path in Path("box").iterdir())


@pytest.mark.parametrize("spell", [list, np.array])
def test_a_name_with_and_without_its_cr_is_one_group(spell):
    box = Container.create("box", 4, 2, groups=spell([b"ada\r", b"bob\r", b"eve\r", b"ada"]))
    box.forget(groups="ada")
    assert box.forgotten().tolist() == [0, 3]


def test_one_huge_group_leaves_no_shard_empty():
    box = Container.create("box", 100, 4, 2, groups=[0] * 97 + [1, 2, 3])
    assert sorted(box.sizes().sum(axis=1)) == [1, 1, 1, 97]


@pytest.mark.parametrize("groups", [None, np.arange(3000) // 3])
def test_likely_rows_go_to_small_shards_and_late_slices(groups):
    risk = np.exp(-np.arange(3000) / 300)
    box = Container.create("box", 3000, 5, 4, risk=risk, groups=groups)
    sizes = box.sizes().sum(axis=1)
    assert sorted(places(box)) == list(range(3000))
    assert places(box)[0] == (sizes.argmin(), 3)
    assert sizes.min() < sizes.max() / 3
    for shard in cells(box):
        means = [risk[list(cell)].mean() for cell in shard]
        assert means == sorted(means)
    assert estimate(3000, 5, 4, 3, risk=risk).cost < estimate(3000, 5, 4, 3).cost / 2


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"shards": 0}),
        (ValueError, {"slices": 6}),
        (TypeError, {"rows": 10.0}),
        (ValueError, {"seed": -1}),
        (ValueError, {"groups": [1, 2]}),
        (ValueError, {"groups": [1] * 10}),
        (TypeError, {"groups": np.arange(10) / 2}),
        (rowdeal.FormatError, {"groups": ["a"] * 9 + [None]}),
        (ValueError, {"risk": [np.nan] * 10}),
        (ValueError, {"risk": [-1] + [1] * 9}),
        (ValueError, {"risk": [1] * 10, "contiguous": True}),
    ],
)
def test_a_bad_deal_creates_nothing(error, options):
    with pytest.raises(error):
        Container.create("box", **{"rows": 10, "shards": 2, **options})
    assert not list(Path().iterdir())


def test_a_container_is_never_replaced():
    Container.create("box", 10, 2).forget(3)
    with pytest.raises(FileExistsError):
        Container.create("box", 10, 2)
    assert pickle.loads(pickle.dumps(Container.open("box"))).forgotten().tolist() == [3]
    with pytest.raises(FileNotFoundError, match="No container"):
        Container.open("elsewhere")


@pytest.mark.parametrize("options", [{}, {"contiguous": True}, {"risk": np.arange(23)}])
def test_every_row_changes_exactly_the_keys_that_cover_it(options):
    box = Container.create("box", 23, 2, 3, **options)
    for row, (shard, first) in places(box).items():
        before = keys(box)
        assert box.forget(row).restarts == {shard: first}
        after = keys(box)
        assert {at for at in after if after[at] != before[at]} == {
            (shard, at) for at in range(first, 3)
        }
        assert row not in box.rows(shard)
        assert keys(Container.open("box")) == after


def test_a_key_depends_on_the_slicing_and_not_on_the_container():
    def key(name, rows, shards, slices):
        return Container.create(name, rows, shards, slices, contiguous=True).key(0)

    assert key("a", 12, 1, 2) == key("b", 24, 2, 2) != key("c", 12, 1, 3)


def test_a_key_depends_on_the_configuration():
    box = Container.create("box", 10, 1)
    adam, sgd = (dataclasses.make_dataclass(name, ["rate"]) for name in ("Adam", "SGD"))
    configs = [None, 1, "1", {"a": 1}, {"a": 2}, [adam(1)], [sgd(1)], [sgd(2)], np.arange(2000)]
    assert len({box.key(0, 0, config) for config in configs}) == len(configs)
    assert box.key(0, 0, {"a": 1, "b": "c"}) == box.key(0, 0, {"b": Path("c"), "a": np.int8(1)})
    with pytest.raises(TypeError, match="object"):
        box.key(0, 0, {"model": object()})


def test_batches_hold_the_rows_once_in_an_order_for_each_epoch():
    box = Container.create("box", 600, 2, 3)
    box.forget(np.arange(0, 600, 5))
    rows = box.rows(1, 1).tolist()
    first, second = (served(box, 1, 1, batch_size=16, epoch=epoch) for epoch in (0, 1))
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == rows
    assert first != second
    assert {len(batch) for batch in first[:-1]} == {16}
    assert np.concatenate(served(box, 1, 1, batch_size=7, shuffle=False)).tolist() == rows

    box.forget([*cells(box)[1][2], *cells(box)[0][0]])
    assert served(box, 1, 1, batch_size=16) == first


def test_a_row_that_is_forgotten_during_an_epoch_is_not_served():
    box = Container.create("box", 40, 1)
    whole = served(box, 0, batch_size=10)
    batches = box.batches(rowdeal.Dataset({"x": np.arange(40) * 2}), 0, batch_size=10)
    assert next(batches).rows.tolist() == whole[0]
    Container.open("box").forget([*whole[1], whole[2][0]])
    assert [(batch["x"] // 2).tolist() for batch in batches] == [whole[2][1:], whole[3]]


def test_an_error_of_the_users_own_database_stays_as_it_is():
    box = Container.create("box", 10, 1)
    with closing(sqlite3.connect(":memory:")) as db, pytest.raises(sqlite3.OperationalError):
        next(box.batches(lambda _: db.execute("SELECT * FROM absent"), 0, batch_size=1))


def test_mistakes_are_named():
    box = Container.create("box", 10, 2, 2)
    with pytest.raises(IndexError, match="shard 2"):
        box.rows(2)
    with pytest.raises(IndexError, match="slice 2"):
        box.key(0, 2)
    with pytest.raises(ValueError, match="batch_size"):
        box.batches(list, 0, batch_size=0)
    with pytest.raises(TypeError, match="Dataset or a function"):
        box.batches(np.arange(10), 0, batch_size=1)


@pytest.mark.parametrize(("rows", "options"), [(10**12, {}), (10**6, {"risk": np.ones(10**6)})])
def test_opening_and_forgetting_load_no_index(rows, options):
    Container.create("box", rows, 20, 50, **options).forget(0)
    tracemalloc.start()
    try:
        plan = Container.open("box").forget(rows - 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(plan.restarts) == 1
    assert peak < 200_000


@pytest.mark.parametrize("rows", [60, 61])
def test_an_export_has_the_same_rows_and_requests(rows):
    box = Container.create("box", rows, 3, 2)
    box.forget([1, 2])
    other = box.fork("other")
    other.forget(3)
    box.to_sharded("containers/c")
    split = np.load("containers/c/splitfile.npy", allow_pickle=True)
    assert sorted(np.concatenate(list(split))) == list(range(rows))
    for each in (box, other):
        for shard in range(3):
            text = ":".join(map(str, each.rows(shard)))
            expected = hashlib.sha256(text.encode()).hexdigest()
            assert sharded.getShardHash("c", each.label, shard) == expected
    back = Container.from_sharded("back", "containers/c", slices=2)
    assert all(np.array_equal(back.rows(shard), box.rows(shard)) for shard in range(3))
    assert Container.open("back", "other").forgotten().tolist() == [1, 2, 3]


def test_an_import_is_sliced_as_upstream_and_keeps_every_request():
    Path("old").mkdir()
    np.save("old/splitfile.npy", np.array([[9, 1, 4, 0, 2], [3, 8, 7, 6, 11]]))
    np.save("old/requestfile:latest.npy", np.array([[3.0], [5.0]]))
    box = Container.from_sharded("box", "old", slices=2, rows=13)
    assert cells(box) == [[{9, 1}, {4, 0, 2}], [{8}, {7, 6, 11}]]
    assert box.forgotten().tolist() == [3, 5]
    assert box.forget(12).restarts == {}

    np.save("old/requestfile:latest.npy", np.array([[3], [12]]))
    with pytest.raises(rowdeal.FormatError, match="row 12"):
        Container.from_sharded("stray", "old")
    np.save("old/splitfile.npy", np.array([[0, 1], [1, 2]]))
    with pytest.raises(rowdeal.FormatError, match="row 1 more than once"):
        Container.from_sharded("twice", "old")
