"""Absorbed effects give the estimates and errors of a dummy for every level."""

import numpy as np
import pandas as pd
import pytest
from exact import worst_error
from helpers import close, same_fit
from panels import KINDS, exact_absorbed, with_dummies, without_singletons, workers
from scipy import sparse
from scipy.sparse.linalg import splu

import fitline
from fitline.effects import conjugate_gradients, products, reduced

FACTORS = [["worker"], ["year", "worker"], ["worker", "firm"], ["worker", "firm", "year"], ["worker", "firm:year"]]


def absorbed(frame, factors, predictors=("x", "z"), **options):
    return fitline.fit(f"y ~ {' + '.join(predictors)} | {' + '.join(factors)}", frame, **options)


@pytest.fixture(params=["direct", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(reduced, "_MOST_DIRECT", 0)
        monkeypatch.setattr("fitline.effects.pairs._MOST_DENSE_COLUMNS", 0)
    return request.param


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", FACTORS, ids="+".join)
@pytest.mark.parametrize("kind", KINDS)
def test_it_equals_dummies_in_exact_arithmetic(kind, factors, weights, solver):
    seed = len(kind) + len(factors)
    frame = workers(kind, people=20, firms=6, seed=seed).sample(frac=0.9, random_state=seed)
    model, used = absorbed(frame, factors, weights=weights), without_singletons(frame, factors)
    estimates, errors, df = exact_absorbed(used, factors, ["x", "z"], weights)
    assert model.n == len(used)
    if len(factors) > 2 and solver == "iterative":  # the degrees of freedom are then assumed, on the cautious side
        assert model.df_resid <= df and any("degrees of freedom assume" in note for note in model.notes)
        errors *= np.sqrt(df / model.df_resid)
    else:
        assert model.df_resid == df
    assert worst_error(model, estimates, errors) < 1e-11


@pytest.mark.parametrize("share", [1e-3, 1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize("factors", FACTORS[:4], ids="+".join)
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_column_that_the_effects_nearly_explain_keeps_its_digits(column, factors, share, solver):
    frame = workers(seed=3)
    frame[column] = share * frame[column] + sum(np.sin(frame[name] + 1.0) for name in factors)
    assert worst_error(absorbed(frame, factors), *exact_absorbed(frame, factors, ["x", "z"])[:2]) < 1e-10


@pytest.mark.parametrize("seed", range(12))
def test_units_offsets_near_dependence_and_unequal_weights_cost_no_digits(seed, solver):
    rng = np.random.default_rng(seed)
    frame, factors = workers(KINDS[seed % 4], people=18, firms=6, seed=seed), FACTORS[seed % 3]
    frame["z"] = frame.x + 10 ** rng.uniform(-8, 0) * frame.z
    for name in ("x", "z", "y"):
        frame[name] = (frame[name] + 10 ** rng.uniform(0, 5)) * 10 ** rng.uniform(-9, 9)
    frame["w"] = 10 ** rng.uniform(-3, 3, len(frame))
    expected = exact_absorbed(without_singletons(frame, factors), factors, ["x", "z"], "w")
    assert worst_error(absorbed(frame, factors, weights="w"), *expected[:2]) < 1e-10


def by_sparse_factorisation(frame, factors):
    """A slight ridge makes the dummies' matrix invertible, and repeating the solve takes its effect away."""
    codes = [pd.factorize(frame[name])[0] for name in factors]
    D = sparse.hstack([sparse.csr_array((np.ones(len(each)), (np.arange(len(each)), each))) for each in codes]).tocsr()
    W, Z = frame.w.to_numpy()[:, None], frame[["x", "z", "y"]].to_numpy()
    normal = D.T @ D.multiply(W)
    solve = splu((normal + 1e-9 * sparse.eye_array(D.shape[1])).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
    for _ in range(8):
        Z = Z - D @ solve(D.T @ (W * Z))
    Z = np.sqrt(W) * Z
    estimates, (rss,), *_ = np.linalg.lstsq(Z[:, :2], Z[:, 2])
    return estimates, rss


@pytest.mark.parametrize("factors", FACTORS[:4], ids="+".join)
@pytest.mark.parametrize("kind", KINDS)
def test_a_panel_large_enough_for_compiled_loops_and_iteration(kind, factors, monkeypatch):
    monkeypatch.setattr(products, "COMPILED_PAIRS", 0)
    monkeypatch.setattr(products, "_PAIRS_IN_SHARE", 2**12)
    monkeypatch.setattr(reduced, "_MOST_DIRECT", 100)
    frame = workers(kind, people=20_000, years=6, firms=602, seed=1).sample(frac=1, random_state=0)
    frame.loc[::50, "x"] = np.nan
    model = absorbed(frame, factors, weights="w")
    estimates, rss = by_sparse_factorisation(without_singletons(frame.dropna(), factors), factors)
    close(model.estimates, estimates, 1e-11)
    close(model.sigma**2 * model.df_resid, rss, 1e-11)


def test_a_solve_that_has_not_arrived_is_refused(monkeypatch):
    monkeypatch.setattr(reduced, "_MOST_DIRECT", 0)
    monkeypatch.setattr(conjugate_gradients, "MOST_STEPS", 2)
    with pytest.raises(fitline.ConvergenceError, match="absorbed effects have not converged"):
        absorbed(workers("thin", people=3000, firms=300), ["worker", "firm"])


def test_singletons_are_dropped_until_none_is_left():
    frame = workers()
    chain = pd.DataFrame({"worker": [50, 50, 51, 51, 52], "firm": [0, 20, 20, 21, 21], "x": 1.0, "z": 2.0, "y": 3.0})
    model = absorbed(pd.concat([chain, frame]), ["worker", "firm"])
    same_fit(model, absorbed(frame, ["worker", "firm"]))
    assert any("5 singleton rows dropped" in note for note in model.notes)
    with pytest.raises(fitline.DataError, match="Every row has a level of worker:year to itself"):
        absorbed(frame, ["worker:year"])


def test_frequencies_are_repeated_rows():
    frame = workers().sample(frac=0.6, random_state=1)
    frame["times"] = np.random.default_rng(0).integers(0, 4, len(frame))
    repeated = frame.loc[frame.index.repeat(frame.times)]
    for se in ("classical", "hc1", fitline.Cluster("firm")):
        factors = ["worker", "year"]
        same_fit(absorbed(frame, factors, frequencies="times", se=se), absorbed(repeated, factors, se=se))


def test_the_kind_of_label_and_the_order_of_rows_change_nothing():
    frame = workers(people=40)
    expected = absorbed(frame, ["worker", "year"])
    for labels in (
        "w" + frame.worker.astype(str),
        frame.worker * 10**15 + 7,
        frame.worker - 20.5,
        pd.Categorical(frame.worker, categories=range(90, -5, -1)),
        pd.to_datetime(frame.worker, unit="D"),
    ):
        same_fit(absorbed(frame.assign(worker=labels).sample(frac=1, random_state=0), ["worker", "year"]), expected)


def test_rows_without_a_level_or_outside_where_are_left_out():
    frame = workers(people=40).astype({"firm": float})
    frame.loc[::7, "firm"] = np.nan
    found = absorbed(frame, ["worker", "firm"], where="q > -1")
    same_fit(found, absorbed(frame.dropna().query("q > -1"), ["worker", "firm"]))


@pytest.mark.parametrize("terms", ["x*g", "poly(x, 2) + scale(z)", "C(year, ref=2002):treated + x"])
def test_terms_are_coded_as_beside_an_intercept(terms):
    frame = workers(people=40).assign(g=lambda frame: np.where(frame.q > 0, "a", "b"))
    frame["treated"] = frame.worker % 2
    formula = f"y ~ {terms} | worker + year"
    model, explicit = fitline.fit(formula, frame), fitline.fit(with_dummies(formula), frame)
    close(model.predict(frame), explicit.predict(frame))
    assert model.df_resid == explicit.df_resid
    assert np.isfinite(model.estimates).sum() == explicit.rank - 43


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (lambda frame: 0.1 * frame.worker**2, "never varies within a level of worker"),
        (lambda frame: np.log(frame.year), "never varies within a level of year"),
        (lambda frame: frame.year - 1950 - frame.worker % 7, "effects of worker and year together"),
        (lambda frame: 0.1 * frame.year + np.sqrt(frame.worker), "effects of worker and year together"),
    ],
)
def test_a_predictor_that_the_effects_determine_has_no_estimate(column, cause, solver):
    frame = workers().assign(fixed=column)
    model, plain = (absorbed(frame, ["worker", "year"], terms) for terms in (["x", "fixed", "z"], ["x", "z"]))
    assert np.isnan(model.coef["fixed"]) and any(cause in note and "fixed" in note for note in model.notes)
    close(model.std_errors[[0, 2]], plain.std_errors)
    close(model.predict(frame), plain.predict(frame))


def test_a_predictor_that_the_effects_and_another_determine_has_no_estimate():
    frame = workers().assign(x=lambda frame: frame.x.round(2), tenure=lambda frame: frame.x + frame.worker)
    model = absorbed(frame, ["worker"], ["x", "tenure"])
    assert np.isnan(model.coef["tenure"])
    close(model.coef["x"], absorbed(frame, ["worker"], ["x"]).coef["x"])


def test_effects_alone():
    frame = workers()
    model, explicit = fitline.fit("y ~ 1 | worker + firm", frame), fitline.fit("y ~ C(worker) + C(firm)", frame)
    close([model.r_squared, model.sigma, model.aic], [explicit.r_squared, explicit.sigma, explicit.aic])
    close(model.predict(frame), explicit.predict(frame))
    assert "worker (14 levels)" in str(model)


def test_an_exact_fit_has_no_error():
    frame = workers().assign(x=lambda frame: frame.x.round(), y=lambda frame: 3 * frame.x + frame.worker - frame.firm)
    model = absorbed(frame, ["worker", "firm"], ["x"])
    close(model.estimates, [3], 1e-14)
    assert model.sigma == 0


def test_the_refusal_of_too_many_levels_points_here():
    frame = workers(people=12_000, years=2)
    with pytest.raises(fitline.FitlineError, match=r"\| worker"):
        fitline.fit("y ~ x + C(worker)", frame)
    assert fitline.fit("y ~ x | worker", frame).df_resid == 11_999


def test_an_event_study_is_measured_against_the_named_baseline():
    frame = workers(people=40).assign(treated=lambda frame: frame.worker % 2)
    model = fitline.fit("y ~ C(year, ref=2001):treated | worker + year", frame)
    means = frame.groupby(["treated", "year"]).y.mean()
    gaps = means[1] - means[0]
    close(model.estimates[1:], (gaps - gaps[2001]).drop(2001))
    assert "[2001]:treated is aliased and has no estimate: it is the baseline" in model.notes[0]
    assert model.check(frame)["collinearity"].status == "skipped"
