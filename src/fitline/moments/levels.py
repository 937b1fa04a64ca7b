"""Tables with a row for each level of some factors: sums into them, and rows less them.

A table's columns are a block's slots, with zeros after them up to `padded` width.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..extended import Extended, Numbers
from ..jit import aligned_zeros, can_compile
from .keyed import KeyedSums

_LANES = 8
_SHORT_RUN = 1024
_NOTHING = np.empty(0)


def padded(columns: int) -> int:
    return -(-columns // _LANES) * _LANES


class Levels(NamedTuple):
    """What to take from some rows. Both are by factor."""

    codes: Sequence[np.ndarray]  # each row's level, which may be -1 if it is not kept
    tables: Sequence[Numbers]

    @property
    def addresses(self) -> np.ndarray:
        return np.array([table.ctypes.data for table in self.tables], np.intp)


NO_LEVELS = Levels([], [])


class LevelSums:
    """For each factor and level of one batch, the weighted sum of the rows less a shift. Runs are added in place."""

    def __init__(self, levels: Iterable[tuple[np.ndarray, np.ndarray]], shift: np.ndarray, most_rows: int) -> None:
        """For each factor, the keys to have a sum for and each row's place among them. No run exceeds `most_rows`."""
        self.keys, self.places = zip(*levels)
        # A factor with few levels has them again for each stretch of a run, so that no sum is long.
        counts, most_rows = list(map(len, self.keys)), max(min(most_rows, len(self.places[0])), 1)
        lengths = [max(_SHORT_RUN, 64 * count) for count in counts]
        sizes = [count * -(-most_rows // length) for count, length in zip(counts, lengths)]
        self._shift, self._bounds = shift, np.cumsum([0, *sizes])
        self._runs = np.column_stack([self._bounds[:-1], counts, lengths])
        self._table = aligned_zeros(int(self._bounds[-1]), padded(len(shift)))

    def add(
        self, block: Block, rows: slice | np.ndarray, less: Levels = NO_LEVELS, residual: np.ndarray = _NOTHING
    ) -> None:
        """The block is those rows of the batch.

        For sums of scores, each row first loses its levels, and is then multiplied by its product with `residual`.
        """
        codes, width = [places[rows] for places in self.places], self._table.shape[1]
        if _suits_kernels(block):
            from .level_kernels import CodedTiles, add_by_level

            tiles, runs = CodedTiles(block, [*codes, *less.codes], width), self._runs.copy()
            runs[:, 0] = self._table.ctypes.data + self._table.strides[0] * runs[:, 0]
            residual = np.append(residual, np.zeros(-len(residual) % width))
            add_by_level(tiles.coded, self._shift, _weights(block), runs, self._table, less.addresses, residual)
            return
        kept = np.arange(block.size) if block.keep is None else np.flatnonzero(block.keep)
        block = block.kept()
        columns = block.stacked(less=self._shift)
        for its_codes, table in zip(*less):
            columns -= table[its_codes[kept], : len(columns)].T
        columns *= block.row_weights() * (residual @ columns if len(residual) else 1.0)
        for its_codes, (first, count, length), stop in zip(codes, self._runs, self._bounds[1:]):
            places = its_codes[kept] + kept // length * count
            for slot, column in enumerate(columns):
                self._table[first:stop, slot] += np.bincount(places, column, stop - first)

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


def less_levels(block: Block, shift: np.ndarray, levels: Levels, precise: bool) -> Numbers:
    """Each row less the shift and its levels' rows, as (rows, slots). An extended block stays so."""
    precise = precise or any(isinstance(piece, Extended) for piece in block.pieces)
    if levels.codes and not precise and _suits_kernels(block):
        from .level_kernels import CodedTiles, subtract_levels

        width = levels.tables[0].shape[1]
        tiles, out = CodedTiles(block, levels.codes, width), np.empty((block.size, width))
        subtract_levels(tiles.coded, shift, np.empty((0, 3), np.intp), levels.addresses, out)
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
