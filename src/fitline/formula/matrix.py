"""The design of `fit_arrays`: the columns of X as they are."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..block import Block, Layout, Sparse
from ..errors import DataError
from ..sources import Batch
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
        self.layout = Layout(2, columns, slots, (1,)) if sparse else Layout(columns + 2, 0, slots, (columns + 1,))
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
        found, matrix = batch.missing(["y"] * response), batch.values["X"]
        if matrix.dtype.kind == "f":
            rows, columns = _where(np.isnan, matrix)
            order = np.argsort(columns.astype(np.uint16) if self.columns < 2**16 else columns, kind="stable")
            counts = np.bincount(columns)
            present = np.flatnonzero(counts)
            found |= {
                f"x{column}": part for column, part in zip(present, np.split(rows[order], np.cumsum(counts[present])))
            }
        return found

    def block(
        self,
        batch: Batch,
        keep: np.ndarray | None,
        *,
        response: bool = True,
        precise: bool = False,
        checked: bool = True,
        skip_unseen: bool = False,
    ) -> Block:
        matrix, values = batch.values["X"], batch.values["y"] if response else None
        if checked and values is not None:
            require_finite(values, keep, "y", batch, ["y"])
        for row, column in zip(*_where(np.isinf, matrix)) if checked and matrix.dtype.kind == "f" else ():
            if keep is None or keep[row]:
                raise DataError(
                    f"x{column} is {matrix[row, column]} at {batch.places([row])[0]}. Correct or remove that row."
                )
        responses = [values] if response else []
        if not self.layout.sparse:
            dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            return Block(size=batch.size, predictors=[dense], responses=responses, keep=keep, compiled=batch.compiled)
        if isinstance(matrix, np.ndarray):
            from scipy.sparse import csr_array

            matrix = csr_array(matrix)
        return Block(
            size=batch.size,
            predictors=[],
            responses=responses,
            sparse=Sparse.of(matrix),
            keep=keep,
            compiled=batch.compiled,
        )


def _where(test: np.ufunc, matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the values that pass the test."""
    if not isinstance(matrix, np.ndarray):
        entries = np.flatnonzero(test(matrix.data))
        return matrix.indptr.searchsorted(entries, "right") - 1, matrix.indices[entries]
    if matrix.flags.f_contiguous:
        return np.divmod(np.flatnonzero(test(matrix.T)), max(len(matrix), 1))[::-1]
    return np.divmod(np.flatnonzero(test(matrix)), matrix.shape[1])
