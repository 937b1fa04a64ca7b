"""Reading a line backwards: the x that gives a y, with all those whose interval holds that y (Fieller's method)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..advice import option
from ..display import counted, number, printable
from ..errors import FitlineError, OptionError
from ..estimate import Estimate
from ..extended import rounded
from ..limits import require_between, require_choice
from ..solvers.solution import column_shifts
from ..sources import Batch
from ..table import Table, unused_name
from .contrasts import Contrast
from .distributions import t_critical


def inversion_table(estimate: Estimate, given: Any, *, kind: str, level: float) -> Table:
    require_choice(option("kind"), kind, ("prediction", "confidence"))
    require_between(option("level"), level, 0, 1)
    design, responses, line = estimate.design, _as_numbers(given), _Line(estimate)
    covariance = estimate.require_covariance("intervals")
    offsets = (responses - line.height) / line.slope  # from the line's centre
    new_variances = line.new_row_variances(offsets, responses) if kind == "prediction" else 0.0

    # With u for the distance from the estimate, the limits are where (slope u)² = t² (v + 2 c u + var(slope) u²).
    t_squared = t_critical(level, covariance.df) ** 2
    (of_height, between), (_, of_slope) = line.covariance
    v = of_height + 2 * between * offsets + of_slope * offsets**2 + new_variances
    c = between + of_slope * offsets
    leading = line.slope**2 - t_squared * of_slope
    notes = list(estimate.warnings)
    if leading <= 0:
        low, high = np.full(len(offsets), -math.inf), np.full(len(offsets), math.inf)
        notes.append(
            f"The interval is unbounded. At this level the slope cannot be told from 0, so the line cannot rule out "
            f"any extreme of {printable(line.label)}."
        )
    else:
        root = np.sqrt((t_squared * c) ** 2 + leading * t_squared * v)
        low, high = (offsets + (t_squared * c + sign * root) / leading for sign in (-1, 1))
    if np.isnan(low).any():
        notes.append("There is no interval, since the residuals cannot show the line's errors.")
    if design.response_scale:
        notes.append(printable(f"The values given are taken as those of {design.response}, as predictions are."))
    if line.is_transformed:
        notes.append(printable(f"The estimate and its limits are values of {line.label}, not of the column in it."))
    elif design.has_dates:
        notes.append("A date is in days since 1970-01-01.")

    x, x_low, x_high = (line.in_own_scale(each) for each in (offsets, low, high))
    columns = {"term": np.full(len(x), line.label, object), "estimate": x, "ci_low": x_low, "ci_high": x_high}
    return Table({unused_name(design.response, columns): responses} | columns, notes)


class _Line:
    """Its height at its centre, which is near the predictor's mean, and its slope."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, design, layout = estimate, estimate.design, estimate.design.layout
        slopes = len(design.names) - layout.intercept
        if slopes != 1 or design.has_categories or design.absorbed or design.offsets:
            has = counted(slopes, "slope") if slopes != 1 else "a category, an offset or absorbed effects"
            raise FitlineError(f"invert is for a straight line in one number, and this model has {has}.")
        estimate.require_covariance("intervals")
        self.slope = float(estimate.solution.estimates[-1])
        if not abs(self.slope) > 0:
            raise FitlineError(f"The line's slope is {number(self.slope)}, so no x can be told from a y.")
        self._centre = float(column_shifts(layout, estimate.solution.shift)[-1])
        weights = np.array([[1, self._centre], [0, 1]]) if layout.intercept else np.array([[0.0], [1.0]])
        contrast = Contrast.of(estimate, weights)
        self.height, self.covariance = float(rounded(contrast.values)[0]), contrast.covariance_matrix()
        self._scale = design.scale_of(design.terms[0])
        self.is_transformed = bool(self._scale and not self._scale.logarithm)
        self.label = self._scale.original if self._scale and self._scale.logarithm else design.names[-1]

    def in_own_scale(self, offsets: np.ndarray) -> np.ndarray:
        """The predictor's values, with any logarithm undone."""
        values = offsets + self._centre
        with np.errstate(over="ignore"):
            return self._scale.logarithm.undo(values) if self._scale and self._scale.logarithm else values

    def new_row_variances(self, offsets: np.ndarray, responses: np.ndarray) -> np.ndarray | float:
        """Weights such as 1/x² or 1/y are taken at the estimate."""
        estimate, remedy = self._estimate, f"For a y that is known exactly, pass {option('kind', 'confidence')}."
        variance, weights = estimate.estimator.error_variance(estimate), estimate.selection.weights
        if variance is None:
            raise FitlineError(f"{estimate.lacks('prediction intervals')} {remedy}")
        if weights is None or weights.frequencies:
            return variance
        known = {self.label: self.in_own_scale(offsets), estimate.design.response: responses}
        if not known.keys() >= set(weights.columns):
            raise FitlineError(
                f"The interval needs the new reading's weight, and {printable(weights.text)} does not follow from its "
                f'x and y. Fit with weights such as "1/x^2". {remedy}'
            )
        with np.errstate(all="ignore"):
            at_estimates = weights.expression.values(Batch(len(offsets), known))
        if not (is_valid := (at_estimates > 0) & np.isfinite(at_estimates)).all():
            raise FitlineError(
                f"The weight {printable(weights.text)} is not a positive number where {estimate.design.response} is "
                f"{number(responses[np.argmin(is_valid)])}. {remedy}"
            )
        return variance / at_estimates


def _as_numbers(given: Any) -> np.ndarray:
    try:
        values = np.atleast_1d(np.asarray(given, float))
    except (TypeError, ValueError):
        values = np.array([math.nan])
    if values.ndim != 1 or not np.isfinite(values).all():
        raise OptionError(f"invert takes a finite value of the response, or a list of them, not {given!r:.80}.")
    return values
