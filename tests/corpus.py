"""A dataset with a column of each kind, for comparing the ways in which a job can run."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

import rowdeal
from tests.support import SEED, numbered_lines, read_lines, write
from tests.tables import read_table, write_table

ROWS, PARTS = 3000, 3
TEXT = numbered_lines(ROWS)
VECTORS = np.arange(ROWS * 8, dtype=np.float32).reshape(ROWS, 8)
TABLE = pa.table({"row": range(ROWS), "words": [line.split() for line in TEXT]})


def make(folder):
    for part in range(PARTS):
        rows = slice(part * ROWS // PARTS, (part + 1) * ROWS // PARTS)
        write(f"{folder}/text.000{part}.txt.gz", TEXT[rows])
        write(f"{folder}/emb/emb.000{part}.npy", VECTORS[rows])
        write_table(f"{folder}/meta.000{part}.parquet", TABLE[rows])
    return folder


def assert_holds(folder, rows=None):
    """By default, the rows of a shuffle."""
    rows = np.asarray(rowdeal.Permutation(ROWS, SEED) if rows is None else rows)

    def parts(pattern):
        return sorted(Path(folder).glob(pattern))

    assert read_lines(*parts("text.*")) == [TEXT[row] for row in rows]
    assert np.array_equal(np.concatenate([*map(np.load, parts("emb/*"))]), VECTORS[rows])
    assert read_table(*parts("meta.*")).to_pylist() == TABLE.take(rows).to_pylist()


def digests(folder):
    columns = json.loads(Path(folder, "rowdeal.json").read_text())["columns"]
    return {part["path"]: part["digest"] for column in columns for part in column["parts"]}
