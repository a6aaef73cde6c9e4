"""What the tests of splits share: labels of every kind, and counts made without rowdeal."""

from collections import Counter

import numpy as np
from hypothesis import strategies as st

# CIFAR-10 has 5,000 training and 1,000 test images of each class.
CIFAR_TRAIN = np.random.default_rng(0).permutation(50_000) % 10
CIFAR_TEST = np.random.default_rng(1).permutation(10_000) % 10

seeds = st.integers(0, 2**64 - 1)


@st.composite
def any_labels(draw, min_size=1):
    """Classes of uneven sizes, named by integers with gaps, by strings or by floats."""
    spell = draw(st.sampled_from([lambda c: c, lambda c: c**9 - 7, "c{}".format, lambda c: c / 3]))
    sizes = draw(st.lists(st.integers(1, 40), min_size=1, max_size=14))
    sizes[0] += max(min_size - sum(sizes), 0)
    codes = np.random.default_rng(sizes).permutation(np.repeat(range(len(sizes)), sizes))
    return draw(st.sampled_from([list, np.array]))([spell(code) for code in codes.tolist()])


def table(labels, parts):
    """Each part's rows of each class, in sorted order of class."""
    labels = np.asarray(labels)
    classes = sorted(set(labels.tolist()))
    counters = [Counter(labels[rows].tolist()) for rows in parts]
    return np.array([[counter[label] for label in classes] for counter in counters])


def assert_disjoint(*parts):
    rows = np.concatenate(parts)
    assert rows.dtype == np.int64
    assert len(np.unique(rows)) == len(rows)


def assert_partition(parts, rows, count):
    assert len(parts) == count
    assert all(part.dtype == np.int64 for part in parts)
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(rows))
