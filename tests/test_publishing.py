"""What may be replaced, by whom, and what a changed input does."""

import errno
import fcntl
import json
import os
import resource
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal._names import MANIFEST, WORK_FOLDER
from rowdeal._output.staging import Staging
from tests.hooks import before_call, before_task, exit_status, wait_until
from tests.support import (
    COMMAND,
    ROUTES,
    SEED,
    SPILLING,
    arguments_for,
    cli,
    files_in,
    joined,
    numbered_lines,
    read_lines,
    shuffled,
    snapshot,
    write,
)

ROWS = numbered_lines(3000)
in_process = pytest.mark.parametrize("route", ROUTES[:2], ids=str, indirect=True)


@pytest.fixture(autouse=True)
def source(here):
    return write("in.txt", ROWS)


def test_an_existing_output_needs_overwrite(route):
    write("out.txt", b"old\n")
    write("out/notes", b"mine\n")
    for out in ("out.txt", "out"):
        message = route.refusal(FileExistsError, "shuffle", "in.txt", out)
        assert out in message
        assert "--overwrite" in message


def test_an_empty_file_or_folder_is_free(route):
    write("out.txt", b"")
    os.makedirs("out/lost+found")
    inode = os.stat("out").st_ino
    route.shuffle("in.txt", "out.txt")
    route.shuffle("in.txt", "out")
    assert read_lines("out.txt") == read_lines("out/in.txt") == shuffled(ROWS)
    assert os.stat("out").st_ino == inode
    assert sorted(os.listdir()) == ["in.txt", "out", "out.txt"]
    assert sorted(os.listdir("out")) == ["in.txt", "lost+found", MANIFEST]


@pytest.mark.parametrize("name", ["a/b/out.txt", "n" * 255, ".hidden", "ü ñ.txt"], ids=len)
def test_any_name_will_do(name):
    rowdeal.shuffle("in.txt", name, seed=SEED)
    assert read_lines(name) == shuffled(ROWS)
    assert files_in(".") == sorted(["in.txt", name])


def test_a_file_is_no_folder():
    write("out", b"old\n")
    ROUTES[0].refusal(NotADirectoryError, "shuffle", "in.txt", "out", shards=2, overwrite=True)
    ROUTES[0].refusal(NotADirectoryError, "shuffle", "in.txt", "out/a.txt")


def test_a_new_output_has_the_usual_permissions():
    cli("shuffle", "in.txt", "-o", "out/", umask=0o027)
    modes = [
        stat.S_IMODE(os.stat(path).st_mode) for path in ("out", "out/in.txt", f"out/{MANIFEST}")
    ]
    assert modes == [0o750, 0o640, 0o640]


def test_overwriting_a_file_keeps_its_mode_and_the_link_to_it(route):
    write("real.txt", b"old\n").chmod(0o600)
    os.symlink("real.txt", "out.txt")
    route.shuffle("in.txt", "out.txt", overwrite=True)
    assert read_lines("real.txt") == shuffled(ROWS)
    assert os.path.islink("out.txt")
    assert stat.S_IMODE(os.stat("real.txt").st_mode) == 0o600


def test_overwrite_deletes_only_what_the_manifest_lists(route):
    rowdeal.shuffle("in.txt", "out", seed=1, split="a=10,b=10,c=rest", shards=2)
    write("out/notes.md", b"mine\n")
    write("out/b/in.0007.txt", b"mine too\n")
    route.shuffle("in.txt", "out", shards=2, overwrite=True)
    assert sorted(os.listdir("out")) == ["b", "in.0000.txt", "in.0001.txt", "notes.md", MANIFEST]
    assert files_in("out/b") == ["in.0007.txt"]
    assert read_lines("out/in.0000.txt", "out/in.0001.txt") == shuffled(ROWS)


@pytest.mark.parametrize("obstacle", ["a/in.txt", "a/in.txt/x", "a", f"a/{MANIFEST}"])
def test_overwrite_stops_at_what_no_manifest_lists(obstacle):
    write(f"out/{obstacle}", b"mine\n")
    message = ROUTES[0].refusal(OSError, "shuffle", "in.txt", "out", split="a=rest", overwrite=True)
    assert "out/a" in message


def test_overwrite_deletes_nothing_outside_the_folder():
    rowdeal.shuffle("in.txt", "out", seed=1, split="a=rest")
    os.rename("out/a", "moved")
    os.symlink("../moved", "out/a")
    ROUTES[0].refusal(NotADirectoryError, "shuffle", "in.txt", "out", overwrite=True)
    manifest = json.loads(Path("out", MANIFEST).read_text())
    manifest["columns"][0]["parts"][0]["path"] = "../moved/in.txt"
    Path("out", MANIFEST).write_text(json.dumps(manifest))
    ROUTES[0].refusal(rowdeal.FormatError, "shuffle", "in.txt", "out", overwrite=True)


@in_process
@pytest.mark.parametrize(("out", "part"), [("out.txt", "out.txt"), ("out/", "out/in.txt")])
def test_the_old_output_stays_until_the_new_is_complete(route, monkeypatch, out, part):
    rowdeal.shuffle("in.txt", out, seed=1)
    seen = []
    before_call(monkeypatch, Staging, "publish", lambda: seen.append(read_lines(part)))
    route.shuffle("in.txt", out, overwrite=True)
    assert seen == [shuffled(ROWS, 1)]
    assert read_lines(part) == shuffled(ROWS)


def test_a_failed_overwrite_keeps_the_old_output(route):
    rowdeal.shuffle("in.txt", "out/", seed=1)
    os.truncate(write("cut.txt.gz", numbered_lines(50_000)), 100_000)
    route.refusal(rowdeal.FormatError, "shuffle", "cut.txt.gz", "out", overwrite=True)


@pytest.mark.parametrize("out", ["in.txt", "soft.txt", "hard.txt", "link/in.txt"])
def test_an_input_is_never_replaced(route, out):
    os.symlink("in.txt", "soft.txt")
    os.link("in.txt", "hard.txt")
    os.symlink(".", "link")
    message = route.refusal(rowdeal.LayoutError, "shuffle", "in.txt", out, overwrite=True)
    assert "in.txt, which is an input" in message


@pytest.mark.parametrize("src", ["out", "link", "soft.txt", "hard.txt"])
@pytest.mark.parametrize("route", ROUTES[1:3], ids=str, indirect=True)
def test_an_old_output_that_is_the_input_is_never_replaced(route, src):
    rowdeal.shuffle("in.txt", "out/", seed=1)
    os.symlink("out", "link")
    os.symlink("out/in.txt", "soft.txt")
    os.link("out/in.txt", "hard.txt")
    message = route.refusal(rowdeal.LayoutError, "shuffle", src, "out", overwrite=True)
    assert "which is an input" in message


def test_a_folder_that_holds_an_input_is_no_output():
    write("data/raw/in.txt", ROWS)
    ROUTES[0].refusal(rowdeal.LayoutError, "shuffle", "data/raw", "data", overwrite=True)


def test_row_lists_and_earlier_manifests_are_inputs_too():
    write("rows.txt", b"1\n")
    rowdeal.shuffle("in.txt", "out/", seed=1)
    refusal = ROUTES[0].refusal
    refusal(rowdeal.LayoutError, "take", "in.txt", "rows.txt", rows="rows.txt", overwrite=True)
    refusal(rowdeal.LayoutError, "shuffle", "in.txt", "out", like="out", overwrite=True)


def test_redirections_to_and_from_the_input_are_refused():
    before = snapshot()
    with open("in.txt", "ab") as appended, open("in.txt", "rb") as stdin:
        assert "is an input" in cli("shuffle", "in.txt", stdout=appended, status=1).stderr
        done = cli("shuffle", "-o", "in.txt", "--overwrite", stdin=stdin, status=1)
        assert "is an input" in done.stderr
    assert snapshot() == before


@pytest.mark.parametrize(
    ("out", "part"), [("out.txt", "out.txt"), ("new/", "new/stdin"), ("empty", "empty/stdin")]
)
def test_a_second_run_at_one_output_is_refused(out, part):
    os.mkdir("empty")
    command = [*COMMAND, "shuffle", "-o", out, "--seed", str(SEED), "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as first:
        # More than a pipe holds, so this returns only once the first run is reading.
        first.stdin.write(joined(ROWS * 40))
        for route in ROUTES[1:3]:
            message = route.refusal(OSError, "shuffle", "in.txt", out, overwrite=True)
            assert "Another run" in message
    assert first.returncode == 0
    assert read_lines(part) == shuffled(ROWS * 40)
    assert not list(Path().rglob(f"*{WORK_FOLDER}"))


def test_a_second_run_is_refused_where_there_are_no_locks(monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def second_run():
        messages.append(ROUTES[0].refusal(OSError, "shuffle", "in.txt", "out.txt"))

    messages = []
    monkeypatch.setattr(fcntl, "flock", no_locks)
    before_call(monkeypatch, Staging, "publish", second_run)
    rowdeal.shuffle("in.txt", "out.txt", seed=SEED)
    assert "Another run" in messages[0]
    assert read_lines("out.txt") == shuffled(ROWS)
    assert sorted(os.listdir()) == ["in.txt", "out.txt"]


@pytest.mark.parametrize(("out", "other"), [("out.txt", "out.txt"), ("out/", "out/in.txt")])
def test_an_output_that_appears_during_the_run_is_kept(monkeypatch, out, other):
    before_call(monkeypatch, Staging, "publish", lambda: write(other, b"theirs\n"))
    with pytest.raises(FileExistsError):
        rowdeal.shuffle("in.txt", out, seed=SEED)
    assert read_lines(other) == [b"theirs"]
    assert files_in(".") == ["in.txt", other]


def append(path):
    with open(path, "ab") as file:
        file.write(b"12345678")


def edit_and_backdate(path):
    before = os.stat(path)
    wait_until(lambda: write("../clock", b"").stat().st_ctime_ns > before.st_ctime_ns)
    with open(path, "r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"#")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    os.rename(write("../copy", Path(path).read_bytes()), path)


@in_process
@pytest.mark.parametrize("change", [append, edit_and_backdate, replace, os.unlink])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.npy"])
@pytest.mark.parametrize("is_early", [True, False])
def test_an_input_that_changes_is_never_published(route, monkeypatch, change, name, is_early):
    write(name, np.arange(9000) if name == "a.npy" else ROWS)
    task = ("scatter" if route.spills else "count") if is_early else "gather"
    before_task(monkeypatch, task, lambda: change(name))
    with pytest.raises(rowdeal.InputChangedError, match=name):
        route.shuffle(name, "out/")
    assert set(os.listdir()) <= {"in.txt", name}


def test_an_input_that_shrinks_before_it_spills_is_named(monkeypatch):
    before_task(monkeypatch, "scatter", lambda: os.truncate("in.txt", 100))
    with pytest.raises(rowdeal.InputChangedError, match=r"in\.txt"):
        rowdeal.shuffle("in.txt", "out.txt", seed=SEED, memory=SPILLING)
    assert os.listdir() == ["in.txt"]


def test_a_mapped_input_that_shrinks_is_never_published(monkeypatch):
    def job():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        before_task(monkeypatch, "gather", lambda: os.truncate("in.npy", 100))
        rowdeal.shuffle("in.npy", "out.npy", seed=SEED)

    write("in.npy", np.arange(1 << 20))
    assert exit_status(job) in (1, -signal.SIGBUS)
    assert not os.path.exists("out.npy")


@pytest.mark.parametrize("memory", ["1G", SPILLING])
def test_the_command_reports_a_changed_input(memory):
    words = arguments_for("take", "in.txt", "out", rows="-", memory=memory, quiet=True)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *words], text=True, **pipes) as run:
        # More than a pipe holds, so this returns only once the run has looked at its input.
        run.stdin.write("1\n" * (1 << 20))
        append("in.txt")
        assert run.communicate()[1] == "rowdeal: in.txt changed while it was being read\n"
    assert run.returncode == 1
    assert os.listdir() == ["in.txt"]
