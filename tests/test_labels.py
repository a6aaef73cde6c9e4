import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rowdeal
from rowdeal._labels import encode, group
from rowdeal._random import generator

DRAWS = np.random.default_rng(0).integers(0, 7, 100_000)
WORDS = np.array(["pear", "fig", "", "é", "fig tree", "Z", "10"])
KINDS = {
    "dense": DRAWS,
    "gaps": DRAWS * 1000 - 3000,
    "far apart": (DRAWS - 3) << 60,
    "all of int8": np.arange(-128, 128, dtype=np.int8)[::-1],
    "top of uint64": DRAWS.astype(np.uint64) + np.uint64(2**64 - 7),
    "big-endian": (DRAWS - 3).astype(">i4"),
    "bool": DRAWS > 2,
    "float": DRAWS / 4,
    "many": np.random.default_rng(1).integers(0, 90_000, 200_000),
    "many, far apart": np.random.default_rng(1).integers(0, 90_000, 200_000) << 30,
    "strings": WORDS[DRAWS],
    "rare strings": np.concatenate([["a", "zz", "g"], WORDS[DRAWS], ["b", "ü"]]),
    "list of str": WORDS[DRAWS].tolist(),
    "list of bytes": [b"a\0", b"a", b"", b"\xff", b"a"],
    "list of huge": [2**63 + 1, 2**63, -1],
    "pandas": pd.Series(WORDS[DRAWS[:50]], dtype="category", index=range(50, 0, -1)),
    "polars": pl.Series(WORDS[DRAWS[:50]]),
    "range": range(5),
    "empty": [],
}


@pytest.mark.parametrize("kind", KINDS)
def test_classes_codes_and_groups_match_plain_python(kind):
    labels = KINDS[kind]
    plain = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    expected = {label: [] for label in sorted(set(plain))}
    for row, label in enumerate(plain):
        expected[label].append(row)

    encoded = encode(labels)
    rows, bounds = group(encoded)

    assert encoded.classes.tolist() == list(expected)
    assert encoded.classes[encoded.codes].tolist() == plain
    assert encoded.counts.tolist() == np.diff(bounds).tolist() == list(map(len, expected.values()))
    assert rows.tolist() == [row for members in expected.values() for row in members]
    assert rows.dtype == bounds.dtype == np.int64


def test_a_column_vector_and_an_arrow_column_are_labels():
    assert encode(np.array([[5], [3]])).codes.tolist() == [1, 0]
    assert encode(pa.chunked_array([["b"], ["a"]])).codes.tolist() == [1, 0]


def test_lines_of_a_crlf_file_are_the_same_classes():
    encoded = encode([b"cat\r", b"dog\r", b"cat"])
    assert (encoded.classes.tolist(), encoded.codes.tolist()) == ([b"cat", b"dog"], [0, 1, 0])


@pytest.mark.parametrize(
    "labels",
    [
        [1.0, np.nan],
        [1, None],
        ["a", None],
        ["a", np.nan],
        pd.Series(["a", pd.NA], dtype="string"),
        np.ma.array([1, 2], mask=[False, True]),
        np.array(["2020-01-01", "NaT"], "M8[D]"),
        pa.chunked_array([pa.array(["a", None]).dictionary_encode()]),
        pa.table({"y": [1, None]}),
    ],
)
def test_a_missing_label_is_refused_with_its_row(labels):
    with pytest.raises(rowdeal.Error, match="no value in row 1"):
        encode(labels)


@pytest.mark.parametrize("labels", [[1, "1"], ["1", 1], "abc", 5, {"y": [1]}, {1, 2}, iter([1])])
def test_what_is_not_labels_is_refused(labels):
    with pytest.raises(TypeError, match="labels must be"):
        encode(labels)


def test_a_dataset_is_refused_before_it_is_read():
    with pytest.raises(TypeError, match=r"ds\.select"):
        encode(rowdeal.Dataset({"y": np.broadcast_to(0, 10**12)}))


def test_one_hot_rows_are_refused():
    with pytest.raises(ValueError, match="argmax"):
        encode(np.eye(3))


def test_a_generator_follows_its_seed_alone():
    assert generator(7).random() == generator(np.int64(7)).random() != generator(8).random()
    assert generator(None).random() != generator(None).random()
    with pytest.raises(ValueError, match="seed"):
        generator(-1)
    with pytest.raises(TypeError, match="seed"):
        generator(1.5)
