"""Inputs that other tools get wrong, with answers from exact arithmetic."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, close, close_with_gaps
from scipy import sparse

import fitline

HARD = DATA / "hard"
CASES = {case["name"]: case for case in json.loads((HARD / "cases.json").read_text())["cases"]}


def fit(name, **options):
    case = CASES[name]
    options |= {key: value for key, value in case["options"].items() if key in ("weights", "frequencies")}
    if "cluster" in case["options"]:
        options.setdefault("se", fitline.Cluster("firm"))
    return fitline.fit(case["formula"], fitline.File(HARD / case["file"], missing="?"), **options)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "nobs" in (case["expected"] or {})])
def test_numbers(name):
    model, expected = fit(name), CASES[name]["expected"]
    positions = [model.names.index(term) for term in expected["coefficients"]]
    close(model.estimates[positions], list(expected["coefficients"].values()), 1e-13)
    close(
        model.std_errors[positions],
        list(expected.get("cluster_std_errors_CR1", expected["std_errors"]).values()),
        1e-13,
    )
    assert (model.n, model.df_resid) == (expected["nobs"], expected["df_resid"])
    close(model.r_squared, expected.get("r2_uncentered", expected["r2_centered"]), 1e-13)
    assert np.isfinite(model.aic)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("exact_collinear", "total = a + b"),
        ("no_intercept", "uncentred"),
        ("date_column", "per day"),
        ("missing_cluster", "3 rows dropped"),
    ],
)
def test_summary_says(name, words):
    assert words in " ".join(str(fit(name)).split())


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("negative_weight", "w is -1.*data row 3"),
        ("log_of_zero", r"log\(x\).*data row 1.*data row 2"),
        ("stray_text", r'"\?".*"x".*data row 6'),
    ],
)
def test_refusals(name, pattern):
    with pytest.raises(fitline.DataError, match=pattern):
        fitline.fit(CASES[name]["formula"], HARD / CASES[name]["file"], **CASES[name]["options"])


@pytest.mark.parametrize("name", ["float32_offset", "houses_unscaled"])
@pytest.mark.parametrize("form", [np.float32, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("solver", [None, fitline.GradientDescent(), fitline.StochasticGradientDescent()])
def test_other_forms(name, form, solver):
    frame = pd.read_csv(HARD / CASES[name]["file"])
    model = fitline.fit_arrays(form(frame.drop(columns="y").to_numpy(float)), frame.y, solver=solver)
    close(
        model.estimates, list(CASES[name]["expected"]["coefficients"].values()), solver.tolerance if solver else 1e-13
    )


def test_chunks():
    frame = pd.read_csv(HARD / "houses_unscaled.csv")
    case = CASES["houses_unscaled"]
    model = fitline.fit(case["formula"], frame[:16])
    for start in range(16, 80, 16):
        model = model.update(frame[start : start + 16])
    close(model.estimates, list(case["expected"]["coefficients"].values()), 1e-10)


def test_new_rows():
    model = fit("predict_new")
    expected = CASES["predict_new"]["expected"]["predictions_95"]
    with pytest.raises(fitline.DataError, match=r'"south".*line 5'):
        model.predict(HARD / "predict_new.csv")
    found = model.intervals(HARD / "predict_new.csv", unseen="missing")
    for ours, theirs in (("prediction", "fit"), ("low", "lower"), ("high", "upper")):
        close_with_gaps(found[ours], [row and row[theirs] for row in expected], 1e-12)


def test_broken_dependency():
    model = fit("exact_collinear")
    rows = {"a": [1, 1], "b": [2, 2], "total": [3, 3.001]}
    with pytest.raises(fitline.DataError, match=r"total = a \+ b.*data row 2"):
        model.predict(rows)
    assert np.isnan(model.predict(rows, unseen="missing")).tolist() == [False, True]


def test_leverage_one():
    model = fit("singleton_hc3", se="hc3")
    close_with_gaps(
        model.std_errors,
        [*CASES["singleton_hc3"]["expected"]["hc3_std_errors_leaving_out_leverage_one_rows"].values(), None],
    )
    assert "data row 13" in model.notes[-1]
    assert np.isnan(model.intervals({"x": [1, 1], "grp": ["a", "c"]})["low"]).tolist() == [False, True]


def test_degenerate_groups():
    table = fitline.fit_groups("y ~ x", HARD / "groups_degenerate.csv", by="g").to_pandas().set_index(["g", "term"])
    for group, expected in CASES["groups_degenerate"]["expected"]["groups"].items():
        close(table.estimate[group], list(expected["coefficients"].values()), 1e-10)
        close(table.std_error[group], list(expected["std_errors"].values()), 1e-10)
        assert table.status[group, "x"] == "ok"
    for group in ("flat", "one"):
        assert np.isnan(table.estimate[group, "x"])
        assert "no estimate for x" in table.status[group, "x"]


def test_spike_leaves_no_trace():
    table = fitline.fit_rolling("y ~ x", HARD / "rolling_spike.csv", window=10)
    expected = CASES["rolling_spike"]["expected"]["window_ending_at_data_row"].values()
    for term in ("Intercept", "x"):
        close_with_gaps(table[term], [None] * 9 + [row[term] for row in expected], 1e-10)
