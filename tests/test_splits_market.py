from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowdeal
from rowdeal.splits import ShortageError, by_class_weights, market, uploader, user
from tests.frequencies import assert_follows
from tests.partitions import CIFAR_TEST, CIFAR_TRAIN, any_labels, assert_disjoint, seeds, table

TRAIN_COUNTS = np.array([5000, 5000, 1250, 1250, 0, 0, 0, 0, 0, 0])
VALID_COUNTS = np.array([800, 800, 200, 200, 0, 0, 0, 0, 0, 0])
USER_COUNTS = np.array([900, 900, 300, 300, 300, 300, 0, 0, 0, 0])


def counts(labels, rows):
    assert_disjoint(rows)
    return table(labels, [rows])[0].tolist()


def test_class_c_gets_the_weight_at_order_c():
    labels = ["dog", "ant", "cat"] * 10
    rows, order = by_class_weights(labels, 6, [3, 2, 1], order=[1, 2, 0])
    assert counts(labels, rows) == [2, 1, 3]
    assert order.tolist() == [1, 2, 0]


@given(any_labels(), st.integers(0, 60), st.data(), seeds)
def test_counts_are_exact_and_no_row_repeats(labels, size, data, seed):
    labels, classes = np.tile(labels, 60), len(set(labels))
    weights = data.draw(st.lists(st.integers(0, 9), min_size=classes, max_size=classes).filter(any))
    rows, order = by_class_weights(labels, size, weights, seed=seed)
    assert len(rows) == size
    assert sorted(order) == list(range(classes))
    for count, position in zip(counts(labels, rows), order, strict=True):
        assert abs(count - Fraction(size * weights[position], sum(weights))) < 1


def test_orders_rows_and_their_places_are_uniform():
    labels = np.arange(12) % 3
    orders = np.array([by_class_weights(labels, 3, [2, 1, 0], seed=s).order for s in range(1500)])
    assert_follows(orders[:, :2] @ [3, 1], 1 - np.eye(3))
    firsts = [by_class_weights(labels, 3, [2, 1, 0], [0, 1, 2], s).rows[0] for s in range(1500)]
    assert_follows(firsts, np.array([2, 1, 0])[labels])


def test_a_small_class_is_an_error_with_both_numbers():
    with pytest.raises(ShortageError, match=r"class 'b' has 3 rows in labels, but its share is 4"):
        by_class_weights(["a"] * 9 + ["b"] * 3, 8, [1, 1])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((2, [1, 1, 1]), ValueError, "3 weights for 2 classes"),
        ((2, [1, -1]), ValueError, "not negative"),
        ((2, [1, np.nan]), ValueError, "finite"),
        ((2, [0, 0]), ValueError, "not all zero"),
        ((2, "11"), TypeError, "list of numbers"),
        ((-1, [1, 1]), ValueError, "size must be at least 0"),
        ((2.5, [1, 1]), TypeError, "size must be an integer"),
        ((10**30, [1, 1]), ValueError, "size must be"),
        ((2, [1, 1], [0, 0]), ValueError, "order must hold each number below 2 once"),
        ((2, [1, 1], [0, 1, 2]), ValueError, "order must hold"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        by_class_weights([0, 1, 0, 1], *arguments)


@pytest.mark.parametrize("seed", range(3))
def test_an_uploader_and_a_user_on_cifar(seed):
    train, valid, order = uploader(CIFAR_TRAIN, CIFAR_TEST, seed=seed)
    assert counts(CIFAR_TRAIN, train) == TRAIN_COUNTS[order].tolist()
    assert counts(CIFAR_TEST, valid) == VALID_COUNTS[order].tolist()
    rows, same = user(CIFAR_TEST, order=order, seed=seed)
    assert np.array_equal(same, order)
    assert counts(CIFAR_TEST, rows) == USER_COUNTS[order].tolist()


def test_an_uploader_of_one_set_of_labels_shares_no_row():
    labels = np.arange(1000) % 100
    train, valid, order = uploader(labels, train_size=20, valid_size=5, seed=0)
    assert_disjoint(train, valid)
    assert counts(labels, train) == np.pad([8, 8, 2, 2], (0, 96))[order].tolist()
    assert set(labels[valid]) <= set(labels[train])
    with pytest.raises(ShortageError, match="weights need 4 classes, but train_labels has 3"):
        uploader(labels % 3)


def test_classes_match_by_name_where_validation_lacks_one():
    train, valid = np.array(list("abc" * 9)), np.array(list("cb" * 9))
    sizes = {"train_size": 3, "valid_size": 3, "weights": [2, 1]}
    made = uploader(train, valid, order=[2, 1, 0], **sizes)
    assert sorted(train[made.train]) == sorted(valid[made.valid]) == ["b", "c", "c"]
    with pytest.raises(ShortageError, match="class 'a' has 0 rows in valid_labels"):
        uploader(train, valid, order=[0, 1, 2], **sizes)
    with pytest.raises(rowdeal.AlignmentError, match="valid_labels has class 'a'"):
        uploader(valid, train, **sizes)


def test_saved_rows_are_replayed():
    rows, order = user(CIFAR_TEST, seed=0)
    assert np.array_equal(user(CIFAR_TEST, rows=rows, order=order).order, order)
    replayed = user(CIFAR_TEST, rows=rows.tolist(), seed=1)
    assert np.array_equal(replayed.rows, rows)
    assert np.array_equal(USER_COUNTS[replayed.order], USER_COUNTS[order])
    with pytest.raises(rowdeal.AlignmentError, match="other labels"):
        user(CIFAR_TEST[::-1], rows=rows, order=order)
    with pytest.raises(ValueError, match="twice"):
        user(CIFAR_TEST, rows=[4, 4])
    with pytest.raises(IndexError, match="row 10000"):
        user(CIFAR_TEST, rows=[10_000])


def assert_members(made, uploaders, users):
    assert (len(made.uploaders), len(made.users)) == (uploaders, users)
    for train, valid, order in made.uploaders:
        assert counts(CIFAR_TRAIN, train) == TRAIN_COUNTS[order].tolist()
        assert counts(CIFAR_TEST, valid) == VALID_COUNTS[order].tolist()
    for rows, order in made.users:
        assert counts(CIFAR_TEST, rows) == USER_COUNTS[order].tolist()


def test_a_market_whose_members_overlap():
    made = market(CIFAR_TRAIN, CIFAR_TEST, uploaders=30, users=20, seed=0)
    assert_members(made, 30, 20)
    assert len({tuple(member.order) for member in made.uploaders + made.users}) == 50


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("uploaders", "users"), [(4, 0), (2, 1), (3, 0), (1, 2), (0, 2), (0, 0)])
def test_a_disjoint_market_even_of_every_training_row(uploaders, users, seed):
    made = market(
        CIFAR_TRAIN, CIFAR_TEST, uploaders=uploaders, users=users, disjoint=True, seed=seed
    )
    assert_members(made, uploaders, users)
    none = np.empty(0, np.int64)
    assert_disjoint(none, *(member.train for member in made.uploaders))
    assert_disjoint(none, *(m.valid for m in made.uploaders), *(m.rows for m in made.users))


def test_markets_that_cannot_be():
    with pytest.raises(ShortageError, match="has 5,000 rows in train_labels"):
        market(CIFAR_TRAIN, CIFAR_TEST, uploaders=5, users=0, disjoint=True)
    # Eight classes give 800 rows or more, which leaves two for the user's four shares of 300.
    with pytest.raises(ShortageError, match="has 1,000 rows in test_labels"):
        market(CIFAR_TRAIN, CIFAR_TEST, uploaders=3, users=1, disjoint=True)
    with pytest.raises(ValueError, match="tested on training rows"):
        market(CIFAR_TRAIN, CIFAR_TRAIN, uploaders=1, users=1)
