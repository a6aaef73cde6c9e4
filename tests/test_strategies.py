"""Each way of moving rows gives the promised order, and the tasks that ran show it was taken."""

import os
import random
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from benches import numpy_path
from rowdeal import _machine
from rowdeal._engine import plan
from rowdeal._numbers import KiB, MiB
from tests.support import (
    SEED,
    SPILLING,
    joined,
    numbered_lines,
    read,
    read_lines,
    shrink,
    shuffled,
    write,
)

LINES = numbered_lines(20_000)
LONG_LINES = [line * 20 for line in LINES]  # 6 MB


def matrix(rows, width):
    return np.random.default_rng(0).integers(0, 256, (rows, width), "u1")


def scanned_bytes(tasks, name):
    pieces = [piece for task in tasks.named(name) for piece in task["pieces"]]
    return sum(piece["stop"] - piece["start"] for piece in pieces)


@pytest.fixture
def mapped(tasks, monkeypatch):
    """The files that were mapped into memory while rows were gathered."""
    paths, append = set(), tasks.append

    def note(task):
        if task["task"] == "gather":
            paths.update(map(os.path.basename, Path("/proc/self/maps").read_text().split()))
        append(task)

    monkeypatch.setattr(tasks, "append", note)
    return paths


@pytest.mark.parametrize("last_end", [b"\n", b""])
def test_large_plain_text_is_mapped(here, tasks, mapped, last_end):
    rowdeal.shuffle(write("in.txt", b"\n".join(LONG_LINES) + last_end), "out.txt", seed=SEED)
    assert read_lines("out.txt") == shuffled(LONG_LINES)
    assert tasks.sources == {"memory"}
    assert "in.txt" in mapped


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("width", [1000, 4096])
def test_a_matrix_is_mapped_and_written_past_the_cache(here, tasks, mapped, threads, width):
    rowdeal.shuffle(write("in.npy", matrix(5001, width)), "out.npy", seed=SEED, threads=threads)
    order = np.asarray(rowdeal.Permutation(5001, SEED))
    expected = numpy_path.take_matrix([numpy_path.map_matrix(Path("in.npy"))], order)
    assert np.array_equal(np.load("out.npy"), expected)
    assert tasks.sources == {"memory"}
    assert "in.npy" in mapped
    # The core writes a part of this size by direct I/O, whole pages first and then the tail.
    assert tasks.named("gather")[0]["parts"][0]["expected_bytes"] >= 4 * MiB


def test_text_that_fits_is_decoded_once(here, tasks, mapped):
    paths = [write(f"in/t.0{index}.gz", LONG_LINES[index::3]) for index in range(3)]
    rowdeal.shuffle("in", "out", seed=SEED, memory="20M", shards=2, compress="none")
    assert read_lines("out/t.00", "out/t.01") == shuffled(numpy_path.read_lines(paths))
    assert {task["task"] for task in tasks} == {"count", "gather"}
    assert scanned_bytes(tasks, "count") == sum(map(os.path.getsize, paths))
    assert tasks.sources == {"memory"}
    assert "t.00.gz" not in mapped


def test_columns_that_fit_only_one_at_a_time_are_not_spilled(here, tasks):
    for name in "abc":
        write(f"in/{name}.txt", LINES)
    rowdeal.shuffle("in", "out", seed=SEED, memory="600K")
    assert all(read_lines(f"out/{name}.txt") == shuffled(LINES) for name in "abc")
    assert tasks.sources == {"memory"}


@pytest.mark.parametrize("name", ["out.npy", "out.npy.zst"])
def test_wide_rows_beyond_the_budget_are_read_where_they_lie(here, tasks, name):
    rows = matrix(500, 12_001)
    paths = [write("a.npy", rows[:123]), write("b.npy", rows[123:])]
    rowdeal.shuffle(paths, name, seed=SEED, memory="1M", concat=True)
    assert read(name).endswith(shuffled(rows).tobytes())
    assert [task["task"] for task in tasks] == ["gather"]
    assert tasks.sources == {"reads"}


@pytest.mark.parametrize("width", [8192, 12_001])
@pytest.mark.parametrize("open_files", [24, 1024])
def test_a_matrix_beyond_the_page_cache_is_read_past_it(
    here, tasks, monkeypatch, width, open_files
):
    monkeypatch.setattr(_machine, "available_memory", lambda: MiB)
    monkeypatch.setattr(_machine, "most_open_files", lambda: open_files)
    rows = matrix(700, width)
    for index, part in enumerate(np.split(rows, [1, 1, 200, 333, 650])):
        write(f"in/m.0{index}.npy", part)
    rowdeal.shuffle("in", "out", seed=SEED, memory="1M", threads=2)
    assert np.array_equal(np.load("out/m.00.npy"), shuffled(rows))
    assert all(task["source"]["direct_files"] for task in tasks.named("gather"))
    rowdeal.verify("out", "in")


def test_a_few_narrow_rows_are_read_where_they_lie(here, tasks):
    rows = matrix(100_000, 8)
    rowdeal.take(write("in.npy", rows), "out.npy", rows=[99_999, 0, 0])
    assert np.array_equal(np.load("out.npy"), rows[[99_999, 0, 0]])
    assert tasks.sources == {"reads"}


def test_narrow_rows_beyond_the_budget_are_spilled_in_several_runs(here, tasks, monkeypatch):
    shrink(monkeypatch)
    rows = matrix(len(LINES), 12)
    write("in/m.npy", rows)
    write("in/t.txt.gz", LINES)
    rowdeal.shuffle("in", "out", seed=SEED, memory=SPILLING, threads=2)
    assert np.array_equal(np.load("out/m.npy"), shuffled(rows))
    assert read_lines("out/t.txt.gz") == shuffled(LINES)
    assert tasks.sources == {"spill"}
    scatters = tasks.named("scatter")
    assert len(scatters) > 2
    assert max(len(task["result"]["indexes"]) for task in scatters) > 2
    assert min(len(task["bucket_bounds"]) for task in scatters) > 10


def overfull_buckets(tasks, rows):
    """The share of buckets that no thread may load, and that are therefore scattered again."""
    verdicts = [
        stop - start > 1 and sum(map(len, rows[start:stop])) > task["source"]["bucket_bytes"]
        for task in tasks.named("gather")
        for start, stop in pairwise(task["source"]["bucket_bounds"])
    ]
    return sum(verdicts) / len(verdicts)


@pytest.mark.parametrize("threads", [1, 3])
def test_too_wide_a_fan_out_is_scattered_again(here, tasks, monkeypatch, threads):
    shrink(monkeypatch)
    monkeypatch.setattr(plan, "MOST_BUCKETS", 2)
    monkeypatch.setattr(plan, "LARGEST_BUCKET", 8 * KiB)
    rowdeal.shuffle(write("in.txt", LINES), "out/", seed=SEED, memory=SPILLING, threads=threads)
    assert read_lines("out/in.txt") == shuffled(LINES)
    assert overfull_buckets(tasks, shuffled(LINES)) == 1
    rowdeal.verify("out")


def test_pareto_lengths_overfill_some_buckets(here, tasks, monkeypatch):
    shrink(monkeypatch)
    monkeypatch.setattr(plan, "LARGEST_BUCKET", 8 * KiB)
    rng = random.Random(0)
    rows = [line + b"." * min(int(9 * rng.paretovariate(1)), 16_000) for line in LINES]
    rowdeal.shuffle(write("in.txt", rows), "out.txt", seed=SEED, memory="64K")
    assert read_lines("out.txt") == shuffled(rows)
    assert 0 < overfull_buckets(tasks, shuffled(rows)) < 0.5


def test_a_thousand_times_the_budget(here, tasks):
    assert os.path.getsize(write("in.txt", LONG_LINES)) > 1000 * 4 * KiB
    rowdeal.shuffle("in.txt", "out.txt", seed=SEED, memory="4K")
    assert read_lines("out.txt") == shuffled(LONG_LINES)
    assert tasks.sources == {"spill"}


def test_a_sample_spills_no_other_rows(here, tasks):
    rowdeal.shuffle(write("in.txt", LINES), "out.txt", seed=SEED, memory=SPILLING, n=100)
    assert read_lines("out.txt") == shuffled(LINES)[:100]
    tallies = [tally for task in tasks.named("scatter") for tally in task["result"]["tallies"]]
    assert sum(tally["rows"] for tally in tallies) == 100
    assert sum(tally["bytes"] for tally in tallies) == os.path.getsize("out.txt")


@pytest.mark.parametrize(("memory", "is_spooled"), [("1G", False), (SPILLING, True)])
def test_pipes_are_held_or_spooled(here, tasks, memory, is_spooled):
    """One writer feeds both pipes in turn, as `tee` would."""

    def feed():
        with open("a.txt", "wb", 0) as first, open("b.txt", "wb", 0) as second:
            for at in range(0, len(LINES), 1000):
                first.write(joined(LINES[at : at + 1000]))
                second.write(joined(LINES[at : at + 1000]).upper())

    for name in "a.txt", "b.txt":
        os.mkfifo(name)
    (writer := threading.Thread(target=feed, daemon=True)).start()
    rowdeal.shuffle(["a.txt", "b.txt"], "out", seed=SEED, memory=memory, threads=1)
    writer.join()
    assert read_lines("out/a.txt") == shuffled(LINES)
    assert read("out/b.txt") == read("out/a.txt").upper()
    assert sum(bool(task["overflow"]) for task in tasks.named("spool")) == 2 * is_spooled


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("memory", [SPILLING, "1G"])
def test_the_order_is_the_same_for_short_and_long_lines(here, memory, threads):
    for width in 5, 500:
        rows = [b"%*d" % (width - 1, row) for row in range(5000)]
        out = f"{width}.txt"
        rowdeal.shuffle(write("in.txt", rows), out, seed=SEED, memory=memory, threads=threads)
        assert list(map(int, read_lines(out))) == list(rowdeal.Permutation(5000, SEED))
