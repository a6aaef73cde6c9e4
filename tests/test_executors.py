"""Jobs on `concurrent.futures` executors. tests/integration has Dask and MPI."""

import errno
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

import rowdeal
from rowdeal._engine import cluster
from tests import corpus, support
from tests.hooks import wait_until
from tests.support import SEED, files_in, numbered_lines, read_lines, write


@pytest.fixture(scope="module")
def processes():
    """Started in another folder than the tests run in."""
    with ProcessPoolExecutor(2, get_context("spawn"), os.chdir, ["/"]) as pool:
        yield pool


@pytest.fixture
def source(here, monkeypatch):
    support.shrink(monkeypatch)
    return corpus.make("in")


class Watched(ThreadPoolExecutor):
    """Passes each task to `around`, with a function that runs it."""

    def __init__(self, around, workers=2):
        super().__init__(workers)
        self.around = around

    def submit(self, function, *arguments):
        if not arguments:
            return super().submit(function)
        task = pickle.loads(arguments[0])
        return super().submit(self.around, task, lambda: function(*arguments))


@pytest.mark.parametrize(
    "options", [{"shards": 5}, {"shards": 1}, {"split": "a=9,b=rest"}, {"n": 3}]
)
def test_processes_write_what_one_does(source, processes, options):
    rowdeal.shuffle(source, "one", seed=SEED, row_numbers=True, **options)
    rowdeal.shuffle(source, "many", seed=SEED, row_numbers=True, executor=processes, **options)
    assert corpus.digests("many") == corpus.digests("one")
    assert files_in("many") == files_in("one")
    rowdeal.verify("many", source, executor=processes)


def test_take_unshuffle_and_info(source, processes):
    rowdeal.shuffle(source, "mixed", seed=SEED)
    rowdeal.unshuffle("mixed", "back", shards=3, executor=processes)
    corpus.assert_holds("back", range(corpus.ROWS))
    rowdeal.take(source, "some", rows=[8, 8, 2999, 0], shards=2, executor=processes)
    corpus.assert_holds("some", [8, 8, 2999, 0])
    assert rowdeal.info(source, executor=processes)["rows"] == corpus.ROWS


def test_the_driver_moves_no_rows_and_a_task_may_run_twice(source, tasks):
    shared = []

    def twice(task, run):
        shared.append(task)
        first = run()
        assert run() == first
        return first

    with Watched(twice) as pool:
        rowdeal.shuffle(source, "out", seed=SEED, shards=6, executor=pool)
    corpus.assert_holds("out")
    assert {task["task"] for task in tasks} == {"inspect"}
    assert {task["task"] for task in shared} == {"count", "scatter", "gather"}
    spills = {file["path"] for task in shared for file in task.get("source", {}).get("files", ())}
    assert len(spills) == sum(task["task"] == "scatter" for task in shared) > 3


def test_what_a_dead_task_left_is_not_published(source):
    def leave_a_draft(task, run):
        for part in task.get("parts", ()):
            Path(os.fsdecode(part["path"])).with_name(".tmpAbCdEf").write_text("half")
        return run()

    with Watched(leave_a_draft) as pool:
        rowdeal.shuffle(source, "out", seed=SEED, executor=pool)
    assert not [name for name in files_in("out") if ".tmp" in name]


def test_bad_data_raises_as_in_one_process(source, processes):
    damaged = Path("in/text.0001.txt.gz")
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(rowdeal.FormatError, match=r"text\.0001\.txt\.gz: truncated"):
        rowdeal.shuffle(source, "out", seed=SEED, executor=processes)
    assert os.listdir() == ["in"]


def test_a_lost_pool_is_a_system_fault(source):
    pool = ProcessPoolExecutor(1, get_context("spawn"), os._exit, [1])
    with pool, pytest.raises(OSError, match="The cluster failed: BrokenProcessPool"):
        rowdeal.shuffle(source, "out", seed=SEED, executor=pool)
    assert os.listdir() == ["in"]


def test_workers_that_share_no_storage_say_so(source, monkeypatch):
    run = cluster._run_on_worker
    monkeypatch.setattr(
        cluster, "_run_on_worker", lambda task, signal: run(task, signal + "-elsewhere")
    )
    with ThreadPoolExecutor(1) as pool, pytest.raises(OSError, match="shared storage") as raised:
        rowdeal.shuffle(source, "out", seed=SEED, executor=pool)
    assert raised.value.errno == errno.ENOENT


def test_an_interrupt_stops_the_task_that_a_worker_is_running(here, request):
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    write("in.txt", [os.urandom(4000).hex().encode() for _ in range(4000)])
    outcomes = []

    def interrupt(task, run):
        if task["task"] == "gather":
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            return run()
        except OSError as error:
            outcomes.append(type(error))
            raise

    with Watched(interrupt) as pool, pytest.raises(KeyboardInterrupt):
        rowdeal.shuffle("in.txt", "out.zst", seed=SEED, level=19, executor=pool)
    wait_until(lambda: outcomes)
    assert outcomes == [InterruptedError]
    assert os.listdir() == ["in.txt"]


def test_one_file(here, processes):
    rowdeal.shuffle(write("in.txt", numbered_lines(99)), "out.txt", seed=SEED, executor=processes)
    assert read_lines("out.txt") == support.shuffled(numbered_lines(99))


@pytest.mark.parametrize(
    ("out", "options", "error"),
    [
        (None, {}, ValueError),
        ("out", {"cluster": "x"}, ValueError),
        ("out", {"executor": 4}, TypeError),
    ],
)
def test_wrong_usage(here, processes, out, options, error):
    with pytest.raises(error):
        rowdeal.shuffle(write("in.txt", [b"a"]), out, seed=1, **{"executor": processes, **options})
