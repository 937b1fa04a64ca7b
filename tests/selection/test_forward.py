"""Forward folds, against scikit-learn's TimeSeriesSplit and real refits."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close, firm_years, panel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import fitline
from fitline import Forward, Lasso


def forward_errors(formula, frame, times, folds, **options):
    """For each fold of the distinct times, its rows' errors from a fit to the earlier rows."""
    periods = np.unique(times)
    for earlier, later in TimeSeriesSplit(folds).split(periods):
        model = fitline.fit(formula, frame[np.isin(times, periods[earlier])], **options)
        rows = frame[np.isin(times, periods[later])]
        yield rows.assign(error=model.residuals(rows, unseen="missing"))


def monthly():
    months = np.arange(120)
    sales = 100 + 0.5 * months + np.random.default_rng(0).normal(size=120).cumsum()
    return pd.DataFrame({"month": pd.date_range("2010-01-01", periods=120, freq="MS"), "sales": sales})


@pytest.mark.parametrize(("rows", "folds"), [(60, 5), (101, 5), (47, 2), (59, 9)])
def test_row_order_as_scikit_learn(rows, folds):
    frame = panel(rows)
    found = fitline.cross_validate("y ~ x + z", frame, Forward(folds))
    split, scoring = TimeSeriesSplit(folds), "neg_root_mean_squared_error"
    close(
        found.folds["rmse"], -cross_val_score(LinearRegression(), frame[["x", "z"]], frame.y, cv=split, scoring=scoring)
    )
    assert found.folds["start"].tolist() == [later[0] for _, later in split.split(frame)]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ poly(year, 2) + z", {"weights": "w"}),
        ("y ~ 0 + center(z)", {}),
        ("y ~ x + late", {}),
        ("y ~ x + I(year > 8)", {}),
        ("y ~ x | g", {}),
        ("y ~ x + scale(z) + g", {"penalty": Lasso(0.1)}),
        ("y ~ x + z + g", {"penalty": Lasso(0.1)}),
        ("y ~ x", {"frequencies": "f", "where": "year != 4"}),
    ],
)
def test_periods_in_any_order_equal_refits(formula, options):
    frame = panel().assign(late=lambda rows: rows.h.mask((rows.year > 6) & (rows.x > 1), "a"))
    frame = frame.assign(y=frame.y.mask(frame.year == 11), year=frame.year.mask(frame.index % 50 == 0))
    used = frame.dropna().query(options.get("where", "year > 0"))
    by_fold = list(forward_errors(formula, used, used.year, 3, **options))
    found = fitline.cross_validate(formula, frame, Forward(3), time="year", **options)
    scored = pd.concat(by_fold).dropna()
    weights = scored.w if "weights" in options else scored.f if "frequencies" in options else np.ones(len(scored))
    close(found.rmse**2, squared := np.average(scored.error**2, weights=weights))
    close(found.r_squared, 1 - squared / np.cov(scored.y, aweights=weights, bias=True))
    assert found.folds["unscored"].tolist() == [each.error.isna().sum() for each in by_fold]
    assert (found.unscored > 0) == ("late" in formula or ">" in formula)
    assert found.folds["start"].tolist() == [each.year.min() for each in by_fold]


@pytest.mark.parametrize("time", [None, "when"])
def test_any_source_and_only_the_rows_used(time, tmp_path):
    frame = panel(300_001)[["x", "z", "y"]]
    frame["when"] = pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).permutation(len(frame)), "s")
    frame.loc[:50_000:3, "x"] = np.nan
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=70_001)
    used = frame.dropna().query("z < 7")
    used = used.sort_values(time) if time else used
    scores = cross_val_score(
        LinearRegression(), used[["x"]], used.y, cv=TimeSeriesSplit(4), scoring="neg_mean_squared_error"
    )
    for data in (frame, tmp_path / "rows.parquet", dd.from_pandas(frame, 3)):
        close(fitline.cross_validate("y ~ x", data, Forward(4), time=time, where="z < 7").folds["rmse"] ** 2, -scores)


def test_a_panel_with_lags():
    rows = firm_years()
    made = rows.merge(rows.assign(year=rows.year + 1)[["firm", "year", "x"]], on=["firm", "year"]).dropna(subset="x_y")
    errors = pd.concat(forward_errors("y ~ x_y | firm", made, made.year, 5)).error
    found = fitline.cross_validate("y ~ lag(x) | firm", rows, unit="firm", time="year")
    close(found.rmse**2, np.mean(errors**2))
    assert found.unscored == errors.isna().sum()


def test_a_wiggly_trend_interpolates_well_and_forecasts_badly():
    series, formulas = monthly(), ["sales ~ poly(month, 8)", "sales ~ month"]
    shuffled = series.sample(frac=1, random_state=0)
    at_random, forward = fitline.compare(formulas, series), fitline.compare(formulas, shuffled, time="month")
    assert (at_random["rank"].tolist(), forward["rank"].tolist()) == ([1, 2], [2, 1])
    days, sales = (series.month - series.month[0]).dt.days, series.sales
    for degree, rmse in zip([8, 1], forward["rmse"]):
        errors = [
            sales[later] - np.polynomial.Legendre.fit(days[earlier], sales[earlier], degree)(days[later])
            for earlier, later in TimeSeriesSplit(5).split(days)
        ]
        close(rmse**2, np.mean(np.square(errors)))
    assert "earlier rows only, by month" in forward.notes[-1]


@pytest.mark.parametrize(
    ("formula", "options", "remedy"),
    [
        ("sales ~ month", {}, 'time="month"'),
        ("sales ~ poly(month, 2)", {"folds": "loo"}, 'time="month"'),
        ("sales ~ 1", {"folds": 10, "time": "month"}, "folds=Forward(5)"),
        ("sales ~ month", {"time": "month"}, None),
        ("sales ~ month", {"folds": Forward(3)}, None),
        ("month ~ sales", {}, None),
    ],
)
def test_random_folds_over_time_are_said_to_measure_interpolation(formula, options, remedy):
    for result in (
        fitline.cross_validate(formula, monthly(), **options),
        fitline.compare([formula], monthly(), **options),
    ):
        said = [note for note in result.notes if "interpolation" in note]
        assert [remedy in note for note in said] == ([True] if remedy else [])


def test_the_default_makes_do_with_few_periods(frame):
    assert fitline.cross_validate("y ~ x", frame, time="f").folds["start"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"folds": Forward(3), "time": "f"}, "It takes 4 periods to make 3 forward folds, and only 3"),
        ("y ~ x", {"time": "g"}, 'g is "[a-d]" at data row 1, which is neither a number nor a date'),
        ("y ~ x", {"folds": Forward(3), "unit": "firm"}, "Name that column with time"),
        ("y ~ x | year", {"time": "year"}, "an effect for each period"),
        ("y ~ poly(year, 7)", {"time": "year"}, "rows before 7, and those cannot be fitted.*Lower the degree"),
        ("y ~ x", {"folds": Forward}, r"Forward\(5\)"),
    ],
)
def test_refusals(frame, formula, options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.cross_validate(formula, frame, **options)


@pytest.mark.parametrize("count", [1, 2.5, True, "5"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(fitline.OptionError, match="whole number from 2"):
        Forward(count)


def test_a_time_makes_a_penalty_choose_alpha_by_forward_folds(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = fitline.fit("y ~ x + z + g", tmp_path / "rows.csv", penalty=Lasso(), time="year")
    for step in (10, 60):
        by_fold = forward_errors("y ~ x + z + g", frame, frame.year, 5, penalty=Lasso(model.path["alpha"][step]))
        close(model.path["rmse"][step] ** 2, np.mean(pd.concat(by_fold).error ** 2), 1e-6)
    model.save(tmp_path / "model.json")
    assert "5 forward folds along year" in " ".join(fitline.load(tmp_path / "model.json").notes)
    one_period = fitline.fit("y ~ x", frame.assign(year=1), penalty=Lasso(), time="year")
    assert one_period.alpha == fitline.fit("y ~ x", frame, penalty=Lasso()).alpha
    assert "Its folds are random, and do not follow year." in one_period.notes
