"""Which files the inputs stand for."""

import errno
import os
import subprocess
import sys

import pytest

from rowdeal._errors import LayoutError
from rowdeal._inputs.discovery import discover
from rowdeal._names import MANIFEST, WORK_FOLDER
from tests.naming import layout, make

pytestmark = pytest.mark.usefixtures("here")


def test_files_beside_the_data_are_passed_over_and_listed():
    beside = make(f".crc LICENSE-MIT README.md _SUCCESS readme.txt {MANIFEST}")
    make("a.txt .git/config")
    os.mkfifo("d/fifo")
    found = discover("d")
    assert [column.name for column in found.columns] == ["a.txt"]
    assert sorted(found.skipped) == sorted([*beside, "d/.git", "d/fifo"])
    assert list(layout(["d/README.md", "d/a.txt", "d/readme.txt"])) == ["a.txt", "readme.txt"]
    assert discover("d/README.md").columns[0].whole_name == "data-README.md"


@pytest.mark.parametrize("exclude", ["old", "old/", "*/old/*", "d/old", "./d/old/*.txt", "b.*"])
def test_exclude(exclude, here):
    make("a.txt old/b.txt")
    assert list(layout("d", exclude=[exclude])) == ["a.txt"]
    assert list(layout(here / "d", exclude=[exclude, f"*{here.name}*"])) == ["a.txt"]


def test_globs():
    make("a[1].txt a1.txt x/y/b.0.npy x/y/b.1.npy")
    assert list(layout("d/a[1].txt")) == ["a[1].txt"]
    os.symlink("..", "d/x/up")
    for pattern in "d/**/*.npy", "**/b.*", "d/x/**", "d/*/y":
        assert list(layout(pattern).values()) == ["x/y/b.0.npy x/y/b.1.npy"]


@pytest.mark.parametrize("src", ["nothing.txt", "d/*.npy", "d/link", ""])
def test_missing_input(src):
    make("a.txt")
    os.symlink("gone", "d/link")
    for given, name in (src, src), ("d", "d/link"):
        with pytest.raises(FileNotFoundError) as error:
            discover(given)
        assert (error.value.errno, error.value.filename) == (errno.ENOENT, name)


def test_links():
    make("blob real/b.npy", "cache")
    make("sub/c.txt")
    links = {"a.0.txt": "../cache/blob", "a.1.txt": "../cache/blob", "emb": "../cache/real"}
    loops = {"alias": "sub", "self": ".", "sub/up": "../.."}
    for link, target in (links | loops).items():
        os.symlink(target, f"d/{link}")
    assert list(layout("d").values()) == ["a.0.txt a.1.txt", "emb/b.npy", "sub/c.txt"]
    assert discover("d").skipped == tuple(f"d/{loop}" for loop in loops)


def test_the_same_file_twice():
    (a,) = make("a.0.txt")
    os.symlink("d", "e")
    for src in [a, a], ["d", a], [a, "e/a.0.txt"], ["-", "-"]:
        with pytest.raises(LayoutError, match="twice"):
            discover(src, concat=True)
    os.symlink("a.0.txt", "d/a.1.txt")
    with pytest.raises(LayoutError, match="twice"):
        discover("d")


@pytest.mark.parametrize("src", ["d", "d/o", "d/o/x", "d/o/x/a.txt", "d/*/*/*.txt"])
def test_an_unfinished_output_is_refused(src):
    make(f"o/x/a.txt o/{WORK_FOLDER}/spill")
    with pytest.raises(LayoutError, match="unfinished"):
        discover(src)
    make(f"o/{MANIFEST}")
    assert list(layout(src).values()) == ["o/x/a.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes")
def test_names_that_are_not_utf8():
    paths = make([os.fsdecode(b"caf\xe9'%s.csv" % side) for side in (b"a", b"b")])
    assert discover(os.fsencode(paths[0])).columns[0].paths == (paths[0],)
    with pytest.raises(LayoutError) as refusal:
        discover(paths, command="printf '%s\\n'")
    command = str(refusal.value).split("\n")[-1]
    printed = subprocess.check_output(["bash", "-c", command.encode("ascii")])
    assert printed.split() == [b"--aligned", *map(os.fsencode, paths)]
