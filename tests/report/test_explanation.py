"""The worked explanation."""

import re
import shlex
import subprocess
import sys

import pytest
from explanations import CASES, POINTS, explain, lines_in_text, tables_in_text
from helpers import HOUSES, ROOT, command

import fitline
from fitline import GradientDescent


def test_an_explanation_uses_the_users_numbers():
    text = str(
        fitline.explain("score ~ hours", {"hours": [1, 2, 3, 6], "score": [2, 3, 5, 10]}, solver=GradientDescent(0.1))
    )
    for words in (
        "12 / 4 = 3",
        "20 / 4 = 5",
        "m = 23 / 14 = 1.64285",
        "× 3 = 0.07142",
        "Where hours is 1 higher",
        "arrived at the same line",
    ):
        assert words in text
    assert ["1", "0.5", "2.075"] in [line.split()[:3] for line in text.split("\n")]
    several = str(fitline.explain("price ~ area + rooms + type", HOUSES))
    assert "X'X b = X'y" in several
    assert max(map(len, several.split("\n"))) <= 80


def flowing(explanation):
    return " ".join(str(explanation).split())


def steps_of(text):
    (table,) = (table for table in tables_in_text(str(text)) if "step" in table)
    return table


def test_descent_is_in_the_datas_own_units_where_it_can_be_watched():
    for case in ("origin", "points"):
        assert "tandardis" not in str(explain(case))
    assert "m ← 0 − (-0.466667) = 0.466667" in flowing(explain("origin"))
    houses = flowing(explain("houses"))
    assert "a long, narrow valley" in houses
    assert re.search(r"z = \(x − x̄\) / s = \(x − 1499.69\d*\) / 505.42", houses)
    assert "arrived at the same line" in houses


def test_the_tutorial_quotes_the_working():
    (quoted,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL)
    assert set(quoted.splitlines()) <= set(lines_in_text(str(explain("origin"))))


def test_no_symbol_is_written_for_itself():
    assert "Write" not in str(explain("points"))
    assert "Write y for score." in str(fitline.explain("score ~ x", {"x": [1, 2, 3], "score": [1, 2, 2]}))
    assert "x for the column named y and y for the column named x" in flowing(fitline.explain("x ~ y", POINTS))


def test_dates_are_shown_as_dates():
    text = flowing(explain("dates"))
    assert "2023-01-10 19367" in text
    assert "x̄ falls on 2023-06-25" in text


@pytest.mark.parametrize("case", CASES)
def test_the_text_fits_a_terminal(case):
    lines = str(explain(case)).replace("\u0304", "").split("\n")
    assert [line for line in lines if len(line) > 80 and "examples" not in line] == []


def test_a_diverging_rate_is_shown_only_for_a_number_of_steps():
    with pytest.raises(fitline.ConvergenceError, match=r"largest stable rate is 0\.4286.*steps=10"):
        fitline.explain("y ~ 0 + x", POINTS, solver=GradientDescent(0.7))
    assert "it diverges" in flowing(explain("diverging"))
    assert "it diverges" in flowing(fitline.explain("y ~ x", POINTS, solver=GradientDescent(1e3, steps=10**9)))


@pytest.mark.parametrize("case", ["origin", "several", "where", "frequencies", "many terms", "start", "random start"])
def test_the_printed_call_repeats_the_run(case):
    text = str(explain(case))
    call = re.search(r"fitline\.explain\(.*?\)\n\n", text, re.DOTALL)[0]
    assert steps_of(eval(call, {"fitline": fitline, "data": CASES[case][1]})) == steps_of(text)


def test_the_printed_command_repeats_the_run(tmp_path):
    rows = "\n".join(f"{x};{x * x % 7},5;{x % 3 + 1};{'ab'[x % 2]}" for x in range(20))
    (tmp_path / "it's $HOME.csv").write_text(f"a title\nsize $\x1b;y;w;g\n{rows}\n?;1;1;a\n")
    options = ["--where", "g == 'a' | w > 1", "--weights", "1/w", "--start", "Intercept=-2", "--skip", "1"]
    options += ["--separator", ";", "--decimal", ",", "--missing", "?", "--missing", "n/a"]
    first = command("explain", "y ~ `size $\x1b`", "it's $HOME.csv", *options, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert "\x1b" not in first.stdout
    printed = re.search(r"fitline explain .*?\n\n", first.stdout, re.DOTALL)[0]
    script = f"{shlex.quote(sys.executable)} -m {printed}"
    second = subprocess.run(["bash", "-c", script], capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert second.stdout == first.stdout, second.stderr


def test_a_start_is_a_term_and_a_number():
    done = command("explain", "y ~ x", POINTS, "--start", "x")
    assert done.returncode == 2
    assert "such as area=100" in done.stderr
