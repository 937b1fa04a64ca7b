"""Groups and windows that are solved side by side equal their own fits, and do not each take one."""

import math

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit
from helpers import close, close_with_gaps, panel
from numpy.testing import assert_array_equal
from scipy.special import stdtr
from subset_truths import exact_design

import fitline
from fitline import jit
from fitline.inference.distributions import t_p_value
from fitline.specification import Specification
from fitline.subsets import group_errors, group_sums, groups

GROUPS = 16
ERRORS = ["hc0", "hc1", "hc2", "hc3", fitline.Cluster("year"), fitline.NeweyWest(2), fitline.NeweyWest()]
ALIASED = [
    "y ~ x + level + z",
    "y ~ x + copy + z",
    "y ~ 0 + x + copy",
    "y ~ x + z + sometimes",
    "y ~ total + a + b",
    "y ~ x*level",
    "y ~ year + age + x",
    "y ~ x + lacked",
    "y ~ x*lacked",
    "y ~ flag + h + x",
    "y ~ h + twin + x",
    "y ~ x + I(x/3) + copy + lacked",
]


@pytest.fixture(scope="module")
def rows():
    rows = panel(GROUPS * 45, seed=3)
    rng, rows["s"] = np.random.default_rng(4), np.arange(len(rows)) // 45
    rows["level"], rows["copy"], rows["age"] = 0.1 + rows.s / 7, rows.x, rows.year - 3 * rows.s
    rows["sometimes"] = np.where(rows.s % 8 < 4, 1.5 * rows.z, rng.normal(size=len(rows)))
    rows["a"], rows["b"] = rng.uniform(10, 90, (2, len(rows))).round(2)
    rows["total"] = (rows.a + rows.b).round(2)
    rows["lacked"] = rows.h.mask((rows.h == "p") & (rows.s % 4 < 2), "r").mask((rows.h == "q") & (rows.s == 2), "r")
    rows["flag"], rows["twin"] = 2.0 * (rows.h == "q"), rows.h.str.upper()
    rows["time"] = np.tile(np.sort(rng.choice(70, 45, replace=False)), GROUPS)
    rows["far"] = rows.x + 1e6
    rows.loc[::31, "y"] = np.nan
    return rows


@pytest.fixture
def own_fits(monkeypatch):
    calls, fit = [], Specification.fit
    monkeypatch.setattr(Specification, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    return calls


def check_groups(table, formula, rows, **options):
    found = table.to_pandas().set_index(["s", "term"])
    for key, own_rows in rows.groupby("s"):
        own = fitline.fit(formula, own_rows, **options).coefficients().to_pandas().set_index("term")
        for column in ("estimate", "std_error", "p"):
            close_with_gaps(found.loc[key][column], own[column].reindex(found.loc[key].index), 1e-8)


def one_by_one(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(groups, "suits_batches", lambda *_: False)
        return fitline.fit_groups(*arguments, **options)


@pytest.mark.parametrize("se", ERRORS, ids=str)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ 0 + x + z", {"weights": "w", "where": "z < 8"}),
        ("y ~ x + copy + lacked", {"frequencies": "f"}),
        ("y ~ far", {"time": "time"}),
    ],
)
def test_robust_errors(rows, formula, options, se, own_fits):
    if "frequencies" in options and isinstance(se, fitline.NeweyWest):
        assert "place in time" in fitline.fit_groups(formula, rows, "s", se=se, **options)["status"][0]
        return
    rows = rows.sample(frac=1, random_state=0)
    table = fitline.fit_groups(formula, rows, "s", se=se, **options)
    assert len(own_fits) <= 2
    check_groups(table, formula, rows, se=se, **options)


@pytest.mark.parametrize("se", [*ERRORS, fitline.Cluster("year", "g")], ids=str)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + h"])
def test_tiny_groups_have_the_errors_and_statuses_of_their_own_fits(formula, se, monkeypatch):
    rows = panel(240, seed=1)
    rows.loc[rows.firm == 5, "y"] = 2.0
    found = fitline.fit_groups(formula, rows, "firm", se=se)
    expected = one_by_one(monkeypatch, formula, rows, "firm", se=se)
    for column in ("estimate", "std_error", "p", "n"):
        close_with_gaps(found[column], expected[column], 1e-8)
    assert found["status"].tolist() == expected["status"].tolist()


@pytest.mark.parametrize("formula", ALIASED)
def test_groups_with_aliased_terms(rows, formula, own_fits, monkeypatch):
    rows = rows.sample(frac=1, random_state=0)
    table = fitline.fit_groups(formula, rows, "s", weights="w")
    assert len(own_fits) <= 2
    check_groups(table, formula, rows, weights="w")
    expected = one_by_one(monkeypatch, formula, rows, "s", weights="w")
    assert table["status"].tolist() == expected["status"].tolist()
    close_with_gaps(table.predict(rows), expected.predict(rows), 1e-9)
    others = rows.assign(s=(rows.s + 2 * (rows.f == 1)) % GROUPS, copy=rows.x.mask(rows.g == "a", 1.0))
    close_with_gaps(table.predict(others, unseen="missing"), expected.predict(others, unseen="missing"), 1e-9)


def test_a_lacked_level_can_stand_for_the_average_one(rows, monkeypatch):
    found, expected = (
        call("y ~ x + lacked", rows, "s") for call in (fitline.fit_groups, lambda *a: one_by_one(monkeypatch, *a))
    )
    others = rows.assign(lacked=rows.h)
    close_with_gaps(found.predict(others, unseen="average"), expected.predict(others, unseen="average"), 1e-9)


@pytest.mark.parametrize("options", [{"window": 40}, {"by": "s", "min_rows": 30}, {"window": 40, "halflife": 20}])
@pytest.mark.parametrize("formula", ALIASED)
def test_windows_with_aliased_terms(rows, formula, options, own_fits):
    rows = rows[:270]
    table = fitline.fit_rolling(formula, rows, **options).to_pandas().drop(columns=["n", "s"], errors="ignore")
    assert len(own_fits) <= 15
    for end in (40, 44, 89, 110, 130, 179, 222, 269):
        own_rows = rows[end - end % 45 if "by" in options else end - 39 : end + 1]
        if len(own_rows) < 35 or (formula == "y ~ x*lacked" and "p" not in set(own_rows.lacked)):
            continue
        weights = 0.5 ** ((end - own_rows.index) / options.get("halflife", math.inf))
        own = fitline.fit(formula, own_rows.assign(w=weights), weights="w")
        expected = pd.Series(dict(own.coef)).reindex(table.columns)
        if "lacked" in formula and "p" not in set(own_rows.dropna().lacked):
            expected[expected.index.str.contains("Intercept|lacked")] = np.nan
        close_with_gaps(table.loc[end], expected, 1e-8)


@pytest.mark.parametrize("gap", [1e-7, 1e-10, 1e-13])
def test_a_near_dependence_is_not_taken_for_an_identity(rows, gap):
    rows = rows.assign(near=rows.x + gap * rows.z * (rows.s % 2))
    table = fitline.fit_groups("y ~ x + near", rows, "s")
    assert np.isnan(table["estimate"][2::3]).tolist() == [True, False] * (GROUPS // 2)
    check_groups(table, "y ~ x + near", rows)
    windows = fitline.fit_rolling("y ~ x + near", rows[:100], 10)
    assert np.isnan(windows["near"][9:]).tolist() == [True] * 36 + [False] * 54 + [True]


def test_a_number_is_kept_in_a_group_that_lacks_the_level_that_it_copies_elsewhere(rows):
    rows = rows.assign(h=rows.h.mask((rows.h == "q") & (rows.s > 9), "r"), flag=rows.flag.mask(rows.s > 9, rows.z))
    rows["copy"] = rows.x.mask(rows.s <= 9, rows.a)
    check_groups(fitline.fit_groups("y ~ flag + h + x + copy", rows, "s"), "y ~ flag + h + x + copy", rows)


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_a_file_is_summed_in_batches_and_gathered_in_shares(se, tmp_path, monkeypatch):
    rows = panel(3000).assign(s=lambda rows: np.minimum(rows.firm, 30), copy=lambda rows: rows.x)
    rows.loc[1000:1040, "z"] = 1e5  # far shifts for the groups that start a batch here
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=500)
    monkeypatch.setattr("fitline.sources.streams._HELD_BYTES", 0)
    monkeypatch.setattr(group_sums, "_LEAST_VALUES", 1)
    monkeypatch.setattr(group_sums, "_ROWS_A_GROUP", 7)
    monkeypatch.setattr(groups, "_GATHERED_VALUES", 3000)
    for formula in ("y ~ x + z", "y ~ x + copy"):
        check_groups(fitline.fit_groups(formula, tmp_path / "rows.parquet", "s", se=se), formula, rows, se=se)


@pytest.mark.parametrize("se", ["hc2", fitline.NeweyWest(3)], ids=str)
def test_interpreted_and_compiled_give_the_same_bits(se, monkeypatch):
    rows = panel(1500).assign(s=lambda rows: np.minimum(rows.firm, 20))
    loops = [(module, name) for module in (group_sums, group_errors) for name in vars(module)]
    loops = [(module, name, loop) for module, name in loops if isinstance(loop := getattr(module, name), jit.Loop)]
    for module, name, loop in loops:  # fresh ones, since another test may have compiled the module's
        monkeypatch.setattr(module, name, type(loop)(loop._function))
    monkeypatch.setattr(group_sums, "_LEAST_VALUES", 4000)
    tables = []
    for patience in (math.inf, 0):
        monkeypatch.setattr(jit, "_PATIENCE", patience)
        tables.append(fitline.fit_groups("y ~ x + z", rows, "s", weights="w", se=se))
        assert (group_sums._sum_runs._compiled is None) == (patience > 0)
    for column in ("estimate", "std_error"):
        assert_array_equal(tables[0][column], tables[1][column])


@pytest.mark.parametrize("formula", ["y ~ x + close", "tight ~ 0 + x + z", "tight ~ x + level + z"])
def test_small_groups_that_lose_digits_are_solved_from_their_rows(rows, formula, own_fits):
    rows = rows.assign(close=rows.x + 1e-3 * rows.z, tight=3 * rows.x + 1e-3 * rows.y)
    table = fitline.fit_groups(formula, rows, "s", weights="w").to_pandas().set_index(["s", "term"])
    assert not own_fits
    for key, own_rows in rows.dropna().groupby("s"):
        design = exact_design(formula, own_rows)
        response = own_rows[formula.split()[0]].to_numpy()
        estimates, errors = exact_fit(design.values(), response, own_rows.w.to_numpy(), intercept=False)
        found = table.loc[key].loc[list(design)]
        assert (np.abs(found.estimate - estimates) <= 1e-10 * np.maximum(np.abs(estimates), errors)).all()
        close(found.std_error, errors, 1e-10)


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_a_group_with_one_level_has_it_as_its_baseline_unless_another_is_named(rows, se):
    rows = rows.assign(h=rows.h.mask(rows.s < 3, "q"))
    assert fitline.fit_groups("y ~ x + h", rows, "s", se=se)["status"][0] == "has its own baseline: h = q"
    for formula in ("y ~ x + C(h, ref='p')", "y ~ 0 + x + C(h, ref='p')"):
        table = fitline.fit_groups(formula, rows, "s", se=se)
        assert "no row used has the level" in table["status"][0]
        assert np.isnan(table["estimate"][:12]).all()
        assert table["status"][12] == "ok"


def test_many_p_values_are_those_of_scipy():
    rng = np.random.default_rng(0)
    t, df = rng.normal(size=(20_000, 3)) * [1, 4, 300], np.floor(2000 ** rng.random((20_000, 1)))
    t[:4, 0], df[4:8, 0] = [0, np.inf, np.nan, 1e200], [0, np.nan, 2.5, np.inf]
    np.testing.assert_allclose(t_p_value(t, df), 2 * stdtr(df, -np.abs(t)), rtol=2e-12, atol=1e-300)


def test_windows_refuse_robust_errors_before_reading():
    with pytest.raises(fitline.OptionError, match="estimates only"):
        fitline.fit_rolling("y ~ x", "no such file.csv", 5, se="hc1")
