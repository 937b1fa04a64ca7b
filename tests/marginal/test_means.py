"""Means, contrasts and slopes, against R, statsmodels and predictions on altered rows."""

import json
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from exact import exact_fit
from helpers import REFERENCE, close, close_with_gaps, command, firm_years, panel, reference_json
from scipy import stats
from statsmodels.stats.multitest import multipletests

import fitline
from fitline import Cluster, DataError, OptionError
from fitline.inference.multiplicity import studentized_range_tail, tukey_critical


@pytest.fixture(scope="module")
def rows():
    frame = panel(300)
    return frame.assign(flag=frame.w > 2, day=pd.Timestamp("2020-01-01") + pd.to_timedelta((frame.z * 90).round(), "D"))


def mean_prediction(model, rows, **settings):
    return model.predict(rows.assign(**settings)).mean()


def test_reference():
    (case,) = [each for each in reference_json("r-models/cases.json") if each["kind"] == "margins"]
    data, expected = REFERENCE / "r-models" / case["file"], case["expected"]
    model = fitline.fit(case["formula"], data)
    tables = {
        "means": model.means(data, case["of"]),
        "balanced_means": model.means(data, case["of"], balanced=True),
        "balanced_contrasts": model.contrasts(data, case["of"], balanced=True),
        "slopes": model.slopes(data, case["slope"], by=case["by"]),
    }
    for name, table in tables.items():
        for column in ("estimate", "std_error"):
            close(table[column], expected[name][column], 1e-6 if name == "slopes" else 1e-9)
    assert tables["means"][case["of"]].tolist() == expected["levels"]
    assert tables["balanced_contrasts"]["contrast"].tolist() == expected["balanced_contrasts"]["contrast"]
    assert tables["slopes"][case["by"]].tolist() == expected["slopes"]["by"]
    close(tables["balanced_contrasts"]["p"], expected["balanced_contrasts"]["tukey_p"], atol=1e-8)  # R has 8 places


FORMULAS = [
    "y ~ g + x",
    "y ~ g * h * z",
    "y ~ 0 + g:x + h + log(z)",
    "y ~ g * poly(z, 3) + x:z + flag",
    "y ~ ns(z, 4):h + bs(x, 5) * g",
    "y ~ I(z^2 / (w + z)) + I(x * z):g + sqrt(z) + exp(-z / 3) + I(2^z) + scale(z):center(x)",
    "y ~ g + ifelse(g == 'a', z^2, sin(z)) + pmax(z - 4, 0) + abs(z - x) + asinh(z):h + offset(w * log10(z))",
    "y ~ g + poly(log1p(z), 2, raw=True) + cos(z) + np.square(z) + np.power(z, 1.5) + expm1(z / 9)",
    "y ~ g * z + x | firm + year",
    "y ~ g * z | x ~ w + f",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_means_and_slopes_are_those_of_predictions(rows, formula):
    model = fitline.fit(formula, rows)
    table = model.means(rows, "g", by="h")
    assert list(zip(table["h"], table["g"])) == list(product("pqr", "abcd"))
    close(table["estimate"], [mean_prediction(model, rows[rows.h == h], g=g) for h, g in product("pqr", "abcd")], 1e-10)
    if "z" not in formula:
        return
    table = model.means(rows, "z", at={"g": ["d", "a"], "z": [2, 5.5]})
    close(table["estimate"], [mean_prediction(model, rows, g=g, z=z) for g, z in product("da", [2, 5.5])], 1e-10)

    def slope(rows, z):
        return (mean_prediction(model, rows, z=z + 1e-5) - mean_prediction(model, rows, z=z - 1e-5)) / 2e-5

    close(model.slopes(rows, "z", by="g")["estimate"], [slope(part, part.z) for _, part in rows.groupby("g")], 2e-6)
    close(model.slopes(rows, "z", at=[2, 7])["estimate"], [slope(rows, 2), slope(rows, 7)], 2e-6)


@pytest.mark.parametrize(
    ("se", "options"), [("classical", {}), ("hc3", {"cov_type": "HC3"}), (Cluster("firm"), {"cov_type": "cluster"})]
)
def test_errors_are_the_models_own(rows, se, options):
    formula = "y ~ g * z + I(z**2) + h"
    if options.get("cov_type") == "cluster":
        options = options | {"cov_kwds": {"groups": rows.firm}}
    model, theirs = fitline.fit(formula, rows, se=se, weights="w"), smf.wls(formula, rows, weights=rows.w)
    result = theirs.fit(use_t=True, **options)

    def mean_row(**settings):
        return smf.ols(formula, pd.concat([rows.assign(**settings), rows])).exog[: len(rows)].mean(axis=0)

    by_level = np.array([mean_row(g=level) for level in "abcd"])
    for table, weights in [
        (model.means(rows, "g"), by_level),
        (model.contrasts(rows, "g", adjust=None), by_level[[1, 2, 2, 3, 3, 3]] - by_level[[0, 0, 1, 0, 1, 2]]),
        (model.slopes(rows, "z"), [(mean_row(z=rows.z + 1) - mean_row(z=rows.z - 1)) / 2]),
    ]:
        test = result.t_test(np.array(weights))
        close(
            [table["estimate"], table["std_error"], table["p"]], [test.effect, np.ravel(test.sd), np.ravel(test.pvalue)]
        )
        close(np.column_stack([table["ci_low"], table["ci_high"]]), test.conf_int())


def test_balanced_means_are_over_a_grid(rows):
    model = fitline.fit("y ~ g * h + C(f) + flag + log(z) * x + I(x^2) + I(x * (h == 'p')) + cut(w, c(0, 1, 3))", rows)
    grid = pd.DataFrame(product("pqr", [1, 2, 3], [False, True], [0.7, 2]), columns=["h", "f", "flag", "w"])
    grid = grid.assign(z=rows.z.mean(), x=rows.x.mean())
    close(model.means(rows, "g", balanced=True)["estimate"], [mean_prediction(model, grid, g=g) for g in "abcd"])
    found = model.means(rows, "g", by="h", balanced=True)["estimate"]
    close(found, [mean_prediction(model, grid, h=h, g=g) for h, g in product("pqr", "abcd")])


def test_tukey_is_scipys_on_a_one_way_design(rows):
    table = fitline.fit("y ~ g", rows).contrasts(rows, "g", level=0.9)
    theirs = stats.tukey_hsd(*(part.y for _, part in rows.groupby("g")))
    pairs, limits = np.tril_indices(4, -1), theirs.confidence_interval(0.9)
    close(
        [table["p"], table["ci_low"], table["ci_high"]], [theirs.pvalue[pairs], limits.low[pairs], limits.high[pairs]]
    )


@pytest.mark.parametrize(("means", "df"), [(3, 1), (6, 5), (30, 40), (200, 5000)])
def test_the_studentized_range(means, df):
    q = np.array([6, 0, 0.5, 3, 3.001])
    close(studentized_range_tail(q, means, df), stats.studentized_range.sf(q, means, df), atol=1e-10)
    close(stats.studentized_range.sf(2**0.5 * tukey_critical(0.95, means, df), means, df), 0.05)
    t = np.linspace(0, 25, 1000)  # into the far tail
    close(studentized_range_tail(2**0.5 * t, 2, df), 2 * stats.t.sf(t, df))


def test_holm_is_within_each_group(rows):
    model = fitline.fit("y ~ g * h", rows)
    plain, holm = (model.contrasts(rows, "g", by="h", adjust=each)["p"].reshape(3, 6) for each in (None, "holm"))
    close(holm, [multipletests(family, method="holm")[1] for family in plain])


def test_an_empty_cell_gets_no_number(rows):
    rows = rows[(rows.g != "c") | (rows.h != "q")]
    model, cells = fitline.fit("y ~ g * h", rows), rows.groupby(["g", "h"]).y.mean().unstack()
    table = model.means(rows, "g", balanced=True)
    close_with_gaps(table["estimate"], cells.mean(axis=1, skipna=False))
    assert np.isnan([table[name][2] for name in table.columns[1:]]).all()
    assert "cannot determine the estimate for: c." in " ".join(table.notes)
    close_with_gaps(model.means(rows, "g", by="h")["estimate"], cells.T.to_numpy().ravel())
    assert "for: (q, c - a), (q, c - b) and (q, d - c)." in model.contrasts(rows, "g", by="h").notes[-1]
    contrasts = model.contrasts(rows, "g")
    assert np.isnan(contrasts["estimate"]).tolist() == ["c" in name for name in contrasts["contrast"]]
    known = ~np.isnan(contrasts["t"])
    close(contrasts["p"][known], stats.studentized_range.sf(2**0.5 * abs(contrasts["t"][known]), 3, model.df_resid))


def test_columns_that_move_together_have_no_slope_of_their_own(rows):
    rows = rows.assign(start=1e9 + rows.firm, end=1e9 + rows.firm + 5)
    model = fitline.fit("y ~ start + end + g + x", rows)
    assert np.isnan(model.slopes(rows, "start")["estimate"]).all()
    assert np.isnan(model.means(rows, "start", at=[1e9 + 1])["estimate"]).all()
    without = fitline.fit("y ~ start + g + x", rows)
    close(model.means(rows, "g")["estimate"], without.means(rows, "g")["estimate"])
    close(model.slopes(rows, "x")["std_error"], without.std_errors[-1:])


def test_a_raw_polynomial_in_years_keeps_its_digits():
    rng = np.random.default_rng(0)
    years, y = rng.integers(1990, 2021, 200), rng.normal(size=200)
    rows = {"year": years, "y": y}
    model = fitline.fit("y ~ poly(year, 4, raw=True)", rows)
    centred = years - 2005
    exact, _ = exact_fit([centred**power for power in range(1, 5)], y)
    slope = sum(Fraction(b) * k * Fraction(int((centred ** (k - 1)).sum()), 200) for k, b in enumerate(exact) if k)
    close(model.slopes(rows, "year")["estimate"], [float(slope)], 1e-11)
    close(model.means(rows, "year", at=[2005])["estimate"], [float(exact[0])], 1e-11)


def test_a_large_offset_loses_nothing(rows):
    rows = rows.assign(x=np.round(rows.x * 64) / 64)
    near, far = (
        fitline.fit("y ~ g + x", each).means(each, "g", by="h") for each in (rows, rows.assign(x=rows.x + 2**40))
    )
    close([far["estimate"], far["std_error"]], [near["estimate"], near["std_error"]], 1e-12)


def test_rows_count_as_in_the_fit(rows):
    rows = rows.assign(y=rows.y.mask(rows.index % 7 == 0), x=rows.x.mask(rows.index % 11 == 0))
    model = fitline.fit("y ~ g * x", rows, where="z < 7", frequencies="f")
    used = rows.dropna().query("z < 7")
    repeated = used.loc[used.index.repeat(used.f)]
    expected = fitline.fit("y ~ g * x", repeated).means(repeated, "g")
    found = model.means(rows, "g")
    close([found["estimate"], found["std_error"]], [expected["estimate"], expected["std_error"]])
    assert f"over {len(repeated)} rows" in found.notes[-1]
    others = rows[["g", "x"]]
    close(model.means(others, "g")["estimate"], [mean_prediction(model, others.dropna(), g=g) for g in "abcd"])


def test_every_source_and_a_saved_model(tmp_path):
    import dask.dataframe as dd

    rows = panel(150_000)
    rows.loc[::50, "x"] = np.nan
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=40_000)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = fitline.fit("y ~ g * x + h * I(x^2)", rows, se="hc1")
    model.save(tmp_path / "model.json")
    loaded, used = fitline.load(tmp_path / "model.json"), rows.dropna()
    expected = [mean_prediction(model, part, g=g) for _, part in used.groupby("f") for g in "abcd"]
    slopes = model.slopes(rows, "x", by="h")
    for data in (pl.from_pandas(rows), tmp_path / "rows.parquet", tmp_path / "rows.csv", dd.from_pandas(rows, 3)):
        close(loaded.means(data, "g", by="f")["estimate"], expected, 1e-11)
        close(loaded.slopes(data, "x", by="h")["std_error"], slopes["std_error"], 1e-11)


def test_arrays(rows):
    X, y = rows[["x", "z", "f"]].to_numpy(), rows.y.to_numpy()
    model, named = fitline.fit_arrays(X, y), fitline.fit("y ~ x + z + f", rows)
    for data in (X, (X, y)):
        found, expected = model.means(data, "x0", at=[0, 1], by="x2"), named.means(rows, "x", at=[0, 1], by="f")
        close([found["estimate"], found["std_error"]], [expected["estimate"], expected["std_error"]])
    close(model.slopes(X, "x1")["std_error"], model.std_errors[2:3])
    assert model.contrasts(X, "x2")["contrast"].tolist() == ["2 - 1", "3 - 1", "3 - 2"]


def test_dates_booleans_and_derived_categories(rows):
    model = fitline.fit("y ~ day + weekday(day) + flag + C(f) + x", rows)
    table = model.means(rows, "day", at=["2020-06-01", pd.Timestamp("2025-01-01")])
    close(table["estimate"], [mean_prediction(model, rows, day=pd.Timestamp(day)) for day in table["day"]])
    assert "extrapolating at 2025-01-01." in table.notes[0]
    slopes = model.slopes(rows, "day")
    close(slopes["estimate"], [model.coef["day"]])
    assert "jumps in weekday(day) are not counted" in slopes.notes[0]
    close(model.contrasts(rows, "flag")["estimate"], [model.coef["flag[T.True]"]])
    close(model.contrasts(rows, "f", at=[1, 3.0])["estimate"], [model.coef["C(f)[T.3]"]])
    for balanced in (False, True):
        found = model.contrasts(rows, "weekday(day)", at=["Monday", "Friday"], balanced=balanced)
        close(found["estimate"], [model.coef["weekday(day)[T.Friday]"]])


def test_absorbed_effects_leave_errors_to_the_contrasts(rows):
    rows = rows.assign(size=np.sqrt(rows.firm))
    model, dummies = fitline.fit("y ~ g * x + size | firm", rows), fitline.fit("y ~ g * x + C(firm)", rows)
    means = model.means(rows, "g")
    close(means["estimate"], dummies.means(rows, "g")["estimate"])
    assert np.isnan(means["std_error"]).all()
    close(model.contrasts(rows, "g")["p"], dummies.contrasts(rows, "g")["p"])
    assert np.isnan(model.slopes(rows, "size")["estimate"]).all()
    with pytest.raises(OptionError, match="is absorbed"):
        model.means(rows, "firm")


def test_a_column_moves_with_its_lags():
    rows = firm_years()
    model = fitline.fit("y ~ x + lag(x) + diff(z)", rows, unit="firm", time="year")
    table, total = model.slopes(rows, "x"), model.estimate("x + lag(x)")
    close([table["estimate"], table["std_error"]], [total["estimate"], total["std_error"]])
    assert "its lags change too" in table.notes[-1]


def test_filled_gaps_and_penalties(rows):
    rows = rows.assign(x=rows.x.mask(rows.index % 9 == 0), h=rows.h.mask(rows.index % 13 == 0))
    model = fitline.fit("y ~ g * x + h", rows, fill_missing=True, penalty=fitline.Ridge(0.1))
    close(model.means(rows, "g")["estimate"], [mean_prediction(model, rows, g=g) for g in "abcd"])
    table = model.means(rows, "x", at=[1])
    close(table["estimate"], [mean_prediction(model, rows, x=1.0)])
    assert np.isnan(table["std_error"]).all()
    assert "There are no standard errors" in table.notes[-1]


@pytest.mark.parametrize(
    ("call", "column", "options", "message"),
    [
        ("means", "w", {}, 'No term uses a column "w"'),
        ("means", "log(z)", {}, 'Name the column that it is made from: "z"'),
        ("means", "z", {}, "300 different values"),
        ("means", "g", {"at": ["e"]}, 'no level "e"'),
        ("means", "z", {"at": ["tall"]}, "holds numbers"),
        ("means", "z", {"at": [-1]}, r"log\(z\) is not a finite number at z set to -1"),
        ("means", "g", {"by": "g"}, "leave it out of by"),
        ("means", "g", {"by": "nowhere"}, 'no column "nowhere"'),
        ("means", "z", {"at": np.linspace(1, 2, 20_000), "by": "x"}, "limit"),
        ("contrasts", "z", {"at": np.linspace(1, 2, 400)}, "79,800 contrasts"),
        ("contrasts", "g", {"adjust": "scheffe"}, "must be one of"),
        ("contrasts", "g", {"at": "a"}, "nothing to compare"),
        ("slopes", "g", {}, "no slope"),
        ("slopes", "z", {"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(rows, call, column, options, message):
    with pytest.raises((OptionError, DataError), match=message):
        getattr(fitline.fit("y ~ g + log(z)", rows), call)(rows, column, **options)


def test_a_new_level_in_the_rows_is_refused(rows):
    with pytest.raises(DataError, match='h has the level "s", which the model has not seen, at data row 1'):
        fitline.fit("y ~ g + h", rows).means(rows.assign(h="s"), "g")


def test_the_command(rows, tmp_path):
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    model = fitline.fit("y ~ g * z", rows, se="hc3")
    found = json.loads(command("effects", "y ~ g * z", path, "--of", "g", "--se", "hc3", "--json").stdout)
    close([row["p"] for row in found["contrasts"]], model.contrasts(rows, "g")["p"])
    assert [row["g"] for row in found["means"]] == list("abcd")
    found = json.loads(command("effects", "y ~ z", path, "--of", "z", "--quantile", "0.3", "--json").stdout)
    close(found["slopes"][0]["estimate"], fitline.fit("y ~ z", rows, loss=fitline.Quantile(0.3)).coef["z"])
    done = command("effects", "y ~ g * z", path, "--of", "z", "--by", "g", "--at", "2,4", "--plot", tmp_path / "z.svg")
    assert "The change in y per unit of z." in done.stdout
    assert "4 - 2" in done.stdout
    assert "y by z and g" in (tmp_path / "z.svg").read_text()


def test_the_command_fills_gaps_and_takes_a_level_with_an_equals_sign(rows, tmp_path):
    rows = rows.assign(x=rows.x.mask(rows.index % 9 == 0), age=np.where(rows.w > 2, ">=65", "<65"))
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    done = command("effects", "y ~ age * x", path, "--of", "age", "--at", ">=65", "--fill-missing", "--json")
    found, model = json.loads(done.stdout), fitline.fit("y ~ age * x", rows, fill_missing=True)
    close([row["estimate"] for row in found["means"]], [mean_prediction(model, rows, age=">=65")])
    assert "take the filled values as known" in found["notes"][0]


def test_a_filled_boolean_has_a_level_for_its_gaps(rows):
    rows = rows.assign(flag=rows.flag.astype("boolean").mask(rows.index % 7 == 0))
    model = fitline.fit("y ~ flag + g", rows, fill_missing=True)
    theirs = smf.ols("y ~ flag + g", rows.assign(flag=rows.flag.astype("string").fillna("gap").astype(object))).fit()
    table, levels = model.means(rows, "flag"), ["False", "True", "gap"]
    assert table["flag"].tolist() == ["False", "True", "(missing)"]
    close(table["estimate"], [mean_prediction(theirs, rows, flag=level) for level in levels])
    balanced = [theirs.predict(pd.DataFrame({"flag": levels, "g": g})).mean() for g in "abcd"]
    close(model.means(rows, "g", balanced=True)["estimate"], balanced)


def test_a_number_is_held_at_the_mean_of_the_values_that_it_has(rows):
    rows = rows.assign(x=rows.x.mask(rows.index % 9 == 0))
    model = fitline.fit("y ~ g + ifelse(is.na(x), 0, x)", rows, frequencies="f")
    mean = np.average(rows.x.dropna(), weights=rows.f[rows.x.notna()])
    close(model.means(rows, "g", balanced=True)["estimate"], model.predict({"g": list("abcd"), "x": mean}))
    with pytest.raises(DataError, match='No row has a value of "x"'):
        model.means(rows.assign(x=np.nan), "g", balanced=True)


def test_a_category_that_is_made_from_a_number(rows):
    model = fitline.fit("y ~ g + cut(z, c(0, 4, 9)) + (x > 0)", rows)
    close(model.means(rows, "(x>0)")["estimate"], [mean_prediction(model, rows, x=x) for x in (-1, 1)])
    with pytest.raises(OptionError, match=r'name the category that is made from it, "cut\(z, c\(0, 4, 9\)\)"\.$'):
        model.means(rows, "z")
    with pytest.raises(OptionError, match="Give its levels in at"):
        model.means(rows, "g", by="x > 0")


def test_how_a_file_was_read_is_said(rows, tmp_path):
    rows.assign(z=rows.z.map("{:.2f}%".format)).to_csv(path := tmp_path / "rows.csv", index=False)
    model = fitline.fit("y ~ z + day", path)
    (note,) = model.slopes(path, "z").notes
    assert "5% is read as 0.05" in note
    assert "coefficient" not in " ".join([note, *model.score(path).notes])


def test_a_gap_that_the_fit_has_no_level_for_is_refused(rows):
    with pytest.raises(DataError, match="h has a gap at data row 3, and had none in the fit"):
        fitline.fit("y ~ g + h", rows, fill_missing=True).means(rows.assign(h=rows.h.mask(rows.index == 2)), "g")


def test_balanced_means_beside_many_numbers():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 71)), columns=["y", *(f"x{index}" for index in range(70))])
    model = fitline.fit("y ~ .", rows)
    expected = [mean_prediction(model, rows, x0=value) for value in (1, 2)]
    close(model.means(rows, "x0", at=[1, 2], balanced=True)["estimate"], expected)


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_each_of_many_contrasts_is_the_one_that_its_own_pair_gives(rows, se):
    """The first value is so far off that, measured from it, the variances of the others' differences cancel."""
    model, values = fitline.fit("y ~ x * h + I(x^2)", rows, se=se), [-1e6, 0, 1e-7, 2]
    table = model.contrasts(rows, "x", at=values, by="h")
    pairs = [model.contrasts(rows, "x", at=[values[j], values[i]], by="h") for i, j in zip(*np.tril_indices(4, -1))]
    for name in ("estimate", "std_error"):
        close(table[name].reshape(3, 6).T, [pair[name] for pair in pairs], 1e-11)
