import json
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal.sisa import Container, DatasetError, Trainer
from tests.support import cli, numbered_lines, read_lines, write

pytestmark = pytest.mark.usefixtures("here")

LINES = numbered_lines(60)


def sisa(*arguments, **options):
    return cli("sisa", *arguments, **options)


def report(*arguments, **options):
    return json.loads(sisa(*arguments, "--json", **options).stdout)


@pytest.fixture
def box(here):
    return Container.create("box", 60, 2, 3, contiguous=True)


def test_from_creation_to_an_erased_copy():
    write("a.txt", LINES)
    write("users.txt", [b"user%d\r" % (row % 20) for row in range(60)])
    sisa("create", "box", "a.txt", "--shards=2", "--slices=2", "--groups=users.txt")
    with pytest.raises(DatasetError):
        Container.open("box").accept(rowdeal.Dataset({"a": LINES[::-1]}))
    said = sisa("forget", "box", "--group", "user3", "--note", "ticket 88").stdout
    assert said.startswith(b"Request 1 forgets 3 more rows.")
    assert b"1 request for 3 rows" in sisa("status", "box").stdout
    audit = sisa("audit", "box").stdout.decode()
    assert all(part in audit for part in ("ticket 88", "a.txt", "Not examined"))
    sisa("erase", "box", "a.txt", "-o", "erased.txt")
    assert read_lines("erased.txt") == [b"" if row % 20 == 3 else LINES[row] for row in range(60)]

    write("other.txt", LINES[::-1])
    assert "--vouch" in sisa("erase", "box", "other.txt", "-o", "out.txt", status=1).stderr
    sisa("erase", "box", "other.txt", "-o", "out.txt", "--vouch")
    assert read_lines("out.txt").count(b"") == 3


def test_create_deals_as_python_does():
    risk = np.linspace(0, 1, 60)
    write("risk.npy", risk)
    sisa("create", "box", "--rows=60", "--shards=3", "--slices=2", "--seed=4", "--risk=risk.npy")
    expected = Container.create("expected", 60, 3, 2, 4, risk=risk)
    assert Container.open("box").key(2) == expected.key(2)
    expected.forget(5)
    expected.to_sharded("old")
    sisa("create", "imported", "--from-sharded", "old")
    assert Container.open("imported").rows(0).tolist() == expected.rows(0).tolist()


def test_forget_takes_rows_in_every_way(box):
    plan = report("forget", "box", 12, 25)
    assert (plan["restarts"], plan["rows"], plan["cost"]) == ({"0": 1}, 2, 23.5)
    sisa("forget", "box", "--rows", write("rows.npy", np.array([1, 2])))
    sisa("forget", "box", "--rows", "-", input=b"3\n4\n")
    assert report("forget", "box", 40, "--dry-run")["request"] is None
    sisa("forget", "box", 50, "--fork", "trial")
    assert box.forgotten().tolist() == [1, 2, 3, 4, 12, 25]
    assert report("status", "box", "--label", "trial")["forgotten"] == 7
    status = report("status", "box", "--since", 1)
    plan = status.pop("plan")
    assert (plan["restarts"], plan["rows"], status) == ({"0": 0}, 4, box.status())


def test_the_audit_fails_until_checkpoints_are_purged(box):
    Trainer(box, list, fit=lambda *_: 1, save=lambda _, path: path.touch(), load=str).train()
    box.forget(15)
    (finding,) = report("audit", "box", status=1)["findings"]
    assert len(finding["checkpoints"]) == 2
    assert report("audit", "box", "--purge")["is_clean"]
    assert not any(Path(path).exists() for path in finding["checkpoints"])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("forget box 1 60 --fork new", 1, "nothing was recorded"),
        ("forget box --rows a.txt", 1, "a.txt"),
        ("forget box", 2, "give one of"),
        ("forget box --group ada", 2, "without groups"),
        ("forget box 1 --label typo", 2, "no label"),
        ("status elsewhere", 1, "No container"),
        ("create box --rows 9 --shards 2", 1, "never replaced"),
        ("create new --rows 9", 2, "--shards"),
        ("create new a.txt --rows 9 --shards 2", 2, "has 60"),
        ("create new a.txt --shards 2 --risk a.txt", 1, "one value for each row"),
        ("erase box -o new", 2, "INPUT"),
        ("", 2, "commands:"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(box, words, status, message):
    write("a.txt", LINES)
    assert message in sisa(*words.split(), status=status).stderr
    assert (box.requests(), box.labels(), Path("new").exists()) == ([], ["latest"], False)
