"""Predictions, intervals and residuals for new rows: one out for each one in."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from ..advice import option, spelt
from ..block import Block
from ..display import listing
from ..errors import DataError, FitlineError, OptionError
from ..estimate import Estimate
from ..formula import Design
from ..formula.transforms import UNMARKED
from ..limits import require_between, require_choice
from ..rows.observations import reduce_batches
from ..rows.selection import RowSelection, without_rows
from ..sources import Batch, MemorySource
from ..sources.timeline import Timeline
from ..table import joined
from .aliasing import Aliasing
from .distributions import t_critical
from .projection import Projection

Columns: TypeAlias = Mapping[str, np.ndarray]

_CACHED_ROWS = 2**17  # the results for so many stay in the cache until they are copied to their place


@dataclass(slots=True)
class Predictor:
    """The options of one call, as a function of a batch. Every prediction is made here."""

    projection: Projection
    unseen: str = "error"
    back_transform: bool = False
    interval: str | None = None  # "prediction" or "confidence"
    level: float = 0.95
    design: Design = field(init=False)  # the estimate's, asking no more of the rows than these predictions need

    def __post_init__(self) -> None:
        estimate = self.estimate
        if self.interval is not None:
            if estimate.effects:
                raise FitlineError(
                    "This model has no intervals: they need the absorbed effects' own errors. With few enough levels, "
                    "write the factors as C(...) terms."
                )
            estimate.require_covariance("intervals")
            require_choice(
                spelt(python="The kind of interval", command="--interval"), self.interval, ("prediction", "confidence")
            )
            require_between(option("level"), self.level, 0, 1)
        require_choice(option("unseen"), self.unseen, ("error", "missing", "average"))
        self.design = self.projection.design_for_prediction
        if self.unseen == "average":
            self.design = estimate.design.for_prediction(self.projection.dropped, average_unseen=True)
        if self.back_transform and not estimate.design.logarithm:
            raise OptionError(
                f"{option('back_transform')} undoes a logarithm, and the response {estimate.design.response} is not "
                "one. Leave it out."
            )
        if self._needs_error_variance and estimate.estimator.error_variance(estimate) is None:
            raise estimate.lacks("back-transformed predictions" if self.back_transform else "prediction intervals")

    @property
    def estimate(self) -> Estimate:
        return self.projection.estimate

    @property
    def timeline(self) -> Timeline:
        """The fit's. Only its lags matter to a prediction."""
        return self.estimate.selection.timeline._replace(has_clock=False)

    @property
    def weight_columns(self) -> list[str]:
        """What each new row's weight is made from, if the answer depends on it."""
        weights = self.estimate.selection.weights
        return weights.columns if weights and not weights.frequencies and self._needs_error_variance else []

    @property
    def most_rows(self) -> int:
        return min(self.projection.most_rows, self.design.batch_rows) if self.interval else self.design.batch_rows

    def predict(self, data: Any) -> Columns:
        return self._over(data, self.columns, response=False)

    def residuals(self, data: Any) -> np.ndarray:
        return self._over(data, lambda batch: {"residual": self.batch_residuals(batch)}, response=True)["residual"]

    def columns(self, batch: Batch) -> Columns:
        """`prediction`, and for an interval `low` and `high`."""
        linear = self.projection.linear
        precise = linear.precise_fitted or (self.interval is not None and self.projection.precise)
        with np.errstate(all="ignore"):
            block, centre = self._evaluate(batch, linear.fitted, response=False, precise=precise)
            found = {"prediction": centre}
            error_variances = self._error_variances(batch) if self._needs_error_variance else 0.0
            if self.interval:
                covariance = self.estimate.require_covariance("intervals")
                working = self.projection.working(block)
                unit_variances = (
                    self.projection.robust_variances if covariance.sandwich else self.projection.unit_variances
                )
                variances = unit_variances(working) * covariance.scale
                if self.interval == "prediction":
                    if covariance.sandwich and covariance.sandwich.kind == "clustered":
                        # A cluster's own level has no robust variance. The new row's, most of the whole, is classical.
                        lacking = np.flatnonzero(np.isnan(variances))
                        variances[lacking] = self.projection.unit_variances(working.take(lacking)) * covariance.scale
                    variances += error_variances
                margin = np.sqrt(variances) * t_critical(self.level, covariance.df)
                found |= {"low": centre - margin, "high": centre + margin}
            return self._back_transformed(found, error_variances) if self.back_transform else found

    def batch_residuals(self, batch: Batch) -> np.ndarray:
        linear = self.projection.linear
        with np.errstate(all="ignore"):
            return self._evaluate(batch, linear.residuals, response=True, precise=linear.precise_residuals)[1]

    @property
    def _needs_error_variance(self) -> bool:
        return self.interval == "prediction" or self.back_transform

    def _over(self, data: Any, function: Callable[[Batch], Columns], *, response: bool) -> Columns:
        design, linear = self.design, self.projection.linear
        source = design.open(
            data, self.estimate.options, response=response, values=self.weight_columns, timeline=self.timeline
        )
        if not isinstance(source, MemorySource):
            return joined(reduce_batches(source, lambda batch: [function(batch)], operator.add, self.most_rows))
        size, rows = source.whole.size, min(self.most_rows, _CACHED_ROWS)
        if size <= rows and not source.whole.compiled:
            return function(source.whole)
        is_plain = not self.interval and self.estimate.solution.dependencies is None
        if is_plain and linear.is_one_product(design.stored_matrix(source.whole), residuals=response):
            return function(source.whole)  # the product shares out the rows itself
        names = ["residual"] if response else ["prediction", "low", "high"] if self.interval else ["prediction"]
        found = {name: np.empty(size) for name in names}

        def fill_in(batch: Batch) -> None:
            for name, values in function(batch).items():
                found[name][batch.start : batch.start + batch.size] = values

        reduce_batches(source, fill_in, lambda first, second: None, rows)
        return found

    def _evaluate(
        self, batch: Batch, function: Callable[[Block], np.ndarray], *, response: bool, precise: bool
    ) -> tuple[Block, np.ndarray]:
        """The batch's block, and the function of it, with NaN for a row that the model cannot score."""
        design, has_aliases = self.design, self.estimate.solution.dependencies is not None
        # Where any fault would show in the result, clean rows need no scan.
        if design.shows_faults and not (has_aliases or self.estimate.effects):
            block = design.block(batch, None, response=response, precise=precise, checked=False)
            values = function(block)
            if self._marked_as_missing(values, batch, response=response):
                return block, values
        block = self._block(batch, response=response, precise=precise)
        if has_aliases:
            broken = self._broken_identities(block)
            if design.fills and broken.any():
                # Columns that always lacked values together tell nothing of a gap in only one, so it goes unmarked.
                batch = replace(batch, values=batch.values | {UNMARKED: broken.any(axis=1)})
                block = self._block(batch, response=response, precise=precise)
                broken = self._broken_identities(block)
            block.keep = self._rows_that_keep_identities(block, batch, broken)
        values = function(block)
        if block.keep is not None:
            values[~block.keep] = np.nan
        return block, values

    def _marked_as_missing(self, values: np.ndarray, batch: Batch, *, response: bool) -> bool:
        """Give NaN to the rows that lack a value, and say whether all the others are finite."""
        if not batch.nulls and math.isfinite(values.dot(values)):
            return True
        # A null that is marked apart has some number in its place, and so does not show.
        is_suspect = reduce(np.logical_or, batch.nulls.values(), ~np.isfinite(values))
        rows, batch = rows_to_examine(batch, is_suspect)
        is_incomplete = self.design.incomplete(batch, response)
        if batch.nulls:
            values[rows] = np.where(is_incomplete, np.nan, values[rows])
        return bool((is_incomplete | np.isfinite(values[rows])).all())

    def _block(self, batch: Batch, *, response: bool, precise: bool) -> Block:
        estimate, skip_unseen = self.estimate, self.unseen == "missing"
        keep = without_rows(None, self.design.missing(batch, response), batch.size)
        block = self.design.block(batch, keep, response=response, precise=precise, skip_unseen=skip_unseen)
        if not estimate.effects:
            return block
        return estimate.effects.applied(
            block,
            batch,
            estimate.solution.aliased,
            skip_unseen=skip_unseen,
            precise=estimate.moments.precise,
            average_unseen=self.unseen == "average",
            average_gaps=self.design.fills,
        )

    def _broken_identities(self, block: Block) -> np.ndarray:
        """(rows, aliased terms), for the rows kept."""
        broken = self.projection.linear.breaks_dependency(block)
        return broken if block.keep is None else broken & block.keep[:, None]

    def _rows_that_keep_identities(self, block: Block, batch: Batch, broken: np.ndarray) -> np.ndarray:
        breaking = np.asarray(broken.any(axis=1))
        if breaking.any() and self.unseen != "missing":
            row = int(np.argmax(breaking))
            identities = listing(map(Aliasing(self.estimate).identity, np.flatnonzero(broken[row])[:3].tolist()))
            raise DataError(
                f"In every fitted row {identities}, but not at {batch.places([row])[0]}, so the model cannot tell what "
                f"to predict there. To leave such rows without a prediction, pass {option('unseen', 'missing')}."
            )
        return ~breaking if block.keep is None else block.keep & ~breaking

    def _error_variances(self, batch: Batch) -> np.ndarray | float:
        """σ²/w for each row."""
        variance = self.estimate.estimator.error_variance(self.estimate)
        assert variance is not None
        if not self.weight_columns:
            return variance
        weights = RowSelection(self.estimate.selection.weights).apply(batch, {}).weights
        assert weights is not None
        return variance / weights

    def _back_transformed(self, logs: Columns, error_variances: np.ndarray | float) -> Columns:
        """A mean is raised by the log-normal correction, and so are its confidence limits. A quantile is not."""
        logarithm = self.estimate.design.logarithm
        assert logarithm
        found = {}
        for name, values in logs.items():
            is_mean = name == "prediction" or self.interval == "confidence"
            found[name] = logarithm.undo(values, error_variances if is_mean else 0.0)
        return found


def rows_to_examine(batch: Batch, is_suspect: np.ndarray) -> tuple[slice | np.ndarray, Batch]:
    """The suspect rows, if they are so few that picking them out is quicker than a scan of all. Otherwise all."""
    if 8 * np.count_nonzero(is_suspect) >= batch.size:
        return slice(None), batch
    rows = np.flatnonzero(is_suspect)
    return rows, batch.take(rows)
