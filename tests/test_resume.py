"""What a second run keeps of a killed one, and what it must never reuse."""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import pytest

import rowdeal
from rowdeal._names import MANIFEST
from rowdeal._output import journal
from rowdeal._output.staging import Staging
from tests.hooks import before_call, before_task, killed, wait_until
from tests.resuming import LARGE, LINES, MATRIX, SMALL, WORK, assert_shuffled, contents, shuffle
from tests.resuming import corpus as corpus
from tests.resuming import machine as machine
from tests.support import SEED, arguments_for, cli, read_lines, write

pytestmark = pytest.mark.usefixtures("corpus")


def staged_inodes():
    return {path.name: path.stat().st_ino for path in (WORK / "output").glob("[!.]*")}


def written_by(tasks):
    parts = [part for task in tasks.named("gather") for part in task["parts"]]
    return {os.path.basename(os.fsdecode(part["path"])) for part in parts}


@pytest.mark.parametrize(("before", "after"), list(itertools.product([SMALL, LARGE], repeat=2)))
def test_finished_stages_and_parts_are_kept(machine, tasks, before, after):
    machine(before)
    assert killed(shuffle, "gather", 9)
    finished = staged_inodes()
    machine(after, threads=4)
    shuffle()
    assert len(finished) == 9
    assert len(written_by(tasks)) == 3
    assert finished == {name: os.stat(f"out/{name}").st_ino for name in finished}
    if before == SMALL:
        assert tasks.sources == {"spill"}
        assert {task["task"] for task in tasks} <= {"gather", "free"}
    assert_shuffled()


def test_parts_are_kept_when_tasks_group_them_differently(machine, tasks):
    machine(LARGE, threads=1)
    assert killed(partial(shuffle, shards=60), "gather", 1)
    finished = staged_inodes()
    machine(LARGE, threads=4)
    shuffle(shards=60)
    assert finished
    assert not written_by(tasks) & finished.keys()
    assert_shuffled()


def test_finished_scatters_are_kept(machine, tasks):
    shuffle()
    unbroken = len(tasks.named("scatter"))
    shutil.rmtree("out")
    assert killed(shuffle, "scatter", 3)
    tasks.clear()
    shuffle()
    assert len(tasks.named("scatter")) == unbroken - 3
    assert_shuffled()


def test_the_drawn_seed_is_kept_though_no_task_has_ended(machine, capfd):
    job = partial(shuffle, seed=None)

    def stalled():
        before_task(pytest.MonkeyPatch(), "count", lambda: wait_until((WORK / "journal").exists))
        job()

    assert killed(stalled, "count", 1)
    seed = int(capfd.readouterr().err.removeprefix("Drew seed "))
    assert job().seed == seed
    assert_shuffled(seed)


def test_the_command_resumes(machine):
    assert killed(partial(shuffle, seed=None), "gather", 9)
    finished = staged_inodes()
    assert "Resuming" in cli(*arguments_for("shuffle", "in", "out", shards=6)).stderr
    assert finished == {name: os.stat(f"out/{name}").st_ino for name in finished}
    assert_shuffled(contents("out")[MANIFEST]["seed"])


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 10)])
def test_a_lost_part_is_not_rebuilt_from_freed_spill(machine, tasks, damage):
    assert killed(shuffle, "gather", 5)
    damage(WORK / "output" / min(staged_inodes()))
    shuffle()
    assert tasks.named("scatter")
    assert_shuffled()


def test_a_tmp_dir_that_was_emptied_is_filled_again(machine, monkeypatch):
    job = partial(shuffle, tmp_dir=os.environ["TMPDIR"])
    assert killed(job, "gather", 2)
    shutil.rmtree(*Path(os.environ["TMPDIR"]).iterdir())
    # The second run spills in other runs, and dies before its journal is due.
    monkeypatch.setattr("rowdeal._engine.plan.Plan.scatter_memory", lambda *_: (4096, 1 << 20))
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 60)
    assert killed(job, "gather", 0)
    job()
    assert_shuffled()


def test_a_torn_journal_loses_only_its_last_line(machine, tasks):
    assert killed(shuffle, "gather", 9)
    # Spill has been freed on the word of the whole lines, so the torn one is a further line.
    with open(WORK / "journal", "a") as file:
        file.write('\n{"part 1 3": [12')
    assert killed(shuffle, "gather", 2)
    shuffle()
    assert len(written_by(tasks)) == 1
    assert_shuffled()


@pytest.mark.parametrize(
    "other", [{"seed": 8}, {"seed": None}, {"shards": 5}, {"level": 1}, {"n": 23_999}], ids=str
)
def test_leftovers_of_other_options_are_never_reused(machine, tasks, other):
    assert killed(partial(shuffle, tmp_dir=os.environ["TMPDIR"], **other), "gather", 9)
    shuffle(tmp_dir=os.environ["TMPDIR"])
    assert len(written_by(tasks)) == 12
    assert_shuffled()


def test_leftovers_of_other_inputs_are_never_reused(machine):
    write("in/matrix.0000.npy", MATRIX[:6000] + 1)
    before = os.stat("in/matrix.0000.npy")
    assert killed(shuffle, "gather", 9)
    write("in/matrix.0000.npy", MATRIX[:6000])
    os.utime("in/matrix.0000.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    shuffle()
    assert_shuffled()


def test_leftovers_of_another_row_list_are_never_reused(machine):
    take = partial(rowdeal.take, "in/text.*", "out", shards=6)
    assert killed(partial(take, rows=range(24_000)), "gather", 4)
    take(rows=range(23_999, -1, -1))
    assert read_lines(*sorted(Path("out").glob("text*"))) == LINES[::-1]


def test_leftovers_of_a_file_are_not_reused_for_a_folder(machine):
    assert killed(partial(rowdeal.shuffle, "in/text.0000.gz", "out", seed=SEED), "gather", 0)
    rowdeal.shuffle("in/text.0000.gz", "out/", seed=SEED)
    assert rowdeal.verify("out").rows == 6000


def test_a_pipe_is_never_taken_for_an_earlier_one(machine):
    def job(data):
        reader, writer = os.pipe()
        os.write(writer, data)
        os.close(writer)
        os.dup2(reader, 0)
        rowdeal.shuffle({"text": "-"}, "out", seed=SEED, memory="1G", overwrite=True)

    os.mkdir("out")
    for step in itertools.count():
        if not killed(partial(job, b"first\n"), "publish", step):
            break
        assert not killed(partial(job, b"second\n"), "scatter", 0)
        assert read_lines("out/text") == [b"second"]


def test_a_refused_run_leaves_the_work_alone(machine, tasks):
    shuffle(seed=1)
    assert killed(partial(shuffle, overwrite=True), "gather", 9)
    with pytest.raises(FileExistsError):
        shuffle()
    machine(4096)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rowdeal._engine.budget.HEADROOM", 0)
        with pytest.raises(rowdeal.BudgetError):
            shuffle(overwrite=True)
    machine(SMALL)
    tasks.clear()
    shuffle(overwrite=True)
    assert len(written_by(tasks)) == 3
    assert_shuffled()


@pytest.mark.parametrize("exists", [False, True])
def test_an_output_below_its_input_resumes(machine, exists):
    if exists:
        os.mkdir("in/out")
    job = partial(rowdeal.shuffle, "in", "in/out", seed=SEED, shards=6)
    assert killed(job, "gather", 9)
    job()
    os.rename("in/out", "out")
    assert_shuffled()


def test_the_scratch_of_a_killed_stream_is_cleared(machine):
    job = partial(rowdeal.shuffle, "in/text.0000.gz", os.devnull, seed=SEED)
    assert killed(job, "gather", 0)
    assert os.listdir(os.environ["TMPDIR"])
    job()
    assert not os.listdir(os.environ["TMPDIR"])


@pytest.mark.parametrize("is_long", [False, True])
def test_ctrl_c_keeps_only_long_work(machine, monkeypatch, tasks, is_long):
    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(journal, "WORTH_KEEPING_SECONDS", 0 if is_long else 600)
        before_call(patch, Staging, "publish", interrupt)
        with pytest.raises(KeyboardInterrupt) as raised:
            shuffle()
    assert WORK.exists() == is_long == ("resumes" in str(vars(raised.value)))
    tasks.clear()
    shuffle()
    assert bool(tasks) != is_long
    assert_shuffled()


def test_a_short_job_writes_no_journal(machine, monkeypatch):
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 600)
    seen = []
    before_call(monkeypatch, Staging, "publish", lambda: seen.extend(os.listdir(WORK)))
    shuffle()
    assert sorted(seen) == ["lock", "output", "scratch"]
