"""Huber and MM fits: R's figures, their defining equations, and data that would wreck least squares."""

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, command, panel, reference_json, same_fit

import fitline
from fitline import MM, Huber
from fitline.estimators.discounting import m_steps, reweighting

either = pytest.mark.parametrize("loss", [Huber(), MM()], ids=["huber", "mm"])
FORMULA = "y ~ x + z + g"


def spoilt(rows=400, seed=0):
    frame = panel(rows, seed)
    frame.loc[::9, "y"] += 25
    return frame


def line(rows, seed=0):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": 1 + 2 * x - z + noise})


def psi(loss, u):
    """With its derivative."""
    if isinstance(loss, Huber):
        return u.clip(-1.345, 1.345), 1.0 * (np.abs(u) <= 1.345)
    t = np.minimum((u / 4.685061) ** 2, 1)
    return u * (1 - t) ** 2, (1 - t) * (1 - 5 * t)


@pytest.mark.parametrize("index", range(2))
@either
def test_the_reference(index, loss):
    case = [each for each in reference_json("r-models/cases.json") if each["kind"] == "losses"][index]
    model = fitline.fit(case["formula"], REFERENCE / "r-models" / case["file"], loss=loss)
    expected = case["expected"][type(loss).__name__.lower()]
    close(model.estimates, expected["estimates"], 1e-7)
    close(model.std_errors, expected["std_errors"], 1e-7)
    close(model.sigma, expected["scale"], 1e-7)


# The scale, the estimates and their errors, from MASS::rlm and robustbase::lmrob run to convergence on `spoilt()`.
FROM_R = {
    "Huber": [
        3.15031147,
        -0.943649908,
        2.09074005,
        0.19338121,
        0.0953544661,
        0.246136125,
        0.144552196,
        0.354878175,
        0.34277984,
    ],
    "MM": [
        3.33618159,
        -1.36965568,
        2.09034818,
        0.0692709503,
        0.097586784,
        0.285476353,
        0.13368089,
        0.358577093,
        0.334682942,
    ],
}


@either
@pytest.mark.parametrize("held", [True, False])
def test_weights_are_taken_as_r_takes_them(loss, held, monkeypatch):
    if not held:
        monkeypatch.setattr(reweighting, "_MOST_HELD", 0)
    model = fitline.fit("y ~ x + h", spoilt(), weights="w", loss=loss)
    close([model.sigma, *model.estimates, *model.std_errors], FROM_R[type(loss).__name__], 1e-7)


@either
@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_frequencies_are_repeated_rows(loss, se):
    frame = spoilt()
    repeated = fitline.fit(FORMULA, frame.loc[frame.index.repeat(frame.f)], loss=loss, se=se)
    same_fit(fitline.fit(FORMULA, frame, frequencies="f", loss=loss, se=se), repeated, 1e-7)


@either
def test_many_rows_solve_the_equations_from_any_source(loss, tmp_path):
    frame = spoilt(70_001)
    frame.loc[::13, "x"] = np.nan
    frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=9000)
    model = fitline.fit(FORMULA, path, where="z < 8", loss=loss)
    used = frame.dropna().query("z < 8")
    same_fit(model, fitline.fit(FORMULA, used, loss=loss), 1e-7)
    residuals, X = model.residuals(used), np.column_stack([used.x, used.z, pd.get_dummies(used.g)]).astype(float)
    close(psi(loss, residuals / model.sigma)[0] @ X / len(X), 0, atol=1e-9)
    if isinstance(loss, Huber):
        close(model.sigma, np.median(np.abs(residuals)) / 0.6745, 1e-8)


@either
def test_dask_gives_the_same(loss):
    import dask.dataframe as dd

    frame = spoilt(40_000)
    spread = dd.from_pandas(frame, npartitions=3)
    same_fit(fitline.fit(FORMULA, spread, loss=loss), fitline.fit(FORMULA, frame, loss=loss), 1e-7)


@either
def test_units_and_offsets_do_not_matter(loss):
    frame = line(300)
    frame["x"] = (frame.x + 2.0**30) - 2.0**30
    model = fitline.fit("y ~ x + z", frame, loss=loss)
    moved = fitline.fit("y ~ x + z", frame.assign(x=frame.x + 2.0**30, z=frame.z * 1e20, y=frame.y * 1e-9), loss=loss)
    close(moved.estimates[1:] * [1e9, 1e29], model.estimates[1:], 1e-8)
    close(moved.std_errors[1:] * [1e9, 1e29], model.std_errors[1:], 1e-7)


@pytest.mark.parametrize(("loss", "columns"), [(Huber(), ["y"]), (MM(), ["y"]), (MM(), ["x"]), (MM(), ["x", "z"])])
@pytest.mark.parametrize("rows", [200, 70_000])
@pytest.mark.parametrize("se", ["classical", "hc0"])
def test_how_wild_an_outlier_is_does_not_matter(loss, columns, rows, se, tmp_path):
    mild, wild = line(rows), line(rows)
    mild.loc[::20, columns] += 40
    wild.loc[::20, columns] += 1e12
    model, expected = (fitline.fit("y ~ x + z", each, loss=loss, se=se) for each in (wild, mild))
    same_fit(model, expected, 1e-7)
    model.save(tmp_path / "model.json")
    same_fit(loaded := fitline.load(tmp_path / "model.json"), model, 1e-10)
    close(loaded.intervals(line(5), "confidence")["low"], expected.intervals(line(5), "confidence")["low"], 1e-6)
    close(loaded.influence(wild)["weight"], expected.influence(mild)["weight"], atol=0.06)


@pytest.mark.parametrize(("rows", "columns"), [(100, 1), (1000, 10), (20_000, 30)])
def test_mm_survives_nearly_half_the_rows(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns))
    y = 3 * X.sum(axis=1) + rng.normal(size=rows) / 10
    X[: rows * 45 // 100, 0] += 10
    close(fitline.fit_arrays(X, y, loss=MM()).estimates[1:], 3, atol=0.06)


@pytest.mark.parametrize("levels", [12, 150])
def test_mm_with_rare_levels_and_many(levels):
    frame = line(4000)
    codes = np.append(np.arange(3996) % levels, [-1, -2, -2, -2])
    frame["y"] += 5 * codes
    frame.loc[:399, "x"] += 12
    frame.loc[3999, "y"] += 100
    model = fitline.fit("y ~ 0 + C(g) + x + z", frame.assign(g=codes), loss=MM())
    close(model.estimates[-2:], [2, -1], atol=0.07)
    close(model.estimates[:-2], 1 + 5 * np.unique(codes), atol=2.5)
    assert model.std_errors[1] > 0.8, "a level of one row varies as a row does"
    assert any("single row" in note for note in model.notes)


def test_mm_is_reproducible_and_hardly_depends_on_its_seed():
    first, again, other = (fitline.fit(FORMULA, spoilt(), loss=MM(seed)) for seed in (0, 0, 1))
    assert first.estimates.tolist() == again.estimates.tolist()
    same_fit(first, other, 1e-7)
    with pytest.raises(fitline.OptionError, match="seed"):
        MM(seed=-1)


@either
@pytest.mark.parametrize("coefficients", [(0.1, 0.3), (0, 0)])
def test_an_exact_fit_to_most_rows(loss, coefficients):
    frame = line(200)
    frame["y"] = coefficients[0] + coefficients[1] * frame.x + np.where(frame.index % 5, 0, frame.z)
    model = fitline.fit("y ~ x", frame, loss=loss)
    close(model.estimates, coefficients, 1e-13)
    assert model.sigma == 0 and np.isnan(model.coefficients()["p"]).all()
    assert "160 of the 200 rows lie exactly on the fit" in model.notes[0]
    assert model.influence(frame)["weight"].tolist() == (frame.index % 5 > 0).tolist()


def test_mm_at_its_breakdown_point():
    """With 10 rows and 2 coefficients, 4 are just half of those to spare."""
    frame, far = line(10), np.array([1e9, -2e9, 3e9, -5e9, *[0] * 6])
    assert fitline.fit("y ~ x", frame.assign(y=frame.x + far), loss=MM()).sigma == 0
    with pytest.raises(fitline.ConvergenceError, match="the bulk"):
        fitline.fit("y ~ x", frame.assign(y=frame.y + far), loss=MM())


def test_huber_finds_a_median_among_crowded_residuals():
    frame = line(100_000).assign(y=lambda frame: 1.0 * (frame.index % 20 < 9))
    model = fitline.fit("y ~ x", frame, loss=Huber())
    close(model.sigma, np.median(np.abs(model.residuals(frame))) / 0.6745, 1e-8)


def test_huber_says_when_its_solution_is_not_unique():
    frame = line(50).assign(g=["a"] * 48 + ["b"] * 2)
    assert not fitline.fit("y ~ x + z", frame, loss=Huber()).notes
    frame.loc[49, "y"] += 30
    assert "not unique" in fitline.fit("y ~ x + z + g", frame, loss=Huber()).notes[0]


@either
def test_clustered_errors(loss):
    frame = spoilt()
    model = fitline.fit("y ~ x + z", frame, weights="w", loss=loss, se=fitline.Cluster("firm"))
    roots = np.sqrt(frame.w.to_numpy())
    X = np.column_stack([roots, frame.x * roots, frame.z * roots])
    scores, slopes = psi(loss, model.residuals(frame) * roots / model.sigma)
    sums = pd.DataFrame(X * scores[:, None]).groupby(frame.firm).sum().to_numpy()
    bread = model.sigma * np.linalg.inv(X.T * slopes @ X)
    close(model.covariance, bread @ sums.T @ sums @ bread * len(sums) / (len(sums) - 1) * 399 / 397, 1e-6)


@either
def test_weights_of_rows(loss):
    frame = spoilt()
    model = fitline.fit(FORMULA, frame, loss=loss)
    table = model.influence(frame)
    assert table.columns == ["row", "fitted", "residual", "weight"]
    u = table["residual"] / model.sigma
    close(table["weight"], psi(loss, u)[0] / u, atol=1e-12)
    assert f"{np.sum(table['weight'] < (1 if isinstance(loss, Huber) else 0.5))} rows discounted" in repr(model)
    with pytest.raises(fitline.DataError, match="other values"):
        model.influence(spoilt(seed=1))


@either
def test_subsets_and_several_responses_are_their_own_fits(loss):
    frame = spoilt(120)
    groups = fitline.fit_groups("y ~ x", frame, by="h", loss=loss)
    own = fitline.fit("y ~ x", frame[frame.h == "q"], loss=loss)
    close(groups.predict(frame[frame.h == "q"]), own.predict(frame[frame.h == "q"]), 1e-7)
    windows = fitline.fit_rolling("y ~ x", frame, window=115, loss=loss)
    close(windows["x"][-1], fitline.fit("y ~ x", frame[5:], loss=loss).coef["x"], 1e-7)
    same_fit(fitline.fit_responses("z + y ~ x", frame, loss=loss)["y"], fitline.fit("y ~ x", frame, loss=loss), 1e-7)


@either
def test_what_does_not_apply_is_refused(loss):
    frame = spoilt()
    model = fitline.fit("log(y + 20) ~ x", frame, loss=loss)
    assert model.r_squared is None and model.aic is None
    for call in (model.intervals, model.check, lambda data: model.predict(data, back_transform=True)):
        with pytest.raises(fitline.FitlineError, match="rests on least squares"):
            call(frame)
    with pytest.raises(fitline.OptionError, match="hc1"):
        fitline.fit(FORMULA, frame, loss=loss, se="hc3")


@either
def test_not_converging_is_an_error(loss, monkeypatch):
    monkeypatch.setattr(m_steps, "MOST_STEPS", 2)
    with pytest.raises(fitline.ConvergenceError, match="not converged"):
        fitline.fit(FORMULA, spoilt(), loss=loss)


def test_held_out_losses():
    errors = np.array([0.002, -20.0])
    close(Huber().of_errors(errors, 1.0, 2.0), [1e-6, 1.345 * (20 - 1.345)])
    close(MM().of_errors(errors, 1.0, 2.0), [1e-6, 2 * 4.685061**2 / 6], 1e-6)


@either
def test_intervals_cover(loss):
    def covers(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=80)
        table = fitline.fit_arrays(x, x + rng.standard_t(3, 80), loss=loss).coefficients()
        return table["ci_low"][1] <= 1 <= table["ci_high"][1]

    assert 0.91 <= np.mean([covers(seed) for seed in range(300)]) <= 0.98


def test_the_command(tmp_path):
    spoilt().to_csv(path := tmp_path / "rows.csv", index=False)
    done = command("fit", FORMULA, path, "--loss", "mm", "--report", tmp_path / "report.html")
    assert "rows discounted" in done.stdout and "MM-estimation" in (tmp_path / "report.html").read_text()
