import hashlib
import json
import multiprocessing
import os
import signal
import stat
import time

import pytest

import rowdeal
from rowdeal import _cache, cache
from rowdeal._cache import Cache
from rowdeal._inputs.stamps import Stamps


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Holder:
    pass


def fetch(key, data=b"", *, write=None, cache_dir=None, **options):
    """What the cache holds under `key`, which is `data` if it held nothing."""
    write = write or (lambda folder: (folder / "data").write_bytes(data))
    return Cache(cache_dir).fetch(
        key, write, lambda folder: (folder / "data").read_bytes(), label=key, **options
    )


def labels():
    return [entry.label for entry in cache.entries()]


def test_an_entry_is_written_once_unless_refreshed():
    assert [fetch("a", b"1"), fetch("a", b"2"), fetch("b", b"3")] == [b"1", b"1", b"3"]
    assert [fetch("a", b"4", refresh=True), fetch("a", b"5")] == [b"4", b"4"]
    assert [(entry.label, entry.bytes) for entry in cache.entries()] == [("a", 1), ("b", 1)]


def test_the_layout_of_version_1(root):
    fetch("a", b"123")
    entry = root / f"rowdeal-{os.geteuid()}-v1" / hashlib.sha256(b'["a", []]').hexdigest()[:40]
    assert json.loads((entry / "entry.json").read_text()) == {
        "label": "a",
        "host": os.uname().nodename,
        "sources": [],
        "files": {"data": [3, (entry / "data").stat().st_mtime_ns]},
    }


def test_it_is_private_and_leaves_the_other_files_of_a_folder_alone(tmp_path):
    mine = tmp_path / "mine"
    mine.mkdir()
    mine.chmod(0o755)
    (mine / "notes").write_text("keep")
    fetch("a", cache_dir=mine)
    assert stat.S_IMODE(cache.folder(mine).stat().st_mode) == 0o700
    cache.clear(mine)
    assert os.listdir(cache.folder(mine)) == []
    assert (mine / "notes").read_text() == "keep"
    assert stat.S_IMODE(mine.stat().st_mode) == 0o755


def test_a_link_in_place_of_the_folder_is_refused(root, tmp_path):
    root.mkdir()
    cache.folder().symlink_to(tmp_path)
    with pytest.raises(PermissionError, match="of your own"):
        fetch("a")


@pytest.mark.parametrize("name", ["data", "entry.json"])
@pytest.mark.parametrize("damage", [None, b"", b"9", b"[]"])
def test_a_damaged_entry_is_written_again(name, damage):
    fetch("a", b"1")
    path = cache.entries()[0].path / name
    path.unlink() if damage is None else path.write_bytes(damage)
    assert fetch("a", b"2") == b"2"


@pytest.mark.parametrize("change", ["rewritten", "removed"])
def test_an_entry_goes_with_its_source(tmp_path, change):
    source = tmp_path / "source"
    source.write_bytes(b"old")
    before, holder = source.stat(), Holder()
    fetch("a", sources=Stamps([str(source)]), holder=holder)
    assert cache.entries()[0].sources == (str(source),)
    if change == "removed":
        source.unlink()
    else:
        source.write_bytes(b"new")
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    fetch("b")
    assert len(os.listdir(cache.folder())) == 1


def test_a_source_that_changes_meanwhile_leaves_no_entry(tmp_path):
    source = tmp_path / "source"
    source.write_bytes(b"old")
    with pytest.raises(rowdeal.InputChangedError):
        fetch("a", write=lambda _: source.write_bytes(b"new"), sources=Stamps([str(source)]))
    assert os.listdir(cache.folder()) == []


def test_the_cap_drops_the_least_recently_used_and_spares_what_is_held(monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_SIZE", "2K")
    for key in "abac":
        fetch(key, bytes(1000))
    assert labels() == ["c", "a"]
    assert len(fetch("huge", bytes(3000))) == 3000
    assert labels() == ["c", "a"]
    holder = Holder()
    fetch("huge", bytes(3000), holder=holder)
    assert labels() == ["huge", "c", "a"]
    del holder
    assert len(os.listdir(cache.folder())) == 2


def test_among_many_entries_only_a_large_one_is_sure_to_sweep(monkeypatch):
    monkeypatch.setattr(_cache, "_SWEPT_ENTRIES", 0)
    monkeypatch.setenv("ROWDEAL_CACHE_SIZE", "2K")
    swept, sweep = [], Cache.sweep
    monkeypatch.setattr(Cache, "sweep", lambda self: swept.append(len(sweep(self))))
    for key in "abc":
        fetch(key)
    fetch("d", bytes(1500))
    fetch("e", bytes(1500))
    assert swept == [4, 1]


def _write_slowly(_):
    def write(folder):
        time.sleep(0.1)
        (folder / "data").write_text(str(os.getpid()))

    cache.entries()
    return fetch("a", write=write)


def test_processes_that_want_one_entry_write_it_once():
    with multiprocessing.get_context("fork").Pool(4) as pool:
        assert len(set(pool.map(_write_slowly, range(8), chunksize=1))) == 1


def test_the_draft_of_a_killed_process_is_removed():
    def die(folder):
        (folder / "data").write_bytes(b"half")
        os.kill(os.getpid(), signal.SIGKILL)

    writer = multiprocessing.get_context("fork").Process(target=lambda: fetch("a", write=die))
    writer.start()
    writer.join()
    assert os.listdir(cache.folder())
    assert cache.entries() == []
    assert os.listdir(cache.folder()) == []
