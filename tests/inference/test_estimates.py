"""Expressions in the coefficients, and a line read backwards."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import close, panel
from scipy.optimize import brentq

import fitline
from fitline import FitlineError

ROWS = panel(60)


def test_linear_and_curved_expressions_are_statsmodels():
    formula = "y ~ g + x + z + I(z**2)"
    model, theirs = fitline.fit(formula, ROWS, se="hc2"), smf.ols(formula, ROWS).fit(cov_type="HC2", use_t=True)
    table, test = model.estimate("g[T.b] + 2*x - 1", level=0.9), theirs.t_test("g[T.b] + 2*x = 1")
    close([table["estimate"] + 1, table["std_error"], table["p"]], [test.effect, test.sd[0], [test.pvalue]])
    close([table["ci_low"] + 1, table["ci_high"] + 1], test.conf_int(0.1).T)
    assert table.notes == []

    def functions(b):
        return np.array([-b[5] / (2 * b[6]), np.exp(b[1]) - 1, np.sqrt(b[4]) * np.log(b[4]), b[4] ** 3, 2 ** b[4]])

    table = model.estimate("-z / (2*I(z^2))", "exp(g[T.b]) - 1", "sqrt(x) * log(x)", "x^3", "2^x")
    delta = theirs._get_wald_nonlinear(functions)
    close([table["estimate"], table["std_error"]], [delta.predicted(), delta.se_vectorized()])
    assert "delta method" in table.notes[0]
    assert "may be unbounded" in table.notes[1]


def test_a_prediction_far_from_zero_keeps_its_error():
    rows = ROWS.assign(t=ROWS.firm + 2**40)
    found = fitline.fit("y ~ t", rows).estimate(f"Intercept + {2**40 + 3}*t")
    expected = smf.ols("y ~ firm", rows).fit().t_test("Intercept + 3*firm")
    close([found["estimate"], found["std_error"]], [expected.effect, expected.sd[0]], 1e-11)


def test_what_aliasing_hides_gets_no_number():
    rows = ROWS.assign(total=ROWS.x + ROWS.z)
    table = fitline.fit("y ~ x + z + total", rows).estimate("x", "total", "x + total", "x - z")
    expected = fitline.fit("y ~ x + z", rows).estimate("x", "x - z")
    assert np.isnan(table["estimate"][:2]).all()
    close([table["estimate"][2:], table["std_error"][2:]], [expected["estimate"], expected["std_error"]])
    assert "cannot determine the estimate for: x and total" in table.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("g", "several coefficients"), ("w", "no term"), ("log(-x)", "undefined"), ("x - x", "any term"), (1, "is text")],
)
def test_refusals(text, message):
    with pytest.raises(FitlineError, match=message):
        fitline.fit("y ~ x + g", ROWS).estimate(text)


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x", "y ~ np.log(dose)"])
def test_the_limits_are_where_the_bands_cross(formula, kind):
    rows = ROWS.assign(dose=np.exp(ROWS.x))
    name, undo = ("dose", np.exp) if "dose" in formula else ("x", float)
    table, theirs = fitline.fit(formula, rows).invert([-1, 2.5], 0.9, kind=kind), smf.ols(formula, rows).fit()
    band = "obs" if kind == "prediction" else "mean"

    def crossing(column, y):
        return undo(
            brentq(
                lambda x: theirs.get_prediction(pd.DataFrame({name: [undo(x)]})).summary_frame(0.1)[column][0] - y,
                -30,
                30,
            )
        )

    for found, column in {"estimate": "mean", "ci_low": f"{band}_ci_upper", "ci_high": f"{band}_ci_lower"}.items():
        close(table[found], [crossing(column, y) for y in (-1, 2.5)])
    assert table["term"].tolist() == [name] * 2


def test_a_weight_is_taken_at_the_estimate():
    rows = ROWS.assign(y=3 * ROWS.z + ROWS.x * ROWS.z / 10)
    (found,) = fitline.fit("y ~ z", rows, weights="1/z^2").invert(15).to_dicts()
    theirs = smf.wls("y ~ z", rows, weights=1 / rows.z**2).fit()
    limits = theirs.get_prediction(
        pd.DataFrame({"z": [found["ci_low"], found["ci_high"]]}), weights=found["estimate"] ** -2
    )
    close(np.fliplr(limits.conf_int(obs=True)).diagonal(), 15)
    with pytest.raises(FitlineError, match="new reading's weight"):
        fitline.fit("y ~ z", rows, weights="w").invert(15)


def test_a_flat_line_gives_an_unbounded_interval():
    model = fitline.fit("x ~ w", ROWS)
    assert model.coefficients()["p"][1] > 0.05
    table = model.invert(0.1)
    assert (table["ci_low"][0], table["ci_high"][0]) == (-np.inf, np.inf)
    assert "unbounded" in table.notes[0]


@pytest.mark.parametrize(("formula", "y"), [("y ~ x + z", 1), ("y ~ h", 1), ("y ~ x | g", 1), ("y ~ x", "tall")])
def test_only_a_line_is_inverted(formula, y):
    with pytest.raises(FitlineError, match=r"straight line|finite value"):
        fitline.fit(formula, ROWS).invert(y)


def test_an_inversion_says_when_it_is_not_of_the_column():
    assert "values of sqrt(z), not of the column" in fitline.fit("y ~ sqrt(z)", ROWS).invert(0).notes[-1]
    assert "not of the column" not in " ".join(fitline.fit("y ~ log(z)", ROWS).invert(0).notes)
