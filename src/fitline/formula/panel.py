"""The design of a formula that has absorbed effects or instruments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..block import Block, Layout, Storage
from ..sources import Batch, Request
from .described import FormulaDesign
from .design import Design, SolePredictor, Term, rows_per_batch
from .named import NamedDesign


class PanelDesign(FormulaDesign):
    """Its slots are dense, one for each coefficient, since taking out effects or projecting leaves nothing sparse.

    Absorbed effects take the intercept's place. The instruments' columns come after the coefficients', but only in
    `with_instruments`: nothing else needs them.
    """

    def __init__(self, whole: NamedDesign, *, has_instruments: bool = False) -> None:
        """`whole` is the design of all the formula's terms, the instruments last."""
        self.whole, formula = whole, whole.formula
        self._inner = whole
        if formula.instruments and not has_instruments:
            self._inner = NamedDesign(
                formula.without_instruments(),
                whole.readings,
                whole.levels,
                whole.constants,
                level_weights=whole.level_weights,
            )
        self.absorbed, self.responses, self.shows_faults = formula.absorbed, whole.responses, self._inner.shows_faults
        self.formula, self.groups = self._inner.formula, self._inner.groups
        self.readings, self.levels, self.constants = whole.readings, whole.levels, whole.constants
        self.offsets, self.fills = whole.offsets, whole.fills
        self._fills_levels = False  # of the absorbed factors; only a prediction does
        self._skipped = int(bool(self.absorbed))  # the inner design's intercept
        self._labels = list(dict.fromkeys(name for factor in self.absorbed for name in factor))
        self.layout = _dense_layout(self._inner.layout, self._skipped)
        self.batch_rows = min(self._inner.batch_rows, rows_per_batch(self.layout.dense, 2**21))

    @cached_property
    def with_instruments(self) -> PanelDesign:
        return PanelDesign(self.whole, has_instruments=True)

    @property
    def endogenous(self) -> list[int]:
        """The positions of the instrumented coefficients."""
        formula = self.whole.formula
        instrumented = (term for term, factors in zip(self.terms, formula.terms) if factors in formula.endogenous)
        return [position for term in instrumented for position in term.positions]

    @property
    def instruments(self) -> list[str]:
        """The names of their columns."""
        return list(self.with_instruments.names[len(self.names) :])

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self._inner.names[self._skipped :]

    @cached_property
    def terms(self) -> Sequence[Term]:
        return [term._replace(positions=_moved(term.positions, self._skipped)) for term in self._inner.terms]

    def for_responses(self, positions: Sequence[int]) -> PanelDesign:
        return PanelDesign(self.whole.for_responses(positions))

    def request(self, *, response: bool, values: Sequence[str] = (), labels: Sequence[str] = ()) -> Request:
        return self._inner.request(response=response, values=values, labels=[*self._labels, *labels])

    @property
    def stored_columns(self) -> Sequence[str] | None:
        return self._inner.stored_columns

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        return self._inner.missing(batch, response) | batch.missing((), () if self._fills_levels else self._labels)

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
        block = self._inner.block(
            batch, keep, response=response, precise=precise, checked=checked, skip_unseen=skip_unseen
        )
        if block.sparse is None:
            return block
        layout = self._inner.layout
        slots = layout.columns[layout.intercept :]
        if not response:  # whose slots the block then lacks
            slots = np.where(slots < layout.dense, slots, slots - len(layout.targets))
        with np.errstate(all="ignore"):  # a row that is not kept may hold anything
            return replace(block, predictors=[block.stacked(precise, with_sparse=True)[slots].T], sparse=None)

    def for_prediction(self, unneeded: np.ndarray | None = None, *, average_unseen: bool = False) -> PanelDesign:
        """It needs every column, since no estimator that takes it drops terms."""
        design = copy(self)
        design._inner, design._fills_levels = self._inner.for_prediction(average_unseen=average_unseen), self.fills
        return design

    @property
    def as_formula(self) -> NamedDesign:
        return self._inner

    @property
    def has_constants(self) -> bool:
        return self.whole.has_constants

    @property
    def span_depends_on_constants(self) -> bool:
        return self.whole.span_depends_on_constants

    def against_baselines(self, batch: Batch, keep: np.ndarray | None) -> Iterator[tuple[np.ndarray, list[int]]]:
        for rows, positions in self._inner.against_baselines(batch, keep):
            yield rows, [position - self._skipped for position in positions if position >= self._skipped]

    def marginal_hypothesis(self, term: int) -> np.ndarray:
        return self._inner.marginal_hypothesis(term)[:, self._skipped :]

    @property
    def sole_predictor(self) -> SolePredictor | None:
        return None if self.absorbed else super().sole_predictor

    def notes(self) -> list[str]:
        return self.whole.notes()


def _dense_layout(inner: Layout, skipped: int) -> Layout:
    old_slots = np.concatenate([[0], inner.columns[inner.intercept :], inner.targets])
    new_slot = dict(zip(old_slots.tolist(), range(len(old_slots))))
    first_target = len(old_slots) - len(inner.targets)

    def moved(slots: Sequence[int]) -> tuple[int, ...]:
        return tuple(new_slot[slot] for slot in slots if slot in new_slot)

    return Layout(
        dense=len(old_slots),
        sparse=0,
        columns=np.arange(0 if inner.intercept and not skipped else 1, first_target),
        targets=tuple(range(first_target, len(old_slots))),
        inexact=moved(inner.inexact),
        families=tuple(map(moved, inner.families)),
        exact=moved(inner.exact),
        storage=inner.storage and Storage(inner.storage.roundoffs[old_slots], inner.storage.derived[old_slots]),
        crossed=tuple(term._replace(positions=_moved(term.positions, skipped)) for term in inner.crossed),
        named_baselines=tuple(position - skipped for position in inner.named_baselines),
    )


def _moved(positions: range, skipped: int) -> range:
    return range(positions.start - skipped, positions.stop - skipped)


def design_of(named: NamedDesign) -> Design:
    """The design that the formula of these terms calls for."""
    return PanelDesign(named) if named.formula.absorbed or named.formula.instruments else named
