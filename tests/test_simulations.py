"""Seeded simulations: each check finds its planted fault and rarely fires on clean data, and intervals cover."""

import numpy as np
import pytest

import fitline


def simulated(seed, rows, fault=None):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(rows, 2)), rng.normal(size=rows)
    match fault:
        case "curvature":
            noise += 0.6 * X[:, 0] ** 2
        case "unequal_variance":
            noise *= np.exp(0.5 * X[:, 0])
        case "normality":
            noise = rng.exponential(size=rows)
        case "serial_correlation":
            noise += 0.8 * np.roll(noise, 1)
        case "collinearity":
            X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
        case "influential_rows":
            X[7, 0], noise[7] = 5, 12
    return X, 1 + X @ [2, 1] + noise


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
    assert findings.to_dict()["reset"]["p"] < 1e-6 and not findings.warnings


def test_a_check_that_cannot_run_says_why():
    findings = fitline.fit_arrays([1, 2, 3], [1, 3, 2]).check([1, 2, 3], [1, 3, 2])
    assert "too few rows" in findings["normality"].verdict and not findings.warnings
    data = {"y": np.sqrt(np.arange(30)), "g": list("ab") * 15}
    assert fitline.fit("y ~ g", data).check(data)["curvature"].status == "skipped"


@pytest.mark.parametrize(
    ("fault", "se"),
    [
        (None, "classical"),
        ("unequal_variance", "hc3"),
        ("serial_correlation", fitline.NeweyWest(3)),
        ("serial_correlation", fitline.Cluster(np.arange(300) // 6)),
    ],
    ids=["plain", "hc3", "lags", "clusters"],
)
def test_confidence_intervals_cover(fault, se):
    tables = [fitline.fit_arrays(*simulated(seed, 300, fault), se=se).coefficients() for seed in range(600)]
    assert 0.925 <= np.mean([table["ci_low"][1] < 2 < table["ci_high"][1] for table in tables]) <= 0.975


def test_prediction_intervals_cover():
    covered = []
    for X, y in (simulated(seed, 30) for seed in range(300)):
        limits = fitline.fit_arrays(X[:10], y[:10]).intervals(X[10:])
        covered.append((limits["low"] < y[10:]) & (y[10:] < limits["high"]))
    assert 0.935 <= np.mean(covered) <= 0.965
