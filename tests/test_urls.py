"""URLs as input, output and spill, in fsspec's memory. tests/integration has a real S3 server."""

import errno
import itertools
import json
import os
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

import rowdeal
from rowdeal import _storage
from rowdeal._engine import runner
from rowdeal._output import claim, journal
from rowdeal._output.bucket import Bucket
from tests import corpus, hooks, support
from tests.support import SEED, SPILLING, cli, numbered_lines, shuffled, write

IN, OUT = "memory://b/in", "memory://b/out"


@pytest.fixture(autouse=True)
def files(here, monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    monkeypatch.setattr(_storage, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(runner, "_UPLOAD_RETRY_SECONDS", (0,))
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.05)
    support.shrink(monkeypatch)
    files = fsspec.filesystem("memory")
    corpus.make("in")
    for path in support.files_in("in"):
        files.pipe_file(f"/b/in/{path}", Path("in", path).read_bytes())
    return files


def objects(below=""):
    prefix = f"/b/{below}"
    store = MemoryFileSystem.store
    return {
        path.removeprefix(prefix): file.getvalue()
        for path, file in store.items()
        if path.startswith(prefix)
    }


def download(name="out"):
    folder = Path(f"copy-{os.urandom(4).hex()}")
    for path, data in objects(f"{name}/").items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def fail(monkeypatch, owner, name, calls, error=ConnectionResetError):
    """Makes the method fail on the calls with these numbers."""
    original, numbers = getattr(owner, name), itertools.count()

    def failing(*arguments, **options):
        if next(numbers) in calls:
            raise error("gone")
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("memory", ["1G", SPILLING])
@pytest.mark.parametrize("tmp_dir", [None, ".", "memory://b/spill"])
@pytest.mark.parametrize(("source", "out"), [(IN, OUT), ("in", OUT), (IN, "out")])
def test_any_mix_of_disk_and_bucket(source, out, tmp_dir, memory):
    before = objects()
    rowdeal.shuffle(source, out, seed=SEED, shards=2, memory=memory, tmp_dir=tmp_dir)
    folder = download() if out == OUT else "out"
    corpus.assert_holds(folder)
    assert len(support.files_in(folder)) == 7
    assert {path: data for path, data in objects().items() if path[:4] != "out/"} == before
    assert not [name for name in os.listdir() if "rowdeal" in name]
    assert rowdeal.verify(out, source).rows == corpus.ROWS


def test_the_jobs_around_a_shuffle(files):
    rowdeal.shuffle(IN, OUT, seed=SEED, split="valid=10,train=rest")
    rowdeal.unshuffle(OUT, "memory://b/back", memory=SPILLING)
    corpus.assert_holds(download("back"), range(corpus.ROWS))
    files.pipe_file("/b/rows.npy", support.npy_bytes(np.array([7, 2, 7])))
    rowdeal.take(IN, "memory://b/some", rows="memory://b/rows.npy", memory=SPILLING)
    corpus.assert_holds(download("some"), [7, 2, 7])
    rowdeal.shuffle(f"{IN}/text.*", "like", like=OUT)
    assert support.read_lines("like/valid/text.0000.txt.gz") == shuffled(corpus.TEXT)[:10]


def test_a_listing_passes_over_what_a_folders_does(files):
    for name in ("_SUCCESS", ".hidden/x.txt", "README.md", "notes.log"):
        files.pipe_file(f"/b/in/{name}", b"x\n")
    found = rowdeal.info(IN + "/", exclude="*.log")
    assert [column["name"] for column in found["columns"]] == [
        "emb/emb.npy",
        "meta.parquet",
        "text.txt.gz",
    ]
    assert found["passed_over"] == [f"{IN}/{name}" for name in (".hidden", "README.md", "_SUCCESS")]
    with pytest.raises(FileNotFoundError, match="b/nowhere"):
        rowdeal.info("memory://b/nowhere")


def test_one_object_is_replaced_only_on_request():
    source, url = write("a.txt", numbered_lines(9)), "memory://b/one/a.txt"
    rowdeal.shuffle(source, url, seed=1)
    with pytest.raises(FileExistsError):
        rowdeal.shuffle(source, url, seed=SEED)
    rowdeal.shuffle(source, url, seed=SEED, overwrite=True)
    assert objects("one/") == {"a.txt": support.joined(shuffled(numbered_lines(9)))}


def test_overwrite_keeps_the_old_output_until_the_new_one_is_complete(files, monkeypatch):
    rowdeal.shuffle(IN, OUT, seed=1, shards=3)
    files.pipe_file("/b/out/README.md", b"mine")
    before = objects()
    with pytest.raises(FileExistsError):
        rowdeal.shuffle(IN, OUT, seed=SEED)
    with monkeypatch.context() as patch:
        fail(patch, MemoryFile, "commit", range(2, 99))
        with pytest.raises(OSError, match="gone"):
            rowdeal.shuffle(IN, OUT, seed=SEED, overwrite=True)
    assert objects() == before
    rowdeal.shuffle(IN, OUT, seed=SEED, overwrite=True)
    corpus.assert_holds(download())
    assert len(objects("out/")) == 5
    assert objects("out/")["README.md"] == b"mine"


def test_a_replacement_that_broke_off_is_refused_as_input_and_then_finished(monkeypatch):
    rowdeal.shuffle(IN, OUT, seed=1)
    with monkeypatch.context() as patch:
        fail(patch, MemoryFileSystem, "cp_file", range(1, 99))
        with pytest.raises(OSError, match="gone"):
            rowdeal.shuffle(IN, OUT, seed=SEED, overwrite=True)
    with pytest.raises(rowdeal.LayoutError, match="unfinished output"):
        rowdeal.info(OUT)
    with pytest.raises(FileExistsError):
        rowdeal.shuffle(IN, OUT, seed=SEED)
    corpus.assert_holds(download())
    assert len(objects("out/")) == 4


@pytest.mark.parametrize("out", [IN, "memory://b"])
def test_an_input_is_never_replaced(out):
    with pytest.raises(rowdeal.LayoutError, match="which is an input"):
        rowdeal.shuffle(IN, out, seed=SEED, overwrite=True)


def test_the_manifest_comes_last_and_an_output_without_it_is_refused(monkeypatch):
    def check():
        assert "text.0000.txt.gz" in objects("out/")
        assert "rowdeal.json" not in objects("out/")
        for source in (OUT, f"{OUT}/emb", f"{OUT}/text.0000.txt.gz"):
            with pytest.raises(rowdeal.LayoutError, match="unfinished output"):
                rowdeal.info(source)
        with pytest.raises(OSError, match="Another run") as raised:
            rowdeal.shuffle(IN, OUT, seed=1)
        assert raised.value.errno == errno.EBUSY

    hooks.before_call(monkeypatch, Bucket, "publish", check)
    rowdeal.shuffle(IN, OUT, seed=SEED)
    corpus.assert_holds(download())


def test_an_input_that_changes_publishes_nothing(files, monkeypatch):
    path = "/b/in/emb/emb.0000.npy"
    hooks.before_task(monkeypatch, "gather", lambda: files.pipe_file(path, files.cat_file(path)))
    with pytest.raises(rowdeal.InputChangedError, match=r"emb\.0000\.npy"):
        rowdeal.shuffle(IN, OUT, seed=SEED)
    assert not objects("out/")


@pytest.mark.parametrize(
    ("owner", "name"), [(MemoryFileSystem, "cat_file"), (MemoryFile, "commit")]
)
def test_a_passing_fault_is_retried_and_a_lasting_one_leaves_nothing(monkeypatch, owner, name):
    with monkeypatch.context() as patch:
        fail(patch, owner, name, {4})
        rowdeal.shuffle(IN, OUT, seed=SEED, memory=SPILLING)
    corpus.assert_holds(download())
    fail(monkeypatch, owner, name, range(4, 9999))
    with pytest.raises(OSError, match="gone") as raised:
        rowdeal.shuffle(IN, "out", seed=SEED, memory=SPILLING, tmp_dir="memory://b/spill")
    assert raised.value.filename.startswith("memory://b/")
    assert not objects("spill/")
    assert not os.path.exists("out")


@pytest.mark.parametrize("seed", [SEED, 1])
def test_a_later_run_resumes_the_same_job_and_clears_another(files, monkeypatch, tasks, seed):
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 0)
    monkeypatch.setattr(journal, "WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setattr("rowdeal._output.bucket._Journal.interval_seconds", 0)
    options = {"memory": SPILLING, "threads": 1}
    with monkeypatch.context() as patch:
        fail(patch, Bucket, "publish", {0})
        with pytest.raises(OSError, match="gone"):
            rowdeal.shuffle(IN, OUT, seed=seed, shards=4 if seed == SEED else 6, **options)
    files.pipe_file("/b/out/.rowdeal-unfinished/claim", b"of a run that was killed")
    tasks.clear()
    rowdeal.shuffle(IN, OUT, seed=SEED, shards=4, **options)
    assert bool(tasks.named("gather")) == (seed != SEED)
    corpus.assert_holds(download())
    assert len(objects("out/")) == 13


def test_the_work_of_a_newer_release_is_left_alone(files):
    files.pipe_file(
        "/b/out/.rowdeal-unfinished/publishing.json", json.dumps({"version": 2}).encode()
    )
    with pytest.raises(rowdeal.FormatError, match="newer rowdeal"):
        rowdeal.shuffle(IN, OUT, seed=SEED)
    assert len(objects("out/")) == 1


@pytest.mark.parametrize("url", ["memory://me:hunter2@b/in", "memory://b/in?signature=hunter2"])
@pytest.mark.parametrize(
    "place", [["URL"], ["in", "-o", "URL"], ["in", "-o", "o", "--tmp-dir", "URL"]]
)
def test_a_secret_in_a_url_is_refused_and_not_repeated(url, place):
    message = cli("shuffle", *(url if word == "URL" else word for word in place), status=2).stderr
    assert "password or a query" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("name", ["a::b", "a b#c", "a%20+é", "a[1]*?"])
def test_a_name_stands_for_that_object_alone(files, name):
    files.pipe_file("/b/a", b"mine\n")
    files.pipe_file(f"/b/{name}/{name}.txt", support.joined(numbered_lines(9)))
    before = objects()
    for seed in (1, SEED):
        rowdeal.shuffle(f"memory://b/{name}", f"memory://b/{name}-out", seed=seed, overwrite=True)
    assert objects(f"{name}-out/")[f"{name}.txt"] == support.joined(shuffled(numbered_lines(9)))
    assert before.items() < objects().items()
    assert len(objects()) == len(before) + 2


def test_a_name_that_s3fs_would_cut_short_is_refused(files):
    files.pipe_file("/b/odd/a.txt?versionId=1", b"x\n")
    with pytest.raises(rowdeal.LayoutError, match="rename it"):
        rowdeal.info("memory://b/odd")


def test_an_input_is_known_under_another_scheme(monkeypatch):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "alias", MemoryFileSystem)
    strip = MemoryFileSystem._strip_protocol
    monkeypatch.setattr(
        MemoryFileSystem, "_strip_protocol", staticmethod(lambda p: strip(p.split("://")[-1]))
    )
    with pytest.raises(rowdeal.LayoutError, match="which is an input"):
        rowdeal.shuffle(IN, "alias://b/in", seed=SEED, overwrite=True)


def test_a_folder_is_not_put_beside_an_object_of_its_name(files):
    files.pipe_file("/b/out", b"mine")
    with pytest.raises(NotADirectoryError):
        rowdeal.shuffle(IN, OUT, seed=SEED, overwrite=True)
    assert objects("out") == {"": b"mine"}


def test_a_whole_bucket_is_a_folder(files):
    rowdeal.shuffle(write("a.txt", numbered_lines(9)), "memory://new", seed=SEED)
    assert files.find("/new") == ["/new/a.txt", "/new/rowdeal.json"]


@pytest.mark.parametrize("is_folder", [False, True])
def test_an_object_that_appears_during_the_run_is_kept(files, monkeypatch, is_folder):
    files.pipe_file("/b/out/README.md", b"notes")
    hooks.before_task(monkeypatch, "gather", lambda: files.pipe_file("/b/out/a.txt", b"mine"))
    source, out = write("a.txt", numbered_lines(9)), OUT if is_folder else f"{OUT}/a.txt"
    with pytest.raises(FileExistsError):
        rowdeal.shuffle(source, out, seed=SEED, overwrite=is_folder)
    assert objects("out/") == {"README.md": b"notes", "a.txt": b"mine"}


def test_a_run_that_was_taken_for_dead_neither_publishes_nor_deletes(files, monkeypatch):
    def take_over():
        files.pipe_file("/b/out/.rowdeal-unfinished/claim", b"of the next run")
        theirs.update(objects())

    theirs = {}
    monkeypatch.setattr(claim, "BEAT_SECONDS", 600)
    hooks.before_call(monkeypatch, Bucket, "publish", take_over)
    with pytest.raises(OSError, match="Another run"):
        rowdeal.shuffle(IN, OUT, seed=SEED)
    assert objects() == theirs


def test_a_run_killed_between_its_manifests_needs_no_overwrite(files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "_clear", lambda _: None)
        rowdeal.shuffle(IN, OUT, seed=SEED, split="valid=10,train=rest")
    files.rm_file("/b/out/rowdeal.json")
    rowdeal.shuffle(IN, OUT, seed=SEED, split="valid=10,train=rest")
    assert rowdeal.verify(OUT, IN).rows == corpus.ROWS
