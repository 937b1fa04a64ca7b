"""A group of rows that hide one another is found by comparing with an MM fit."""

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, panel, reference_json

import fitline


def finding(formula, data, **options):
    return fitline.fit(formula, data, **options).check(data)["influential_rows"]


def named(found):
    return [row["row"] for row in (found.numbers["mm_comparison"] or {"rows": []})["rows"]]


def with_cluster(rows, count, at=6.0):
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    frame["y"] = 2 * frame.x + rng.normal(size=rows)
    frame.loc[rows - count :, ["x", "y"]] = rng.normal([at, -4], 0.2, (count, 2))
    return frame


def test_the_giant_stars(tmp_path):
    reference_json("r-models/cases.json")
    stars = REFERENCE / "r-models" / "stars.csv"
    found = finding("light ~ temperature", stars)
    assert found.status == "warning" and named(found) == [10, 19, 29, 33]
    assert "-0.413" in found.verdict and "2.25" in found.verdict and "loss=MM()" in found.advice
    assert "data row 34" in found.evidence
    fitline.fit("light ~ temperature", stars).report(stars, path := tmp_path / "report.html")
    assert "Dashed: the MM fit" in path.read_text() and "Ringed" in path.read_text()


@pytest.mark.parametrize(("rows", "count", "at"), [(100, 8, 6), (100, 8, 1e12), (200_000, 4000, 6), (200_000, 6, 900)])
def test_a_cluster_is_named(rows, count, at):
    found = finding("y ~ z + x + g", with_cluster(rows, count, at))
    comparison = found.numbers["mm_comparison"]
    assert found.status == "warning" and comparison["term"] == "x"
    assert set(named(found)[-min(count, 10) :]) <= set(range(rows - count, rows))
    close(comparison["mm"], 2, atol=0.3)
    assert ("sample" in found.verdict) == (rows > 100)


def test_rows_that_are_named_are_drawn_however_many_there_are(tmp_path):
    frame = with_cluster(50_000, 5000)
    model = fitline.fit("y ~ x", frame)
    model.report(frame, path := tmp_path / "report.html")
    page = path.read_text().replace(" ", "")
    assert all(f'"label":"{row + 1}"' in page for row in named(model.check(frame)["influential_rows"]))


@pytest.mark.parametrize("rows", [30, 300, 5000])
@pytest.mark.parametrize("errors", ["normal", "heavy", "skewed", "unequal"])
def test_clean_data_is_seldom_blamed(rows, errors):
    def is_blamed(seed):
        rng = np.random.default_rng(seed)
        x, normal = rng.normal(size=(2, rows))
        noise = {
            "normal": normal,
            "heavy": rng.standard_t(3, rows),
            "skewed": np.exp(normal),
            "unequal": normal * np.exp(x / 2),
        }[errors]
        return bool(named(finding("y ~ x + g", {"x": x, "g": rng.choice(list("aabc"), rows), "y": x + noise})))

    assert sum(map(is_blamed, range(40))) <= 2


@pytest.mark.parametrize(
    ("formula", "rows", "reason"),
    [
        ("y ~ x | firm", 400, "absorb"),
        ("y ~ x + z", 12, "too few rows"),
        ("y ~ C(firm)*g", 3000, "slow"),
        ("I(y > 0) ~ z", 400, "so few values"),
    ],
)
def test_it_says_when_it_cannot_compare(formula, rows, reason):
    found = finding(formula, panel(rows))
    assert "No MM fit" in found.evidence and reason in found.evidence
