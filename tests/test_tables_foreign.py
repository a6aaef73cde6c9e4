"""Tables as other programs write and read them, and those that cannot be taken."""

import datetime
import random
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe
import pytest

import rowdeal
from tests.support import SEED, cli, shuffled, write
from tests.tables import SUFFIXES, assert_rows, every_type, read_table, write_table

pytestmark = pytest.mark.usefixtures("here")


def order(rows):
    return np.asarray(rowdeal.Permutation(rows, SEED))


def test_pandas_categoricals_keep_their_codes():
    rows, kinds = 40_000, [f"kind {at}" for at in range(300, 0, -1)]
    frame = pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(
                np.arange(rows) % 4 - 1, ["s", "m", "l"], ordered=True
            ),
            "kind": pd.Categorical.from_codes(np.arange(rows) % 299, kinds),
        },
        index=pd.Index(np.arange(rows) ** 2, name="key"),
    )
    frame.to_parquet("in.parquet")
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame.iloc[order(rows)])
    expected = shuffled(list(frame["kind"]))
    assert pl.read_parquet("out.parquet")["kind"].to_list() == expected
    assert [kind for (kind,) in duckdb.sql("SELECT kind FROM 'out.parquet'").fetchall()] == expected


def test_duckdb():
    duckdb.sql(
        """COPY (SELECT i, uuid() AS id, to_months(i::INT) + to_days(3) AS span,
        {'a': [i, NULL]} AS s,
        MAP {'k': i} AS m, (i / 8)::DECIMAL(9, 3) AS price, (i / 8)::DECIMAL(30, 3) AS wide,
        'a'::ENUM('a', 'b') AS kind FROM range(5000) t(i)) TO 'in.parquet' (ROW_GROUP_SIZE 2048)"""
    )
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED)
    before, after = (duckdb.sql(f"FROM '{name}.parquet'") for name in ("in", "out"))
    assert after.types == before.types
    assert after.fetchall() == shuffled(before.fetchall())


@pytest.mark.parametrize(
    ("name", "save", "load"),
    [
        ("data.parquet", pl.DataFrame.write_parquet, pl.read_parquet),
        ("data.arrow", pl.DataFrame.write_ipc, pl.read_ipc),
        ("data.arrow", pl.DataFrame.write_ipc_stream, pl.read_ipc_stream),
    ],
)
def test_polars(name, save, load):
    frame = pl.DataFrame(
        {
            "text": [f"row {row}" * (row % 5) or None for row in range(900)],
            "size": pl.Series(["l", "s", None] * 300, dtype=pl.Enum(["s", "m", "l"])),
            "kind": pl.Series(["x", "y", "z"] * 300, dtype=pl.Categorical),
            "vector": pl.Series(np.arange(2700.0).reshape(900, 3)),
        }
    )
    save(frame, name)
    rowdeal.shuffle(name, "out/", seed=SEED)
    found = load(f"out/{name}")
    assert found.schema == frame.schema
    assert found.rows() == shuffled(frame.rows())


def test_sparks_timestamps_keep_years_that_nanoseconds_cannot_hold():
    days = [datetime.datetime(year, 12, 31) for year in (1, 1970, 9999)]
    table = pa.table({"day": [*days, None]})
    write_table("in.parquet", table, use_deprecated_int96_timestamps=True, store_schema=False)
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED)
    assert pq.read_metadata("out.parquet").schema.column(0).physical_type == "INT96"
    found = pq.read_table("out.parquet", coerce_int96_timestamp_unit="us")
    assert found["day"].to_pylist() == shuffled([*days, None])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_parts_with_dictionaries_of_their_own(suffix):
    parts = [
        pa.table({"kind": pa.array(list(text)).dictionary_encode()}) for text in ("abab", "cbd")
    ]
    for at, part in enumerate(parts):
        write_table(f"in/part-0{at}{suffix}", part)
    rowdeal.shuffle("in", "out", seed=SEED)
    assert_rows(read_table(f"out/part-00{suffix}"), pa.concat_tables(parts))


def categories(values, ordered=False):
    codes = pa.array(range(len(values)), pa.int8())
    return pa.table({"kind": pa.DictionaryArray.from_arrays(codes, values, ordered=ordered)})


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize(
    ("first", "second", "complaint"),
    [
        (pa.table({"a": [1], "b": [1]}), pa.table({"a": [1], "b": [1.0]}), "field b is Int64"),
        (pa.table({"a": [1], "b": [1]}), pa.table({"a": [1]}), "field b is"),
        (pa.table({"a": [1], "b": [1]}), pa.table({"b": [1], "a": [1]}), "field a stands"),
        (pa.table({"s": [{"x": 1}]}), pa.table({"s": [{"y": 1}]}), "field s is struct<x"),
        (*(pa.table({"t": pa.array([1], pa.duration(unit))}) for unit in ("s", "ms")), "field t"),
        (
            categories(["a", "b"], True),
            categories(["b", "a"], True),
            "field kind has other ordered",
        ),
        (*(categories([f"{tag}{at}" for at in range(99)]) for tag in "ab"), "the 128 categories"),
    ],
)
def test_parts_that_cannot_be_mixed(route, suffix, first, second, complaint):
    write_table(f"in/part-00{suffix}", first)
    write_table(f"in/part-01{suffix}", second)
    assert complaint in route.refusal(rowdeal.FormatError, "shuffle", "in", "out")


def test_a_type_that_has_no_encoding_is_named():
    runs = pa.RunEndEncodedArray.from_arrays([2], ["x"])
    with pytest.raises(rowdeal.FormatError, match=r"in\.arrow: field runs has the type"):
        rowdeal.shuffle(write_table("in.arrow", pa.table({"runs": runs})), "out.arrow", seed=1)


@pytest.mark.parametrize(
    ("source", "out", "options", "complaint"),
    [
        ("in.parquet", "out.parquet.gz", {}, "compressed inside"),
        ("in.parquet", "out.arrow", {}, "never converted"),
        ("in.txt", "out.parquet", {}, "never converted"),
        ("in.parquet", "out.parquet", {"level": 5}, "no effect"),
        ("in.arrow", "out.arrow", {"compress": "gz"}, "no gzip"),
    ],
)
def test_outputs_that_cannot_be(source, out, options, complaint):
    write(source, [b"a"]) if source == "in.txt" else write_table(source, every_type(2))
    with pytest.raises(ValueError, match=complaint):
        rowdeal.shuffle(source, out, seed=1, **options)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-8], lambda data: data + data[:900], lambda _: b""]
)
def test_a_cut_or_extended_file_is_refused(route, suffix, damage):
    source = write_table(f"in{suffix}", every_type(300))
    source.write_bytes(damage(source.read_bytes()))
    assert f"in{suffix}: " in route.refusal(rowdeal.FormatError, "shuffle", source, "out/")


def test_a_wrong_page_checksum_is_refused():
    table = pa.table({"text": ["some words"]})
    source = write_table("in.parquet", table, compression="none", write_page_checksum=True)
    source.write_bytes(source.read_bytes().replace(b"some", b"same", 1))
    assert "in.parquet: not valid Parquet" in cli("shuffle", source, "-o", "out/", status=1).stderr


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fuzzed_files_end_in_a_result_or_an_error(suffix, capfd):
    data, draw = write_table(f"in{suffix}", every_type(12), 6).read_bytes(), random.Random(1)
    refused = 0
    for _ in range(300):
        damaged = bytearray(data)
        for _ in range(3):
            damaged[draw.randrange(len(data))] = draw.choice([0, 1, 127, 255, draw.randrange(256)])
        Path(f"in{suffix}").write_bytes(damaged)
        try:
            rowdeal.shuffle(f"in{suffix}", "/dev/null", seed=1, memory="64M")
        except rowdeal.Error:
            refused += 1
    assert 30 < refused < 300
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".arrow", ".arrows"])
def test_a_batch_beyond_the_budget_names_the_memory(suffix):
    table = pa.table({"n": np.zeros(10_000_000)})
    source = write_table(f"in{suffix}", table, len(table), compression="zstd")
    with pytest.raises(rowdeal.BudgetError, match="--memory"):
        rowdeal.info(source, memory="16M")
    assert rowdeal.info(source, memory="1G")["rows"] == len(table)


def test_a_huge_page_among_small_ones_names_the_memory():
    texts = [str(row) for row in range(2000)] + ["x" * 20_000] * 2000
    options = {"max_rows_per_page": 2000, "use_dictionary": False, "compression": "zstd"}
    table = pa.table({"text": texts[:2000] * 60 + texts[2000:]})
    source = write_table("in.parquet", table, len(table), data_page_size=1 << 30, **options)
    with pytest.raises(rowdeal.BudgetError, match=r"pages .* --memory"):
        rowdeal.info(source, memory="16M")
    assert rowdeal.info(source, memory="1G")["rows"] == len(table)


def test_batches_that_decode_to_more_than_expected_are_shuffled_and_verified():
    for part in range(8):
        write_table(
            f"in/part-0{part}.arrow",
            pa.table({"n": np.zeros(200_000)}),
            200_000,
            compression="zstd",
        )
    rowdeal.shuffle("in", "out", seed=SEED, shards=2)
    assert rowdeal.verify("out").rows == 1_600_000


def test_hive_partitions_are_dropped_only_on_request():
    table = pa.table({"id": range(8), "year": [2023, 2024] * 4})
    pq.write_to_dataset(table, "in", ["year"], basename_template="part-{i}.parquet")
    with pytest.raises(rowdeal.LayoutError, match=r"(?s)field year .* --concat"):
        rowdeal.shuffle("in", "out", seed=SEED)
    files = rowdeal.shuffle("in", "out", seed=SEED, concat=True).files
    assert [Path(file).parent.name for file in files] == ["out"]
    assert rowdeal.shuffle("in/year=2023", "one", seed=SEED).rows == 4


def test_a_dictionary_and_a_number_may_share_a_name():
    table = pa.table([pa.array(["a", "b", "c"]).dictionary_encode(), [1, 2, 3]], names=["x", "x"])
    rowdeal.shuffle(write_table("in.parquet", table), "out.parquet", seed=SEED)
    assert pq.ParquetFile("out.parquet").read().equals(table.take(order(3)))


@pytest.mark.parametrize(("is_plain", "complaint"), [(False, "encrypted"), (True, "not valid")])
def test_an_encrypted_file_is_refused(is_plain, complaint):
    class Keys(pe.KmsClient):
        def wrap_key(self, key, _):
            return key.hex()

    keys = pe.EncryptionConfiguration("f", column_keys={"k": ["n"]}, plaintext_footer=is_plain)
    factory = pe.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(pe.KmsConnectionConfig(), keys)
    pq.write_table(pa.table({"n": range(99)}), "in.parquet", encryption_properties=properties)
    with pytest.raises(rowdeal.FormatError, match=rf"in\.parquet: .*{complaint}"):
        rowdeal.shuffle("in.parquet", "out/", seed=SEED)


def test_rows_are_read_although_the_footer_counts_none():
    """Some writers leave the file's own count at 0, and fill in only that of each row group."""
    table = pa.table({"n": range(50)})
    stored = write_table("in.parquet", table).read_bytes()
    # In Thrift: the count, and then a list of one row group.
    counted, uncounted = b"\x16\x64\x19\x1c", b"\x16\x00\x19\x1c"
    Path("in.parquet").write_bytes(stored.replace(counted, uncounted, 1))
    assert pq.read_metadata("in.parquet").num_rows == 0
    assert_rows(rowdeal.open({"t": "in.parquet"})[:]["t"], table, range(50))
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED)
    assert_rows(read_table("out.parquet"), table)
