"""The design of `fit_arrays`: the columns of X as they are."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..block import Block, Layout, Sparse
from ..errors import DataError
from ..sources import Batch
from ..sources.columns import missing_rows
from .design import Design, Term, rows_per_batch
from .functions import require_finite


class MatrixDesign(Design):
    response = "y"
    shows_faults = True

    def __init__(self, columns: int, intercept: bool, sparse: bool) -> None:
        self.columns = columns
        slots = np.arange(1 - intercept, columns + 1)
        if sparse:
            slots[intercept:] += 1
        self.layout = Layout(0, columns, slots) if sparse else Layout(columns, 0, slots)
        self.batch_rows = 2**18 if sparse else rows_per_batch(columns + 1, 2**21)

    @staticmethod
    @lru_cache(maxsize=8)
    def of(columns: int, intercept: bool, sparse: bool) -> "MatrixDesign":
        return MatrixDesign(columns, intercept, sparse)

    @property
    def text(self) -> str:
        names = (
            [f"x{i}" for i in range(self.columns)] if self.columns <= 8 else ["x0", "x1", "...", f"x{self.columns - 1}"]
        )
        return "y ~ " + " + ".join((names or ["1"]) if self.layout.intercept else ["0", *names])

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("Intercept",) * self.layout.intercept + tuple(f"x{column}" for column in range(self.columns))

    @cached_property
    def terms(self) -> Sequence[Term]:
        return [Term(name, range(i, i + 1), frozenset([name]), frozenset([name])) for i, name in enumerate(self.names)][
            self.layout.intercept :
        ]

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        found = {}
        if response and (rows := missing_rows(batch.values["y"])) is not None:
            found["y"] = rows
        matrix = batch.values["X"]
        if matrix.dtype.kind != "f":
            return found
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(matrix @ np.ones(self.columns, matrix.dtype)))
        if not len(suspects):
            return found
        rows, columns, values = _non_finite(matrix[suspects])
        rows = suspects[rows]
        for row, column, value in zip(rows[(infinite := np.isinf(values))], columns[infinite], values[infinite]):
            raise DataError(f"x{column} is {value} at {batch.places([row])[0]}. Correct or remove that row.")
        labels = np.unique(columns)
        groups = {f"x{label}": rows[columns == label] for label in labels} if len(labels) <= 12 else {"X": rows}
        for name, group in groups.items():
            found[name] = np.zeros(batch.size, bool)
            found[name][group] = True
        return found

    def block(
        self, batch: Batch, keep: np.ndarray | None, *, response: bool = True, precise: bool = False,
        checked: bool = True, skip_unseen: bool = False,
    ) -> Block:  # fmt: skip
        matrix, values = batch.values["X"], batch.values["y"] if response else None
        if checked and values is not None:
            require_finite(values, keep, "y", batch, ["y"])
        if not self.layout.sparse:
            return Block(
                batch.size,
                [matrix if isinstance(matrix, np.ndarray) else matrix.toarray()],
                values,
                None,
                None,
                keep,
                batch.compiled,
            )
        if isinstance(matrix, np.ndarray):
            from scipy.sparse import csr_array

            matrix = csr_array(matrix)
        return Block(batch.size, [], values, Sparse.of(matrix), None, keep, batch.compiled)


def _non_finite(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if isinstance(matrix, np.ndarray):
        rows, columns = np.divmod(np.flatnonzero(~np.isfinite(matrix)), matrix.shape[1])
        return rows, columns, matrix[rows, columns]
    entries = matrix.tocoo()
    faulty = ~np.isfinite(entries.data)
    return entries.row[faulty], entries.col[faulty], entries.data[faulty]
