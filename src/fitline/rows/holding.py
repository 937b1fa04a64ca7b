"""Bringing all the rows used into memory, as one matrix."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..block import Block, Layout
from ..extended import rounded
from ..limits import LARGEST_VALUE, SMALLEST_VALUE
from ..memory import require_memory
from ..solvers.columns import HeldRows
from ..sources import MemorySource
from ..threads.products import equal_slices, share_out
from .folds import Folds
from .observations import Observations
from .recipe import Chunk, Scan
from .summed import require_range
from .tally import Tally

_MOST_EXPANDED = 2**24  # values; sparse columns are made dense if they take no more


class _TooMany(Exception):
    """It ends a count early."""


def has_at_most(observations: Observations, rows: int) -> bool:
    """Whether no more than so many rows are used. They are counted only as far as there is a doubt."""
    source, counts = observations.source, []
    if isinstance(source, MemorySource) and source.whole.size <= rows:
        return True
    if isinstance(source, MemorySource) and source.whole.size > 10 * rows and not observations.selection.where:
        return False
    if observations.known_tally or source.renumbers or not source.paths:  # only a local file's pass is cut short
        return observations.tally.rows <= rows

    def count(chunk: Chunk) -> Tally:
        counts.append(chunk.tally.rows)
        if sum(counts) > 10 * rows:  # by a margin, since a pass that starts again counts some rows twice
            raise _TooMany
        return chunk.tally

    try:
        observations.record(observations.reduce(count, Tally.merge))
    except _TooMany:
        return False
    return observations.tally.rows <= rows


class _Piece(NamedTuple):
    block: Block
    folds: np.ndarray
    tally: Tally

    @classmethod
    def of(cls, folds: Folds | None, chunk: Chunk) -> list[_Piece]:
        codes = folds.of(chunk.batch) if folds else np.zeros(chunk.batch.size, np.int16)
        return [cls(chunk.block.kept(), codes if chunk.keep is None else codes[chunk.keep], chunk.tally)]


def held(observations: Observations, folds: Folds | None = None) -> HeldRows:
    """A column whose squares would overflow or vanish is refused."""
    layout, source = observations.layout, observations.source
    count = source.whole.size if isinstance(source, MemorySource) else observations.tally.rows
    require_memory(24.0 * count * layout.dense, f"Holding {count:,} rows of {layout.dense:,} columns", "Use fewer.")
    with np.errstate(all="ignore"):
        rows = None
        if isinstance(source, MemorySource) and observations.design.shows_faults and not source.whole.nulls:
            # A fault would show in the sums, so clean rows need no scan.
            pieces = _Piece.of(folds, observations.recipe.chunk(source.whole, scan=Scan.NOTHING))
            rows = _joined(pieces, layout) if pieces[0].tally.rows else None
        if rows is None or not rows.moments.finite:
            pieces = observations.numbered().reduce(partial(_Piece.of, folds), operator.add)
            rows = None
        observations.record(reduce(Tally.merge, (piece.tally for piece in pieces)))
        rows = rows or _joined(pieces, layout)
        # A constant column has no squares about its mean, and that is no fault.
        sizes = rows.moments.gross_squares + rows.moments.weight * rows.moments.shift**2
    sparse_sizes = rows.moments.squares()[layout.dense :]
    every_size = np.concatenate([sizes, sparse_sizes[sparse_sizes != 0]])
    if not SMALLEST_VALUE**2 < every_size.min() <= every_size.max() < LARGEST_VALUE**2:
        require_range(observations, rows.moments._replace(gross_squares=sizes))
    return rows


def _joined(pieces: list[_Piece], layout: Layout) -> HeldRows:
    blocks, slots = [piece.block for piece in pieces if piece.block.size], layout.columns[layout.intercept :]
    weights = np.concatenate([block.row_weights() for block in blocks]).astype(float)
    shares = weights / weights.sum() if layout.intercept else None
    targets, target_origins = _centred(_side_by_side([block.responses for block in blocks], blocks), shares)
    dense_slots, sparse_slots = slots[slots < layout.dense], slots[slots >= layout.dense]
    dense = _side_by_side([block.predictors for block in blocks], blocks)
    matrix, origins = _centred(dense if len(dense_slots) == dense.shape[1] else dense[:, dense_slots - 1], shares)
    if len(sparse_slots):
        from scipy.sparse import csr_array, hstack, vstack

        parts = [block.sparse.matrix() for block in blocks if block.sparse]
        sparse = parts[0] if len(parts) == 1 else vstack(parts, "csr")
        if not np.array_equal(sparse_slots, np.arange(layout.dense, layout.slots)):
            sparse = sparse[:, sparse_slots - layout.dense]
        if len(weights) * len(sparse_slots) <= _MOST_EXPANDED:
            sparse, sparse_origins = _centred(sparse.toarray(), shares)
            matrix = np.hstack([matrix, sparse])
        else:
            sparse, sparse_origins = _centred_where_full(sparse, shares)
            matrix = hstack([csr_array(matrix), sparse], "csr") if len(dense_slots) else sparse
        origins = np.concatenate([origins, sparse_origins])
        order = np.argsort(np.argsort(slots >= layout.dense, kind="stable"))  # back to that of the coefficients
        if (np.diff(order) < 0).any():
            matrix, origins = matrix[:, order], origins[order]
    return HeldRows(
        layout, matrix, origins, targets, target_origins, weights, np.concatenate([piece.folds for piece in pieces])
    )


def _side_by_side(pieces_by_block: list[list[Any]], blocks: list[Block]) -> np.ndarray:
    """(rows, columns). One matrix is not copied."""
    parts = []
    for pieces, block in zip(pieces_by_block, blocks):
        columns = [rounded(piece).T.reshape(-1, block.size) for piece in pieces]
        if len(columns) > 1 and any(map(_exceeds_float64, columns)):
            columns = [each.astype(np.longdouble) for each in columns]
        parts.append((columns[0] if len(columns) == 1 else np.vstack([np.empty((0, block.size)), *columns])).T)
    return parts[0] if len(parts) == 1 else np.vstack(parts)


def _exceeds_float64(values: np.ndarray) -> bool:
    """Whether they are integers with more digits than it holds."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return max(-int(values.min(initial=0)), int(values.max(initial=0))) > 2**53


def _centred(values: np.ndarray, shares: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """In float64, less the means with those shares if there are any; and what was taken off."""
    if shares is None:
        return np.ascontiguousarray(values, float), np.zeros(values.shape[1])
    means = (shares @ values).astype(float)
    if _exceeds_float64(values):
        values = values.astype(np.longdouble)
    centred = np.empty(values.shape)

    def subtract(rows: slice) -> None:
        np.subtract(values[rows], means, out=centred[rows], casting="same_kind")

    share_out(subtract, equal_slices(len(values), 2 * (values.size // 2**23 + 1)), multiplications=32 * values.size)
    return centred, means


def _centred_where_full(matrix: Any, shares: np.ndarray | None) -> tuple[Any, np.ndarray]:
    """Only a mostly filled column can have a mean that dwarfs its spread, and it has little sparsity to lose."""
    from scipy.sparse import csr_array

    rows, columns = matrix.shape
    origins = np.zeros(columns)
    if shares is None:
        return matrix, origins
    pattern = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    full = np.flatnonzero(shares @ pattern > 0.75)
    if not len(full):
        return matrix, origins
    origins[full] = (shares @ matrix)[full]
    entries = np.tile(origins[full], rows), np.tile(full, rows), np.arange(rows + 1) * len(full)
    return matrix - csr_array(entries, matrix.shape), origins
