"""The fitted model that users hold. It delegates everything, and imports what a member needs only when it is used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import FitlineError
from .estimate import Estimate
from .inference import statistics
from .inference.influence import influence_table, joined
from .inference.prediction import Predictor
from .inference.projection import Projection
from .specification import fitted_rows, open_rows
from .table import Names, Table, unused_name

if TYPE_CHECKING:
    from .diagnostics.finding import Findings
    from .inference.hypotheses import Test
    from .report.summary import Summary


class Coefficients(Mapping[str, float]):
    """Estimates by term. A lookup ignores spaces, and `^` against `**`."""

    def __init__(self, names: tuple[str, ...], estimates: np.ndarray) -> None:
        self._names, self._index, self._estimates = names, Names(names), estimates

    def __getitem__(self, name: str) -> float:
        return float(self._estimates[self._index.position(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def _number(name: str) -> Any:
    return property(lambda model: model._goodness[name], doc=f"`{name}` of `to_dict()`, or None if it is undefined.")


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class Model:
    """A fitted linear model. It is immutable, and holds no rows of data.

    A model from `fit_arrays` takes X as its data, or (X, y) where the response is needed; the weights come last.
    """

    _estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__["_estimate"] = estimate

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._estimate,)

    df_resid, rank, sigma = _number("df_resid"), _number("rank"), _number("sigma")
    adj_r_squared, log_likelihood, aic, bic = map(_number, ("adj_r_squared", "log_likelihood", "aic", "bic"))
    r_squared, f_statistic, f_df, f_p = map(_number, ("r_squared", "f_statistic", "f_df", "f_p"))

    @property
    def formula(self) -> str:
        return self._estimate.design.text

    @property
    def scale_note(self) -> str | None:
        """Where the response is transformed, a sentence that says which scale the predictions are on."""
        from .report.words import scale_note

        return scale_note(self._estimate)

    @property
    def n(self) -> int:
        return int(self._estimate.tally.n)

    @property
    def names(self) -> list[str]:
        return list(self._estimate.design.names)

    @property
    def estimates(self) -> np.ndarray:
        """In the order of `names`, with NaN for an aliased term."""
        return _frozen(self._estimate.solution.estimates.view())

    @cached_property
    def coef(self) -> Coefficients:
        return Coefficients(self._estimate.design.names, self.estimates)

    @cached_property
    def std_errors(self) -> np.ndarray | None:
        return None if self._estimate.why_no_inference else _frozen(statistics.std_errors(self._estimate))

    @cached_property
    def covariance(self) -> np.ndarray | None:
        return None if self._estimate.why_no_inference else _frozen(statistics.covariance(self._estimate))

    @property
    def notes(self) -> list[str]:
        from .report.words import notes

        return notes(self._estimate)

    @property
    def converged(self) -> bool:
        return self._estimate.descent is None or self._estimate.descent.converged

    @property
    def trace(self) -> Table | None:
        """After descent, the cost and coefficients at each step. A long one is thinned."""
        descent = self._estimate.descent
        if descent is None:
            return None
        step, cost, gradient_norm, *terms = descent.trace.T.copy()
        return self._by_term({"step": step.astype(int), "cost": cost, "gradient_norm": gradient_norm}, terms)

    @property
    def alpha(self) -> float | None:
        return self._estimate.penalised.alpha if self._estimate.penalised else None

    @property
    def path(self) -> Table | None:
        """After alpha was chosen by cross-validation, the held-out error and the coefficients at each one tried."""
        chosen = self._estimate.penalised
        if chosen is None or chosen.path is None:
            return None
        alpha, rmse, error, *terms = chosen.path.T.copy()
        return self._by_term({"alpha": alpha, "rmse": rmse, "rmse_error": error}, terms)

    def coefficients(self, level: float = 0.95) -> Table:
        return statistics.coefficient_table(self._estimate, self.std_errors, level)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        extras = (
            {"alpha": self.alpha}
            if self._estimate.penalised
            else {"converged": self.converged}
            if self._estimate.descent
            else {}
        )
        return {
            "formula": self.formula,
            **self._goodness,
            **extras,
            "coefficients": self.coefficients().to_dicts(),
            "notes": self.notes,
        }

    def predict(self, data: Any, *, unseen: str = "error", back_transform: bool = False) -> np.ndarray:
        """A value for each row, on the scale of the formula's left side unless `back_transform` undoes its log.

        It is NaN where an input is missing. A row that the model cannot score, such as one with a new level, is
        refused, or with `unseen="missing"` is NaN too.
        """
        predictor = Predictor(self._projection, unseen, back_transform)
        if (values := predictor.at_once(data)) is not None:
            return values
        parts = self._per_row(predictor.columns, predictor, data)
        return parts[0]["prediction"] if len(parts) == 1 else joined(parts)["prediction"]

    def intervals(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        unseen: str = "error",
        back_transform: bool = False,
    ) -> Table:
        """`prediction`, `low` and `high`: for a new row, or with `kind="confidence"` for the mean of such rows."""
        self._require_inference("intervals")
        predictor = Predictor(self._projection, unseen, back_transform, str(kind), level)
        return joined(self._per_row(predictor.columns, predictor, data))

    def write_predictions(
        self,
        data: Any,
        destination: Any,
        *,
        interval: str | None = None,
        level: float = 0.95,
        unseen: str = "error",
        back_transform: bool = False,
    ) -> None:
        """Stream the data's columns and their predictions to a CSV or Parquet path, or as CSV to a binary stream."""
        from .exporting import write_predictions

        if interval:
            self._require_inference("intervals")
        write_predictions(Predictor(self._projection, unseen, back_transform, interval, level), data, destination)

    def residuals(self, data: Any, y: Any = None, *, unseen: str = "error") -> np.ndarray:
        """Observed less fitted, for each row."""
        predictor = Predictor(self._projection, unseen)
        return joined(self._per_row(predictor.residuals, predictor, _paired(data, y), response=True))["residual"]

    def cost(self, coef: Mapping[str, float] | None = None) -> float:
        """RSS/(2n) on the fitted rows, at the estimates or at any coefficients. A term left out counts as 0."""
        return statistics.cost(self._estimate, coef)

    def influence(self, data: Any, y: Any = None) -> Table:
        """Leverage, Cook's distance and scaled residuals, for each row that the fit used."""
        self._require_inference("influence measures")
        return influence_table(self._projection, fitted_rows(self._estimate, _paired(data, y)))

    def anova(self, kind: int = 2) -> Table:
        """Type II sums of squares, or with `kind=1` sequential ones. The F tests are classical."""
        from .inference.anova import anova_table

        self._require_inference("analysis of variance")
        return anova_table(self._estimate, kind)

    def vif(self) -> Table:
        """Generalised variance inflation factors, by term."""
        from .inference.anova import vif_table

        self._require_inference("variance inflation factors")
        return vif_table(self._estimate)

    def test(self, hypothesis: str) -> Test:
        """The F test of equations in term names, such as "rooms = 0, baths = 2*garage"."""
        from .inference.hypotheses import linear_test

        self._require_inference("tests")
        return linear_test(self._estimate, hypothesis)

    def check(self, data: Any, y: Any = None) -> Findings:
        """Whether the fit can be trusted, judged from the rows that it was fitted to."""
        from .diagnostics.check import check

        self._require_inference("checks")
        return check(self._projection, fitted_rows(self._estimate, _paired(data, y)))

    def update(self, data: Any, y: Any = None) -> Model:
        """A new model, equal to one fit on the old rows and these."""
        from .fitting.updating import require_updatable, update

        require_updatable(self._estimate)
        return Model(update(self._estimate, fitted_rows(self._estimate, _paired(data, y))))

    def plot(self, data: Any, y: Any = None) -> Any:
        """An Altair chart of the fit, with the cost by step after descent, or the path after choosing alpha."""
        from .report.charts import plot

        return plot(self._projection, fitted_rows(self._estimate, _paired(data, y)))

    def report(self, data: Any, path: Any) -> None:
        """Write one offline HTML page about the fit. It holds up to a few thousand rows of the data."""
        from .report.document import write_report

        write_report(self._projection, fitted_rows(self._estimate, data), self._summary(), self.coefficients(), path)

    def save(self, path: Any) -> None:
        from .store import save

        save(self._estimate, path)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        from .report.pages import render

        return render("summary.html", summary=self._summary(), standalone=True)

    @cached_property
    def _goodness(self) -> dict[str, Any]:
        return statistics.goodness(self._estimate)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self._estimate)

    def _summary(self) -> Summary:
        from .report.summary import Summary

        return Summary.of(self._estimate, self.coefficients(), self._goodness)

    def _per_row(
        self, function: Any, predictor: Predictor, data: Any, response: bool = False
    ) -> list[dict[str, np.ndarray]]:
        source, rows = (
            open_rows(self._estimate, data, response=response, weights=predictor.needs_weights),
            predictor.rows,
        )
        return source.reduce(lambda batch: list(map(function, batch.runs(rows))), list.__add__, rows)

    def _by_term(self, columns: dict[str, np.ndarray], terms: list[np.ndarray]) -> Table:
        theirs = dict(zip(self._estimate.design.names, terms)) if terms else {}
        return Table({unused_name(name, theirs): values for name, values in columns.items()} | theirs)

    def _require_inference(self, what: str) -> None:
        if reason := self._estimate.why_no_inference:
            raise FitlineError(f"This model has no {what}: {reason}.")


def _paired(data: Any, y: Any) -> Any:
    return data if y is None else (data, y)
