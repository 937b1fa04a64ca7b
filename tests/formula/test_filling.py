"""`fill_missing`, against tables that pandas filled."""

import numpy as np
import pandas as pd
import polars
import pytest
from helpers import close, panel, refitted

import fitline

ROWS = panel()
ROWS.loc[::7, "x"] = ROWS.loc[::11, "g"] = ROWS.loc[::13, "z"] = ROWS.loc[::31, "y"] = np.nan
USED = ROWS.dropna(subset="y")


def filled(rows, means=USED):
    marks = {f"no_{name}": rows[name].isna() * 1.0 for name in "xz"}
    return rows.assign(**marks).fillna({"x": means.x.mean(), "z": means.z.mean(), "g": "zzz"})


@pytest.mark.parametrize("source", ["pandas", "polars", "file"])
@pytest.mark.parametrize("end", ["", "| firm"])
def test_it_is_the_fit_to_the_filled_table(source, end, tmp_path, monkeypatch):
    monkeypatch.setattr("fitline.sources.streams._HELD_BYTES", 0)
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    data = {"pandas": ROWS, "polars": polars.from_pandas(ROWS), "file": tmp_path / "rows.csv"}[source]
    fitline.fit(f"y ~ x + log(z) + g {end}", data, fill_missing=True, se="hc1").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    expected = fitline.fit(f"y ~ x + log(z) + g + no_x + no_z {end}", filled(ROWS), se="hc1")
    assert model.names[-3:] == ["g[T.(missing)]", "missing(x)", "missing(z)"]
    close([model.estimates, model.std_errors], [expected.estimates, expected.std_errors])
    close(model.predict(data), expected.predict(filled(ROWS)))
    (note,) = (note for note in model.notes if "filled" in note)
    assert f"{USED.x.isna().sum()} in x, {USED.g.isna().sum()} in g" in note
    assert "standard errors" in note


def test_a_gap_where_the_fitted_rows_had_none():
    rows = panel().assign(flag=lambda rows: rows.w > 1, day=pd.date_range("2020-01-01", periods=400).to_numpy("M8[D]"))
    model = fitline.fit("y ~ x + g + flag + day + C(f) | h", rows, fill_missing=True)
    assert model.names == fitline.fit(model.formula, rows).names
    for name in ("x", "g", "flag", "day", "f", "h"):
        first = rows[:1].to_dict("records")[0]
        close(model.predict(first | {name: None}), [model.predict(first | {name: rows[name].to_numpy()}).mean()])


def test_booleans_and_codes_get_a_level():
    rows = ROWS.assign(flag=(ROWS.w > 1).astype("boolean").mask(ROWS.z.isna()), f=ROWS.f.mask(ROWS.x.isna()) * 5)
    names = fitline.fit("y ~ flag + C(f)", rows, fill_missing=True).names
    assert names[1:] == ["flag[T.True]", "flag[T.(missing)]", "C(f)[T.10]", "C(f)[T.15]", "C(f)[T.(missing)]"]


def test_knots_come_from_the_values_that_are_there():
    rows = panel().assign(z=lambda rows: rows.z.mask(rows.x > -0.3))
    model, complete = fitline.fit("y ~ ns(z, 5)", rows, fill_missing=True), fitline.fit("y ~ ns(z, 5)", rows)
    close(model.estimates[:-1], complete.estimates)
    close(model.predict({"z": [None]}), [rows.y[rows.z.isna()].mean()])


def test_columns_that_always_lacked_values_together():
    rows = panel()
    rows.loc[::9, ["x", "z", "g"]] = np.nan
    model = fitline.fit("y ~ x + z + g", rows, fill_missing=True)
    row = {"x": 1.0, "z": 2.0, "g": "b"}
    close(model.predict(dict.fromkeys(row)), [rows.y[::9].mean()])
    close(model.predict(row | {"x": None}), model.predict(row | {"x": rows.x.mean()}))
    close(model.predict(row | {"g": None}), [model.predict(row | {"g": rows.g.dropna()}).mean()])


@pytest.mark.parametrize(
    ("right", "penalty"), [("x + log(z) + g", None), ("x*z + g", None), ("x + z", fitline.Ridge(0.1))]
)
def test_each_fold_learns_its_own_means(right, penalty):
    options = {"fill_missing": True, "penalty": penalty}
    found = fitline.cross_validate(f"y ~ {right}", ROWS, "f", **options)
    assert found.n == len(USED)
    close(found.rmse, np.sqrt(np.nanmean(refitted(f"y ~ {right}", ROWS, ROWS.f, **options) ** 2)))


def test_frequencies_and_responses():
    repeated = fitline.fit("y ~ x*z", ROWS.loc[ROWS.index.repeat(ROWS.f)], fill_missing=True)
    close(fitline.fit("y ~ x*z", ROWS, frequencies="f", fill_missing=True).estimates, repeated.estimates)
    for name, model in fitline.fit_responses("y + w ~ x*z + g", ROWS, fill_missing=True).items():
        close(model.predict(ROWS), fitline.fit(f"{name} ~ x*z + g", ROWS, fill_missing=True).predict(ROWS))


def test_an_update_keeps_the_means():
    model = fitline.fit("y ~ x*z + g", ROWS[:200], fill_missing=True).update(ROWS[200:])
    rows = filled(ROWS, means=USED.loc[:199])
    close(model.predict(ROWS), fitline.fit("y ~ x*z + g + no_x + no_z", rows).predict(rows))
    with pytest.raises(fitline.DataError, match="gaps in x, where the fitted rows had none"):
        fitline.fit("y ~ x", panel(), fill_missing=True).update(ROWS)


def test_what_is_not_filled():
    assert fitline.fit("y ~ x + offset(z)", ROWS, fill_missing=True).n == len(USED.dropna(subset="z"))
    with pytest.raises(fitline.OptionError, match="instruments"):
        fitline.fit("y ~ 1 | x ~ z", ROWS, fill_missing=True)
    with pytest.raises(fitline.OptionError, match="True or False"):
        fitline.fit("y ~ x", ROWS, fill_missing="median")
    with pytest.raises(fitline.DataError, match='No row used has a value of "x"'):
        fitline.fit("y ~ x + z", ROWS[::7], fill_missing=True)
