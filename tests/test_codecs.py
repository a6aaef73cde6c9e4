"""Compressed input in every shape that tools write, and output that every reader takes whole."""

import csv
import gzip
import io
import json
import os
import subprocess
import threading
import zlib

import pytest
import zstandard

import rowdeal
from rowdeal import BudgetError, FormatError
from rowdeal._engine.runner import Runner
from tests.hooks import PATIENCE_SECONDS, before_call
from tests.support import (
    COMPRESSORS,
    SEED,
    cli,
    files_in,
    joined,
    numbered_lines,
    read,
    read_lines,
    save,
    shuffled,
    write,
)

LINES = numbered_lines(2000)
TEXT = joined(LINES)
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\3\0\0\0abc"


def bgzip(data):
    """Members with an extra field that holds their size, and an empty one to end."""
    members = []
    for block in data[:9999], data[9999:], b"":
        member = gzip.compress(block)
        size = (len(member) + 7).to_bytes(2, "little")
        members.append(member[:3] + b"\4" + member[4:10] + b"\6\0BC\2\0" + size + member[10:])
    return b"".join(members)


def with_window(data, log):
    """As `zstd --long` writes from a pipe: with no size that would narrow the window."""
    frame = bytearray(zstandard.ZstdCompressor(write_content_size=False).compress(data))
    frame[5] = (log - 10) << 3
    return bytes(frame)


def test_every_member_and_frame_is_read(route):
    os.mkdir("in")
    stored = {
        **{
            f"{suffix[1:]}.txt{suffix}": b"".join(map(compress, [b"", TEXT[:99], b"", TEXT[99:]]))
            for suffix, compress in COMPRESSORS.items()
        },
        "padded.txt.gz": gzip.compress(TEXT) + bytes(1000),
        "padded-frame.txt.zst": zstandard.compress(TEXT) + bytes(1000),
        "blocks.txt.bgz": bgzip(TEXT),
        "skippable.txt.zst": SKIPPABLE_FRAME + zstandard.compress(TEXT) + SKIPPABLE_FRAME,
        "misnamed.txt.gz": zstandard.compress(TEXT),
        **{f"hidden-{suffix[1:]}.txt": compress(TEXT) for suffix, compress in COMPRESSORS.items()},
    }
    for name, data in stored.items():
        save(f"in/{name}", data)
    route.shuffle("in", "out", compress="none", aligned=True)
    outputs = [f"out/{name}" for name in files_in("out") if name != "rowdeal.json"]
    assert list(map(read, outputs)) == [joined(shuffled(LINES))] * len(stored)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_bytes_on_stdin_are_decoded(here, suffix):
    done = cli("shuffle", "--seed", SEED, input=COMPRESSORS[suffix](TEXT))
    assert done.stdout == joined(shuffled(LINES))


@pytest.mark.parametrize(
    ("name", "compress", "written"),
    [
        ("t.txt.gz", None, "t.txt.gz"),
        ("t.txt.zst", None, "t.txt.zst"),
        ("t.txt.xz", None, "t.txt.gz"),
        ("t.txt.bz2", None, "t.txt.gz"),
        ("t.txt.xz", "zst", "t.txt.zst"),
        ("t.txt.gz", "none", "t.txt"),
        ("t.txt", "gz", "t.txt.gz"),
    ],
)
def test_a_folder_mirrors_compression(here, name, compress, written):
    rowdeal.shuffle(write(name, LINES), "out/", seed=SEED, compress=compress)
    assert files_in("out") == ["rowdeal.json", written]
    assert read_lines(f"out/{written}") == shuffled(LINES)


@pytest.mark.parametrize(("suffix", "highest"), [(".gz", 12), (".zst", 19)])
def test_a_higher_level_gives_a_smaller_file(here, suffix, highest):
    for level in 1, highest:
        rowdeal.shuffle(write("in.txt", LINES), f"{level}{suffix}", seed=SEED, level=level)
        assert read_lines(f"{level}{suffix}") == shuffled(LINES)
    assert os.path.getsize(f"{highest}{suffix}") < os.path.getsize(f"1{suffix}")


@pytest.mark.parametrize("narrow_bytes", [0, 10_000])
@pytest.mark.parametrize("name", ["in.txt.zst", "in.csv.zst", "caf\udce9.zst"])
def test_a_long_window_is_read_or_its_memory_named(here, name, narrow_bytes):
    first = zstandard.compress(TEXT[:narrow_bytes]) if narrow_bytes else b""
    save(name, first + with_window(TEXT[narrow_bytes:], 31))
    with pytest.raises(BudgetError, match=f"{name} .* needs .*--memory {'' if first else 2048}"):
        rowdeal.shuffle(name, "out.txt", memory="100M", header=False)
    rowdeal.shuffle(name, "out.txt", seed=SEED, memory="2048M", header=False)
    assert read_lines("out.txt") == shuffled(LINES)


def test_long_windows_are_decoded_side_by_side(here, monkeypatch):
    names = ["a.txt.zst", "b.txt.zst"]
    for name in names:
        save(name, with_window(TEXT, 26))
    # Every task waits here for that of the other column, so one at a time would never end.
    before_call(monkeypatch, Runner, "_execute", threading.Barrier(2, None, PATIENCE_SECONDS).wait)
    rowdeal.shuffle(names, "out", seed=SEED, memory="1G", threads=2, aligned=True)
    assert all(read_lines(f"out/{name}") == shuffled(LINES) for name in names)


DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "trailer lost": lambda data: data[:-2],
    "only a start": lambda data: data[:3],
    "wrong checksum": lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:],
    "bit flipped": lambda data: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    "junk after": lambda data: data + b"junk that is no member\n",
    "junk after padding": lambda data: data + bytes(8) + b"junk",
    "second member cut": lambda data: data + data[:20],
    "not compressed": lambda data: TEXT,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("memory", ["16K", "1G"])
def test_damage_is_refused(here, suffix, damage, memory):
    name = save(f"in.txt{suffix}", DAMAGE[damage](COMPRESSORS[suffix](TEXT)))
    with pytest.raises(FormatError, match=f"{name}.*(truncated|corrupt|is not)"):
        rowdeal.shuffle(name, "out.txt", memory=memory)
    assert os.listdir() == [name]


def test_damage_in_one_part_of_many_is_named(route):
    for index in range(3):
        write(f"in/t.0{index}.gz", LINES)
    save("in/t.01.gz", gzip.compress(TEXT)[:-9])
    assert "in/t.01.gz: truncated gzip" in route.refusal(FormatError, "shuffle", "in", "out")


def gzip_members(path):
    with open(path, "rb") as file:
        stored, count = file.read(), 0
    while stored:
        decoder = zlib.decompressobj(31)
        decoder.decompress(stored)
        stored, count = decoder.unused_data, count + 1
    return count


@pytest.fixture(scope="module", params=[(".gz", "1G"), (".gz", "16K"), (".zst", "16K")], ids=str)
def table(request, tmp_path_factory):
    """A compressed CSV and JSONL of many blocks, and the ids that they hold."""
    (suffix, memory), folder = request.param, tmp_path_factory.mktemp("readers")
    ids = range(60_000)
    write(folder / "in/t.csv", [b"id,text", *(b"%d,%s" % (id, b"word " * 12) for id in ids)])
    write(folder / "in/t.jsonl", [b'{"id":%d,"text":"%s"}' % (id, b"word " * 9) for id in ids])
    options = {"compress": suffix[1:], "memory": memory, "threads": 4}
    paths = rowdeal.shuffle(folder / "in", folder / "out", seed=SEED, **options).files
    assert suffix != ".gz" or min(map(gzip_members, paths)) > 3
    return *paths, shuffled(ids)


def test_commands_and_python_read_the_whole_output(table):
    path, json_path, ids = table
    if path.endswith(".gz"):
        commands = [["zcat"], ["pigz", "-dc"], ["zstd", "-dc"]]
        with gzip.open(path) as file:
            texts = [file.read(), read(path)]
    else:
        commands = [["zstd", "-dc"]]
        with open(path, "rb") as file, zstandard.open(path) as stream:
            stored = file.read()
            texts = [stream.read(), zstandard.decompress(stored)]
        texts.append(zstandard.ZstdDecompressor().decompressobj().decompress(stored))
        assert zstandard.get_frame_parameters(stored).has_checksum
    texts += [subprocess.check_output([*command, path]) for command in commands]
    (text,) = set(texts)
    assert [int(row["id"]) for row in csv.DictReader(io.StringIO(text.decode()))] == ids
    assert [json.loads(line)["id"] for line in read_lines(json_path)] == ids


def test_dataframe_libraries_read_the_whole_output(table):
    import duckdb
    import pandas
    import polars
    import pyarrow.csv
    import pyarrow.json

    path, json_path, ids = table
    assert pandas.read_csv(path)["id"].tolist() == ids
    assert pandas.read_json(json_path, lines=True)["id"].tolist() == ids
    assert pyarrow.csv.read_csv(path)["id"].to_pylist() == ids
    assert pyarrow.json.read_json(json_path)["id"].to_pylist() == ids
    assert polars.read_csv(path)["id"].to_list() == ids
    assert polars.read_ndjson(json_path)["id"].to_list() == ids
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        assert database.read_csv(path).fetchnumpy()["id"].tolist() == ids
        assert database.read_json(json_path).fetchnumpy()["id"].tolist() == ids
