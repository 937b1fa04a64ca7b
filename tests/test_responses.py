"""Several responses from one pass, each equal to its own fit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit, worst_error
from helpers import HOUSES, close, command, conditioned, panel, same_fit

import fitline
from fitline.advice import command_line
from fitline.sources import MemorySource


def with_responses(rows):
    """`late` has gaps only near the end, `twin` has those of `early`, and `no_a` lacks every row of a level."""
    frame = panel(rows)
    return frame.assign(
        early=frame.y.where(frame.index % 9 > 0) * 1e6,
        twin=frame.w.where(frame.index % 9 > 0),
        late=frame.w.where(frame.index < rows - 5) + 1e6,
        no_a=frame.y.where(frame.g != "a"),
        x=frame.x.where(frame.index % 31 > 0),
    )


RESPONSES = ["y", "early", "log(w)", "late", "no_a", "twin", "I(early / late)", "scale(no_a)"]


def assert_each_equals_its_own_fit(predictors, data, **options):
    models = fitline.fit_responses(f"{' + '.join(RESPONSES)} ~ {predictors}", data, **options)
    assert list(models) == RESPONSES
    for response, model in models.items():
        own = fitline.fit(f"{response} ~ {predictors}", data, **options)
        assert (model.formula, model.names, model.n) == (own.formula, own.names, own.n)
        if own.std_errors is None:
            close(model.estimates, own.estimates, 1e-8, 1e-12)
        else:
            same_fit(model, own, 1e-9)
            close([model.aic, model.f_statistic], [own.aic, own.f_statistic], 1e-8)
            assert model.notes == own.notes
        close(model.r_squared, own.r_squared, 1e-8, 1e-12)


@pytest.mark.parametrize("predictors", ["x + z", "x*g + poly(z, 2)", "0 + h + scale(x)"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "1/z", "where": "h != 'p'"},
        {"se": fitline.Cluster("firm")},
        {"penalty": fitline.Ridge(0.1)},
        {"penalty": fitline.Lasso(0.01)},
        {"penalty": fitline.Ridge()},
    ],
)
def test_each_equals_its_own_fit(predictors, options):
    assert_each_equals_its_own_fit(predictors, with_responses(300), **options)


@pytest.mark.parametrize("predictors", ["x + z", "x + g"])
def test_gaps_that_differ_only_in_a_late_batch(predictors, tmp_path):
    frame = with_responses(150_000)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=40_000)
    for data in (frame, tmp_path / "rows.parquet"):
        assert_each_equals_its_own_fit(predictors, data)


@pytest.mark.parametrize(("predictors", "passes"), [("x + z", 1), ("x + g", 2)])
def test_it_takes_the_passes_of_one_fit(predictors, passes, monkeypatch):
    rng, frame, calls = np.random.default_rng(0), panel(5000), []
    values = np.where(rng.uniform(size=(5000, 120)) < 1e-4, np.nan, rng.normal(size=(5000, 120)))
    frame = pd.concat([frame, pd.DataFrame(values).add_prefix("r")], axis=1)
    reduce = MemorySource.reduce
    monkeypatch.setattr(MemorySource, "reduce", lambda *arguments: calls.append(1) or reduce(*arguments))
    models = fitline.fit_responses(" + ".join(f"r{index}" for index in range(120)) + f" ~ {predictors}", frame)
    assert len(calls) == passes
    assert [model.n for model in models.values()] == (~np.isnan(values)).sum(axis=0).tolist()


@pytest.mark.parametrize("condition", [1, 1e5, 1e9])
def test_a_hard_response_beside_an_easy_one_keeps_its_digits(condition):
    X, y = conditioned(condition, 0, columns=3)
    noise = np.random.default_rng(1).normal(size=len(y))
    responses = {"usual": y, "huge": 1e90 * noise, "tight": X[:, 0] / X[:, 0].std() + 1e-7 * noise, "tiny": 1e-90 * y}
    models = fitline.fit_responses("usual + huge + tight + tiny ~ a + b + c", dict(zip("abc", X.T)) | responses)
    for name, values in responses.items():
        assert worst_error(models[name], *exact_fit(list(X.T), values)) < 1e-13


def test_each_is_a_whole_model(tmp_path):
    frame = with_responses(300)
    models = fitline.fit_responses("y + log(twin) ~ x + g", frame[:200])
    pickle.loads(pickle.dumps(models))["log( twin )"].save(tmp_path / "model.json")
    model, own = fitline.load(tmp_path / "model.json"), fitline.fit("log(twin) ~ x + g", frame[:200])
    alone = frame[["twin", "x", "g"]]
    assert str(model) == str(own)
    assert str(model.check(alone[:200])) == str(own.check(alone[:200]))
    same_fit(model.update(alone[200:]), fitline.fit("log(twin) ~ x + g", frame))

    table = models.coefficients(0.9)
    assert table.columns == ["response", *own.coefficients().columns]
    close(table["ci_low"][table["response"] == "log(twin)"], own.coefficients(0.9)["ci_low"])


def test_a_dot_stands_for_no_response():
    models = fitline.fit_responses("y + (w - z) ~ .", panel()[["y", "w", "z", "x"]])
    assert [(model.formula, model.names) for model in models.values()] == [
        ("y ~ .", ["Intercept", "x"]),
        ("w - z ~ .", ["Intercept", "x"]),
    ]


def test_notes_on_reading_stay_with_their_own_response():
    models = fitline.fit_responses("a + b ~ x", {"a": ["1%", "3%", "4%"], "b": [1, 5, 2], "x": [1, 2, 3]})
    assert [len(model.notes) for model in models.values()] == [1, 0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y + y ~ x", "given twice"),
        ("y + 1 ~ x", r"I\(a \+ b\)"),
        ("y - w + z ~ x", r"I\(a \+ b\)"),
        ("y + x ~ x", "both sides"),
        ("y + g ~ x", "needs numbers"),
        ("y + empty ~ x", "400 lack empty"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.fit_responses(formula, panel().assign(empty=np.nan))


def test_fit_points_to_it():
    with pytest.raises(fitline.FormulaError, match=r"I\(a \+ b\).*fit_responses"):
        fitline.fit("y + w ~ x", panel())


def test_command(tmp_path):
    line = ["fit", "price + log(lot) ~ area", HOUSES]
    models = fitline.fit_responses(line[1], HOUSES)
    with command_line():
        assert command(*line).stdout == f"{models}\n"
    assert json.loads(command(*line, "--json").stdout) == models.to_dict()
    command(*line, "-o", tmp_path / "table.csv")
    close(pd.read_csv(tmp_path / "table.csv").estimate, models.coefficients()["estimate"])
    assert "cannot be used together" in command(*line, "--save", tmp_path / "model.json").stderr
