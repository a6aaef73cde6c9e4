"""Signals and closed pipes. Left alone, each job here would run for many minutes, or for ever."""

import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal._output.merging import Merge
from tests.hooks import PATIENCE_SECONDS, before_task, wait_until
from tests.support import (
    COMMAND,
    COMPRESSORS,
    SEED,
    SPILLING,
    arguments_for,
    cli,
    numbered_lines,
    read_lines,
    shuffled,
    write,
)

pytestmark = pytest.mark.usefixtures("here")

ROWS = numbered_lines(200_000)
# The command, which also names each task on stderr as it starts.
ANNOUNCING = """
import os
from rowdeal import _cli
from rowdeal._engine.runner import Runner

def work(runner, step, results, work=Runner._work):
    os.write(2, step.task["task"].encode() + b"\\n")
    work(runner, step, results)

Runner._work = work
_cli.main()
"""


def sparse(path, size):
    Path(path).touch()
    os.truncate(path, size)
    return path


def counting(_):
    frame = COMPRESSORS[".zst"](b"\n" * (64 << 20))
    Path("in.zst").write_bytes(frame * 4096)
    return "count", "shuffle", "in.zst", "out.gz", {"memory": "1M"}


def scattering(_):
    options = {"dim": 1, "dtype": "uint8", "n": 10**7, "memory": "1M"}
    return "scatter", "shuffle", sparse("in.bin", 1 << 37), "out.bin", options


def reading_rows(_):
    options = {"dim": 4096, "memory": "1M"}
    return "gather", "shuffle", sparse("in.bin", 1 << 41), os.devnull, options


def compressing(_):
    """The row is longer than level 19's window, so its repeats are no quicker."""
    write("in.txt", [random.Random(1).randbytes(5 << 20).hex().encode()])
    write("rows.txt", b"0\n" * 200)
    return "gather", "take", "in.txt", "out.zst", {"rows": "rows.txt", "level": 19, "threads": 1}


def waiting_for_input(pipe):
    return "spool", "shuffle", pipe, "out.txt", {}


def waiting_for_a_reader(pipe):
    return "gather", "shuffle", write("in.txt", ROWS), pipe, {"memory": SPILLING}


JOBS = [counting, scattering, reading_rows, compressing, waiting_for_input, waiting_for_a_reader]


@pytest.fixture
def pipe():
    """A pipe that nobody reads, writes or closes."""
    os.mkfifo("pipe")
    descriptor = os.open("pipe", os.O_RDWR)
    yield "pipe"
    os.close(descriptor)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.parametrize("job", JOBS)
def test_a_signal_stops_the_command(job, number, pipe):
    task, command, src, out, options = job(pipe)
    before = sorted(os.listdir())
    seed = {"seed": SEED} if command == "shuffle" else {}
    words = arguments_for(
        command, None if src == pipe else src, None if out == pipe else out, **options, **seed
    )
    with open(pipe, "r+b", buffering=0) as stream:
        run = subprocess.Popen(
            [sys.executable, "-c", ANNOUNCING, *words, "--quiet"],
            stdin=stream,
            stdout=stream,
            stderr=subprocess.PIPE,
            text=True,
        )
    with run:
        try:
            assert f"{task}\n" in run.stderr
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.1)
            run.send_signal(number)
            assert run.wait(PATIENCE_SECONDS) == 130
            assert run.stderr.read().replace(f"{task}\n", "") == "rowdeal: interrupted\n"
        finally:
            run.kill()
    assert sorted(os.listdir()) == before


@pytest.fixture
def ctrl_c():
    """Python ignores SIGINT if its parent did."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("job", JOBS)
def test_ctrl_c_stops_a_python_call_and_its_threads(job, pipe, ctrl_c, monkeypatch):
    task, command, src, out, options = job(pipe)
    before, threads = sorted(os.listdir()), set(threading.enumerate())
    before_task(monkeypatch, task, threading.Timer(0.1, ctrl_c).start)
    with pytest.raises(KeyboardInterrupt):
        getattr(rowdeal, command)(src, out, **options)
    wait_until(lambda: set(threading.enumerate()) <= threads)
    assert sorted(os.listdir()) == before


def test_ctrl_c_never_leaves_a_folder_half_replaced(monkeypatch):
    def interrupt_once(*_):
        monkeypatch.setattr(Merge, "_move_in", move_in)
        raise KeyboardInterrupt

    rows, move_in = np.arange(100), Merge._move_in
    rowdeal.shuffle(write("in.npy", rows), "out/", seed=1)
    monkeypatch.setattr(Merge, "_move_in", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        rowdeal.shuffle("in.npy", "out", seed=SEED, overwrite=True)
    assert sorted(os.listdir("out")) == ["in.npy", "rowdeal.json"]
    assert np.array_equal(np.load("out/in.npy"), shuffled(rows))


def test_nohup_is_honoured():
    command = ["nohup", *COMMAND, "shuffle", "-o", "out.txt", "--quiet"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as run:
        run.stdin.write(b"row\n" * (1 << 20))  # returns once the run is reading
        run.send_signal(signal.SIGHUP)
        run.communicate()
    assert run.returncode == 0


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("memory", ["1G", SPILLING])
def test_a_reader_that_has_enough_ends_the_run_quietly(memory):
    words = arguments_for("shuffle", write("in.txt", ROWS), seed=SEED, memory=memory, quiet=True)
    with subprocess.Popen(
        [*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == shuffled(ROWS)[0] + b"\n"
        run.stdout.close()
        assert run.stderr.read() == b""
    assert run.returncode == 0


def test_a_report_that_nobody_reads_is_no_error(closed_pipe):
    assert cli("info", write("in.txt", b"a\n"), stdout=closed_pipe).stderr == ""


def test_messages_that_nobody_reads_change_no_outcome(closed_pipe):
    words = "shuffle", write("in.txt", ROWS[:9]), "-o", "out.txt", "--seed", SEED
    cli(*words, stderr=closed_pipe)
    assert read_lines("out.txt") == shuffled(ROWS[:9])
    cli(*words, stderr=closed_pipe, status=1)


def test_a_shared_pipe_stays_blocking():
    reader, writer = os.pipe()
    cli("shuffle", write("in.txt", b"a\n"), stdout=writer)
    assert os.get_blocking(writer)
    assert os.read(reader, 9) == b"a\n"
    os.close(reader)
    os.close(writer)
