"""Which rows a fit uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..display import counted, printable
from ..formula import Formula
from ..formula.row_expressions import RowExpression
from ..sources import Batch
from ..sources.timeline import NO_TIMELINE, Timeline
from .tally import Tally
from .weights import Weights, sum_of_logs

Predicate: TypeAlias = Callable[[Batch], np.ndarray]  # true or false for each row


class Selected(NamedTuple):
    keep: np.ndarray | None  # None keeps every row
    weights: np.ndarray | None
    tally: Tally


class RowSelection(NamedTuple):
    """What decides whether a row is used, besides the design's own columns."""

    weights: Weights | None = None
    required: tuple[str, ...] = ()  # other columns that must have a value if they were read, such as clusters
    where: RowExpression | None = None
    subset: Predicate | None = None  # the rows outside it, such as another fold's, are not there at all
    timeline: Timeline = NO_TIMELINE  # its lags are taken from all the rows, before any is left out
    compared: tuple[Formula, ...] = ()  # formulas that are to have the same rows, so that each must be able to use them

    @property
    def takes_all(self) -> bool:
        """Whether it uses every row that the design can, and weighs them alike."""
        return not (self.weights or self.required or self.where or self.subset or self.compared)

    @property
    def has_frequencies(self) -> bool:
        return self.weights is not None and self.weights.frequencies

    @property
    def has_precision_weights(self) -> bool:
        return self.weights is not None and not self.weights.frequencies

    @property
    def value_columns(self) -> list[str]:
        """Those that it reads as values."""
        in_weights = self.weights.columns if self.weights else []
        return list(dict.fromkeys([*in_weights, *self.where.value_columns])) if self.where else in_weights

    @property
    def label_columns(self) -> list[str]:
        """Those that it reads as labels."""
        return [*self.required, *(self.where.label_columns if self.where else ())]

    @property
    def stored_filter(self) -> Predicate | None:
        """`where`, if it can be judged from a batch as that is read, before any lags are taken."""
        if self.where is None or not self.timeline.lags.keys().isdisjoint(self.where.columns):
            return None
        return self.where.holds

    def filtered(self, predicate: Predicate) -> RowSelection:
        return self._replace(subset=partial(_both, self.subset, predicate) if self.subset else predicate)

    def apply(self, batch: Batch, missing: dict[str, np.ndarray]) -> Selected:
        """`missing` has the positions of the rows that lack each of the design's columns."""
        if self.takes_all and not missing:
            return Selected(None, None, Tally(rows=batch.size, n=batch.size))
        keep = self.subset(batch) if self.subset else None
        tally = Tally(rows=0, n=0)
        if self.where:
            keep, tally = _filter(self.where, batch, keep)
        candidates = _count(keep, batch)

        missing = missing | {name: rows for name, rows in self._missing(batch).items() if name not in missing}
        by_column = Counter(
            {name: len(rows) if keep is None else int(np.count_nonzero(keep[rows])) for name, rows in missing.items()}
        )
        keep = without_rows(keep, missing, batch.size)
        complete = _count(keep, batch) if missing else candidates
        tally = tally._replace(rows=complete, n=complete, incomplete=candidates - complete, missing=+by_column)
        if not self.weights:
            return Selected(keep, None, tally)

        weights, used = self.weights.of(batch, keep)
        if not used.all():
            keep = weights > 0 if keep is None else keep & (weights > 0)
            used = used[used > 0]
        tally = tally._replace(
            rows=len(used),
            n=int(used.sum()) if self.has_frequencies else len(used),
            log_weights=0.0 if self.has_frequencies else sum_of_logs(used),
            weightless=complete - len(used),
        )
        return Selected(keep, weights, tally)

    def _missing(self, batch: Batch) -> dict[str, np.ndarray]:
        labels = [name for name in self.required if name in batch.labels]
        values = [name for name in self.required if name in batch.values and name not in batch.labels]
        found = batch.missing(values, labels)
        for formula in self.compared:
            found |= formula.missing(batch, response=True)
        return found | (self.weights.missing(batch) if self.weights else {})


def notes_on_rows(tally: Tally, selection: RowSelection) -> list[str]:
    """What became of the rows that are not used, besides what the tally's `loss_warning` says."""
    found, is_counted = [], bool(tally.loss_warning())
    if selection.timeline.lags:
        found.append(
            f"Lags follow {printable(selection.timeline.description)}. One whose period has no row is missing."
        )
    if selection.where:
        note = f"{counted(tally.filtered, 'row')} left out by the filter ({printable(selection.where.label)})"
        found.append(f"{note}, which is undefined on {tally.undecided:,} of them." if tally.undecided else f"{note}.")
        found += tally.spelling_notes()
    if tally.incomplete and not is_counted:
        found.append(tally.missing_note())
    if tally.singletons:
        found.append(f"{counted(tally.singletons, 'singleton row')} dropped, for being alone in an absorbed level.")
    if tally.weightless:
        found.append(f"{counted(tally.weightless, 'row')} of weight 0 not counted.")
    return found


def _filter(where: RowExpression, batch: Batch, subset: np.ndarray | None) -> tuple[np.ndarray, Tally]:
    """The rows of the subset that pass, and the count of those that do not."""
    (true, false), unmatched = where.verdict(batch)
    if subset is not None:
        true, false = true & subset, false & subset
    filtered = _count(subset, batch) - _count(true, batch)
    return true, Tally(rows=0, n=0, filtered=filtered, undecided=filtered - _count(false, batch), unmatched=unmatched)


def without_rows(keep: np.ndarray | None, missing: dict[str, np.ndarray], size: int) -> np.ndarray | None:
    """The rows kept, less those that lack any column."""
    if not missing:
        return keep
    keep = np.ones(size, bool) if keep is None else keep.copy()
    for rows in missing.values():
        keep[rows] = False
    return keep


def _count(keep: np.ndarray | None, batch: Batch) -> int:
    return batch.size if keep is None else int(np.count_nonzero(keep))


def _both(first: Predicate, second: Predicate, batch: Batch) -> np.ndarray:
    return first(batch) & second(batch)
