"""CSV keeps its header on top and each record whole."""

import csv
from codecs import BOM_UTF8

import pytest

import rowdeal
from rowdeal import BudgetError, FormatError
from tests.support import SEED, as_csv, cli, joined, read, shuffled, write

NAMES = ["id", "text", "price"]
TEXTS = ["plain", "two\nlines", 'say "hi"\r\n', "a,b;c\td|e", "", "\n\n", "é"]
RECORDS = [[str(row), TEXTS[row % len(TEXTS)], f"{row},5"] for row in range(300)]


def shuffle(data, name="in.csv", **options):
    rowdeal.shuffle(write(name, data), "out.csv", seed=SEED, **options)
    return read("out.csv")


def test_the_header_stays_on_top_of_each_part(route):
    dialect = {"delimiter": ";"}
    write("in/t.00.csv", BOM_UTF8 + as_csv([NAMES, *RECORDS[:200]], **dialect))
    write("in/t.01.csv", as_csv([NAMES], **dialect).rstrip())
    write("in/t.02.csv", b"")
    write("in/t.03.csv", b"\n")
    write("in/t.04.csv", BOM_UTF8 + as_csv([NAMES, *RECORDS[200:]], **dialect).rstrip())
    route.shuffle("in", "out", rows_per_shard=150)
    for index, records in enumerate([shuffled(RECORDS)[:150], shuffled(RECORDS)[150:]]):
        assert read(f"out/t.0{index}.csv") == BOM_UTF8 + as_csv([NAMES, *records], **dialect)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("lineterminator", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_dialects(here, delimiter, lineterminator, quoting):
    dialect = {"delimiter": delimiter, "lineterminator": lineterminator, "quoting": quoting}
    names = [*NAMES[:2], "price,\nin €"]
    expected = as_csv([names, *shuffled(RECORDS)], **dialect)
    assert shuffle(as_csv([names, *RECORDS], **dialect)) == expected


def test_a_quote_inside_a_field_is_text(route):
    rows = [b'1,a 5" nail', b'2,"two\nlines"', b'3,6" x 2"', b'4,"a""\n"', b'5,it"s', b"6,end"]
    route.shuffle(write("in.csv.gz", [b"id,item", *rows]), "out.csv")
    assert read("out.csv") == joined([b"id,item", *shuffled(rows)])


@pytest.mark.parametrize("mark", [b"", BOM_UTF8])
def test_no_header(route, mark):
    route.shuffle(write("in.csv", mark + as_csv(RECORDS)), "out.csv", header=False)
    assert read("out.csv") == mark + as_csv(shuffled(RECORDS))


@pytest.mark.parametrize(
    ("top", "rows"),
    [
        (b"sep=;\r\na;b\r\n", [b'%d,5;"x\ny"\r' % row for row in range(9)]),
        (b"\n\r\na,b\n", [b"%d,x" % row for row in range(9)]),
        (b"text\n", [b'"%d, or\nso"' % row for row in range(9)]),
        (b",0\n", [b"%d,x" % row for row in range(9)]),
        (b'"a","b"\n', [b'"%d",1,2' % row for row in range(9)]),
        (b"#id,b,c\n", [b"%d,1,2" % row for row in range(9)]),
        (b"a,b,c\n", [b"1,2,3", b"", b",,", b"4", b"5,6,7,8,9", b""]),
        (b"a,b\n", [b"caf\xe9,%d" % row for row in range(9)]),
        (b"a,b\n", [b'%d,"%s"' % (row, b"long\n" * 40_000) for row in range(3)]),
    ],
    ids=["excel", "blank", "one-column", "pandas", "r", "hash", "ragged", "latin-1", "long"],
)
def test_what_programs_write(here, top, rows):
    assert shuffle(top + joined(rows)) == top + joined(shuffled(rows))


@pytest.mark.parametrize(
    "title", [b"Sales\n", b"Sales,,,\n\n", b"Sales, March\n", b"# by a, b and c, today\n"]
)
def test_a_title_is_not_taken_for_the_header(here, title):
    data = title + b"a,b,c,d\n" + b"1,2,3,4\n" * 9
    with pytest.raises(FormatError, match=r"in\.csv: the first line, .* looks like a title"):
        shuffle(data)
    assert shuffle(data, header=True).startswith(title.rstrip() + b"\n")


@pytest.mark.parametrize("format", ["csv:tab", "csv:\\t", "csv:\t", "csv"])
def test_quoted_fields_under_another_name(here, format):
    expected = as_csv([NAMES, *shuffled(RECORDS)], delimiter="\t")
    assert shuffle(as_csv([NAMES, *RECORDS], delimiter="\t"), "in.tsv", format=format) == expected


def test_differing_headers_are_refused(route):
    write("in/t.00.csv", [b"id,text", b"1,a"])
    write("in/t.01.csv", [b"text,id", b"b,2"])
    message = route.refusal(FormatError, "shuffle", "in", "out")
    assert "in/t.00.csv and in/t.01.csv" in message
    assert "'id,text' against 'text,id'" in message


@pytest.mark.parametrize("data", [b'id,text\n1,a\n2,"open\n3,b\n', b'id,"open\n1,a\n'])
def test_an_unclosed_quote_is_refused(route, data):
    message = route.refusal(FormatError, "shuffle", write("in.csv", data), "out.csv")
    assert "in.csv" in message
    assert "quote" in message


def test_an_unclosed_quote_is_named_as_the_cause_of_a_long_row(here):
    with pytest.raises(BudgetError, match=r"in\.csv .* quote is left unclosed.* --memory"):
        shuffle(b'id,text\n1,"open\n' + b"2,b\n" * 100_000 + b'3,"c"\n', memory="1M")


def test_records_that_end_in_cr_are_refused_although_a_cell_has_lf(here):
    with pytest.raises(FormatError, match="CR alone"):
        shuffle(as_csv([NAMES, *RECORDS], lineterminator="\r", quoting=csv.QUOTE_ALL))


def test_the_run_says_that_it_took_a_header(here):
    write("in.csv", as_csv([NAMES, *RECORDS]))
    assert "--no-header" in cli("shuffle", "in.csv").stderr
    assert "with no header" in cli("shuffle", "in.csv", "--no-header").stderr


@pytest.mark.parametrize(
    ("record", "cause"),
    [(b'1,"a \\"b\\"\nc",2\n', "backslash"), (b'1, "a\nb", 2\n', "spaces before")],
)
@pytest.mark.parametrize("count", [1, 20_000])
def test_quoting_that_would_tear_records_is_refused(here, record, cause, count):
    data = b"x,y,z\n" + record * count
    with pytest.raises(FormatError, match=cause):
        shuffle(data)
    assert len(shuffle(data, format="csv:,")) == len(data)


@pytest.mark.parametrize("record", [b'1,"C:\\",2\n', b'1,"a \\"b\\" c",2\n', b'1, "a, b", 2\n'])
def test_other_quoting_that_moves_no_record_end_is_read(here, record):
    data = b"x,y,z\n" + record * 5
    assert shuffle(data) == data
