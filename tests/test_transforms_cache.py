"""What the transforms keep between calls, and when they do not trust it."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import rowdeal.cache
from rowdeal.transforms import ArrayCache, Delta, Shuffle, Take, _entries, _source
from tests.test_transforms import assert_same, sample, shuffled

either_way = pytest.mark.parametrize("compress", [False, True], ids=["mapped", "compressed"])


@pytest.fixture(autouse=True)
def computed(here, tmp_path, monkeypatch):
    """The name of each step that was computed."""
    monkeypatch.setenv("ROWDEAL_CACHE_DIR", str(tmp_path / "cache"))
    names = []
    for kind in (Take, Shuffle, Delta):

        def plan(step, source, real=kind.plan):
            names.append(type(step).__name__)
            return real(step, source)

        monkeypatch.setattr(kind, "plan", plan)
    return names


@either_way
@pytest.mark.parametrize("given_as", ["array", "Fortran", "memmap", "path"])
def test_a_second_call_computes_nothing(computed, compress, given_as):
    x = sample((50, 7))
    np.save("in.npy", x)
    sources = {"array": x, "Fortran": x.copy("F"), "memmap": np.load("in.npy", mmap_mode="r")}
    for call in range(4):
        transform = Shuffle(random_state=1, cache=True, compress=compress)
        result = transform(sources.get(given_as, "in.npy"), out="out.npy" if call == 2 else None)
        assert_same(result, shuffled(x, 1))
        if call != 2:
            assert isinstance(result, np.memmap) != compress
            result[:] = 0  # which must not reach the entry
    assert computed == ["Shuffle"]


def test_off_by_default_and_two_recomputes(computed):
    x = sample(9)
    Delta()(x)
    assert not rowdeal.cache.entries()
    for cache in (True, 2, 2, True):
        assert_same(Delta(cache=cache)(x), np.diff(x))
    assert len(computed) == 4
    assert len(rowdeal.cache.entries()) == 1


def test_cache_dir_is_private_and_alone_in_use(here):
    Delta(cache=True, cache_dir="mine")(sample(9))
    (entry,) = rowdeal.cache.entries("mine")
    assert entry.label == "Delta"
    assert entry.path.parent.stat().st_mode & 0o077 == 0
    assert not rowdeal.cache.entries()


def test_arrays_and_indices_with_one_repr_do_not_collide():
    x = np.zeros(3_000_000, "i4")
    y = x.copy()
    y[2_500_000] = 1
    assert repr(x) == repr(y)
    for each in (x, y, y.view("f4"), y.reshape(2000, -1), y.reshape(2000, -1).T, y[::2]):
        assert_same(Delta(cache=True)(each), np.diff(each, axis=0))
    for indices in (x, y):
        assert_same(Take(indices, cache=True)([5, 6]), indices.astype(int) + 5)


def test_every_parameter_and_the_version_are_in_the_key(computed, monkeypatch):
    x = sample((6, 6), "i4")
    makers = [
        *(lambda a=a, s=s, **o: Shuffle(a, s, **o) for a in (0, 1) for s in (0, 1)),
        *(lambda p=p, v=v, **o: Delta(0, p, v, **o) for p in ("start", "end") for v in (0, 0.5)),
        *(lambda a=a, i=i, **o: Take(i, a, **o) for a in (0, 1) for i in (1, [1], [[1]], [2])),
        lambda **o: Delta(1, "end", 0, **o),
    ]
    for make in makers:
        assert_same(make(cache=True)(x), make()(x))
    computed.clear()
    monkeypatch.setattr(Shuffle, "version", Shuffle.version + 1)
    makers[0](cache=True)(x)
    assert computed == ["Shuffle"]


def test_a_hit_on_a_file_reads_none_of_it(monkeypatch):
    np.save("in.npy", x := sample(9))
    monkeypatch.delattr(_source.Source, "digest")
    for _ in range(2):
        assert_same(Delta(cache=True)("in.npy"), np.diff(x))


def test_a_changed_file_is_recomputed_even_with_its_old_size_and_mtime():
    for seed in range(5):
        np.save("in.npy", x := sample(9, seed=seed))
        os.utime("in.npy", (1, 1))
        assert_same(Delta(cache=True)("in.npy"), np.diff(x))
    assert len(rowdeal.cache.entries()) == 1


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_changed_memmap_is_recomputed(mode):
    np.save("in.npy", np.zeros(2))
    mapped = np.load("in.npy", mmap_mode=mode)
    for value in range(3):
        mapped[1] = value
        assert Delta(cache=True)(mapped).tolist() == [value]


@either_way
@pytest.mark.parametrize("out", [None, "out.npy"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "gone", "record"])
def test_a_damaged_entry_is_recomputed(computed, compress, out, damage):
    x, delta = sample(5000), Delta(cache=True, compress=compress)
    delta(x)
    (entry,) = rowdeal.cache.entries()
    (file,) = entry.path.glob("0.npy*")
    data, before = bytearray(file.read_bytes()), file.stat()
    data[len(data) // 2] ^= 1
    if damage == "gone":
        file.unlink()
    elif damage == "record":
        (entry.path / "entry.json").write_text("{")
    else:
        file.write_bytes(data[:-9] if damage == "cut" else data)
        if compress:  # its checksum finds even what leaves no trace in the file's times
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(delta(x, out=out), np.diff(x))
    assert len(computed) == 2


def test_an_unseeded_shuffle_and_all_after_it_are_never_cached():
    x = np.arange(500)
    for transform in (Shuffle(cache=True), Shuffle() | Delta(cache=True) | ArrayCache(cache=True)):
        assert not np.array_equal(transform(x), transform(x))
    assert not rowdeal.cache.entries()


@pytest.mark.parametrize("streams", [False, True])
def test_a_hit_spares_the_steps_before_it(computed, streams):
    np.save("in.npy", x := sample((30, 4)))
    start = Take([3, 9, 1, 1]) | Delta(1, cache=True) | Shuffle(0, 2) | ArrayCache(cache=True)
    expected = shuffled(np.diff(x[[3, 9, 1, 1]]), 2)
    for index in range(2):
        result = (start | Take([index]))("in.npy", out=f"{index}.npy" if streams else None)
        assert_same(result, expected[[index]])
    assert computed == ["Take", "Delta", "Shuffle", "Take", "Take"]
    assert len(rowdeal.cache.entries()) == 2


def test_a_result_above_the_cap_still_arrives(monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_SIZE", "1K")
    x = sample((4000, 4))
    chain = Delta(cache=True) | Shuffle(0, 1)
    assert_same(chain(x, out="out.npy", memory="16K"), shuffled(np.diff(x, axis=0), 1))
    assert not rowdeal.cache.entries()


def test_an_entry_larger_than_memory_is_mapped(here):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    np.lib.format.open_memmap("0.npy", "w+", "u1", (4, memory))[-1, -1] = 7  # a sparse file
    (array,) = _entries.read(here)
    assert array[-1, -1] == 7
    os.unlink("0.npy")


def test_array_cache_passes_through():
    x = sample(5)
    assert ArrayCache()(x) is x
    assert_same(ArrayCache(cache=True)(x), x)
    assert_same(ArrayCache(cache=True)(np.array(3.0)), np.array(3.0))
    with pytest.raises(TypeError, match="pickle"):
        ArrayCache(cache=True)(x.astype(object))


@either_way
def test_several_arrays_share_an_entry(compress):
    arrays = tuple(sample((size, 2), "i2" if size % 2 else "f8") for size in range(12))
    cache = ArrayCache(cache=True, compress=compress)
    cache.save("any/../text", *arrays)
    for result in (cache(arrays), cache(list(arrays)), ArrayCache().load("any/../text")):
        for each, expected in zip(result, arrays, strict=True):
            assert_same(each, expected)
    assert len(rowdeal.cache.entries()) == 2
    cache.save("any/../text", arrays[3])
    assert_same(cache.load("any/../text"), arrays[3])
    with pytest.raises(KeyError, match="other"):
        cache.load("other")


def _race(cache):
    x = sample((20_000, 8))
    return all(np.array_equal(Shuffle(0, 1, cache=cache)(x), shuffled(x, 1)) for _ in range(10))


def test_processes_that_read_and_rewrite_one_entry_all_get_it_whole():
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        assert all(pool.map(_race, [True, 2, True, 2]))
    (entry,) = rowdeal.cache.entries()
    assert os.listdir(entry.path.parent) == [entry.path.name]
