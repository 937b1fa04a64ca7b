"""From a block to its moments, by whichever of NumPy, the kernels and sliced products suits it."""

from typing import Any

import numpy as np

from ..block import Block, Sparse
from ..extended import (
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
from ..threads import merge_in_order
from .keyed import KeyedSums
from .moments import NO_PAIRS, Moments

# The kernels add 64 products in a row before they compensate, and BLAS up to 256 before it starts a new sum.
_KERNEL_RUN, _BLAS_RUN = 64, 256
# The errors to allow for where no values repeat, so that roundings cancel.
_KERNEL_ROUNDOFF, _BLAS_ROUNDOFF = 4 * ROUNDOFF, 7 * ROUNDOFF
_WIDEST_KERNEL = 320  # beyond this a tile outgrows the cache, and BLAS wins
_WIDEST_PAIRS = 1024  # the scatter kernel needs a square array when a row has several sparse entries
_RUN_VALUES = 2**16


def worth_expanding(block: Block) -> bool:
    """Whether the sparse columns are so few that a dense copy of a run of rows is the quickest way."""
    return block.sparse is None or block.sparse.width <= 48 or block.size * block.sparse.width <= 2**19


def moments_of(block: Block, slices: int = 0) -> Moments:
    """The moments of the rows kept: in float64, or in extended precision from that many `slices`."""
    height, sparse = block.height, block.sparse
    with np.errstate(all="ignore"):  # NaN and overflow show in the result, where the caller looks for them
        kernel = block.compiled and height <= _WIDEST_KERNEL if sparse is None else block.compiled
        if not slices and block.size and (kernel or not worth_expanding(block)):
            single = sparse is not None and np.diff(sparse.starts).max() <= 1
            if sparse is None or single or sparse.width <= _WIDEST_PAIRS:
                return _fold_compiled(block, bool(single))
        block = block.kept()
        if not worth_expanding(block):
            runs = block.runs(max(2**20 // height, 4096))
            moments = merge_in_order((_fold_sparse(run, slices or 1) for run in runs), Moments.merge)
            if slices:
                return moments
            tail = KeyedSums(moments.tail.keys, rounded(moments.tail.sums))
            return moments._replace(head=rounded(moments.head), tail=tail, roundoff=_KERNEL_ROUNDOFF)
        return _fold_dense(block, slices)


def _fold_compiled(block: Block, single: bool) -> Moments:
    from .kernels import Tiles

    roots = None if block.weights is None else np.sqrt(block.weights, dtype=float)
    if block.keep is not None:
        roots = block.keep.astype(float) if roots is None else np.where(block.keep, roots, 0.0)
    tiles = Tiles(block, roots)
    shift, head, sample = tiles.fold()
    roundoff = running_roundoff(_KERNEL_RUN) if _repeats(sample) else _KERNEL_ROUNDOFF
    tail = NO_PAIRS
    if block.sparse:
        mixed, pairs = tiles.scatter(shift, block.sparse, single)
        head, keys = np.hstack([head, mixed]), np.flatnonzero(pairs)
        tail = KeyedSums(keys * (block.sparse.width + 1) if single else keys, pairs.ravel()[keys])
    return Moments(shift, head, tail, head.diagonal(), roundoff)


def _fold_dense(block: Block, slices: int) -> Moments:
    height = block.height
    slots = height + (block.sparse.width if block.sparse else 0)
    runs = block.runs(max(_RUN_VALUES // slots, 2048, min(3 * slots, 4096)))
    shift = _shift(block.take(np.arange(0, block.size, block.size // 128))) if len(runs) > 1 else None
    roundoff = SLICED_ROUNDOFF[slices] if slices else _BLAS_ROUNDOFF

    def products(run: Block) -> Numbers:
        nonlocal shift, roundoff
        less = None if slices else shift
        matrix = run.stacked(slices > 0 and _needs_low_part(run), with_sparse=True, less=less)
        if shift is None:
            shift = _shift(run, rounded(matrix)[:height])
        if slices:
            return gram(_shifted_exactly(matrix, shift, run.weights), slices)
        if less is None:
            matrix[:height] -= shift[:, None]
        if run.weights is not None:
            matrix *= np.sqrt(run.weights, dtype=float)
        if roundoff == _BLAS_ROUNDOFF and _repeats(matrix[1:height, :: run.size // 32 or 1]):
            roundoff = max(roundoff, running_roundoff(min(block.size, _BLAS_RUN)))
        return matrix @ matrix.T

    full = products(block) if len(runs) == 1 else merge_in_order(map(products, runs), lambda a, b: a + b)
    assert shift is not None
    tail = NO_PAIRS
    if block.sparse:
        keys = np.flatnonzero(np.triu(rounded(full)[height:, height:]))
        tail = KeyedSums(keys, rearranged(lambda part: part[height:, height:].ravel()[keys], full))
        full = full[:height]
    return Moments(
        shift,
        full,
        tail,
        rounded(full).diagonal(),
        roundoff,
    )


def _fold_sparse(block: Block, slices: int) -> Moments:
    assert block.sparse
    sparse, matrix = block.sparse, block.stacked(precise=True)
    shift = _shift(block, matrix.high)
    dense, values = _shifted_exactly(matrix, shift, block.weights), extend(sparse.values)
    if block.weights is not None:
        values = values * square_root(extend(block.weights))[sparse.row_of_entry()]
    norms = np.sqrt(np.bincount(sparse.indices, values.high**2, sparse.width))
    cuts: Any = [list(map(sparse.matrix, side)) for side in cut(values, norms[sparse.indices], block.size, slices)]
    dense_cuts = cut(dense.T, np.linalg.norm(dense.high, axis=1), block.size, slices)
    mixed = sliced_product(cuts, dense_cuts, lambda a, b: (a.T @ b).T)
    head = rearranged(lambda *parts: np.hstack(parts), gram(dense, slices), mixed)
    return Moments(shift, head, _pairs(sparse, cuts), head.high.diagonal(), SLICED_ROUNDOFF[slices])


def _pairs(sparse: Sparse, cuts: Any) -> KeyedSums:
    pattern = sparse.matrix(np.ones(len(sparse.indices)))
    rows, columns = (pattern.T @ pattern).nonzero()
    keys = np.sort((rows.astype(np.int64) * sparse.width + columns)[rows <= columns])
    if not len(keys):
        return KeyedSums(keys, extend(np.empty(0)))
    return KeyedSums(keys, sliced_product(cuts, cuts, lambda a, b: (a.T @ b)[np.divmod(keys, sparse.width)]))


def _shift(block: Block, matrix: np.ndarray | None = None) -> np.ndarray:
    """The weighted means of the dense slots."""
    matrix = block.stacked() if matrix is None else matrix
    sums = matrix @ (matrix[0] if block.weights is None else block.weights.astype(float))
    shift = sums / (sums[0] or 1.0)
    shift[0] = 0
    return shift


def _repeats(sample: np.ndarray) -> bool:
    """Whether any row of the sample has a value twice. A 0 does not count: it adds no rounding."""
    ordered = sample.copy()
    ordered.sort()
    same = ordered[:, 1:] == ordered[:, :-1]
    return bool(np.count_nonzero(same) and ordered[:, 1:][same].any())


def _needs_low_part(block: Block) -> bool:
    pieces = [*block.pieces, *([block.sparse.values] if block.sparse else [])]
    return any(isinstance(piece, Extended) or (piece.itemsize >= 8 and piece.dtype != float) for piece in pieces)


def _shifted_exactly(matrix: Numbers, shift: np.ndarray, weights: np.ndarray | None) -> Extended:
    step = np.zeros((len(matrix), 1))
    step[: len(shift), 0] = -shift
    shifted = matrix + step if isinstance(matrix, Extended) else exact_sum(matrix, step)
    return shifted if weights is None else shifted * square_root(extend(weights))
