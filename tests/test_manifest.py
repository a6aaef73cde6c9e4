"""Version 1 of `rowdeal.json`, as docs/manifest.md specifies it."""

import json
import struct
import zlib

import pytest
from xxhash import xxh3_64_intdigest as xxh3

import rowdeal
from rowdeal import FormatError
from tests.support import SEED, SPILLING, cli, numbered_lines, read, read_lines, shuffled, write

pytestmark = pytest.mark.usefixtures("here")

SOURCE = {"m.bin": b"aabbccddee", "t.csv": b'name\n0\n1\n"2\n"\n3\n4\n'}
OPTIONS = {"seed": 1, "dim": 2, "dtype": "uint8", "split": "a=2,b=rest"}
VERSION_1 = {
    "version": 1,
    "operation": "shuffle",
    "seed": 1,
    "source_rows": 5,
    "positions": [0, 5],
    "in_parts": False,
    "splits": [{"name": "a", "part_rows": [2]}, {"name": "b", "part_rows": [3]}],
    "columns": [
        {
            "name": "m.bin",
            "format": "uint8:2",
            "header": False,
            "parts": [
                {
                    "path": "a/m.bin",
                    "codec": None,
                    "rows": 2,
                    "bytes": 4,
                    "header_bytes": 0,
                    "header_crc32": 0,
                    "digest": "39ba8a7166514860",
                },
                {
                    "path": "b/m.bin",
                    "codec": None,
                    "rows": 3,
                    "bytes": 6,
                    "header_bytes": 0,
                    "header_crc32": 0,
                    "digest": "2d07011f79c8abee",
                },
            ],
        },
        {
            "name": "t.csv",
            "format": "csv:,",
            "header": True,
            "parts": [
                {
                    "path": "a/t.csv",
                    "codec": None,
                    "rows": 2,
                    "bytes": 9,
                    "header_bytes": 5,
                    "header_crc32": 3689578712,
                    "digest": "7ad568a4be2e7355",
                },
                {
                    "path": "b/t.csv",
                    "codec": None,
                    "rows": 3,
                    "bytes": 14,
                    "header_bytes": 5,
                    "header_crc32": 3689578712,
                    "digest": "e4ac9b02b1fe85e3",
                },
            ],
        },
    ],
}
PARTS = {
    "a/m.bin": b"ddbb",
    "b/m.bin": b"eeccaa",
    "a/t.csv": b"name\n3\n1\n",
    "b/t.csv": b'name\n4\n"2\n"\n0\n',
}


def load(folder):
    return json.loads(read(f"{folder}/rowdeal.json"))


def save(fields, folder="old"):
    write(f"{folder}/rowdeal.json", json.dumps(fields).encode())


@pytest.fixture
def source():
    for name, data in SOURCE.items():
        write(f"in/{name}", data)


@pytest.fixture
def old(source):
    """An output as the first release wrote it."""
    for name, data in PARTS.items():
        write(f"old/{name}", data)
    save(VERSION_1)
    for index, (name, positions) in enumerate({"a": [0, 2], "b": [2, 5]}.items()):
        columns = [
            {**column, "parts": [{**column["parts"][index], "path": column["name"]}]}
            for column in VERSION_1["columns"]
        ]
        splits = [{**VERSION_1["splits"][index], "name": None}]
        save(
            VERSION_1 | {"positions": positions, "splits": splits, "columns": columns},
            f"old/{name}",
        )


def test_version_1_is_written(old):
    rowdeal.shuffle("in", "new", **OPTIONS)
    assert {name: read(f"new/{name}") for name in PARTS} == PARTS
    for below in "", "/a", "/b":
        assert load(f"new{below}") == load(f"old{below}")


def test_version_1_is_read(old):
    assert rowdeal.verify("old", "in").rows == 5
    rowdeal.unshuffle("old", "back")
    assert {name: read(f"back/{name}") for name in SOURCE} == SOURCE


@pytest.mark.parametrize("memory", [SPILLING, "1G"])
def test_digests_follow_the_specification(memory):
    # XXH3 has a method for each of several ranges of length.
    rows = [line * (index % 99) for index, line in enumerate(numbered_lines(500))]
    write("t.tsv.gz", [b"name", *rows])
    rowdeal.shuffle("t.tsv.gz", "out", seed=SEED, header=True, shards=3, memory=memory)
    positioned = enumerate(shuffled(rows))
    for part in load("out")["columns"][0]["parts"]:
        pairs = [next(positioned) for _ in range(part["rows"])]
        total = sum(xxh3(struct.pack("<QQ", at, xxh3(row + b"\n"))) for at, row in pairs)
        assert part["digest"] == f"{total % 2**64:016x}"
        assert (part["header_bytes"], part["header_crc32"]) == (5, zlib.crc32(b"name\n"))
        assert len(read_lines(f"out/{part['path']}")) == 1 + part["rows"]
    assert next(positioned, None) is None


@pytest.mark.parametrize(
    "command",
    [
        "verify old",
        "info old",
        "shuffle old/m.bin -o out --dim 2",
        "unshuffle old -o out",
        "shuffle in -o out --like old",
        "shuffle in/t.csv -o old --overwrite",
    ],
)
def test_a_newer_version_is_refused(old, command):
    write("old/m.bin", bytes(8))
    save({"version": 2})
    message = cli(*command.split(), status=1).stderr
    assert "old/rowdeal.json has format version 2" in message
    assert "upgrade rowdeal" in message


def test_unknown_fields_are_ignored(old):
    save(VERSION_1 | {"comment": "added later"})
    assert rowdeal.verify("old").rows == 5


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": 1}, "it lacks 'positions'"),
        (VERSION_1 | {"version": "1"}, "not of type int"),
        (VERSION_1 | {"operation": "sort"}, "'sort' is unknown"),
        (VERSION_1 | {"seed": 2**64}, "out of range"),
        (VERSION_1 | {"source_rows": 4}, "row counts disagree"),
        (VERSION_1 | {"columns": []}, "no part"),
        (VERSION_1 | {"columns": VERSION_1["columns"] * 2}, "a part twice"),
    ],
)
def test_an_invalid_manifest_is_refused(old, fields, cause):
    save(fields)
    with pytest.raises(FormatError, match=rf"old/rowdeal\.json is not a valid manifest: .*{cause}"):
        rowdeal.verify("old")
