"""Tables with a row for each level of some factors: sums into them, and rows less them.

A table's columns are a block's slots, with zeros after them up to `padded` width.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..extended import Extended, Numbers
from ..jit import aligned_zeros, can_compile
from .keyed import KeyedSums

_LANES = 8
_SHORT_RUN = 4096


def padded(columns: int) -> int:
    return -(-columns // _LANES) * _LANES


class Levels(NamedTuple):
    """What to take from some rows. Both are by factor."""

    codes: Sequence[np.ndarray]  # each row's level, which may be -1 if it is not kept
    tables: Sequence[Numbers]

    @property
    def addresses(self) -> np.ndarray:
        return np.array([table.ctypes.data for table in self.tables], np.intp)


class LevelSums:
    """For each factor and level of one batch, the weighted sum of the rows less a shift. Runs are added in place."""

    def __init__(self, levels: Iterable[tuple[np.ndarray, np.ndarray]], shift: np.ndarray, most_rows: int) -> None:
        """For each factor, the keys to have a sum for and each row's place among them. No run exceeds `most_rows`."""
        self.keys, self.places = zip(*levels)
        # A factor with few levels has them again for each stretch of a run, so that no sum is long.
        counts, most_rows = list(map(len, self.keys)), max(min(most_rows, len(self.places[0])), 1)
        lengths = [max(_SHORT_RUN, 256 * count) for count in counts]
        sizes = [count * -(-most_rows // length) for count, length in zip(counts, lengths)]
        self._shift, self._bounds = shift, np.cumsum([0, *sizes])
        self._runs = np.column_stack([self._bounds[:-1], counts, lengths])
        self._table = aligned_zeros(int(self._bounds[-1]), padded(len(shift)))

    def add(self, block: Block, rows: slice | np.ndarray) -> None:
        """The block is those rows of the batch."""
        if _suits_kernels(block):
            from .level_kernels import CodedTiles, add_by_level

            tiles = CodedTiles(block, [places[rows] for places in self.places], width=0)
            add_by_level(tiles.coded, self._shift, _weights(block), self._runs, self._table)
        else:
            self._count(block, rows, self._shift)

    def add_scores(self, block: Block, rows: slice, levels: Levels, residual: np.ndarray) -> None:
        """As `add`, but each row first loses its levels, and is then multiplied by its product with `residual`."""
        if _suits_kernels(block):
            from .level_kernels import CodedTiles, add_scores

            width = self._table.shape[1]
            tiles = CodedTiles(block, [*(places[rows] for places in self.places), *levels.codes], width)
            residual = np.append(residual, np.zeros(width - len(residual)))
            add_scores(tiles.coded, self._shift, _weights(block), self._runs, self._table, levels.addresses, residual)
            return
        less = less_levels(block, self._shift, levels, precise=False)
        with np.errstate(all="ignore"):
            scores = less @ residual * block.row_weights()
        self._count(replace(block, predictors=[less[:, 1:]], responses=[], weights=scores), rows, shift=None)

    def keyed(self) -> list[KeyedSums]:
        """By factor. Some of the levels may have no rows."""
        found = []
        for keys, table in zip(self.keys, np.split(self._table, self._bounds[1:-1])):
            copies = table.reshape(-1, len(keys), table.shape[1])
            first = int(keys[0] < 0)  # past the code of a missing label
            found.append(KeyedSums(keys[first:], (copies[0] if len(copies) == 1 else copies.sum(axis=0))[first:]))
        return found

    def heaviest(self) -> float:
        """The greatest weight that went into one running sum."""
        return float(self._table[:, 0].max(initial=0))

    def _count(self, block: Block, rows: slice | np.ndarray, shift: np.ndarray | None) -> None:
        kept = np.arange(block.size) if block.keep is None else np.flatnonzero(block.keep)
        block = block.kept()
        columns = block.stacked(less=shift) * block.row_weights()
        for its_places, (first, count, length), stop in zip(self.places, self._runs, self._bounds[1:]):
            places = its_places[rows][kept] + kept // length * count
            for slot, column in enumerate(columns):
                self._table[first:stop, slot] += np.bincount(places, column, stop - first)


def less_levels(block: Block, shift: np.ndarray, levels: Levels, precise: bool) -> Numbers:
    """Each row less the shift and its levels' rows, as (rows, slots). An extended block stays so."""
    precise = precise or any(isinstance(piece, Extended) for piece in block.pieces)
    if levels.codes and not precise and _suits_kernels(block):
        from .level_kernels import CodedTiles, subtract_levels

        tiles, width = CodedTiles(block, levels.codes, width=0), levels.tables[0].shape[1]
        out = np.empty((block.size, width))
        subtract_levels(tiles.coded, shift, levels.addresses, width, out)
        return out[:, : len(shift)]
    with np.errstate(all="ignore"):  # a row that is not kept may hold anything
        values = block.stacked(precise).T - shift
        for its_codes, table in zip(*levels):
            values = values - table[its_codes, : len(shift)]
    return values


def _suits_kernels(block: Block) -> bool:
    return block.compiled and block.size > 0 and can_compile()


def _weights(block: Block) -> np.ndarray:
    """0 for a row that is not kept; or empty, if all are 1."""
    if block.keep is None:
        return np.empty(0) if block.weights is None else np.require(block.weights, float, ["C", "W"])
    return np.where(block.keep, block.row_weights(), 0.0)
