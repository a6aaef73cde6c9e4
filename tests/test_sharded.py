import hashlib
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowdeal
from benches import sharded_peer
from rowdeal import _shard_files, sharded
from rowdeal._shard_rows import RowSet, hash_rows, sorted_batches

DATASET = "data/digits/datasetfile"
SPLIT, REQUESTS = Path("containers/c/splitfile.npy"), Path("containers/c/requestfile:0.npy")


@pytest.fixture(autouse=True)
def project(here, monkeypatch):
    SPLIT.parent.mkdir(parents=True)
    Path("data/digits").mkdir(parents=True)
    Path(DATASET).write_text(json.dumps({"dataloader": "loader", "nb_test": 10}))
    loader = "def load(rows, category='train'):\n    return category, rows\n"
    Path("data/digits/loader.py").write_text(loader)
    monkeypatch.syspath_prepend(here)
    yield
    for name in ("data", "data.digits", "data.digits.loader"):
        sys.modules.pop(name, None)


def ragged(lists):
    return np.fromiter(map(np.asarray, lists), object, len(lists))


def save(split, requests):
    np.save(SPLIT, split)
    np.save(REQUESTS, requests)


def save_pickle(path, pickled, shape=(2,)):
    with open(path, "wb") as file:
        header = {"descr": "|O", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(pickled)


def batches(module, *arguments, dataset=DATASET, **options):
    found = module.fetchShardBatch("c", 0, *arguments, dataset, **options)
    return [(rows.dtype, rows.tolist()) for _, rows in found]


def sha(rows):
    return hashlib.sha256(":".join(map(str, rows)).encode()).hexdigest()


def test_known_hash_in_a_fresh_container():
    save(np.arange(10).reshape(2, 5), np.array([[], []]))
    known = "f24872d44e575dbbcde180a90138e07551e8be33a4860e5d7648cc8949f58169"
    assert sharded.getShardHash("c", 0, 0) == known
    assert sharded.getShardHash("c", 0, 0, until=0) == sha([])
    assert sharded.sizeOfShard("c", 1) == sharded.realSizeOfShard("c", 0, -1) == 5


@pytest.mark.parametrize("seed", range(25))
def test_hashes_and_batches_equal_plain_numpy(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["<i8", "<i4", "<u4", "<u2"])
    rows = rng.choice(60_000, 600, replace=seed % 5 == 0).astype(dtype)
    split = np.split(rows, 3 if seed % 2 else np.sort(rng.integers(0, 600, 2)))
    requests = [
        rng.choice(rows, rng.integers(0, 900)).astype(rng.choice([dtype, "f8"])) for _ in split
    ]
    save(np.stack(split) if seed % 2 else ragged(split), ragged(requests))
    for shard, until in [(0, None), (1, int(rng.integers(0, 250))), (2, 10**6)]:
        assert sharded.getShardHash("c", 0, shard, until) == sharded_peer.getShardHash(
            "c", 0, shard, until
        )
        for size, offset in [(1, 0), (7, 3), (1000, 0)]:
            expected = batches(sharded_peer, shard, size, offset=offset, until=until)
            found = batches(sharded, shard, size, offset=offset, until=until)
            assert found == [batch for batch in expected if batch[1]]


NUMBERS = st.lists(
    st.integers(0, 2**63 - 1)
    | st.builds(lambda power, step: 10**power + step, st.integers(0, 18), st.integers(-1, 1))
)


@settings(derandomize=True, database=None, deadline=None)
@given(NUMBERS, NUMBERS)
def test_hash_of_numbers_of_any_length(rows, others):
    gone = rows[::3] + others
    found = hash_rows(np.array(rows, np.int64), RowSet(np.array(gone, np.int64)))
    assert found == sha(sorted(set(rows) - set(gone)))


def test_many_blocks():
    rows = np.random.default_rng(0).permutation(150_000)
    gone = {*range(40_000), *rows[::1000].tolist()}
    requested = RowSet(np.array(list(gone)))
    assert hash_rows(rows, requested) == sha(sorted(set(range(150_000)) - gone))
    for size in (100, 40_000):
        cut = [rows[at : at + size].tolist() for at in range(0, len(rows), size)]
        found = [batch.tolist() for batch in sorted_batches(rows, size, requested)]
        assert found == [sorted(set(batch) - gone) for batch in cut]


def test_an_emptied_batch_is_skipped():
    save([[5, 4, 3, 2, 1, 0]], [[3, 2, 0]])
    assert [rows for _, rows in batches(sharded, 0, 2)] == [[4, 5], [1]]


def test_repeated_and_foreign_requests_leave_the_real_size_right():
    save([[0, 1, 2], [3, 4, 5]], ragged([[1, 1, 4, 99, -1], [3.5, np.nan, 5.0]]))
    assert [sharded.realSizeOfShard("c", 0, shard) for shard in (0, 1)] == [2, 2]


def test_test_batches():
    found = [(kind, rows.tolist()) for kind, rows in sharded.fetchTestBatch(DATASET, 4)]
    assert found == [("test", [0, 1, 2, 3]), ("test", [4, 5, 6, 7]), ("test", [8, 9])]


@pytest.mark.parametrize("protocol", [2, 3, 4])
@pytest.mark.parametrize("package", [b"numpy.core.", b"numpy._core."])
def test_pickles_of_every_numpy(protocol, package):
    lists = np.fromiter([np.array([2, 0, 1], ">i4"), [np.int64(4), 3]], object)
    pickled = pickle.dumps(lists, protocol)
    if protocol < 4:  # later ones count the bytes of each name
        pickled = pickled.replace(b"numpy._core.", b"numpy.core.").replace(b"numpy.core.", package)
    save_pickle(SPLIT, pickled)
    np.save(REQUESTS, np.array([[0], [9]], object))
    assert [sharded.getShardHash("c", 0, shard) for shard in (0, 1)] == [sha([1, 2]), sha([3, 4])]


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_pickle_runs_no_code():
    np.save(SPLIT, np.array([MakesFolder(), MakesFolder()]))
    with pytest.raises(rowdeal.FormatError, match=r"splitfile.*mkdir"):
        sharded.sizeOfShard("c", 0)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "split",
    [
        [1, 2],
        [[0.0], [1.0]],
        [["0"], ["1"]],
        [[-1], [0]],
        ragged([["a"], [1, 2]]),
        5,
        [[[0]], [[1]]],
    ],
)
def test_a_split_of_other_things_is_refused(split):
    np.save(SPLIT, split)
    with pytest.raises(rowdeal.FormatError, match="splitfile"):
        sharded.sizeOfShard("c", 0)


@pytest.mark.parametrize("split", [np.arange(6).reshape(2, 3), ragged([[0], [1, 2]])])
def test_a_file_cut_short_is_refused(split):
    np.save(SPLIT, split)
    whole = SPLIT.read_bytes()
    for size in range(0, len(whole), 7):
        SPLIT.write_bytes(whole[:size])
        with pytest.raises(rowdeal.FormatError):
            sharded.sizeOfShard("c", 0)


@pytest.mark.parametrize("is_cached", [False, True])
def test_another_process_changes_the_requests(monkeypatch, is_cached):
    monkeypatch.setattr(_shard_files, "_SETTLED_SECONDS", -1 if is_cached else 2)
    save([[0, 1, 2]], [[0]])
    assert sharded.getShardHash("c", 0, 0) == sha([1, 2])
    change = f"import numpy; numpy.save({str(REQUESTS)!r}, [[1]])"
    subprocess.run([sys.executable, "-c", change], check=True)
    assert sharded.getShardHash("c", 0, 0) == sha([0, 2])


def test_changes_within_one_tick_of_the_clock_count():
    save([np.arange(50)], [[0]])
    for row in range(50):
        np.save(REQUESTS, [[row]])
        assert sharded.getShardHash("c", 0, 0) == sha(each for each in range(50) if each != row)


def test_the_loader_is_the_module_that_users_import():
    save([[0, 1]], [[]])
    from data.digits import loader

    loader.load = lambda rows: ("patched", rows + 1)
    assert batches(sharded, 0, 2)[0][1] == [1, 2]


def test_a_loader_is_found_by_any_path():
    save([[0, 1]], [[]])
    Path("data").rename("json")  # the name of an installed package
    for path in ("json/digits/datasetfile", "./json/digits/datasetfile"):
        for dataset in (path, Path(path).absolute()):
            assert batches(sharded, 0, 2, dataset=dataset)[0][1] == [0, 1]


def test_mistakes_are_named():
    save([[0], [1]], [[0]])
    with pytest.raises(rowdeal.FormatError, match="has 1 shards"):
        sharded.getShardHash("c", 0, 0)
    with pytest.raises(FileNotFoundError, match="requestfile:typo"):
        sharded.getShardHash("c", "typo", 0)
    with pytest.raises(IndexError, match="shard 2"):
        sharded.sizeOfShard("c", 2)
    with pytest.raises(ValueError, match="batch_size"):
        batches(sharded, 0, 0)
    Path("data/digits/loader.py").write_text("import absent_package")
    with pytest.raises(ModuleNotFoundError, match="absent_package"):
        next(sharded.fetchTestBatch(DATASET, 1))
    Path(DATASET).write_text("{}")
    with pytest.raises(rowdeal.FormatError, match="nb_test"):
        next(sharded.fetchTestBatch(DATASET, 1))
