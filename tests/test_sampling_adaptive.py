import copy
import itertools
import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rowdeal.sampling import AdaptiveSampler
from tests.frequencies import assert_follows


def weighted(weights, seed=0, **options):
    sampler = AdaptiveSampler(len(weights), seed=seed, **options)
    sampler.set_weights(np.arange(len(weights)), weights)
    return sampler


@pytest.mark.parametrize("n", [3, 8, 9, 64, 65, 513, 5000])
def test_draws_follow_the_weights(n):
    rng = np.random.default_rng(n)
    weights = rng.exponential(size=n) ** 2 + 0.01
    weights[1::3] = 0
    sampler = weighted(weights)
    assert_follows(sampler.sample(200_000), weights)
    np.testing.assert_allclose(sampler.probabilities(), weights / math.fsum(weights), rtol=1e-14)


def test_draws_are_independent_within_and_between_calls():
    weights = np.arange(1.0, 11)
    sampler = weighted(weights)
    draws = np.array([sampler.sample(2) for _ in range(20_000)])
    assert_follows(10 * draws[:, 0] + draws[:, 1], np.outer(weights, weights))
    assert_follows(10 * draws[::2, 0] + draws[1::2, 0], np.outer(weights, weights))


def test_the_frequency_test_notices_a_small_bias():
    with pytest.raises(AssertionError):
        assert_follows(weighted([1, 1, 1, 1.05]).sample(200_000), np.ones(4))


@pytest.mark.parametrize("n", [1, 7, 300, 70_000])
def test_updates_apply_in_order_and_draws_follow_them(n):
    rng = np.random.default_rng(n)
    sampler = AdaptiveSampler(n, 0.7, 2.0, 3, seed=1)
    expected = np.full(n, 2.0)
    for size in [0, 1, 5, 40, 1000] * 4:
        rows, losses = rng.integers(n, size=size), rng.normal(4, 6, size)
        sampler.update(rows, losses)
        for row, loss in zip(rows, losses, strict=True):
            expected[row] = 0.3 * expected[row] + 0.7 * math.exp(loss / 3)
        np.testing.assert_allclose(sampler.probabilities(), expected / expected.sum(), rtol=1e-12)
    np.testing.assert_allclose(sampler.weights, expected, rtol=1e-12)
    if n > 1:
        assert_follows(sampler.sample(500_000), expected)


def test_updating_the_first_row_changes_it_alone():
    sampler = AdaptiveSampler(50_000)
    sampler.update([0], [2.3])
    weight = 0.1 + 0.9 * math.exp(0.023)
    assert sampler.probabilities([0, 1]) == pytest.approx(np.array([weight, 1]) / (49_999 + weight))


def test_priorities_and_importance_weights():
    rng = np.random.default_rng(0)
    sampler = AdaptiveSampler(700, rule="priority", alpha=0.7, epsilon=0.01, seed=0)
    sampler.set_weights([13], [0])
    expected = sampler.weights.copy()
    for _ in range(30):
        rows = sampler.sample(50)
        factors = (700 * expected[rows] / expected.sum()) ** -0.5
        largest = (700 * expected[expected > 0].min() / expected.sum()) ** -0.5
        np.testing.assert_allclose(sampler.importance(rows, beta=0.5), factors / largest)
        losses = rng.exponential(size=50)
        sampler.update(rows, losses)
        for row, loss in zip(rows, losses, strict=True):
            expected[row] = (loss + 0.01) ** 0.7
    assert_follows(sampler.sample(200_000), expected)
    with pytest.raises(ValueError, match="row 13 has weight 0"):
        sampler.importance([2, 13])


def test_without_replacement_each_draw_follows_the_rows_that_are_left():
    weights = np.array([5, 0, 1, 2, 8, 0.5])
    sampler = weighted(weights)
    exact = np.zeros((6, 6, 6))
    for a, b, c in itertools.permutations(range(6), 3):
        left = weights.sum() - np.cumsum([0, weights[a], weights[b]])
        exact[a, b, c] = np.prod(weights[[a, b, c]] / left)
    draws = np.array([sampler.sample(3, replace=False) for _ in range(40_000)])
    assert_follows(draws @ [36, 6, 1], exact)


def test_without_replacement_reaches_every_row_of_any_weight_and_keeps_the_weights():
    weights = np.append(2.0 ** np.arange(-1000, 1000), np.zeros(500))
    sampler = weighted(weights)
    assert sorted(sampler.sample(2000, replace=False)) == list(range(2000))
    assert np.array_equal(sampler.weights, weights)
    assert np.array_equal(sampler.probabilities(), weighted(weights).probabilities())
    with pytest.raises(ValueError, match="2,001 distinct rows from 2,000"):
        sampler.sample(2001, replace=False)


def test_huge_weights_leave_no_trace():
    sampler = AdaptiveSampler(1000, initial=1e-3, seed=0)
    sampler.set_weights(range(0, 1000, 2), 1e300)
    sampler.set_weights(range(0, 1000, 2), 0)
    assert_follows(sampler.sample(100_000), np.arange(1000) % 2)


def test_rows_past_2_to_the_24():
    n = 2**24 + 1000
    sampler = AdaptiveSampler(n, seed=0)
    assert sampler.probabilities([n - 1]) == 1 / n
    assert_follows(sampler.sample(100_000) % 16, np.ones(16))
    sampler.set_weights(range(2**24, n), np.arange(1000) * 100)
    cells = np.maximum(sampler.sample(200_000) - 2**24 + 1, 0)
    assert_follows(cells, np.append(2**24, np.arange(1000) * 100))


@pytest.mark.parametrize(
    ("rule", "method", "rows", "values", "error", "message"),
    [
        ("exponential", "update", [0, 1], [1, np.nan], ValueError, "row 1, nan, is not finite"),
        ("exponential", "update", [0, 1], [1, np.inf], ValueError, "row 1, inf, is not finite"),
        ("exponential", "update", [0, 1], [1, -np.inf], ValueError, "-inf, is not finite"),
        ("exponential", "update", np.array([0, -1]), [1, 1], IndexError, "row -1"),
        ("exponential", "update", np.array([10, 0]), [1, 1], IndexError, "row 10"),
        ("exponential", "update", [0, 1], [1, 1e6], ValueError, "overflows; raise loss_scaling"),
        ("exponential", "update", [0, 1], 0.5, ValueError, "each of 2, not 1"),
        ("exponential", "update", [0, 10], [1, 1], IndexError, "row 10"),
        ("exponential", "update", [0, -1], [1, 1], IndexError, "row -1"),
        ("exponential", "update", [0.5], [1], TypeError, "integer"),
        ("exponential", "update", [0], ["1"], TypeError, "real numbers"),
        ("priority", "update", [0, 3], [1, -1e-9], ValueError, "row 3, -1e-09, is negative"),
        ("priority", "update", [0, 3], [1, np.nan], ValueError, "not finite"),
        ("priority", "set_weights", [0, 1], [2, -1], ValueError, "row 1 must be from 0"),
        ("priority", "set_weights", [0, 1], [2, np.nan], ValueError, "not nan"),
        ("priority", "set_weights", [0, 1], [1e308, 1e308], ValueError, "not 1e\\+308"),
    ],
)
def test_a_refusal_changes_nothing(rule, method, rows, values, error, message):
    sampler = AdaptiveSampler(10, rule=rule)
    before = sampler.state_dict()
    with pytest.raises(error, match=message):
        getattr(sampler, method)(rows, values)
    assert sampler.state_dict() == before


@pytest.mark.parametrize(
    "options",
    [
        {"n": 0},
        {"n": 2**64},
        {"decay": 1.5},
        {"initial": -1},
        {"initial": 1e308},
        {"loss_scaling": 0},
        {"alpha": np.nan},
        {"rule": "other"},
        {"seed": -1},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must"):
        AdaptiveSampler(**{"n": 10} | options)


def test_more_rows_than_memory():
    with pytest.raises(MemoryError):
        AdaptiveSampler(2**62)


def test_nothing_to_draw():
    sampler = AdaptiveSampler(4, initial=0)
    assert sampler.sample(0).shape == (0,)
    with pytest.raises(ValueError, match="from 0 with a weight above 0"):
        sampler.sample(1)
    with pytest.raises(ValueError, match="no row has a weight"):
        sampler.probabilities()
    with pytest.raises(ValueError, match="read-only"):
        sampler.weights[0] = 1


def train(sampler, steps=20):
    history = []
    for step in range(steps):
        rows = sampler.sample(16, replace=step % 2 == 0)
        sampler.update(rows, rows % 7 * 50)
        history.append(rows.tolist())
    return history


def test_a_seed_fixes_the_draws_and_global_state_is_left_alone():
    before = random.getstate(), pickle.dumps(np.random.get_state())
    runs = [train(AdaptiveSampler(900, seed=seed)) for seed in (1, 1, 2, None, None)]
    assert runs[0] == runs[1]
    assert all(a != b for a, b in itertools.combinations(runs[1:], 2))
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))


def test_a_saved_copied_or_pickled_sampler_goes_on_exactly():
    sampler, restored = AdaptiveSampler(900), AdaptiveSampler(900)
    train(sampler)
    state, copies = sampler.state_dict(), [copy.deepcopy(sampler), pickle.dumps(sampler)]
    expected = train(sampler)
    restored.load_state_dict(state)
    for other in restored, copies[0], pickle.loads(copies[1]):
        assert train(other) == expected
        assert np.array_equal(other.probabilities(), sampler.probabilities())


def test_batches_are_drawn_when_asked_for():
    sampler = AdaptiveSampler(10, seed=0)
    assert [len(batch) for batch in sampler.batches(4)] == [4, 4, 4]
    batches = iter(sampler.batches(10, 2, replace=False))
    assert sorted(next(batches)) == list(range(10))
    sampler.set_weights([0], [0])
    with pytest.raises(ValueError, match="from 9"):
        next(batches)


def test_threads_may_draw_and_update_at_once():
    sampler = AdaptiveSampler(5000, seed=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, [sampler] * 4, [200] * 4))
    assert np.array_equal(sampler.probabilities(), weighted(sampler.weights).probabilities())
