"""Too little disk: known beforehand, or met on the way."""

import errno
import os
import random
import shutil
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal._output import journal
from rowdeal._output.staging import Staging
from tests.hooks import before_call, before_task, killed
from tests.support import (
    ROUTES,
    SEED,
    SPILLING,
    arguments_for,
    cli,
    numbered_lines,
    read_lines,
    shuffled,
    snapshot,
    write,
)

MiB = 1 << 20
ROWS = numbered_lines(50_000)


@pytest.fixture(autouse=True)
def source(here):
    return write("in.txt", ROWS)


@pytest.fixture
def mount(here):
    """Mounts a file system at a new folder, or skips the test where that is not allowed."""
    points = []

    def mount(point, *arguments):
        os.mkdir(point)
        command = ["mount", *arguments, point]
        if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("mounting is not allowed here")
        points.append(here / point)

    yield mount
    for point in reversed(points):
        subprocess.run(["umount", point], check=True)


@pytest.fixture
def small_disk(mount):
    return lambda size: mount("disk", "-t", "tmpfs", "-o", f"size={size}", "tmpfs")


def fill_disk(leave=0):
    with suppress(OSError), open("disk/filler", "wb", buffering=0) as filler:
        filler.write(bytes(shutil.disk_usage("disk").free - leave))


def refusal_at_size(limit, src, out, **options):
    before = snapshot()
    words = arguments_for("shuffle", src, out, seed=SEED, quiet=True, **options)
    message = cli(*words, limits={"FSIZE": limit}, status=1).stderr
    assert snapshot() == before
    assert "File too large\nThe job needs about " in message
    return message


@pytest.mark.parametrize("out", ["new.txt", "new.gz", "new.zst", "new/", "old.txt", "old"])
@pytest.mark.parametrize("memory", ["1G", SPILLING])
def test_a_size_limit_stops_output_or_spill(out, memory):
    write("old.txt", b"old\n")
    rowdeal.shuffle("in.txt", "old/", seed=1)
    message = refusal_at_size(50_000, "in.txt", out, memory=memory, overwrite=True)
    assert message.startswith(f"rowdeal: {out}") if memory == "1G" else "spill" in message


@pytest.mark.parametrize("rows", [1000, 600_001], ids=["buffered", "direct"])
def test_a_size_limit_stops_the_last_byte(rows):
    size = write("in.npy", np.arange(rows)).stat().st_size
    assert "out.npy: " in refusal_at_size(size - 1, "in.npy", "out.npy")
    cli("shuffle", "in.npy", "-o", "out.npy", limits={"FSIZE": size})


@pytest.mark.parametrize("exists", [False, True])
def test_a_size_limit_stops_the_manifest(exists):
    if exists:
        rowdeal.shuffle("in.txt", "out/", seed=1)
    message = refusal_at_size(200, "in.txt", "out/", n=3, overwrite=True)
    assert message.startswith("rowdeal: out/rowdeal.json: ")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_an_error():
    with open("/dev/full", "wb") as full:
        assert "stdout: No space left" in cli("shuffle", "in.txt", stdout=full, status=1).stderr


def test_too_little_disk_is_known_beforehand(route, small_disk, tasks):
    small_disk("512k")
    message = route.refusal(OSError, "shuffle", "in.txt", "disk/out.txt", seed=SEED)
    assert f"the job needs {'1.8 MiB' if route.spills else '819.2 KiB'} and 512.0 KiB" in message
    assert "disk" in message
    assert {task["task"] for task in tasks} <= {"count"}


@pytest.mark.parametrize("out", ["out.txt", None])
def test_the_tmp_dir_is_checked_too(small_disk, out):
    small_disk("512k")
    message = ROUTES[3].refusal(OSError, "shuffle", "in.txt", out, seed=SEED, tmp_dir="disk")
    assert "disk: Not enough space: the job needs 1.0 MiB" in message


def test_a_mount_point_can_be_the_output(route, small_disk):
    small_disk("4m")
    for seed in (1, SEED):
        route.shuffle("in.txt", "disk", seed=seed, overwrite=True)
    assert read_lines("disk/in.txt") == shuffled(ROWS)
    assert sorted(os.listdir("disk")) == ["in.txt", "rowdeal.json"]


def test_output_that_outgrows_its_estimate_is_cleared_away(route, small_disk):
    write("noise.npy", np.frombuffer(random.Random(1).randbytes(MiB), "u8"))
    small_disk("512k")
    options = {"seed": SEED, "tmp_dir": os.environ["TMPDIR"]}
    message = route.refusal(OSError, "shuffle", "noise.npy", "disk/out.npy.zst", **options)
    assert "No space left" in message
    assert "disk/out.npy.zst" in message


@pytest.mark.parametrize("out", ["disk/out/", "disk"])
@pytest.mark.parametrize("moment", ["scatter", "gather", "publish"])
def test_a_disk_that_fills_up_meanwhile(small_disk, monkeypatch, moment, out):
    small_disk("4m")
    if moment == "publish":
        before_call(monkeypatch, Staging, "publish", fill_disk)
    else:
        before_task(monkeypatch, moment, fill_disk)
    with pytest.raises(OSError, match="No space left") as raised:
        rowdeal.shuffle("in.txt", out, seed=SEED, memory=SPILLING)
    name = {"scatter": "spill", "gather": "in.txt", "publish": "rowdeal.json"}[moment]
    assert name in raised.value.filename
    assert raised.value.__notes__ == ["The job needs about 1.8 MiB of space."]
    assert os.listdir("disk") == ["filler"]


def test_a_sync_that_fails_publishes_nothing(small_disk, mount):
    """The file system promises more than the device under it has, as a thin volume does."""
    small_disk("4m")
    Path("disk/image").touch()
    os.truncate("disk/image", 64 * MiB)
    if not shutil.which("mkfs.ext2"):
        pytest.skip("needs mkfs.ext2")
    subprocess.run(["mkfs.ext2", "-q", "-N", "64", "disk/image"], check=True)
    mount("thin", "-o", "loop", "disk/image")
    fill_disk(leave=MiB // 4)
    with pytest.raises(OSError, match=r"thin/out\.txt") as raised:
        rowdeal.shuffle("in.txt", "thin/out.txt", seed=SEED)
    assert raised.value.errno in (errno.EIO, errno.ENOSPC)
    assert os.listdir("thin") == ["lost+found"]


@pytest.fixture
def many_parts(small_disk, monkeypatch):
    """A job of 24 MiB in 24 parts, on a disk that is as large as `info` asks for."""
    monkeypatch.setattr("rowdeal._engine.plan._TASK_BYTES", MiB)
    monkeypatch.setattr("rowdeal._engine.plan.BUCKET_BYTES", MiB)
    write("in.npy", np.arange(3 * MiB).reshape(-1, 32))
    options = {"memory": "1M", "threads": 1, "shards": 24}
    peak = rowdeal.info("in.npy", **options)["plan"]["peak_disk_bytes"]
    assert peak < 32 * MiB
    small_disk(peak + 4096)
    return partial(rowdeal.shuffle, "in.npy", "disk/out", seed=SEED, **options)


def test_many_parts_need_little_more_than_the_spill(many_parts):
    many_parts()
    rowdeal.verify("disk/out", against="in.npy")


def test_a_resumed_job_asks_only_for_the_space_that_it_lacks(many_parts, monkeypatch):
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 0)
    assert killed(many_parts, "gather", 12)
    fill_disk(leave=4096 * 8)
    with pytest.raises(OSError, match="Not enough space") as raised:
        many_parts()
    assert "resumes" in raised.value.__notes__[-1]
    os.unlink("disk/filler")
    many_parts()
    rowdeal.verify("disk/out", against="in.npy")
