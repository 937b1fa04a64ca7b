"""Robust errors with absorbed effects are those of the dummies, with fixest's count of parameters."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import close
from panels import with_dummies, workers

import fitline

FORMULA = "y ~ x + z | worker + year"


@pytest.fixture(params=[60, 30_000], ids=["small", "compiled"])
def frame(request):
    frame = workers(people=request.param, years=5, firms=30, seed=2).sample(frac=1, random_state=0)
    return frame.assign(team=frame.worker // 3)


def within_scores(frame):
    """The panel is balanced, so subtracting means takes the effects out."""
    columns = frame[["x", "z", "y"]]
    for factor in ("worker", "year"):
        columns = columns - columns.groupby(frame[factor]).transform("mean")
    X, y = columns[["x", "z"]], columns.y
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    return X.mul(residuals, axis=0) @ np.linalg.inv(X.T @ X)


def meat(scores, *by):
    sums = scores.groupby(list(by)).sum().to_numpy()
    return (sums**2).sum(axis=0)


@pytest.mark.parametrize("kind", ["HC0", "HC1"])
def test_heteroskedastic_errors_are_those_of_the_dummies(kind):
    frame = workers(people=30)
    expected = smf.wls(with_dummies(FORMULA), frame, weights=frame.w).fit(cov_type=kind).bse[["x", "z"]]
    close(fitline.fit(FORMULA, frame, weights="w", se=kind.lower()).std_errors, expected)


@pytest.mark.parametrize(
    ("cluster", "nested"), [("worker", "worker"), ("team", "worker"), ("year", "year"), ("firm", None)]
)
def test_effects_nested_in_a_cluster_do_not_count_against_it(frame, cluster, nested):
    n, clusters = len(frame), frame[cluster].nunique()
    parameters = 2 + 1 + sum(frame[factor].nunique() - 1 for factor in ("worker", "year") if factor != nested)
    variances = meat(within_scores(frame), frame[cluster]) * clusters / (clusters - 1) * (n - 1) / (n - parameters)
    close(fitline.fit(FORMULA, frame, se=fitline.Cluster(cluster)).std_errors, np.sqrt(variances))


def test_two_way_clusters_match_those_of_the_within_rows(frame):
    scores, n = within_scores(frame), len(frame)
    parts = [([frame.worker], 1), ([frame.firm], 1), ([frame.worker, frame.firm], -1)]
    counts = [frame.groupby(by).ngroups for by, _ in parts]
    variances = sum(sign * meat(scores, *by) * count / (count - 1) for (by, sign), count in zip(parts, counts))
    model = fitline.fit(FORMULA, frame, se=fitline.Cluster("worker", "firm"))
    close(model.std_errors, np.sqrt(variances * (n - 1) / (n - 7)))


@pytest.mark.parametrize("kind", ["hc2", "hc3"])
def test_errors_that_need_leverage_are_refused(kind):
    with pytest.raises(fitline.OptionError, match="needs each row's leverage"):
        fitline.fit(FORMULA, workers(), se=kind)


@pytest.mark.parametrize("factors", ["worker + team + year", "team + year + worker + state"])
def test_a_redundant_nested_factor_changes_no_error(frame, factors):
    frame["state"], se = frame.team // 2, fitline.Cluster("state")
    close(fitline.fit(f"y ~ x + z | {factors}", frame, se=se).std_errors, fitline.fit(FORMULA, frame, se=se).std_errors)
