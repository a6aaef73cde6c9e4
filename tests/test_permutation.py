import copy
import itertools
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from rowdeal import Permutation, _core, _permutation

MAX_ROWS = 2**63 - 1
MAX_SEED = 2**64 - 1

# Data that has been shuffled depends on these. If one fails, the code is wrong, not the list.
# Each is (n, seed, epoch): the rows at the first three positions and at the last.
KNOWN_ANSWERS = {
    (10, 0, 0): [4, 1, 9, 7],
    (10, 1, 0): [0, 8, 6, 5],
    (10, 0, 1): [3, 4, 5, 1],
    (4096, 42, 0): [3575, 2593, 3525, 1876],
    (4097, 42, 0): [1409, 1960, 3038, 3240],
    (10**6, 42, 0): [298751, 549540, 607247, 407157],
    (10**6, 42, 1): [211249, 220084, 567994, 209419],
    (2**32 + 1, 42, 0): [3798413950, 4035888917, 928902809, 3927242496],
    (10**12, 7, 3): [341782450417, 487313471211, 180952499748, 323414458392],
    (MAX_ROWS, MAX_SEED, MAX_SEED): [
        367607869952230160,
        7591785141412024964,
        3734458052630308145,
        6211157877353400323,
    ],
}


class SpecifiedOrder:
    """docs/order.md, in plain Python."""

    def __init__(self, n, seed, epoch):
        self.n = n
        self.state = 0
        for argument in (seed, epoch, n):
            self.state ^= argument
            self.state = self.draw()
        if n <= 4096:
            self.table = list(range(n))
            for i in range(n - 1, 0, -1):
                j = self.draw_below(i + 1)
                self.table[i], self.table[j] = self.table[j], self.table[i]
        else:
            self.a = math.isqrt(n - 1) + 1
            self.a += self.a % 2
            self.b = -(-n // self.a)
            self.keys = [self.draw() for _ in range(12)]

    def draw(self):
        z = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    def draw_below(self, bound):
        while True:
            j, fraction = divmod(self.draw() * bound, 2**64)
            if fraction >= 2**64 % bound:
                return j

    @staticmethod
    def shift(half, key, side):
        h = (half ^ key % 2**32) * 0x85EBCA6B % 2**32
        h = ((h ^ h >> 16) + (key >> 32)) * 0xC2B2AE35 % 2**32
        return h * side >> 32

    def __getitem__(self, x):
        if self.n <= 4096:
            return self.table[x]
        while True:
            high, low = divmod(x, self.b)
            for r in range(0, 12, 2):
                high = (high + self.shift(low, self.keys[r], self.a)) % self.a
                low = (low + self.shift(high, self.keys[r + 1], self.b)) % self.b
            x = high * self.b + low
            if x < self.n:
                return x


@pytest.fixture(params=[100, 5000], ids=["table", "feistel"])
def order(request):
    return Permutation(request.param, seed=3, epoch=1)


@pytest.mark.parametrize(("arguments", "rows"), KNOWN_ANSWERS.items())
def test_known_answers(arguments, rows):
    assert Permutation(*arguments)[[0, 1, 2, -1]].tolist() == rows


@pytest.mark.parametrize("n", [0, 1, 2, 3, 257, 4096, 4097, 4224, 4225, 4357, 8191])
@pytest.mark.parametrize(("seed", "epoch"), [(0, 0), (7, 2), (MAX_SEED, MAX_SEED)])
def test_whole_orders_follow_the_specification(n, seed, epoch):
    specified = SpecifiedOrder(n, seed, epoch)
    assert list(Permutation(n, seed, epoch)) == [specified[j] for j in range(n)]


@pytest.mark.parametrize("bits", range(14, 64))
def test_large_orders_follow_the_specification_in_both_directions(bits):
    for n in (2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1) + 1):
        order, specified = Permutation(n, bits, 1), SpecifiedOrder(n, bits, 1)
        positions = [0, n - 1, *np.random.default_rng(bits).integers(n, size=70).tolist()]
        rows = [specified[j] for j in positions]
        assert order[positions].tolist() == rows
        assert order.inverse[rows].tolist() == positions


@pytest.mark.parametrize("n", [0, 1, 2, 4096, 4097, 65_537, 1_000_003])
def test_each_row_appears_once_and_the_inverse_finds_it(n):
    order = Permutation(n, 11)
    rows = np.asarray(order)
    assert rows.dtype == np.int64
    assert np.array_equal(np.sort(rows), np.arange(n))
    assert np.array_equal(np.asarray(order.inverse), np.argsort(rows))
    assert np.array_equal(order.inverse[rows], np.arange(n))


def test_an_integer_gives_an_int(order):
    rows = list(order)
    for position in (0, 17, -1, -len(order), np.uint8(5), np.int8(-5), np.array(9)):
        assert order[position] == rows[int(position)]
        assert type(order[position]) is int


def test_slices_behave_as_on_a_list(order):
    rows = list(order)
    ends = [None, 0, 7, -7, 10**30, -(10**30)]
    for start, stop, step in itertools.product(ends, ends, [None, 3, -1, -4, 10**30]):
        assert order[start:stop:step].tolist() == rows[start:stop:step]


def test_slices_reach_the_end_of_the_largest_order():
    order = Permutation(MAX_ROWS, 1)
    assert len(order) == MAX_ROWS
    for key in (slice(-3, None), slice(None, None, 2**61), slice(None, None, -(2**62))):
        assert order[key].tolist() == [order[j] for j in range(MAX_ROWS)[key]]


@pytest.mark.parametrize(
    "positions",
    [
        [],
        [[], []],
        [4, 4, -1],
        [[0, 1], [-2, 3]],
        range(9, 2, -2),
        np.array([-100, 99], np.int8),
        np.array([0, 99], np.uint64),
        np.array([1, -2], ">i4"),
        np.arange(-12, 12).reshape(2, 3, 4).T,
        np.arange(50)[::-3],
        np.empty((0, 3), np.int64),
    ],
)
def test_arrays_of_positions_behave_as_in_numpy(order, positions):
    before = copy.deepcopy(positions)
    expected = np.array(list(order))[np.array(positions, np.int64)]
    np.testing.assert_array_equal(order[positions], expected, strict=True)
    assert np.array_equal(positions, before)


def test_work_cut_into_several_calls_joins_up(order, monkeypatch):
    rows = np.array(list(order))
    monkeypatch.setattr(_permutation, "_ROWS_PER_CALL", 7)
    for key in (slice(None), slice(90, 3, -2), np.arange(-30, 30).reshape(6, 10)):
        assert np.array_equal(order[key], rows[key])


def test_numpy_may_ask_for_a_dtype_but_not_for_a_view(order):
    assert np.asarray(order, dtype=np.uint16).tolist() == list(order)
    with pytest.raises(ValueError, match="without a copy"):
        order.__array__(copy=False)


def test_orders_are_equal_when_their_arguments_and_direction_are():
    order = Permutation(10, 1, 2)
    same = [Permutation(np.int32(10), seed=np.uint64(1), epoch=2), order.inverse.inverse]
    others = [Permutation(11, 1, 2), Permutation(10, 2, 2), Permutation(10, 1), order.inverse]
    assert {order, *same} == {order}
    assert all(order != other for other in [*others, list(order)])


def test_repr_and_pickle_rebuild_the_order(order):
    for original in (order, order.inverse):
        for rebuilt in (eval(repr(original)), pickle.loads(pickle.dumps(original))):
            assert rebuilt == original
            assert list(rebuilt) == list(original)


@pytest.mark.parametrize("name", ["n", "seed", "epoch"])
@pytest.mark.parametrize(
    ("value", "error"),
    [(-1, ValueError), (2**64, ValueError), *((bad, TypeError) for bad in (1.0, "1", None, True))],
)
def test_a_bad_argument_is_named(name, value, error):
    with pytest.raises(error, match=f"^{name} must be"):
        Permutation(**{"n": 10, "seed": 0, name: value})


def test_n_must_fit_an_int64():
    with pytest.raises(ValueError, match=r"2\*\*63 - 1"):
        Permutation(2**63, 0)


def test_positions_out_of_range_are_refused(order):
    n = len(order)
    wraps_to_minus_one = np.array([2**64 - 1], np.uint64)
    for key in (n, -n - 1, 2**64, [0, n], [-n - 1], [2**70], [2**63, -1], wraps_to_minus_one):
        with pytest.raises(IndexError, match=f"out of range for {n} rows"):
            order[key]


def test_an_empty_order_has_no_position():
    with pytest.raises(IndexError):
        Permutation(0, 0)[0]


@pytest.mark.parametrize(
    "key",
    [1.0, True, None, "1", (1, 2), [1.0], [True], [None], np.ones(2), np.ones(2, bool), slice(1.0)],
)
def test_positions_must_be_integers(order, key):
    with pytest.raises(TypeError):
        order[key]


def test_the_native_class_raises_rather_than_panics():
    native = _core.Permutation(5000, 0, 0)
    with pytest.raises(ValueError, match="below"):
        _core.Permutation(2**63, 0, 0)
    with pytest.raises(IndexError):
        native.at(5000)
    with pytest.raises(IndexError):
        native.apply(np.array([-1]))
    with pytest.raises(IndexError):
        native.fill(2**64 - 1, np.zeros(2, np.int64))
    with pytest.raises(ValueError, match="contiguous"):
        native.fill(0, np.zeros(4, np.int64)[::2])
    with pytest.raises(ValueError, match="writable"):
        native.fill(0, memoryview(bytes(8)).cast("q"))


def test_single_rows_and_iteration_import_nothing_slow():
    script = """
import sys
before = set(sys.modules)
from rowdeal import Permutation
Permutation(10, 0)[3], list(Permutation(10, 0))
print(*{"numpy", "dataclasses", "pathlib"} & (set(sys.modules) - before), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""
