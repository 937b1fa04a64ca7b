"""The effects of a fitted model: what it keeps of its factors, and how they enter a prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..advice import option
from ..block import Block
from ..display import listing, quote
from ..errors import DataError
from ..extended import Extended, Numbers, rounded
from ..formula.design import new_level_remedy
from ..formula.levels import sort_labels
from ..solvers.solution import Solution
from ..sources import Batch
from ..table import Table, joined
from .factors import Factor
from .singletons import has_levels

if TYPE_CHECKING:
    from .within import Absorption

_UNDETERMINED = 1e-5  # the null vector's entries are about 1, and are known far more closely than this


@dataclass(frozen=True, kw_only=True)
class Effects:
    """Each list is by factor, as they were written, and each array in one is by level."""

    factors: Sequence[Factor]
    shift: np.ndarray  # by slot; the effects are for the columns less it
    values: Sequence[np.ndarray]  # NaN for a level that no row used has
    weights: Sequence[np.ndarray]  # of the rows used
    of_identities: Sequence[np.ndarray]  # (levels, aliased terms): the effects that each one's identity comes to
    null_vector: Sequence[np.ndarray] | None  # its sum is 0 for the combinations of levels that the rows determine
    rank: int  # of the dummies, which is the degrees of freedom that they take
    has_exact_rank: bool
    components: int | None  # with two factors
    # The components of every two factors, the larger first. Only fitting needs them, and they are not saved.
    connected: Mapping[tuple[int, int], int] = field(default_factory=dict)

    @classmethod
    def of(cls, absorption: Absorption, solution: Solution) -> Effects:
        """The solution's coefficients are those of the first slots after the ones."""
        system, count = absorption.system, len(solution.estimates)
        dependencies = np.empty((count, 0)) if solution.dependencies is None else solution.dependencies
        width, slots = absorption.effects[0].shape[1], len(absorption.shift)
        weights = np.zeros((width, 1 + dependencies.shape[1]))
        weights[1 : count + 1] = np.column_stack([-rounded(solution.centred), rounded(dependencies)])
        weights[slots - 1, 0] = 1
        combined = [rounded(effects) @ weights for effects in absorption.effects]
        values = [np.where(each > 0, table[:, 0], np.nan) for each, table in zip(system.weights, combined)]

        # In each component, a later factor's first level is put at 0, and the first factor makes up for it.
        leading = absorption.order.index(0)
        for factor in (each for each in range(len(values)) if each != leading):
            of_leading, own = system.component_labels(leading, factor)
            used = _in_order(absorption.factors[factor], np.flatnonzero(system.weights[factor]))[::-1]
            moves = np.zeros(max(own.max(), of_leading.max()) + 1)
            moves[own[used]] = values[factor][used]
            values[factor] -= moves[own]
            values[leading] += moves[of_leading]

        def as_written(by_size: Sequence[np.ndarray]) -> list[np.ndarray]:
            return [by_size[index] for index in written]

        written = np.argsort(absorption.order).tolist()
        return cls(
            factors=[absorption.factors[index] for index in written],
            shift=np.append(absorption.shift[: count + 1], absorption.shift[-1]),
            values=as_written(values),
            weights=as_written(system.weights),
            of_identities=as_written([table[:, 1:] for table in combined]),
            null_vector=absorption.null_vector and as_written(absorption.null_vector),
            rank=system.rank,
            has_exact_rank=system.has_exact_rank,
            components=system.components[0, 1].number if len(values) == 2 else None,
            connected={
                (absorption.order[first], absorption.order[second]): each.number
                for (first, second), each in system.components.items()
            },
        )

    @property
    def are_used(self) -> list[np.ndarray]:
        return [~np.isnan(values) for values in self.values]

    @property
    def levels(self) -> list[int]:
        """How many each factor has among the rows used."""
        return [int(np.count_nonzero(is_used)) for is_used in self.are_used]

    def without_spare_levels(self) -> Effects:
        """It then holds no label of a row that was not used."""
        used = list(map(np.flatnonzero, self.are_used))

        def only_used(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
            return [array[levels] for array, levels in zip(arrays, used)]

        return replace(
            self,
            factors=[factor.only(levels) for factor, levels in zip(self.factors, used)],
            values=only_used(self.values),
            weights=only_used(self.weights),
            of_identities=only_used(self.of_identities),
            null_vector=self.null_vector and only_used(self.null_vector),
        )

    def table(self, solution: Solution) -> Table:
        """The first factor's effects hold the constant."""
        constant = (
            self.shift[-1] - float(rounded(solution.centred @ self.shift[1:-1]))
            if len(self.shift) > 2
            else self.shift[-1]
        )
        parts = []
        for index, (factor, values, is_used) in enumerate(zip(self.factors, self.values, self.are_used)):
            levels = _in_order(factor, np.flatnonzero(is_used))
            parts.append(
                {
                    "factor": np.full(len(levels), factor.label, object),
                    "level": factor.texts(levels),
                    "estimate": values[levels] + (0 if index else constant),
                }
            )
        notes = []
        if len(parts) > 1:
            notes.append(
                "Only sums of one effect from each factor are determined. The first level of each later factor is put "
                "at 0" + (", in each connected set of levels." if self.components != 1 else ".")
            )
        return Table(joined(parts), notes)

    def applied(
        self,
        block: Block,
        batch: Batch,
        aliased: np.ndarray,
        *,
        skip_unseen: bool,
        precise: bool,
        average_unseen: bool = False,
        average_gaps: bool = False,
    ) -> Block:
        """The block less the shift, with each row's effects added to its offset and taken from its response.

        An aliased column loses the effects of its identity, which then comes to 0 on a row that keeps it. A new level,
        or a missing one, may be taken as the fitted rows' average level.
        """
        codes, averaged = [factor.codes(batch) for factor in self.factors], []
        lacking = [(its_codes < 0) | np.isnan(values[its_codes]) for values, its_codes in zip(self.values, codes)]
        for factor, is_lacking in zip(self.factors, lacking):
            averaged.append(is_lacking & average_unseen)
            for key in factor.keys if average_gaps else ():
                averaged[-1] |= batch.labels[key.name].codes < 0
            is_lacking &= ~averaged[-1]

        offset, undetermined = self._sum(self.values, codes, averaged), np.any(lacking, axis=0)
        if self.null_vector:
            undetermined |= np.abs(self._sum(self.null_vector, codes, averaged)) > _UNDETERMINED
        kept = np.ones(block.size, bool) if block.keep is None else block.keep
        if not skip_unseen and (undetermined & kept).any():
            raise self._refusal(batch, lacking, int(np.argmax(undetermined & kept)))

        precise = precise or any(isinstance(piece, Extended) for piece in block.pieces)
        with np.errstate(all="ignore"):
            values = block.stacked(precise).T - self.shift[: block.height]
            predictors, responses = (
                values[:, 1 : len(self.shift) - 1],
                [values[:, -1] - offset] if block.responses else [],
            )
            if aliased.any():
                predictors[:, aliased] = predictors[:, aliased] - self._sum(self.of_identities, codes, averaged)
        keep = kept & ~undetermined if undetermined.any() else block.keep
        offset = offset + self.shift[-1] if block.offset is None else offset + self.shift[-1] + block.offset
        return replace(block, predictors=[predictors], responses=responses, keep=keep, offset=offset)

    def are_known(self, batch: Batch) -> np.ndarray:
        """Whether the sum of each row's effects is."""
        known = has_levels(self.factors, self.are_used, batch)
        if self.null_vector:
            known &= np.abs(self._by_row(self.null_vector, batch)) <= _UNDETERMINED
        return known

    def by_row(self, batch: Batch) -> np.ndarray:
        """For each row that is known: the sum of its effects, and then of each identity's."""
        return np.column_stack([self._by_row(self.values, batch), self._by_row(self.of_identities, batch)])

    def _by_row(self, tables: Sequence[np.ndarray], batch: Batch) -> Numbers:
        return sum(table[factor.codes(batch)] for table, factor in zip(tables, self.factors))

    def _sum(
        self, tables: Sequence[np.ndarray], codes: Sequence[np.ndarray], averaged: Sequence[np.ndarray]
    ) -> Numbers:
        """For each row, the sum over the factors of its level's entry, or else of the average entry."""
        total = 0
        for table, weights, its_codes, is_averaged in zip(tables, self.weights, codes, averaged):
            entries = table[its_codes]
            if is_averaged.any():
                entries[is_averaged] = weights[weights > 0] @ table[weights > 0] / weights.sum()
            total = total + entries
        return total

    def _refusal(self, batch: Batch, lacking: Sequence[np.ndarray], row: int) -> DataError:
        def level(factor: Factor) -> str:
            columns = [batch.labels[key.name][[row]] for key in factor.keys]
            return quote(":".join(each.texts(each.codes)[0] if each.codes[0] >= 0 else "" for each in columns))

        place = batch.places([row])[0]
        for factor, is_lacking in zip(self.factors, lacking):
            if is_lacking[row]:
                return DataError(
                    f"{factor.label} has the level {level(factor)} at {place}, which the model has not seen, or "
                    f"dropped as a singleton. {new_level_remedy()}"
                )
        remedy = f"To leave such rows without a prediction, pass {option('unseen', 'missing')}."
        levels = listing(f"{factor.label} {level(factor)}" for factor in self.factors)
        return DataError(f"No fitted rows connect {levels}, at {place}, so their effects have no known sum. {remedy}")


def _in_order(factor: Factor, levels: np.ndarray) -> np.ndarray:
    """As a category's would be. Numbers are in order already."""
    if all(key.labels.dtype != object for key in factor.keys):
        return levels
    texts = factor.texts(levels).tolist()
    place = {text: index for index, text in enumerate(sort_labels(texts))}
    return levels[np.argsort([place[text] for text in texts])]
