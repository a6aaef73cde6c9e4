"""One large file is read on several threads, with the result and the errors that one gives."""

import bz2
import functools
import gzip
import lzma
import random
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rowdeal
from rowdeal import FormatError
from rowdeal._engine import cutting, decoders
from tests.support import SEED, as_csv, joined, read, save, shuffled, write

MEMORY = "8G"


@functools.cache
def random_lines(rows):
    """They shrink to about half."""
    draw = random.Random(0)
    return [draw.randbytes(draw.randrange(100)).hex().encode() for _ in range(rows)]


def in_members(compress, data, size):
    return b"".join(compress(data[at : at + size]) for at in range(0, len(data), size))


def xz_in_blocks(data, size=100_000):
    """Blocks that state their sizes, as from `xz -T`, which Python's lzma cannot write."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def padded(part):
        return part + bytes(-len(part) % 4)

    def checked(part):
        return part + struct.pack("<I", zlib.crc32(part))

    blocks, records, flags = [], [], b"\0\1"
    for at in range(0, len(data), size):
        plain, filters = data[at : at + size], [{"id": lzma.FILTER_LZMA2, "preset": 0}]
        packed = lzma.compress(plain, lzma.FORMAT_RAW, filters=filters)
        header = padded(b"?\xc0" + number(len(packed)) + number(len(plain)) + b"\x21\1\x0c")
        header = checked(bytes([len(header) // 4]) + header[1:])
        blocks.append(header + padded(packed) + checked(plain)[-4:])
        records.append(number(len(header) + len(packed) + 4) + number(len(plain)))
    index = checked(padded(b"\0" + number(len(records)) + b"".join(records)))
    footer = struct.pack("<I", len(index) // 4 - 1) + flags
    ending = index + checked(footer)[-4:] + footer + b"YZ"
    return b"\xfd7zXZ\0" + checked(flags) + b"".join(blocks) + ending


STORED = {
    "one.gz": lambda data: gzip.compress(data, 1),
    "members.gz": lambda data: in_members(gzip.compress, data, 30_000),
    "padded.gz": lambda data: gzip.compress(data, 1) + bytes(1000),
    "one-zero.gz": lambda data: gzip.compress(data, 1) + b"\0",
    "blocks.xz": xz_in_blocks,
    "streams.xz": lambda data: in_members(xz_in_blocks, data, 450_000),
    "blocks.bz2": lambda data: bz2.compress(data, 1),
    "streams.bz2": lambda data: bz2.compress(b"") + in_members(bz2.compress, data, 70_000),
}


@functools.cache
def stored(name):
    return STORED[name](joined(random_lines(12_000)))


@pytest.fixture(autouse=True)
def small_files_are_shared(here, monkeypatch):
    monkeypatch.setattr(decoders, "BYTES_PER_THREAD", dict.fromkeys(decoders.BYTES_PER_THREAD, 1))


def threads_of(tasks, name="count"):
    return {task["pieces"][0]["path"]: task["pieces"][0]["threads"] for task in tasks.named(name)}


@pytest.mark.parametrize("name", STORED)
def test_each_codec_gives_the_same_rows(tasks, name):
    header, *rows = random_lines(12_000)
    options = {"seed": SEED, "header": True, "memory": MEMORY, "threads": 4}
    rowdeal.shuffle(save(name, stored(name)), "out.txt", **options)
    assert read("out.txt") == joined([header, *shuffled(rows)])
    assert threads_of(tasks) == {name.encode(): 4}


def test_a_gzip_stream_is_entered_in_the_middle():
    """That takes 16 MiB of it."""
    rows = np.random.default_rng(0).integers(16, size=(40_000, 1000), dtype=np.uint8)
    save("in.bin.gz", gzip.compress(rows.tobytes(), 1))
    rowdeal.shuffle("in.bin.gz", "out.bin", seed=SEED, dim=250, memory=MEMORY, threads=4)
    assert read("out.bin") == shuffled(rows).tobytes()


def test_a_dataset_is_decoded_on_threads_too(tasks, monkeypatch):
    monkeypatch.setattr("rowdeal._machine.available_memory", lambda: 1 << 34)
    data = rowdeal.open({"text": save("in.bz2", stored("blocks.bz2"))}, threads=3)
    assert data[:]["text"] == random_lines(12_000)
    assert list(threads_of(tasks, "unpack").values()) == [3]


def test_a_bzip2_block_may_hold_the_mark_of_another():
    """A block lists the bytes that it uses, in 16 bits for each row of 16. These spell the mark."""
    rows = 0x3141, 0x5926, 0x5359
    used = [64 + 16 * at + bit for at in range(3) for bit in range(16) if rows[at] << bit & 0x8000]
    marked = b"".join(bytes(used) + b"\n" for _ in range(10))
    as_bits = "".join(f"{byte:08b}" for byte in bz2.compress(marked))
    assert as_bits.count(f"{0x314159265359:048b}") == 2
    save("in.bz2", stored("blocks.bz2") + bz2.compress(marked) + stored("blocks.bz2"))
    rowdeal.shuffle("in.bz2", "out.txt", seed=SEED, memory=MEMORY, threads=4)
    lines = [*random_lines(12_000), *marked.splitlines(), *random_lines(12_000)]
    assert read("out.txt") == joined(shuffled(lines))


@pytest.mark.parametrize("name", ["one.gz", "members.gz", "blocks.xz", "blocks.bz2", "streams.bz2"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:-7], "truncated"),
        (lambda data: data + b"some junk after the end", "corrupt"),
        (lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:], "corrupt"),
        (lambda data: data[:300_000] + bytes([data[300_000] ^ 1]) + data[300_001:], "corrupt"),
    ],
)
def test_damage_is_refused(name, damage, message):
    with pytest.raises(FormatError, match=f"{name}: {message}"):
        rowdeal.shuffle(save(name, damage(stored(name))), "out.txt", memory=MEMORY, threads=4)


@pytest.mark.parametrize(("memory", "expected"), [("8G", [6, 2]), ("3G", [3, 1]), ("1G", [1, 1])])
def test_threads_go_by_size_as_far_as_memory_allows(tasks, memory, expected):
    lines = random_lines(12_000)
    save("a.gz", gzip.compress(joined([line + line[::-1] + line.upper() for line in lines]), 1))
    save("b.gz", stored("one.gz"))
    rowdeal.shuffle(["a.gz", "b.gz"], "out", aligned=True, memory=memory, threads=8)
    assert threads_of(tasks) == dict(zip([b"a.gz", b"b.gz"], expected, strict=True))


def test_files_do_not_wait_for_threads_that_others_cannot_use(tasks):
    names = [save(f"{name}.gz", stored("one.gz")) for name in "abc"]
    rowdeal.shuffle(names, "three", aligned=True, memory=MEMORY, threads=8)
    assert set(threads_of(tasks).values()) == {2}
    tasks.clear()
    save("one-block.xz", lzma.compress(joined(random_lines(12_000)), preset=0))
    rowdeal.shuffle("one-block.xz", "out.txt", memory=MEMORY, threads=8)
    assert set(threads_of(tasks).values()) == {1}


@pytest.mark.parametrize(("memory", "source", "threads"), [(15, "memory", 1), (8, "spill", 2)])
def test_decoders_keep_their_memory_only_if_the_rows_spill_anyway(
    monkeypatch, tasks, memory, source, threads
):
    monkeypatch.setattr(decoders, "DECODER_THREAD_BYTES", 2 << 20)
    monkeypatch.setattr(decoders, "_MEMORY_DIVISOR", 1)
    lines = random_lines(12_000) * 10  # 12 MiB with their index
    save("in.gz", stored("one.gz") * 10)
    rowdeal.shuffle("in.gz", "out.txt", seed=SEED, memory=f"{memory}M", threads=2)
    assert read("out.txt") == joined(shuffled(lines))
    assert tasks.sources == {source}
    last_read = [task for task in tasks if "pieces" in task][-1]
    assert last_read["pieces"][0]["threads"] == threads


def test_one_byte_after_gzip_is_junk():
    with pytest.raises(FormatError, match="junk after the end"):
        rowdeal.shuffle(save("in.gz", stored("one.gz") + b"\n"), "out", memory=MEMORY, threads=4)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 1000)
    monkeypatch.setattr(cutting, "ROW_END_SEARCH", 200)


@pytest.mark.parametrize("seed", range(20))
def test_csv_is_cut_only_between_records(small_pieces, seed):
    draw = random.Random(seed)
    letters, longest = draw.choice(["ab", "ab,\n", 'a,"\n', "\n,", '"\n']), draw.choice([9, 900])

    def field():
        return "".join(draw.choices(letters, k=draw.randrange(longest)))

    records = [[str(row), field(), field()] for row in range(400)]
    write("in.csv", as_csv([["id", "a", "b"], *records]))
    rowdeal.shuffle("in.csv", "out.csv", seed=SEED, threads=4)
    assert read("out.csv") == as_csv([["id", "a", "b"], *shuffled(records)])
    assert rowdeal.open({"x": "in.csv"})[:]["x"] == [as_csv([each])[:-1] for each in records]


@pytest.mark.parametrize("text", ["plain", "mostly\n\n\n\nquoted\n\n\n\nline ends"])
def test_csv_with_short_fields_is_counted_once_in_pieces(small_pieces, tasks, text):
    write("in.csv", as_csv([["id", "text"], *([row, text] for row in range(1000))]))
    assert rowdeal.info("in.csv")["rows"] == 1000
    pieces = [piece for task in tasks.named("count") for piece in task["pieces"]]
    assert len(pieces) > 10
    assert sum(each["rows"] for task in tasks.named("count") for each in task["result"]) == 1000


def test_a_quote_that_is_never_closed_is_refused_after_cutting(small_pieces):
    write("in.csv", b"id,text\n" + b"1,a\n" * 500 + b'2,"open\n' + b"3,b\n" * 500)
    with pytest.raises(FormatError, match="never closed"):
        rowdeal.shuffle("in.csv", "out.csv")


@pytest.mark.parametrize(("memory", "version"), [(MEMORY, "1.0"), ("40M", "2.0")])
def test_a_large_row_group_is_read_in_shares(tasks, memory, version):
    rows = 200_001
    numbers = pa.array(np.arange(rows), mask=np.arange(rows) % 5 == 0)
    text = pc.utf8_rpad(pa.array(np.arange(rows)).cast("string"), 1000)
    table = pa.table({"n": numbers, "text": text, "kind": np.arange(rows) % 3})
    pq.write_table(table, "in.parquet", row_group_size=rows - 9, data_page_version=version)
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED, memory=memory)
    assert pq.read_table("out.parquet") == table.take(rowdeal.Permutation(rows, SEED)[:])
    assert len(tasks.named("count")) >= 2
    assert max(each["rows"] for task in tasks.named("count") for each in task["result"]) < rows - 9
