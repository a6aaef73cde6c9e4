import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowdeal
from rowdeal.sampling import by_group, mix
from tests.frequencies import assert_follows

seeds = st.integers(0, 2**64 - 1)
sources = st.lists(st.tuples(st.integers(1, 40), st.integers(0, 9)), min_size=1, max_size=5)


@given(sources.filter(lambda each: any(weight for _, weight in each)), st.integers(0, 500), seeds)
def test_a_mix_has_exact_shares_and_uses_a_source_up_before_repeating_it(sources, total, seed):
    sizes, weights = zip(*sources, strict=True)
    rows = mix(sizes, weights, total, seed)
    assert (rows.dtype, len(rows)) == (np.int64, total)
    assert np.array_equal(rows, mix(sizes, weights, total, seed))
    counted = 0
    for start, (size, weight) in zip(np.cumsum([0, *sizes]), sources, strict=False):
        own = rows[(start <= rows) & (rows < start + size)].tolist()
        assert abs(len(own) - Fraction(total * weight, sum(weights))) < 1
        passes = [own[at : at + size] for at in range(0, len(own), size)]
        assert all(len(set(each)) == len(each) for each in passes)
        counted += len(own)
    assert counted == total


def test_sources_are_interleaved_and_each_pass_has_its_own_order():
    rows = mix([3, 10**15, 0], [0.6, 0.4, 0], 30_000, seed=0)
    small = rows < 3
    assert small.sum() == 18_000
    assert_follows(np.flatnonzero(small) // 1000, np.ones(30))
    assert_follows((rows[~small] - 3) // 10**14, np.ones(10))
    assert_follows(rows[small].reshape(-1, 3)[:, :2] @ [3, 1], 1 - np.eye(3))


@pytest.mark.parametrize(
    ("sizes", "weights", "total", "message"),
    [
        ([5, 0], [1, 1], 4, "source 1 has weight 1, but no rows"),
        ([5, 5], [1], 4, "2 sizes, but 1 weights"),
        ([5, 5], [1, -1], 4, "weights"),
        ([5, 5], [0, 0], 4, "weights"),
        ([5, -5], [1, 1], 4, "a size"),
        ([5, 5], [1, 1], -4, "total"),
        ([2**62, 2**62], [1, 1], 4, "add up"),
    ],
)
def test_bad_mixes(sizes, weights, total, message):
    with pytest.raises(ValueError, match=message):
        mix(sizes, weights, total, 0)


@given(st.lists(st.integers(-3, 20)) | st.lists(st.text("abc", max_size=2)), seeds)
def test_groups_stay_together_and_in_order(ids, seed):
    rows = by_group(ids, seed).tolist()
    assert rows == by_group(ids, seed).tolist()
    names = [name for name, _ in itertools.groupby(ids[row] for row in rows)]
    assert sorted(names) == sorted(set(ids))
    assert rows == [row for name in names for row, each in enumerate(ids) if each == name]


def test_every_order_of_groups_is_as_likely_whatever_their_sizes():
    ids = np.repeat([0, 1, 2], [1, 5, 20])
    ends = np.array([ids[by_group(ids, seed)[[0, -1]]] for seed in range(3000)])
    assert_follows(ends @ [3, 1], 1 - np.eye(3))


def test_the_rows_can_be_taken_from_files(tmp_path):
    lines = [f"doc{row // 3} line{row}\n" for row in range(30)]
    (tmp_path / "in.txt").write_text("".join(lines))
    for name, rows in ("a", by_group(np.arange(30) // 3, 1)), ("b", mix([5, 25], [1, 1], 40, 1)):
        rowdeal.take(tmp_path / "in.txt", tmp_path / f"{name}.txt", rows=rows)
        assert (tmp_path / f"{name}.txt").read_text() == "".join(lines[row] for row in rows)
