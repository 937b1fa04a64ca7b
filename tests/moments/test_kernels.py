"""The compiled passes against exact arithmetic, for every way that columns can lie in memory."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from fitline.block import Block, Sparse
from fitline.extended import ALL_SLICES, SLICED_ROUNDOFF, Extended, extend
from fitline.moments import moments_of, summing

LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "every other column": lambda X: X.repeat(2, 1)[:, ::2],
    "every other row": lambda X: X.repeat(2, 0)[::2],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "columns backwards": lambda X: X[:, ::-1].copy()[:, ::-1],
    "rows 256 bytes apart": lambda X: np.pad(X, [(0, 0), (0, -X.shape[1] % 64)], constant_values=99)[:, : X.shape[1]],
}


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 9, 11, 12, 17, 26, 27, 40])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4"])
def test_every_layout_gives_the_exact_sums(width, dtype):
    rng = np.random.default_rng(width)
    X, y, keep = rng.integers(-50, 90, (555, width)), rng.integers(0, 9, 555), rng.random(555) < 0.9
    rows = np.column_stack([np.ones(555, int), X, y])
    for kept in (None, keep):
        used = rows if kept is None else rows[kept]
        blocks = (
            Block(size=555, predictors=[layout(X.astype(dtype))], responses=[y], keep=kept, compiled=True)
            for layout in LAYOUTS.values()
        )
        first, *others = map(moments_of, blocks)
        np.testing.assert_allclose(first.about(np.zeros(width + 2)).dense_products, used.T @ used, rtol=0, atol=1e-8)
        for other in others:
            np.testing.assert_array_equal(other.dense_products, first.dense_products)


def _fractions(values):
    values = extend(values)
    return np.array([Fraction(high) + Fraction(low) for high, low in zip(values.high.flat, values.low.flat)])


@pytest.mark.parametrize("size", [1, 700])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("exceeds_float64", [False, True])
def test_the_sliced_kernel_is_within_its_roundoff(size, weighted, exceeds_float64):
    rng = np.random.default_rng(1)
    x = rng.normal(size=size)
    columns = [x, 1e9 + x, 1e-40 * np.exp(9 * x), rng.choice([0.1, 0.7], size), np.zeros(size), x.astype("f4")]
    if exceeds_float64:
        columns += [extend(x) * x, 2**60 + rng.integers(0, 999, size)]
    weights = np.exp(5 * rng.normal(size=size)) if weighted else None
    block = Block(size=size, predictors=columns, weights=weights, compiled=True)
    assert summing._suits_sliced_kernel(block, ALL_SLICES)
    moments = moments_of(block, ALL_SLICES)

    shifted = [_fractions(each) - Fraction(shift) for each, shift in zip([np.ones(size), *columns], moments.shift)]
    exact = np.array([[sum(a * b * _fractions(block.row_weights())) for a in shifted] for b in shifted])
    errors = (_fractions(moments.dense_products) - exact.ravel()).astype(float).reshape(exact.shape)
    norms = np.sqrt(exact.diagonal().astype(float))
    assert (np.abs(errors) <= SLICED_ROUNDOFF[ALL_SLICES] * np.outer(norms, norms)).all()


@pytest.mark.parametrize("slices", [1, ALL_SLICES])
def test_the_sliced_kernel_gives_what_blas_does(slices):
    rng, size = np.random.default_rng(2), 60_000
    X = np.column_stack([rng.normal(3, 1, (size, 4)), rng.choice([0.1, 0.3], (size, 2))])
    keep = rng.random(size) < 0.9
    X[~keep] = np.nan
    block = Block(size=size, predictors=[X], keep=keep)
    by_blas = moments_of(block, ALL_SLICES)
    by_kernel = moments_of(replace(block, compiled=True), slices).about(by_blas.shift)
    difference = by_kernel.dense_products - by_blas.dense_products
    assert isinstance(difference, Extended)
    norms = np.sqrt(by_blas.gross_squares)
    assert (np.abs(difference.high) <= 2 * SLICED_ROUNDOFF[ALL_SLICES] * np.outer(norms, norms)).all()


@pytest.mark.parametrize("entries", ["one a row", "several"])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_columns_in_extended_precision_are_what_scipy_gives(entries, weighted):
    rng, size, width = np.random.default_rng(3), 20_000, 70
    if entries == "several":
        columns = Sparse.of(sparse.random_array((size, width), density=0.05, rng=rng, format="csr"))
        columns = columns._replace(values=extend(columns.values) / 3)
    else:
        columns = Sparse(np.arange(size + 1), rng.integers(1, width, size, np.int32), np.full(size, 0.1), width)
    block = Block(
        size=size,
        predictors=[rng.normal(3, 1, (size, 8)), rng.choice([0.1, 0.3], size)],
        sparse=columns,
        weights=rng.uniform(0.1, 9, size) if weighted else None,
    )
    by_scipy, slots = moments_of(block, ALL_SLICES), np.arange(10 + width)
    assert summing._suits_sliced_kernel(replace(block, compiled=True), 1)
    by_kernel = moments_of(replace(block, compiled=True), 1).about(by_scipy.shift)
    norms = np.sqrt(by_scipy.all_gross_squares())
    difference = (by_kernel.gram(slots) - by_scipy.gram(slots)).high
    assert (np.abs(difference) <= 2 * SLICED_ROUNDOFF[ALL_SLICES] * np.outer(norms, norms)).all()
