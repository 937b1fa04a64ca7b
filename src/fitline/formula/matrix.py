"""The design of `fit_arrays`: the columns of X as they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from itertools import compress
from typing import Any

import numpy as np

from ..block import Block, Layout, Sparse, Storage
from ..display import quote
from ..errors import DataError, OptionError
from ..sources import Batch, Categories, File, Reading, Request, Source
from ..sources.arrays import array_source, as_matrix, frame_names, is_sparse, with_columns
from ..sources.columns import NUMBER
from ..sources.frames import is_a, require_same_order
from ..sources.matrices import cells_where, gaps_by_column
from ..sources.timeline import NO_TIMELINE, Timeline
from ..table import Names, unused_name
from .design import Design, SolePredictor, Term, rows_per_batch
from .expressions import require_finite
from .named import NamedDesign
from .terms import Formula

OTHER_ARRAYS = ("y", "weights", "frequencies", "where")  # a column of X cannot be reached by one of these names


class MatrixDesign(Design):
    """Its batches hold the matrix as "X" and the response as "y". If that is a matrix, `of_y` picks its columns."""

    shows_faults = True
    reads_tables = False
    _unneeded: np.ndarray | None = None  # by column of X, for a prediction

    def __init__(
        self,
        columns: int,
        intercept: bool,
        sparse: bool,
        of_y: Sequence[int] = (0,),
        given_names: tuple[str, ...] | None = None,
        types: tuple[str | None, ...] | None = None,
    ) -> None:
        """`given_names` are those of a frame's columns, and `types` has each column's `Reading.stored_as`."""
        self.types = types
        self.columns, self._is_sparse, self._of_y, self.given_names = columns, sparse, of_y, given_names
        if given_names:
            (name, count), *_ = Counter([*given_names, "Intercept"] if intercept else given_names).most_common(1)
            if count > 1:
                raise DataError(f"Two terms would be named {quote(name)}. Rename that column of X, or remove it.")
        self.responses = ["y"] * len(of_y)
        first_target = 1 if sparse else 1 + columns
        dense = first_target + len(of_y)
        slots = np.arange(columns) + (dense if sparse else 1)
        self.layout = Layout(
            dense=dense,
            sparse=columns if sparse else 0,
            columns=np.concatenate([[0], slots]) if intercept else slots,
            targets=tuple(range(first_target, dense)),
        )
        if types:
            by_slot = dict(zip(slots.tolist(), types))
            self.layout = self.layout._replace(
                exact=tuple(slot for slot, name in by_slot.items() if name == "int64"),
                storage=Storage.of(self.layout.slots, by_slot),
            )
        self.batch_rows = 2**18 if sparse else rows_per_batch(columns + len(of_y), 2**21)

    @staticmethod
    @lru_cache(maxsize=8)
    def of(
        columns: int,
        intercept: bool,
        sparse: bool,
        responses: int = 1,
        given_names: tuple[str, ...] | None = None,
        types: tuple[str | None, ...] | None = None,
    ) -> MatrixDesign:
        return MatrixDesign(columns, intercept, sparse, range(responses), given_names, types)

    def for_responses(self, positions: Sequence[int]) -> MatrixDesign:
        of_y = [self._of_y[position] for position in positions]
        return MatrixDesign(self.columns, self.layout.intercept, self._is_sparse, of_y, self.given_names, self.types)

    @property
    def text(self) -> str:
        shown = list(self._predictors) if self.columns <= 8 else [*self._predictors[:2], "...", self._predictors[-1]]
        if not self.layout.intercept:
            shown.insert(0, "0")
        return "y ~ " + (" + ".join(shown) or "1")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("Intercept", *self._predictors) if self.layout.intercept else self._predictors

    @cached_property
    def terms(self) -> Sequence[Term]:
        return [
            Term(name, positions=range(at, at + 1), factors=frozenset([name]), columns=frozenset([name]))
            for at, name in enumerate(self._predictors, start=int(self.layout.intercept))
        ]

    def request(self, *, response: bool, values: Sequence[str] = (), labels: Sequence[str] = ()) -> Request:
        """A table can stand in for X, with a column for each term."""
        names = list(dict.fromkeys([*self._needed, *values]))
        return Request(names, known=dict.fromkeys(names, Reading(NUMBER)))

    def from_table(self, batch: Batch) -> Batch:
        matrix = np.column_stack([batch.values.get(name, np.zeros(batch.size)) for name in self._predictors])
        return replace(batch, values=batch.values | {"X": matrix})

    def open(
        self,
        data: Any,
        options: File,
        *,
        response: bool,
        values: Sequence[str] = (),
        labels: Sequence[str] = (),
        passes: Callable[[Batch], np.ndarray] | None = None,
        timeline: Timeline = NO_TIMELINE,
    ) -> Source:
        """The data are X, or a tuple of X and the other arrays in order. The `labels` at its end may be left off."""
        wanted = list(dict.fromkeys(["y", *values] if response else values))
        in_matrix = [name for name in values if name not in OTHER_ARRAYS]
        names = [name for name in wanted if name not in in_matrix]
        matrix, *arrays = data if names and isinstance(data, tuple) else (data,)
        if len(arrays) < len(names):
            raise OptionError(f"This model was fitted to arrays, so give it the tuple ({', '.join(['X', *names])}).")
        if arrays:
            require_same_order({"X": matrix} | dict(zip([*names, *labels], arrays)))
        matrix = self._by_name(matrix)
        matrix = as_matrix(matrix, self.columns)
        vectors = dict(zip(names, arrays)) | self.named_columns(matrix, in_matrix)
        return array_source(matrix, vectors, dict(zip(labels, arrays[len(names) :])))

    def named_columns(self, matrix: Any, names: Sequence[str]) -> dict[str, Any]:
        """Some columns of X as vectors, by the names of their terms."""
        vectors = {}
        for name in names:
            position = Names(self._predictors, noun="column").position(name)
            vectors[name] = matrix[:, [position]].toarray() if is_sparse(matrix) else matrix[:, position]
        return vectors

    @cached_property
    def stored_columns(self) -> Sequence[str] | None:
        return None if self._is_sparse or len(self._of_y) > 1 else [*self._predictors, "y"]

    def stored_matrix(self, batch: Batch) -> Any:
        return None if self._is_sparse else batch.values["X"]

    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        return gaps_by_column(self._responses_in(batch).reshape(batch.size, len(self._of_y)))

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        found = {}
        if response and (gaps := self.response_gaps(batch)):
            found["y"] = reduce(np.union1d, gaps.values())
        for column, rows in gaps_by_column(batch.values["X"]).items():
            if self._unneeded is None or not self._unneeded[column]:
                found[self._predictors[column]] = rows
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
        if checked and self._unneeded is not None:  # whatever those columns hold must not reach the product
            batch = replace(batch, values=batch.values | {"X": _with_zeros(batch.values["X"], self._unneeded)})
        matrix = batch.values["X"]
        block = Block(size=batch.size, predictors=[], keep=keep, compiled=batch.compiled)
        if response:
            block.responses = [self._responses_in(batch)]
        if checked:
            _require_no_infinity(block, batch, self._predictors)
        if self.layout.sparse:
            from scipy.sparse import csr_array

            block.sparse = Sparse.of(csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix)
        else:
            block.predictors = [matrix if isinstance(matrix, np.ndarray) else matrix.toarray()]
        return block

    def for_prediction(self, unneeded: np.ndarray | None = None, *, average_unseen: bool = False) -> MatrixDesign:
        design = copy(self)
        design._unneeded = None if unneeded is None else unneeded[self.layout.intercept :]
        return design

    @cached_property
    def as_formula(self) -> NamedDesign:
        response = unused_name("y", self._predictors)
        formula = Formula.of(f"{response} ~ {int(self.layout.intercept)} + .", self._predictors)
        return NamedDesign(formula, dict.fromkeys([response, *self._predictors], Reading(NUMBER)), {}, {})

    def as_table(self, batch: Batch, labels: Sequence[str] = ()) -> Batch:
        matrix = batch.values["X"]
        columns = dict(zip(self._predictors, (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).T))
        index = Names(self._predictors, noun="column")
        groups = {name: Categories.of(columns[self._predictors[index.position(name)]]) for name in labels}
        return replace(batch, values=batch.values | columns, labels=batch.labels | groups)

    @property
    def sole_predictor(self) -> SolePredictor | None:
        if self.columns != 1 or self.layout.sparse:
            return None
        return SolePredictor(
            label=self._predictors[0],
            is_date=False,
            values=lambda batch: batch.values["X"].ravel(),
            batch_at=lambda values: Batch(len(values), {"X": values[:, None]}),
        )

    def _by_name(self, given: Any) -> Any:
        """A frame's or a row's values, in the order of the terms. Anything with no names is taken as it stands."""
        names = frame_names(given)
        if not self.given_names:
            return with_columns(given, names) if names else given
        if is_a(given, "pandas", "Series"):
            if self.columns == 1 and self.given_names[0] not in given.index:  # a column, and not a row
                return given if given.name is None else with_columns(given.to_frame(), self.given_names)
            names = frame_names(given.to_frame().T)
        if not names and not isinstance(given, Mapping):
            return given
        present, needed = set(names or given), set(self._needed)
        used = [name in present or name in needed for name in self.given_names]
        if all(used) or not any(used):
            return with_columns(given, self.given_names)
        some = as_matrix(with_columns(given, tuple(compress(self.given_names, used))), sum(used))
        if not isinstance(some, np.ndarray):
            return with_columns(given, self.given_names)
        matrix = np.zeros((len(some), self.columns), np.result_type(some, float))
        matrix[:, used] = some
        return matrix

    @property
    def _needed(self) -> Sequence[str]:
        return self._predictors if self._unneeded is None else list(compress(self._predictors, ~self._unneeded))

    def _responses_in(self, batch: Batch) -> np.ndarray:
        """A vector if there is one, and otherwise a matrix. A run of columns is not copied."""
        given, first, count = batch.values["y"], self._of_y[0], len(self._of_y)
        if given.ndim == 1:
            return given
        if count == 1:
            return given[:, first]
        return given[:, first : first + count] if self._of_y[-1] == first + count - 1 else given[:, self._of_y]

    @cached_property
    def _predictors(self) -> tuple[str, ...]:
        return self.given_names or tuple(f"x{column}" for column in range(self.columns))


def _require_no_infinity(block: Block, batch: Batch, names: Sequence[str]) -> None:
    for values in block.responses:
        for column in np.atleast_2d(values.T):
            require_finite(column, block.keep, "y", batch, ["y"] if batch.values["y"].ndim == 1 else [])
    matrix = batch.values["X"]
    for row, column in zip(*cells_where(np.isinf, matrix)):
        if block.keep is None or block.keep[row]:
            place = batch.places([row])[0]
            raise DataError(f"{names[column]} is {matrix[row, column]} at {place}. Correct or remove that row.")


def _with_zeros(matrix: Any, in_columns: np.ndarray) -> Any:
    """A copy, dense or sparse."""
    matrix = matrix.copy()
    if isinstance(matrix, np.ndarray):
        matrix[:, in_columns] = 0
    else:
        matrix.data[in_columns[matrix.indices]] = 0
    return matrix
