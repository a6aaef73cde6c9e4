"""A kill at any moment leaves all or nothing, and the same command finishes the job."""

import itertools
import os
import random
import shutil
from functools import partial

import pytest

import rowdeal
from rowdeal._names import MANIFEST
from rowdeal._output import journal
from tests.hooks import killed
from tests.resuming import LARGE, MEDIUM, SMALL, assert_clean, contents
from tests.resuming import corpus as corpus
from tests.resuming import machine as machine
from tests.support import SEED, snapshot

pytestmark = pytest.mark.usefixtures("corpus")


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
