"""After a kill, the same command finishes the job. These tiny jobs journal like long ones."""

import itertools
import json
import os
import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal import _machine
from rowdeal._names import MANIFEST, WORK_FOLDER
from rowdeal._output import journal
from rowdeal._output.staging import Staging
from tests.hooks import before_call, before_task, killed, wait_until
from tests.support import (
    SEED,
    arguments_for,
    cli,
    files_in,
    numbered_lines,
    read,
    read_lines,
    shrink,
    shuffled,
    snapshot,
    write,
)

pytestmark = pytest.mark.usefixtures("corpus")

LINES = numbered_lines(24_000)
MATRIX = np.arange(24_000 * 4, dtype="i4").reshape(-1, 4)
# Default budgets at which both columns spill, only the text does, and neither.
SMALL, MEDIUM, LARGE = 16 << 10, 520 << 10, 1 << 30
WORK = Path(f".out{WORK_FOLDER}")
shuffle = partial(rowdeal.shuffle, "in", "out", seed=SEED, shards=6)


@pytest.fixture
def corpus(here, monkeypatch):
    for part in range(4):
        rows = slice(6000 * part, 6000 * (part + 1))
        write(f"in/text.{part:04}.gz", LINES[rows])
        write(f"in/matrix.{part:04}.npy", MATRIX[rows])
    shrink(monkeypatch)
    monkeypatch.setattr("rowdeal._engine.counting.PIECE_BYTES", 1 << 20)  # a task for each part
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 0)
    monkeypatch.setattr(journal.Journal, "interval_seconds", 0)


@pytest.fixture
def machine(monkeypatch):
    def set_defaults(budget, threads=1):
        monkeypatch.setattr(_machine, "available_memory", lambda: 2 * budget)
        monkeypatch.setattr(_machine, "usable_cpus", lambda: threads)

    set_defaults(SMALL)
    return set_defaults


def contents(out):
    """The decoded bytes of each visible file. Of a manifest, what no thread count changes."""
    if os.path.isfile(out):
        return {"": read(out)}
    names = [name for name in files_in(out) if not name.startswith(".")]
    return {name: _decoded(Path(out, name)) for name in names}


def _decoded(path):
    if path.name != MANIFEST:
        return read(path)
    return json.loads(path.read_text(), object_hook=lambda fields: fields | {"bytes": None})


def assert_clean(*names):
    assert sorted(os.listdir()) == sorted(["in", *names])
    assert not list(Path().rglob(f"*{WORK_FOLDER}"))


def assert_shuffled(seed=SEED):
    assert read_lines(*sorted(Path("out").glob("text*"))) == shuffled(LINES, seed)
    matrix = np.concatenate([np.load(path) for path in sorted(Path("out").glob("matrix*"))])
    assert np.array_equal(matrix, shuffled(MATRIX, seed))
    rowdeal.verify("out")
    assert_clean("out")


def assert_all_or_nothing(found, old, new, is_refused):
    """Only an existing folder is ever seen half way, and then with files of one output alone."""
    if found not in (old, new):
        assert is_refused
        assert MANIFEST not in found
        assert any(all(whole.get(name) == found[name] for name in found) for whole in (old, new))


def look_at(out):
    try:
        rowdeal.info(out, memory="1G")
    except (rowdeal.Error, OSError) as error:
        return contents(out), "is an unfinished output" in str(error)
    return contents(out), False


def run_again(job, overwrites):
    """A job that was killed after publishing is refused, unless it overwrites."""
    try:
        job()
    except FileExistsError:
        assert not overwrites


# How many tasks of each kind, or operations on files, every job below has at least.
STAGES = {"count": 2, "scatter": 2, "gather": 6, "free": 2, "publish": 12}


@pytest.mark.parametrize("case", range(50))
def test_a_kill_at_any_moment(case, machine, monkeypatch):
    dice, stage = random.Random(case), list(STAGES)[case % 5]
    place = ["new", "empty", "old"][case % 3]
    options = {"shards": dice.choice([6, 12, 30]), "row_numbers": dice.random() < 0.3}
    options["tmp_dir"] = dice.choice([None, os.environ["TMPDIR"]])
    command = dice.choice([rowdeal.shuffle, rowdeal.shuffle, rowdeal.take])
    if command is rowdeal.take:
        options["rows"] = dice.choices(range(24_000), k=25_000)
    else:
        options |= {"seed": dice.choice([None, SEED]), "split": dice.choice([None, "a=0,b=rest"])}
    if place == "empty":
        os.mkdir("out")
    elif place == "old":
        rowdeal.shuffle("in", "out", seed=1, shards=8)
    job = partial(command, "in", "out", overwrite=place == "old", **options)
    old, inputs = contents("out"), snapshot("in")

    def change_machine(budgets=(SMALL, MEDIUM, LARGE)):
        machine(dice.choice(budgets), dice.choice([1, 2, 4]))
        monkeypatch.setattr(journal.Journal, "interval_seconds", dice.choice([0, 0, 0.005, 60]))

    change_machine([SMALL] if stage in ("scatter", "free") else [SMALL, LARGE])
    assert killed(job, stage, dice.randrange(STAGES[stage]), dice.uniform(0, 0.004))
    seen = [look_at("out")]
    again = partial(run_again, job, place == "old")
    if dice.random() < 0.5:
        change_machine()
        killed(again, None, dice.randrange(12), dice.uniform(0, 0.004))
        seen.append(look_at("out"))
    change_machine()
    again()

    assert_clean("out")
    assert snapshot("in") == inputs
    new = contents("out")
    if command is rowdeal.shuffle:
        assert options["seed"] in (None, new[MANIFEST]["seed"])
        options["seed"] = new[MANIFEST]["seed"]
    command("in", "unbroken", memory="1G", **options)
    assert new == contents("unbroken")
    for found, is_refused in seen:
        # A job that overwrites starts afresh once it has published, and may draw another seed.
        is_other_draw = MANIFEST in found and found[MANIFEST]["seed"] not in (
            1,
            options.get("seed"),
        )
        if is_other_draw:
            assert place == "old"
            command("in", "draw", overwrite=True, **options | {"seed": found[MANIFEST]["seed"]})
        assert_all_or_nothing(found, old, contents("draw") if is_other_draw else new, is_refused)


@pytest.mark.parametrize("place", ["new file", "old file", "new folder", "empty", "old folder"])
def test_a_kill_at_every_step_of_publishing(place, machine):
    src, options = "in/text.0000.gz", {"tmp_dir": os.environ["TMPDIR"]}
    if "file" not in place:
        options["split"] = "a=10,b=rest"
    overwrites = "old" in place.split()
    job = partial(rowdeal.shuffle, src, "out", seed=SEED, overwrite=overwrites, **options)
    rowdeal.shuffle(src, "../new", seed=SEED, **options)
    rowdeal.shuffle(src, "../old", seed=1, split=None if "file" in place else "b=10,c=rest")
    old, new = contents("../old") if overwrites else {}, contents("../new")
    for step in itertools.count():
        if overwrites:
            (shutil.copy if "file" in place else shutil.copytree)("../old", "out")
        elif place == "empty":
            os.mkdir("out")
        if not killed(job, "publish", step):
            break
        found, is_refused = look_at("out")
        assert_all_or_nothing(found, old, new, is_refused and "new" not in place)
        run_again(job, overwrites)
        assert contents("out") == new
        assert_clean("out")
        assert not os.listdir(os.environ["TMPDIR"])
        (os.unlink if "file" in place else shutil.rmtree)("out")
    assert step > 8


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
