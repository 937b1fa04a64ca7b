"""The printed summary."""

import numpy as np
import pytest
from helpers import HOUSES, close

import fitline


@pytest.mark.parametrize("scale", [1, 1e-30, -1e40])
def test_a_summary_fits_80_columns_and_cuts_nothing(frame, scale):
    frame = frame.assign(y=frame.y * scale, **{"a_long_name_" * 5: frame.z + 1e9, "価格": frame.g})
    model = fitline.fit(f"y ~ x*価格 + {'a_long_name_' * 5}", frame, se="hc1")
    lines = str(model).split("\n")
    assert max(len(line) + line.count("価格") * 2 for line in lines) <= 80
    assert all(any(line.startswith(name) for line in lines) for name in model.names if "[" not in name)
    row = next(line for line in lines if line.startswith("x "))
    close(row.split()[1:3], [model.coef["x"], model.std_errors[1]], 5e-3)


@pytest.mark.parametrize("formula", ["price ~ area + neighborhood", "log(price) ~ log(area) + built + neighborhood"])
def test_levels_are_listed_under_their_category_each_on_one_line(formula):
    model = fitline.fit(formula, HOUSES)
    lines = str(model).split("\n")
    start, levels = lines.index("neighborhood") + 1, [name for name in model.names if "[T." in name]
    assert lines[start].split() == ["Bloomington", "Heights", "baseline"]
    for name, line in zip(levels, lines[start + 1 :]):
        label = f"  {name.removeprefix('neighborhood[T.').removesuffix(']')}  "
        assert line.startswith(label)
        close(line.removeprefix(label).split()[0], model.coef[name], 1e-3)


def test_a_category_with_all_its_levels_has_no_baseline(frame):
    text = str(fitline.fit("y ~ 0 + g + x:h", frame))
    assert "aseline" not in text
    assert [line.split()[0] for line in text.split("\n\n")[2].split("\n")] == ["term", "g", *"abcd", "x:h", *"pqr"]


def test_of_very_many_terms_the_strongest_are_listed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 250))
    _, equation, table, *_ = str(fitline.fit_arrays(X, X[:, 247] + rng.normal(size=600))).split("\n\n")
    assert "x247" in equation
    assert "\nx247 " in table
    assert "The rest, all weaker: 210 coefficients" in table


def test_no_line_ends_in_a_sign():
    for length in range(1, 40):
        names = [f"{'a' * length}{index}" for index in range(8)]
        rows = dict(zip(names, np.random.default_rng(length).normal(size=(8, 30))))
        rows |= {"total": -sum(rows.values()), "y": np.arange(30)}
        lines = str(fitline.fit("y ~ .", rows)).split("\n\n")
        assert not any(line.endswith((" -", " +")) for line in (lines[1] + lines[-1]).split("\n"))
