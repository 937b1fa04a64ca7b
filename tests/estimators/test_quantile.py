"""Quantile regression, against a linear program, R's quantreg and the formulas written out."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, command, panel, reference_json, refitted
from scipy import sparse, stats
from scipy.optimize import linprog

import fitline
from fitline import Cluster, FitlineError, OptionError, Quantile
from fitline.estimators.quantile import coordinates, minimum


def check_loss(residuals, q, weights=1.0):
    return np.sum(weights * residuals * (q - (residuals < 0)))


def program(X, y, q, weights=None):
    """The least loss and its coefficients, from the dual program."""
    weights = np.ones(len(y)) if weights is None else weights
    bounds = np.outer(weights, [q - 1, q])
    found = linprog(-y, A_eq=sparse.csr_array(X.T), b_eq=np.zeros(X.shape[1]), bounds=bounds, method="highs-ds")
    return -found.fun, -found.eqlin.marginals


def made(kind, rows, seed):
    rng = np.random.default_rng(seed)
    X, levels = rng.normal(size=(rows, 3)), rng.integers(0, 5, rows)
    y = X @ [1, -2, 0.5] + rng.standard_t(2, rows) * (1 + np.abs(X[:, 0]))
    match kind:
        case "whole numbers":
            X, y = np.round(X), np.round(y)
        case "cells":
            X, y = np.eye(5)[levels, 1:], np.minimum(rng.poisson(1 + levels / 2), 4).astype(float)
        case "mostly zeros":
            y = np.where(rng.random(rows) < 0.7, 0, np.abs(y))
        case "mostly exact":
            y = np.where(rng.random(rows) < 0.7, 0.3 + X @ [0.1, 0.2, 0.7], y)
        case "rare levels":
            X = np.column_stack([X, *(np.isin(np.arange(rows), chosen) for chosen in ([3], [5, 6], [7, 8, 9]))])
        case "sorted":
            X[:, 0] = np.sort(rng.lognormal(0, 2, rows))
            y = y + np.sqrt(X[:, 0])
    return X, y


KINDS = ["plain", "whole numbers", "cells", "mostly zeros", "mostly exact", "rare levels", "sorted"]


@pytest.mark.parametrize("index", range(2))
def test_reference(index):
    case = [each for each in reference_json("r-models/cases.json") if each["kind"] == "losses"][index]
    data, expected = REFERENCE / "r-models" / case["file"], case["expected"]["quantile"]
    model = fitline.fit(case["formula"], data, loss=Quantile(case["quantile"]))
    close([model.estimates, model.std_errors], [expected["estimates"], expected["std_errors"]])
    close(check_loss(model.residuals(data), case["quantile"]), expected["loss"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("rows", "q"), [(12, 0.5), (200, 0.25), (200, 1e-6), (7000, 0.5), (7000, 0.97), (7000, 0.9999)]
)
def test_it_is_the_linear_programs_minimum(kind, rows, q):
    X, y = made(kind, rows, seed=rows)
    weights = np.random.default_rng(1).lognormal(size=rows) if q in (0.25, 0.97) else None
    model = fitline.fit_arrays(X, y, loss=Quantile(q), weights=weights)
    least, estimates = program(np.column_stack([np.ones(rows), X]), y, q, weights)
    close(check_loss(model.residuals(X, y), q, 1 if weights is None else weights), least, 1e-9, atol=1e-11)
    if not any("not unique" in note for note in model.notes) and model.rank == len(estimates) and q > 0.01:
        close(model.estimates, estimates, 1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_band_that_is_far_too_narrow_is_repaired(kind, monkeypatch):
    X, y = made(kind, 20_000, seed=3)
    expected = fitline.fit_arrays(X, y, loss=Quantile(0.4))
    monkeypatch.setattr(minimum, "_FEWEST_ROWS", 60)
    monkeypatch.setattr(minimum, "_band", lambda sampled, rank, q: 2 * rank / sampled)
    close(fitline.fit_arrays(X, y, loss=Quantile(0.4)).estimates, expected.estimates, 1e-11, atol=1e-13)


def with_levels(rows, levels, seed):
    """Some are rare, and the response is whole numbers."""
    rng = np.random.default_rng(seed)
    g, x = rng.choice(levels, rows, p=rng.dirichlet(np.ones(levels))), rng.normal(size=rows)
    y = np.round(rng.normal(size=levels)[g] + rng.standard_t(2, rows))
    return pd.DataFrame({"g": g, "x": x, "y": y, "w": rng.lognormal(size=rows)})


@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ 0 + C(g)", "y ~ C(g) + x + I(-x)", "y ~ C(g) * x"])
@pytest.mark.parametrize("is_narrow", [False, True])
def test_many_levels_held_sparse_give_the_same_minimum(formula, is_narrow, monkeypatch):
    rows, q = with_levels(2500, 45, seed=2), 0.7
    X, x = np.eye(45)[rows.g], rows[["x"]].to_numpy()
    X = np.hstack([X, X * x] if "* x" in formula else [X, x] if "x" in formula else [X])
    if is_narrow:
        monkeypatch.setattr(minimum, "_FEWEST_ROWS", 60)
        monkeypatch.setattr(minimum, "_band", lambda sampled, rank, q: 2 * rank / sampled)
    model = fitline.fit(formula, rows, loss=Quantile(q), weights="w")
    close(check_loss(model.residuals(rows), q, rows.w), program(X, rows.y, q, rows.w)[0])
    monkeypatch.setattr(coordinates, "_FEWEST_SPARSE", 1000)
    dense = fitline.fit(formula, rows, loss=Quantile(q), weights="w")
    close(model.predict(rows), dense.predict(rows), atol=1e-11)
    assert model.notes == dense.notes


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_against_levels_take_few_passes(seed, monkeypatch):
    """The rounding in a pool of tied rows must not make them all stray."""
    rng, solved, solves = np.random.default_rng(seed), minimum._Search.solved, []
    g = rng.integers(0, 10, 100_000)
    rows = pd.DataFrame({"g": g, "y": np.round(rng.normal(size=10)[g] + rng.standard_t(2, len(g)))})
    monkeypatch.setattr(minimum._Search, "solved", lambda *given, **named: solves.append(1) or solved(*given, **named))
    model = fitline.fit("y ~ C(g)", rows, loss=Quantile())
    close(model.predict(rows), rows.groupby("g").y.transform("quantile", interpolation="lower"), atol=1e-14)
    assert len(solves) <= 10


@pytest.mark.parametrize("seed", range(30))
def test_it_says_when_the_solution_is_not_unique(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (10, 2)).astype(float), rng.integers(0, 4, 10).astype(float)
    model, design = fitline.fit_arrays(X, y, loss=Quantile()), np.column_stack([np.ones(10), X])
    least, _ = program(design, y, 0.5)
    # The range of each coefficient over all the lines with the least loss.
    constraints = {"A_eq": np.hstack([design, np.eye(10), -np.eye(10)]), "b_eq": y, "A_ub": [[0] * 3 + [0.5] * 20]}
    bounds = [(None, None)] * 3 + [(0, None)] * 20
    ends = [
        linprog(sign * row, b_ub=[least + 1e-11], bounds=bounds, **constraints).fun
        for row in np.eye(3, 23)
        for sign in (1, -1)
    ]
    widest = -np.reshape(ends, (3, 2)).sum(axis=1).min()
    assert any("not unique" in note for note in model.notes) == (widest > 1e-6)


def test_a_median_is_a_value_of_the_data():
    assert fitline.fit("y ~ 1", {"y": [0.1, 0.7, 0.3, 5]}, loss=Quantile()).coef == {"Intercept": 0.3}
    rows = {"g": list("aaabbb"), "y": [1, 3, 8, 3, 2, 9]}
    assert fitline.fit("y ~ g", rows, loss=Quantile()).coef == {"Intercept": 3, "g[T.b]": 0}


@pytest.mark.parametrize("kind", ["plain", "whole numbers", "cells"])
@pytest.mark.parametrize("rows", [40, 9000])
def test_units_offsets_order_and_wild_responses_do_not_matter(kind, rows):
    X, y = made(kind, rows, seed=5)
    X, y = np.round(X * 1024) / 1024, np.round(y * 1024) / 1024
    model, units = fitline.fit_arrays(X, y, loss=Quantile()), 2.0 ** np.linspace(-40, 40, X.shape[1]).round()
    moved = fitline.fit_arrays(((X + 2**30) * units)[::-1], (y[::-1] + 2**35) / 2**70, loss=Quantile())
    close(moved.estimates[1:] * units * 2**70, model.estimates[1:], 1e-12)
    close(moved.std_errors[1:] * units * 2**70, model.std_errors[1:], 1e-9)
    y[model.residuals(X, y).argmax()] = 1e15
    close(fitline.fit_arrays(X, y, loss=Quantile()).estimates, model.estimates, 1e-12)


def test_a_raw_polynomial_and_an_aliased_term():
    rows = panel(300).assign(t=lambda frame: frame.firm + 1990)
    expected = fitline.fit("y ~ poly(t, 4)", rows, loss=Quantile(0.31)).predict(rows)
    model = fitline.fit("y ~ poly(t, 4, raw=True) + I(2 * t)", rows, loss=Quantile(0.31))
    close(model.predict(rows), expected, 1e-9)
    assert np.isnan(model.coef["I(2 * t)"])


def kernel_bread(X, residuals, q):
    n, z = len(X), stats.norm.ppf(q)
    share = (
        n ** (-1 / 3) * stats.norm.ppf(0.975) ** (2 / 3) * (1.5 * stats.norm.pdf(z) ** 2 / (2 * z * z + 1)) ** (1 / 3)
    )
    width = (stats.norm.ppf(q + share) - stats.norm.ppf(q - share)) * min(
        residuals.std(ddof=1), stats.iqr(residuals) / 1.34
    )
    return np.linalg.inv(X.T * stats.norm.pdf(residuals, scale=width) @ X)


@pytest.mark.parametrize("weights", [None, "w"])
def test_errors(weights):
    rows, q = panel(30_000), 0.7
    model = fitline.fit("y ~ x + h", rows, loss=Quantile(q), weights=weights)
    w = rows.w.to_numpy() if weights else np.ones(len(rows))
    X = np.column_stack([np.ones(len(rows)), rows.x, rows.h == "q", rows.h == "r"]) * w[:, None]
    residuals = model.residuals(rows) * w
    bread = kernel_bread(X, residuals, q)
    close(model.covariance, q * (1 - q) * bread @ X.T @ X @ bread, atol=1e-14)

    psi = np.where(np.abs(residuals) < 1e-11, 0, q - (residuals < 0))
    sums = pd.DataFrame(X * psi[:, None]).groupby(rows.firm).sum().to_numpy()
    factor = len(sums) / (len(sums) - 1) * (len(rows) - 1) / (len(rows) - 4)
    clustered = fitline.fit("y ~ x + h", rows, loss=Quantile(q), weights=weights, se=Cluster("firm"))
    close(clustered.covariance, factor * bread @ sums.T @ sums @ bread, atol=1e-14)
    if not weights:
        scores = X * psi[:, None]
        lagged = scores[1:].T @ scores[:-1] / 2
        serial = fitline.fit("y ~ x + h", rows, loss=Quantile(q), se=fitline.NeweyWest(1))
        close(serial.covariance, bread @ (scores.T @ scores + lagged + lagged.T) @ bread, atol=1e-14)


def test_intervals_cover():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        x = rng.uniform(0, 2, 300)
        table = fitline.fit_arrays(x, x + (1 + x) * rng.standard_t(3, 300), loss=Quantile(0.75)).coefficients()
        covered += table["ci_low"][1] < 1 + stats.t.ppf(0.75, 3) < table["ci_high"][1]
    assert 0.92 <= covered / 300 <= 0.99


def test_frequencies_are_repeated_rows():
    rows = panel(150)
    counted = fitline.fit("y ~ x + g", rows, loss=Quantile(0.3), frequencies="f", where="z < 8")
    repeated = fitline.fit("y ~ x + g", rows.loc[rows.index.repeat(rows.f)].query("z < 8"), loss=Quantile(0.3))
    close([counted.estimates, counted.std_errors], [repeated.estimates, repeated.std_errors])


def test_every_source_and_a_saved_model(tmp_path):
    import dask.dataframe as dd

    rows = panel(200_000)
    rows.loc[::9, "x"] = np.nan
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=30_000)
    model = fitline.fit("y ~ x + log(z) + g", rows, loss=Quantile(0.9))
    residuals = model.residuals(rows.dropna())
    assert np.count_nonzero(np.abs(residuals) < 1e-12) == 6
    assert (residuals < -1e-12).mean() <= 0.9 <= (residuals < 1e-12).mean()
    model.save(tmp_path / "model.json")
    others = [
        fitline.fit(model.formula, data, loss=Quantile(0.9))
        for data in (tmp_path / "rows.parquet", dd.from_pandas(rows, 3))
    ]
    for other in (*others, fitline.load(tmp_path / "model.json")):
        close([other.estimates, other.std_errors], [model.estimates, model.std_errors], 1e-11)
    assert repr(other) == repr(model)


def test_groups_pictures_and_tables(tmp_path):
    rows = panel(200)
    table = fitline.fit_groups("y ~ x", rows, "h", loss=Quantile(0.2))
    expected = [fitline.fit("y ~ x", part, loss=Quantile(0.2)) for _, part in rows.groupby("h")]
    close([table["estimate"], table["std_error"]], np.hstack([[each.estimates, each.std_errors] for each in expected]))
    model = fitline.fit("y ~ x", rows, loss=Quantile(0.2))
    assert "95% confidence" in json.dumps(model.plot(rows).to_dict())
    model.report(rows, tmp_path / "report.html")
    assert "Quantile regression at 0.2" in (tmp_path / "report.html").read_text()
    assert "the 0.2 quantile of y is" in re.sub("</?span[^>]*>", "", (tmp_path / "report.html").read_text())
    assert "change in the 0.2 quantile of y" in model.slopes(rows, "x").notes[0]
    assert "Powell" in fitline.tabulate([model]).to_text()


def test_cross_validation_is_by_the_check_loss():
    rows, formulas = panel(200), ["y ~ x", "y ~ x + z"]
    options = {"loss": Quantile(0.9), "weights": "w"}
    expected = [check_loss(refitted(each, rows, rows.f, **options), 0.9, rows.w) / rows.w.sum() for each in formulas]
    close(fitline.cross_validate(formulas[0], rows, "f", **options).loss, expected[0])
    close(fitline.compare(formulas, rows, "f", **options)["loss"], expected)
    # Here z tells the spread and not the centre, so it helps the quantile and harms the squares.
    rng = np.random.default_rng(0)
    rows = rows.assign(y=rng.normal(size=200) * rows.z**2)
    table = fitline.compare(["y ~ 1", "y ~ z"], rows, **options)
    assert table["rank"].tolist() == [2, 1]
    assert table["rmse"][1] > table["rmse"][0]


def test_what_does_not_apply():
    rows = panel(50)
    model = fitline.fit("y ~ x", rows, loss=Quantile())
    assert (model.r_squared, model.aic, model.sigma) == (None, None, None)
    for call in (model.update, model.check, model.influence, model.intervals):
        with pytest.raises(FitlineError, match="quantile fit"):
            call(rows)
    for options in ({"penalty": fitline.Ridge(1)}, {"se": "hc1"}):
        with pytest.raises(OptionError, match="Leave"):
            fitline.fit("y ~ x", rows, loss=Quantile(), **options)
    with pytest.raises(OptionError, match="between 0 and 1"):
        Quantile(1)
    tied = fitline.fit("y ~ x", rows.assign(y=rows.y.where(rows.index > 45, 0)), loss=Quantile())
    assert tied.std_errors is None
    assert "exactly on the line" in repr(tied)
    assert "none to spare" in fitline.fit("y ~ x", rows[:2], loss=Quantile()).notes[-1]


def test_the_command(tmp_path):
    panel(80).to_csv(path := tmp_path / "rows.csv", index=False)
    found = json.loads(command("fit", "y ~ x", path, "--quantile", "0.8", "--json").stdout)
    close([row["estimate"] for row in found["coefficients"]], fitline.fit("y ~ x", path, loss=Quantile(0.8)).estimates)
