"""Predictions, intervals and residuals for new rows: one out for each one in."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..block import Block
from ..display import listing, number
from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..extended import rounded
from ..fitting.observations import RowSelection
from ..formula.matrix import MatrixDesign
from ..limits import require_between, require_choice
from ..solvers.solution import uncentred
from ..sources import Batch
from .distributions import t_critical
from .projection import Projection
from .statistics import VANISHING, reference_df, residual_variance


def dependency(estimate: Estimate, which: int) -> str:
    """The identity that makes the `which`th aliased term redundant, such as "total = a + b"."""
    solution, layout, names = estimate.solution, estimate.design.layout, estimate.design.names
    assert solution.dependencies is not None
    position = np.flatnonzero(solution.aliased)[which]
    weights = -rounded(uncentred(layout, solution.shift, solution.dependencies[:, which]))
    moments = estimate.moments
    spreads = np.sqrt(moments.all_gross_squares() / moments.weight)[layout.columns]
    floor = max(1e-8 * spreads[position], 1e-13 * abs(moments.means()[layout.columns[position]]))
    weights[position] = 0
    parts = [(weights[i], names[i]) for i in np.flatnonzero(np.abs(weights) * spreads > floor)]
    more = f" + {len(parts) - 8:,} more terms" if len(parts) > 8 else ""
    return f"{names[position]} = {linear_text(parts[:8], layout.intercept)}{more}"


def linear_text(parts: list[tuple[float, str]], intercept: bool, digits: int = 5, space: str = " ") -> str:
    """A sum such as "3 - 2 x + z". `space` stands within a term, so that a caller can keep each on one line."""
    text = ""
    for weight, name in parts:
        size = number(abs(weight), digits)
        term = size if intercept and name == "Intercept" else name if size == "1" else f"{size}{space}{name}"
        text += f" {'-' if weight < 0 else '+'}{space}{term}" if text else "-" * bool(weight < 0) + term
    return text or "0"


@dataclass
class Predictor:
    """The options of one call, as a function of a batch."""

    projection: Projection
    unseen: str = "error"
    back_transform: bool = False
    kind: str | None = None  # of interval
    level: float = 0.95

    def __post_init__(self) -> None:
        require_choice("unseen", self.unseen, ("error", "missing"))
        if self.back_transform and not self.projection.estimate.design.logarithm:
            response = self.projection.estimate.design.response
            raise OptionError(
                f"back_transform undoes a logarithm, and the response {response} is not one. Leave it out."
            )
        if self.kind is not None:
            require_choice("kind", self.kind, ("prediction", "confidence"))
            require_between("level", self.level, 0, 1)

    @property
    def needs_weights(self) -> bool:
        """Whether the answer depends on each new row's own error variance."""
        weights = self.projection.estimate.weights
        return bool(weights and not weights.frequencies and (self.kind == "prediction" or self.back_transform))

    @property
    def rows(self) -> int:
        return self.projection.most_rows if self.kind else self.projection.estimate.design.batch_rows

    def at_once(self, data: Any) -> np.ndarray | None:
        """The predictions in one BLAS call, if the data are a clean float64 matrix that needs nothing more."""
        if (
            type(data) is not np.ndarray
            or self.back_transform
            or not isinstance(self.projection.estimate.design, MatrixDesign)
        ):
            return None
        line = self.projection.plain_line
        if line is None or data.shape[1:] != line[0].shape or data.dtype != float or not data.flags.forc:
            return None
        with np.errstate(all="ignore"):
            values = data.dot(line[0])
            values += line[1]
            return values if math.isfinite(values.dot(values)) else None

    def columns(self, batch: Batch) -> dict[str, np.ndarray]:
        projection, estimate = self.projection, self.projection.estimate
        if not (self.kind or self.back_transform):
            return {"prediction": self._predictions(batch)}
        precise = projection.precise_predictions or (self.kind is not None and projection.precise)
        block = self._block(batch, False, precise)
        with np.errstate(all="ignore"):
            centre = self._usable(block, projection.predictions(block, projection.precise_predictions))
            variance = (
                estimate.solution.rss / estimate.tally.n if estimate.why_no_inference else residual_variance(estimate)
            )
            noise = variance if block.weights is None else variance / block.weights
            found = {"prediction": centre}
            if self.kind:
                spread = self._fitted_variances(block) * variance + (noise if self.kind == "prediction" else 0)
                margin = np.sqrt(spread) * t_critical(self.level, reference_df(estimate))
                found |= {"low": centre - margin, "high": centre + margin}
            if not self.back_transform:
                return found
            # A mean is raised by the log-normal correction, and so are its confidence limits. A quantile is not.
            assert estimate.design.logarithm
            base, undo = estimate.design.logarithm.ln_base, estimate.design.logarithm.undo
            means = found if self.kind == "confidence" else ["prediction"]
            return {
                name: undo(base * values + (base**2 * noise / 2 if name in means else 0))
                for name, values in found.items()
            }

    def residuals(self, batch: Batch) -> dict[str, np.ndarray]:
        block = self._block(batch, True, self.projection.precise_residuals)
        with np.errstate(all="ignore"):
            return {"residual": self._usable(block, self.projection.residuals(block))}

    def _predictions(self, batch: Batch) -> np.ndarray:
        projection, estimate = self.projection, self.projection.estimate
        precise = projection.precise_predictions
        with np.errstate(all="ignore"):
            if estimate.design.shows_faults and not batch.nulls and estimate.solution.dependencies is None:
                values = projection.predictions(
                    estimate.design.block(batch, None, response=False, checked=False), precise
                )
                if math.isfinite(values.sum()):
                    return values
            block = self._block(batch, False, precise)
            return self._usable(block, projection.predictions(block, precise))

    def _block(self, batch: Batch, response: bool, precise: bool) -> Block:
        estimate = self.projection.estimate
        design, skip = estimate.design, self.unseen == "missing"
        keep = RowSelection().apply(batch, design.missing(batch, response))[0]
        block = design.block(batch, keep, response=response, precise=precise, skip_unseen=skip)
        if self.needs_weights:
            block.weights = RowSelection(estimate.weights).apply(batch, {})[1]
        if estimate.solution.dependencies is not None:
            with np.errstate(all="ignore"):
                broken = self.projection.breaks_dependency(block)
            rows = np.logical_and(broken.any(axis=1), True if block.keep is None else block.keep)
            if rows.any() and not skip:
                row = int(np.argmax(rows))
                identities = listing(dependency(estimate, which) for which in np.flatnonzero(broken[row])[:3])
                raise DataError(
                    f"In every fitted row {identities}, but not at {batch.places([row])[0]}, "
                    "so the model cannot tell what to "
                    "predict there. To leave such rows without a prediction, "
                    'pass --unseen missing (unseen="missing" in Python).'
                )
            block.keep = ~rows if block.keep is None else block.keep & ~rows
        return block

    def _fitted_variances(self, block: Block) -> np.ndarray:
        projection, robust = self.projection, self.projection.estimate.robust
        working = projection.working(block)
        variances = projection.variances(working, robust=robust is not None)
        if robust and projection.estimate.solution.rss:
            least = VANISHING * projection.variances(working)
            exposure = np.sum(projection.in_effects(working, robust.blind) ** 2, axis=1) if len(robust.blind) else 0
            variances[(exposure > least) | (variances < least)] = np.nan
        return variances

    def _usable(self, block: Block, values: np.ndarray) -> np.ndarray:
        if block.keep is not None:
            values[~block.keep] = np.nan
        return values
