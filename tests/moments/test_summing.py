"""Moments merged from parts equal those of the rows together."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from helpers import close
from scipy import sparse

from fitline.block import Block, Sparse
from fitline.extended import rounded
from fitline.moments import Moments, moments_of, summing


@pytest.mark.parametrize("width", [0, 5, 300, 1100])
@pytest.mark.parametrize(("slices", "compiled"), [(0, False), (0, True), (1, False), (3, False)])
def test_merging_is_folding_the_rows_together(width, slices, compiled):
    rng = np.random.default_rng(6)
    X = rng.normal(5, 1, (3000, 2))
    y = rng.normal(size=3000)
    weights = rng.uniform(0, 2, 3000)
    extra = sparse.random_array((3000, max(width, 1)), density=0.02, rng=rng, format="csr")[:, :width]
    block = Block(
        size=3000,
        predictors=[X],
        responses=[y],
        sparse=Sparse.of(extra) if width else None,
        weights=weights,
        keep=rng.random(3000) < 0.9,
        compiled=compiled,
    )
    parts = [moments_of(block.take(slice(*bounds)), slices) for bounds in ((0, 1), (1, 1), (1, 700), (700, 3000))]
    rows = np.column_stack([np.ones(3000), X, y, extra.toarray()])
    for moments in (moments_of(block, slices), reduce(Moments.merge, parts)):
        gram = rounded(moments.about(np.zeros(4)).gram(np.arange(4 + width)))
        close(gram, rows.T * (weights * block.keep) @ rows, 1e-12, 1e-11)


@pytest.mark.parametrize("levels", [[60], [3, 400], [30, 30, 5]])
@pytest.mark.parametrize("weighted", [False, True])
def test_counting_categories_gives_what_the_kernels_do(levels, weighted):
    rng, size = np.random.default_rng(7), 9000
    indices = np.column_stack([rng.integers(0, count, size) for count in levels]) + np.cumsum([0, *levels[:-1]])
    values = rng.normal(size=indices.size) if weighted else np.ones(indices.size)
    block = Block(
        size=size,
        predictors=[rng.normal(5, 1, (size, 2))],
        sparse=Sparse(np.arange(size + 1) * len(levels), indices.ravel().astype(np.int32), values, sum(levels)),
        weights=rng.uniform(0, 2, size) if weighted else None,
        keep=rng.random(size) < 0.9,
    )
    assert summing._suits_counting(block)
    counted, compiled = (moments_of(each).about(np.zeros(3)) for each in (block, replace(block, compiled=True)))
    slots = np.arange(3 + sum(levels))
    close(counted.gram(slots), compiled.gram(slots), 1e-12, 1e-11)
