import copy
import gc
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc
from itertools import chain, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowdeal
from rowdeal import Dataset, Loader, Permutation
from tests.support import joined, numbered_lines, write

pytestmark = pytest.mark.usefixtures("alone")


@pytest.fixture(scope="module")
def alone():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RANK", raising=False)
        patch.delenv("WORLD_SIZE", raising=False)
        yield


def numbers(count):
    return Dataset({"x": np.arange(count) * 10})


def order(count, epoch=0, seed=0):
    return list(Permutation(count, seed, epoch))


def rows_of(batches):
    return [row for batch in batches for row in batch.rows.tolist()]


def world(dataset, batch_size, size, **options):
    return [
        Loader(dataset, batch_size, rank=rank, world_size=size, **options) for rank in range(size)
    ]


def steps_of(loaders):
    """Each step's batches, by rank. Fails if the ranks take different numbers of steps."""
    return zip(*loaders, strict=True)


@pytest.mark.parametrize(
    ("rows", "drop_last", "sizes"),
    [
        (12, False, [[2, 2, 2], [2, 2, 2]]),
        (10, False, [[2, 2, 2], [2, 1, 1]]),
        (9, False, [[2, 2, 2], [1, 1, 1]]),
        (8, False, [[3, 3, 2]]),
        (3, False, [[1, 1, 1]]),
        (11, True, [[2, 2, 2]]),
        (0, False, []),
    ],
)
def test_the_last_step(rows, drop_last, sizes):
    loaders = world(numbers(rows), 2, 3, drop_last=drop_last)
    for epoch in range(2):
        steps = list(steps_of(loaders))
        assert [[len(batch["x"]) for batch in step] for step in steps] == sizes
        taken = [row for step in steps for row in rows_of(step)]
        assert taken == order(rows, epoch)[: sum(map(sum, sizes))]
    assert len(loaders[0]) == len(sizes)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(8, 90),
    seed=st.integers(0, 2**64 - 1),
    shuffle=st.booleans(),
    threads=st.integers(0, 2),
    legs=st.lists(st.tuples(st.integers(1, 8), st.integers(1, 9), st.integers(0, 25)), max_size=6),
)
def test_any_cut_and_any_world_size_give_each_row_once_in_one_order(
    rows, seed, shuffle, threads, legs
):
    dataset, taken = numbers(rows), []
    state = Loader(dataset, 1, seed, shuffle=shuffle).state_dict()
    for size, batch_size, steps in legs:
        loaders = world(dataset, batch_size, size, seed=seed, shuffle=shuffle, threads=threads)
        for loader in loaders:
            loader.load_state_dict(json.loads(json.dumps(state)))
        epochs = (step for _ in range(steps) for step in steps_of(loaders))
        for step in islice(epochs, steps):
            assert all(len(batch.rows) and (batch["x"] == batch.rows * 10).all() for batch in step)
            taken += rows_of(step)
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    rest = Loader(dataset, 7, seed, shuffle=shuffle)
    rest.load_state_dict(state)
    taken += rows_of(rest)
    epochs = [order(rows, epoch, seed) if shuffle else range(rows) for epoch in range(rest.epoch)]
    assert taken == [row for epoch in epochs for row in epoch]


def test_rows_too_few_for_the_new_ranks_open_the_next_epoch():
    before = Loader(numbers(10), 4)
    list(islice(before, 2))
    loaders = world(numbers(10), 2, 3)
    for loader in loaders:
        loader.load_state_dict(before.state_dict())
        loader.set_epoch(0)
        assert list(loader) == []
        loader.set_epoch(1)
    taken = [row for step in steps_of(loaders) for row in rows_of(step)]
    assert taken == order(10)[8:] + order(10, 1)


def test_iterating_goes_on_after_a_break():
    loader = Loader(numbers(10), 4)
    assert rows_of(next(iter(loader)) for _ in range(6)) == order(10) + order(10, 1)
    assert loader.epoch == 2


def test_a_loop_within_a_loop_shares_the_epoch():
    loader, taken = Loader(numbers(40), 4), []
    for batch in loader:
        taken += rows_of([batch, next(iter(loader))])
    assert taken == order(40)


@pytest.mark.parametrize("saved_after", [1, 3, "the loop"])
def test_set_epoch_keeps_a_resumed_place(saved_after):
    first = Loader(numbers(10), 4)
    taken = rows_of(first if saved_after == "the loop" else islice(first, saved_after))
    state, second = first.state_dict(), Loader(numbers(10), 4)
    second.load_state_dict(state)
    for epoch in range(state["epoch"], 2):
        second.set_epoch(epoch)
        taken += rows_of(second)
    assert taken == order(10) + order(10, 1)


def test_set_epoch_repeats_or_skips_epochs():
    loader = Loader(numbers(10), 4)
    for epoch in (0, 0, 7, 2):
        loader.set_epoch(epoch)
        assert [loader.epoch for _ in copy.copy(loader)] == [epoch] * 3
        assert rows_of(loader) == order(10, epoch)


def test_a_resume_takes_no_longer_far_into_an_epoch():
    count = 10**15
    loader = Loader(Dataset({"x": np.broadcast_to(0, count)}), 4)
    loader.load_state_dict({**loader.state_dict(), "epoch": 9, "position": count - 6})
    assert rows_of(loader) == Permutation(count, 0, 9)[-6:].tolist()


def test_version_1_loads_and_is_written_alike():
    saved = (
        '{"version": 1, "fingerprint": "7c1bfcb5a6d71b72d7ec7dde6bc7d69d", "rows": 10, '
        '"seed": 7, "shuffle": true, "epoch": 1, "position": 4}'
    )
    loader = Loader(numbers(10), 4)
    loader.load_state_dict(json.loads(saved))
    assert json.dumps(loader.state_dict()) == saved
    assert rows_of(loader) == order(10, epoch=1, seed=7)[4:] == [2, 8, 3, 7, 0, 4]


def test_a_state_fits_a_copy_of_the_data_and_nothing_else(here):
    lines = numbered_lines(100)
    write("a.txt", joined(lines))
    write("elsewhere/b.0.gz", joined(lines[:30]))
    write("elsewhere/b.1.gz", joined(lines[30:]))
    first = Loader(rowdeal.open("a.txt"), 8, seed=4)
    next(iter(first))
    second = Loader(rowdeal.open({"text": "elsewhere"}), 8)
    second.load_state_dict(state := first.state_dict())
    texts = [line for batch in second for line in batch["text"]]
    assert texts == [lines[row] for row in order(100, seed=4)[8:]]
    for other in (lines[:99], lines[::-1]):
        loader = Loader(Dataset({"text": other}), 8)
        with pytest.raises(rowdeal.StateError, match=f"{state['fingerprint']}, against"):
            loader.load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer rowdeal"),
        ({"version": None}, "not the state"),
        ({"position": 11}, "position is 11"),
        ({"position": -1}, "position is -1"),
        ({"epoch": 1.0}, "epoch is 1.0"),
        ({"seed": 2**64}, "seed"),
    ],
)
def test_bad_states(change, message):
    loader = Loader(numbers(10), 4)
    with pytest.raises(rowdeal.StateError, match=message):
        loader.load_state_dict({**loader.state_dict(), **change})


def test_ranks_come_from_the_environment_at_the_first_iteration(monkeypatch):
    loader, whole = Loader(numbers(8), 2, shuffle=False), Loader(numbers(8), 2, world_size=1)
    assert len(loader) == 4
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="set RANK"):
        iter(loader)
    monkeypatch.setenv("RANK", "1")
    assert rows_of(loader) == [2, 3, 6, 7]
    assert rows_of(whole) == order(8)
    monkeypatch.setenv("RANK", "first")
    assert rows_of(loader) == [2, 3, 6, 7]
    with pytest.raises(ValueError, match="RANK must be"):
        iter(Loader(numbers(8), 2))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"batch_size": 0}, ValueError),
        ({"batch_size": 1.0}, TypeError),
        ({"seed": -1}, ValueError),
        ({"rank": 2, "world_size": 2}, ValueError),
        ({"rank": 1}, ValueError),
        ({"world_size": 2}, ValueError),
        ({"rank": 0, "world_size": 4}, ValueError),
        ({"batch_size": 4, "drop_last": True}, ValueError),
        ({"dataset": np.arange(3)}, TypeError),
    ],
)
def test_bad_arguments(options, error):
    with pytest.raises(error):
        iter(Loader(**{"dataset": numbers(3), "batch_size": 1, **options}))


WIDE = np.arange(4000 * 1024, dtype=np.int32).reshape(4000, 1024)


def test_nothing_that_the_user_holds_is_overwritten():
    held, loader = [], Loader(Dataset({"x": WIDE}), 20)
    for step, batch in enumerate(chain(loader, loader)):
        if step % 3 == 0:
            held.append((batch.rows[1], [batch["x"][1], batch["x"].T[:, 1].data][step % 2]))
    assert all(np.array_equal(values, WIDE[row]) for row, values in held)


def test_it_reads_ahead_within_bounds_and_counts_only_what_it_delivered():
    loader = Loader(Dataset({"x": WIDE}).subset(np.arange(10**5) % 4000), 256, threads=2)
    tracemalloc.start()
    try:
        for _ in islice(loader, 30):
            time.sleep(0.005)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 4 << 20 < peak < 48 << 20
    assert loader.state_dict()["position"] == 30 * 256


def test_an_idle_loader_keeps_no_large_batch_and_pickles_no_batch():
    dataset = Dataset({"x": np.broadcast_to(WIDE[0], (8000, 1024))})
    small, large = Loader(dataset, 50), Loader(dataset, 4000)
    tracemalloc.start()
    try:
        assert sum(len(batch.rows) for batch in large) == len(dataset)
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()
    unused = len(pickle.dumps(small))
    assert len(rows_of(small)) == len(dataset)
    assert len(pickle.dumps(small)) < unused + 100


def test_no_thread_is_left_behind():
    before, loader = threading.active_count(), Loader(numbers(1000), 4)
    gc.disable()
    try:
        for _ in loader:
            assert threading.active_count() > before
            break
        assert threading.active_count() == before
        batches = iter(loader)
        list(batches)
        assert threading.active_count() == before
    finally:
        gc.enable()


def test_an_open_loop_does_not_hold_up_the_exit():
    code = (
        "import rowdeal; it = iter(rowdeal.Loader(rowdeal.Dataset({'x': range(999)}), 1)); next(it)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_loop_goes_on_in_a_forked_child():
    batches = iter(Loader(numbers(1000), 4))
    next(batches)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(rows_of(batches) != order(1000)[4:]), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_file_that_shrinks_under_the_readers_is_an_error(here):
    np.save("whole.npy", WIDE)
    for steps in range(1, 6):
        shutil.copy("whole.npy", "a.npy")
        loader = Loader(rowdeal.open("a.npy"), 50)
        batches = iter(loader)
        delivered = list(islice(batches, steps))
        os.truncate("a.npy", 4096)
        with pytest.raises(rowdeal.InputChangedError, match=r"a\.npy"):
            delivered.extend(batches)
        assert all(np.array_equal(batch["a.npy"], WIDE[batch.rows]) for batch in delivered)
        assert loader.state_dict()["position"] == 50 * len(delivered)


def test_rows_are_right_when_the_page_cache_is_cold(here):
    lines = numbered_lines(len(WIDE), "long " * 300)
    write("a.txt", joined(lines))
    np.save("a.npy", WIDE)
    dataset = rowdeal.open({"text": "a.txt", "x": "a.npy"})
    for name in ("a.txt", "a.npy"):
        with open(name) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for batch in Loader(dataset, 100):
        assert batch["text"] == [lines[row] for row in batch.rows]
        assert np.array_equal(batch["x"], WIDE[batch.rows])


def test_tensors_without_torch_name_the_extra():
    code = """
import sys, rowdeal
sys.modules["torch"] = None
rowdeal.Loader(rowdeal.Dataset({"x": [1]}), 1, tensors=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert b"pip install 'rowdeal[torch]'" in done.stderr
