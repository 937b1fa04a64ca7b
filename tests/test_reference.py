"""NIST's certified values, and R's."""

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, close_with_gaps, reference_json

import fitline

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


@pytest.mark.parametrize("name", NIST)
def test_nist(name):
    case = reference_json("nist/certified.json")[name]
    terms = ["x", *(f"I(x^{power})" for power in range(2, case["degree"] + 1))] if case["degree"] else ["."]
    if not case["intercept"]:
        terms.append("0")
    model = fitline.fit("y ~ " + " + ".join(terms), REFERENCE / "nist" / case["file"])
    certified = np.array(case["estimates"] + case["std_errors"], float)
    found = np.append(model.estimates, model.std_errors)
    errors = np.abs(found - certified) / np.where(certified, np.abs(certified), 1)
    assert errors.max() <= (1e-12 if name == "Filip" else 1e-13)
    close(model.r_squared, case["r_squared"], 1e-12)


@pytest.fixture(params=range(14))
def case(request):
    case = reference_json("r/cases.json")[request.param]
    path = REFERENCE / "r" / case["file"]

    def fit(**options):
        return fitline.fit(case["formula"], path, weights=case["weights"], **options)

    return fit, path, case["expected"], case["cluster"]


def same_table(table, rows):
    assert [name.replace(" ", "") for name in table["term"]] == [
        row["term"].replace(" ", "").replace("**", "^") for row in rows
    ]
    for name in rows[0].keys() - {"term"}:
        close_with_gaps(table[name], [row[name] for row in rows], atol=1e-300)


def test_summary(case):
    fit, _, expected, _ = case
    model = fit()
    same_table(model.coefficients(), expected["coefficients"])
    for name in model.to_dict().keys() - {"formula", "notes", "coefficients"}:
        close(getattr(model, name), expected[name], atol=1e-300)


def test_robust_errors(case):
    fit, _, expected, cluster = case
    kinds = {"cluster": fitline.Cluster(cluster), "newey_west_3": fitline.NeweyWest(3)}
    for name, errors in expected["robust_std_errors"].items():
        if errors:
            close_with_gaps(fit(se=kinds.get(name, name.lower())).std_errors, errors)


def test_rows(case):
    fit, path, expected, _ = case
    model, rows = fit(), pd.DataFrame(expected["rows"])
    influence = model.influence(path)
    for name in influence:
        close(influence[name][:5], rows[name])
    close(model.residuals(path, unseen="missing")[rows.row], rows.residual)
    for kind, prefix in (("confidence", "ci"), ("prediction", "pi")):
        intervals = model.intervals(path, kind, unseen="missing")
        for ours, theirs in (("prediction", "fitted"), ("low", f"{prefix}_low"), ("high", f"{prefix}_high")):
            close(intervals[ours][rows.row], rows[theirs])


def test_checks_and_tables(case):
    fit, path, expected, _ = case
    model = fit()
    found = model.check(path).to_dict()
    close(found["durbin_watson"], expected["durbin_watson"])
    assert found["breusch_pagan"] == pytest.approx(expected["breusch_pagan"], rel=1e-9)
    same_table(model.anova(1), expected["anova_sequential"])
    same_table(model.anova(), expected["anova_type2"])
    if expected["vif"]:
        same_table(model.vif(), expected["vif"])


@pytest.mark.parametrize("index", range(5))
@pytest.mark.parametrize("errors", ["classical", "hc1", "cluster"])
def test_absorbed_effects_and_instruments(index, errors):
    case = [each for each in reference_json("r-models/cases.json") if each["kind"] in ("absorbed", "instruments")][
        index
    ]
    se, expected = fitline.Cluster(case["cluster"]) if errors == "cluster" else errors, case["expected"]
    model = fitline.fit(case["formula"], REFERENCE / "r-models" / case["file"], weights=case["weights"], se=se)
    names = [name.replace("Intercept", "(Intercept)") for name in model.names]
    assert model.n == expected["n"] and set(names) == set(expected["estimates"])
    close(model.estimates, [expected["estimates"][name] for name in names])
    close(model.std_errors, [expected["std_errors"][errors][name] for name in names])
    if case["kind"] == "absorbed":
        close([model.r_squared, model.within_r_squared], [expected["r_squared"], expected["within_r_squared"]])
    elif errors == "classical":
        close(list(model.first_stage_f.values()), expected["first_stage_f"])
        close([model.wu_hausman.statistic, model.sargan.statistic], [expected["wu_hausman"], expected["sargan"]])
