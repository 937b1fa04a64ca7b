"""In seeded simulations, intervals cover as often as they claim."""

import numpy as np
import pytest
from helpers import simulated

import fitline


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
