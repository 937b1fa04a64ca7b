"""Penalised groups and windows that are solved side by side equal their own fits."""

import numpy as np
import pandas as pd
import pytest
from helpers import close_with_gaps
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet

import fitline
from fitline.specification import Specification
from fitline.subsets.penalties import GivenPenalty

PENALTIES = [
    fitline.Ridge(0.3),
    fitline.Ridge(2, standardize=False),
    fitline.Lasso(0.2),
    fitline.Lasso(0.5, standardize=False),
    fitline.Lasso(1000),
    fitline.ElasticNet(0.3, 0.6),
]


@pytest.fixture(scope="module")
def rows():
    """The first groups have 1, 2 and 3 rows. One has no complete row, and one a constant response."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(14), [1, 2, 3, *[20] * 11])
    a, b, c, noise = rng.normal(size=(4, len(groups)))
    frame = pd.DataFrame({"g": groups, "a": 3 * a + 1000, "b": a + b / 2, "c": np.where(groups % 3, c, 0.1)})
    frame["y"] = np.where(groups == 7, 2.5, np.exp((a - b / 4 + noise) / 2))
    frame.loc[(frame.g == 5) | (frame.index % 19 == 18), "b"] = np.nan
    return frame.assign(copy=frame.b, w=rng.uniform(0.5, 2, len(groups)), f=rng.integers(1, 4, len(groups)))


def one_by_one(monkeypatch, call):
    with monkeypatch.context() as patch:
        patch.setattr(GivenPenalty, "of", lambda *_: None)
        return call()


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(y) ~ a + b + c", {}),
        ("log(y) ~ 0 + b + c", {"frequencies": "f"}),
        ("log(y) ~ b*c + copy", {"weights": "w"}),
        ("log(y) ~ 1", {}),
    ],
)
def test_groups(monkeypatch, rows, formula, options, penalty):
    def call():
        return fitline.fit_groups(formula, rows, "g", penalty=penalty, **options)

    found, expected = call(), one_by_one(monkeypatch, call)
    for column in ("estimate", "std_error", "p", "n", "r_squared"):
        assert_allclose(found[column], expected[column], rtol=1e-8, atol=1e-10, err_msg=column)
    assert set(found["status"]) <= {"ok", "no complete rows"}
    # Whether a constant response's slopes are 0 or 1e-56 decides whether its rows may lack an input.
    new = rows[(rows.g != 7) | rows.b.notna()]
    close_with_gaps(found.predict(new, back_transform=True), expected.predict(new, back_transform=True), 1e-8)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("options", [{"window": 12, "weights": "w"}, {"by": "g"}, {"halflife": 10}], ids=str)
def test_windows(monkeypatch, rows, options, penalty):
    def call():
        return fitline.fit_rolling("y ~ a + b + c", rows[:90], penalty=penalty, **options).to_pandas()

    assert_allclose(call(), one_by_one(monkeypatch, call), rtol=1e-8, atol=1e-10)


def test_windows_equal_scikit_learns_without_a_fit_of_each(monkeypatch, rows):
    frame = rows[-100:].dropna()
    monkeypatch.setattr(Specification, "fit", None)
    table = fitline.fit_rolling("y ~ a + b", frame, 30, penalty=fitline.ElasticNet(0.2, 0.8, standardize=False))
    for last in range(29, len(frame), 9):
        window = frame[last - 29 : last + 1]
        theirs = ElasticNet(0.2, l1_ratio=0.8, tol=1e-14, max_iter=10**5).fit(window[["a", "b"]], window.y)
        assert_allclose([table["a"][last], table["b"][last]], theirs.coef_, atol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ 0 + a + b*c", "y ~ scale(a) + b + c", "y ~ b + c + C(f)"])
@pytest.mark.parametrize("unseen", ["error", "average"])
def test_a_missing_input_does_not_matter_where_its_slope_is_zero(rows, formula, unseen):
    frame, penalty = rows[rows.g > 7].dropna(), fitline.Lasso(0.15)
    table = fitline.fit_groups(formula, frame, "g", penalty=penalty)
    new = frame.assign(b=frame.b.mask(frame.index % 3 == 0), c=frame.c.mask(frame.index % 2 == 0))
    predictions, residuals = table.predict(new, unseen=unseen), table.residuals(new)
    assert 0 < np.isnan(predictions).sum() < new.isna().any(axis=1).sum()
    for group, own in frame.groupby("g"):
        model, is_own = fitline.fit(formula, own, penalty=penalty), (new.g == group).to_numpy()
        assert_allclose(predictions[is_own], model.predict(new[is_own]), rtol=1e-8, atol=1e-10)
        assert_allclose(residuals[is_own], model.residuals(new[is_own]), rtol=1e-8, atol=1e-10)
