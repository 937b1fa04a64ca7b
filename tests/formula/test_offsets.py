"""An offset is taken from the response, and added to every prediction."""

import numpy as np
import pytest
from helpers import close, panel, refitted, same_fit

import fitline

ROWS = panel().assign(rest=lambda rows: rows.y - 2 * rows.z - np.log(rows.w))
OFFSETS, KNOWN = "offset(2*z) + offset(log(w))", (2 * ROWS.z + np.log(ROWS.w)).to_numpy()


def test_against_r():
    rows = {"x": [1, 2, 4, 7, 8, 11, 15, 16, 22, 29, 30, 41], "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]}
    model = fitline.fit("y ~ x + offset(z/2)", rows | {"z": [2, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4, 5]})
    close(model.estimates, [0.819215463331, 0.076179647527])
    close([model.r_squared, model.f_statistic, model.aic], [0.117334169754, 1.329315871688, 62.328839244904])
    intervals = model.intervals({"x": 5, "z": 3})
    close([intervals[name][0] for name in intervals], [2.700113700966, -3.909779256814, 9.310006658747])
    assert "+ offset(z / 2)" in str(model)
    assert "those of y - offset(z / 2)" in model.notes[0]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x*g + {}", {"weights": "w", "se": "hc3"}),
        ("x + {} | firm + year", {"se": fitline.Cluster("firm")}),
        ("{} + g | x ~ w + z", {"se": "hc1"}),
        ("{} | firm | x ~ w + z", {}),
    ],
)
def test_it_is_the_fit_of_what_is_left(right, options, tmp_path):
    fitline.fit("y ~ " + right.format(OFFSETS), ROWS, **options).save(tmp_path / "model.json")
    model, expected = fitline.load(tmp_path / "model.json"), fitline.fit("rest ~ " + right.format(1), ROWS, **options)
    same_fit(model, expected)
    close(model.r_squared, expected.r_squared)
    close(model.predict(ROWS), expected.predict(ROWS) + KNOWN)
    close(model.residuals(ROWS), expected.residuals(ROWS))
    if "~" not in right:
        assert [each.evidence for each in model.check(ROWS).findings] == [
            each.evidence for each in expected.check(ROWS).findings
        ]


def test_rows_groups_folds_and_updates():
    formula = f"y ~ x + {OFFSETS}"
    model = fitline.fit(formula, ROWS)
    close(model.influence(ROWS)["fitted"], model.predict(ROWS))
    same_fit(fitline.fit(formula, ROWS[:50]).update(ROWS[50:]), model)
    same_fit(fitline.fit_responses(f"y + f ~ x + {OFFSETS}", ROWS)["y"], model)
    close(fitline.fit_groups(formula, ROWS, "g")["estimate"], fitline.fit_groups("rest ~ x", ROWS, "g")["estimate"])
    close(fitline.cross_validate(formula, ROWS, folds="f").rmse, np.sqrt(np.mean(refitted(formula, ROWS, ROWS.f) ** 2)))
    assert np.isnan(model.predict({"x": 1, "z": [1, None], "w": 1})).tolist() == [False, True]


def test_a_rate_is_back_transformed_with_its_exposure():
    model, rate = fitline.fit("log(z) ~ x + offset(log(w))", ROWS), fitline.fit("log(z/w) ~ x", ROWS)
    close(model.predict(ROWS, back_transform=True), rate.predict(ROWS, back_transform=True) * ROWS.w)


def test_a_large_offset_costs_no_digits():
    rows = ROWS.assign(start=2**60 + 1000 * ROWS.firm, stop=lambda rows: rows.start + rows.year)
    same_fit(fitline.fit("stop ~ x + offset(start)", rows), fitline.fit("year ~ x", rows))


@pytest.mark.parametrize("right", ["x*offset(z)", "log(offset(z))", "1 | x ~ offset(z) + w", "x - offset(z)"])
def test_it_stands_only_by_itself(right):
    with pytest.raises(fitline.FormulaError, match="offset"):
        fitline.fit(f"y ~ {right}", ROWS)
