"""Newey-West errors on a panel, against a loop over all pairs of rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, firm_years

import fitline
from fitline import NeweyWest

ALONG = {"unit": "firm", "time": "year"}


@pytest.fixture
def rows():
    return firm_years().dropna()


def by_pairs(rows, X, residuals, lags):
    scores, meat = X * np.asarray(residuals)[:, None], 0
    keys = list(zip(rows.firm, rows.year))
    for (firm, year), score in zip(keys, scores):
        for (other_firm, other_year), other in zip(keys, scores):
            if firm == other_firm and abs(year - other_year) <= lags:
                meat = meat + (1 - abs(year - other_year) / (lags + 1)) * np.outer(score, other)
    bread = np.linalg.inv(X.T @ X)
    return np.sqrt(np.diag(bread @ meat @ bread))


def fitted(X, y):
    return X @ np.linalg.lstsq(X, y)[0]


def dummies(column):
    return pd.get_dummies(column).to_numpy(float)


@pytest.mark.parametrize("lags", [0, 1, 3, 30])
def test_with_gaps_weights_and_categories(rows, monkeypatch, lags):
    monkeypatch.setattr("fitline.inference.covariance.lagged_products._RUN_ROWS", 17)
    model = fitline.fit("y ~ x + g", rows, where="z > 2", weights="z", se=NeweyWest(lags), **ALONG)
    used = rows[rows.z > 2]
    root = np.sqrt(used.z.to_numpy())
    X, y = np.column_stack([np.ones(len(used)), used.x, dummies(used.g)[:, 1:]]) * root[:, None], used.y * root
    close(model.std_errors, by_pairs(used, X, y - fitted(X, y), lags))


def test_with_absorbed_effects(rows):
    rows = pd.concat([rows[:1].assign(firm="alone"), rows], ignore_index=True)
    model = fitline.fit("y ~ x | firm + year", rows, se=NeweyWest(2), **ALONG)
    X = np.column_stack([rows.x, dummies(rows.firm), dummies(rows.year)[:, 1:]])
    close(model.std_errors, by_pairs(rows, X, rows.y - fitted(X, rows.y), 2)[:1])
    with pytest.raises(fitline.OptionError, match="give unit and time"):
        fitline.fit("y ~ x | firm", rows, se=NeweyWest(2))


def test_with_instruments(rows):
    model = fitline.fit("y ~ 1 | firm | x ~ z", rows, se=NeweyWest(2), **ALONG)
    X, Z = (np.column_stack([rows[name], dummies(rows.firm)]) for name in "xz")
    residuals = rows.y - X @ np.linalg.lstsq(fitted(Z, X), rows.y)[0]
    close(model.std_errors, by_pairs(rows, fitted(Z, X), residuals, 2)[:1])


def test_with_only_a_unit_or_only_a_time(rows):
    X = np.column_stack([np.ones(len(rows)), rows.x])
    residuals = rows.y - fitted(X, rows.y)
    expected = by_pairs(rows.assign(year=rows.groupby("firm").cumcount()), X, residuals, 2)
    close(fitline.fit("y ~ x", rows, unit="firm", se=NeweyWest(2)).std_errors, expected)
    series = rows.assign(firm=1, year=np.random.default_rng(0).permutation(300)[: len(rows)])
    close(fitline.fit("y ~ x", series, time="year", se=NeweyWest(2)).std_errors, by_pairs(series, X, residuals, 2))


def test_a_row_with_no_time_is_dropped(rows):
    rows = rows.assign(year=rows.year.mask(rows.index % 7 == 0))
    found, expected = (fitline.fit("y ~ x", each, se=NeweyWest(2), **ALONG) for each in (rows, rows.dropna()))
    assert found.n == len(rows.dropna())
    close(found.std_errors, expected.std_errors)
    assert len(found.influence(rows)) == found.n


def test_each_group_has_its_own_errors(rows):
    table = fitline.fit_groups("y ~ x", rows, "firm", time="year", se=NeweyWest(2)).to_pandas()
    own = rows[rows.firm == "f3"]
    X = np.column_stack([np.ones(len(own)), own.x])
    close(table[table.firm == "f3"].std_error, by_pairs(own, X, own.y - fitted(X, own.y), 2))


def test_the_default_lags_go_by_periods(rows):
    assert "Newey-West, 2 lags of year within firm" in str(fitline.fit("y ~ x", rows, se=NeweyWest(), **ALONG))
    assert "Newey-West, 4 lags" in str(fitline.fit("y ~ x", rows, se=NeweyWest()))


def test_times_that_no_lag_spans_get_a_note(rows):
    model = fitline.fit("y ~ x", rows.assign(year=5 * rows.year), se=NeweyWest(2), **ALONG)
    assert "allow for no correlation" in " ".join(model.notes)
