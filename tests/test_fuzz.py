"""Mangled input gets a result or a clear error: no panic, hang or runaway allocation."""

import csv
import json
import os
import random
import resource
import shutil
from codecs import BOM_UTF8
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from tests.hooks import exit_status
from tests.support import COMPRESSORS, SEED, SPILLING, joined, npy_bytes, numbered_lines, write

pytestmark = pytest.mark.usefixtures("here")

# FUZZ_ROUNDS=5000 makes a longer search.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
SPARE_ADDRESS_SPACE = 3 << 30  # a zstd window may reserve 2 GiB

TEXT = joined(numbered_lines(20))
MATRIX = np.arange(24, dtype="<f4").reshape(4, 6)
TOKENS = [
    *(b"\0", b"\n", b"\r", b"\r\n", b'"', b",", b";", b"[", b"{", b"(", b"-", b"0", b"9" * 20),
    *(b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4), BOM_UTF8, b"sep=", b"True", b"'O'", b"\x1f\x8b"),
]
SAMPLES = {
    "t.txt": TEXT,
    "t.json": b'{"a": [1, 2]}\n' * 5,
    "t.csv": b'id;text\r\n1;"two\nlines"\r\n2;a 5" nail\r\n3;"say ""hi"""\r\n4;x\r\n',
    "m.npy": npy_bytes(MATRIX),
    "fortran.npy": npy_bytes(np.asfortranarray(MATRIX.reshape(4, 2, 3))),
    "fields.npy": npy_bytes(np.zeros(3, [("é", "U2"), ("b", [("c", ">i2", (2,))])]), (3, 0)),
    "m.fvecs": (b"\2\0\0\0" + bytes(8)) * 4,
    "m.fbin": np.array(MATRIX.shape, "<u4").tobytes() + MATRIX.tobytes(),
}


def mangled(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randint(0, min(len(data), rng.choice([12, 80, len(data)])))
        new = rng.choice([b"", rng.randbytes(1), data[at : at + 9] * 2, *rng.choices(TOKENS, k=3)])
        data[at : at + rng.choice([0, 1, len(new), len(new), len(new), len(data)])] = new
    return bytes(data)


def fuzz(label, attempt):
    """Calls `attempt` with seeded generators, in a child whose time and memory are capped."""

    def attempts(rounds):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + SPARE_ADDRESS_SPACE
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for index in rounds:
            print("round", index, flush=True)
            shutil.rmtree("out", ignore_errors=True)
            attempt(random.Random(f"{label} {index}"))

    for first in range(0, ROUNDS, 500):
        assert exit_status(lambda at=first: attempts(range(at, ROUNDS)[:500])) == 0


def shuffle_or_refuse(rng, name, stored):
    Path(name).write_bytes(stored)
    try:
        rowdeal.shuffle(name, "out/", seed=SEED, memory=rng.choice([SPILLING, "64M"]), threads=1)
    except rowdeal.Error as error:
        message = str(error)
    else:
        rowdeal.verify("out", name, threads=1)
        return
    assert name in message
    assert os.listdir() == [name]


@pytest.mark.parametrize("name", SAMPLES)
def test_formats(name):
    def attempt(rng):
        suffix, data = rng.choice(["", "", ".gz"]), mangled(rng, SAMPLES[name])
        shuffle_or_refuse(rng, name + suffix, COMPRESSORS.get(suffix, bytes)(data))
        os.unlink(name + suffix)

    fuzz(name, attempt)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_codecs(suffix):
    stored = COMPRESSORS[suffix](TEXT) * 2
    fuzz(suffix, lambda rng: shuffle_or_refuse(rng, "t.txt" + suffix, mangled(rng, stored)))


def test_csv_records_end_where_the_standard_library_ends_them():
    def attempt(rng):
        text = "".join(rng.choices(["a", ",", ";", '"', '"', "\n", "\r\n"], k=rng.randrange(40)))
        lines = ["a\n", *(text + "\n").splitlines(keepends=True)]
        reader = csv.reader([*lines, "after the end\n"])
        *ends, _ = [0, *(reader.line_num for _ in reader)]
        write("t.csv", "".join(lines).encode())
        options = {"format": "csv:,", "header": False, "threads": 1}
        if ends[-1] < len(lines):
            with pytest.raises(rowdeal.FormatError, match="never closed"):
                rowdeal.info("t.csv", **options)
        else:
            rowdeal.take("t.csv", "out/", rows=range(len(ends) - 1)[::-1], **options)
            records = ["".join(lines[start:stop]) for start, stop in pairwise(ends)]
            assert Path("out/t.csv").read_bytes().decode() == "".join(reversed(records))

    fuzz("records", attempt)


@pytest.mark.parametrize("sample", [b"3\n 19\r\n\n0\n7", npy_bytes(np.array([3, 19, 0]))], ids=len)
def test_row_lists(sample):
    def attempt(rng):
        rows = {rng.choice(["rows", "drop"]): write("rows", mangled(rng, sample))}
        with suppress(rowdeal.Error):
            rowdeal.take("t.txt", "out/", threads=1, **rows)
            assert set(Path("out/t.txt").read_bytes().splitlines()) <= set(TEXT.splitlines())

    write("t.txt", TEXT)
    fuzz("rows", attempt)


def places(value):
    """Each container within a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_manifests():
    write("in/t.csv.gz", [b"name", *numbered_lines(4)])
    write("in/m.npy", MATRIX)
    rowdeal.shuffle("in", "first", seed=SEED, split="a=1,b=rest")
    text = Path("first/rowdeal.json").read_bytes()
    values = [None, True, -1, 0, 1, 2**62, 2**64, 0.5, "", "a", "\0", "\ud800", [], [0], {}]
    values += ["take", "unshuffle", "gz", "xz", "npy", "nul", "fvecs", "int8:1", "csv:\0", "a/.."]

    def attempt(rng):
        fields = json.loads(text)
        container, key = rng.choice(list(places(fields)))
        container[key] = rng.choice(values)
        write(
            "first/rowdeal.json",
            rng.choice([mangled(rng, text), *[json.dumps(fields).encode()] * 4]),
        )
        for job in (
            lambda: rowdeal.verify("first", "in", threads=1),
            lambda: rowdeal.unshuffle("first", "out/back", threads=1),
            lambda: rowdeal.shuffle("in", "out/like", like="first", threads=1),
        ):
            with suppress(rowdeal.Error, ValueError):
                job()

    fuzz("manifest", attempt)


@pytest.mark.parametrize(
    ("option", "sample"),
    [("split", b"a=3,b=12.5%,c=rest"), ("memory", b"1.5GiB"), ("format", b"*.txt=uint8:1")],
)
def test_options(option, sample):
    def attempt(rng):
        with suppress(rowdeal.Error, ValueError):
            given = {option: os.fsdecode(mangled(rng, sample))}
            assert rowdeal.info("t.txt", threads=1, **given)["rows"] > 0

    write("t.txt", TEXT)
    fuzz(option, attempt)


def test_file_names():
    words = ["a", "train", "part", "0", "1", "007", "9" * 30, "-of-", "00002", "2024-01-02", "."]
    words += ["-", "_", "/", "deadbeef01", ".txt", ".jsonl", "*", "[", "{", "%", " ", "é", "²", "٣"]

    def attempt(rng):
        shutil.rmtree("in", ignore_errors=True)
        before, after = ("".join(rng.choices(words, k=rng.randrange(4))) for _ in range(2))
        for index, word in enumerate(rng.sample(words[3:7] * 3 + words, rng.randint(1, 3))):
            name = f"x{before}{word}{after}x".replace("/", "x/x")
            with suppress(OSError):  # a file where a folder is needed
                write(f"in/{name}", [b"%d" % index])
        with suppress(rowdeal.LayoutError, rowdeal.AlignmentError):
            result = rowdeal.shuffle("in", "out", seed=SEED, shards=2, threads=1)
            inputs = [path for path in Path("in").rglob("*") if path.is_file()]
            written = b"".join(Path(path).read_bytes() for path in result.files)
            assert sorted(written.split()) == sorted(path.read_bytes()[:-1] for path in inputs)

    fuzz("names", attempt)
