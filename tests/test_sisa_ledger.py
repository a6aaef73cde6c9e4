import hashlib
import multiprocessing
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal.sisa import Container, Trainer

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def box(here):
    """Shard 0 has the slices 0-9, 10-19 and 20-29, and shard 1 the next thirty rows."""
    return Container.create("box", 60, 2, 3, contiguous=True)


def execute(script):
    with closing(sqlite3.connect("box/container.sqlite")) as db:
        db.executescript(script)


def test_requests_add_up(box):
    first = box.forget([25, 12, 12], note="it's ticket 1; --")
    assert (first.restarts, first.rows, first.request) == ({0: 1}, 2, 1)
    assert (first.cost, first.full_cost) == ((19 + 28) / 2, (10 + 19 + 28 + 10 + 20 + 30) / 2)
    second = Container.open("box").forget({12, 59})
    assert (second.restarts, second.rows, second.request) == ({1: 2}, 1, 2)
    assert box.forget(np.array(59)).restarts == {}

    assert box.forgotten().tolist() == [12, 25, 59]
    assert box.plan().restarts == {0: 1, 1: 2}
    assert box.plan(since=first.request).restarts == {1: 2}
    assert [(each.id, each.note, each.rows.tolist()) for each in box.requests()] == [
        (1, "it's ticket 1; --", [12, 25]),
        (2, "", [12, 59]),
        (3, "", [59]),
    ]


def test_a_dry_run_or_an_empty_request_records_nothing(box):
    assert box.forget(31, dry_run=True).restarts == {1: 0}
    assert box.forget([]).request is None
    assert box.requests() == []


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (IndexError, {"rows": [1, 60]}),
        (IndexError, {"rows": [1, -1]}),
        (IndexError, {"rows": [1, 2**70]}),
        (TypeError, {"rows": [1, 2.5]}),
        (TypeError, {"rows": "12"}),
        (TypeError, {"rows": np.arange(60) > 3}),
        (TypeError, {"rows": 1, "note": 5}),
        (ValueError, {"groups": "ada"}),
        (ValueError, {}),
    ],
)
def test_a_bad_request_records_nothing(box, error, arguments):
    with pytest.raises(error):
        box.forget(**arguments)
    assert box.requests() == []


def test_a_scenario_goes_its_own_way(box):
    box.forget(1)
    box.fork("what if").forget(2)
    box.forget(3)
    assert box.forgotten().tolist() == [1, 3]
    assert Container.open("box", "what if").forgotten().tolist() == [1, 2]
    assert box.labels() == ["latest", "what if"]
    with pytest.raises(ValueError, match="no label 'typo'"):
        Container.open("box", "typo")
    for label in ("what if", "", "../up", "a\nb"):
        with pytest.raises(ValueError, match="label"):
            box.fork(label)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_lose_no_request_and_count_each_row_once(box):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        plans = pool.map(box.forget, [row // 2 for row in range(120)], chunksize=1)
    assert sorted(plan.request for plan in plans) == list(range(1, 121))
    assert sum(plan.rows for plan in plans) == 60
    assert box.forgotten().tolist() == list(range(60))


FORGETS_UNTIL_KILLED = """
import numpy as np, rowdeal.sisa
box = rowdeal.sisa.Container.open("big")
while True:
    print(box.forget(np.arange(5000) + len(box.forgotten())).request, flush=True)
"""


def test_a_kill_keeps_each_acknowledged_request_and_splits_none():
    Container.create("big", 10**9, 20, 50)
    for count in (1, 4, 9):
        command = [sys.executable, "-c", FORGETS_UNTIL_KILLED]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            acknowledged = [int(child.stdout.readline()) for _ in range(count)][-1]
            while not os.path.exists("big/container.sqlite-journal"):
                assert child.poll() is None
            child.kill()
        box = Container.open("big")
        assert len(box.requests()) >= acknowledged
        assert np.array_equal(box.forgotten(), np.arange(5000 * len(box.requests())))


def test_a_newer_or_damaged_container_is_refused(box):
    execute("PRAGMA user_version = 2")
    with pytest.raises(rowdeal.FormatError, match=r"version 2.*upgrade"):
        Container.open("box")
    execute("PRAGMA application_id = 0")
    with pytest.raises(rowdeal.FormatError, match="not the database of a container"):
        Container.open("box")
    batches = box.batches(list, 0, batch_size=1)
    Path("box/container.sqlite").write_bytes(b"text" * 1000)
    for use in (lambda: Container.open("box"), lambda: box.forget(1), lambda: next(batches)):
        with pytest.raises(rowdeal.FormatError, match="damaged"):
            use()


def test_a_damaged_index_is_refused():
    Container.create("box", 100, 2, risk=np.ones(100))
    os.truncate("box/order.npy", 500)
    with pytest.raises(rowdeal.FormatError, match=r"order\.npy is damaged"):
        Container.open("box")


def blob(*numbers):
    return f"x'{np.array(numbers, '<i8').tobytes().hex()}'"


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_version_1_is_read_as_the_docs_specify():
    Path("box").mkdir()
    np.save("box/order.npy", [3, 1, 0, 2])
    np.save("box/positions.npy", [2, 1, 3, 0])
    salt = bytes(range(16))
    spans = {
        hashlib.blake2b(name, digest_size=16, salt=salt).digest(): span
        for name, span in [(b"ada", [0, 2]), (b"17", [2, 4])]
    }
    np.save("box/group-hashes.npy", np.array(sorted(spans), "S16"))
    np.save("box/group-spans.npy", [spans[each] for each in sorted(spans)])
    history = sha(f"{sha('/' + sha('3'))}/{sha('0:2')}")
    key = sha(history + '/[{"a":1,"b":2},1.0,32,2]')
    Path("box/checkpoints", key).mkdir(parents=True)
    Path("box/checkpoints", key, "model").write_text("stored")
    execute(f"""
        PRAGMA application_id = 0x53495341; PRAGMA user_version = 1;
        CREATE TABLE deal (kind, rows, shards, slices, seed, bounds, group_salt);
        CREATE TABLE labels (name PRIMARY KEY);
        CREATE TABLE requests (id INTEGER PRIMARY KEY, label, time, note, rows);
        CREATE TABLE checkpoints (key, label, shard, slice, last_request, PRIMARY KEY (key, label));
        CREATE TABLE datasets (digests PRIMARY KEY, blanked, absent);
        CREATE TABLE copies (fingerprint PRIMARY KEY, digests, files);
        INSERT INTO deal VALUES ('stored', 4, 1, 2, '0', {blob(0, 2, 4)}, x'{salt.hex()}');
        INSERT INTO labels VALUES ('latest');
        INSERT INTO requests VALUES (1, 'latest', '2025-01-01T00:00:00+00:00', '', {blob(1)});
        INSERT INTO checkpoints VALUES ('{key}', 'latest', 0, 1, 1);
        INSERT INTO datasets VALUES ('df26dc01c6065855', x'', x'');
    """)
    box, data = Container.open("box"), rowdeal.Dataset({"x": [b"a", b"b", b"c", b"d"]})
    assert box.key(0, 1) == sha(history + "/null")
    trainer = Trainer(box, data, fit=None, save=None, load=Path.read_text, config={"b": 2, "a": 1})
    assert trainer.model(0) == "stored"
    assert box.forget(groups=17).restarts == {0: 1}
    assert (box.rows(0).tolist(), box.purge()) == ([3], 1)


def test_version_1_deals_and_serves_in_the_same_order():
    box = Container.create("box", 10, 2, 2, seed=5)
    order = rowdeal.Permutation(10, 5)[:].tolist()
    assert box.sizes().tolist() == [[3, 2], [3, 2]]
    assert box.rows(1).tolist() == sorted(order[5:])
    assert np.concatenate(list(box.batches(list, 1, batch_size=1, epoch=3))).tolist() == [
        2,
        8,
        9,
        6,
        0,
    ]
