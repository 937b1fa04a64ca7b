"""`fitline fit` with windows of time and half-lives."""

import csv
import json

import pytest
from helpers import close, command

ROWS = "firm,date,y\nb,2024-01-09,16\na,2024-01-03,4\na,2024-01-01,1\nb,2024-01-01,8\na,2024-01-02,2\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    return tmp_path / "rows.csv"


def test_a_span_lines_up_with_the_file(path):
    done = command("fit", "y ~ 1", path, "--by", "firm", "--time", "date", "--rolling", "2D")
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header == ["firm", "date", "Intercept", "n"]
    assert [row[:2] for row in rows] == [line.split(",")[:2] for line in ROWS.splitlines()[1:]]
    close([float(row[2]) for row in rows], [16, 3, 1, 8, 1.5])


@pytest.mark.parametrize(("halflife", "expected"), [("1", 20 / 1.5), ("0.5", 18 / 1.25), ("4D", 18 / 1.25)])
def test_a_halflife_needs_no_window(path, halflife, expected):
    done = command("fit", "y ~ 1", path, "--by", "firm", "--time", "date", "--halflife", halflife, "--json")
    assert json.loads(done.stdout)[0] == {
        "firm": "b",
        "date": "2024-01-09",
        "Intercept": pytest.approx(expected),
        "n": 2,
    }


def test_groups_of_dates_as_json(path):
    rows = json.loads(command("fit", "y ~ 1", path, "--by", "date", "--json").stdout)
    assert (rows[0]["date"], rows[0]["estimate"]) == ("2024-01-01", 4.5)


def test_a_refusal_names_the_flags(path):
    done = command("fit", "y ~ 1", path, "--rolling", "365D")
    assert "--rolling 365D is a span of time. Name the column of times with --time." in done.stderr
