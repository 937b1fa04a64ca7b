"""Two-stage least squares, against exact arithmetic and the two stages done by hand."""

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import close, same_fit
from panels import exact_instrumented, with_dummies, workers

import fitline

FORMULA = "y ~ x | d + z ~ q + r + s"


@pytest.fixture(params=[50, 20_000], ids=["small", "compiled"])
def frame(request):
    frame = workers(people=request.param, firms=12, seed=4)
    return frame.assign(s=frame.z + np.random.default_rng(0).normal(size=len(frame)))


def worst_slope(model, names, estimates, errors):
    positions = [model.names.index(name) for name in names]
    size = np.maximum(np.abs(estimates), errors)
    return np.max([abs(model.estimates[positions] - estimates) / size, abs(model.std_errors[positions] / errors - 1)])


@pytest.mark.parametrize("factors", [[], ["worker"], ["worker", "firm"]], ids="+".join)
@pytest.mark.parametrize("trouble", ["none", "units", "weak", "near", "close", "explained"])
@pytest.mark.parametrize("seed", range(3))
def test_it_equals_exact_arithmetic(factors, trouble, seed):
    frame, rng = workers(seed=seed), np.random.default_rng(seed)
    small = 10.0 ** -(3 + 2 * seed)
    match trouble:
        case "units":
            for name in ("x", "d", "q", "r", "y"):
                frame[name] = (frame[name] + 10 ** rng.uniform(0, 8)) * 10 ** rng.uniform(-9, 9)
        case "weak":  # the instruments explain next to nothing
            first = fitline.fit("d ~ x + q + r" + "".join(f" + C({name})" for name in factors), frame, weights="w")
            frame["d"] = first.residuals(frame) + small * frame.q
        case "near":
            frame["r"] = frame.q + small * frame.r
        case "close":
            frame["y"] = frame.x + frame.d + small * frame.y
        case "explained":
            frame["q"] = small * frame.q + frame.worker
    formula = " | ".join(filter(None, ["y ~ x", " + ".join(factors), "d ~ q + r"]))
    expected = exact_instrumented(frame, factors, ["x", "d"], ["x", "q", "r"], "w")
    assert worst_slope(fitline.fit(formula, frame, weights="w"), ["x", "d"], *expected) < 1e-10


def by_hand(frame, **covariance):
    """The second stage, with a response that leaves it the model's own residuals, and the first stages."""
    Z, X = sm.add_constant(frame[["x", "q", "r", "s"]]), sm.add_constant(frame[["x", "d", "z"]])
    firsts = {name: sm.WLS(frame[name], Z, frame.w).fit(**covariance) for name in ("d", "z")}
    fitted = X.assign(**{name: first.fittedvalues for name, first in firsts.items()})
    slopes = sm.WLS(frame.y, fitted, frame.w).fit().params
    return sm.WLS(frame.y - (X - fitted) @ slopes, fitted, frame.w).fit(**covariance), firsts


@pytest.mark.parametrize("kind", ["classical", "hc0", "hc1", "cluster", "newey_west"])
def test_errors_and_the_first_stage_f_are_of_the_kind_asked_for(frame, kind):
    se, covariance = {
        "classical": (kind, {}),
        "cluster": (fitline.Cluster("firm"), {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm}}),
        "newey_west": (fitline.NeweyWest(3), {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    }.get(kind, (kind, {"cov_type": kind.upper()}))
    model, (second, firsts) = fitline.fit(FORMULA, frame, weights="w", se=se), by_hand(frame, **covariance)
    names = [name.replace("Intercept", "const") for name in model.names]
    close(model.estimates, second.params[names])
    close(model.std_errors, second.bse[names])
    for name, first in firsts.items():
        close(model.first_stage_f[name], first.f_test("q = 0, r = 0, s = 0").fvalue)


def test_wu_hausman_and_sargan(frame):
    model, (second, firsts) = fitline.fit(FORMULA, frame, weights="w"), by_hand(frame)
    X = sm.add_constant(frame[["x", "d", "z"]]).assign(u=firsts["d"].resid, v=firsts["z"].resid)
    expected = sm.WLS(frame.y, X, frame.w).fit().f_test("u = 0, v = 0")
    close([model.wu_hausman.statistic, model.wu_hausman.df], [expected.fvalue, 2])
    close(model.wu_hausman.p, expected.pvalue, 1e-6, atol=1e-300)
    on_instruments = sm.WLS(second.resid, sm.add_constant(frame[["x", "q", "r", "s"]]), frame.w).fit()
    close([model.sargan.statistic, model.sargan.df], [len(frame) * on_instruments.rsquared, 1], 1e-7)
    close(model.residuals(frame), second.resid, atol=1e-9)
    assert fitline.fit("y ~ x | d ~ q", frame).sargan is None


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_absorbed_effects_equal_dummies(se):
    frame = workers(people=30).assign(g=lambda frame: np.digitize(frame.r, [-0.5, 0.5]))
    formula = "y ~ x | worker + year | d + d:z ~ q*C(g) + q:z"
    model, explicit = (fitline.fit(each, frame, se=se, weights="w") for each in (formula, with_dummies(formula)))
    positions = [explicit.names.index(name) for name in model.names]
    close(model.estimates, explicit.estimates[positions])
    close(model.std_errors, explicit.std_errors[positions])
    close(list(model.first_stage_f.values()), list(explicit.first_stage_f.values()))
    close(model.wu_hausman.statistic, explicit.wu_hausman.statistic)
    close(model.sargan.statistic, explicit.sargan.statistic)
    close(model.predict(frame), explicit.predict(frame))


def test_a_prediction_needs_no_instruments_and_a_fit_needs_them_all():
    frame = workers()
    frame.loc[::5, "q"] = np.nan
    model = fitline.fit("y ~ x | d ~ q", frame)
    same_fit(model, fitline.fit("y ~ x | d ~ q", frame.dropna()))
    close(
        model.predict(frame[["x", "d"]]),
        model.coef["Intercept"] + model.coef["x"] * frame.x + model.coef["d"] * frame.d,
    )


def test_weak_instruments_are_said_to_be_so_first():
    frame = workers(people=50).assign(noise=np.random.default_rng(9).normal(size=200))
    assert fitline.fit("y ~ x | d ~ noise", frame).notes[0].startswith("The instruments are weak")
    assert not any("weak" in note for note in fitline.fit("y ~ x | d ~ q + r", frame).notes)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | d + z ~ q", "too few instruments: 1 instrument for 2"),
        ("y ~ x | d ~ I(2*x)", "too few instruments: 0 instruments for 1"),
        ("y ~ x | d + z ~ q + I(q + x)", "too few instruments: 1 instrument for 2"),
        ("y ~ x | worker | d ~ sqrt(worker)", "absorbed effects determine"),
    ],
)
def test_too_few_instruments(formula, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.fit(formula, workers())


def test_weakness_is_said_without_a_robust_f_and_in_groups_windows_and_comparisons():
    rng = np.random.default_rng(9)
    frame = workers(people=50).assign(noise=rng.normal(size=200), judge=rng.integers(0, 8, 200))
    model, formula = fitline.fit("y ~ x | d ~ C(judge)", frame, se=fitline.Cluster("judge")), "y ~ x | d ~ noise"
    assert np.isnan(model.first_stage_f["d"]) and model.notes[0].startswith("The instruments are weak")
    assert all("are weak" in status for status in fitline.fit_groups(formula, frame, by="year")["status"])
    assert "are weak" in fitline.fit_rolling(formula, frame, 190).notes[0]
    assert "are weak" in fitline.compare([formula, "y ~ x"], frame)["note"][0]


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        ("y ~ x + x:d | d ~ q", "x:d is taken to be exogenous, though it depends on d"),
        ("y ~ x | d ~ I(2*d)", "The instruments give d exactly"),
    ],
)
def test_a_doubtful_use_of_an_instrumented_column_is_noted(formula, note):
    assert any(note in each for each in fitline.fit(formula, workers()).notes)
