"""Which data a container accepts, its erased copies, and what the audit finds of them."""

import json
import os
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import rowdeal
from rowdeal.sisa import Container, DatasetError
from tests.support import (
    SPILLING,
    numbered_lines,
    read,
    read_lines,
    shrink,
    snapshot,
    write,
)

ROWS = 3000
GONE = [0, 1, 777, 1500, ROWS - 1]
LINES = numbered_lines(ROWS)
MATRIX = np.arange(1, ROWS * 4 + 1, dtype=np.float32).reshape(ROWS, 4)


@pytest.fixture
def box(here, monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_DIR", str(here / "cache"))
    return Container.create("box", ROWS, 3, 2)


@pytest.fixture
def data(here):
    write("data/text.en.gz", LINES)
    write("data/x.npy", MATRIX)
    return "data"


def use(box, data):
    return next(box.batches(data, 0, batch_size=1))


def blanked(rows, blank):
    return [blank if number in GONE else row for number, row in enumerate(rows)]


def test_the_same_rows_are_accepted_in_any_form(box, data):
    use(box, rowdeal.open(data))
    write("parts/text.00.zst", LINES[:100])
    write("parts/text.01.zst", LINES[100:])
    write("fortran.npy", np.asfortranarray(MATRIX))
    box = Container.open("box")
    for same in (
        rowdeal.Dataset({"a": MATRIX, "b": [line.decode() for line in LINES]}),
        rowdeal.open("parts"),
        rowdeal.open("fortran.npy"),
        rowdeal.open(data).subset(np.arange(ROWS)),
        rowdeal.Dataset({"a": MATRIX, "b": LINES, "more": np.arange(ROWS)}),
    ):
        assert use(box, same).rows in box.rows(0)


def test_other_data_is_refused_however_little_it_differs(box, data):
    dataset = rowdeal.open(data)
    use(box, dataset)
    rowdeal.shuffle(data, "shuffled", seed=1)
    swapped = np.arange(ROWS)
    swapped[[123, 124]] = 124, 123
    for other in (
        rowdeal.open("shuffled"),
        dataset.shuffled(1),
        dataset.subset(swapped),
        dataset.subset(slice(1, None)),
        rowdeal.Dataset({"a": MATRIX[swapped], "b": LINES}),
    ):
        with pytest.raises(DatasetError):
            use(Container.open("box"), other)
    write("data/x.npy", MATRIX[swapped])
    with pytest.raises(DatasetError, match="vouch"):
        use(box, rowdeal.open(data))
    box.accept(data, vouch=True)
    use(box, rowdeal.open(data))


def test_an_array_that_is_shuffled_in_place_is_refused(box):
    array = MATRIX.copy()
    dataset = rowdeal.Dataset({"x": array})
    use(box, dataset)
    np.random.default_rng(0).shuffle(array)
    with pytest.raises(DatasetError):
        use(box, dataset)


@pytest.mark.parametrize("options", [{}, {"memory": SPILLING, "shards": 3}])
def test_erase_blanks_the_forgotten_rows_and_no_others(box, data, monkeypatch, options):
    if options:
        shrink(monkeypatch)
    box.forget(GONE)
    before = snapshot(data)
    result = box.erase(data, "erased", **options)
    assert snapshot(data) == before
    assert read_lines(*(f for f in result.files if "text" in f)) == blanked(LINES, b"")
    matrix = np.concatenate([np.load(file) for file in result.files if file.endswith(".npy")])
    assert matrix.tolist() == blanked(MATRIX.tolist(), [0] * 4)
    rowdeal.verify("erased")
    use(Container.open("box"), rowdeal.open("erased"))

    box.forget(2)
    box.erase("erased", "again")
    assert rowdeal.open("again")[:4]["text.en.gz"] == [b"", b"", b"", LINES[3]]
    use(box, rowdeal.open("again"))


@pytest.mark.parametrize(
    ("name", "top", "row", "blank", "options"),
    [
        ("a.jsonl", b"", b'{"id": %d}\n', b"{}\n", {}),
        ("a.jsonl.zst", b"", b"[%d]\n", b"{}\n", {}),
        ("a.csv", b'id,"a,b",c\n', b'%d,"two\nlines",x\n', b",,\n", {}),
        ("a.csv", b"id;name\r\n", b"%d;x\r\n", b";\r\n", {}),
        ("a.csv", b"id\n", b"%d\n", b'""\n', {}),
        ("a.csv", b"", b'%d,"x\ny",z\n', b",,\n", {"header": False}),
        ("a.tsv", b"id\tname\n", b"%d\tx\n", b"\t\n", {"header": True}),
        ("a.txt", b"", b"%d\n\0", b"\0", {"zero_terminated": True}),
        ("a.bin.gz", b"", b"%08d", bytes(8), {"dim": 2}),
        ("a.fvecs", b"", b"\2\0\0\0%08d", b"\2\0\0\0" + bytes(8), {}),
    ],
)
def test_a_blank_row_is_still_a_row_of_its_format(box, name, top, row, blank, options):
    rows = [row % number for number in range(ROWS)]
    write(name, top + b"".join(rows))
    box.forget(GONE)
    box.erase(name, f"erased-{name}", **options)
    assert read(f"erased-{name}") == top + b"".join(blanked(rows, blank))
    use(box, rowdeal.open(f"erased-{name}", **options))
    if name == "a.csv":
        assert len(pd.read_csv("erased-a.csv", header=0 if top else None)) == ROWS


def test_a_last_line_without_its_end_and_no_requests(box):
    write("a.txt", b"\n".join(LINES))
    box.erase("a.txt", "same.txt")
    assert read_lines("same.txt") == LINES
    box.forget(GONE)
    box.erase("a.txt", "erased.txt")
    assert read_lines("erased.txt") == blanked(LINES, b"")


def test_erase_refuses_and_writes_nothing(box, data):
    box.accept(data)
    box.forget(GONE)
    rowdeal.shuffle(data, "shuffled", seed=1)
    write("short.txt", LINES[:5])
    dataset, before = rowdeal.open(data), sorted(os.listdir())
    for error, src, out in [
        (DatasetError, "shuffled", "out"),
        (DatasetError, "short.txt", "out"),
        (rowdeal.LayoutError, data, data),
        (TypeError, dataset, "out"),
        (ValueError, data, "-"),
    ]:
        with pytest.raises(error):
            box.erase(src, out, overwrite=True)
    assert sorted(os.listdir()) == before


def test_a_label_that_still_needs_a_blanked_row_refuses_the_copy(box, data):
    scenario = box.fork("scenario")
    scenario.forget(7)
    scenario.erase(data, "erased")
    with pytest.raises(DatasetError, match="row 7 is blanked"):
        use(box, rowdeal.open("erased"))


def test_the_audit_follows_the_data_and_its_cached_copies(box, data):
    use(box, rowdeal.open(data))
    rowdeal.open(write("unrelated.txt.gz", LINES[:5]))
    box.forget(5)
    (finding,) = box.audit().findings
    assert finding.data == tuple(map(os.path.abspath, ["data/text.en.gz", "data/x.npy"]))
    (entry,) = finding.cached
    assert any(LINES[5] + b"\n" in path.read_bytes() for path in Path(entry).iterdir())
    assert not finding.is_clean
    assert box.audit().not_examined[0].startswith("1 item in the cache")

    box.erase(data, "erased")
    use(box, rowdeal.open("erased"))
    for path in finding.data:
        os.unlink(path)
    box.forget(6)
    first, second = box.audit().findings
    assert (first.is_clean, first.data, os.path.exists(entry)) == (True, (), False)
    assert (len(second.cached), len(second.data)) == (1, 2)

    write("erased/x.npy", MATRIX)
    assert "x.npy, which has changed" in box.audit().not_examined[0]


def test_a_column_beside_an_erased_copy_is_not_taken_for_erased(box, data):
    box.forget(5)
    box.erase("data/x.npy", "erased.npy")
    use(box, rowdeal.open({"x": "erased.npy", "text": "data/text.en.gz"}))
    (finding,) = box.audit().findings
    assert os.path.abspath("data/text.en.gz") in finding.data
    assert finding.cached


def test_the_audit_finds_a_cached_transform(box, data):
    box.accept(data)
    rowdeal.transforms.Shuffle(random_state=1, cache=True)("data/x.npy")
    box.forget(5)
    (entry,) = rowdeal.cache.entries()
    assert box.audit().findings[0].cached == (os.fspath(entry.path),)
    rowdeal.cache.clear()
    assert box.audit().is_clean


def test_the_audit_examines_the_cache_that_training_used(box, data):
    use(box, rowdeal.open(data, cache_dir="elsewhere"))
    box.forget(5)
    (entry,) = rowdeal.cache.entries("elsewhere")
    for cache_dir in (None, "elsewhere", "data"):
        assert Container.open("box").audit(cache_dir).findings[0].cached == (str(entry.path),)
    with pytest.raises(FileNotFoundError):
        box.audit("elsewere")
    rowdeal.cache.clear("elsewhere")
    assert box.audit().is_clean


def test_the_audit_names_the_caches_of_other_users_and_machines(box, here):
    places = [["far", str(rowdeal.cache.folder())], [os.uname().nodename, f"{here}/rowdeal-77-v1"]]
    with closing(sqlite3.connect("box/container.sqlite")) as db, db:
        db.execute("CREATE TABLE caches (place PRIMARY KEY)")
        db.executemany("INSERT INTO caches VALUES (?)", [(json.dumps(each),) for each in places])
    gaps = " ".join(box.audit().not_examined)
    assert all(f"{folder} on {host}" in gaps for host, folder in places)


def test_an_executor_accepts_and_erases_the_same(box, data):
    box.forget(GONE)
    with ProcessPoolExecutor(1, get_context("spawn"), os.chdir, ["/"]) as pool:
        box.accept(data, executor=pool)
        box.erase(data, "erased", executor=pool)
    erased = rowdeal.open("erased")
    assert erased[:]["text.en.gz"] == blanked(LINES, b"")
    assert erased[:]["x.npy"].tolist() == blanked(MATRIX.tolist(), [0] * 4)
    use(box, erased)
    with pytest.raises(TypeError, match="executor"):
        box.accept(erased, executor=pool)


def test_a_url_is_refused_and_not_taken_for_a_folder(box, data, monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    url, before = "memory://b/a.txt", sorted(os.listdir())
    MemoryFileSystem().pipe_file(url, b"\n".join(LINES))
    for call in (
        lambda: Container.create("memory://b/box", ROWS, 2),
        lambda: Container.open("memory://b/box"),
        lambda: Container.from_sharded("new", "memory://b/5"),
        lambda: box.to_sharded("memory://b/5"),
        lambda: box.accept(url),
        lambda: box.erase(url, "out"),
        lambda: box.erase(data, "memory://b/out"),
        lambda: box.erase(data, "out", tmp_dir="memory://b/tmp"),
    ):
        with pytest.raises(ValueError, match="URL"):
            call()
    assert (sorted(os.listdir()), len(MemoryFileSystem.store)) == (before, 1)
