"""Parquet and Arrow files in shuffle, take, unshuffle, verify, info and open."""

import decimal
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import rowdeal
from rowdeal._engine import budget
from tests.support import SEED, cli, files_in, shuffled, write
from tests.tables import LEVELS, SUFFIXES, assert_rows, every_type, read_table, write_table

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_type_survives(route, suffix):
    source = write_table(f"in{suffix}", every_type(700))
    route.shuffle(source, f"out{suffix}")
    found = read_table(f"out{suffix}")
    assert_rows(found, read_table(source))
    for name in ("label", "grade"):
        assert [chunk.dictionary.to_pylist() for chunk in found[name].chunks] == [LEVELS]
    route.run("verify", f"out{suffix}", source, seed=SEED)
    route.run("unshuffle", f"out{suffix}", f"back{suffix}", seed=SEED)
    assert_rows(read_table(f"back{suffix}"), read_table(source), range(700))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_long_runs_of_numbers_between_nulls(suffix):
    rng = np.random.default_rng(0)
    fields = {
        f"{kind} {share}": pa.array(
            rng.integers(30_000, size=3000).astype(kind), mask=rng.random(3000) < share
        )
        for kind in ("i2", "f4", "i8")
        for share in (0, 0.003, 1)
    }
    source = write_table(f"in{suffix}", pa.table(fields))
    rowdeal.shuffle(source, f"out{suffix}", seed=SEED)
    assert_rows(read_table(f"out{suffix}"), read_table(source))


def test_parts_stay_aligned_with_a_matrix(route):
    table, vectors = every_type(300), np.arange(1200, dtype=np.float16).reshape(300, 4)
    for at, (start, stop) in enumerate([(0, 120), (120, 120), (120, 300)]):
        write_table(f"in/metadata/metadata_{at}.parquet", table[start:stop])
        write(f"in/emb/emb_{at}.npy", vectors[start:stop])
    route.shuffle("in", "out", shards=2)
    parts = [f"out/metadata/metadata_000{at}.parquet" for at in range(2)]
    assert_rows(read_table(*parts), read_table(write_table("whole.parquet", table)))
    found = np.concatenate([np.load(f"out/emb/emb_000{at}.npy") for at in range(2)])
    assert np.array_equal(found, shuffled(vectors))
    route.run("verify", "out", "in")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("rows", [[5, 5, 0, 49], []])
def test_take(route, suffix, rows):
    source = write_table(f"in{suffix}", every_type(50), 7)
    route.run("take", source, f"out{suffix}", rows=write("rows.npy", np.array(rows, int)))
    assert_rows(read_table(f"out{suffix}"), read_table(source), rows)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_table_without_rows(suffix):
    source = write_table(f"in{suffix}", every_type(3)[:0])
    rowdeal.shuffle(source, "out/", seed=SEED)
    assert_rows(read_table(f"out/in{suffix}"), read_table(source))
    assert rowdeal.verify("out", source).rows == len(rowdeal.open(source)) == 0


def test_pipes():
    source = write_table("in.parquet", every_type(40))
    Path("out.parquet").write_bytes(
        cli("shuffle", "--seed", SEED, input=source.read_bytes()).stdout
    )
    assert_rows(read_table("out.parquet"), read_table(source))


def codecs_of(path):
    group = pq.read_metadata(path).row_group(0)
    return {group.column(at).compression for at in range(group.num_columns)}


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_the_codec_survives(codec):
    source = write_table("in.parquet", every_type(50), compression=codec)
    rowdeal.shuffle(source, "out.parquet", seed=SEED)
    assert codecs_of("out.parquet") == codecs_of(source)
    assert_rows(read_table("out.parquet"), read_table(source))


@pytest.mark.parametrize(
    ("codec", "magic"), [("lz4", b"\x04\x22\x4d\x18"), ("zstd", b"\x28\xb5\x2f")]
)
@pytest.mark.parametrize("suffix", [".arrow", ".arrows"])
def test_the_codec_of_an_arrow_file_survives(suffix, codec, magic):
    source = write_table(f"in{suffix}", every_type(500), compression=codec)
    rowdeal.shuffle(source, f"out{suffix}", seed=SEED)
    assert magic in Path(f"out{suffix}").read_bytes()
    assert_rows(read_table(f"out{suffix}"), read_table(source))


def test_compress_chooses_the_codec_inside():
    write_table("in.parquet", every_type(20), compression="snappy")
    rowdeal.shuffle("in.parquet", "out/", seed=SEED, compress="zst", level=9)
    assert files_in("out") == ["in.parquet", "rowdeal.json"]
    assert codecs_of("out/in.parquet") == {"ZSTD"}


def test_row_groups_are_sized_by_bytes(monkeypatch):
    monkeypatch.setattr(budget, "GROUP_BYTES", 1 << 20)
    texts = [str(row).ljust(2000) for row in range(4000)]
    source = write_table("in.parquet", pa.table({"text": texts}), 10, compression="none")
    rowdeal.shuffle(source, "out.parquet", seed=SEED, threads=2)
    metadata = pq.read_metadata("out.parquet")
    sizes = [metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups)]
    assert len(sizes) == 8
    assert all(900_000 < size < 1_100_000 for size in sizes)
    assert_rows(read_table("out.parquet"), read_table(source))


def test_only_numbers_that_repeat_get_a_dictionary():
    table = pa.table({"few": np.arange(5000) % 7, "many": np.arange(5000) / 7})
    rowdeal.shuffle(write_table("in.parquet", table, 5000), "out.parquet", seed=SEED)
    group = pq.read_metadata("out.parquet").row_group(0)
    assert [group.column(at).has_dictionary_page for at in (0, 1)] == [True, False]
    assert_rows(read_table("out.parquet"), read_table("in.parquet"))


def test_info_and_open_agree_with_pyarrow():
    source = write_table("in.parquet", every_type(250))
    (column,) = rowdeal.info(source)["columns"]
    assert (column["format"], column["rows"]) == ("parquet", 250)
    assert column["description"] == "Parquet (id, nothing, flag, tiny, ...), snappy"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_open(suffix):
    source = write_table(f"in{suffix}", every_type(250))
    table, data = read_table(source), rowdeal.open({"t": source})
    assert_rows(data[[7, 249, 7]]["t"], table, [7, 249, 7])
    assert_rows(data[[]]["t"], table, [])
    assert data[-1]["t"] == table.to_pylist()[-1]
    assert [row["t"] for row in pickle.loads(pickle.dumps(data))] == table.to_pylist()
    batches = list(rowdeal.Loader(data, 64, seed=SEED))
    assert_rows(pa.concat_tables(batch["t"] for batch in batches), table)


def test_a_fingerprint_knows_the_values_only():
    table = pa.table({"n": range(9), "text": list("abcdefghi")})
    fingerprints = [
        rowdeal.open(path).fingerprint
        for path in (
            write_table("a.parquet", table, 2, compression="zstd"),
            write_table("b.arrow", table.set_column(1, "text", table["text"].dictionary_encode())),
            write_table("c.parquet", table.set_column(1, "text", [list("abcdefghj")])),
        )
    ]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_digests_are_of_the_documented_encoding(suffix):
    table = pa.table(
        {
            "n": pa.array([-2, None], pa.int32()),
            "text": ["é", ""],
            "flags": [[True, False], [None, True]],
            "pair": [{"x": 0.5}, None],
        }
    )
    encoded = [
        b"\0\xfe\xff\xff\xff"
        + b"\0\2\0\0\0\xc3\xa9"
        + b"\0\2\0\0\0\0\1\0"
        + b"\0\0"
        + struct.pack("<d", 0.5),
        b"\1\0" + b"\0\0\0\0\0" + b"\0\2\0\0\0\1\0\1\1" + b"\1\0",
    ]
    rowdeal.take(write_table(f"in{suffix}", table), "out/", rows=[0, 1])
    hashes = [xxhash.xxh3_64_intdigest(struct.pack("<I", len(row)) + row) for row in encoded]
    digest = sum(xxhash.xxh3_64_intdigest(struct.pack("<QQ", *pair)) for pair in enumerate(hashes))
    (column,) = json.loads(Path("out/rowdeal.json").read_text())["columns"]
    assert column["parts"][0]["digest"] == f"{digest % 2**64:016x}"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda table: table.take([1, 0, *range(2, 30)]), "changed or moved"),
        (lambda table: table.rename_columns(["m"]), "names of its fields"),
        (lambda table: table[1:], "29 rows"),
    ],
)
def test_verify_sees_changed_values_but_no_new_encoding(change, complaint):
    rowdeal.shuffle(write_table("in.parquet", pa.table({"n": range(30)})), "out/", seed=SEED)
    written = read_table("out/in.parquet")
    write_table("out/in.parquet", written, 4, compression="gzip")
    rowdeal.verify("out", "in.parquet")
    write_table("out/in.parquet", change(written))
    with pytest.raises(rowdeal.VerificationError, match=complaint):
        rowdeal.verify("out")


@pytest.mark.parametrize(
    "options", [{}, {"store_decimal_as_integer": True, "use_deprecated_int96_timestamps": True}]
)
def test_open_converts_what_parquet_stores_otherwise(options):
    numbers = [-128, -1, None, 0, 127]
    cents = [number and decimal.Decimal(number) / 100 for number in numbers]
    table = pa.table(
        {
            "short": pa.array([-32768, -1, None, 0, 32767], pa.int16()),
            "byte": pa.array([0, 255, None, 128, 1], pa.uint8()),
            "word": pa.array([0, 65535, None, 32768, 1], pa.uint16()),
            **{f"d{digits}": pa.array(cents, pa.decimal128(digits, 2)) for digits in (5, 15, 30)},
            "d60": pa.array(cents, pa.decimal256(60, 2)),
            "day": pa.array([number and number * 86_400_000 for number in numbers], pa.date64()),
            "when": pa.array(
                [number and number * 10**15 + 7 for number in numbers], "timestamp[ns]"
            ),
            "bytes": pa.array([[number, 1] for number in numbers], pa.list_(pa.int8(), 2)),
            "inner": [{"kind": "x"}] * 5,
            "kind": pa.array(list("bacab")).dictionary_encode(),
        }
    )
    source = write_table("in.parquet", table, **options)
    found = rowdeal.open({"t": source})[[4, 2, 0, 1, 3]]["t"]
    assert_rows(found, read_table(source), [4, 2, 0, 1, 3])
    assert found["kind"].chunk(0).dictionary.to_pylist() == ["b", "a", "c"]


@pytest.mark.parametrize("suffix", [".arrow", ".arrows"])
@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("has_dictionary", [False, True])
def test_arrow_batches_from_several_encoders_join_up(
    monkeypatch, suffix, compression, has_dictionary
):
    monkeypatch.setattr(budget, "GROUP_BYTES", 1 << 20)
    rows = np.arange(60_000)
    kind = pa.array(rows % 7).cast("string")
    table = pa.table(
        {
            "text": [f"{row:0100}" for row in rows],
            "kind": kind.dictionary_encode() if has_dictionary else kind,
        }
    )
    source = write_table(f"in{suffix}", table, 10_000, compression=compression)
    rowdeal.shuffle(source, f"out{suffix}", seed=SEED, threads=4)
    found = read_table(f"out{suffix}")
    assert found["text"].num_chunks > 4
    assert_rows(found, table)
