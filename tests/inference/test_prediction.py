"""Predictions and their intervals."""

import numpy as np
import pandas as pd
import pytest
from helpers import close, close_with_gaps
from scipy.sparse import csr_array

import fitline


@pytest.mark.parametrize(
    ("function", "undo"), [("log", np.exp), ("log10", lambda value: 10**value), ("log1p", np.expm1)]
)
def test_back_transform(frame, function, undo):
    model = fitline.fit(f"{function}(z) ~ x", frame)
    base = np.log(10) if function == "log10" else 1
    logged = model.intervals(frame)
    plain = model.intervals(frame, back_transform=True)
    close(plain["low"], undo(logged["low"]))
    close(plain["prediction"], undo(logged["prediction"] + base * model.sigma**2 / 2))
    with pytest.raises(fitline.OptionError, match="logarithm"):
        fitline.fit("z ~ x", frame).predict(frame, back_transform=True)


def test_a_prediction_interval_needs_the_new_weights(frame):
    model = fitline.fit("y ~ x", frame, weights="w")
    assert len(model.intervals({"x": 1}, "confidence")) == 1
    with pytest.raises(fitline.DataError, match='"w"'):
        model.intervals({"x": 1})


@pytest.mark.parametrize(
    "right",
    ["x + g + h", "x*g*h", "x + x:g + h", "ns(x, 3)*g + h", "x + g | h", "x | g + h", "x + I(x + 1e-8*z) + g + h"],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_new_level_is_the_average_level(frame, right, weights, tmp_path):
    fitline.fit(f"y ~ {right}", frame, weights=weights).save(tmp_path / "model.json")
    model, row = fitline.load(tmp_path / "model.json"), {"x": 0.7, "z": 2}
    in_g, in_h = (frame.assign(n=1).groupby(name)[weights or "n"].sum() for name in "gh")
    by_cell = np.array([model.predict(row | {"g": level, "h": in_h.index}) for level in in_g.index])
    by_h = np.average(by_cell, 0, in_g)
    new = row | {"g": ["new", "a", "new", None], "h": ["q", "q", "new", "q"]}
    expected = [by_h[1], by_cell[0, 1], np.average(by_h, 0, in_h), np.nan]
    close_with_gaps(model.predict(new, unseen="average"), expected)
    with pytest.raises(fitline.DataError, match='unseen="average"'):
        model.predict(new)


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_the_interval_of_the_average_level(frame, se):
    dummies = pd.get_dummies(frame.g, drop_first=True, dtype=float)
    centred = frame.join(dummies - dummies.mean())
    expected = fitline.fit("y ~ x*(b + c + d)", centred, se=se).intervals({"x": 2, "b": 0, "c": 0, "d": 0})
    found = fitline.fit("y ~ x*g", frame, se=se).intervals({"x": 2, "g": "new"}, unseen="average")
    close([found[name] for name in found], [expected[name] for name in found])


def test_an_update_moves_the_average_level(frame):
    ordered = frame.sort_values("g")
    model = fitline.fit("y ~ g", ordered[:150]).update(ordered[150:])
    close(model.predict({"g": "new"}, unseen="average"), [frame.y.mean()])


def test_an_average_that_the_rows_do_not_determine_is_refused(frame):
    model = fitline.fit("y ~ g*h", frame.query("g != 'b' | h != 'q'"))
    with pytest.raises(fitline.DataError, match="cannot tell"):
        model.predict({"g": "new", "h": "q"}, unseen="average")


def test_a_column_that_a_lasso_dropped_is_not_needed(frame, tmp_path):
    fitline.fit("y ~ x + z + log(w) + h + h:z", frame, penalty=fitline.Lasso(0.5)).save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    assert [name for name, value in model.coef.items() if value] == ["Intercept", "x", "z"]
    expected = model.coef["Intercept"] + model.coef["x"] * frame.x + model.coef["z"] * frame.z
    for rows in (frame[["x", "z"]], frame.assign(w=np.nan, h="new"), frame.assign(w=-1, h=None)):
        close(model.predict(rows), expected)
    model.write_predictions(frame[["x", "z"]], tmp_path / "out.csv")
    close(pd.read_csv(tmp_path / "out.csv").prediction, expected)
    with pytest.raises(fitline.DataError, match='"z"'):
        model.predict(frame[["x"]])


def test_nor_is_such_a_column_of_an_array(frame):
    X = frame[["x", "w", "z"]]
    model = fitline.fit_arrays(X, frame.y, penalty=fitline.Lasso(0.5))
    assert model.coef["w"] == 0
    for rows in (X[["z", "x"]], X.assign(w=np.nan).to_numpy(), csr_array(X.assign(w=np.inf).to_numpy())):
        close(model.predict(rows), model.estimates[0] + X @ model.estimates[1:])
    assert np.isnan(model.predict(X.assign(x=np.nan))).all()
