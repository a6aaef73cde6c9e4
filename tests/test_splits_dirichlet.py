import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rowdeal.splits import ShortageError, dirichlet
from tests.frequencies import assert_follows
from tests.partitions import CIFAR_TRAIN, any_labels, assert_partition, seeds, table


def top_shares(labels, parts):
    """The share of each client's largest class."""
    return np.array([np.bincount(labels[part]).max() / len(part) for part in parts])


@given(any_labels(), st.integers(1, 40), st.floats(1e-320, 1e300), st.data(), seeds)
def test_any_possible_least_size_is_met(labels, clients, alpha, data, seed):
    most = len(labels) // clients
    min_size = data.draw(st.just(most) | st.integers(0, most))
    parts = dirichlet(labels, clients, alpha, min_size=min_size, seed=seed)
    assert_partition(parts, len(labels), clients)
    assert min(map(len, parts)) >= min_size


@pytest.mark.parametrize("min_size", [10, 100, 500])
@pytest.mark.parametrize(("alpha", "least_median"), [(0.01, 0.7), (0.05, 0.6)])
@pytest.mark.parametrize("seed", range(3))
def test_topping_up_keeps_the_skew(alpha, least_median, min_size, seed):
    parts = dirichlet(CIFAR_TRAIN, 100, alpha, min_size=min_size, seed=seed)
    assert_partition(parts, 50_000, 100)
    assert min(map(len, parts)) >= min_size
    assert np.median(top_shares(CIFAR_TRAIN, parts)) > least_median


@pytest.mark.parametrize("min_size", [0, 500])
def test_a_large_alpha_makes_clients_alike(min_size):
    parts = dirichlet(CIFAR_TRAIN, 100, 1000, min_size=min_size, seed=0)
    assert top_shares(CIFAR_TRAIN, parts).max() < 0.13


@pytest.mark.parametrize("alphas", [[0.5] * 4, [0.4, 1, 3, 10]])
def test_a_clients_share_of_a_class_follows_the_beta_distribution(alphas):
    labels = np.arange(2_000_000) % 400
    parts = dirichlet(labels, 4, alphas, min_size=0, seed=0)
    for alpha, part in zip(alphas, parts, strict=True):
        shares = np.bincount(labels[part], minlength=400) / 5000
        assert stats.kstest(shares, stats.beta(alpha, sum(alphas) - alpha).cdf).pvalue > 1e-3


def test_rows_and_their_places_are_uniform():
    labels = np.array([0, 0, 0, 1, 1, 1])
    firsts = [dirichlet(labels, 2, 1, min_size=2, seed=seed)[0][0] for seed in range(1200)]
    assert_follows(firsts, np.ones(6))


@pytest.mark.parametrize(("classes", "clients"), [(70_000, 3), (3, 70_000), (700, 700), (1, 50)])
def test_many_classes_or_clients(classes, clients):
    labels = np.arange(140_000) % classes
    parts = dirichlet(labels, clients, 0.01, min_size=140_000 // clients, seed=0)
    assert_partition(parts, 140_000, clients)
    assert min(map(len, parts)) == 140_000 // clients


def test_a_tiny_alpha_gives_each_class_to_one_client():
    holds = table(CIFAR_TRAIN, dirichlet(CIFAR_TRAIN, 50, 1e-12, min_size=0, seed=0)) > 0
    assert (holds.sum(axis=0) == 1).all()
    assert holds.any(axis=1).sum() > 5


def test_no_rows():
    assert_partition(dirichlet([], 3, 1, min_size=0), 0, 3)


@pytest.mark.parametrize(
    ("clients", "alpha", "error", "message"),
    [
        (11, 1, ShortageError, "11 clients of at least 10 rows take 110, but there are 100"),
        (2, 0, ValueError, "above 0"),
        (2, np.inf, ValueError, "finite"),
        (2, [1, 1, 1], ValueError, "2 clients"),
        (2, "1", TypeError, "must be a number"),
    ],
)
def test_bad_arguments(clients, alpha, error, message):
    with pytest.raises(error, match=message):
        dirichlet(np.arange(100) % 2, clients, alpha)
