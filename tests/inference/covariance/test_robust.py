"""Classical and robust covariances, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import DATA, HOUSES, close, panel, same_fit

import fitline
from fitline import Cluster, NeweyWest

ERRORS = {
    "classical": lambda frame: {},
    **{kind: lambda frame, kind=kind: {"cov_type": kind.upper()} for kind in ("hc0", "hc1", "hc2", "hc3")},
    Cluster("firm"): lambda frame: {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm.to_numpy()}},
    Cluster("firm", "year"): lambda frame: {
        "cov_type": "cluster",
        "cov_kwds": {"groups": frame[["firm", "year"]].to_numpy()},
    },
    NeweyWest(4): lambda frame: {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}},
}


def without_negative_eigenvalues(covariance, X):
    """The nearest valid covariance, in coordinates where X is orthonormal."""
    triangle = np.linalg.qr(X, mode="r")
    values, vectors = np.linalg.eigh(triangle @ covariance @ triangle.T)
    factor = np.linalg.solve(triangle, vectors * np.sqrt(np.maximum(values, 0)))
    return factor @ factor.T


def is_positive_definite(covariance):
    spread = np.sqrt(np.diag(covariance))
    least = np.linalg.eigvalsh(covariance / np.outer(spread, spread))[0]
    assert not 1e-11 < abs(least) < 1e-7, "the case is too near the boundary to tell from rounding"
    return least > 1e-9


@pytest.mark.parametrize("se", ERRORS, ids=str)
@pytest.mark.parametrize(
    ("rows", "formula"), [(300, "y ~ g + x + z"), (140_000, "y ~ x + z + w"), (12_000, "y ~ C(many) + x")]
)
def test_errors_with_weights_and_missing_rows(rows, formula, se):
    frame = panel(rows).assign(many=lambda frame: frame.index % 67)
    frame.loc[::13, "x"] = np.nan
    model = fitline.fit(formula, frame, weights="w", se=se)
    used = frame.dropna()
    theirs = smf.wls(formula, used, weights=used.w).fit(use_t=True, **ERRORS[se](used))
    if "negative variance" in str(model.notes):
        weighted = theirs.model.exog * np.sqrt(used.w.to_numpy())[:, None]
        assert not is_positive_definite(theirs.cov_params().to_numpy())
        close(model.covariance, without_negative_eigenvalues(theirs.cov_params().to_numpy(), weighted), 1e-8, 1e-12)
        return
    close(model.covariance, theirs.cov_params(), 1e-8, 1e-13)
    close(model.coefficients()["p"], theirs.pvalues, 1e-7, 1e-300)
    limits = model.intervals(used[:9], "confidence")
    critical = np.diff(theirs.conf_int())[0] / 2 / theirs.bse.iloc[0]
    close(limits["high"] - limits["prediction"], critical * theirs.get_prediction(used[:9]).se_mean, 1e-8)
    if is_positive_definite(theirs.cov_params().to_numpy()[1:, 1:]):
        close(model.f_statistic, theirs.fvalue, 1e-8)
    else:
        assert model.f_statistic is None
        assert model.f_p is None


def crossed(seed, predictors=10):
    """40 × 30 clusters, with a shock for each and no true slopes."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(1200), 30)
    y = rng.normal(size=1200) + 0.3 * (rng.normal(size=40)[firm] + rng.normal(size=30)[year])
    return rng.normal(size=(1200, predictors)), y, Cluster(firm, year)


def test_a_two_way_covariance_is_repaired_though_its_diagonal_is_positive():
    rows = pd.read_csv(DATA / "misleading" / "two_way_indefinite.csv")
    model = fitline.fit("y ~ x + z", rows, se=Cluster("firm", "yr"))
    theirs = smf.ols("y ~ x + z", rows).fit(cov_type="cluster", cov_kwds={"groups": rows[["firm", "yr"]].to_numpy()})
    assert (np.diag(theirs.cov_params()) > 0).all()
    close(model.covariance, without_negative_eigenvalues(theirs.cov_params().to_numpy(), theirs.model.exog), 1e-8)
    assert "negative variance" in str(model.notes)
    assert np.isfinite(model.intervals(rows, "confidence")["low"]).all()
    close(model.test("x").p, model.coefficients()["p"][1])


def test_the_repair_does_not_depend_on_units():
    X, y, se = crossed(1)
    units = 10.0 ** np.arange(-5, 5)
    first, second = fitline.fit_arrays(X, y, se=se), fitline.fit_arrays((X + 100) * units, y * 7, se=se)
    assert "negative variance" in str(first.notes)
    close(second.coefficients()["t"][1:], first.coefficients()["t"][1:], 1e-8)
    close(second.f_statistic, first.f_statistic, 1e-8)


def test_the_f_test_of_a_repaired_covariance_holds_its_level():
    models = (fitline.fit_arrays(X, y, se=se) for X, y, se in map(crossed, range(150)))
    p = np.array([model.f_p for model in models if "negative variance" in str(model.notes)], float)
    assert len(p) > 75
    assert np.isfinite(p).all()
    assert np.mean(p < 0.05) <= 0.08


def test_with_dummies_for_both_cluster_columns_the_slope_needs_no_repair(frame):
    formula, se = "y ~ C(year) + C(firm) + x", Cluster("firm", "year")
    model, theirs = fitline.fit(formula, frame, se=se), smf.ols(formula, frame).fit(**ERRORS[se](frame))
    assert np.isnan(model.std_errors[:-1]).all()
    close(model.std_errors[-1], np.sqrt(theirs.cov_params().loc["x", "x"]), 1e-8)


@pytest.mark.parametrize("rows", [400, 150_000])
@pytest.mark.parametrize("right", ["g", "C(g, ref='c')", "g:z", "C(within)", "b + c + d"])
def test_terms_that_lie_within_one_cluster_have_no_error(right, rows):
    frame = panel(rows).sort_values("g")
    frame = frame.assign(within=frame.g + frame.h, **{level: 1.0 * (frame.g == level) for level in "bcd"})
    model = fitline.fit(f"y ~ x + {right}", frame, se=Cluster("g"))
    plain = "g" if "ref" in right else right
    theirs = smf.ols(f"y ~ x + {plain}", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.g.factorize()[0]})
    defined = ["Intercept", "x"] if right == "g:z" else ["x"]
    assert [name for name, error in zip(model.names, model.std_errors) if np.isfinite(error)] == defined
    close(model.std_errors[1], theirs.bse["x"], 1e-8)
    assert "within one cluster of g" in model.notes[-1]
    assert np.isfinite(model.intervals(frame[:5])["low"]).all()


@pytest.mark.parametrize("se", ["hc0", "hc1", "hc3", NeweyWest(2), Cluster("neighborhood")], ids=str)
def test_a_level_with_one_row_has_no_robust_error(se):
    model = fitline.fit("log(price) ~ log(area) + neighborhood", HOUSES, se=se)
    errors = dict(zip(model.names, model.std_errors))
    assert np.isnan(errors["neighborhood[T.Landmark]"])
    assert errors["log(area)"] > 0


@pytest.mark.parametrize("se", list(ERRORS)[:-1], ids=str)
def test_frequencies_are_repeated_rows(frame, se):
    repeated = frame.loc[frame.index.repeat(frame.f)]
    counted = fitline.fit("y ~ x + g", frame, frequencies="f", se=se)
    plain = fitline.fit("y ~ x + g", repeated, se=se)
    same_fit(counted, plain)
    close([counted.aic, counted.f_p], [plain.aic, plain.f_p])
    close(counted.influence(frame)["cooks_distance"].repeat(frame.f), plain.influence(repeated)["cooks_distance"])


@pytest.mark.parametrize("se", ERRORS, ids=str)
@pytest.mark.parametrize(("offset", "scale"), [(2000, 1), (2**30, 2.0**-70)])
def test_units_and_offsets_change_nothing(frame, se, offset, scale):
    frame["z"] = (frame.z * 64).round() / 64
    moved = frame.assign(z=(frame.z + offset) * scale)
    first, second = (fitline.fit("y ~ x + z + I(z^2)", data, se=se) for data in (frame, moved))
    close(second.coefficients()["t"][[1, 3]], first.coefficients()["t"][[1, 3]])
    close(second.influence(moved)["leverage"], first.influence(frame)["leverage"])
    close(second.intervals(moved)["low"], first.intervals(frame)["low"], atol=1e-9)
    assert str(second.check(moved)) == str(first.check(frame))


def test_a_variance_that_is_bound_to_be_zero_is_undefined(frame):
    model = fitline.fit("y ~ g", frame, se=Cluster("g"))
    assert np.isnan(model.std_errors).all()
    assert model.f_p is None
    assert "no robust error" in model.notes[-1]
    assert np.isnan(model.intervals(frame, "confidence")["low"]).all()
    assert len(fitline.fit_arrays(frame.x, frame.y, se=Cluster(frame.g)).influence(frame.x, frame.y)) == len(frame)


def test_few_clusters(frame):
    assert "only 4 clusters" in fitline.fit("y ~ x", frame, se=Cluster("g")).notes[0]
    same_fit(
        fitline.fit_arrays(frame.x, frame.y, se=Cluster(frame.g)),
        fitline.fit("y ~ x0", frame.assign(x0=frame.x), se=Cluster("g")),
    )
