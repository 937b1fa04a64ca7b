"""What refusals and notes advise, and what is said before anything else."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, HOUSES, close, command, panel, simulated

import fitline

SQUARE = DATA / "misleading" / "square.csv"


@pytest.mark.parametrize(
    ("right", "arithmetic", "terms"),
    [
        ("(x-1)^2", "I((x - 1)^2)", "x - 1"),
        ("(x+1)**2", "I((x + 1)^2)", "write x."),
        ("z + (x-2.5)^3", "I((x - 2.5)^3)", "write x."),
        ("(x-z)^2", "I((x - z)^2)", "(x + z)^2"),
        ("(x/z)^2", "I((x / z)^2)", "(x + z)^2"),
        ("(x+z)*(x+z)", "I((x + z) * (x + z))", "(x + z)^2"),
        ("(x+x)^2", "I((x + x)^2)", "write x."),
        ("x*x", "I(x^2)", "write it once"),
        ("z*x:x", "I(x^2)", "write it once"),
        ("(x-1)*z", "I((x - 1) * z)", "outside the bracket"),
        ("x - x^2", "I(x - x^2)", "+ I(x^2)"),
        ("x - z", "I(x - z)", "+ z"),
    ],
)
def test_a_formula_that_reads_two_ways_is_refused_with_both(right, arithmetic, terms):
    with pytest.raises(fitline.FormulaError) as caught:
        fitline.fit(f"y ~ {right}", SQUARE)
    assert arithmetic in str(caught.value)
    assert terms in str(caught.value)
    assert fitline.fit(f"y ~ {arithmetic}", SQUARE).rank == 2


@pytest.mark.parametrize("right", ["(x + z)^2 - 1", "(. - y)^2", "x*z - x", "(x^2 + log(z + 1))^2"])
def test_one_that_reads_one_way_is_not(right):
    assert len(fitline.fit(f"y ~ {right}", SQUARE).names) in (3, 4)


def test_a_saved_model_keeps_the_reading_that_it_had():
    model = fitline.load(DATA / "ambiguous_formula_version_1.json")
    assert (model.formula, model.names) == ("y ~ (x-1)^2", ["x"])
    close(model.update(SQUARE).estimates, fitline.fit("y ~ 0 + x", SQUARE).estimates)


@pytest.mark.parametrize(("left", "offset"), [("log(y + 1)", 1), ("log(1 + y)", 1), ("log10(I(y + 0.5))", 0.5)])
def test_a_shifted_logarithm_is_undone_to_the_response_itself(left, offset):
    rows = pd.read_csv(DATA / "misleading" / "log_plus_one.csv")
    logs = np.log(rows.y + offset)
    fitted = np.polyval(np.polyfit(rows.x, logs, 1), rows.x)
    model = fitline.fit(f"{left} ~ x", rows)
    close(model.predict(rows, back_transform=True), np.exp(fitted + np.sum((logs - fitted) ** 2) / 4 / 2) - offset)
    assert "For y itself" in model.scale_note


@pytest.mark.parametrize(
    ("right", "offered"),
    [
        ("sign(x)", None),
        ("shift(x)", '"lag"'),
        ("sinh(x)", None),
        ("x2", None),
        ("lyear", None),
        ("log_year", None),
        ("ploy(x, 2)", '"poly"'),
        ("yaer", '"year"'),
    ],
)
def test_only_what_means_the_same_is_offered(frame, right, offered):
    with pytest.raises(fitline.FitlineError) as caught:
        fitline.fit(f"y ~ {right}", frame.assign(x1=1))
    offers = re.findall(r"(?:Did you mean|Write this as) (.*)[?.]", str(caught.value))
    assert offers == ([offered] if offered else [])


def test_python_is_told_keywords_and_the_command_line_flags(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,2\n2,?\n3,5\n4,4\n")
    with pytest.raises(fitline.DataError, match=re.escape('File(path, missing="?")')) as caught:
        fitline.fit("y ~ x", path)
    assert "--" not in str(caught.value).replace(str(path), "")
    assert 'pass --missing "?" if' in command("fit", "y ~ x", path).stderr
    assert "--learning-rate must" in command("fit", "y ~ x", path, "--learning-rate", "-1").stderr
    model = fitline.fit("log(price) ~ area + I(area + rooms/10)", HOUSES)
    assert "--" not in f"{model}{model.check(HOUSES)}"
    assert "--se hc3" in command("check", "price ~ area", HOUSES).stdout


@pytest.mark.parametrize("call", ["fit", "fit_responses", "fit_groups", "fit_rolling", "cross_validate", "compare"])
def test_an_unknown_keyword_names_the_call(call):
    with pytest.raises(TypeError, match=rf"^{call}\(\) got an unexpected keyword argument 'weight'"):
        getattr(fitline, call)("y ~ x", {}, weight="w")


@pytest.mark.parametrize(
    ("fault", "se", "unsaid"),
    [
        ("unequal_variance", "hc1", "errors"),
        ("unequal_variance", fitline.NeweyWest(2), "errors"),
        ("serial_correlation", fitline.NeweyWest(4), "NeweyWest"),
        ("serial_correlation", fitline.Cluster(np.arange(600) // 10), "Cluster"),
    ],
)
def test_check_does_not_advise_the_errors_that_the_model_has(fault, se, unsaid):
    X, y = simulated(0, 600, fault)
    assert unsaid in fitline.fit_arrays(X, y).check(X, y)[fault].advice
    finding = fitline.fit_arrays(X, y, se=se).check(X, y)[fault]
    assert finding.status == "warning"
    assert unsaid not in finding.advice
    assert "classical" not in finding.verdict


RESULTS = {
    "fit": lambda rows: fitline.fit("y ~ x + z", rows),
    "check": lambda rows: fitline.fit("y ~ x + z", rows).check(rows),
    "explain": lambda rows: fitline.explain("y ~ x + z", rows),
    "cross_validate": lambda rows: fitline.cross_validate("y ~ x + z", rows),
    "compare": lambda rows: fitline.compare(["y ~ x", "y ~ z"], rows),
    "groups": lambda rows: fitline.fit_groups("y ~ x + z", rows, "g"),
    "robust groups": lambda rows: fitline.fit_groups("y ~ x + z", rows, "g", se="hc1"),
    "windows": lambda rows: fitline.fit_rolling("y ~ x + z", rows, 50),
}
LOST = "Only 300 of 400 rows are used. 100 rows dropped for missing values: 100 in z and 40 in x."


def gappy():
    rows = panel()
    rows.loc[::4, "z"] = rows.loc[:159:4, "x"] = np.nan
    return rows


@pytest.mark.parametrize("name", RESULTS)
def test_a_loss_of_over_a_tenth_of_the_rows_is_said_first(name):
    text = " ".join(str(RESULTS[name](gappy())).split())
    assert text.startswith(LOST)
    assert "Only" not in str(RESULTS[name](gappy().assign(z=panel().z)))


@pytest.mark.parametrize("flags", [["--by", "g"], ["--rolling", "50", "--min-rows", "10"]])
def test_a_table_in_a_pipe_has_its_notes_on_standard_error(flags, tmp_path):
    gappy().to_csv(tmp_path / "rows.csv", index=False)
    done = command("fit", "y ~ x + z", tmp_path / "rows.csv", *flags)
    assert " ".join(done.stderr.split()) == LOST
    assert "Only" not in done.stdout


@pytest.mark.parametrize("call", [(fitline.fit_groups, "many"), (fitline.fit_rolling, 20)])
def test_a_table_too_large_for_memory_is_refused(call, monkeypatch):
    monkeypatch.setattr("fitline.memory._limit", lambda: 10**9)
    rows = {"y": np.ones(200_000), "level": np.arange(200_000) % 1000, "many": np.arange(200_000) // 2}
    with pytest.raises(fitline.DataError, match=r"would take about [\d.]+ GB of memory, and there is 1.0 GB"):
        call[0]("y ~ C(level)", rows, call[1])
