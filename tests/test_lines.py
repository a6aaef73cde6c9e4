"""Text whose rows are lines, as people really save it."""

from tests.support import read_lines, shuffled, write


def test_unusual_bytes_stay_inside_their_row(route):
    rows = [b"a\rb", "a\u2028b".encode(), "a\x85b".encode(), b"a\fb", b"a\0b", b"\xff\xfe\xc3"]
    rows += [b"a\tb", b"crlf\r", b"\r", b'"open', b"a\x0bb", b"a\x1cb", b" padded "]
    route.shuffle(write("in.txt", rows), "out.txt")
    assert read_lines("out.txt") == shuffled(rows)
