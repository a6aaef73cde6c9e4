"""Tables of many types, and pyarrow as the oracle for what rowdeal does to them."""

import datetime
import decimal
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import rowdeal
from tests.support import SEED

SUFFIXES = (".parquet", ".arrow", ".arrows")
LEVELS = ["low", "unused", "mid", "high"]


def every_type(rows, seed=0):
    """With nulls at every depth."""
    draw = random.Random(seed)

    def maybe(value):
        return None if draw.random() < 0.2 else value

    def column(kind, value):
        return pa.array([maybe(value()) for _ in range(rows)], kind)

    def number():
        return draw.randrange(100)

    def text():
        return "ü\n\0"[: draw.randrange(4)] + "x" * draw.randrange(40)

    def some(value, count=None):
        return lambda: [maybe(value()) for _ in range(count or draw.randrange(4))]

    def levels(index, ordered):
        codes = column(index, lambda: draw.choice([0, 2, 3]))
        return pa.DictionaryArray.from_arrays(codes, LEVELS, ordered=ordered)

    point = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string()))])
    columns = {
        "id": pa.array(range(rows), pa.int64()),
        "nothing": pa.nulls(rows),
        "flag": column(pa.bool_(), lambda: draw.random() < 0.5),
        "tiny": column(pa.int8(), lambda: number() - 50),
        "huge": column(pa.uint64(), lambda: 2**64 - 1 - number()),
        "half": pa.array(np.arange(rows).astype(np.float16)),
        "text": column(pa.string(), text),
        "large": column(pa.large_string(), text),
        "view": column(pa.string_view(), text),
        "blob": column(pa.binary(), lambda: draw.randbytes(number())),
        "key": column(pa.binary(3), lambda: draw.randbytes(3)),
        "price": column(pa.decimal128(7, 2), lambda: decimal.Decimal(number() - 50) / 4),
        "day": column(pa.date32(), lambda: datetime.date(1900 + number(), 2, 3)),
        "when": column(pa.timestamp("us", "Asia/Tokyo"), number),
        "span": column(pa.duration("ms"), number),
        "tokens": column(pa.list_(pa.int32()), some(number)),
        "nested": column(pa.large_list(pa.list_(pa.string())), some(some(text))),
        "vector": pa.array(
            [some(draw.random, 3)() for _ in range(rows)], pa.list_(pa.float32(), 3)
        ),
        "point": column(point, lambda: {"x": maybe(draw.random()), "tags": maybe(some(text)())}),
        "counts": column(pa.map_(pa.string(), pa.int64()), lambda: [(text(), maybe(number()))]),
        "label": levels(pa.int32(), ordered=False),
        "grade": levels(pa.int8(), ordered=True),
    }
    table = pa.table(columns, metadata={"origin": "tests"})
    required = pa.field("id", pa.int64(), nullable=False, metadata={"unit": "row"})
    return table.set_column(0, required, columns["id"])


def write_table(path, table, rows_per_group=100, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=rows_per_group, **options)
        return path
    create = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with create(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, rows_per_group)
    return path


def read_table(*paths):
    def read(path):
        if Path(path).suffix == ".parquet":
            return pq.ParquetFile(path).read()
        is_stream = Path(path).suffix == ".arrows"
        return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(path).read_all()

    return pa.concat_tables(map(read, paths))


def assert_rows(found, source, rows=None):
    """`found` holds these rows of `source`, by default in the order of a shuffle."""
    rows = np.asarray(rowdeal.Permutation(len(source), SEED) if rows is None else rows).tolist()
    found.validate(full=True)
    assert found.schema.equals(source.schema, check_metadata=True)
    values = source.to_pylist()  # since `take` knows no string views
    assert found.to_pylist() == [values[row] for row in rows]
