"""What each job writes where, and the mismatches that it refuses."""

import os
import re
import shlex

import numpy as np
import pytest

import rowdeal
from rowdeal import AlignmentError, FormatError, LayoutError
from tests.support import (
    SEED,
    cli,
    files_in,
    joined,
    numbered_lines,
    read,
    read_lines,
    shuffled,
    write,
)

LINES = numbered_lines(100)


@pytest.fixture
def text(here):
    return write("t.txt", LINES)


def test_columns_of_unequal_length(route):
    write("in/t.en", LINES)
    write("in/t.de.gz", [*LINES, b""])
    message = route.refusal(AlignmentError, "shuffle", "in", "out")
    assert "in/t.de.gz has 101 rows, but in/t.en has 100" in message


def test_parts_of_unequal_length(route):
    for index, (lines, rows) in enumerate([(3, 4), (4, 3)]):
        write(f"in/a.0{index}.txt", LINES[:lines])
        write(f"in/b.0{index}.npy", np.zeros(rows))
    message = route.refusal(AlignmentError, "shuffle", "in", "out")
    assert "in/a.00.txt has 3 rows, but in/b.00.npy has 4" in message


@pytest.mark.parametrize(
    ("lost", "error"),
    [
        (["t.01.de"], LayoutError),
        (["t.01.de", "t.01.en"], LayoutError),
        (["t.00.de"], AlignmentError),
        (["t.02.de"], AlignmentError),
    ],
)
def test_a_missing_part_is_named(here, lost, error):
    for name in {f"t.0{index}.{side}" for index in range(3) for side in ("en", "de")} - {*lost}:
        write(f"in/{name}", LINES)
    with pytest.raises(error, match=f"in/{lost[0]} (is )?missing"):
        rowdeal.shuffle("in", "out")


def test_a_part_that_an_output_has_lost(text):
    rowdeal.shuffle(text, "out", seed=SEED, shards=3)
    os.unlink("out/t.0002.txt")
    with pytest.raises(LayoutError, match=r"out/t\.0002\.txt is missing"):
        rowdeal.shuffle("out", "again")


@pytest.mark.parametrize(
    ("parts", "others", "written"),
    [
        ("en/c4-train.0000{}-of-00002.json.gz", [], "c4-train.00000-of-00001.json.gz"),
        ("train/0{}.jsonl.zst", [], "00.jsonl.zst"),
        ("data/CC-MAIN-2024-10/000_0000{}.jsonl", ["README.md"], "000_00000.jsonl"),
        (
            "part-0000{}-0b1f6c2e-5d3a-4c7b-9e21-7f3a9c8d1e42-c000.json",
            ["_SUCCESS", ".part-00000.json.crc"],
            "part-00000.json",
        ),
    ],
    ids=["c4", "pile", "fineweb", "spark"],
)
def test_layouts_of_public_datasets(here, parts, others, written):
    rows = [b'{"id": %d}' % row for row in range(20)]
    paths = [write("in/" + parts.format(at), rows[10 * at : 10 * at + 10]) for at in range(2)]
    for name in others:
        write(f"in/{name}", b"not data")
    (path,) = rowdeal.shuffle(paths[0].parent if not others else "in", "out", seed=SEED).files
    assert os.path.basename(path) == written
    assert read_lines(path) == shuffled(rows)


def test_embeddings_beside_metadata(route):
    rows = np.arange(100, dtype="f2").reshape(100, 1)
    for index in range(10):
        write(f"in/img_emb/img_emb_{index}.npy", rows[10 * index : 10 * index + 10])
        write(f"in/metadata/metadata_{index}.jsonl", LINES[10 * index : 10 * index + 10])
    route.shuffle("in", "out")
    assert np.array_equal(np.load("out/img_emb/img_emb_0000.npy"), shuffled(rows))
    assert read_lines("out/metadata/metadata_0000.jsonl") == shuffled(LINES)


def test_validation_rows_stay_out_of_training_rows(here):
    write("in/c4-train.00000-of-00001.json.gz", LINES)
    write("in/c4-validation.00000-of-00001.json.gz", numbered_lines(100, "held out"))
    offered = re.search("only train:\n +rowdeal (.*)", cli("shuffle", "in", status=1).stderr)
    assert cli(*shlex.split(offered[1]), "--seed", SEED).stdout == joined(shuffled(LINES))


@pytest.mark.parametrize(
    ("out", "options", "files"),
    [
        ("out/a.gz", {}, ["a.gz"]),
        ("out/", {}, ["rowdeal.json", "t.txt"]),
        ("out", {"shards": 2}, ["rowdeal.json", "t.0000.txt", "t.0001.txt"]),
        ("out", {"row_numbers": True}, ["row_numbers.npy", "rowdeal.json", "t.txt"]),
        ("out", {"split": "a=rest"}, ["a/rowdeal.json", "a/t.txt", "rowdeal.json"]),
    ],
)
def test_output_layout(text, out, options, files):
    result = rowdeal.shuffle(text, out, seed=SEED, **options)
    assert files_in("out") == files
    assert result[:4] == (out, 100, 100, SEED)
    assert sorted(result.files) == [f"out/{name}" for name in files if "rowdeal" not in name]


@pytest.mark.parametrize("out", ["all.txt", "all.txt.gz", "all.zst"])
def test_parts_go_into_one_file_that_is_named_as_one(here, out):
    write("in/0.txt.gz", LINES[:40])
    write("in/1.txt.gz", LINES[40:])
    rowdeal.shuffle("in", out, seed=SEED)
    assert read_lines(out) == shuffled(LINES)
    rowdeal.verify(out, against="in", seed=SEED)
    assert rowdeal.shuffle("in", "folder.txt/", seed=SEED).files == ("folder.txt/0000.txt.gz",)


@pytest.mark.parametrize(
    ("name", "rows", "hint"), [("t.csv", 100, "--no-header"), ("t.tsv", 101, "give --header")]
)
def test_one_row_of_difference_points_to_a_header(text, name, rows, hint):
    with pytest.raises(AlignmentError, match=hint):
        rowdeal.info([text, write(name, numbered_lines(rows))])


@pytest.mark.parametrize(
    ("valid", "paths"), [(50, ["p/valid/train.txt", "p/train/train.txt"]), (10, ["b.txt", "a.txt"])]
)
def test_predictions_for_each_split_must_come_in_their_order(text, valid, paths):
    rowdeal.shuffle(text, "out", seed=SEED, split={"valid": valid, "train": "rest"})
    for split, path in zip(["valid", "train"], paths, strict=True):
        write(path, read(f"out/{split}/t.txt"))
    with pytest.raises(AlignmentError, match="which is valid, train"):
        rowdeal.unshuffle(sorted(paths), "back.txt", like="out", concat=True)
    rowdeal.unshuffle(paths, "back.txt", like="out", concat=True)
    assert read_lines("back.txt") == LINES


def test_input_in_parts_goes_out_in_parts_of_a_million_rows(here):
    write("in/m.00.bin", bytes(2_000_001))
    result = rowdeal.shuffle("in", "out", seed=SEED, dim=1, dtype="uint8")
    assert list(map(os.path.getsize, result.files)) == [1_000_000, 1_000_000, 1]


def test_compress_spares_a_plain_matrix_beside_text(text):
    write("m.npy", np.arange(100))
    rowdeal.shuffle([text, "m.npy"], "both", seed=SEED, compress="zst")
    assert files_in("both") == ["m.npy", "rowdeal.json", "t.txt.zst"]
    assert rowdeal.shuffle("m.npy", "alone/", seed=1, compress="gz").files == ("alone/m.npy.gz",)


def test_a_drawn_seed_is_printed_and_recorded(text, capsys):
    seeds = [rowdeal.shuffle(text, out).seed for out in ("a/", "b/")]
    assert seeds[0] != seeds[1]
    assert re.findall(r"\d+", capsys.readouterr().err) == list(map(str, seeds))
    assert rowdeal.verify("a").seed == seeds[0]
    assert read_lines("a/t.txt") == shuffled(LINES, seeds[0])


@pytest.mark.parametrize("n", [0, 101, 10**30])
def test_a_sample_of_none_or_more_than_all(text, route, n):
    route.shuffle(text, "out.txt", n=n)
    assert read_lines("out.txt") == shuffled(LINES)[:n]


def test_splits_are_consecutive_ranges_of_the_order(text, route):
    route.shuffle(text, "out", split="valid=10, train=rest, test=29%, tiny=.5%")
    bounds = {"valid": (0, 10), "train": (10, 71), "test": (71, 100), "tiny": (0, 0)}
    for name, (start, stop) in bounds.items():
        assert read_lines(f"out/{name}/t.txt") == shuffled(LINES)[start:stop]


@pytest.mark.parametrize(
    ("split", "error", "message"),
    [
        ("a=60,b=41", AlignmentError, "take 101 rows, but there are 100"),
        ("a=33.3%,b=66.7%", AlignmentError, "lose 1 of the 100 rows; give b=rest"),
        ("a=60%,b=41%", ValueError, "more than 100%"),
        ("a=rest,b=rest", ValueError, "only one"),
        ("a=1,A=2", ValueError, "name of its own"),
        ("a=0.8", ValueError, "a percentage"),
        ("a=-1", ValueError, "a row count"),
        ("a", ValueError, "a row count"),
        ({"a": 0.8}, TypeError, "integer"),
        *((f"{name}=1", ValueError, "folder name") for name in ("", "..", "a/b", "rowdeal.json")),
    ],
)
def test_impossible_splits(text, split, error, message):
    with pytest.raises(error, match=message):
        rowdeal.shuffle(text, "out", seed=SEED, split=split)
    assert os.listdir() == ["t.txt"]


def test_a_later_column_lines_up_and_predictions_go_back(text, route):
    route.shuffle(text, "first", split="a=30,b=rest", rows_per_shard=50)
    route.run("shuffle", write("m.npy", np.arange(100)), "later", like="first")
    parts = [np.load(f"later/{name}.npy") for name in ("a/m.0000", "b/m.0000", "b/m.0001")]
    assert list(map(len, parts)) == [30, 50, 20]
    assert np.concatenate(parts).tolist() == shuffled(range(100))
    write("scores.txt", [b"%d" % len(row) for row in shuffled(LINES)])
    route.run("unshuffle", "scores.txt", "back.txt", like="first")
    assert read_lines("back.txt") == [b"%d" % len(row) for row in LINES]


def test_unshuffle_finds_its_seed(text):
    rowdeal.shuffle(text, "out/", seed=SEED)
    write("out/new.txt", shuffled(LINES))
    write("apart.txt", shuffled(LINES))
    assert cli("unshuffle", "out/new.txt").stdout == read(text)
    assert cli("unshuffle", "apart.txt", "--seed", SEED).stdout == read(text)
    rowdeal.unshuffle("out", "back")
    assert read("back/new.txt") == read("back/t.txt") == read(text)
    with pytest.raises(ValueError, match="give --seed or --like"):
        rowdeal.unshuffle("apart.txt", "never")
    with pytest.raises(LayoutError, match=f"seed {SEED}, not 1"):
        rowdeal.unshuffle("out/t.txt", "never", seed=1)
    with pytest.raises(LayoutError, match="written by unshuffle"):
        rowdeal.unshuffle("back", "never")


@pytest.mark.parametrize("command", ["shuffle", "unshuffle"])
def test_like_refuses_another_row_count(text, route, command):
    rowdeal.shuffle(text, "first/", seed=SEED)
    write("short.txt", LINES[1:])
    message = route.refusal(AlignmentError, command, "short.txt", "out", like="first")
    assert re.search(r"short\.txt has 99 rows, but first .* 100", message)


@pytest.mark.parametrize(
    ("options", "src"),
    [
        ({"n": 25}, "first"),
        ({"split": "a=25,b=rest"}, "first/a"),
        ({"split": "a=25,b=rest"}, "first/a/t.txt"),
        ({"shards": 4}, "first/t.0001.txt"),
    ],
)
@pytest.mark.parametrize("seed", [None, SEED])
def test_part_of_a_shuffle_cannot_be_unshuffled(text, options, src, seed):
    rowdeal.shuffle(text, "first/", seed=SEED, **options)
    with pytest.raises(AlignmentError, match=r"25 .*100"):
        rowdeal.unshuffle(src, "out", seed=seed)


def test_take_and_drop(text, route):
    write("rows.txt", b"\xef\xbb\xbf99\r\n\r\n 0 \r\n99\r\n5")
    route.run("take", text, "taken.txt", rows="rows.txt")
    route.run("take", text, "kept.txt", drop="rows.txt")
    assert read_lines("taken.txt") == [LINES[row] for row in (99, 0, 99, 5)]
    assert read_lines("kept.txt") == LINES[1:5] + LINES[6:99]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", b"7\n3\n"),
        ("rows.csv.gz", b"7\n3\n"),
        ("rows.npy.zst", np.array([7, 3], "u1")),
        ("rows.npy", np.array([[7], [3]], ">i4")),
    ],
)
def test_files_of_row_numbers(text, name, content):
    path = write(name, content)
    rowdeal.take(text, "out.txt", rows=path)
    assert read_lines("out.txt") == [LINES[7], LINES[3]]
    assert cli("take", text, "--rows", "-", input=path.read_bytes()).stdout == read("out.txt")


def test_row_numbers_repeat_a_sample(text):
    rowdeal.shuffle(text, "sample", seed=SEED, n=9, row_numbers=True)
    rowdeal.take(text, "again.txt", rows="sample/row_numbers.npy")
    assert read("again.txt") == read("sample/t.txt")
    with pytest.raises(LayoutError, match="already has a column row_numbers"):
        rowdeal.shuffle("sample", "twice", row_numbers=True)


@pytest.mark.parametrize("keyword", ["rows", "drop"])
@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([100], IndexError, "row 100 is out of range for 100 rows"),
        ([-1], IndexError, "negative"),
        ([2**64 - 1], IndexError, "out of range"),
        ([1.0], TypeError, "integers"),
        ([True, False], TypeError, "flatnonzero"),
        ([[1]], ValueError, "one list"),
        (b"1\n100\n", AlignmentError, "rows.txt: row 100 is out of range"),
        (b"1\n-1\n", FormatError, "rows.txt: line 2"),
        (b"row\n1\n", FormatError, "rows.txt: line 1"),
        (b"1 2\n", FormatError, "rows.txt: line 1"),
        (np.array([-1]), AlignmentError, "rows.npy: row -1 is negative"),
        (np.array([True]), FormatError, "rows.npy holds bool"),
        (np.zeros((2, 2), int), FormatError, "not a list of integers"),
    ],
)
def test_bad_row_numbers(text, keyword, rows, error, message):
    if not isinstance(rows, list):
        rows = write("rows.txt" if isinstance(rows, bytes) else "rows.npy", rows)
    with pytest.raises(error, match=message):
        rowdeal.take(text, "out.txt", **{keyword: rows})
    assert not [name for name in os.listdir() if "out" in name]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 1.0}, TypeError, "seed"),
        ({"n": -1}, ValueError, "at least 0"),
        ({"memory": "lots"}, ValueError, "512M"),
        ({"memory": 512}, ValueError, "add a unit"),
        ({"threads": 0}, ValueError, "at least 1"),
        ({"shards": 2, "rows_per_shard": 2}, ValueError, "not both"),
        ({"shards": 10**9}, ValueError, "the limit"),
        ({"compress": "xz"}, ValueError, "gz, zst or none"),
        ({"level": 3}, ValueError, "no effect"),
        ({"level": 13, "compress": "gz"}, ValueError, "highest"),
        ({"out": "out.gz", "compress": "zst"}, ValueError, "contradicts"),
        ({"out": "out.xz"}, ValueError, "writes only"),
        ({"out": "out.npy"}, ValueError, "never converted"),
        ({"out": None, "shards": 2}, ValueError, "needs a folder"),
        ({"like": "t.txt"}, LayoutError, "no manifest"),
        ({"like": "first", "seed": 1}, ValueError, "--like sets the seed"),
        ({"format": "*.txt=prose"}, ValueError, "not a format"),
        ({"format": "*.csv=csv"}, ValueError, "matches no input"),
        ({"dim": 4}, ValueError, r"--dim is for \.bin"),
        ({"dim": 2**63}, ValueError, "no row"),
        ({"dtype": "O", "dim": 1}, ValueError, "numeric dtype"),
        ({"tmp_dir": "t.txt"}, NotADirectoryError, "t.txt"),
        ({"colour": "red"}, TypeError, "colour"),
    ],
)
def test_bad_arguments(text, options, error, message):
    with pytest.raises(error, match=message):
        rowdeal.shuffle(text, **{"out": "out", **options})
    assert os.listdir() == ["t.txt"]
