"""A fit with `where` equals the fit to the filtered table, and weights may be an expression."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import HOUSES, close, close_with_gaps, command, panel, same_fit
from scipy import sparse

import fitline
from fitline.advice import command_line

FRAME = panel(600).assign(
    day=pd.date_range("2020-01-01", periods=600),
    flag=lambda frame: frame.w > 1,
    gappy=lambda frame: frame.z.where(frame.index % 5 > 0),
    word=lambda frame: frame.h.where(frame.index % 7 > 0),
    grade=lambda frame: pd.Categorical(frame.f),
    other=lambda frame: frame.h.shift(1),
)
WHERE, PASSES = "z < 7 & g != 'a'", (FRAME.z < 7) & (FRAME.g != "a")
CONDITIONS = {
    "x > 0 | z >= 8 & w < 2": (FRAME.x > 0) | (FRAME.z >= 8) & (FRAME.w < 2),
    "!(x > 0 | g == 'b')": (FRAME.x <= 0) & (FRAME.g != "b"),
    "!x > 0 & 'b' != g": (FRAME.x <= 0) & (FRAME.g != "b"),
    "flag": FRAME.flag,
    "!flag": ~FRAME.flag,
    "flag == False": ~FRAME.flag,
    "abs(x) * 2 < z - 1": FRAME.x.abs() * 2 < FRAME.z - 1,
    "x > -0.5": FRAME.x > -0.5,
    "(x > 0) + (z > 5) + flag >= 2": (FRAME.x > 0) * 1 + (FRAME.z > 5) + FRAME.flag >= 2,
    "day >= '2020-06-01' & day != '2020-12-25'": (FRAME.day >= "2020-06-01") & (FRAME.day != "2020-12-25"),
    "day < '3 March 2021'": FRAME.day < "2021-03-03",
    "grade >= 2": FRAME.f >= 2,
    "h == other": FRAME.h == FRAME.other,
    # A missing value makes a comparison undefined, and so its denial too, unless the rest settles the matter.
    "gappy != 3": FRAME.gappy.notna(),
    "!(gappy > 5)": FRAME.gappy <= 5,
    "word != 'p'": FRAME.word.isin(["q", "r"]),
    "gappy > 5 | x > 0": (FRAME.gappy > 5) | (FRAME.x > 0),
    "!(gappy > 5 & x > 0)": (FRAME.gappy <= 5) | (FRAME.x <= 0),
    "log(x) < 0": (FRAME.x > 0) & (FRAME.x < 1),
}


def same_table(found, expected):
    assert found.columns == expected.columns
    for name in found:
        if found[name].dtype.kind == "f" and not np.isnan(expected[name]).all():
            close_with_gaps(found[name], expected[name], 1e-8, 1e-12)
        else:
            np.testing.assert_array_equal(found[name], expected[name])


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("where")
    FRAME.to_csv(folder / "rows.csv", index=False)
    FRAME.to_parquet(folder / "rows.parquet")
    plain = FRAME.astype({"grade": int})
    return [FRAME, pl.from_pandas(plain), pa.Table.from_pandas(plain), folder / "rows.csv", folder / "rows.parquet"]


@pytest.mark.parametrize("where", CONDITIONS)
def test_conditions(where, forms):
    expected = fitline.fit("y ~ x + z", FRAME[CONDITIONS[where]])
    for data in forms:
        model = fitline.fit("y ~ x + z", data, where=where)
        same_fit(model, expected)
        assert any(note.startswith(f"{600 - expected.n} rows left out by the filter") for note in model.notes)
        assert "spelling" not in str(model.notes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "se": "hc3"},
        {"frequencies": "f"},
        {"se": fitline.Cluster("firm", "year")},
        {"se": fitline.NeweyWest(3)},
        {"solver": fitline.GradientDescent()},
    ],
)
def test_levels_and_constants_come_from_the_rows_that_pass(options):
    formula = "y ~ poly(z, 2) + scale(x) + g"
    model = fitline.fit(formula, FRAME, where=WHERE, **options)
    same_fit(model, fitline.fit(formula, FRAME[PASSES], **options), 1e-9)
    assert "g[T.b]" not in model.names


@pytest.mark.parametrize("rows", [300, 300_000])
def test_rows_left_out_may_hold_anything(rows):
    frame = panel(rows)
    passes = frame.z < 7
    spoilt = frame.assign(x=frame.x.where(passes, np.inf), y=frame.y.where(passes), w=frame.w.where(passes, -1))
    for formula in ("y ~ x", "y ~ x + log(7 - z) + g"):
        model = fitline.fit(formula, spoilt, where="z < 7", weights="w", se="hc1")
        same_fit(model, fitline.fit(formula, frame[passes], weights="w", se="hc1"))
        assert "spelling" not in str(model.notes)


def test_the_notes_count_each_row_once():
    model = fitline.fit("y ~ word", FRAME, where="gappy < 5 & g != 'A'")
    left_out, lacking = (~(FRAME.gappy < 5)).sum(), FRAME.word[FRAME.gappy < 5].isna().sum()
    assert model.notes == [
        f"Only {model.n} of {model.n + lacking + 120} rows are used. {lacking} rows dropped for missing values: "
        f"{lacking} in word. 120 rows left out where the filter is undefined.",
        f'{left_out} rows left out by the filter (gappy < 5 & g != "A"), which is undefined on 120 of them.',
        'Check the filter\'s spelling: g is never "A".',
    ]
    assert model.n == 600 - left_out - lacking


def test_it_is_saved_and_applies_to_the_fitted_rows_but_not_to_predictions(tmp_path):
    fitline.fit("y ~ x + h", FRAME, where=WHERE, weights="1/z").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    plain = fitline.fit("y ~ x + h", FRAME[PASSES], weights="1/z")
    assert str(model.check(FRAME)).split("Influential")[0] == str(plain.check(FRAME[PASSES])).split("Influential")[0]
    assert model.influence(FRAME)["row"].tolist() == np.flatnonzero(PASSES).tolist()
    close(model.influence(FRAME)["cooks_distance"], plain.influence(FRAME[PASSES])["cooks_distance"])
    close(model.predict(FRAME[["x", "h"]]), plain.predict(FRAME))
    close(model.residuals(FRAME), plain.residuals(FRAME))

    updated = model.update(FRAME[~PASSES]).update(FRAME)
    same_fit(updated, fitline.fit("y ~ x + h", pd.concat([FRAME[PASSES]] * 2), weights="1/z"))
    assert updated.notes[0].startswith(f"{3 * (~PASSES).sum()} rows left out")


@pytest.mark.parametrize(
    "call",
    [
        lambda data, **where: fitline.fit_groups("y ~ x + h", data, "g", **where),
        lambda data, **where: fitline.fit_groups("y ~ poly(z, 2)", data, ["g", "h"], se="hc1", **where),
        lambda data, **where: fitline.fit_rolling("y ~ x", data, 20, by="h", **where),
        lambda data, **where: fitline.fit_rolling("y ~ x", data, "expanding", **where),
        lambda data, **where: fitline.cross_validate("y ~ x + g", data, 7, 3, **where).folds,
        lambda data, **where: fitline.cross_validate("y ~ x", data, "g", **where).folds,
        lambda data, **where: fitline.cross_validate("y ~ x + g", data, 3, penalty=fitline.Ridge(), **where).folds,
        lambda data, **where: fitline.compare(["y ~ x", "y ~ x + poly(z, 2)"], data, **where),
        lambda data, **where: fitline.compare(["y ~ x", "y ~ x + z"], data, "loo", **where),
        lambda data, **where: fitline.fit("y ~ x + z + g", data, penalty=fitline.Lasso(), **where).path,
        lambda data, **where: fitline.fit_responses("y + w ~ x + g", data, **where).coefficients(),
    ],
)
def test_every_call_equals_that_on_the_filtered_table(call):
    same_table(call(FRAME, where=WHERE), call(FRAME[PASSES]))


def test_folds_follow_the_filtered_table_across_batches(tmp_path):
    frame = panel(300_001)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=70_001)
    expected = fitline.cross_validate("y ~ x", frame[frame.z < 7], 7).folds
    for data in (frame, tmp_path / "rows.parquet"):
        same_table(fitline.cross_validate("y ~ x", data, 7, where="z < 7").folds, expected)


def test_explain_derives_from_the_rows_that_pass():
    found = str(fitline.explain("y ~ x", {"x": [1, 2, 3, 9], "y": [1, 2, 2, 0]}, where="x < 9"))
    expected = str(fitline.explain("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 2]}))
    found = found.replace("1 row left out by the filter (x < 9).", "").replace('where="x < 9",', "")
    assert found.split() == expected.split()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_arrays(form, tmp_path):
    X, y, passes = FRAME[["x", "z"]].to_numpy(), FRAME.y.to_numpy(), (FRAME.z < 7).to_numpy()
    expected = fitline.fit_arrays(X[passes], y[passes], weights=1 / X[passes, 1])
    by_array = fitline.fit_arrays(form(X), y, where=passes, weights=1 / X[:, 1])
    fitline.fit_arrays(form(X), y, where="x1 < 7", weights="1/x1").save(tmp_path / "model.json")
    by_text = fitline.load(tmp_path / "model.json")
    for model, data in ((by_array, (form(X), y, 1 / X[:, 1], passes)), (by_text, (form(X), y))):
        same_fit(model, expected)
        assert model.influence(data)["row"].tolist() == np.flatnonzero(passes).tolist()
    close(by_text.intervals(form(X))["low"], expected.intervals((X, 1 / X[:, 1]))["low"])
    with pytest.raises(fitline.DataError, match="where is 2 at data row 3, where true or false"):
        fitline.fit_arrays(X, y, where=np.arange(600))


def test_a_column_is_compared_in_its_own_type():
    data = {"y": [1, 2, 4, 8], "dose": np.float32([0.1, 0.1, 0.2, 0.3]), "a": np.arange(4) + 2**60}
    assert fitline.fit("y ~ 1", data, where="dose == 0.1").n == 2
    assert fitline.fit("y ~ 1", data, where="dose <= 0.2").n == 3
    assert fitline.fit("y ~ 1", data | {"b": np.full(4, 2**60)}, where="a != b").n == 3


def test_a_row_of_totals_can_be_filtered_out(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("shop,x,y\na,1,2\nb,2,3\nc,3,7\nd,4,8\nTotal,10,20\n")
    model = fitline.fit("y ~ x", path, where="shop != 'Total'")
    assert model.n == len(model.influence(path)) == 4
    with pytest.raises(fitline.DataError, match="total"):
        fitline.fit("y ~ x", path, where="shop != 'a'")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x > 0 and z < 3", "Write & for and"),
        ("g = 'a'", "Compare with =="),
        ("0 < x < 1", "one pair at a time"),
        ("g == a", "put it in quotes"),
        ("zz < 3", 'no column "zz"'),
        ("z", "true or false"),
        ("g > 2", "holds text"),
        ("g > 'a'", "no order"),
        ("z == 'a'", 'z is never "a"'),
        ("z + 1 == 'a'", "does not hold text"),
        ("day > 2020-06-01", "Write it in quotes"),
        ("day > '01/02/2020'", "is not one"),
        ("scale(x) < 3", "depends on which rows"),
        ("firm == 9007199254740993", "cannot be matched exactly"),
        ("1 < 2", "names no column"),
        ("g == 'A'", 'filter leaves out 600 and g is never "A"'),
        (PASSES, "where is text"),
    ],
)
def test_refusals(where, message):
    calls = (
        lambda: fitline.fit("y ~ x", FRAME, where=where),
        lambda: fitline.fit_groups("y ~ x", FRAME, "h", where=where),
        lambda: fitline.fit_rolling("y ~ x", FRAME, 10, where=where),
    )
    for call in calls:
        with pytest.raises(fitline.FitlineError, match=message):
            call()


def test_weights_as_an_expression():
    computed = FRAME.assign(precision=1 / FRAME.gappy**2, count=FRAME.f + (FRAME.g == "a"))
    model, expected = (fitline.fit("y ~ x", computed, weights=text) for text in ("1/gappy^2", "precision"))
    same_fit(model, expected)
    close(model.aic, expected.aic)
    close_with_gaps(model.intervals(FRAME[["x", "gappy"]])["low"], expected.intervals(computed)["low"])
    assert "weighted by 1 / gappy^2" in str(model)
    same_fit(
        fitline.fit("y ~ x", FRAME, frequencies="f + (g == 'a')"), fitline.fit("y ~ x", computed, frequencies="count")
    )
    assert fitline.fit("y ~ .", FRAME[["y", "x", "z"]], weights="1/z", where="x < 2").names == ["Intercept", "x", "z"]


def test_a_column_of_exactly_that_name_wins(tmp_path):
    data = FRAME.assign(**{"1/z": FRAME.w})
    fitline.fit("y ~ x", data, weights="1/z").save(tmp_path / "model.json")
    same_fit(
        fitline.load(tmp_path / "model.json").update(data), fitline.fit("y ~ x", pd.concat([data] * 2), weights="w")
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1/(f - 1)", r"1 / \(f - 1\) is inf at data row"),
        ("sqrt(x)", r"sqrt\(x\) is undefined at data row 2"),
        ("1/", "ends too soon"),
        ("my weights", 'no column "my weights"'),
        ("1/g", "holds text"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.fit("y ~ x", FRAME, weights=weights)


def test_commands(tmp_path):
    formula, where = "log(price) ~ log(area) + rooms + neighborhood", ["--where", "area < 4000"]
    assert "5 rows left out by the filter" in command("fit", formula, HOUSES, *where, "--save", tmp_path / "m").stdout
    checked = json.loads(command("check", formula, HOUSES, *where, "--json").stdout)
    with command_line():
        assert fitline.load(tmp_path / "m").check(HOUSES).to_dict() == checked
    assert "5 rows left out" in command("explain", "price ~ area", HOUSES, *where, "--weights", "1/area").stdout
    assert "same 2,925 rows" in command("compare", HOUSES, "-f", "price ~ area", "-f", "price ~ rooms", *where).stdout


def test_codes_are_compared_as_they_are_written(tmp_path):
    frame = FRAME.assign(code=["01", "02", "A1", "03"] * 150)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for data in (frame, tmp_path / "rows.csv"):
        model = fitline.fit("y ~ x", data, where="code != 'A1' & code != '01'")
        same_fit(model, fitline.fit("y ~ x", frame[frame.code.isin(["02", "03"])]))
        assert len(model.influence(data)) == 300


def test_clusters_when_whole_batches_are_left_out():
    frame = panel(300_000).sort_values("z")
    options = {"se": fitline.Cluster("firm")}
    same_fit(fitline.fit("y ~ x", frame, where="z > 8", **options), fitline.fit("y ~ x", frame[frame.z > 8], **options))


def test_computed_frequencies_and_weights_that_are_settled_without_a_value():
    assert fitline.fit("y ~ 1", {"y": [1, 2], "share": [0.07, 0.29]}, frequencies="share * 100").n == 36
    assert (
        fitline.fit("y ~ x", FRAME, weights="(gappy > 2 | x > 0) + 1").n == (FRAME.gappy.notna() | (FRAME.x > 0)).sum()
    )


def test_a_misspelt_filter_is_noted_in_cross_validation_and_repeated_flags_all_hold():
    assert "never" in fitline.compare(["y ~ x"], FRAME, where="g != 'A'")["note"][0]
    assert (
        "(area < 4000 & rooms > 3)"
        in command("fit", "price ~ 1", HOUSES, "--where", "area < 4000", "--where", "rooms > 3").stdout
    )
