"""The making of one block from one batch, under a formula's design."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..advice import suggestion
from ..block import Block, Sparse
from ..display import quote
from ..errors import DataError
from ..extended import Numbers, extend, rearranged, rounded
from ..sources.columns import NUMBER
from .averaging import AverageLevel, averaged
from .columns import ColumnGroup
from .design import new_level_remedy
from .expansion import term_label
from .expressions import Evaluator, column_names, require_finite
from .levels import categories
from .syntax import Node
from .transforms import UNMARKED

if TYPE_CHECKING:
    from .named import NamedDesign


class StoredRun(NamedTuple):
    """Neighbouring terms that are each a column of numbers, just as it is stored."""

    names: list[str]
    is_needed: bool  # if not, as for terms that a lasso dropped, zeros stand in for them


class BlockPlan(NamedTuple):
    """What is the same for every block of a design."""

    steps: list[StoredRun | ColumnGroup]  # in the order of the coefficients
    factors: dict[Node, bool]  # those of the groups among the steps, and whether each is needed

    @classmethod
    def of(cls, design: NamedDesign) -> BlockPlan:
        needed = {factor.text for factor in design.needed.factors}
        steps: list[StoredRun | ColumnGroup] = []
        factors: dict[Node, bool] = {}
        for group in design.groups:
            name = group.column
            if name is None or design.readings[name].kind != NUMBER:
                steps.append(group)
                factors |= {each: each.text in needed for each in group.coding}
                continue
            is_needed = next(iter(group.coding)).text in needed
            if steps and isinstance(run := steps[-1], StoredRun) and run.is_needed == is_needed:
                run.names.append(name)
            else:
                steps.append(StoredRun([name], is_needed))
        return cls(steps, factors)


@dataclass(slots=True)
class BlockMaker:
    design: NamedDesign
    evaluator: Evaluator  # of the batch, once that is filled
    skip_unseen: bool = False
    _averages: dict[Node, AverageLevel] = field(default_factory=dict)  # for each category that some rows take it of

    def block(self, response: bool) -> Block:
        design, evaluator, size = self.design, self.evaluator, self.evaluator.batch.size
        steps, factors = design.plan
        codes = {
            each: self.level_codes(each) if is_needed else np.zeros(size, np.int32)
            for each, is_needed in factors.items()
            if each.text in design.levels
        }
        numeric = {
            each: evaluator.columns(each) if is_needed else [np.zeros(size)] * len(column_names(each))
            for each, is_needed in factors.items()
            if each not in codes
        }

        dense: list[Numbers] = []
        indices, values, groups = [], [], []  # one of each for every sparse entry that a row has
        for group in steps:
            if isinstance(group, StoredRun):
                dense += self._stored(group)
            elif group.sparse:
                cell = sum(codes[each] * stride for each, stride in zip(group.coding, group.strides) if each in codes)
                for offset, column in self._products(group, numeric):
                    indices.append(cell + (group.first + offset))
                    values.append(column)
                    groups.append(group)
            elif len(group.coding) == 1:
                dense += numeric[next(iter(group.coding))]
            else:
                dense += [column for _, column in self._products(group, numeric)]
        responses, known_part = self._responses_and_offset(response)
        return Block(
            size=size,
            predictors=dense,
            responses=responses,
            offset=known_part,
            sparse=self._with_averages(self._sparse(indices, values), groups) if indices else None,
            keep=evaluator.keep,
            compiled=evaluator.batch.compiled,
        )

    def level_codes(self, factor: Node) -> np.ndarray:
        """The design's, with 0 for a row that has no level, or a new one that is skipped or averaged."""
        design, evaluator, batch = self.design, self.evaluator, self.evaluator.batch
        found = categories(factor, evaluator)
        codes = design.level_codes(factor, found)
        if UNMARKED in batch.values:
            codes[batch.values[UNMARKED] & (found.codes < 0)] = -1
        if codes.min(initial=0) >= 0:
            return codes
        if not design.fills:
            codes[found.codes < 0] = 0
        unknown = codes < 0 if evaluator.keep is None else (codes < 0) & evaluator.keep
        is_averaged = unknown if design.averages_unseen else unknown & (found.codes < 0)
        if is_averaged.any():
            self._averages[factor] = AverageLevel(is_averaged, design.level_shares(factor))
        if (unseen := unknown & ~is_averaged).any():
            if not self.skip_unseen:
                row = np.argmax(unseen)
                level = found.texts()[found.codes[row]]
                raise DataError(
                    f"{factor.label} has the level {quote(level)} at {batch.places([row])[0]}, which the model has "
                    f"not seen. {suggestion(level, design.levels[factor.text])} {new_level_remedy()}"
                )
            evaluator.keep = ~unseen if evaluator.keep is None else evaluator.keep & ~unseen
        return np.maximum(codes, 0, out=codes)

    def _stored(self, run: StoredRun) -> list[np.ndarray]:
        """As vectors and matrices, in their own types and uncopied."""
        evaluator, batch = self.evaluator, self.evaluator.batch
        if not run.is_needed:
            return [np.broadcast_to(0.0, (batch.size, len(run.names)))]
        pieces = []
        for names, piece in batch.in_pieces(run.names):
            if evaluator.checked and not _is_finite(piece, evaluator.keep):
                for name in names:
                    require_finite(batch.values[name], evaluator.keep, name, batch, [name])
            pieces.append(piece)
        return pieces

    def _with_averages(self, sparse: Sparse, groups: Sequence[ColumnGroup]) -> Sparse:
        if not self._averages:
            return sparse
        strides = (zip(group.coding, group.strides) for group in groups)
        return averaged(
            sparse, [[(self._averages[each], step) for each, step in own if each in self._averages] for own in strides]
        )

    def _responses_and_offset(self, response: bool) -> tuple[list[Numbers], np.ndarray | None]:
        """The responses, if they are wanted, less the sum of the offsets; and that sum."""
        evaluator = self.evaluator
        responses = self.design.formula.responses if response else ()
        if not self.design.offsets:
            return [evaluator.columns(each)[0] for each in responses], None
        with np.errstate(all="ignore"):
            parts = [evaluator.finite(each, evaluator.numbers(each)) for each in self.design.formula.offsets]
            offset = sum(parts[1:], extend(parts[0]) if evaluator.precise else parts[0])
            rests = [evaluator.finite(each, evaluator.numbers(each)) - offset for each in responses]
        return rests if evaluator.precise else list(map(rounded, rests)), rounded(offset)

    def _products(self, group: ColumnGroup, numeric: dict[Node, list[Numbers]]) -> Iterator[tuple[int, Numbers]]:
        """Each product of the group's numeric factors, with its offset in the group. With no such factors it is 1."""
        evaluator = self.evaluator
        choices = [
            [(index * stride, column) for index, column in enumerate(numeric[factor])]
            for factor, stride in zip(group.coding, group.strides)
            if factor in numeric
        ]
        for chosen in product(*reversed(choices)):
            offset, columns = sum(offset for offset, _ in chosen), [column for _, column in chosen]
            if len(columns) < 2:
                yield offset, columns[0] if columns else 1.0
                continue
            widen = extend if evaluator.precise else partial(np.asarray, dtype=float)
            result = widen(columns[0])
            with np.errstate(all="ignore"):
                for column in columns[1:]:
                    result = result * widen(column)
            if evaluator.checked:
                label = term_label(self.design.formula.terms[group.term])
                require_finite(rounded(result), evaluator.keep, label, evaluator.batch)
            yield offset, result

    def _sparse(self, indices: list[Any], values: list[Numbers]) -> Sparse:
        size = self.evaluator.batch.size

        def row_by_row(*columns: np.ndarray, dtype: type = float) -> np.ndarray:
            rows: np.ndarray = np.empty((size, len(columns)), dtype)
            for place, column in enumerate(columns):
                rows[:, place] = column
            return rows.ravel()

        if self.evaluator.precise:
            values = [column if isinstance(column, float) else extend(column) for column in values]
        return Sparse(
            starts=np.arange(0, (size + 1) * len(indices), len(indices)),
            indices=row_by_row(*indices, dtype=np.int32),
            values=rearranged(row_by_row, *values),
            width=self.design.layout.sparse,
        )


def _is_finite(piece: np.ndarray, keep: np.ndarray | None) -> bool:
    """Whether a vector or a matrix is, in the rows kept."""
    if piece.dtype.kind != "f":
        return True
    by_row = np.isfinite(piece) if piece.ndim == 1 else np.isfinite(piece).all(axis=1)
    return bool(by_row.all() or (keep is not None and (by_row | ~keep).all()))
