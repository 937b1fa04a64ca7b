"""Predictions and residuals by group, against each group's own fit and against arithmetic."""

import copy
import doctest
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, close_with_gaps, panel

import fitline
from fitline import DataError
from fitline.subsets import group_table


def awkward(seed):
    frame = panel(300, seed)
    frame["t"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(frame.index * 37, "ms")
    frame = frame.assign(near=frame.x + 1e-7 * frame.z, far=1e12 + frame.z, size=np.exp(frame.y / 5))
    frame.loc[::17, "x"] = np.nan
    return frame.assign(long=2**60 + 3 * frame.index, twice=2 * frame.z + (frame.index % 3 == 0) * seed)


def by_own_fits(formula, fitted, new, by, call, options, **how):
    expected = np.full(len(new), np.nan)
    for label, rows in fitted.groupby(by):
        chosen = (new[by] == list(label)).all(axis=1).to_numpy()
        try:
            model = fitline.fit(formula, rows, **options)
        except DataError:
            continue
        expected[chosen] = getattr(model, call)(new[chosen], unseen="missing", **how)
    return expected


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x + z + w + f + year + I(z^2) + log(w)", {}),
        ("y ~ 0 + x + z + w + f + year", {"weights": "w"}),
        ("y ~ x + h", {"frequencies": "f"}),
        ("y ~ 0 + h + z", {}),
        ("y ~ z*h", {"se": "hc1"}),
        ("scale(y) ~ poly(z, 2) + center(x)", {}),
        ("y ~ t", {}),
        ("y ~ far + long", {}),
        ("y ~ near + x", {}),
        ("y ~ z + twice", {}),
        ("y ~ x + h", {"penalty": fitline.Ridge(0.3)}),
        ("y ~ x | h", {}),
        ("y ~ h | x ~ near", {}),
        ("y ~ x", {"where": "z < 5"}),
    ],
)
@pytest.mark.parametrize("by", [["firm"], ["g", "f"]])
def test_each_row_gets_its_own_group_s_answer(formula, options, by):
    fitted = awkward(0)
    new = pd.concat([fitted, awkward(1)])
    table = fitline.fit_groups(formula, fitted, by, **options)
    for call in ("predict", "residuals"):
        expected = by_own_fits(formula, fitted, new, by, call, options)
        close_with_gaps(getattr(table, call)(new, unseen="missing"), expected, 1e-8, 1e-9)


@pytest.mark.parametrize("formula", ["log(size) ~ x", "log(size) ~ scale(x)"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "se": "hc1"}])
def test_back_transform(formula, options):
    rows = awkward(0)
    expected = by_own_fits(formula, rows, rows, ["g"], "predict", options, back_transform=True)
    close_with_gaps(fitline.fit_groups(formula, rows, "g", **options).predict(rows, back_transform=True), expected)
    with pytest.raises(fitline.OptionError, match="the response y is not one"):
        fitline.fit_groups("y ~ x", rows, "g").predict(rows, back_transform=True)


def test_lags_stay_within_the_groups_of_the_new_data():
    rows = panel(60).assign(g=np.repeat(["a", "b"], 30), year=np.tile(range(30), 2)).sample(frac=1, random_state=0)
    found = fitline.fit_groups("y ~ lag(x)", rows, "g", time="year").predict(rows)
    close_with_gaps(found, by_own_fits("y ~ lag(x)", rows, rows, ["g"], "predict", {"time": "year"}))


LINES = {"g": ["a", "a", "b", "b", "b", "c", "d", "d"], "x": [0, 1, 0, 1, 2, 1, 5, 5], "y": [0, 1, 4, 6, 8, None, 1, 2]}


def test_new_failed_and_deficient_groups():
    table = fitline.fit_groups("y ~ x", LINES, "g")
    close_with_gaps(
        table.predict({"g": ["b", "c", "d", None, "e"], "x": [5, 5, 5, 5, None]}), [14, None, 1.5, None, None]
    )
    new = {"g": ["a", "A", "d"], "x": 3}
    close_with_gaps(table.predict(new, unseen="missing"), [3, None, None])
    with pytest.raises(
        DataError, match=re.escape('g = "A" at data row 2 is not among those fitted. Did you mean "a"?')
    ):
        table.predict(new)
    with pytest.raises(
        DataError, match='g = "d" has no estimate for x, so it cannot tell what to predict at data row 1'
    ):
        table.predict({"g": "d", "x": 3})
    with pytest.raises(DataError, match='There is no column "g"'):
        table.predict({"x": 3})
    with pytest.raises(fitline.OptionError, match="unseen must be one of"):
        table.predict(new, unseen="skip")
    with pytest.raises(DataError, match="is not among those fitted"):
        fitline.fit_groups("y ~ x", LINES, "g", where="g != 'b'").predict({"g": "b", "x": 1})
    assert table.predict(pd.DataFrame(LINES)[:0]).shape == (0,)
    close(copy.deepcopy(table).predict({"g": "b", "x": 1}), [6])


def test_a_new_group_as_the_average_one():
    rows, new = panel(), panel(5, seed=1).assign(g="new")
    rows.loc[rows.g == "d", "x"] = 1.0
    table = fitline.fit_groups("y ~ x + h", rows, "g")
    models = [fitline.fit("y ~ x + h", rows[rows.g == label]) for label in "abc"]
    expected = np.average([model.predict(new) for model in models], axis=0, weights=[model.n for model in models])
    close(table.predict(new, unseen="average"), expected)
    close(table.residuals(new, unseen="average"), new.y - expected)
    with pytest.raises(DataError, match="No group has every estimate"):
        fitline.fit_groups("y ~ x", rows, "g", where="g == 'd'").predict(new, unseen="average")


@pytest.mark.parametrize("formula", ["y ~ x + h + C(f)", "y ~ 0 + h + x + C(f)"])
def test_a_level_that_a_group_lacked_as_its_average_one(formula):
    rows = panel().query("not (g == 'b' and h == 'r') and not (g == 'c' and h != 'p')")
    table, new = fitline.fit_groups(formula, rows, "g", weights="w"), {"x": 2.0, "f": 2}
    for label in "bc":
        own = rows[rows.g == label]
        expected = np.average(fitline.fit(formula, own, weights="w").predict(own.assign(**new)), weights=own.w)
        close(table.predict(new | {"g": label, "h": "r"}, unseen="average"), [expected])
    with pytest.raises(DataError, match="There is a new level at data row 1"):
        fitline.fit_groups("y ~ x*h", rows, "g").predict(new | {"g": "a", "h": "s"}, unseen="average")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + h + offset(z)", {}),
        ("y ~ 0 + h + x", {"weights": "w", "se": "hc1"}),
        ("y ~ ns(z, 3) * h", {}),
        ("y ~ x + h", {"fill_missing": True}),
    ],
)
def test_offsets_splines_gaps_and_levels_that_are_new_to_every_group(formula, options):
    rows, new = panel(), panel(60, seed=1)
    new.loc[::4, "h"], new.loc[::5, "x"] = "s", np.nan
    table = fitline.fit_groups(formula, rows, "g", **options)
    for label, own in new.groupby("g"):
        model = fitline.fit(formula, rows[rows.g == label], **options)
        close_with_gaps(table.predict(own, unseen="average"), model.predict(own, unseen="average"))
        close_with_gaps(table.residuals(own, unseen="average"), model.residuals(own, unseen="average"))


def test_an_error_from_a_group_s_own_fit_names_the_group_and_the_line(tmp_path):
    rows = panel().query("not (g == 'b' and h == 'p')")
    table = fitline.fit_groups("y ~ x + h", rows, "g")
    (tmp_path / "new.csv").write_text("g,x,h\na,1,p\nb,1,q\nb,1,p\n")
    with pytest.raises(DataError, match=r'In the group g = "b": h has the level "p" at .*line 4'):
        table.predict(tmp_path / "new.csv")


def test_missing_labels_and_new_combinations():
    table = fitline.fit_groups("y ~ 1", {"a": [1, 1, 2], "b": ["p", None, "q"], "y": [1, 2, 3]}, ["a", "b"])
    new = {"a": [2, 1, 2, 1, 0], "b": ["q", None, None, "q", "p"]}
    close_with_gaps(table.predict(new, unseen="missing"), [3, 2, None, None, None])
    with pytest.raises(DataError, match='a = "1", b = "q" at data row 4 is not among those fitted'):
        table.predict(new)


DATES = ["2024-01-01", "2024-02-01"]


@pytest.mark.parametrize(
    "spellings",
    [
        [[7, 10], [7.0, 10.0], ["7", "10"], pd.Categorical([7, 10]), np.uint8([7, 10]), "7\n10"],
        [[7, 10], "7\n10", "7.0\n10.0"],
        [[7, 10], "007\n010"],
        [[0.1, 2.5], np.float32([0.1, 2.5]), "0.10\n2.50"],
        [[False, True], "false\ntrue", pd.array([False, True])],
        [DATES, pd.to_datetime(DATES), np.array(DATES, "M8[D]"), np.array(DATES, "M8[ns]"), "\n".join(DATES)],
        [["a", "b"], pd.Categorical(["a", "b"], ["c", "b", "a"]), " a\nb"],
    ],
)
def test_labels_that_are_typed_differently(spellings, tmp_path):
    def data(labels):
        if not isinstance(labels, str):
            return {"g": labels, "y": [1, 2]}
        (tmp_path / "rows.csv").write_text("g,y\n{},1\n{},2\n".format(*labels.split("\n")))
        return tmp_path / "rows.csv"

    for fitted in spellings:
        table = fitline.fit_groups("y ~ 1", data(fitted), "g")
        for new in spellings:
            assert table.predict(data(new)).tolist() == [1, 2], (fitted, new)


def test_a_number_with_two_spellings_matches_neither():
    table = fitline.fit_groups("y ~ 1", {"g": ["07", "007", "x"], "y": [1, 2, 3]}, "g")
    assert np.isnan(table.predict({"g": [7]}, unseen="missing")).all()


@pytest.mark.parametrize(("formula", "groups"), [("y ~ x", 3000), ("y ~ center(x)", 5)])
def test_large_data_in_every_form(formula, groups, tmp_path):
    rows = panel(300_000)[["x", "y"]].assign(g=lambda frame: "g" + (frame.index % groups).astype(str))
    x, y = (rows[name] - rows.groupby("g")[name].transform("mean") for name in "xy")
    expected = y - x * (x * y).groupby(rows.g).transform("sum") / (x * x).groupby(rows.g).transform("sum")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    table = fitline.fit_groups(formula, tmp_path / "rows.csv", "g")
    for data in (rows, pl.from_pandas(rows), tmp_path / "rows.csv", dd.from_pandas(rows, 3)):
        close(table.residuals(data), expected, atol=1e-11)
    close(table.predict(rows), rows.y - expected, atol=1e-11)


def test_the_examples():
    results = doctest.testmod(group_table, globs={"fitline": fitline})
    assert results.attempted
    assert not results.failed
