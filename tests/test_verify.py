"""`verify` passes what a job wrote, and fails every change to it."""

import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal import VerificationError
from tests.support import SEED, cli, npy_bytes, numbered_lines, read, read_lines, shuffled, write

ROWS = 60
LINES = numbered_lines(ROWS)
MATRIX = np.arange(ROWS * 3, dtype="<f4").reshape(ROWS, 3)


@pytest.fixture
def corpus(here):
    write("in/a.txt", LINES)
    write("in/b.txt.gz", numbered_lines(ROWS, "b"))
    write("in/c.csv", [b"id,text", *(b'%d,"two\nlines"' % row for row in range(ROWS))])
    write("in/m.npy", MATRIX)
    write("in/r.bin", MATRIX)


@pytest.fixture
def output(corpus):
    rowdeal.shuffle("in", "out", seed=SEED, dim=3, shards=2)


def edit(path, change):
    write(path, change(read(path)))


def edit_lines(path, change):
    write(path, change(read_lines(path)))


def edit_manifest(change, path="out/rowdeal.json"):
    fields = json.loads(read(path))
    change(fields)
    write(path, json.dumps(fields).encode())


def swap_files(first, second):
    data = read(first), read(second)
    write(first, data[1])
    write(second, data[0])


def move_a_row_to_the_next_part():
    *rest, last = read_lines("out/a.0000.txt")
    write("out/a.0000.txt", rest)
    edit_lines("out/a.0001.txt", lambda rows: [last, *rows])


def swapped(rows):
    return [rows[1], rows[0], *rows[2:]]


def stored(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


A, B, C = "out/a.0000.txt", "out/b.0000.txt.gz", "out/c.0000.csv"
M, R = "out/m.0000.npy", "out/r.0000.bin"
TAMPERING = {
    "two rows swapped": (A, lambda: edit_lines(A, swapped)),
    "two compressed rows swapped": (B, lambda: edit_lines(B, swapped)),
    "two matrix rows swapped": (M, lambda: write(M, np.array(swapped(list(np.load(M)))))),
    "a byte changed": (A, lambda: edit(A, lambda data: data.replace(b"row", b"rOw", 1))),
    "a bit of a matrix changed": (R, lambda: edit(R, lambda data: b"\1" + data[1:])),
    "a row repeated": (B, lambda: edit_lines(B, lambda rows: [rows[0], *rows[:-1]])),
    "a row lost": (A, lambda: edit_lines(A, lambda rows: rows[:-1])),
    "a blank row added": (B, lambda: edit(B, lambda data: data + b"\n")),
    "a matrix row added": (R, lambda: edit(R, lambda data: data + bytes(12))),
    "half a matrix row lost": (R, lambda: edit(R, lambda data: data[:-4])),
    "a row moved to the next part": (A, move_a_row_to_the_next_part),
    "the last LF lost": (A, lambda: edit(A, lambda data: data[:-1])),
    "line ends converted": (A, lambda: edit(A, lambda data: data.replace(b"\n", b"\r\n"))),
    "a mark added": (B, lambda: edit(B, lambda data: b"\xef\xbb\xbf" + data)),
    "parts exchanged": (A, lambda: swap_files(A, "out/a.0001.txt")),
    "columns exchanged": (A, lambda: swap_files(A, B)),
    "a part emptied": (A, lambda: write(A, b"")),
    "a table emptied": (C, lambda: write(C, b"")),
    "a matrix emptied": (M, lambda: write(M, b"")),
    "a part deleted": (B, lambda: os.unlink(B)),
    "a part added": ("out/a.0002.txt", lambda: shutil.copy(A, "out/a.0002.txt")),
    "gzip cut short": (B, lambda: stored(B, lambda data: data[:-3])),
    "junk after gzip": (B, lambda: stored(B, lambda data: data + b"junk")),
    "gzip unpacked in place": (B, lambda: stored(B, gzip.decompress)),
    "a header renamed": (C, lambda: edit(C, lambda data: data.replace(b"id", b"ID", 1))),
    "a header lost": (C, lambda: edit(C, lambda data: data.partition(b"\n")[2])),
    "a dtype changed": (M, lambda: edit(M, lambda data: data.replace(b"<f4", b"<i4"))),
    "the order of axes changed": (M, lambda: edit(M, lambda d: d.replace(b"False", b"True "))),
    "a digest changed": (
        A,
        lambda: edit_manifest(lambda m: m["columns"][0]["parts"][0].update(digest="0" * 16)),
    ),
}


def test_an_untouched_output_passes(corpus, route):
    route.shuffle("in", "out", dim=3, shards=2, row_numbers=True)
    route.run("verify", "out")
    route.run("verify", "out", "in")
    route.refusal(VerificationError, "verify", "out", seed=SEED + 1)


def test_the_result_says_what_was_proved(output):
    names = "a.txt", "b.txt.gz", "c.csv", "m.npy", "r.bin"
    assert rowdeal.verify("out", "in", seed=SEED, n=ROWS + 1) == (ROWS, names, SEED)
    with pytest.raises(VerificationError, match="60 rows, not 5"):
        rowdeal.verify("out", n=5)


@pytest.mark.parametrize("kind", TAMPERING)
def test_tampering_fails_and_names_the_part(output, kind):
    path, tamper = TAMPERING[kind]
    tamper()
    with pytest.raises(VerificationError, match=path):
        rowdeal.verify("out")


def test_swapping_rows_of_one_byte_fails(here):
    rowdeal.shuffle(write("in.txt", [bytes([row]) for row in range(48, 80)]), "out/", seed=SEED)
    rows = read_lines("out/in.txt")
    for other in range(1, len(rows)):
        write("out/in.txt", [rows[other], *rows[1:other], rows[0], *rows[other + 1 :]])
        with pytest.raises(VerificationError):
            rowdeal.verify("out")


def test_a_part_may_be_compressed_anew_and_a_column_added(output):
    stored(B, lambda data: gzip.compress(gzip.decompress(data), 0))
    write("out/scores.txt", LINES)
    assert "not checked: out/scores.txt" in cli("verify", "out").stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: write("in/a.txt", swapped(LINES)), "a.000..txt does not match the input"),
        (lambda: write("in/m.npy", MATRIX + 1), "m.0000.npy does not match the input"),
        (lambda: write("in/m.npy", MATRIX.view("<i4")), "int32 x 3 .* against float32"),
        (lambda: edit("in/c.csv", lambda data: b"x" + data), "the headers differ"),
        (lambda: write("in/d.txt", LINES), "no column d.txt"),
        (lambda: edit_manifest(lambda m: m.update(seed=1)), "does not match the input"),
        (lambda: edit_manifest(lambda m: m.update(source_rows=61)), "60 rows.* 61"),
    ],
)
def test_against_finds_what_the_manifest_cannot(output, change, message):
    change()
    rowdeal.verify("out")
    with pytest.raises(VerificationError, match=message):
        rowdeal.verify("out", "in")


def test_against_some_columns_says_which_are_left(output):
    assert "only: b.txt.gz, c.csv" in cli("verify", "out", "--against", "in/a.txt").stderr


def test_against_needs_no_format_options_again(here):
    write("in.tsv", [b"name", *LINES])
    rowdeal.shuffle("in.tsv", "out/", seed=SEED, header=True, compress="zst")
    assert rowdeal.verify("out", "in.tsv").rows == ROWS


def test_samples_splits_and_each_split_alone(corpus):
    rowdeal.shuffle("in", "out", seed=SEED, dim=3, n=50, split="a=10,none=0,b=rest", shards=3)
    for folder, rows in {"out": 50, "out/a": 10, "out/none": 0, "out/b": 40}.items():
        assert rowdeal.verify(folder).rows == rowdeal.verify(folder, "in").rows == rows
    edit_lines("out/b/a.0001.txt", swapped)
    rowdeal.verify("out/a")
    for folder in "out", "out/b":
        with pytest.raises(VerificationError, match=r"out/b/a\.0001\.txt"):
            rowdeal.verify(folder)


@pytest.mark.parametrize(
    "tamper", [os.unlink, lambda path: edit_manifest(lambda m: m.update(seed=1), path)]
)
def test_the_manifests_of_splits_are_checked(corpus, tamper):
    rowdeal.shuffle("in", "out", seed=SEED, dim=3, split="a=10,b=rest")
    tamper("out/a/rowdeal.json")
    with pytest.raises(VerificationError, match=r"out/a/rowdeal\.json"):
        rowdeal.verify("out")


def test_outputs_of_unshuffle_and_take(output):
    rowdeal.unshuffle("out", "back")
    assert rowdeal.verify("back", "out").rows == ROWS
    with pytest.raises(VerificationError):
        rowdeal.verify("back", "back")
    rowdeal.take("in", "taken", rows=[3, 3, 1], dim=3)
    assert rowdeal.verify("taken").rows == 3
    with pytest.raises(ValueError, match="leave out --against"):
        rowdeal.verify("taken", "in")


@pytest.mark.parametrize("name", ["a.txt", "b.txt.gz", "c.csv", "m.npy", "r.bin"])
@pytest.mark.parametrize("n", [None, 9, 0])
def test_a_single_file(corpus, name, n):
    options = {"seed": SEED, "n": n, **({"dim": 3} if name == "r.bin" else {})}
    rows = rowdeal.shuffle(f"in/{name}", name, **options).rows
    assert rowdeal.verify(name, f"in/{name}", **options).rows == rows
    for wrong in [{"n": 10}, {"seed": SEED + 1}][: 1 + bool(rows)]:
        with pytest.raises(VerificationError, match=name):
            rowdeal.verify(name, f"in/{name}", **options | wrong)


@pytest.mark.parametrize(
    ("source", "name", "old", "new"),
    [
        ("c.csv", "c.csv", b"id", b"ID"),
        ("c.csv", "c.csv", b"text\n", b"text,"),
        ("m.npy", "m.npy", b"False", b"True "),
        ("m.npy", "m.npy.gz", b"(60,", b"(59,"),
    ],
)
def test_the_header_of_a_single_file_is_checked(corpus, source, name, old, new):
    rowdeal.shuffle(f"in/{source}", name, seed=SEED)
    edit(name, lambda data: data.replace(old, new, 1))
    with pytest.raises(VerificationError):
        rowdeal.verify(name, f"in/{source}", seed=SEED)


def test_a_file_that_another_program_wrote_passes(corpus):
    write("theirs.npy", npy_bytes(shuffled(MATRIX), (2, 0)))
    cli("verify", "theirs.npy", "--against", "-", "--seed", SEED, input=read("in/m.npy"))


def test_what_cannot_be_verified(corpus):
    with pytest.raises(ValueError, match="--against and --seed"):
        rowdeal.verify("in/a.txt", "in/a.txt")
    with pytest.raises(ValueError, match="one column, but the input has 5"):
        rowdeal.verify("in/a.txt", "in", seed=1)
    for path in "in", "absent":
        with pytest.raises(FileNotFoundError):
            rowdeal.verify(path)
