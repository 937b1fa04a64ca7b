"""From a block to its moments, by whichever of NumPy, the compiled kernels and sliced products suits it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..block import Block, Sparse
from ..extended import (
    ALL_SLICES,
    ROUNDOFF,
    SLICED_ROUNDOFF,
    Extended,
    Numbers,
    cut,
    exact_sum,
    extend,
    gram,
    rearranged,
    rounded,
    running_roundoff,
    sliced_product,
    square_root,
)
from ..jit import can_compile
from ..threads import merge_in_order
from ..threads.products import times_transpose
from .keyed import KeyedSums
from .moments import NO_PAIRS, Moments

if TYPE_CHECKING:
    from .kernels import CrossProducts

# The kernels add 64 products in a row before they compensate, and BLAS up to 256 before it starts a new sum.
_KERNEL_RUN, _BLAS_RUN = 64, 256
# The errors to allow for where no values repeat, so that roundings cancel.
_KERNEL_ROUNDOFF, _BLAS_ROUNDOFF = 4 * ROUNDOFF, 7 * ROUNDOFF
_WIDEST_KERNEL = 320  # beyond this a tile outgrows the cache, and BLAS wins
_WIDEST_SLICED_KERNEL = {1: 32, ALL_SLICES: 128}  # by the slices asked for, of which the kernel always takes all
_WIDEST_PAIRS = 1024  # the scatter kernel needs a square array when a row has several sparse entries
_MOST_COUNTED_ENTRIES = 4
_RUN_VALUES = 2**16  # a copy of this many values stays in the cache


def moments_of(block: Block, slices: int = 0) -> Moments:
    """The moments of the rows kept: in float64, or in extended precision from that many `slices`."""
    with np.errstate(all="ignore"):  # NaN and overflow show in the result, where the caller looks for them
        if not slices and _suits_counting(block):
            return _by_counting(block.kept())
        if not slices and _suits_kernels(block) and can_compile():
            return _by_kernels(block)
        block = block.kept()
        if slices and _suits_sliced_kernel(block, slices) and can_compile():
            return _by_sliced_kernel(block)
        if worth_expanding(block):
            return _by_blas(block, slices)
        if slices:
            return _by_sparse_products(block, slices)
        # SciPy's own sums are not compensated, so float64 is reached by way of one exact slice.
        return _by_sparse_products(block, slices=1).in_float64()._replace(roundoff=_KERNEL_ROUNDOFF)


def worth_expanding(block: Block) -> bool:
    """Whether the sparse columns are so few that a dense copy of a run of rows is the quickest way."""
    return block.sparse is None or block.sparse.width <= 48 or block.size * block.sparse.width <= 2**19


def _suits_counting(block: Block) -> bool:
    """Whether it is a long block of a few categories, in a job that would not repay loading Numba."""
    if block.compiled or block.sparse is None or block.size * block.sparse.width <= 2**18:
        return False
    lengths = np.diff(block.sparse.starts)
    return 0 < lengths.min() == lengths.max() <= _MOST_COUNTED_ENTRIES


def _by_counting(block: Block) -> Moments:
    """The dense products by BLAS, and those with a sparse column as sums by its index."""
    assert block.sparse
    moments, width = _by_blas(replace(block, sparse=None), slices=0), block.sparse.width
    entries = len(block.sparse.indices) // max(block.size, 1)
    indices = block.sparse.indices.reshape(block.size, entries).T.astype(np.int64)  # (entries, rows)
    values = rounded(block.sparse.values).reshape(block.size, entries).T
    weighted = values if block.weights is None else values * block.weights
    # Each run of rows has sums of its own, so that no sum is long.
    run_of_row = np.arange(block.size) // max(_BLAS_RUN, width)
    runs = int(run_of_row.max(initial=0)) + 1

    def sums_by(codes: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(codes, terms, count * runs).reshape(count, runs).sum(axis=1)

    mixed, pairs, longest = np.zeros((block.height, width)), NO_PAIRS, 0
    columns = block.stacked(less=moments.shift)
    for entry in range(entries):
        codes = indices[entry] * runs + run_of_row
        longest = max(longest, int(np.bincount(codes).max()))
        mixed += [sums_by(codes, column * weighted[entry], width) for column in columns]
        own = sums_by(codes, weighted[entry] * values[entry], width)
        pairs = pairs.merge(KeyedSums(np.flatnonzero(own) * (width + 1), own[own != 0]))
        for later in range(entry + 1, entries):
            keys, cells = np.unique(indices[entry] * width + indices[later], return_inverse=True)
            pairs = pairs.merge(KeyedSums(keys, np.bincount(cells, weighted[entry] * values[later])))
            if not (values[entry] * values[later] == 1).all() or block.weights is not None:  # counts are exact
                longest = max(longest, int(np.bincount(cells).max()))
    return moments._replace(
        dense_products=np.hstack([moments.dense_products, mixed]),
        sparse_products=pairs,
        roundoff=max(moments.roundoff, running_roundoff(longest)),
    )


def _suits_kernels(block: Block) -> bool:
    if not block.size:
        return False
    if block.sparse is None:
        return block.compiled and block.height <= _WIDEST_KERNEL
    if not block.compiled and worth_expanding(block):
        return False
    return block.sparse.width <= _WIDEST_PAIRS or _has_one_entry_a_row(block.sparse)


def _has_one_entry_a_row(sparse: Sparse) -> bool:
    """If so, two different sparse columns have no product."""
    return bool(np.diff(sparse.starts).max() <= 1)


def _by_kernels(block: Block) -> Moments:
    from .kernels import Tiles

    tiles = Tiles(block, _root_weights(block))
    moments = _from_kernel(tiles.cross_products())
    if not block.sparse:
        return moments
    diagonal_only = _has_one_entry_a_row(block.sparse)
    mixed, among_sparse = tiles.scatter(moments.shift, block.sparse, diagonal_only)
    occurring = np.flatnonzero(among_sparse)
    keys = occurring * (block.sparse.width + 1) if diagonal_only else occurring
    return moments._replace(
        dense_products=np.hstack([moments.dense_products, mixed]),
        sparse_products=KeyedSums(keys, among_sparse.ravel()[occurring]),
    )


def _from_kernel(found: CrossProducts) -> Moments:
    return Moments(
        shift=found.shift,
        dense_products=found.products,
        sparse_products=NO_PAIRS,
        gross_squares=found.products.diagonal(),
        roundoff=running_roundoff(_KERNEL_RUN) if _has_repeats(found.sample) else _KERNEL_ROUNDOFF,
    )


def can_screen(block: Block, shared: bool) -> bool:
    """Whether `moments_of_complete` takes it. One that is `shared` may be too long to convert to another type."""
    if block.sparse or not (_suits_kernels(block) and can_compile()):
        return False
    from .tile import TYPE_CODES

    return not shared or all(rounded(piece).dtype in TYPE_CODES for piece in block.pieces)


def moments_of_complete(block: Block, nulls: Sequence[int], shared: bool) -> tuple[Moments, list[int]]:
    """The float64 moments of the rows kept that lack no value; and by slot, how many others lack that column.

    Slot 0 has the count of all those others. `nulls` is `Gaps.nulls`, or empty if only NaN marks a missing value.
    If `shared`, the block is summed on all the threads.
    """
    from .kernels import Tiles

    places = np.array(nulls or [0] * block.height, np.int64)
    found = Tiles(block, _root_weights(block)).cross_products(places, shared)
    return _from_kernel(found), found.lacking.sum(axis=0).tolist()


def _suits_sliced_kernel(block: Block, slices: int) -> bool:
    if not (block.compiled and _suits_kernels(block)):
        return False
    return block.height <= _WIDEST_SLICED_KERNEL[ALL_SLICES if block.sparse else slices]


def _by_sliced_kernel(block: Block) -> Moments:
    from .sliced_products import ExtendedTiles

    sample = block.take(np.arange(0, block.size, block.size // 128 or 1))
    shift = _weighted_means(sample.stacked(), sample.weights)
    tiles = ExtendedTiles(block, shift, exceeds_float64=_exceeds_float64(replace(block, sparse=None)))
    products, pairs = tiles.cross_products(), NO_PAIRS
    if block.sparse:
        diagonal_only = _has_one_entry_a_row(block.sparse)
        mixed, occurring, pair_sums = tiles.scatter(block.sparse, diagonal_only)
        products = rearranged(lambda *parts: np.hstack(parts), products, mixed)
        pairs = KeyedSums(occurring * (block.sparse.width + 1) if diagonal_only else occurring, pair_sums)
    return Moments(
        shift=shift,
        dense_products=products,
        sparse_products=pairs,
        gross_squares=products.high.diagonal(),
        roundoff=SLICED_ROUNDOFF[ALL_SLICES],
    )


def _root_weights(block: Block) -> np.ndarray | None:
    """√w, with 0 for a row that is not kept; or None if all are 1."""
    if block.weights is None:
        return None if block.keep is None else block.keep.astype(float)
    roots = np.sqrt(block.weights, dtype=float)
    return roots if block.keep is None else np.where(block.keep, roots, 0.0)


def _by_blas(block: Block, slices: int) -> Moments:
    """Copy each run of rows into a dense matrix Z, with any sparse columns expanded, and multiply it by itself."""
    dense = block.height
    slots = dense + (block.sparse.width if block.sparse else 0)
    runs = block.runs(max(_RUN_VALUES // slots, 2048, min(3 * slots, 4096)))
    sample = block if len(runs) == 1 else block.take(np.arange(0, block.size, block.size // 128))
    sampled = sample.stacked(with_sparse=sample is block)
    shift = _weighted_means(sampled[:dense], sample.weights)
    roundoff = SLICED_ROUNDOFF[slices] if slices else _BLAS_ROUNDOFF
    is_short = block.size <= max(4 * slots, 4096)  # longer ones come from sources whose batches keep the threads busy

    def in_extended(run: Block) -> Extended:
        matrix = run.stacked(_exceeds_float64(run), with_sparse=True)
        return gram(_shifted_exactly(matrix, shift, run.weights), slices)

    def in_float64(run: Block) -> np.ndarray:
        nonlocal roundoff
        if run is sample:  # it is stacked already
            matrix = sampled
            matrix[:dense] -= shift[:, None]
        else:
            matrix = run.stacked(with_sparse=True, less=shift)
        if run.weights is not None:
            matrix *= np.sqrt(run.weights, dtype=float)
        if roundoff == _BLAS_ROUNDOFF and _has_repeats(matrix[1:dense, :: run.size // 32 or 1]):
            roundoff = max(roundoff, running_roundoff(min(block.size, _BLAS_RUN)))
        return times_transpose(matrix) if is_short else matrix @ matrix.T

    products: Numbers = merge_in_order(map(in_extended if slices else in_float64, runs), operator.add)
    pairs = NO_PAIRS
    if block.sparse:
        among_sparse = products[dense:, dense:]
        keys = np.flatnonzero(np.triu(rounded(among_sparse)))
        pairs = KeyedSums(keys, rearranged(np.ravel, among_sparse)[keys])
        products = products[:dense]
    return Moments(
        shift=shift,
        dense_products=products,
        sparse_products=pairs,
        gross_squares=rounded(products).diagonal(),
        roundoff=roundoff,
    )


def _by_sparse_products(block: Block, slices: int) -> Moments:
    """In extended precision, with SciPy multiplying the slices of the sparse columns."""
    runs = block.runs(max(2**20 // block.height, 4096))
    return merge_in_order((_sparse_run(run, slices) for run in runs), Moments.merge)


def _sparse_run(block: Block, slices: int) -> Moments:
    assert block.sparse
    sparse, matrix = block.sparse, block.stacked(precise=True)
    shift = _weighted_means(matrix.high, block.weights)
    dense = _shifted_exactly(matrix, shift, block.weights)
    dense_cut = cut(dense.T, np.linalg.norm(dense.high, axis=1), block.size, slices)

    values = extend(sparse.values)
    if block.weights is not None:
        values = values * square_root(extend(block.weights))[sparse.row_of_entry()]
    norms = np.sqrt(np.bincount(sparse.indices, values.high**2, sparse.width))
    value_slices, remainders = cut(values, norms[sparse.indices], block.size, slices)
    sparse_cut = list(map(sparse.matrix, value_slices)), list(map(sparse.matrix, remainders))

    mixed = sliced_product(sparse_cut, dense_cut, lambda left, right: (left.T @ right).T)
    products = rearranged(lambda *parts: np.hstack(parts), gram(dense, slices), mixed)

    keys = _occurring_pairs(sparse)
    pair_sums = extend(np.empty(0))
    if len(keys):
        places = np.divmod(keys, sparse.width)
        pair_sums = sliced_product(sparse_cut, sparse_cut, lambda left, right: (left.T @ right)[places])
    return Moments(
        shift=shift,
        dense_products=products,
        sparse_products=KeyedSums(keys, pair_sums),
        gross_squares=products.high.diagonal(),
        roundoff=SLICED_ROUNDOFF[slices],
    )


def _occurring_pairs(sparse: Sparse) -> np.ndarray:
    """The key of each pair of sparse columns that share a row."""
    pattern = sparse.matrix(np.ones(len(sparse.indices)))
    rows, columns = (pattern.T @ pattern).nonzero()
    return np.sort((rows.astype(np.int64) * sparse.width + columns)[rows <= columns])


def _weighted_means(stacked: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Of each dense slot, with 0 for the ones, which are never shifted."""
    sums = stacked @ (stacked[0] if weights is None else weights.astype(float))
    means = sums / (sums[0] or 1.0)
    means[0] = 0
    return means


def lacks_repeats(moments: Moments) -> bool:
    """Whether the rows of these float64 moments showed no repeated values, so that the roundings of sums cancel."""
    return bool(moments.roundoff <= max(_KERNEL_ROUNDOFF, _BLAS_ROUNDOFF))


def _has_repeats(sample: np.ndarray) -> bool:
    """Whether any slot of the sample has a value twice, whose roundings would lean one way. A 0 adds no rounding."""
    ordered = sample.copy()
    ordered.sort()
    same = ordered[:, 1:] == ordered[:, :-1]
    return bool(np.count_nonzero(same) and ordered[:, 1:][same].any())


def _exceeds_float64(block: Block) -> bool:
    """Whether any column has digits that float64 would lose: it is extended, a 64-bit integer or a long double."""
    pieces = [*block.pieces, block.sparse.values] if block.sparse else block.pieces
    return any(isinstance(piece, Extended) or (piece.itemsize >= 8 and piece.dtype != float) for piece in pieces)


def _shifted_exactly(stacked: Numbers, shift: np.ndarray, weights: np.ndarray | None) -> Extended:
    """(z − shift) √w, in extended precision."""
    step = np.zeros((len(stacked), 1))
    step[: len(shift), 0] = -shift
    shifted = stacked + step if isinstance(stacked, Extended) else exact_sum(stacked, step)
    return shifted if weights is None else shifted * square_root(extend(weights))
