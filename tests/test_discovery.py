"""How file names become columns."""

import json
import os
import random
import shlex
from pathlib import Path

import pytest

from rowdeal._errors import LayoutError
from rowdeal._inputs.discovery import discover, likely_missing
from rowdeal._inputs.files import Listing
from rowdeal._inputs.series import find_series
from rowdeal._names import MANIFEST, PartNames, format_suffix, split_codec
from tests.naming import layout, make, words

pytestmark = pytest.mark.usefixtures("here")

UUID = "3f2a9c1e-7b4d-4e8a-9c21-0a1b2c3d4e5f"


def choices(*args, **options):
    """The files of each column, for each command that the refusal offers."""
    with pytest.raises(LayoutError) as refusal:
        discover(*args, command="rowdeal info", **options)
    lines = [line for line in str(refusal.value).split("\n") if line.startswith("    ")]
    return [list(run(line).values()) for line in lines]


def run(command):
    program, verb, *arguments = shlex.split(command)
    assert (program, verb) == ("rowdeal", "info")
    inputs, options, rest = [], {"column": {}, "exclude": []}, iter(arguments)
    for word in rest:
        if word == "--column":
            name, _, paths = next(rest).partition("=")
            options["column"].setdefault(name, []).append(paths)
        elif word == "--exclude":
            options["exclude"].append(next(rest))
        elif word.startswith("--"):
            options[word[2:].replace("-", "_")] = True
        else:
            inputs.append(word)
    return layout(inputs, **options)


@pytest.mark.parametrize(
    ("name", "split", "suffix"),
    [
        ("a.JSONL.GZ", ("a.JSONL", "gz"), ".jsonl"),
        ("a.csv.bgz", ("a.csv", "gz"), ".csv"),
        ("a.zstd", ("a", "zst"), ""),
        ("v1.x/a.bz2", ("v1.x/a", "bz2"), ""),
        ("a.npy", ("a.npy", None), ".npy"),
        ("a.csv.007.xz", ("a.csv.007", "xz"), ".csv"),
        ("a.jsonl.00-of-02", ("a.jsonl.00-of-02", None), ".jsonl"),
    ],
)
def test_suffixes(name, split, suffix):
    assert (split_codec(name), format_suffix(name)) == (split, suffix)


# Files in order, the column's name, and the name of output part 1 of 3.
ONE_COLUMN = [
    ("corpus.en.0007.gz corpus.en.0008.GZ", "corpus.en.gz", "corpus.en.0001.gz"),
    ("00.jsonl.zst 01.jsonl.zst", "data.jsonl.zst", "01.jsonl.zst"),
    ("a.9.txt a.10.txt", "a.txt", "a.0001.txt"),
    ("a.9999.txt a.10000.txt", "a.txt", "a.0001.txt"),
    ("a-001.txt a-002.txt", "a.txt", "a-001.txt"),
    ("a.0005.txt", "a.txt", "a.0001.txt"),
    ("bpe.32000.en", "bpe.32000.en", "bpe.32000.0001.en"),
    ("bpe.32000.00.en bpe.32000.01.en", "bpe.32000.en", "bpe.32000.01.en"),
    ("a.jsonl.gz", "a.jsonl.gz", "a.0001.jsonl.gz"),
    ("notes", "notes", "notes.0001"),
    ("log-2024-01-05.txt", "log-2024-01-05.txt", "log-2024-01-05.0001.txt"),
    ("log-2024-01-31.txt log-2024-02-01.txt", "log.txt", "log.0001.txt"),
    ("a-00-1700000000.txt a-01-1700000950.txt", "a.txt", "a-01.txt"),
    ("0a1b2c3d.jsonl deadbeef.jsonl", "data.jsonl", "data.0001.jsonl"),
    ("shard_00/a.txt shard_01/a.txt", "shard/a.txt", "shard_01/a.txt"),
    ("a-1-of-2.txt a-2-of-2.txt", "a.txt", "a-0001-of-0003.txt"),
    (
        "c4-train.00000-of-00002.json.gz c4-train.00001-of-00002.json.gz",
        "c4-train.json.gz",
        "c4-train.00001-of-00003.json.gz",
    ),
    (
        "train-00000-of-00002-9f2c41d0.parquet train-00001-of-00002-12345678.parquet",
        "train.parquet",
        "train-00001-of-00003.parquet",
    ),
    ("train-00000-of-00001-12345678.parquet", "train.parquet", "train-00001-of-00003.parquet"),
    (
        "chunk2/000_00000.parquet chunk2/000_00001.parquet chunk3/000_00000.parquet",
        "chunk/data.parquet",
        "chunk/000_00001.parquet",
    ),
    (
        "CC-MAIN-2013-20/000_00000.parquet CC-MAIN-2013-20/000_00001.parquet "
        "CC-MAIN-2013-20/001_00000.parquet CC-MAIN-2013-48/000_00000.parquet",
        "CC-MAIN/data.parquet",
        "CC-MAIN/00001.parquet",
    ),
    ("000_00000.parquet 001_00000.parquet", "data.parquet", "001_00000.parquet"),
    (
        f"part-00000-{UUID}-c000.snappy.parquet part-00000-{UUID}-c001.snappy.parquet "
        f"part-00001-tid-42-{UUID}-7-1-c000.snappy.parquet",
        "part.snappy.parquet",
        "part-00001.snappy.parquet",
    ),
    (["my données 1.txt", "my données 2.txt"], "my données.txt", "my données 0001.txt"),
]


@pytest.mark.parametrize(("files", "name", "part"), ONE_COLUMN)
def test_parts_of_one_column(files, name, part):
    paths = make(files)
    (column,) = discover("d").columns
    assert (column.name, list(column.paths)) == (name, paths)
    assert column.part_names.name(1, 3) == part
    assert column.in_parts == (name != words(files)[0])
    assert PartNames(*json.loads(json.dumps(column.part_names))) == column.part_names


SEVERAL_COLUMNS = [
    ("train.de train.en", "train.de train.en"),
    ("europarl-v7.de-en.de europarl-v7.de-en.en", "europarl-v7.de-en.de europarl-v7.de-en.en"),
    ("c.eng_Latn.00.gz c.zh-CN.00.gz c.zh-CN.00.bin", "c.eng_Latn.gz c.zh-CN.gz c.zh-CN.bin"),
    ("labels.npy train.txt", "labels.npy train.txt"),
    ("a.jsonl b.0.npy b.1.npy license.npy", "a.jsonl b.npy license.npy"),
    (
        "img_emb/img_emb_0.npy img_emb/img_emb_1.npy "
        "metadata/metadata_0.parquet metadata/metadata_1.parquet",
        "img_emb/img_emb.npy metadata/metadata.parquet",
    ),
]


@pytest.mark.parametrize(("files", "names"), SEVERAL_COLUMNS)
def test_other_paths_are_other_columns(files, names):
    paths = make(files)
    assert list(layout("d")) == names.split()
    assert layout(paths[::-1]) == layout("d")


@pytest.mark.parametrize("count", [1, 12, 101])
@pytest.mark.parametrize("files", [case[0] for case in ONE_COLUMN + SEVERAL_COLUMNS])
def test_output_reads_back_as_the_same_columns(files, count):
    make(files)
    expected = {}
    for column in discover("d").columns:
        expected[column.name] = make([column.part_names.name(i, count) for i in range(count)], "o")
        assert expected[column.name] == sorted(expected[column.name])
    assert [(c.name, list(c.paths)) for c in discover("o").columns] == list(expected.items())


@pytest.mark.parametrize(
    ("files", "meanings"),
    [
        ("part0.txt part1.txt", [["part0.txt part1.txt"], ["part0.txt", "part1.txt"]]),
        ("train.l1 train.l2", [["train.l1 train.l2"], ["train.l1", "train.l2"]]),
        ("xaa xab xba", [["xaa xab xba"], ["xaa", "xab", "xba"]]),
        (
            "p_aa.de p_ab.de p_aa.en p_ab.en",
            [["p_aa.de p_ab.de", "p_aa.en p_ab.en"], ["p_aa.de", "p_aa.en", "p_ab.de", "p_ab.en"]],
        ),
        ("a.jsonl info.json", [["a.jsonl info.json"], ["a.jsonl", "info.json"], ["a.jsonl"]]),
        ("a.txt a2.txt", [["a2.txt a.txt"], ["a.txt", "a2.txt"]]),
        ("l1/a.npy l2/a.npy", [["l1/a.npy l2/a.npy"], ["l1/a.npy", "l2/a.npy"]]),
        (
            "wiki.jsonl books.json.gz",
            [["books.json.gz wiki.jsonl"], ["books.json.gz", "wiki.jsonl"]],
        ),
        ("a.csv b.csv c.npy", [["a.csv b.csv", "c.npy"], ["a.csv", "b.csv", "c.npy"]]),
        (
            "newstest2014.en newstest2015.en newstest2014.de newstest2015.de",
            [
                ["newstest2014.de newstest2015.de", "newstest2014.en newstest2015.en"],
                ["newstest2014.de", "newstest2014.en", "newstest2015.de", "newstest2015.en"],
            ],
        ),
        (
            "train/00.jsonl.zst train/01.jsonl.zst val.jsonl.zst",
            [
                ["train/00.jsonl.zst train/01.jsonl.zst"],
                ["val.jsonl.zst"],
                ["train/00.jsonl.zst train/01.jsonl.zst", "val.jsonl.zst"],
            ],
        ),
        ("a.en aTest.en", [["a.en"], ["aTest.en"], ["a.en", "aTest.en"]]),
        ("a.0.en a.1.en a.1.de a.2.de", [["a.1.de a.2.de", "a.0.en a.1.en"]]),
        ("a.1.txt a.01.txt", [["a.01.txt a.1.txt"]]),
        ("a-0-of-1.txt a-1-of-2.txt", [["a-0-of-1.txt a-1-of-2.txt"]]),
        (
            "a-0-of-1-aaaa1111.txt a-0-of-1-bbbb2222.txt",
            [["a-0-of-1-aaaa1111.txt a-0-of-1-bbbb2222.txt"]],
        ),
        (["it's 1$a1.txt", "it's 1$a2.txt"], None),
    ],
)
def test_doubtful_names_give_a_working_command_for_each_meaning(files, meanings):
    make(files)
    assert choices("d") == (meanings or [[" ".join(files)], files])


@pytest.mark.parametrize("options", [{}, {"concat": True}])
def test_validation_rows_stay_out_of_training_rows(options):
    train = [f"c4-train.{i:05}-of-00006.json.gz" for i in range(6)]
    valid = ["c4-validation.00000-of-00001.json.gz"]
    make(train + valid)
    assert choices("d", **options)[:2] == [[" ".join(train)], valid]
    with pytest.raises(LayoutError, match=r"'d/c4-train\.\*-of-00006\.json\.gz'"):
        discover("d", **options)
    assert list(layout("d", exclude=["*validation*"], **options).values()) == [" ".join(train)]


def test_offered_commands_keep_the_other_options():
    make("a.0.csv a.2.csv b.csv c.csv")
    assert choices("d", exclude=["c.*"], allow_gaps=True)[0] == ["a.0.csv a.2.csv b.csv"]


def test_a_manifest_settles_doubts_about_its_own_folder():
    make(f"a.0000.jsonl b.0000.jsonl {MANIFEST}", "o/x")
    make(f"a.0000.jsonl a.0001.jsonl {MANIFEST}", "o/y")
    assert list(layout("o/x")) == ["a.jsonl", "b.jsonl"]
    assert list(layout("o/y", aligned=True)) == ["a.jsonl"]
    with pytest.raises(LayoutError, match="separate outputs"):
        discover("o")


@pytest.mark.parametrize("options", [{}, {"concat": True}])
def test_an_output_inside_its_input_is_no_more_data(options):
    make(f"a.en o[1]/{MANIFEST} o[1]/x/{MANIFEST} o[1]/x/a.en")
    assert choices("d", **options)[0] == ["a.en"]


def test_an_output_with_splits_offers_each_split():
    make(f"{MANIFEST} x/{MANIFEST} x/a.txt y/{MANIFEST} y/a.txt")
    assert choices("d") == [["x/a.txt"], ["y/a.txt"], ["x/a.txt", "y/a.txt"]]


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ("a.0000.gz a.0002.gz", "a.0001.gz"),
        ("a.2.txt a.10.txt", "a.3.txt"),
        ("a.00.en a.01.en a.00.de a.02.de", "a.01.de"),
        ("a-00-of-03.txt a-01-of-03.txt", "a-02-of-03.txt"),
        ("a-02-of-03.txt a-03-of-03.txt", "a-01-of-03.txt"),
        ("a-01-of-02-9f2c41d0.txt", "a-00-of-02-*.txt"),
        ("000_00.txt 000_01.txt 001_01.txt 002_00.txt", "001_00.txt"),
        ("000_00.txt 000_01.txt 002_00.txt", "001_00.txt"),
        ("chunk0/00.txt chunk0/01.txt chunk1/03.txt", "chunk1/02.txt"),
    ],
)
def test_a_missing_part_is_named(files, missing):
    make(files)
    with pytest.raises(LayoutError) as refusal:
        discover("d")
    assert f"part d/{missing} is missing" in str(refusal.value)
    if ".de" in files:
        with pytest.raises(LayoutError, match="numbered differently"):
            discover("d", allow_gaps=True)
    else:
        assert list(layout("d", allow_gaps=True).values()) == [files]


def test_gaps_in_stated_columns():
    padded, plain = make("a.00.txt a.02.txt"), make("b.7.txt b.3.txt")
    for options in ({"src": padded, "concat": True}, {"src": {"x": "d/b*"}}):
        with pytest.raises(LayoutError, match="is missing"):
            discover(**options)
    assert layout(plain, concat=True) == {"b.txt": "b.7.txt b.3.txt"}


def test_columns_may_be_cut_differently():
    make("a.00.de a.01.de a.00.en a.01.en a.02.en")
    de, en = discover("d").columns
    assert likely_missing(de.paths, en.paths) == "d/a.02.de"
    assert likely_missing(en.paths, de.paths) is None


def test_aligned_makes_columns_of_the_only_series():
    columns = discover(make("ref.0 ref.1"), aligned=True).columns
    assert [column.name for column in columns] == ["ref.0", "ref.1"]
    make([column.whole_name for column in columns], "o")
    assert len(discover("o").columns) == 2
    assert list(layout(make("a-0-of-2.txt a-1-of-2.txt"), aligned=True)) == ["a.txt"]


def test_stated_columns_keep_their_order():
    b, a, *_ = make("b.txt.gz a.txt.gz e.10.npy e.9.npy z.csv")
    found = discover("d/*", column={"text": [Path(b), a], "emb": "d/e.*"})
    assert [(c.name, c.paths, c.whole_name, c.in_parts) for c in found.columns] == [
        ("z.csv", ("d/z.csv",), "z.csv", False),
        ("text", (b, a), "text.txt.gz", True),
        ("emb", ("d/e.9.npy", "d/e.10.npy"), "emb.npy", True),
    ]


@pytest.mark.parametrize("file", ["a.jsonl.gz", "plain"])
def test_any_column_names_give_distinct_outputs_inside_the_folder(file):
    (path,) = make(file)
    names = "../x /etc/x .. . .x a/b a_b A_B x.csv x.gz x x.jsonl 1 2 README rowdeal.json a\0b"
    columns = discover(dict.fromkeys(names.split(), path)).columns
    assert [column.name for column in columns] == names.split()
    whole = [column.whole_name for column in columns]
    for folder, outputs in ("o", whole), ("p", [c.part_names.name(0, 1) for c in columns]):
        make(outputs, folder)
        assert sorted(os.listdir(folder)) == sorted(outputs)
        assert {format_suffix(output) for output in outputs} == {format_suffix(file)}
        assert len(discover(folder, aligned=True).columns) == len(columns)


def test_outputs_stay_distinct_whatever_the_codec():
    make("a.txt a.txt.gz")
    assert [c.whole_name for c in discover("d").columns] == ["a-a.txt", "a-b.txt.gz"]


def test_one_file():
    a, b = make("a-03-of-12.txt b.txt")
    assert all(discover(src).one_file for src in (a, [Path(a)], "-"))
    assert discover([b, a], concat=True).one_file
    assert not any(discover(src).one_file for src in ("d/b*", {"x": b}, [b, "-"]))
    assert not discover("d", concat=True, allow_gaps=True).one_file


def test_pipes_are_columns():
    ends = [end for _ in range(3) for end in os.pipe()]
    pipes = [f"/dev/fd/{end}" for end in ends[::-2]]
    try:
        assert layout([*pipes, "-"]) == dict(
            zip(["pipe-a", "pipe-b", "pipe-c", "stdin"], [*pipes, "-"], strict=True)
        )
        assert list(layout(pipes, concat=True).values()) == [" ".join(pipes)]
    finally:
        for end in ends:
            os.close(end)
    for name in "1.csv", "2.csv", "en.txt":
        os.mkfifo(name)
    assert list(layout(["1.csv", "2.csv", "en.txt"])) == ["en.txt", "pipe-a.csv", "pipe-b.csv"]
    with pytest.raises(LayoutError, match="only once"):
        discover({"a": "-", "b": "-"})


@pytest.mark.parametrize(
    ("error", "src", "options"),
    [
        (ValueError, None, {}),
        (ValueError, "d", {"concat": True, "aligned": True}),
        (ValueError, {"": "d"}, {}),
        (ValueError, {"a": []}, {}),
        (ValueError, {"a": "d"}, {"column": {"a": "d"}}),
        (TypeError, 3, {}),
        (TypeError, [None], {}),
        (TypeError, {"d"}, {}),
        (TypeError, {1: "d"}, {}),
        (LayoutError, "d", {"exclude": ["*"]}),
    ],
)
def test_bad_arguments(error, src, options):
    make("a.txt")
    with pytest.raises(error):
        discover(src, **options)


def test_many_parts_in_any_order():
    paths = [f"/d/chunk{i // 200}/{i % 200}.txt" for i in range(20_000)]
    shuffled = random.Random(0).sample(paths, len(paths))
    (series,) = find_series(Listing(tuple(shuffled), (), frozenset(), "/d", False), shuffled)
    assert (list(series.paths), series.missing()) == (paths, None)
