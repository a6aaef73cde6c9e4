"""The command stays within its budget and the system's limits, and so do its refusals."""

import gzip
import os
import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowdeal
from rowdeal._numbers import MiB
from tests.support import SEED, cli, joined, numbered_lines, read_lines, shuffled, write
from tests.tables import read_table, write_table

MARGIN = 100
# A child of the test process would start from that one's peak, so a small process stands between.
METER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss >> 10, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def metered(*arguments, **options):
    """The command's messages, and its peak resident memory in MiB."""
    done = cli(*arguments, prefix=[sys.executable, "-Sc", METER], **options)
    *messages, peak = done.stderr.splitlines()
    return "\n".join(messages), int(peak)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Inputs that would break the bound if they, or an index of their rows, were loaded."""
    folder = tmp_path_factory.mktemp("large")
    with open(folder / "zeros.bin", "wb") as file:
        file.truncate(144 * MiB)
    block = joined(line * 30 for line in numbered_lines(10_000))
    (folder / "text.gz").write_bytes(gzip.compress(block, 1) * (144 * MiB // len(block)))
    (folder / "bytes.txt").write_bytes(b"\n" * 30_000_000)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize(
    "job",
    [
        "zeros.bin --dim 64",
        "zeros.bin --dim 3072 --compress zst",
        "text.gz --compress gz --level 1",
        "bytes.txt",
    ],
)
def test_peak_memory(here, large, job, threads):
    name, *options = job.split()
    options += ["--memory", "8M", "--threads", threads]
    assert metered("shuffle", large / name, "-o", "out/", *options)[1] < 8 + MARGIN
    assert metered("verify", "out", *options[-4:])[1] < 8 + MARGIN
    shutil.rmtree("out")


def test_the_memory_of_many_zstd_parts_does_not_add_up(here, large):
    options = ["--memory", "64M", "--threads", "16", "--compress", "zst", "--shards", "12"]
    parts = [f"--column=text={large / 'text.gz'}"] + [
        f"--column=text={shutil.copy(large / 'text.gz', name)}" for name in ("a.gz", "b.gz")
    ]
    assert metered("shuffle", *parts, "-o", "out", *options)[1] < 64 + MARGIN


def test_peak_memory_of_a_wide_table(here):
    values = np.random.default_rng(0).random((1000, 20_000), np.float32)
    pq.write_table(pa.table(list(values), list(map(str, range(1000)))), "in.parquet", 5000)
    options = "--memory", "300M", "--threads", 2
    assert metered("shuffle", "in.parquet", "-o", "out/", *options)[1] < 300 + MARGIN


@pytest.mark.parametrize("suffix", [".arrow", ".parquet"])
def test_peak_memory_where_nulls_take_room(here, suffix):
    rows = 500_000
    table = pa.table({"id": np.arange(rows), "key": pa.nulls(rows, pa.binary(512))})
    write_table(f"in{suffix}", table, 10_000, compression="zstd")
    options = "--memory", "100M", "--threads", 8
    assert metered("shuffle", f"in{suffix}", "-o", f"out{suffix}", *options)[1] < 100 + MARGIN
    assert read_table(f"out{suffix}").sort_by("id") == table


@pytest.mark.parametrize("nested", [False, True])
def test_peak_memory_where_a_tables_long_rows_lie_together(here, nested):
    texts = [f"{row}" for row in range(600_000)] + [f"{row:0200000}" for row in range(1000)]
    table = pa.table({"text": [[text] for text in texts] if nested else texts})
    pq.write_table(table, "in.parquet", write_batch_size=1, use_dictionary=False)
    options = "--memory", "32M", "--threads", 2, "--seed", SEED
    assert metered("shuffle", "in.parquet", "-o", "out.parquet", *options)[1] < 32 + MARGIN
    assert pq.read_table("out.parquet").equals(table.take(rowdeal.Permutation(len(table), SEED)[:]))


def test_the_memory_of_a_tables_encoders_does_not_add_up(here):
    draw = random.Random(0)
    os.mkdir("in")
    for part in range(8):
        sizes = [40] * 200_000 + [30_000] * 900 * (part == 5)
        table = pa.table({"text": [draw.randbytes(size).hex() for size in sizes]})
        pq.write_table(table, f"in/part-0{part}.parquet", compression="zstd")
    options = "--memory", "300M", "--threads", 32
    assert metered("shuffle", "in", "-o", "out", *options)[1] < 300 + MARGIN


@pytest.mark.parametrize("filler", [1, 40], ids=["memory", "spill"])
def test_a_row_may_take_a_quarter_of_the_budget(here, filler):
    rows = [*numbered_lines(999), b"x" * (8 * MiB - 1), *[b"y" * MiB] * filler]
    write("in.txt", rows)
    _, peak = metered("shuffle", "in.txt", "-o", "out.txt", "--memory", "32M", "--seed", SEED)
    assert peak < 32 + MARGIN
    assert read_lines("out.txt") == shuffled(rows)


def test_a_longer_row_names_a_budget_that_works(route):
    rows = [*numbered_lines(99), b"x" * 300_000, b"last"]
    write("in.txt", rows)
    message = route.refusal(rowdeal.BudgetError, "shuffle", "in.txt", "out.txt", memory="1M")
    assert "in.txt" in message
    route.shuffle("in.txt", "out.txt", memory=re.search(r"--memory (\w+)", message)[1])
    assert read_lines("out.txt") == shuffled(rows)


@pytest.mark.parametrize(
    ("name", "start", "filler", "cause"),
    [
        ("in.txt.gz", b"", b"x", "--memory 1025M"),
        ("in.json.gz", b'{"a": [', b"{},", "--memory"),
        ("in.csv.gz", b'id,text\n1,"open\n', b"2,x\n", "never closed"),
        ("in.csv.gz", b'id,"open\n', b"2,x\n", "quote"),
        ("in.npy.gz", b"\x93NUMPY\2\0\xff\xff\xff\x0f", b" ", "header"),
        ("in.fvecs.gz", b"\xff\xff\xff\x03", b"\0", "--memory"),
    ],
)
def test_a_huge_row_is_refused_within_the_budget(here, name, start, filler, cause):
    with open(name, "wb") as file:
        file.write(gzip.compress(start) + gzip.compress(filler * (MiB // len(filler))) * 256)
    message, peak = metered("shuffle", name, "-o", "out", "--memory", "8M", "-q", status=1)
    assert name in message
    assert cause in message
    assert peak < 8 + MARGIN
    assert os.listdir() == [name]


def test_a_header_that_is_costly_to_parse(here):
    for items in 65_000, 500_000:
        fields = b"[" + b"0," * items + b"]"
        write("in.npy", b"\x93NUMPY\2\0" + len(fields).to_bytes(4, "little") + fields)
        message, peak = metered("shuffle", "in.npy", "--memory", "8M", status=1)
        assert "not a valid .npy" in message
        assert peak < 8 + MARGIN


def test_a_pipe_far_beyond_the_budget(here, large):
    with subprocess.Popen(["cat", large / "zeros.bin"], stdout=subprocess.PIPE) as cat:
        options = "--dim", 1024, "--memory", "8M", "-n", 9
        assert metered("shuffle", "-o", "out.bin", *options, stdin=cat.stdout)[1] < 8 + MARGIN
    assert os.path.getsize("out.bin") == 9 * 4096


def test_many_parts_with_few_open_files(here):
    lines, rows = numbered_lines(6000), np.arange(6000, dtype="<f4")
    for index in range(2000):
        write(f"in/t.{index:04}.gz", lines[3 * index : 3 * index + 3])
    write("in/m.bin", rows)
    limits = {"NOFILE": 64}
    for out, memory in {"spilled": "16K", "kept": "1G"}.items():
        options = "--threads", 64, "--memory", memory
        job = "--seed", SEED, "--dim", 1, "--shards", 500
        cli("shuffle", "in", "-o", out, *job, *options, limits=limits)
        assert read_lines(*(f"{out}/t.{index:04}.gz" for index in range(500))) == shuffled(lines)
        cli("verify", out, "--against", "in", *options, limits=limits)
