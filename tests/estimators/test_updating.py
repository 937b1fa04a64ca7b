"""An update equals one fit to all the rows, or is refused."""

import re
from fractions import Fraction

import pytest
from exact import exact_fit, worst_error
from helpers import close, same_fit
from saved_models import crowded_rows

import fitline


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ x*g + h", "y ~ g:h", "y ~ x + z + I(x + z)", "y ~ 0 + g + x", "I(3*x + 0.1) ~ x"]
)
def test_updates_equal_one_fit(frame, formula, tmp_path):
    first = (frame.g != "a") & (frame.index < 200)
    fitline.fit(formula, frame[first], weights="w").save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json").update(frame[~first][:1]).update(frame[~first][1:])
    whole = fitline.fit(formula, frame, weights="w")
    same_fit(model, whole, aliased=["I(x + z)"] if "I(x + z)" in formula else [])
    close(model.r_squared, whole.r_squared)
    if formula == "I(3*x + 0.1) ~ x":  # a perfect fit has no likelihood
        assert model.aic is None
        assert whole.aic is None
    else:
        close(model.aic, whole.aic)


def test_updates_keep_their_constants_and_their_penalty(frame):
    model = fitline.fit("y ~ center(z)", frame[:50]).update(frame[50:])
    close(model.estimates, fitline.fit_arrays(frame.z - frame.z[:50].mean(), frame.y).estimates)
    lasso = {"penalty": fitline.Lasso(0.1)}
    close(
        fitline.fit("y ~ x + g", frame[:50], **lasso).update(frame[50:]).estimates,
        fitline.fit("y ~ x + g", frame, **lasso).estimates,
    )


def test_impossible_updates_are_refused(frame):
    with pytest.raises(fitline.FitlineError, match="Robust errors"):
        fitline.fit("y ~ x", frame, se="hc3").update(frame)
    with pytest.raises(fitline.FitlineError, match="more precision"):
        fitline.fit("y ~ x + z", frame).update({"x": [1e9, -1e9], "z": [1e9, -1e9], "y": [1.5e9, -1.5e9]})


def test_an_update_keeps_the_note_on_lost_digits():
    rows = crowded_rows(120)
    first = fitline.fit("y ~ poly(x, 7, raw=True)", {name: values[:60] for name, values in rows.items()})
    updated = first.update({name: values[60:] for name, values in rows.items()})
    (digits,) = re.findall(r"only (\d+) digits", " ".join(updated.notes))
    powers = [[Fraction(x) ** power for x in rows["x"]] for power in range(1, 8)]
    assert worst_error(updated, *exact_fit(powers, rows["y"])) < 10.0 ** -int(digits)
