"""Tables with a row for each level of some factors: sums into them, and rows less them.

A table's columns are a block's slots, with zeros after them up to `padded` width.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..block import Block
from ..extended import Extended, Numbers, rounded
from ..jit import aligned_zeros, can_compile

_LANES = 8
_SHORT_RUN = 4096


def padded(columns: int) -> int:
    return -(-columns // _LANES) * _LANES


class LevelSums:
    """For each factor and level, the weighted sum of the rows less a shift. Blocks are added in place."""

    def __init__(self, levels: Sequence[int], shift: np.ndarray, most_rows: int) -> None:
        """`most_rows` is the size of the largest block."""
        # A factor with few levels has them again for each run of a block's rows, so that no sum is long.
        lengths = [max(_SHORT_RUN, 256 * count) for count in levels]
        sizes = [count * -(-max(most_rows, 1) // length) for count, length in zip(levels, lengths)]
        self._shift, self._bounds = shift, np.cumsum([0, *sizes])
        self._runs = np.column_stack([self._bounds[:-1], levels, lengths])
        self._table = aligned_zeros(int(self._bounds[-1]), padded(len(shift)))

    def add(self, block: Block, codes: Sequence[np.ndarray]) -> None:
        """The codes of the rows that are not kept may be -1."""
        if block.compiled and block.size and can_compile():
            from .level_kernels import add_by_level

            weights = np.empty(0)
            if block.weights is not None or block.keep is not None:
                weights = np.where(True if block.keep is None else block.keep, block.row_weights(), 0.0)
            rows, levels = _tiles(block, codes)
            add_by_level(rows.dense, self._shift, levels.dense, weights, self._runs, self._table)
            return
        rows = np.arange(block.size) if block.keep is None else np.flatnonzero(block.keep)
        block = block.kept()
        columns = block.stacked(less=self._shift) * block.row_weights()
        for its_codes, (first, count, length), stop in zip(codes, self._runs, self._bounds[1:]):
            places = its_codes[rows] + rows // length * count
            for slot, column in enumerate(columns):
                self._table[first:stop, slot] += np.bincount(places, column, stop - first)

    def tables(self) -> list[np.ndarray]:
        return [each[0] if len(each) == 1 else each.sum(axis=0) for each in self._by_run()]

    def heaviest(self) -> float:
        """The greatest weight that went into one running sum."""
        return float(self._table[:, 0].max(initial=0))

    def _by_run(self) -> list[np.ndarray]:
        pieces = np.split(self._table, self._bounds[1:-1])
        return [piece.reshape(-1, max(count, 1), piece.shape[1]) for piece, count in zip(pieces, self._runs[:, 1])]


def less_levels(block: Block, shift: np.ndarray, codes: Sequence[np.ndarray], tables: Sequence[Numbers]) -> Numbers:
    """Each row less the shift and its levels' rows, as (rows, slots). It is in extended precision if any input is."""
    precise = any(isinstance(each, Extended) for each in (*tables, *block.pieces))
    if block.compiled and block.size and not precise and can_compile():
        from .level_kernels import subtract_levels

        width, (rows, levels) = tables[0].shape[1], _tiles(block, codes)
        out = np.empty((block.size, width))
        subtract_levels(rows.dense, shift, levels.dense, np.array([table.ctypes.data for table in tables]), width, out)
        return out[:, : len(shift)]
    with np.errstate(all="ignore"):  # a row that is not kept may hold anything
        values = block.stacked(precise).T - shift
        for its_codes, table in zip(codes, tables):
            values = values - table[its_codes, : len(shift)]
    return values


def _tiles(block: Block, codes: Sequence[np.ndarray]) -> tuple[Any, Any]:
    """Those of the block's columns, and of the codes."""
    from .kernels import Tiles

    return Tiles(block), Tiles(replace(block, predictors=list(map(rounded, codes)), responses=[]))
