import hashlib
import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import zstandard

import rowdeal
from rowdeal._engine import cutting
from rowdeal._reading import columns
from tests.support import joined, npy_bytes, numbered_lines, write

pytestmark = pytest.mark.usefixtures("here")

CODECS = ["", ".gz", ".zst", ".xz", ".bz2"]
LINES = [b"a\rb", b"", b"\xff\x00", b"crlf\r", b"x" * 600_000, *numbered_lines(500)]
MATRIX = np.arange(len(LINES) * 6, dtype=np.float32).reshape(-1, 6)
ROWS = np.random.default_rng(0).integers(-len(LINES), len(LINES), 5000)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_DIR", str(tmp_path / "cache"))


def only(batch):
    (values,) = batch.values()
    return values


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def corpus(codec="", cuts=(0, 7, 7, 300, None), folder="corpus"):
    for part, rows in enumerate(map(slice, cuts, cuts[1:])):
        write(f"{folder}/text.{part:02}.txt{codec}", joined(LINES[rows]))
        write(f"{folder}/x.{part:02}.npy{codec}", npy_bytes(MATRIX[rows]))
    return rowdeal.open({"text": f"{folder}/text.*", "x": f"{folder}/x.*"})


@pytest.mark.parametrize("codec", CODECS)
def test_rows_come_from_any_part_of_any_column(codec):
    dataset = corpus(codec)
    assert (len(dataset), dataset.columns) == (len(LINES), ("text", "x"))
    batch = dataset[ROWS]
    assert batch["text"] == [LINES[row] for row in ROWS]
    assert_same(batch["x"], MATRIX[ROWS])
    assert dataset[-1]["text"] == LINES[-1]
    assert_same(dataset[np.int8(3)]["x"], MATRIX[3])
    assert dataset[400:2:-7]["text"] == LINES[400:2:-7]
    assert [row["text"] for row in dataset] == LINES
    assert (dataset[[]]["text"], dataset[[]]["x"].shape) == ([], (0, 6))


@pytest.mark.parametrize("codec", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "content", "options", "rows"),
    [
        ("a.txt", b"", {}, []),
        ("a.txt", b"\n", {}, [b""]),
        ("a.txt", b"\xef\xbb\xbfa\nb", {}, [b"a", b"b"]),
        ("a.tsv", b"name\na\n", {"header": True}, [b"a"]),
        ("a.txt", b"a\nb\0c", {"zero_terminated": True}, [b"a\nb", b"c"]),
        ("a.csv", b'k,v\n1,"a\nb"\n2,c', {}, [b'1,"a\nb"', b"2,c"]),
        ("a.csv", b"k,v\r\n1,a\r\n2,c", {}, [b"1,a\r", b"2,c\r"]),
        ("a.csv", b"k,v\n", {}, []),
    ],
)
def test_text_formats(name, content, options, rows, codec):
    write(name + codec, content)
    assert only(rowdeal.open(name + codec, **options)[:]) == rows


def test_one_file_is_indexed_under_each_way_of_reading_it():
    write("a.txt", b"h\na\0b\n")
    ways = [{}, {"header": True}, {"zero_terminated": True}]
    found = [only(rowdeal.open("a.txt", **options)[:]) for options in ways]
    assert found == [[b"h", b"a\0b"], [b"a\0b"], [b"h\na", b"b\n"]]


def test_large_inputs_are_shared_among_threads(monkeypatch):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 1000)
    monkeypatch.setattr(columns, "_CALL_BYTES", 1000)
    batch = corpus(cuts=(0, len(LINES)))[ROWS]
    assert batch["text"] == [LINES[row] for row in ROWS]
    assert_same(batch["x"], MATRIX[ROWS])


ARRAYS = [
    np.arange(9),
    np.arange(54, dtype=">f2").reshape(9, 2, 3),
    np.asfortranarray(np.arange(54).reshape(9, 2, 3)),
    np.array([(row, b"ab") for row in range(9)], [("n", "<i4"), ("s", "S3")]),
    np.arange(9).astype("datetime64[D]"),
    np.arange(9).astype("U3"),
    np.zeros((9, 0)),
    np.zeros((0, 4)),
    np.arange(54).reshape(9, 6)[::-1, ::2],
]


@pytest.mark.parametrize("place", ["memory", "memmap", "a.npy", "a.npy.zst"])
@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_arrays_keep_dtype_and_shape(array, place):
    name = place if "." in place else "a.npy"
    write(name, npy_bytes(array))
    given = np.load(name, mmap_mode="r") if place == "memmap" else array
    dataset = rowdeal.open(name) if "." in place else rowdeal.Dataset({"a": given})
    rows = [8, 0, 3, 3] if len(array) else []
    assert_same(only(dataset[rows]), array[rows])
    for batch in rowdeal.Loader(dataset, 2):
        assert_same(only(batch), array[batch.rows])


@pytest.mark.parametrize("codec", ["", ".gz"])
def test_vector_formats(codec):
    widths = np.full((len(MATRIX), 1), 6, "<i4").view("<f4")
    write("a.fvecs" + codec, np.hstack([widths, MATRIX]).tobytes())
    write("a.fbin" + codec, np.array(MATRIX.shape, "<u4").tobytes() + MATRIX.tobytes())
    write("a.bin" + codec, MATRIX.tobytes())
    for name, options in [("a.fvecs", {}), ("a.fbin", {}), ("a.bin", {"dim": 6})]:
        assert_same(only(rowdeal.open(name + codec, **options)[ROWS]), MATRIX[ROWS])


def test_bfloat16_comes_as_float32():
    write("a.bin", np.array([0x3F80, 0xC020, 0x7F80, 0], "<u2").tobytes())
    values = only(rowdeal.open("a.bin", dim=2, dtype="bfloat16")[:])
    assert_same(values, np.array([[1, -2.5], [np.inf, 0]], np.float32))


def test_a_later_frame_may_need_a_wider_window():
    wide = zstandard.ZstdCompressionParameters(window_log=26)
    stream = zstandard.ZstdCompressor(compression_params=wide).compressobj()
    lines = numbered_lines(200_000)
    frames = zstandard.compress(joined(lines)), stream.compress(b"last\n"), stream.flush()
    Path("a.zst").write_bytes(b"".join(frames))
    assert only(rowdeal.open("a.zst")[-2:]) == [lines[-1], b"last"]


def test_views_compose_and_follow_the_order_of_shuffle():
    dataset = corpus()
    rowdeal.shuffle("corpus", "out", seed=5)
    assert dataset.shuffled(5)[:]["text"] == rowdeal.open("out")[:]["text.txt"]
    picked = np.array([9, 2, 2, -1, 40, 41])
    view = dataset.subset(slice(None, 5, -3)).shuffled(1).subset(picked).shuffled(2)
    expected = np.arange(len(LINES))[:5:-3]
    expected = expected[rowdeal.Permutation(len(expected), 1)[:]][picked]
    picked[:] = 0
    assert_same(view[:]["x"], MATRIX[expected[rowdeal.Permutation(6, 2)[:]]])
    assert repr(view).splitlines() == [
        "Dataset of 6 rows, a view of 505",
        "  text  lines",
        "  x     float32 x 6 (.npy)",
    ]


def test_selected_columns_are_read_without_the_others():
    view = corpus().shuffled(3)
    whole, matrix = view.fingerprint, view.select("x")
    assert (view.select("x", "text").columns, view.columns) == (("x", "text"), ("text", "x"))
    os.remove("corpus/text.00.txt")
    assert_same(only(matrix[:]), MATRIX[rowdeal.Permutation(len(MATRIX), 3)])
    assert whole != matrix.fingerprint == rowdeal.Dataset({"x": MATRIX}).shuffled(3).fingerprint
    for names in [(), ("y",), (["x"],)]:
        with pytest.raises(ValueError, match="one or more of"):
            view.select(*names)


def test_views_of_a_huge_dataset_take_no_memory():
    huge = rowdeal.Dataset({"x": np.broadcast_to(np.int8(7), 10**15)})
    assert huge.shuffled(1).subset(slice(10**14, None))[-1] == {"x": 7}


def test_the_fingerprint_follows_the_rows_alone():
    fingerprint = corpus().fingerprint
    assert corpus(".gz", (0, 100, len(LINES)), "copy").fingerprint == fingerprint
    assert rowdeal.Dataset({"b": MATRIX, "a": LINES}).fingerprint == fingerprint
    dataset = rowdeal.open("corpus")
    others = [
        dataset.shuffled(0),
        dataset.subset(slice(-1)),
        rowdeal.Dataset({"a": LINES}),
        rowdeal.Dataset({"a": LINES, "b": MATRIX + 1}),
        rowdeal.Dataset({"a": [*LINES[:-1], b"other"], "b": MATRIX}),
    ]
    assert len({dataset.fingerprint, *(each.fingerprint for each in others)}) == 6


def test_the_fingerprint_never_changes():
    sample = [0, 999, *rowdeal.Permutation(1000, 0)[:256].tolist()]
    column = hashlib.sha256(b"".join(np.array([8, row], "<i8").tobytes() for row in sample))
    expected = hashlib.sha256((1000).to_bytes(8, "little") + column.digest()).hexdigest()[:32]
    assert rowdeal.Dataset({"x": np.arange(1000, dtype="<i8")}).fingerprint == expected


def _read_rows(dataset):
    os.chdir("/")
    return dataset[:20]["text"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_pickles_small_and_reads_in_other_processes(method):
    view = corpus(".gz").shuffled(3)
    assert len(pickle.dumps(view)) < 4000
    rowdeal.cache.clear()
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(_read_rows, [view, view]) == [view[:20]["text"]] * 2


def test_a_memmap_pickles_as_its_path_unless_another_file_took_it():
    np.save("a.npy", MATRIX)
    mapped = np.load("a.npy", mmap_mode="r")
    pickled = pickle.dumps(rowdeal.Dataset({"x": mapped}))
    assert len(pickled) < MATRIX.nbytes / 5
    assert_same(pickle.loads(pickled)[ROWS]["x"], MATRIX[ROWS])
    assert_same(rowdeal.Dataset({"x": mapped[5:]})[0]["x"], MATRIX[5])
    np.save("b.npy", -MATRIX)
    os.replace("b.npy", "a.npy")
    assert_same(rowdeal.Dataset({"x": mapped})[:]["x"], MATRIX)


def test_text_is_decoded_once_and_dropped_with_its_source(tasks):
    write("a.gz", b"old\n")
    write("b.npy", npy_bytes(MATRIX))
    assert [only(rowdeal.open("a.gz")[0]) for _ in range(2)] == [b"old"] * 2
    assert len(tasks.named("unpack")) == 1
    write("a.gz", b"new\n")
    dataset = rowdeal.open("a.gz")
    assert only(dataset[0]) == b"new"
    assert [entry.label for entry in rowdeal.cache.entries()] == ["copy of a.gz"]
    os.unlink("a.gz")
    rowdeal.open("b.npy")
    assert os.listdir(rowdeal.cache.folder()) == []


def test_many_parts_need_few_descriptors():
    for part in range(200):
        write(f"many/{part:03}.npy", npy_bytes(np.array([part])))
    code = "import rowdeal; print(rowdeal.open('many')[:].popitem()[1].sum())"
    command = ["sh", "-c", 'ulimit -n 32; exec "$@"', "-", sys.executable, "-c", code]
    assert int(subprocess.check_output(command)) == sum(range(200))


@pytest.mark.parametrize("name", ["text.02.txt", "x.02.npy"])
@pytest.mark.parametrize("change", ["truncated", "rewritten", "replaced", "removed"])
def test_a_changed_file_is_an_error(name, change):
    dataset, path = corpus(), Path("corpus", name)
    copy, content = pickle.loads(pickle.dumps(dataset)), path.read_bytes()
    if change in ("replaced", "removed"):
        path.unlink()
    if change != "removed":
        path.write_bytes(b"" if change == "truncated" else content[::-1])
    for each in (dataset, dataset, copy):
        with pytest.raises(rowdeal.InputChangedError, match=name):
            each[:]


def test_a_fault_in_another_mapping_still_ends_the_process():
    np.save("a.npy", MATRIX)
    code = """
import faulthandler, mmap, os, resource, rowdeal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
dataset = rowdeal.open("a.npy")
dataset[0], faulthandler.enable(), dataset[0]
other = mmap.mmap(os.open("a.npy", os.O_RDWR), 0)
os.truncate("a.npy", 0)
other[9000]
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert done.returncode == -7
    assert b"Bus error" in done.stderr


def test_bad_files_are_named_and_leave_nothing_in_the_cache():
    write("pair.en", b"a\nb\n")
    write("pair.de", b"a\n")
    with pytest.raises(rowdeal.AlignmentError, match=r"pair\.de has 1 row, but pair\.en has 2"):
        rowdeal.open(["pair.en", "pair.de"])
    rowdeal.cache.clear()
    write("cut.gz", joined(numbered_lines(50_000)))
    os.truncate("cut.gz", os.path.getsize("cut.gz") - 9)
    write("short.npy.gz", npy_bytes(MATRIX)[:-24])
    write("open.csv", b'k,v\n1,"a\n')
    for name in ("cut.gz", "short.npy.gz", "open.csv"):
        with pytest.raises(rowdeal.FormatError, match=name):
            rowdeal.open(name)
    assert os.listdir(rowdeal.cache.folder()) == []
    write("a.ivecs", np.array([[1, 5], [2, 6], [1, 7]], "<i4").tobytes())
    with pytest.raises(rowdeal.FormatError, match="differ in width"):
        rowdeal.open("a.ivecs")[1]
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match="pipe"):
        rowdeal.open("pipe")


@pytest.mark.parametrize(
    ("key", "error"),
    [
        *((key, IndexError) for key in (3, -4, [0, 3], 2**70, np.array([2**64 - 1], np.uint64))),
        *((key, TypeError) for key in (1.0, [0.5], np.ones(2), True, [True], None, "x", (0, 1))),
        ([[0]], ValueError),
    ],
)
def test_bad_indexes(key, error):
    with pytest.raises(error):
        rowdeal.Dataset({"x": np.arange(3)})[key]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({}, ValueError, "at least one"),
        (np.arange(3), TypeError, "dict of arrays"),
        ({"x": "a.npy"}, TypeError, "rowdeal.open"),
        ({"x": 3}, TypeError, "must be an array"),
        ({"x": ["a", None]}, TypeError, "row 1 is NoneType"),
        ({"x": pa.table({"id": [2**60 + 1], "score": [0.5]})}, TypeError, "is a table"),
        ({"x": pa.chunked_array([[1, None]])}, TypeError, "has nulls"),
        ({"x": np.ma.masked_equal([1, 2], 1)}, TypeError, "mask"),
        ({"x": [1, 2], "y": [1]}, rowdeal.AlignmentError, "x has 2 rows, but y has 1"),
    ],
)
def test_bad_columns(given, error, message):
    with pytest.raises(error, match=message):
        rowdeal.Dataset(given)


def test_many_small_parts_share_their_files_in_the_cache():
    parts = [LINES[at : at + at % 4] for at in range(300)]
    paths = [write(f"t.{at:03}.txt" + ".gz" * (at % 100 < 50), p) for at, p in enumerate(parts)]
    for _ in range(2):
        data = rowdeal.open({"text": paths}, allow_gaps=True)
        assert data[::-1]["text"] == [line for part in parts for line in part][::-1]
    (entry,) = rowdeal.cache.entries()
    assert len(list(entry.path.iterdir())) < 20
