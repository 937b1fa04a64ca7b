"""What a model with absorbed effects can do once it is fitted, from every source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, close_with_gaps, command, same_fit
from panels import KINDS, with_dummies, workers

import fitline

FORMULA = "y ~ x + z | worker + firm"


@pytest.fixture
def frame():
    frame = workers(people=40, firms=8)
    return frame.assign(worker="w" + frame.worker.astype(str))


@pytest.mark.parametrize("factors", ["worker", "firm + worker", "worker + firm + year", "worker + firm:year"])
@pytest.mark.parametrize("kind", KINDS)
def test_effects_and_slopes_add_up_to_the_predictions_of_the_dummies(kind, factors):
    frame = workers(kind, people=60, firms=6)
    formula = f"y ~ x + z | {factors}"
    model, explicit = (fitline.fit(each, frame, weights="w") for each in (formula, with_dummies(formula)))
    close(model.predict(frame), explicit.predict(frame))
    close(model.residuals(frame), explicit.residuals(frame), atol=1e-11)
    for name in ("r_squared", "adj_r_squared", "sigma", "log_likelihood", "aic", "df_resid"):
        close(getattr(model, name), getattr(explicit, name))

    table = model.effects()
    effects = dict(zip(zip(table["factor"], table["level"]), table["estimate"]))
    total = frame[["x", "z"]] @ model.estimates
    for factor in factors.split(" + "):
        total += [effects[factor, ":".join(map(str, row))] for row in frame[factor.split(":")].to_numpy()]
    close(total, model.predict(frame))


def test_tests_are_those_of_the_dummies(frame):
    model, explicit = fitline.fit(FORMULA, frame), fitline.fit(with_dummies(FORMULA), frame)
    for hypothesis in ("x = 2", "x + 2*z = 0, z = -1"):
        close(model.test(hypothesis).p, explicit.test(hypothesis).p)
    close(model.anova()["f"][:2], explicit.anova()["f"][:2])
    close(model.f_statistic, explicit.test("x = 0, z = 0").statistic)


@pytest.mark.parametrize("factors", ["worker + firm", "worker + firm + year"])
def test_a_prediction_that_the_effects_do_not_determine_is_like_a_new_level(factors):
    model = fitline.fit(f"y ~ x | {factors}", workers("islands", people=40, firms=4))
    new = pd.DataFrame({"x": 1.0, "year": 2001, "worker": [0, 0, 999, 1], "firm": [1, 2, 0, np.nan]})
    assert np.isnan(model.predict(new, unseen="missing")).tolist() == [False, True, True, True]
    with pytest.raises(fitline.DataError, match=r'No fitted rows connect worker "0".* firm "2"'):
        model.predict(new[:2])
    with pytest.raises(fitline.DataError, match='worker has the level "999"'):
        model.predict(new[2:])


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x | worker + firm:year", "y ~ x | worker + firm + year | d ~ q + r"])
@pytest.mark.parametrize("se", ["classical", fitline.Cluster("worker", "year")], ids=["classical", "clustered"])
def test_a_saved_model_opens_whole(frame, tmp_path, formula, se):
    frame.loc[0, "worker"] = "a singleton"
    model = fitline.fit(formula, frame, se=se)
    model.save(tmp_path / "model.json")
    opened = fitline.load(tmp_path / "model.json")
    assert str(opened) == str(model) and str(opened.effects()) == str(model.effects())
    close_with_gaps(opened.predict(frame, unseen="missing"), model.predict(frame, unseen="missing"), 1e-14)
    assert "a singleton" not in (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x | firm:year + worker | d ~ q"])
@pytest.mark.parametrize("se", ["hc1", fitline.Cluster("firm")], ids=["hc1", "clustered"])
def test_every_source_gives_the_same_fit(frame, tmp_path, formula, se):
    frame.loc[3, "worker"], frame.loc[9, "x"] = "alone", np.nan
    shuffled = frame.sample(frac=1, random_state=0)
    for index, start in enumerate(range(0, len(frame), 50)):
        shuffled[start : start + 50].to_csv(tmp_path / f"part{index}.csv", index=False)
    pl.from_pandas(shuffled).write_parquet(tmp_path / "all.parquet", row_group_size=7)
    expected = fitline.fit(formula, frame, se=se)
    for data in (
        pl.from_pandas(frame),
        frame.to_dict("list"),
        tmp_path / "all.parquet",
        sorted(tmp_path.glob("*.csv")),
    ):
        model = fitline.fit(formula, data, se=se)
        same_fit(model, expected)
        assert list(model.effects()["level"]) == list(expected.effects()["level"])
        close(model.effects()["estimate"], expected.effects()["estimate"], atol=1e-11)
        close_with_gaps(model.predict(frame, unseen="missing"), expected.predict(frame, unseen="missing"))


@pytest.mark.parametrize(
    "formula", [FORMULA, "y ~ x | worker", "y ~ 1 | worker", "y ~ x | worker | d ~ q", "y ~ x | d ~ q"]
)
def test_checks_charts_and_the_report(frame, tmp_path, formula):
    frame.loc[3, "worker"] = "alone"
    model = fitline.fit(formula, frame)
    assert "d ~" in formula or str(model.check(frame))
    model.plot(frame).save(str(tmp_path / "chart.html"))
    model.report(frame, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ("Absorbed" in page) == ("worker" in formula) and ("First-stage F" in page) == ("d ~" in formula)


def test_check_finds_an_outlier_within_its_level(frame):
    frame.loc[17, ["x", "y"]] += [9, -40]
    assert "row 18" in str(fitline.fit(FORMULA, frame).check(frame))


def test_groups_responses_and_folds_are_each_their_own_fit(frame):
    frame["half"] = frame.index // 80
    groups = fitline.fit_groups("y ~ x | worker", frame, by="half")
    close(groups["estimate"], [fitline.fit("y ~ x | worker", rows).coef["x"] for _, rows in frame.groupby("half")])
    models = fitline.fit_responses("y + d ~ x | worker + year", frame)
    same_fit(models["d"], fitline.fit("d ~ x | worker + year", frame))
    scores = [fitline.cross_validate(formula, frame, folds=5) for formula in ("y ~ x | firm", "y ~ x + C(firm)")]
    close(scores[0].rmse, scores[1].rmse)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: fitline.fit(FORMULA, frame).update(frame),
        lambda frame: fitline.fit(FORMULA, frame, penalty=fitline.Ridge(1)),
        lambda frame: fitline.fit(FORMULA, frame, solver=fitline.GradientDescent()),
        lambda frame: fitline.fit(FORMULA, frame).intervals(frame),
        lambda frame: fitline.explain(FORMULA, frame),
    ],
)
def test_what_cannot_be_right_is_refused(frame, call):
    with pytest.raises(fitline.FitlineError, match=r"[Aa]bsorb"):
        call(frame)


def test_the_command_line(frame, tmp_path):
    frame.to_csv(tmp_path / "panel.csv", index=False)
    done = command("fit", FORMULA, tmp_path / "panel.csv", "--cluster", "worker", "--save", tmp_path / "model.json")
    assert done.returncode == 0 and "worker (40 levels)" in done.stdout and "within R²" in done.stdout
    same_fit(fitline.load(tmp_path / "model.json"), fitline.fit(FORMULA, frame, se=fitline.Cluster("worker")))


def test_lags_may_not_run_from_one_absorbed_level_into_the_next(frame):
    with pytest.raises(fitline.OptionError, match="Lags would run from one absorbed level into the next"):
        fitline.fit("y ~ lag(x) | worker", frame)
    frame["earlier"] = frame.groupby("worker").x.shift()
    model = fitline.fit("y ~ lag(x) | worker", frame, unit="worker", time="year")
    close(model.std_errors, fitline.fit("y ~ earlier | worker", frame).std_errors)


def test_a_partition_of_dask_may_hold_any_rows(frame):
    frame.loc[3, "worker"] = "alone"
    spread = dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), npartitions=7)
    for formula in (FORMULA, "y ~ x | worker + firm:year | d ~ q"):
        same_fit(*(fitline.fit(formula, data, se=fitline.Cluster("firm")) for data in (spread, frame)))
