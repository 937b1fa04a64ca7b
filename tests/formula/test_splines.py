"""Splines and their knots, against R 4.5 and NumPy's quantiles."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, close, panel, reference_json, refitted, same_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.moments import quantiles
from fitline.moments.quantiles import Histogram, Search

ROWS = {"x": [1, 2, 4, 7, 8, 11, 15, 16, 22, 29, 30, 41], "y": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]}
# The coefficients, and then the predictions at -9 and 50, which are beyond the boundary knots.
IN_R = {
    "ns(x, 1)": "2.99791548228 4.59464465914 2.07693765397 7.51070684101",
    "ns(x, 2)": "2.81324853426 4.37695400111 2.79136917602 1.56083484781 6.97506053746",
    "ns(x, 4)": "2.04100639878 4.70570400453 -0.875223843136 5.04490992948 5.0697436723 -0.975734677269 11.7735252774",
    "ns(x, knots=c(20, 10))": "1.62011429673 -1.28495709144 8.14779448653 3.57497788131 -3.7897296591 10.7140821421",
    "ns(x, 3, Boundary.knots=c(3, 35))": """
        2.64249395786 -1.52937140209 5.26070361227 1.42766864999 -3.72318929631 9.88674105295""",
    "bs(x, df=5)": """
        2.73099876367 -2.44262616507 4.81542552941 -0.294995131048 1.32045967858 5.25422861778
        72.1675946308 13.8994502846""",
    "bs(x, knots=[10, 20], degree=2)": """
        2.04129144488 1.56654290517 4.03880521321 -0.0185837430266 5.97334563734 -1.92815116607 14.7559714226""",
}


def knots_of(model, tmp_path):
    model.save(tmp_path / "model.json")
    ((knots,),) = json.loads((tmp_path / "model.json").read_text())["model"]["design"]["constants"].values()
    return knots


@pytest.mark.parametrize("term", IN_R)
def test_the_columns_are_those_of_r(term, tmp_path):
    fitline.fit(f"y ~ {term}", ROWS).save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    close([*model.estimates, *model.predict({"x": [-9, 50]})], IN_R[term].split(), 1e-10)


@pytest.mark.parametrize("index", range(2))
def test_reference(index):
    case = [each for each in reference_json("r-models/cases.json") if each["kind"] == "splines"][index]
    model, expected = fitline.fit(case["formula"], REFERENCE / "r-models" / case["file"]), case["expected"]
    intervals = model.intervals(case["new"], "confidence")
    close(model.sigma, expected["sigma"])
    close([intervals["prediction"], intervals["low"]], [expected["prediction"], expected["low"]])


@settings(max_examples=100)
@given(
    values=st.lists(st.floats(-1e300, 1e300) | st.integers(-3, 3) | st.floats(1, 1 + 1e-14), min_size=1, max_size=150),
    parts=st.integers(2, 4),
    random=st.randoms(use_true_random=False),
)
def test_quantiles_are_exact_with_few_bins_and_any_batches(values, parts, random):
    values, counts = np.array(values, float), np.array([random.randint(1, 3) for _ in values], float)
    cut = random.randint(0, len(values))

    def histogram(search=None):
        return Histogram.of(values[:cut], counts[:cut], search).merge(Histogram.of(values[cut:], counts[cut:], search))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "_MOST_BINS", 16)
        found = Search.for_equal_parts(parts, histogram()).after(histogram())
        while isinstance(found, Search):
            assert len(histogram(found).bins) <= 16
            found = found.after(histogram(found))
    ordered = np.sort(values.repeat(counts.astype(int)))
    for step, quantile in enumerate(found, 1):
        rank, remainder = divmod((len(ordered) - 1) * step, parts)
        assert quantile == ordered[rank] + remainder / parts * (ordered[rank + (remainder > 0)] - ordered[rank])


def test_knots_come_from_all_the_rows_used_in_any_source(tmp_path, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr("fitline.sources.streams._HELD_BYTES", 0)
    rows = panel(50_000).sort_values("x")[["x", "y", "z", "w"]]
    rows.loc[::7, "y"] = np.nan
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=9000)
    found = [
        knots_of(fitline.fit("y ~ ns(x, 5)", data, where="z < 8", weights="w"), tmp_path)
        for data in (rows, tmp_path / "rows.parquet", dd.from_pandas(rows, npartitions=3))
    ]
    assert found[0] == found[1] == found[2]
    close(found[0], np.quantile(rows.dropna().query("z < 8").x, np.linspace(0, 1, 6)), 1e-13)


def test_frequencies_count_towards_the_knots(frame):
    repeated = frame.loc[frame.index.repeat(frame.f)]
    same_fit(fitline.fit("y ~ bs(x, 6)", frame, frequencies="f"), fitline.fit("y ~ bs(x, 6)", repeated))


def test_each_fold_learns_its_own_knots_and_an_update_keeps_them(frame, tmp_path):
    errors = refitted("y ~ ns(z, 4)", frame, frame.f)
    close(fitline.cross_validate("y ~ ns(z, 4)", frame, folds="f").rmse, np.sqrt(np.mean(errors**2)))
    first = fitline.fit("y ~ ns(z, 2)", frame[:100])
    low, middle, high = knots_of(first, tmp_path)
    whole = fitline.fit(f"y ~ ns(z, knots={middle}, Boundary.knots=c({low}, {high}))", frame)
    close(first.update(frame[100:]).estimates, whole.estimates)


@pytest.mark.parametrize(
    "moved",
    [
        lambda x: x * 1e-100,
        lambda x: x * 1e100,
        lambda x: x + 1_700_000_000_000,
        lambda x: np.datetime64("2020-01-01") + x.astype("m8[D]"),
    ],
)
def test_units_and_origins_do_not_matter(moved):
    model = fitline.fit("y ~ ns(x, 4)", ROWS | {"x": moved(np.array(ROWS["x"]))})
    close([*model.estimates, *model.predict({"x": moved(np.array([-9, 50]))})], IN_R["ns(x, 4)"].split(), 1e-10)
    assert [note.startswith("ns(x, 4) has knots at") for note in model.notes] == [True]


def test_knots_may_be_dates():
    rows = pd.DataFrame(ROWS).assign(x=lambda rows: pd.Timestamp("2019-12-31") + pd.to_timedelta(rows.x, "D"))
    model = fitline.fit("y ~ ns(x, knots=c('2020-01-10', '2020-01-20'))", rows)
    close(model.estimates, IN_R["ns(x, knots=c(20, 10))"].split()[:-2], 1e-10)
    assert "at 2020-01-10 and 2020-01-20. Outside 2020-01-01 to 2020-02-10 it is straight" in model.notes[0]


@pytest.mark.parametrize("right", ["z + ns(z, 5)", "z + bs(z, 7)", "ns(z, 3) + z"])
def test_a_line_beside_its_spline_is_aliased(frame, right):
    model = fitline.fit(f"y ~ {right}", frame)
    assert np.isnan(model.estimates).tolist() == [False] * (len(model.names) - 1) + [True]


@pytest.mark.parametrize(
    ("term", "pattern"),
    [
        ("ns(f, 3)", "at least 4 distinct values, and f has 3"),
        ("ns(pmax(x, 0.5), 4)", r"= 0.5 that they are tied.*knots=c"),
        ("bs(z, knots=c(5, 20))", "the knot 20 is not inside the range of z"),
        ("bs(z, 2)", "df from the degree"),
        ("ns(z, 1000)", "limit"),
        ("ns(z, 3, degree=2)", "does not take"),
        ("ns(z, knots=c(3, 3))", "no knot twice"),
        ("ns(z, df=5, knots=3)", "does not take"),
        ("log(ns(z, 3))", "predictor of its own"),
        ("ns(g, 3)", "needs numbers"),
    ],
)
def test_refusals(frame, term, pattern):
    with pytest.raises(fitline.FitlineError, match=pattern):
        fitline.fit(f"y ~ {term}", frame)
