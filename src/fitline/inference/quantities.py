"""Linear combinations of the coefficients as a table, in which nothing that the data cannot determine has a number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..display import listing, printable
from ..estimate import Estimate
from ..extended import Numbers
from ..formula.filling import FILLING_CAUTION
from ..table import Table, unused_name
from .aliasing import Aliasing
from .coefficients import estimate_columns
from .contrasts import Contrast, combined


class Quantities(NamedTuple):
    """Some estimates. The data cannot determine one whose value is NaN."""

    values: np.ndarray
    errors: np.ndarray | None  # None if the model has none

    @classmethod
    def of(
        cls, estimate: Estimate, weights: Numbers, constants: Numbers = 0.0, *, hold_effects: bool = False
    ) -> Quantities:
        """Lβ + c, where `weights` is L. One that holds any absorbed effects has no error, since they have none."""
        undetermined = Aliasing(estimate).undetermined(weights, hold_effects=hold_effects)
        if estimate.covariance is None or (hold_effects and estimate.effects):
            return cls(np.where(undetermined, np.nan, combined(estimate, weights, constants)), None)
        contrast = Contrast.of(estimate, weights, constants)
        values, errors = np.where(undetermined, np.nan, [contrast.values, contrast.std_errors()])
        return cls(values, errors)

    def table(
        self, estimate: Estimate, labels: Mapping[str, np.ndarray], level: float, notes: Sequence[str] = ()
    ) -> Table:
        """With each one's own test and interval."""
        return self.table_of(estimate, labels, estimate_columns(estimate, self.values, self.errors, level), notes)

    def table_of(
        self,
        estimate: Estimate,
        labels: Mapping[str, np.ndarray],
        columns: Mapping[str, np.ndarray],
        notes: Sequence[str],
    ) -> Table:
        """`labels` are the columns that say what each is, and keep their names if those clash with the others."""
        columns = {unused_name(name, labels): values for name, values in columns.items()}
        cautions = [*estimate.warnings, FILLING_CAUTION] if estimate.tally.filled else estimate.warnings
        return Table({**labels, **columns}, [*cautions, *notes, *self._on_gaps(estimate, labels)])

    def _on_gaps(self, estimate: Estimate, labels: Mapping[str, np.ndarray]) -> list[str]:
        def named(rows: np.ndarray) -> str:
            texts = (", ".join(str(column[row]) for column in labels.values()) for row in rows)
            return printable(listing(f"({text})" if len(labels) > 1 else text for text in texts))

        notes = []
        if len(undetermined := np.flatnonzero(np.isnan(self.values))):
            notes.append(
                f"The data cannot determine the estimate for: {named(undetermined)}. It would rest on a combination of "
                "levels that has no rows, or on telling apart columns that always move together."
            )
        if estimate.covariance is None:
            notes.append(f"There are no standard errors: {estimate.estimator.limitation(estimate)}.")
        elif self.errors is not None and len(lacking := np.flatnonzero(np.isnan(self.errors) & ~np.isnan(self.values))):
            notes.append(
                f"The residuals cannot show the error for: {named(lacking)}. That comes of no rows to spare, a row of "
                "leverage 1, or a term that lies within one cluster."
            )
        return notes
