"""Scores on other rows, against statsmodels' predictions and scikit-learn's metrics."""

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import close, firm_years, panel
from sklearn import metrics

import fitline

TRAIN, TEST = (panel(300, seed).assign(price=lambda rows: np.exp(rows.y / 4)) for seed in (1, 2))


def same_score(score, observed, predicted, weights=None):
    close(score.rmse, metrics.root_mean_squared_error(observed, predicted, sample_weight=weights))
    close(score.mae, metrics.mean_absolute_error(observed, predicted, sample_weight=weights))
    close(score.r_squared, metrics.r2_score(observed, predicted, sample_weight=weights))


@pytest.mark.parametrize(
    ("formula", "theirs"),
    [("y ~ x*g + poly(z, 2)", "y ~ x*g + z + I(z**2)"), ("y ~ 0 + x", "y ~ 0 + x"), ("y ~ x | g + h", "y ~ x + g + h")],
)
def test_held_out_rows(formula, theirs, tmp_path):
    fitline.fit(formula, TRAIN).save(tmp_path / "model.json")
    score = fitline.load(tmp_path / "model.json").score(TEST)
    same_score(score, TEST.y, smf.ols(theirs, TRAIN).fit().predict(TEST))
    assert (score.n, score.unscored, score.notes) == (300, 0, [])


def test_any_source(tmp_path):
    rows = panel(300_001, 3)
    rows.loc[::1000, "x"] = np.nan
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=70_001)
    model, used = fitline.fit("y ~ x + g", TRAIN), rows.dropna()
    predicted = smf.ols("y ~ x + g", TRAIN).fit().predict(used)
    for data in (rows, tmp_path / "rows.parquet", dd.from_pandas(rows, 3)):
        same_score(score := model.score(data), used.y, predicted)
        assert (score.n, score.unscored) == (len(used), 301)


def test_it_says_why_rows_were_not_scored():
    rows, model = TEST.copy(), fitline.fit("y ~ x + g", TRAIN)
    rows.loc[:2, "y"] = rows.loc[2:3, "x"] = np.nan
    rows.loc[3:5, "g"] = "new"
    score = model.score(rows, unseen="missing")
    same_score(score, TEST.y[6:], smf.ols("y ~ x + g", TRAIN).fit().predict(TEST[6:]))
    assert (score.n, score.unscored) == (294, 6)
    assert score.notes[0] == "4 rows not scored, for missing values: 3 in y and 2 in x."
    assert score.notes[1].startswith("2 rows not scored, for a level")
    with pytest.raises(fitline.DataError, match='"new" at data row 5'):
        model.score(rows)
    with pytest.raises(fitline.DataError, match=r"Nothing in the data can be scored.*3 in y"):
        model.score(rows[:3])


@pytest.mark.parametrize(("response", "base", "offset"), [("log(price)", np.e, 0), ("log10(price + 2)", 10, 2)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_logged_response(response, base, offset, weighted):
    model = fitline.fit(f"{response} ~ x + g", TRAIN, weights="w" if weighted else None)
    logs = TRAIN.assign(logged=np.log(TRAIN.price + offset))
    theirs = smf.wls("logged ~ x + g", logs, weights=TRAIN.w if weighted else 1).fit()
    weights = TEST.w if weighted else np.ones(300)
    logged, undone = model.score(TEST), model.score(TEST, back_transform=True)
    same_score(logged, np.log(TEST.price + offset) / np.log(base), theirs.predict(TEST) / np.log(base), weights)
    same_score(undone, TEST.price, np.exp(theirs.predict(TEST) + theirs.scale / weights / 2) - offset, weights)
    assert (logged.response, undone.response) == (response, "price")
    assert "back_transform=True" in str(logged)


@pytest.mark.parametrize("keyword", ["weights", "frequencies"])
def test_weights_apply_where_the_data_have_them(keyword):
    model = fitline.fit("y ~ x", TRAIN, **{keyword: "f"})
    predicted = smf.wls("y ~ x", TRAIN, weights=TRAIN.f).fit().predict(TEST)
    close(model.score(TRAIN).r_squared, model.r_squared)
    rows = TEST.astype({"f": float})
    rows.loc[0, "f"], rows.loc[1, "f"], rows.loc[2, ["f", "x"]] = 0, np.nan, [3, np.nan]
    same_score(score := model.score(rows), TEST.y[3:], predicted[3:], TEST.f[3:])
    assert (score.n, score.unscored) == ((297, 2) if keyword == "weights" else (TEST.f[3:].sum(), 4))
    same_score(score := model.score(TEST.drop(columns="f")), TEST.y, predicted)
    assert "Every row counts once" in score.notes[0]
    with pytest.raises(fitline.DataError, match="f is -1"):
        model.score(TEST.assign(f=-1))


def test_arrays():
    X, new = TRAIN[["x", "z"]].to_numpy(), TEST[["x", "z"]].to_numpy()
    model = fitline.fit_arrays(X, TRAIN.y, weights=TRAIN.w)
    predicted = smf.wls("y ~ x + z", TRAIN, weights=TRAIN.w).fit().predict(TEST)
    same_score(model.score(new, TEST.y), TEST.y, predicted)
    same_score(model.score((new, TEST.y, TEST.w)), TEST.y, predicted, TEST.w)
    with pytest.raises(fitline.DataError):
        model.score((new, TEST.y, TEST.w.to_numpy()[:5]))
    with pytest.raises(fitline.OptionError, match=r"\(X, y\)"):
        model.score(new)


def test_the_fits_filter_is_not_applied():
    later = TRAIN[TRAIN.year > 8]
    score = fitline.fit("y ~ x", TRAIN, where="year <= 8").score(later.drop(columns="year"))
    same_score(score, later.y, smf.ols("y ~ x", TRAIN[TRAIN.year <= 8]).fit().predict(later))
    assert "filter (year <= 8) is not applied" in score.notes[0]


def test_lags_come_from_the_rows_scored():
    rows = firm_years(1)
    model = fitline.fit("y ~ lag(x)", firm_years(), unit="firm", time="year")
    joined = rows.merge(rows.assign(year=rows.year + 1)[["firm", "year", "x"]], on=["firm", "year"]).dropna(
        subset="x_y"
    )
    same_score(score := model.score(rows), joined.y, model.estimates[0] + model.estimates[1] * joined.x_y)
    assert score.unscored == len(rows) - len(joined)


def test_a_constant_response_has_no_r_squared():
    score = fitline.fit("y ~ x", TRAIN, weights="w").score(TEST.assign(y=0.1))
    assert np.isnan(score.r_squared)
    assert score.to_dict()["r_squared"] is None
