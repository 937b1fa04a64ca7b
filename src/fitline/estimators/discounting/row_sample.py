"""A sample of the rows, in which to search for a line that outliers do not pull."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...block import Block
from ...estimate import Estimate
from ...extended import rounded
from ...solvers.s_search import Candidates, HeldRows, search
from ..sampling import Drawn, chances
from .reweighting import ROUNDING, Line

_WIDEST_DENSE = 100  # with more levels than this the matrix is kept sparse


class RowSample:
    """The rows drawn, in columns that are orthonormal but for outliers. `estimate` is the least-squares fit."""

    def __init__(self, estimate: Estimate, parts: Sequence[Drawn], size: int) -> None:
        layout, selection = estimate.design.layout, estimate.selection
        self._estimate, self.is_whole = estimate, estimate.tally.rows <= size
        blocks = [part.block for part in parts]
        self._shares = np.concatenate([part.shares for part in parts])
        self._lots = np.concatenate([part.lots for part in parts])
        weights = np.concatenate([block.row_weights() for block in blocks])
        self._frequencies = weights if selection.has_frequencies else np.ones(len(weights))
        roots = np.sqrt(weights / self._frequencies)

        dense = np.hstack([block.stacked() for block in blocks])
        response = np.abs(dense[layout.target] * roots)
        self.smallest = float(response[response > 0].min()) if response.any() else 1.0
        counts = self._counts(None if self.is_whole else size)
        quantiles = _quantiles(dense, counts, np.linspace(0, 1, 101))
        outlyingness = _outlyingness(dense[1 : layout.target], quantiles[1 : layout.target])
        self._shift = quantiles[:, 50].copy() if layout.intercept else np.zeros(layout.dense)
        self._shift[0] = 0
        dense = (dense - self._shift[:, None]) * roots
        self.spread = float(_typical_sizes(dense[[layout.target]], counts)[0])

        # The intercept and the levels come first, and orthogonalising keeps them apart from the numbers.
        positions = np.flatnonzero(~estimate.solution.aliased)
        slots = layout.columns[positions]
        is_level = (slots == 0) | (slots >= layout.dense)
        self._positions = np.concatenate([positions[is_level], positions[~is_level]])
        slots, levels = layout.columns[self._positions], int(is_level.sum())
        self._first_mixed = levels if levels > _WIDEST_DENSE else 0
        if layout.sparse and not self._first_mixed:
            dense = np.vstack(
                [dense, np.hstack([each.stacked(with_sparse=True)[layout.dense :] for each in blocks]) * roots]
            )
        mixed = dense[slots[self._first_mixed :]]
        self._mixing = _orthonormalising(mixed, counts)
        matrix: Any = (self._mixing.T @ mixed).T
        if self._first_mixed:
            matrix = _beside_levels(blocks, roots, slots[:levels], layout.dense, matrix)
        self.rows = HeldRows(
            matrix=matrix,
            response=dense[layout.target],
            counts=counts,
            outlyingness=outlyingness,
            levels=levels,
            target=(1 - estimate.rank / (estimate.tally.n if self.is_whole else len(counts))) / 2,
            least_scale=ROUNDING * (abs(self._shift[layout.target]) * float(np.median(roots)) + self.spread),
        )

    def search(self, *, screened: int, subsets: int, seed: int) -> Candidates:
        """The early rounds take about `screened` of the rows."""
        rows = screen = self.rows
        if len(rows.counts) > screened:
            taken = np.flatnonzero(self._lots < screened)
            screen = rows._replace(
                matrix=np.asfortranarray(rows.matrix[taken]) if not self._first_mixed else rows.matrix[taken],
                response=rows.response[taken],
                counts=self._counts(screened)[taken],
                outlyingness=rows.outlyingness[taken],
                target=(1 - self._estimate.rank / len(taken)) / 2,
            )
        return search(rows, screen, subsets, seed)

    def line(self, coefficients: np.ndarray) -> Line:
        """From coefficients of the sample's own columns."""
        centred, first = np.zeros(len(self._estimate.solution.estimates)), self._first_mixed
        centred[self._positions] = np.concatenate([coefficients[:first], self._mixing @ coefficients[first:]])
        return Line(self._estimate.design.layout, self._shift, centred)

    def _counts(self, size: int | None) -> np.ndarray:
        return self._frequencies if size is None else self._frequencies / chances(self._shares, size)


def _orthonormalising(columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An upper triangular matrix that does so for these columns, once their long rows are cut to a typical length."""
    if not len(columns):
        return np.empty((0, 0))
    sizes = _typical_sizes(columns, counts)
    scaled = columns / sizes[:, None]
    lengths = np.linalg.norm(scaled, axis=0)
    typical = _typical_sizes(lengths[None], counts)
    scaled *= typical / np.maximum(lengths, typical) / np.sqrt(len(lengths))
    triangle = np.linalg.qr(np.hstack([scaled, 1e-14 * np.eye(len(columns))]).T, mode="r")
    return np.linalg.inv(triangle) / sizes[:, None]


def _beside_levels(blocks: list[Block], roots: np.ndarray, slots: np.ndarray, dense: int, numeric: np.ndarray) -> Any:
    from scipy import sparse

    levels = sparse.vstack([block.sparse.matrix(rounded(block.sparse.values)) for block in blocks if block.sparse])
    with_ones = sparse.hstack([sparse.csr_array(np.ones((len(roots), 1))), levels], format="csr")
    chosen = with_ones[:, np.where(slots == 0, 0, slots - dense + 1)] * roots[:, None]
    return sparse.hstack([chosen, sparse.csr_array(numeric)], format="csr")


def _outlyingness(columns: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Each row's greatest distance from the shortest half of a column, which a cluster of outliers does not widen."""
    half = quantiles.shape[1] // 2
    widths = quantiles[:, half:] - quantiles[:, : half + 1]
    shortest = np.arange(len(columns)), widths.argmin(axis=1)
    middles, widths = quantiles[shortest] + widths[shortest] / 2, widths[shortest]
    varying = widths > 0
    return (np.abs(columns[varying] - middles[varying, None]) / widths[varying, None]).max(axis=0, initial=0)


def _quantiles(columns: np.ndarray, counts: np.ndarray, shares: Any) -> np.ndarray:
    """(columns, shares), with the lower of two values that would do. `counts` may differ by column."""
    found = []
    for column, own_counts in zip(columns, np.broadcast_to(counts, columns.shape)):
        order = column.argsort()
        up_to = own_counts[order].cumsum()
        found.append(column[order[up_to.searchsorted(up_to[-1] * shares)]])
    return np.array(found)


def _typical_sizes(columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median size of each one's values that are not 0, or 1 if all are."""
    sizes = _quantiles(np.abs(columns), counts * (columns != 0), 0.5)
    return np.where(sizes > 0, sizes, 1.0)
