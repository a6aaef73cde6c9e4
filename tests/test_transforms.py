"""Take, Shuffle and Delta against NumPy, in memory and streamed."""

import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rowdeal
from rowdeal.transforms import (
    ArrayCache,
    Delta,
    Shuffle,
    Take,
    _boxes,
    _gather,
    _plan,
    _run,
    _source,
    _writing,
)

NUMBERS = ["u1", "i2", ">i4", "i8", "f2", "f4", ">f8", "c16", "?", "M8[s]", "m8[ms]"]
OTHERS = ["S3", "U5", "V7", [("é", "u1"), ("名", ">f4", (2,))]]
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}


def sample(shape, dtype="f4", seed=0):
    numbers = np.random.default_rng(seed).integers(0, 200, shape)
    if np.dtype(dtype).kind == "V":
        noise = np.random.default_rng(seed).integers(0, 99, numbers.size * np.dtype(dtype).itemsize)
        return noise.astype("u1").view(dtype).reshape(shape)
    return numbers % 2 == 0 if dtype == "?" else numbers.astype(dtype)


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


def shuffled(x, seed, axis=0):
    return np.take(x, np.asarray(rowdeal.Permutation(x.shape[axis], seed)), axis)


def padded_diff(x, axis, pad, value):
    diff = np.diff(x, axis=axis)
    shape = list(diff.shape)
    shape[axis] = 1
    edge = np.full(shape, value).astype(diff.dtype)
    return np.concatenate({None: [diff], "start": [edge, diff], "end": [diff, edge]}[pad], axis)


@st.composite
def cases(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 5, 7, 11]), min_size=1, max_size=4))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    kind, n = draw(st.sampled_from([Take, Shuffle, Delta])), shape[axis]
    x = sample(shape, draw(st.sampled_from(NUMBERS if kind is Delta else NUMBERS + OTHERS)))
    if kind is Take:
        index_shape = draw(st.sampled_from([(), (0,), (1,), (4,), (30,), (2, 3)])) if n else (0,)
        indices = np.random.default_rng(draw(st.integers(0, 9))).integers(-n, n or 1, index_shape)
        expected = np.take(x, indices.reshape(-1), axis)
        at = axis % x.ndim
        return (
            x,
            Take(indices, axis),
            expected.reshape((*shape[:at], *index_shape, *shape[at + 1 :])),
        )
    if kind is Shuffle:
        return x, Shuffle(axis, 5), shuffled(x, 5, axis)
    pad = draw(st.sampled_from([None, "start", "end"]))
    return x, Delta(axis, pad, 1), padded_diff(x, axis, pad, 1)


@pytest.mark.parametrize("given_as", ["array", "memmap", "path"])
@pytest.mark.parametrize("streams", [False, True], ids=["memory", "out"])
@settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(cases(), st.sampled_from(list(LAYOUTS)), st.sampled_from([1, 24, 200, 1 << 20]))
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_results_equal_numpy(here, given_as, streams, case, layout, box_bytes):
    x, transform, expected = case
    x = LAYOUTS[layout](x)
    if given_as != "array":
        np.save("in.npy", x)
    source = {"array": x, "path": "in.npy"}.get(given_as)
    source = np.load("in.npy", mmap_mode="r") if source is None else source
    options = {"out": "out.npy", "overwrite": True, "memory": "4K"} if streams else {}
    limit = max(box_bytes, expected.nbytes // 50)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_plan, "Boxes", lambda shape, size, _: _boxes.Boxes(shape, size, limit))
        assert_same(transform(source, threads=3, **options), expected)
    if streams:
        assert_same(np.load("out.npy"), expected)
    assert set(os.listdir()) <= {"in.npy", "out.npy"}


@pytest.mark.parametrize("shape", [(3_000_000,), (3, 900_000), (5000, 700), (9, 30_000, 13)])
def test_arrays_of_several_boxes(here, shape):
    x = sample(shape)
    for axis in range(x.ndim):
        few = np.arange(0, shape[axis], 97)[::-1]
        assert_same(Take(few, axis)(x), np.take(x, few, axis))
        assert_same(Shuffle(axis, 3)(x), shuffled(x, 3, axis))
        result = Delta(axis, "start", 9)(x, out=f"{axis}.npy")
        assert_same(result, padded_diff(x, axis, "start", 9))


def test_an_order_too_long_to_keep_is_the_same_in_every_slab(monkeypatch):
    monkeypatch.setattr(_gather, "_LONGEST_KEPT_ORDER", 10)
    x = sample((3, 50))
    assert_same(Shuffle(1, 2)(x), shuffled(x, 2, 1))


@pytest.mark.parametrize("given_as", ["path", "memmap"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_slabs_above_the_budget_go_to_the_engine(here, tasks, given_as, order):
    x = np.asarray(sample((3, 4000, 5)), order=order)
    np.save("in.npy", x)
    source = "in.npy" if given_as == "path" else np.load("in.npy", mmap_mode="r")
    indices = np.random.default_rng(0).integers(-4000, 4000, (50, 40))
    assert_same(Take(indices, 1)(source, out="a.npy", memory="16K"), np.take(x, indices, 1))
    assert_same(Shuffle(1, 4)(source, out="b.npy", memory="16K"), shuffled(x, 4, 1))
    assert len(tasks.named("gather")) >= 2


def test_a_streamed_shuffle_matches_the_command(here):
    np.save("in.npy", sample((1000, 8)))
    rowdeal.shuffle("in.npy", "a.npy", seed=3)
    Shuffle(random_state=3)("in.npy", out="b.npy")
    assert (here / "a.npy").read_bytes() == (here / "b.npy").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "transform",
    [
        "Delta(0)",
        "Shuffle(1, 1)",
        "Shuffle(2, 1) | Delta(1)",
        "Take([3], 2)",
        "Delta(2, cache=True, compress=True)",
        "Shuffle(1, 1, cache=True, compress=True)",
    ],
)
def test_streaming_stays_within_its_memory(here, transform):
    np.lib.format.open_memmap("in.npy", "w+", "f4", (2, 200_000, 128))  # 205 MB
    code = f"""
from rowdeal.transforms import *
def kib(name):
    return int(open("/proc/self/status").read().split(name)[1].split()[0])
before = kib("VmRSS:")
({transform})("in.npy", out="out.npy", memory="16M", threads=2)
print(kib("VmHWM:") - before)
"""
    added = int(subprocess.check_output([sys.executable, "-c", code])) << 10
    assert added < (16 + 100) << 20
    for name in os.listdir():
        os.unlink(name)


def test_chains(here):
    x = sample((40, 30), "i4")
    chain = Take(range(0, 40, 2)) | Shuffle(-1, 8) | (ArrayCache() | Delta(pad="end"))
    expected = padded_diff(shuffled(x[::2], 8, -1), 0, "end", 0)
    np.save("in.npy", x)
    assert_same(chain(x), expected)
    assert_same(chain.transform(here / "in.npy", "numpy"), expected)
    assert_same(chain("in.npy", out="out.npy"), expected)
    assert_same(pickle.loads(pickle.dumps(chain))(x), expected)
    assert sorted(os.listdir()) == ["in.npy", "out.npy"]
    assert repr(Shuffle(1, 2) | Delta(cache=True)) == (
        "Shuffle(axis=1, random_state=2) | Delta(axis=0, pad=None, pad_value=0, cache=True)"
    )
    with pytest.raises(TypeError):
        chain | 3


def test_shuffle_obeys_its_seed_and_leaves_numpy_alone():
    x = np.arange(1000)
    np.random.seed(1)
    expected = np.random.random()
    np.random.seed(1)
    assert_same(Shuffle(random_state=0)(x), Shuffle(random_state=0)(x))
    assert not np.array_equal(Shuffle(random_state=0)(x), Shuffle(random_state=1)(x))
    unseeded = Shuffle()
    assert not np.array_equal(unseeded(x), unseeded(x))
    assert np.random.random() == expected
    np.random.seed(2)


def test_take_keeps_large_integers_and_its_own_indices():
    x, indices = np.arange(5) + 2**60, np.array([4, 0])
    take = Take(indices=indices)
    indices[0] = 1
    assert take(x).tolist() == [2**60 + 4, 2**60]
    with pytest.raises(ValueError, match="read-only"):
        take.indices[0] = 1


def test_lists_objects_and_permutations():
    assert Take([])([[1, 2]]).shape == (0, 2)
    assert Take([1, 0])(np.array([{}, "a"], object)).tolist() == ["a", {}]
    assert Delta(pad="end")(np.array([1, 10**30], object)).tolist() == [10**30 - 1, 0]
    x = sample(20)
    assert_same(Take(rowdeal.Permutation(20, 1).inverse)(Shuffle(random_state=1)(x)), x)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("u1", 0.0, "u1"),
        ("u1", 255, "u1"),
        ("u1", -1, "i2"),
        ("i1", 200, "i2"),
        ("i4", 2**40, "i8"),
        ("u8", -1, "f8"),
        ("i4", 0.5, "f8"),
        ("i8", np.nan, "f8"),
        ("i2", 1 + 0j, "i2"),
        ("f4", 0.1, "f4"),
        ("f4", 1e20, "f4"),
        ("f4", np.nan, "f4"),
        ("f2", -np.inf, "f2"),
        ("f2", -9999, "f4"),
        ("f4", 1e300, "f8"),
        ("f4", 1e-300, "f8"),
        ("f4", 1j, "c8"),
        ("?", True, "?"),
        ("?", 2, "i1"),
        ("m8[s]", np.timedelta64(1, "m"), "m8[s]"),
        ("m8[s]", np.timedelta64("NaT"), "m8[s]"),
        ("m8[s]", np.timedelta64(1, "ms"), "m8[ms]"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_dtype_widens_only_for_a_pad_that_does_not_fit(dtype, value, expected):
    x = np.array([3, 0, 7]).astype(dtype)
    result = Delta(pad="start", pad_value=value)(x)
    assert_same(result[1:], np.diff(x).astype(expected))
    np.testing.assert_array_equal(result[0], np.float32(value) if value in (0.1, 1e20) else value)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: Take([4])(x), IndexError, "index 4 is out of range"),
        (lambda x: Take([-4], 1)(x), IndexError, "index -4 is out of range"),
        (lambda x: Take(np.array([2**64 - 1], "u8"))(x), IndexError, "out of range"),
        (lambda x: Take([10**30]), IndexError, "out of range"),
        (lambda x: Take([1.0]), TypeError, "integer"),
        (lambda x: Take([True, False]), TypeError, "flatnonzero"),
        (lambda x: Take([0], 2)(x), np.exceptions.AxisError, "axis 2"),
        (lambda x: Shuffle(-3)(x), np.exceptions.AxisError, "axis -3"),
        (lambda x: Delta(2)(x), np.exceptions.AxisError, "axis 2"),
        (lambda x: Delta()(3.0), np.exceptions.AxisError, "dimension 0"),
        (lambda x: Delta(axis=1.0), TypeError, "axis"),
        (lambda x: Delta(pad="both"), ValueError, "'start' or 'end'"),
        (lambda x: Delta(pad_value=[1, 2]), TypeError, "one number"),
        (lambda x: Delta(pad_value="0"), TypeError, "one number"),
        (lambda x: Delta(pad="end", pad_value=0.5)(x.astype("M8[s]")), TypeError, "cannot stand"),
        (lambda x: Delta()(x.astype(str)), TypeError, "cannot subtract"),
        (lambda x: Shuffle(random_state=-1), ValueError, "from 0"),
        (lambda x: Shuffle(random_state=1.5), TypeError, "random_state"),
        (lambda x: Shuffle(cache=3), ValueError, "False, True or 2"),
        (lambda x: Shuffle()(x, threads=0), ValueError, "threads"),
        (lambda x: Shuffle()(None), TypeError, "None"),
        (lambda x: Shuffle()(np.ma.masked_less(x, 50)), TypeError, "mask"),
        (lambda x: Shuffle().transform(x, "pandas"), ValueError, "'numpy'"),
        (lambda x: Shuffle()(x.astype(object), out="o.npy"), TypeError, "pickle"),
        (lambda x: Shuffle()("missing.npy"), FileNotFoundError, "missing.npy"),
        (lambda x: Shuffle()(x, out="."), OSError, "plain file"),
    ],
)
def test_bad_arguments(here, call, error, words):
    with pytest.raises(error, match=words):
        call(sample((4, 3), "i8"))
    assert not os.listdir()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut off"),
        (lambda path: path.write_bytes(path.read_bytes() * 2), "bytes follow"),
        (lambda path: path.write_bytes(b""), "not a .npy"),
        (lambda path: path.write_text("1 2 3\n4 5 6\n"), "not a .npy"),
        (lambda path: np.save(path, np.array([{}], object)), "objects"),
        (lambda path: (path.unlink(), path.mkdir()), "not a plain file"),
    ],
)
def test_bad_files(here, damage, words):
    np.save("in.npy", sample(9))
    damage(here / "in.npy")
    with pytest.raises(rowdeal.FormatError, match=rf"in\.npy.*{words}"):
        Delta()("in.npy")


def test_an_output_replaces_nothing_unasked(here):
    x = sample((5, 2))
    np.save("in.npy", x)
    (here / "out.npy").write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite"):
        Delta()("in.npy", out="out.npy")
    with pytest.raises(IndexError):
        Take([5])("in.npy", out="out.npy", overwrite=True)
    assert (here / "out.npy").read_text() == "precious"
    os.symlink("in.npy", "link.npy")
    for source in ("in.npy", np.load("in.npy", mmap_mode="r")[1:]):
        with pytest.raises(rowdeal.LayoutError, match="input"):
            Delta()(source, out="link.npy", overwrite=True)
    assert_same(np.load("in.npy"), x)


@pytest.mark.parametrize("options", [{}, {"out": "out.npy"}])
def test_a_file_that_changes_meanwhile_is_noticed(here, monkeypatch, options):
    np.save("in.npy", sample(9))
    boxes = _plan.Plan.boxes

    def change_first(*arguments):
        os.utime("in.npy", (1, 1))
        return boxes(*arguments)

    monkeypatch.setattr(_plan.Plan, "boxes", change_first)
    with pytest.raises(rowdeal.InputChangedError, match=r"in\.npy"):
        Delta()("in.npy", **options)
    assert os.listdir() == ["in.npy"]


@pytest.mark.parametrize("out", [None, "out.npy"])
@pytest.mark.parametrize("transform", [Take([0, 999]), Shuffle(1), Delta()], ids=repr)
def test_a_file_that_shrinks_meanwhile_is_an_error(here, monkeypatch, transform, out):
    np.save("in.npy", sample((1000, 100)))
    mapped, guard = np.load("in.npy", mmap_mode="r"), _source.Source.guard
    monkeypatch.setattr(_run.Run, "_suits_the_engine", lambda *_: False)
    monkeypatch.setattr(
        _source.Source, "guard", lambda *given: (os.truncate("in.npy", 200), guard(*given))
    )
    for source in ("in.npy", mapped[5:]):
        with pytest.raises(rowdeal.InputChangedError, match=r"in\.npy"):
            transform(source, out=out)
    assert os.listdir() == ["in.npy"]


def test_a_few_rows_of_a_cold_file(here):
    np.save("in.npy", x := sample((3000, 1000)))
    with open("in.npy") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    indices = np.random.default_rng(0).integers(-3000, 3000, (20, 10))
    assert_same(Take(indices)("in.npy"), x[indices])


def test_edits_to_a_private_memmap_are_read_and_kept(here, monkeypatch):
    monkeypatch.setattr(_writing, "BOX_BYTES", 1)
    np.save("in.npy", np.zeros(100_000))
    private = np.load("in.npy", mmap_mode="c")
    private[:] = x = sample(100_000, "f8")
    assert_same(Shuffle(0, 1, cache=True)(private, out="a.npy", memory="16K"), shuffled(x, 1))
    assert_same(private, x)


def test_a_failure_on_any_thread_stops_all_and_leaves_none():
    before, done = threading.active_count(), []

    def work(number):
        if threading.current_thread() is not threading.main_thread():
            raise MemoryError
        done.append(number)

    with pytest.raises(MemoryError):
        _boxes.on_threads(work, 10**9, 2)
    assert len(done) < 10**8
    assert threading.active_count() == before


def test_a_url_is_not_taken_for_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="not a URL"):
        Take([0])(np.arange(3), out="memory://bucket/x.npy")
    assert not list(tmp_path.iterdir())
