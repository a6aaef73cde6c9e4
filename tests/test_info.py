"""`info` reports what an input holds, and the plan that a shuffle then follows."""

import json
import os

import numpy as np
import pytest

import rowdeal
from tests.support import SEED, SPILLING, cli, joined, numbered_lines, snapshot, write

LINES = numbered_lines(1000)


@pytest.fixture(autouse=True)
def corpus(here):
    write("in/t.00.txt.gz", LINES[:300])
    write("in/t.01.txt.gz", LINES[300:])
    write("in/wide.npy", np.zeros((1000, 2048), "<f4"))
    write("in/README.md", b"about")


def test_columns_and_parts():
    before, info = snapshot(), rowdeal.info("in")
    assert snapshot() == before
    assert (info["rows"], info["passed_over"], info["written_by"]) == (1000, ["in/README.md"], [])
    sizes = [os.path.getsize(f"in/t.0{index}.txt.gz") for index in range(2)]
    assert info["columns"][0] == {
        "name": "t.txt.gz",
        "format": "lines",
        "description": "lines, gzip",
        "codec": "gz",
        "rows": 1000,
        "stored_bytes": sum(sizes),
        "decoded_bytes": len(joined(LINES)),
        "longest_row_bytes": max(map(len, LINES)) + 1,
        "strategy": "memory",
        "parts": [
            {"path": "in/t.00.txt.gz", "rows": 300, "stored_bytes": sizes[0]},
            {"path": "in/t.01.txt.gz", "rows": 700, "stored_bytes": sizes[1]},
        ],
    }
    assert info["columns"][1]["description"] == "float32 x 2048 (.npy)"


@pytest.mark.parametrize(
    ("memory", "strategies"), [("1G", {"memory"}), ("32K", {"spill", "reads"})]
)
@pytest.mark.parametrize("options", [{"shards": 3}, {"n": 900, "split": "a=10%,b=rest"}])
def test_the_plan_is_what_a_shuffle_does(tasks, memory, strategies, options):
    options = {"memory": memory, "threads": 2, "compress": "none", **options}
    info, result = rowdeal.info("in", **options), rowdeal.shuffle("in", "out", seed=SEED, **options)
    assert {column["strategy"] for column in info["columns"]} == tasks.sources == strategies
    plan, written = info["plan"], sum(map(os.path.getsize, result.files))
    assert plan["parts"] * 2 == len(result.files)
    assert plan["output_bytes"] == pytest.approx(written, rel=0.001)
    assert bool(plan["spill_bytes"]) == ("spill" in strategies)
    assert 0 <= plan["peak_disk_bytes"] - plan["output_bytes"] <= plan["spill_bytes"]


def test_the_command_prints_a_table_or_json():
    options = "--memory", "1G", "--threads", 2
    done = cli("info", "in", "--json", *options)
    assert json.loads(done.stdout) == rowdeal.info("in", memory="1G", threads=2)
    assert not done.stderr
    text = " ".join(cli("info", "in", *options).stdout.decode().split())
    assert text.startswith("1,000 rows in 2 columns")
    assert "wide.npy float32 x 2048 (.npy) 1 7.8 MiB 7.8 MiB gather in memory" in text
    assert "Passed over: in/README.md" in text
    assert "1.0 GiB of memory and 2 threads" in text
    assert "peak disk use about 7.8 MiB" in text


def test_an_earlier_output_says_how_it_was_made():
    rowdeal.shuffle("in", "out", seed=SEED, split="a=1,b=rest")
    info = rowdeal.info("out")
    assert info["rows"] == 1000
    assert info["written_by"] == [{"folder": "out", "operation": "shuffle", "seed": SEED}]
    assert f"out was written by shuffle with seed {SEED}." in cli("info", "out").stdout.decode()


def test_a_pipe_beyond_the_budget():
    done = cli("info", "--json", "--memory", SPILLING, input=joined(LINES * 9))
    assert json.loads(done.stdout)["rows"] == 9000


def test_misaligned_columns_are_an_error():
    write("in/wide.npy", np.zeros(999))
    assert "999" in cli("info", "in", status=1).stderr
