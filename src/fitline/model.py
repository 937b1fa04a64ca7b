"""The fitted model that users hold. It delegates everything, and imports what a member needs only when it is used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import FitlineError
from .estimate import Estimate
from .fitted_rows import fitted_rows, rows_to_check
from .inference import goodness
from .inference.coefficients import coefficient_table, std_errors
from .inference.contrasts import Contrast
from .inference.instruments import SpecificationTest, instrument_tests
from .inference.prediction import Predictor
from .inference.projection import Projection
from .report.maketables import MaketablesPlugin
from .rows.observations import Observations
from .table import Names, Table, unused_name
from .threads import with_serial_blas

if TYPE_CHECKING:
    from .diagnostics.finding import Findings
    from .inference.hypotheses import Test
    from .report.drawing import AnyChart
    from .report.summary import Summary
    from .selection.scoring import Score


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


class Model(MaketablesPlugin):
    """A fitted linear model, from `fit`, `fit_arrays` or `load`. It is immutable, and holds no rows of data.

    Print it for the summary. A number that it cannot supply is None, and a method refuses with the reason.

    A method's `data` is anything that `fit` takes. For a model from `fit_arrays` it is X, or where more is needed the
    tuple of X, y and whichever other arrays the fit was given.

    Example:
        >>> houses = "examples/houses.csv"
        >>> model = fitline.fit("price ~ area + rooms", houses)
        >>> round(model.coef["area"], 2), round(model.r_squared, 3)
        (139.41, 0.516)
    """

    _estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__["_estimate"] = estimate

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable.")

    def __reduce__(self) -> tuple[type[Model], tuple[Estimate]]:
        return Model, (self._estimate,)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        from .report.pages import render

        return render("summary.html", summary=self._summary(), standalone=True)

    @property
    def formula(self) -> str:
        """As it was written."""
        return self._estimate.design.text

    @property
    def names(self) -> list[str]:
        """Of the terms, one for each coefficient."""
        return list(self._estimate.design.names)

    @property
    def estimates(self) -> np.ndarray:
        """In the order of `names`, with NaN for an aliased term."""
        return _read_only(self._estimate.solution.estimates)

    @cached_property
    def coef(self) -> Coefficients:
        """A mapping from term to estimate."""
        return Coefficients(self._estimate.design.names, self.estimates)

    @cached_property
    @with_serial_blas
    def std_errors(self) -> np.ndarray | None:
        """In the order of `names`, with NaN for a term that has none."""
        errors = std_errors(self._estimate)
        return None if errors is None else _read_only(errors)

    @cached_property
    @with_serial_blas
    def covariance(self) -> np.ndarray | None:
        """Of the estimates, by the model's own kind of errors."""
        if self._estimate.covariance is None:
            return None
        return _read_only(Contrast.of_coefficients(self._estimate).covariance_matrix())

    @property
    def n(self) -> int:
        """The observations: the rows used, or the sum of their frequencies."""
        return int(self._estimate.tally.n)

    @property
    def rank(self) -> int | None:
        """The coefficients that have an estimate."""
        return self._estimate.statistics.rank

    @property
    def df_resid(self) -> int | None:
        """The residual degrees of freedom: n, less the rank and any absorbed effects."""
        return self._estimate.statistics.df_resid

    @property
    def r_squared(self) -> float | None:
        """The share of the response's variation that is fitted: about its mean, or without an intercept about 0."""
        return self._estimate.statistics.r_squared

    @property
    def adj_r_squared(self) -> float | None:
        """R², adjusted for the number of coefficients."""
        return self._estimate.statistics.adj_r_squared

    @property
    def within_r_squared(self) -> float | None:
        """With absorbed effects, the share that is fitted of the variation that they leave."""
        return self._estimate.statistics.within_r_squared

    @property
    def first_stage_f(self) -> Mapping[str, float] | None:
        """With instruments, their F test in each instrumented term's first stage, by the model's own kind of errors."""
        tests = instrument_tests(self._estimate)
        return tests and tests.first_stage_f

    @property
    def wu_hausman(self) -> SpecificationTest | None:
        """With instruments, the test that least squares would have been consistent too."""
        tests = instrument_tests(self._estimate)
        return tests and tests.wu_hausman

    @property
    def sargan(self) -> SpecificationTest | None:
        """With more instruments than are needed, the test that they agree."""
        tests = instrument_tests(self._estimate)
        return tests and tests.sargan

    @property
    def sigma(self) -> float | None:
        """The residual standard error."""
        return self._estimate.statistics.sigma

    @property
    def f_statistic(self) -> float | None:
        """For every slope being 0, by the model's own kind of errors."""
        return self._estimate.statistics.f_statistic

    @property
    def f_df(self) -> int | None:
        """How many slopes that tests."""
        return self._estimate.statistics.f_df

    @property
    def f_p(self) -> float | None:
        """The p-value of `f_statistic`."""
        return self._estimate.statistics.f_p

    @property
    def log_likelihood(self) -> float | None:
        """For normal errors."""
        return self._estimate.statistics.log_likelihood

    @property
    def aic(self) -> float | None:
        """Akaike's criterion. As in R, the error variance counts as a parameter."""
        return self._estimate.statistics.aic

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion, which counts parameters as `aic` does."""
        return self._estimate.statistics.bic

    @property
    def alpha(self) -> float | None:
        """A penalty's strength, given or chosen."""
        return self._estimate.statistics.alpha

    @property
    def converged(self) -> bool:
        """False if a descent was stopped short."""
        return self._estimate.fit.converged

    @property
    def trace(self) -> Table | None:
        """After descent: `step`, `cost`, `gradient_norm` and the coefficients. A long one is thinned."""
        if self._estimate.fit.trace is None:
            return None
        step, cost, gradient_norm, *terms = self._estimate.fit.trace.rows.T.copy()
        return self._with_terms({"step": step.astype(int), "cost": cost, "gradient_norm": gradient_norm}, terms)

    @property
    def path(self) -> Table | None:
        """After alpha was chosen: each `alpha` tried, its held-out `rmse` and `rmse_error`, and the coefficients."""
        if self._estimate.fit.path is None:
            return None
        alpha, rmse, rmse_error, *terms = self._estimate.fit.path.T.copy()
        return self._with_terms({"alpha": alpha, "rmse": rmse, "rmse_error": rmse_error}, terms)

    @property
    @with_serial_blas
    def notes(self) -> list[str]:
        """Sentences about what was left out or assumed, as the summary shows them."""
        from .report.words import notes

        return notes(self._estimate)

    @property
    def scale_note(self) -> str | None:
        """Where the response is transformed, a sentence that says which scale the predictions are on."""
        from .report.words import scale_note

        return scale_note(self._estimate)

    def coefficients(self, level: float = 0.95) -> Table:
        """Each term's estimate, standard error, t test and confidence interval at the given `level`.

        >>> model.coefficients().columns
        ['term', 'estimate', 'std_error', 't', 'p', 'ci_low', 'ci_high']
        """
        return coefficient_table(self._estimate, self.std_errors, level)

    def effects(self) -> Table:
        """The absorbed effects: a `factor`, a `level` and its `estimate` in each row.

        >>> fitline.fit("price ~ area | type", houses).effects()["level"].tolist()
        ['Duplex', 'OneFam', 'Twnhs', 'TwnhsE', 'TwoFmCon']
        """
        if self._estimate.effects is None:
            raise FitlineError('This model has no absorbed effects. They follow a "|", as in y ~ x | firm.')
        return self._estimate.effects.table(self._estimate.solution)

    def to_dict(self) -> dict[str, Any]:
        """The formula, the numbers, the coefficients and the notes, as plain values that are fit for strict JSON.

        >>> model.to_dict()["n"]
        2930
        """
        numbers = self._estimate.statistics._asdict()
        for name in ("alpha", "converged", "within_r_squared"):
            if numbers[name] is None:
                del numbers[name]
        if tests := instrument_tests(self._estimate):
            numbers["first_stage_f"] = dict(self._estimate.fit.details["first_stage_f"])
            numbers |= {
                name: test and asdict(test)
                for name, test in (("wu_hausman", tests.wu_hausman), ("sargan", tests.sargan))
            }
        return {"formula": self.formula, **numbers, "coefficients": self.coefficients().to_dicts(), "notes": self.notes}

    @with_serial_blas
    def predict(self, data: Any, *, unseen: str = "error", back_transform: bool = False) -> np.ndarray:
        """A value for each row of `data`, on the scale of the formula's left side. It is NaN where an input is missing.

        Lags are taken within `data`, so it must hold the earlier periods too.

        Args:
            unseen: for a row that the model cannot score, such as one with a new level: "error"; "missing" for NaN;
                or "average", to take a new level as the fitted rows' average level.
            back_transform: for a logged response, whether to give the mean of the response itself.

        >>> model.predict({"area": [1000, 2000], "rooms": 6}).round().tolist()
        [116020.0, 255427.0]
        """
        return Predictor(self._projection, unseen=unseen, back_transform=back_transform).predict(data)["prediction"]

    @with_serial_blas
    def intervals(
        self,
        data: Any,
        kind: str = "prediction",
        level: float = 0.95,
        *,
        unseen: str = "error",
        back_transform: bool = False,
    ) -> Table:
        """`prediction`, `low` and `high` for each row of `data`. `unseen` and `back_transform` are as in `predict`.

        Args:
            kind: "prediction" for a new row, or "confidence" for the mean of such rows.
            level: the coverage.

        >>> model.intervals({"area": 1000, "rooms": 6}, "confidence")["low"].round().tolist()
        [112682.0]
        """
        predictor = Predictor(
            self._projection, unseen=unseen, back_transform=back_transform, interval=str(kind), level=level
        )
        return Table(predictor.predict(data))

    @with_serial_blas
    def write_predictions(
        self,
        data: Any,
        destination: Any,
        *,
        interval: str | None = None,
        level: float = 0.95,
        unseen: str = "error",
        back_transform: bool = False,
    ) -> list[str]:
        """Stream the columns of `data` and their predictions to a file.

        `level`, `unseen` and `back_transform` are as in `intervals`. It returns sentences that name any lines of a
        file that were left out as not rows of data.

        Args:
            destination: a path that ends in .csv, .tsv or .parquet, or a binary stream for CSV.
            interval: "prediction" or "confidence", to add `low` and `high`.

        >>> model.write_predictions(houses, "priced.csv", interval="prediction")
        []
        """
        from .exporting import write_predictions

        predictor = Predictor(
            self._projection, unseen=unseen, back_transform=back_transform, interval=interval, level=level
        )
        return write_predictions(predictor, data, destination)

    @with_serial_blas
    def residuals(self, data: Any, y: Any = None, *, unseen: str = "error") -> np.ndarray:
        """Observed less fitted, for each row of `data`. `y` is for a model of arrays, and `unseen` is as in `predict`.

        >>> model.residuals(houses)[:2].round().tolist()
        [18555.0, -7547.0]
        """
        return Predictor(self._projection, unseen=unseen).residuals(_paired(data, y))

    @with_serial_blas
    def score(self, data: Any, y: Any = None, *, unseen: str = "error", back_transform: bool = False) -> Score:
        """How well it predicts `data`, and `y` with X: `.rmse`, `.mae`, `.r_squared`, `.n` and `.unscored`.

        `unseen` is as in `predict`. With `back_transform`, a logged response is scored on its own scale.

        >>> round(model.score(houses).r_squared, 3)
        0.516
        """
        from .selection.scoring import score

        return score(self._projection, _paired(data, y), unseen=unseen, back_transform=back_transform)

    @with_serial_blas
    def cost(self, coef: Mapping[str, float] | None = None) -> float:
        """RSS/(2n) on the fitted rows: at the estimates, or at `coef`, where a term that is left out counts as 0.

        >>> model.cost() < model.cost({"area": 120})
        True
        """
        return goodness.cost(self._estimate, coef)

    @with_serial_blas
    def influence(self, data: Any, y: Any = None) -> Table:
        """Leverage, Cook's distance and scaled residuals for each row used, given the fitted `data`, and `y` with X.

        For a Huber or MM fit, it has each row's `weight`.

        >>> table = model.influence(houses)
        >>> int(table["row"][table["cooks_distance"].argmax()])
        1498
        """
        return self._estimate.estimator.influence(self._projection, lambda: self._rows(data, y))

    @with_serial_blas
    def anova(self, kind: int = 2) -> Table:
        """Sums of squares and F tests by term, of the `kind` 1, 2 or 3. Kinds 2 and 3 use the model's own errors.

        >>> model.anova()["term"].tolist()
        ['area', 'rooms', 'Residuals']
        """
        from .inference.anova import anova_table

        return anova_table(self._estimate, kind)

    @with_serial_blas
    def vif(self) -> Table:
        """Generalised variance inflation factors, by term.

        >>> model.vif()["gvif"].round(2).tolist()
        [2.88, 2.88]
        """
        from .inference.anova import vif_table

        return vif_table(self._estimate)

    @with_serial_blas
    def test(self, hypothesis: str) -> Test:
        """The F test of a `hypothesis`: linear equations in term names, with commas between them.

        The name of a category, or of any term with several columns, stands for all its coefficients.

        >>> model.test("area = 140, rooms = -11000").p > 0.05
        True
        """
        from .inference.hypotheses import linear_test

        return linear_test(self._estimate, hypothesis)

    @with_serial_blas
    def estimate(self, *expressions: str, level: float = 0.95) -> Table:
        """Each of the `expressions` in the terms, with its error and its interval at that `level`.

        One that is not linear takes the delta method. It may use exp, expm1, log, sqrt and abs.

        >>> model.estimate("100*area + rooms", "rooms / area")["estimate"].round().tolist()
        [2915.0, -79.0]
        """
        from .inference.delta_method import estimate_table

        return estimate_table(self._estimate, expressions, level)

    @with_serial_blas
    def means(
        self, data: Any, column: str, *, by: Any = None, at: Any = None, balanced: bool = False, level: float = 0.95
    ) -> Table:
        """The mean prediction over the rows of `data`, with `column` set to each of its levels.

        Args:
            by: a column, or several, within whose groups to take the means.
            at: the values to set `column` to; or a mapping from any of the model's columns to theirs.
            balanced: whether to weigh the other categories' levels equally, and hold numbers at their means.
            level: the intervals' coverage.

        >>> model.means(houses, "rooms", at=[5, 7])["estimate"].round().tolist()
        [196706.0, 174655.0]
        """
        from .marginal.tables import Question, means_table

        question = Question.of(self._estimate, column, by, at)
        return means_table(self._estimate, data, question, balanced=balanced, level=level)

    @with_serial_blas
    def contrasts(
        self,
        data: Any,
        column: str,
        *,
        by: Any = None,
        at: Any = None,
        balanced: bool = False,
        adjust: str | None = "tukey",
        level: float = 0.95,
    ) -> Table:
        """The difference of each two `means`, the later less the earlier.

        Args:
            adjust: how p and the intervals allow for all the pairs in a group: "tukey", "holm" or None.
            data, column, by, at, balanced, level: as in `means`.

        >>> model.contrasts(houses, "rooms", at=[5, 6, 7])["contrast"].tolist()
        ['6 - 5', '7 - 5', '7 - 6']
        """
        from .marginal.tables import Question, contrasts_table

        question = Question.of(self._estimate, column, by, at)
        return contrasts_table(self._estimate, data, question, balanced=balanced, adjust=adjust, level=level)

    @with_serial_blas
    def slopes(self, data: Any, column: str, *, by: Any = None, at: Any = None, level: float = 0.95) -> Table:
        """The mean over the rows of `data` of the prediction's derivative in `column`, through every term that uses it.

        `by`, `at` and `level` are as in `means`.

        >>> fitline.fit("price ~ area + I(area^2)", houses).slopes(houses, "area")["estimate"].round(1).tolist()
        [119.4]
        """
        from .marginal.tables import Question, slopes_table

        return slopes_table(self._estimate, data, Question.of(self._estimate, column, by, at), level=level)

    @with_serial_blas
    def invert(self, y: Any, level: float = 0.95, *, kind: str = "prediction") -> Table:
        """For a line in one predictor, the x that gives `y`, or each of several, with its interval at that `level`.

        The `kind` is "prediction" if `y` is one new reading, or "confidence" if it is a mean that is known exactly.

        >>> fitline.fit("price ~ area", houses).invert(200_000)["estimate"].round().tolist()
        [1672.0]
        """
        from .inference.calibration import inversion_table

        return inversion_table(self._estimate, y, kind=kind, level=level)

    @with_serial_blas
    def check(self, data: Any, y: Any = None) -> Findings:
        """Whether the fit can be trusted, judged from the fitted `data`, and `y` with X.

        >>> model.check(houses)["unequal_variance"].status
        'warning'
        """
        from .diagnostics.check import check

        self._estimate.require_least_squares("checks")
        return check(self._projection, rows_to_check(self._estimate, _paired(data, y)))

    @with_serial_blas
    def update(self, data: Any, y: Any = None) -> Model:
        """A new model, equal to one fit to the old rows and those of `data`, and `y` with X.

        >>> model.update({"price": 180_000, "area": 1400, "rooms": 6}).n
        2931
        """
        from .updating import require_updatable, update

        require_updatable(self._estimate)
        return Model(update(self._estimate, self._rows(data, y)))

    @with_serial_blas
    def plot(self, data: Any, y: Any = None, *, x: str | None = None, by: str | None = None) -> AnyChart:
        """An Altair chart of the fit over `data`, and `y` with X. It has the cost by step, or the path of alpha, too.

        Args:
            x: a column to draw the mean prediction along instead, with its band and the partial residuals.
            by: with `x`, a column whose values each get a curve.

        >>> fitline.save_chart(model.plot(houses), "fit.svg")
        >>> fitline.save_chart(model.plot(houses, x="area", by="type"), "area.svg")
        """
        from .report.charts import plot
        from .report.curves import plot_curves

        if x is not None or by is not None:
            return plot_curves(self._projection, _paired(data, y), x, by)
        return plot(self._projection, self._rows(data, y))

    @with_serial_blas
    def report(self, data: Any, path: Any) -> None:
        """Write one offline HTML page about the fit to `path`. It holds up to a few thousand rows of the fitted `data`.

        >>> model.report(houses, "report.html")
        """
        from .report.document import write_report

        write_report(self._projection, data, self.coefficients(), path)

    def save(self, path: Any) -> None:
        """Write the model to `path` as JSON, for `load`. It holds no rows.

        >>> model.save("model.json")
        """
        from .store import save

        save(self._estimate, path)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self._estimate)

    def _rows(self, data: Any, y: Any = None) -> Observations:
        return fitted_rows(self._estimate, _paired(data, y))

    @with_serial_blas
    def _summary(self) -> Summary:
        from .report.summary import Summary

        return Summary.of(self._estimate, self.coefficients())

    def _with_terms(self, columns: dict[str, np.ndarray], terms: list[np.ndarray]) -> Table:
        """A table of these columns and then one for each term. A term keeps its name if they clash."""
        by_term = dict(zip(self._estimate.design.names, terms)) if terms else {}
        return Table({unused_name(name, by_term): values for name, values in columns.items()} | by_term)


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _paired(data: Any, y: Any) -> Any:
    return data if y is None else (data, y)
