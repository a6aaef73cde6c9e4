"""Text whose rows are lines, as people really save it."""

import os
from codecs import BOM_UTF8

import numpy as np
import pytest

import rowdeal
from rowdeal import FormatError
from tests.support import SEED, joined, numbered_lines, read, read_lines, shuffled, write

LINES = numbered_lines(40)


def test_unusual_bytes_stay_inside_their_row(route):
    rows = [b"a\rb", "a\u2028b".encode(), "a\x85b".encode(), b"a\fb", b"a\0b", b"\xff\xfe\xc3"]
    rows += [b"a\tb", b"crlf\r", b"\r", b'"open', b"a\x0bb", b"a\x1cb", b" padded "]
    route.shuffle(write("in.txt", rows), "out.txt")
    assert read_lines("out.txt") == shuffled(rows)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_last_line_without_lf_is_not_glued_to_the_next_part(route, suffix):
    for index, data in enumerate([b"a\nb", b"c\n", b"", b"d", b"\ne"]):
        write(f"in/t.{index:02}.txt{suffix}", data)
    route.shuffle("in", "out")
    assert read_lines(f"out/t.00.txt{suffix}") == shuffled([b"a", b"b", b"c", b"d", b"", b"e"])


def test_blank_lines_are_rows(route):
    columns = {"t.en": LINES, "t.de": [b"", b"", *LINES[2:-2], b"", b""], "t.fr": [b""] * 40}
    for name, rows in columns.items():
        write(f"in/{name}", rows)
    route.shuffle("in", "out")
    assert all(read_lines(f"out/{name}") == shuffled(rows) for name, rows in columns.items())


@pytest.mark.parametrize("rows", [0, 1])
def test_every_format_with_no_row_or_one(route, rows):
    files = {
        **{f"{name}.txt{codec}": b"x\n" * rows for name, codec in [("a", ""), ("b", ".gz")]},
        "c.txt.zst": b"x\n" * rows,
        "d.csv": b"id,name\n" + b"1,x\n" * rows,
        "e.bin": bytes(8) * rows,
        "f.fvecs": (b"\1\0\0\0" + bytes(4)) * rows,
        "g.u8bin": np.array([rows, 2], "<u4").tobytes() + b"ab" * rows,
    }
    for name, data in files.items():
        write(f"in/{name}", data)
    write("in/h.npy", np.ones((rows, 5), "f2"))
    route.shuffle("in", "out", dim=2)
    assert {name: read(f"out/{name}") for name in files} == files
    assert np.array_equal(np.load("out/h.npy"), np.ones((rows, 5), "f2"))
    assert rowdeal.verify("out", "in").rows == rows


@pytest.mark.parametrize("suffix", ["", ".zst"])
def test_a_byte_order_mark_never_lands_in_the_output(route, suffix):
    for index, rows in enumerate([LINES[:25], [], LINES[25:]]):
        write(f"in/t.0{index}.txt{suffix}", BOM_UTF8 + joined(rows))
    route.shuffle("in", "out")
    assert read_lines(f"out/t.00.txt{suffix}") == shuffled(LINES)


@pytest.mark.parametrize("name", ["t.txt", "t.csv"])
@pytest.mark.parametrize("awkward", [BOM_UTF8 + b"x", b"\x1f\x8b\x08x", b"PK\x03\x04", b"sep=;"])
def test_a_row_that_comes_first_in_an_output_is_still_a_row(here, name, awkward):
    rows = LINES.copy()
    rows[rowdeal.Permutation(len(rows), SEED)[0]] = awkward
    rowdeal.shuffle(write(name, rows), "out/", seed=SEED, header=False)
    rowdeal.verify("out", name)
    rowdeal.unshuffle("out", "back")
    assert read_lines(f"back/{name}") == rows


@pytest.mark.parametrize(
    "encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
)
@pytest.mark.parametrize("name", ["in.txt", "in.csv.gz", "in.jsonl"])
def test_wide_text_is_refused(here, name, encoding):
    with pytest.raises(FormatError, match=f"{name}: it is UTF-16 or UTF-32"):
        rowdeal.shuffle(write(name, joined(LINES).decode().encode(encoding)), "out")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("\ufeff行\n列\n".encode("utf-16-be"), "UTF-16"),
        (joined(LINES, b"\r"), "CR alone"),
        (joined(LINES, b"\0"), "give -z"),
    ],
    ids=["utf-16", "cr", "nul"],
)
def test_text_without_line_ends_is_refused(route, data, cause):
    message = route.refusal(FormatError, "shuffle", write("in.txt", data), "out.txt")
    assert "in.txt" in message
    assert cause in message


def test_records_that_end_in_nul(route):
    rows = [b"two\nlines", b"", b"\r\r\r", *LINES]
    route.shuffle(write("in.csv", joined(rows, b"\0")[:-1]), "out", zero_terminated=True)
    assert read("out") == joined(shuffled(rows), b"\0")


def test_tsv_is_plain_lines(route):
    rows = [b"name\ttext", b'a\t"open', *LINES, b'b\tclosed"']
    route.shuffle(write("in.tsv", rows), "out.tsv")
    assert read_lines("out.tsv") == shuffled(rows)


def test_a_header_goes_on_top_of_each_part(route):
    write("in/t.00.tsv", BOM_UTF8 + joined([b"name\ttext", *LINES[:9]]))
    write("in/t.01.tsv", b"name\ttext")
    write("in/t.02.tsv", [b"name\ttext", *LINES[9:]])
    route.shuffle("in", "out", header=True, shards=2)
    assert read_lines("out/t.00.tsv") == [b"name\ttext", *shuffled(LINES)[:20]]
    assert read_lines("out/t.01.tsv") == [b"name\ttext", *shuffled(LINES)[20:]]


@pytest.mark.parametrize("other", [b"other", b""])
def test_headers_must_agree(here, other):
    write("in/t.00.tsv", [b"name", b"a"])
    write("in/t.01.tsv", [other, b"b"])
    with pytest.raises(FormatError, match=r"t\.00\.tsv and in/t\.01\.tsv .* headers differ"):
        rowdeal.shuffle("in", "out", header=True)


def test_options_overrule_what_a_manifest_records(here):
    write("in/t.tsv", LINES)
    write("in/m.bin", np.zeros((40, 4), "f4"))
    rowdeal.shuffle("in", "out", seed=SEED, dim=4)
    assert rowdeal.info("out/t.tsv", header=True)["rows"] == 39
    assert rowdeal.info("out/m.bin")["rows"] == 40
    assert rowdeal.info("out/m.bin", dim=2)["rows"] == 80


def test_parts_are_read_in_numeric_order_whatever_their_names(route):
    folder, numbers = "my data/données", [9998, 9999, 10000, 10001]
    for index, number in enumerate(numbers):
        write(f"{folder}/corpus.zh-CN.{number}.GZ", LINES[10 * index : 10 * index + 10])
        write(f"{folder}/corpus.eng_Latn.{number}.GZ", LINES[10 * index : 10 * index + 10])
    for index in range(2, 12):
        write(f"short/part-{index}.txt", LINES[4 * index - 8 : 4 * index - 4])
    route.shuffle(folder, "out é")
    route.shuffle("short", "out")
    for path in "out é/corpus.zh-CN.0000.GZ", "out é/corpus.eng_Latn.0000.GZ", "out/part-0000.txt":
        assert read_lines(path) == shuffled(LINES)


def test_a_name_that_is_not_utf8(route):
    name = os.fsdecode(b"caf\xe9.txt.gz")
    route.shuffle(write(name, LINES), "out/")
    assert read_lines(f"out/{name}") == shuffled(LINES)
    route.run("verify", "out", name)
