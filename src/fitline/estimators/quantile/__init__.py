"""Quantile regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...advice import spelt
from ...display import counted, number
from ...errors import OptionError
from ...estimate import Estimate, Fit
from ...extended import rounded
from ...inference.covariance import RobustErrors
from ...inference.covariance.hc import Heteroskedastic
from ...limits import require_between
from ...rows.observations import Observations
from ...solvers.problem import Problem
from ...solvers.solution import column_shifts
from ..loss import Loss, moved
from .errors import with_kernel_errors
from .minimum import minimum_of

_FEW_BEYOND = 10  # rows on the nearer side of the line, for each coefficient


@dataclass(frozen=True)
class Quantile(Loss):
    """The line with a share `q` of the rows below it: the exact minimum of the check loss. Give it to `fit` as `loss`.

    Args:
        q: between 0 and 1. The median is 0.5.

    Example:
        >>> model = fitline.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 60, 8, 10]}, loss=fitline.Quantile(0.5))
        >>> model.coef
        {'Intercept': 0.0, 'x': 2.0}
    """

    q: float = 0.5

    method = "quantile regression"
    has_scale = False
    why_not_from_moments = "A quantile fit needs all its rows"

    def __post_init__(self) -> None:
        require_between(spelt(python="The quantile q", command="--quantile"), self.q, 0, 1)
        object.__setattr__(self, "q", float(self.q))

    def fit(self, rows: Observations) -> Fit:
        start, layout = self.least_squares(rows), rows.layout
        if not start.rank:
            return start.fit._replace(details={"is_unique": True, "tolerance": 0.0})
        centred, shift, tolerance, is_unique = minimum_of(start, rows, self.q)
        rss = float(Problem.of(start.moments.about(shift), layout).rss(centred[None])[0])
        fit = moved(start, centred=centred, target_shift=shift[layout.target], rss=rss)

        # Tied data give estimates of exactly 0, which the arithmetic leaves at about 1e-30.
        sizes = np.sqrt(start.moments.all_gross_squares()[layout.columns] / start.moments.weight)
        offsets = np.abs(column_shifts(layout, shift))
        noise = 1e-10 * tolerance / np.where(sizes > 0, sizes, 1)
        noise[: layout.intercept] += noise @ offsets + 1e-28 * (
            np.abs(rounded(centred)) @ offsets + abs(shift[layout.target])
        )
        fit.solution.estimates[np.abs(fit.solution.estimates) < noise] = 0
        return fit._replace(details={"is_unique": is_unique, "tolerance": tolerance})

    def with_errors(self, estimate: Estimate, rows: Observations, errors: RobustErrors | None) -> Estimate:
        if isinstance(errors, Heteroskedastic):
            raise OptionError(
                "A quantile fit's own errors allow for unequal variance already. Leave out the HC errors."
            )
        return with_kernel_errors(estimate, rows, errors, self.q) if estimate.rank else estimate

    def of_errors(self, errors: np.ndarray, precisions: np.ndarray | float, scale: float) -> np.ndarray:
        return precisions * errors * (self.q - (errors < 0))

    def title(self, estimate: Estimate) -> str:
        kind = "Median regression" if self.q == 0.5 else f"Quantile regression at {self.q:.10g}"
        return f"Weighted {kind.lower()}" if estimate.selection.has_precision_weights else kind

    def predicted(self, response: str) -> str:
        return f"the median of {response}" if self.q == 0.5 else f"the {self.q:.10g} quantile of {response}"

    def facts(self, estimate: Estimate) -> list[str]:
        loss = estimate.fit.details.get("loss")
        return [] if loss is None else [f"Check loss {number(loss)}, the exact minimum"]

    def notes(self, estimate: Estimate) -> list[str]:
        details, notes = estimate.fit.details, []
        if not details["is_unique"]:
            notes.append(
                "The solution is not unique: other lines have the same loss, as any value between the middle two of an "
                "even number does. This is the lowest of them on average."
            )
        if estimate.covariance is None:
            return notes
        if details["on_line"] > max(2 * estimate.rank, estimate.rank + estimate.tally.rows / 50):
            notes.append(
                f"{counted(details['on_line'], 'row')} lie exactly on the line. The standard errors assume a response "
                "without such ties, and may be far off."
            )
        if (beyond := estimate.tally.n * min(self.q, 1 - self.q)) < _FEW_BEYOND * estimate.rank and self.q != 0.5:
            notes.append(
                f"Only about {number(beyond, 2)} rows are expected beyond this quantile, for "
                f"{counted(estimate.rank, 'coefficient')}, so the standard errors are rough."
            )
        return notes

    def limitation(self, estimate: Estimate) -> str:
        if estimate.covariance is None and estimate.df_resid <= 0:
            return "the fit passes through every row, with none to spare"
        if estimate.covariance is None:
            return "so many rows lie exactly on the line that the residuals' density there cannot be estimated"
        return "that rests on least squares, and this is a quantile fit"
