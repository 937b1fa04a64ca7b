"""Double-double arithmetic, against rational arithmetic."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fitline.extended import (
    ALL_SLICES,
    SLICED_ROUNDOFF,
    Extended,
    exact_sum,
    extend,
    gram,
    like,
    power_of_two,
    rearranged,
    square_root,
)

# A few roundings of a 106-bit number.
TOLERANCE = Fraction(1, 2**103)

fractions = np.vectorize(Fraction, otypes=[object])


def exactly(values):
    if isinstance(values, Extended):
        return fractions(values.high) + fractions(values.low)
    return fractions(values)


def random_extended(shape, seed, decades=6):
    """Values of both signs and many sizes, whose low parts matter."""
    rng = np.random.default_rng(seed)
    high = rng.normal(size=shape) * 10 ** rng.uniform(-decades, decades, shape)
    return Extended(high, np.spacing(high) * rng.uniform(-0.24, 0.24, shape))


def assert_within(found, expected, allowed):
    assert isinstance(found, Extended)
    assert found.shape == np.shape(expected)
    assert np.all(abs(exactly(found) - expected) <= allowed)
    assert_array_equal(found.high + found.low, found.high)  # the high part is the value, rounded


def operands(kinds):
    left, right = random_extended(200, seed=0), random_extended(200, seed=1)
    return {
        "both": (left, right),
        "array on the right": (left, right.high),
        "array on the left": (left.high, right),
        "number on the right": (left, 0.1),
        "number on the left": (0.1, right),
    }[kinds]


KINDS = ["both", "array on the right", "array on the left", "number on the right", "number on the left"]


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("operation", [operator.add, operator.sub])
def test_sums_are_accurate_relative_to_their_operands(operation, kinds):
    left, right = operands(kinds)
    size = abs(exactly(left)) + abs(exactly(right))
    assert_within(operation(left, right), operation(exactly(left), exactly(right)), TOLERANCE * size)


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("operation", [operator.mul, operator.truediv])
def test_products_and_quotients_are_accurate_relative_to_themselves(operation, kinds):
    left, right = operands(kinds)
    expected = operation(exactly(left), exactly(right))
    assert_within(operation(left, right), expected, TOLERANCE * abs(expected))


@pytest.mark.parametrize("operation", [operator.neg, operator.abs])
def test_changes_of_sign_are_exact(operation):
    values = random_extended(200, seed=2)
    assert_within(operation(values), operation(exactly(values)), 0)


def test_cancellation_leaves_the_low_part():
    values = random_extended(200, seed=3)
    assert_within(values - values.high, exactly(values.low), 0)


def test_exact_sum_is_exact():
    left, right = random_extended(200, seed=4, decades=20).high, random_extended(200, seed=5, decades=20).high
    assert_within(exact_sum(left, right), exactly(left) + exactly(right), 0)


def test_moving_values_moves_both_parts():
    values = random_extended((3, 4), seed=6)
    expected = exactly(values)
    assert (len(values), values.ndim, values.shape) == (3, 2, (3, 4))
    assert float(values[1, 2]) == float(expected[1, 2])
    assert_within(values.T[1:], expected.T[1:], 0)
    stacked = rearranged(lambda *parts: np.vstack(parts), values, np.ones((1, 4)))
    assert_within(stacked, np.vstack([expected, [1] * 4]), 0)

    changed = values.copy()
    changed[0] = values[2]
    changed[1] = np.ones(4)
    assert_within(changed, np.vstack([expected[2], [1] * 4, expected[2]]), 0)
    assert_within(values, expected, 0)


def test_like_takes_the_precision_of_its_example():
    values = random_extended(5, seed=7)
    assert_array_equal(like(np.zeros(1), values), values.high)
    assert_within(like(values, values.high), exactly(values.high), 0)


@pytest.mark.parametrize("plain", [None, "left", "right"])
@pytest.mark.parametrize(
    ("left_shape", "right_shape"), [((4, 300), (300, 3)), ((4, 7), (7,)), ((7,), (7, 3)), ((7,), (7,))]
)
def test_matrix_products(left_shape, right_shape, plain):
    left, right = random_extended(left_shape, seed=8, decades=1), random_extended(right_shape, seed=9, decades=1)
    norms = np.multiply.outer(np.linalg.norm(left.high, axis=-1), np.linalg.norm(right.high, axis=0))
    if plain == "left":
        left = left.high
    if plain == "right":
        right = right.high
    assert_within(left @ right, exactly(left) @ exactly(right), SLICED_ROUNDOFF[ALL_SLICES] * norms)


def test_a_matrix_product_does_not_depend_on_units():
    """Columns in huge units meet coefficients in tiny ones, and the largest column meets only zeros."""
    units = 10.0 ** np.array([-40, 0, 40, 80])
    left = random_extended((5, 4), seed=10, decades=0) * units
    right = random_extended((4, 2), seed=11, decades=0) / units[:, None]
    right[3] = np.zeros(2)
    size = abs(exactly(left)) @ abs(exactly(right))
    assert_within(left @ right, exactly(left) @ exactly(right), 4 * TOLERANCE * size)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("length", [1, 50, 2000])
@pytest.mark.parametrize("slices", [1, ALL_SLICES])
def test_gram_is_within_its_stated_roundoff(slices, length, order):
    vectors = random_extended((4, length), seed=12, decades=1) * np.array([[1e-30], [1], [1], [1e30]])
    vectors[2] = vectors[2] + 1e4  # with one sign, its roundings do not cancel
    vectors = rearranged(lambda part: np.asarray(part, order=order), vectors)
    norms = np.linalg.norm(vectors.high, axis=1)
    expected = exactly(vectors) @ exactly(vectors).T
    assert_within(gram(vectors, slices), expected, SLICED_ROUNDOFF[slices] * np.outer(norms, norms))


def test_square_root():
    values = abs(random_extended(200, seed=13, decades=50))
    values[0] = 0.0
    roots = square_root(values)
    assert np.all(roots.high >= 0)
    assert np.all(abs(exactly(roots) ** 2 - exactly(values)) <= 2 * TOLERANCE * exactly(values))
    assert_array_equal(square_root(np.array([0.0, 2.25])), [0.0, 1.5])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_extend_keeps_every_bit_of_an_integer(dtype):
    limits = np.iinfo(dtype)
    drawn = np.random.default_rng(14).integers(limits.min, limits.max, 200, dtype=dtype)
    integers = [limits.min, limits.min + 1, 0, 1, 2**53 + 1, limits.max - 1, limits.max, *drawn.tolist()]
    assert_within(extend(np.array(integers, dtype)), np.array(integers, object), 0)


def test_extend_keeps_a_long_double():
    values = np.array([1, 2, 10], np.longdouble) / 3
    expected = np.array([Fraction(*value.as_integer_ratio()) for value in values])
    assert_within(extend(values), expected, TOLERANCE * expected)


def test_power_of_two():
    assert_array_equal(power_of_two(np.array([0, 0.3, 1, 3, 4, 1000])), [1, 0.5, 2, 4, 8, 1024])
