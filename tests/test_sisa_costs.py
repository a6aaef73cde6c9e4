import numpy as np
import pytest

from rowdeal.sisa import (
    Container,
    estimate,
    mean_probability,
    request_risk,
    simulate_requests,
    vote,
)

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(("requests", "saving"), [(8, 4.2), (18, 2.2), (39, 1.4)])
def test_rows_retrained_at_20_shards_and_50_slices(requests, saving):
    rows = 50_000
    box = Container.create("box", rows, shards=20, slices=50)
    trained_on = np.zeros((20, 50))
    shard_of, slice_of = np.empty((2, rows), int)
    for shard in range(20):
        for at in reversed(range(50)):
            seen = box.rows(shard, at)
            shard_of[seen], slice_of[seen], trained_on[shard, at] = shard, at, len(seen)

    rng, counts = np.random.default_rng(requests), []
    for _ in range(400):
        named, lost = rng.choice(rows, requests, replace=False), np.zeros((20, 50))
        for row in named:
            lost[shard_of[row], slice_of[row] :] += 1
        counts.append((trained_on - lost)[lost > 0].sum() * 2 / 51)
        assert box.forget(named, dry_run=True).cost == pytest.approx(counts[-1])
    assert rows / np.mean(counts) == pytest.approx(saving, rel=0.03)
    assert round(estimate(rows, 20, 50, requests).speedup, 1) == saving


def test_estimates_at_the_ends():
    assert estimate(1000, 10, 1).speedup == pytest.approx(10)
    assert estimate(10**9, 1, 1000).speedup == pytest.approx(1.5, rel=0.01)
    assert estimate(1000, 10, 5, requests=10**6).cost == pytest.approx(1000)
    assert estimate(1000, 10, 5, requests=0).speedup == np.inf


def test_an_estimate_with_risk_is_the_mean_of_the_plans():
    risk = request_risk(300, "exponential")
    box = Container.create("box", 300, 3, 4, risk=risk)
    costs = [box.forget(row, dry_run=True).cost for row in range(300)]
    # A plan leaves out the forgotten row itself, which counts at most 4 * 2 / 5.
    assert 0 < estimate(300, 3, 4, risk=risk).cost - risk @ costs < 1.6


@pytest.mark.parametrize(
    ("distribution", "parameter", "weight"),
    [
        ("uniform", None, lambda rows: rows * 0 + 1),
        ("exponential", None, lambda rows: 0.05 ** (rows / 8)),
        ("exponential", 1, lambda rows: np.exp(-rows)),
        ("pareto", None, lambda rows: (rows + 1) ** -2.16),
    ],
)
def test_simulated_requests_follow_their_risk(distribution, parameter, weight):
    expected = weight(np.arange(8)) / weight(np.arange(8)).sum()
    assert request_risk(8, distribution, parameter) == pytest.approx(expected)
    draws = [simulate_requests(8, 3, distribution, parameter, seed=seed) for seed in range(2000)]
    assert {len(set(draw)) for draw in draws} == {3}
    shares = np.bincount([draw[0] for draw in draws], minlength=8) / 2000
    assert shares == pytest.approx(expected, abs=0.035)


def test_simulated_requests_reach_every_block_and_ignore_the_deal():
    named = simulate_requests(3_000_000, 3000, "exponential")
    assert np.median(named) == pytest.approx(3_000_000 * np.log(0.525) / np.log(0.05), rel=0.1)
    assert named.max() > 2_500_000
    box = Container.create("box", 10_000, 4)
    assert len(box.forget(simulate_requests(10_000, 100)).restarts) == 4


@pytest.mark.parametrize("arguments", [(5, 6), (5, 1, "normal"), (5, 1, "pareto", 0), (0, 0)])
def test_a_bad_simulation_is_refused(arguments):
    with pytest.raises(ValueError, match=r"rows|distribution"):
        simulate_requests(*arguments)


@pytest.mark.parametrize("weights", [None, [3, 1, 0, 2, 2]])
def test_aggregation_equals_counting_by_hand(weights):
    scores = np.random.default_rng(0).random((5, 300, 4))
    votes = scores.argmax(axis=2)
    expected = [np.bincount(each, weights).argmax() for each in votes.T]
    assert vote(votes, weights).tolist() == vote(scores, weights).tolist() == expected
    assert mean_probability(scores, weights) == pytest.approx(np.average(scores, 0, weights))


def test_classes_may_be_words_and_bad_outputs_are_refused():
    assert vote([["dog", "b"], ["cat", "a"], ["dog", "c"]]).tolist() == ["dog", "a"]
    for join in (vote, mean_probability):
        with pytest.raises(ValueError, match="NaN"):
            join([[[np.nan, 1]]])
        with pytest.raises(ValueError, match="weight"):
            join([[[0, 1]]], [1, 1])
        with pytest.raises(ValueError, match="outputs must be"):
            join([1, 2])
