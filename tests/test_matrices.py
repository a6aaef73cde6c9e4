"""`.npy`, headerless matrices and the vector files of nearest-neighbour benchmarks."""

import os
import pickle

import numpy as np
import pytest

import rowdeal
from rowdeal import AlignmentError, FormatError
from rowdeal._engine import rewriting
from tests.support import SEED, cli, npy_bytes, numbered_lines, read, read_lines, shuffled, write

ROWS = 50
VECTOR_DTYPES = {
    **{"fvecs": "<f4", "ivecs": "<i4", "bvecs": "u1"},
    **{"fbin": "<f4", "ibin": "<i4", "u8bin": "u1", "i8bin": "i1"},
}


def noise(dtype, *shape):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(0).bytes(dtype.itemsize * int(np.prod(shape)))
    return np.frombuffer(data, dtype).reshape(shape)


def vector_bytes(kind, matrix):
    if kind.endswith("bin"):
        return np.array(matrix.shape, "<u4").tobytes() + matrix.tobytes()
    return b"".join(len(row).to_bytes(4, "little") + row.tobytes() for row in matrix)


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def test_every_kind_of_npy(route):
    arrays = {
        "flat": (noise("i8", ROWS), None),
        "half": (noise("f2", ROWS, 3), (2, 0)),
        "deep": (noise("u1", ROWS, 2, 1, 3, 5), (3, 0)),
        "big-endian": (noise(">f8", ROWS, 2), None),
        "structured": (noise([("a", ">i2"), ("b", "f4", (2,)), ("c", [("d", "S3")])], ROWS), None),
        "named-in-greek": (noise([("ὄνομα", "i4")], ROWS), (3, 0)),
        "strings": (np.array([f"row {row}" for row in range(ROWS)]), None),
        "dates": (noise("M8[ms]", ROWS), None),
        "bools": (noise("u1", ROWS, 2) > 127, None),
        "complex": (noise("c16", ROWS), None),
        "no-width": (np.empty((ROWS, 0)), None),
        "fortran": (np.asfortranarray(noise("f4", ROWS, 7)), None),
        "fortran-deep": (np.asfortranarray(noise("S3", ROWS, 2, 3, 4)), None),
    }
    for name, (array, version) in arrays.items():
        write(f"in/{name}.npy", npy_bytes(array, version))
    odd = noise("<u2", ROWS, 3)
    fields = f"{{'descr': '<u2', 'fortran_order': False, 'shape': ({ROWS}L, 3L)}}\n"
    write("in/unaligned.npy", with_header(fields, odd.tobytes()))
    route.shuffle("in", "out")
    for name, (array, _) in {**arrays, "unaligned": (odd, None)}.items():
        assert_same(np.load(f"out/{name}.npy"), shuffled(array))
    assert rowdeal.verify("out", "in").rows == ROWS


def test_a_header_too_long_for_version_1(here):
    array = noise([(f"field {index}", "u1") for index in range(4000)], 5)
    rowdeal.shuffle(write("in.npy", npy_bytes(array, (2, 0))), "out.npy", seed=SEED)
    assert_same(np.load("out.npy", max_header_size=1 << 20), shuffled(array))


@pytest.mark.parametrize("shape", [(300, 2), (2, 300), (37, 41), (23, 3, 5, 2), (9, 1, 4)])
@pytest.mark.parametrize("name", ["in.npy", "in.npy.zst"])
def test_fortran_order_in_many_tiles(here, monkeypatch, shape, name):
    monkeypatch.setattr(rewriting, "TILE_BYTES", 200)
    array = np.asfortranarray(noise("f4", *shape))
    rowdeal.shuffle(write(name, array), "out.npy", seed=SEED)
    assert_same(np.load("out.npy"), shuffled(array))


def test_parts_in_either_order_and_empty_ones(route):
    array = noise("f4", ROWS, 4)
    parts = [np.array([]), array[:20], array[:0], np.asfortranarray(array[20:])]
    for index, part in enumerate(parts):
        write(f"in/m.0{index}.npy", part)
    route.shuffle("in", "out")
    assert_same(np.load("out/m.00.npy"), shuffled(array))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("dtype", [object, [("a", "i4"), ("b", object)]])
def test_object_arrays_are_refused_unopened(route, dtype):
    fields = {"descr": np.lib.format.dtype_to_descr(np.dtype(dtype)), "fortran_order": False}
    write("in.npy", with_header(repr({**fields, "shape": (1,)}), pickle.dumps(Trap())))
    assert "in.npy: it is an object array" in route.refusal(FormatError, "shuffle", "in.npy", "out")


def test_vector_files(route):
    matrices = {kind: noise(dtype, ROWS, 5) for kind, dtype in VECTOR_DTYPES.items()}
    for kind, matrix in matrices.items():
        for index, part in enumerate([matrix[:0], matrix[:31], matrix[31:]]):
            write(f"in/{kind}.0{index}.{kind}", vector_bytes(kind, part))
    route.shuffle("in", "out", rows_per_shard=30, aligned=True)
    for kind, matrix in matrices.items():
        assert read(f"out/{kind}.00.{kind}") == vector_bytes(kind, shuffled(matrix)[:30])
        assert read(f"out/{kind}.01.{kind}") == vector_bytes(kind, shuffled(matrix)[30:])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.bin", {"dim": 3}),
        ("in.raw.gz", {"dim": 6, "dtype": "bfloat16"}),
        ("in.bin", {"dim": 3, "dtype": np.dtype(">u4")}),
        ("in", {"dim": 12, "dtype": "uint8"}),
        ("in.emb", {"format": {"*.emb": "float16:6"}}),
    ],
)
def test_headerless_matrices(here, name, options):
    matrix = noise("f4", ROWS, 3)
    rowdeal.shuffle(write(name, matrix), "out.bin", seed=SEED, **options)
    assert read("out.bin") == shuffled(matrix).tobytes()


@pytest.mark.parametrize("magic", [b"\x1f\x8b\x08\0", b"\x28\xb5\x2f\xfd", b"\x80\x02\0\0"])
def test_a_matrix_may_start_like_something_else(here, magic):
    matrix = np.frombuffer(magic + b"\xff" * 396, "u4")
    rowdeal.shuffle(write("in.bin", matrix), "out.bin", seed=SEED, dim=1)
    assert read("out.bin") == shuffled(matrix).tobytes()


def test_a_header_on_stdin_is_no_row_even_with_dim(here):
    array = noise("f4", ROWS, 4)
    write("out.npy", cli("shuffle", "--seed", SEED, "--dim", 4, input=npy_bytes(array)).stdout)
    assert_same(np.load("out.npy"), shuffled(array))


def test_the_corpus_width_holds_only_beside_text(here):
    matrix, lines = noise("f4", 6, 3072), numbered_lines(6)
    write("in/corpus.en.0000.bin", matrix)
    with pytest.raises(FormatError, match="needs --dim"):
        rowdeal.shuffle("in", "out")
    write("in/corpus.en.0000.gz", lines * 3)
    with pytest.raises(AlignmentError, match="would agree with --dim 1024"):
        rowdeal.shuffle("in", "out")
    write("in/corpus.en.0000.gz", lines)
    rowdeal.shuffle("in", "out", seed=SEED)
    assert read("out/corpus.en.0000.bin") == shuffled(matrix).tobytes()
    assert read_lines("out/corpus.en.0000.gz") == shuffled(lines)


MATRIX = noise("<f4", 10, 3)
NPY, FBIN, FVECS = npy_bytes(MATRIX), vector_bytes("fbin", MATRIX), vector_bytes("fvecs", MATRIX)
DAMAGED = {
    "short.bin": (bytes(125), "125 bytes are no multiple of a row, which is 12 bytes"),
    "short.bin.gz": (bytes(125), "5 bytes into a row of 12 bytes"),
    "short.npy": (NPY[:-12], "10 rows of 12 bytes, which is 120 bytes, but 108 follow"),
    "long.npy": (NPY + NPY, "10 rows of 12 bytes"),
    "short.npy.gz": (NPY[:-12], "promises 10 rows, but 9 follow"),
    "fortran.npy.gz": (npy_bytes(np.asfortranarray(MATRIX))[:-12], "10 rows, but 9 follow"),
    "cut.npy": (NPY[:30], "not a valid .npy"),
    "empty.npy": (b"", "not a valid .npy"),
    "future.npy": (NPY.replace(b"\1", b"\4", 1), "version 4"),
    "scalar.npy": (npy_bytes(np.array(1.0)), "single value"),
    "short.fbin": (FBIN[:-1], "120 bytes, but 119 follow"),
    "huge.fbin": (b"\xff" * 8 + FBIN, "4,294,967,295 rows"),
    "cut.fbin": (FBIN[:5], "5 bytes are too few"),
    "short.fvecs": (FVECS[:-1], "no multiple of a row"),
    "zero.fvecs": (bytes(16), "width of a vector"),
    "last.fvecs": (FVECS + b"\7\0\0\0" + bytes(12), "differ in width"),
    "middle.fvecs": (FVECS + b"\7\0\0\0" + bytes(12) + FVECS, "width"),
}


@pytest.mark.parametrize("name", DAMAGED)
@pytest.mark.parametrize("memory", ["16K", "1G"])
def test_sizes_are_checked(here, name, memory):
    data, cause = DAMAGED[name]
    with pytest.raises(FormatError, match=f"{name}.*{cause}"):
        rowdeal.shuffle(write(name, data), "out", memory=memory, dim=3 if ".bin" in name else None)
    assert os.listdir() == [name]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (noise("f4", 10, 4), "rows of 12 and 16 bytes"),
        (noise("i4", 10, 3), "against int32 x 3"),
        (noise(">f4", 10, 3), "against >f4 x 3"),
        (noise("f4", 10, 3, 1), "against float32 x 3 x 1"),
        (np.empty((10, 0), "f4"), "rows of 12 and 0 bytes"),
    ],
)
def test_parts_must_have_one_width_and_dtype(here, other, cause):
    write("in/m.00.npy", MATRIX)
    write("in/m.01.npy", other)
    with pytest.raises(FormatError, match=f"in/m.00.npy and in/m.01.npy .*{cause}"):
        rowdeal.shuffle("in", "out")
