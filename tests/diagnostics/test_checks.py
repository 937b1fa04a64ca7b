"""In seeded simulations, each check finds its planted fault and rarely fires on clean data."""

import numpy as np
import pytest
from helpers import simulated

import fitline


def warnings(X, y):
    return [finding.name for finding in fitline.fit_arrays(X, y).check(X, y).warnings]


@pytest.mark.parametrize(
    "fault", ["curvature", "unequal_variance", "normality", "serial_correlation", "collinearity", "influential_rows"]
)
def test_a_planted_fault_is_found(fault):
    assert sum(fault in warnings(*simulated(seed, 200, fault)) for seed in range(40)) >= 38


@pytest.mark.parametrize("rows", [15, 60, 500])
def test_clean_data_rarely_fails(rows):
    fired = [name for seed in range(200) for name in warnings(*simulated(seed, rows))]
    assert max(map(fired.count, fired), default=0) <= 8


def test_slight_faults_in_many_rows_pass():
    X, y = simulated(0, 400_000)
    y += 0.02 * X[:, 0] ** 2
    findings = fitline.fit_arrays(X, y).check(X, y)
    assert findings.to_dict()["reset"]["p"] < 1e-6
    assert not findings.warnings


def test_a_check_that_cannot_run_says_why():
    findings = fitline.fit_arrays([1, 2, 3], [1, 3, 2]).check([1, 2, 3], [1, 3, 2])
    assert "too few rows" in findings["normality"].verdict
    assert not findings.warnings
    data = {"y": np.sqrt(np.arange(30)), "g": list("ab") * 15}
    assert fitline.fit("y ~ g", data).check(data)["curvature"].status == "skipped"


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 1 + offset(z)", "y ~ x"])
def test_no_curve_is_read_from_the_rounding_of_equal_fitted_values(formula):
    for seed in range(10):
        y, z, x = np.random.default_rng(seed).normal(size=(3, 150))
        rows = {"y": np.tile(y, 2), "z": np.tile(z, 2), "x": np.append(x, -x)}  # so that the slope is 0
        assert fitline.fit(formula, rows).check(rows)["curvature"].status == "skipped"
