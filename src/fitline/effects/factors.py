"""An absorbed factor: one column, or the combinations of several, with a number for each level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import DataError
from ..limits import LEVELS
from ..moments.keyed import sorted_union
from ..rows.keys import Keys, positions_in
from ..sources import Batch, Categories, Source

_FEW_CELLS = 2**16  # up to here, every combination has a number whether it occurs or not


@dataclass(frozen=True)
class Factor:
    """Some of its levels may have no rows."""

    keys: Sequence[Keys]  # by column
    cells: np.ndarray | None = None  # the levels, among all combinations of the columns' labels; None is all of them

    @classmethod
    def of(cls, source: Source, keys: Sequence[Keys]) -> Factor:
        factor = cls(keys)
        if len(keys) == 1 or len(factor) <= _FEW_CELLS:
            return factor
        if math.prod(map(len, keys)) >= 2**53:
            raise DataError(f"The columns of {factor.label} have too many combinations. Combine fewer.")
        cells = source.reduce(lambda batch: Categories.of(factor.codes(batch)).labels, sorted_union, 2**20)
        if len(cells) > LEVELS:
            raise DataError(f"{factor.label} has more levels than the limit of {LEVELS:,}. Choose a coarser factor.")
        return cls(keys, cells[cells >= 0])

    @property
    def label(self) -> str:
        return ":".join(key.name for key in self.keys)

    def __len__(self) -> int:
        return min(math.prod(map(len, self.keys)), 2**62) if self.cells is None else len(self.cells)

    def codes(self, batch: Batch) -> np.ndarray:
        """Each row's level, or -1 where it has none or a new one."""
        first, *others = self.keys
        cells = first.codes(batch)
        for key in others:
            codes = key.codes(batch)
            cells = np.where((cells < 0) | (codes < 0), -1, cells.astype(np.int64) * len(key) + codes)
        if self.cells is None:
            return cells
        found = Categories.of(cells)
        return positions_in(self.cells, found.labels)[found.codes]

    def texts(self, levels: np.ndarray) -> np.ndarray:
        by_column = [
            np.array(Categories(codes, key.labels).texts(codes), object)
            for key, codes in zip(self.keys, self._label_codes(levels))
        ]
        return by_column[0] if len(by_column) == 1 else np.array(list(map(":".join, zip(*by_column))), object)

    def only(self, levels: np.ndarray) -> Factor:
        """With just these levels, which are in order, and no labels that they do not use."""
        used, codes = zip(*(np.unique(each, return_inverse=True) for each in self._label_codes(levels)))
        keys = [replace(key, labels=key.labels[its]) for key, its in zip(self.keys, used)]
        return Factor(keys, np.asarray(np.ravel_multi_index(codes, list(map(len, keys)))) if len(keys) > 1 else None)

    def _label_codes(self, levels: np.ndarray) -> Sequence[np.ndarray]:
        return np.unravel_index(levels if self.cells is None else self.cells[levels], list(map(len, self.keys)))


def factors_of(source: Source, absorbed: Sequence[Sequence[str]]) -> list[Factor]:
    """Unless the rows are in memory it takes a pass, and another for each large combination."""
    names = list(dict.fromkeys(name for columns in absorbed for name in columns))
    keys = dict(zip(names, Keys.of_each(source, names, LEVELS)))
    return [Factor.of(source, [keys[name] for name in columns]) for columns in absorbed]
