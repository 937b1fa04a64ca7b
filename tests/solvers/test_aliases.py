"""Which dependent columns are left out, and how finely each type of column is judged."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
from exact import exact_fit
from helpers import close, close_with_gaps, same_fit

import fitline


def people(count=30, periods=6):
    rng = np.random.default_rng(count)
    person, period = np.divmod(np.arange(count * periods), periods)
    frame = pd.DataFrame({"person": person, "period": period, "x": rng.normal(size=len(person))})
    frame["schooling"] = rng.integers(8, 20, count)[person] / 10
    frame["age"] = rng.integers(20, 50, count)[person] + period
    frame["tenure"] = frame.x + rng.integers(0, 9, count)[person]
    frame["region"] = np.array(list("nsew"))[person % 4]
    frame["treated"], frame["is_treated"] = person % 2, person % 2 == 1
    frame["y"] = frame.x + rng.normal(size=count)[person] + (period > 3) * frame.treated + rng.normal(size=len(person))
    return frame


def aliased(model):
    return [name for name, estimate in model.coef.items() if np.isnan(estimate)]


@pytest.mark.parametrize("count", [30, 200])
@pytest.mark.parametrize(
    ("right", "without"),
    [
        ("schooling + x + C(person)", "x + C(person)"),
        ("C(person) + schooling + x", "C(person) + x"),
        ("0 + schooling + C(person)", "0 + C(person)"),
        ("region + is_treated + C(person)", "C(person)"),
        ("age + C(person) + C(period)", "C(person) + C(period)"),
        ("x + tenure + C(person)", "x + C(person)"),
        ("poly(schooling, 2) + C(person)", "C(person)"),
        ("x*schooling + x*C(person)", "x*C(person)"),
        ("x*region + x*C(person)", "x*C(person)"),
        ("schooling*x + x:C(period) + C(person)", "x + schooling:x + x:C(period) + C(person)"),
    ],
)
def test_a_term_that_a_finer_category_determines_has_no_estimate(right, without, count, tmp_path):
    frame = people(count)
    model, reduced = fitline.fit(f"y ~ {right}", frame), fitline.fit(f"y ~ {without}", frame)
    assert set(aliased(model)) == set(model.names) - set(reduced.names)
    kept = [model.names.index(name) for name in reduced.names]
    close(model.estimates[kept], reduced.estimates, 1e-9, 1e-11)
    close(model.std_errors[kept], reduced.std_errors)
    close(model.predict(frame), reduced.predict(frame), atol=1e-10)
    model.save(tmp_path / "model.json")
    assert fitline.load(tmp_path / "model.json").to_dict() == model.to_dict()
    if "poly" not in right:
        same_fit(fitline.fit(f"y ~ {right}", frame[:100]).update(frame[100:]), model, aliased=aliased(model))


def test_a_coarser_category_keeps_only_the_level_that_stands_for_the_intercept():
    assert aliased(fitline.fit("y ~ 0 + region + C(person)", people())) == ["region[e]", "region[s]", "region[w]"]
    assert aliased(fitline.fit("y ~ x:region + x:C(person)", people())) == ["x:region[e]", "x:region[s]", "x:region[w]"]


def test_a_penalty_of_zero_leaves_out_the_same_terms():
    formula = "y ~ schooling + x + C(person)"
    close_with_gaps(
        fitline.fit(formula, people(), penalty=fitline.Ridge(0)).estimates, fitline.fit(formula, people()).estimates
    )


def test_other_dependence_still_costs_the_later_column():
    frame = people().assign(total=lambda frame: frame.x + frame.age)
    assert aliased(fitline.fit("y ~ total + x + age + region", frame)) == ["age"]
    assert aliased(fitline.fit("y ~ treated + is_treated", frame)) == ["is_treated[T.True]"]
    empty_cell = frame[(frame.region != "e") | (frame.period != 0)]
    assert aliased(fitline.fit("y ~ region*C(period)", empty_cell)) == ["region[T.w]:C(period)[T.5]"]


@pytest.mark.parametrize("count", [30, 200])
def test_sequential_anova_keeps_the_written_order(count):
    frame = people(count)
    table = fitline.fit("y ~ schooling + C(person) + x", frame).anova(kind=1)
    rss = [smf.ols(f"y ~ {right}", frame).fit().ssr for right in ("1", "schooling", "C(person)", "C(person) + x")]
    assert table["df"].tolist()[:3] == [1, count - 2, 1]
    close(table["sum_sq"], [*-np.diff(rss), rss[-1]])


def test_no_sentence_interprets_an_arbitrary_coefficient():
    frame = people().assign(total=lambda frame: frame.schooling + frame.age)
    text = " ".join(str(fitline.explain("y ~ x + schooling + C(person)", frame)).split())
    assert "Where x is 1 higher" in text
    assert "never varies within a level of C(person)" in text
    assert not any(words in text for words in ("Where schooling", "Compared with", "The intercept,"))
    text = " ".join(str(fitline.explain("y ~ x + schooling + age + total", frame)).split())
    assert "schooling and age depend on which aliased term was left out" in text
    assert "Where age" not in text


@pytest.mark.parametrize(
    "right",
    [
        "C(period, ref=3):treated + C(person) + C(period)",
        "C(person) + C(period, ref=3) + treated:C(period)",
        "C(period, ref=3):is_treated + C(person) + C(period)",
        "C(period, ref=3)*is_treated + C(person)",
        "C(period, ref=3):treated + C(person) + C(period, ref=1)",
    ],
)
def test_an_event_study_is_against_the_named_period(right):
    frame = people()
    for period in (0, 1, 2, 4, 5):
        frame[f"d{period}"] = frame.treated * (frame.period == period)
    expected = smf.ols("y ~ C(person) + C(period) + d0 + d1 + d2 + d4 + d5", frame).fit().params[-5:]
    model = fitline.fit(f"y ~ {right}", frame)
    effects = [value for name, value in model.coef.items() if ":" in name and "treated" in name and "period" in name]
    close([value for value in effects if np.isfinite(value)], expected)


def narrow(offset=0.0, rows=500):
    rng = np.random.default_rng(3)
    x, z, other = (offset + rng.normal(size=(3, rows))).astype(np.float32)
    columns = {"x": x, "z": z, "w": np.float32(0.7) * x - z, "other": other}
    return pd.DataFrame(columns | {"y": x + 2.0 * z.astype(float) + rng.normal(size=rows)})


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("source", ["frame", "parquet", "array", "frame as X"])
def test_an_identity_in_float32_is_aliased(source, offset, tmp_path):
    frame = narrow(offset)
    new = frame
    if source == "parquet":
        frame.to_parquet(tmp_path / "rows.parquet")
    if source in ("frame", "parquet"):
        model = fitline.fit("y ~ x + z + w + other", frame if source == "frame" else tmp_path / "rows.parquet")
        more = model.update(frame)
    else:
        new = (
            frame.drop(columns="y").to_numpy()
            if source == "array"
            else frame.drop(columns="y").astype({"other": float})
        )
        model = fitline.fit_arrays(new, frame.y)
        more = model.update(new, frame.y)
    estimates, errors = exact_fit([frame[name].to_numpy(float) for name in ("x", "z", "other")], frame.y.to_numpy())
    close_with_gaps(model.estimates, np.insert(estimates, 3, np.nan))
    close_with_gaps(model.std_errors, np.insert(errors, 3, np.nan))
    close_with_gaps(more.estimates, model.estimates, 1e-8)
    assert "other" not in model.notes[0]
    model.save(tmp_path / "model.json")
    assert np.isfinite(fitline.load(tmp_path / "model.json").predict(new)).all()


def test_so_is_one_within_each_level_and_one_from_stata(tmp_path):
    frame = narrow().assign(g=np.arange(500) % 2)
    assert aliased(fitline.fit("y ~ (x + z + w)*C(g)", frame)) == ["w", "w:C(g)[T.1]"]
    assert aliased(fitline.fit("y ~ (x + z + w):C(g)", frame)) == ["w:C(g)[0]", "w:C(g)[1]"]
    frame.to_stata(tmp_path / "rows.dta")
    assert aliased(fitline.fit("y ~ x + z + w", tmp_path / "rows.dta")) == ["w"]


def test_what_float32_really_holds_is_kept():
    frame = narrow(offset=10_000)
    assert not aliased(fitline.fit("y ~ x*z + I(x^2) + log(x)", frame))
    assert not aliased(fitline.fit("y ~ x + z", narrow(offset=4e6)))
    assert np.isfinite(fitline.fit("y ~ x + z + w", frame, penalty=fitline.Ridge(1e-14)).coef["w"])


def test_the_summary_names_a_near_identity():
    frame = narrow().astype(float)
    (note,) = fitline.fit("y ~ x + z + w + other", frame).notes
    assert "w ≈ 0.7 x - z (variance inflation" in note
    assert "w ≈ 0.7 x - z" in fitline.fit_groups("y ~ x + z + w", frame.assign(g=1), "g")["status"][0]
    assert "w ≈ 0.7 x - z" in fitline.fit_rolling("y ~ x + z + w", frame[:70], 60).notes[0]
    assert not fitline.fit("y ~ x + z + w", frame.assign(w=frame.w + frame.other / 1000)).notes


LONG = 1_700_000_000_000_000_001 + np.arange(200)


@pytest.mark.parametrize("source", ["array", "nulls", "csv", "parquet", "frame as X", "times", "expression", "scaled"])
def test_long_integers_are_exact(source, tmp_path):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=200), 2.0 * np.arange(200) + rng.normal(size=200)
    estimates, errors = exact_fit([np.arange(200), z], y)
    data, right, unit = {"t": LONG, "z": z, "y": y}, "t", 1
    with_gap = pa.table({"t": [*LONG.tolist(), None], "z": [*z, 0], "y": [*y, 0]})
    match source:
        case "nulls":
            data = with_gap
        case "csv":
            with_gap.to_pandas(types_mapper=pd.ArrowDtype).to_csv(data := tmp_path / "rows.csv", index=False)
        case "parquet":
            pq.write_table(with_gap, data := tmp_path / "rows.parquet")
        case "times":
            data["t"], unit = LONG.view("datetime64[ns]"), 86_400e9
        case "expression":
            right = "I(t - 1700000000000000000)"
        case "scaled":
            right, unit = "scale(t)", np.arange(200).std(ddof=1)
    if source == "frame as X":
        model = fitline.fit_arrays(pd.DataFrame(data)[["t", "z"]], y)
    else:
        model = fitline.fit(f"y ~ {right} + z", data)
    close(model.estimates[1:] / [unit, 1], estimates[1:], 1e-10)
    close(model.std_errors[1:] / [unit, 1], errors[1:], 1e-10)


def test_long_integers_in_short_windows():
    close(fitline.fit_rolling("y ~ t", {"t": LONG, "y": 3.0 * np.arange(200)}, 5)["t"][4:], 3, 1e-10)


def test_dates_and_durations_cannot_stand_for_each_other(tmp_path):
    durations = pd.to_timedelta([1, 2, 4], "D")
    dates = pd.Timestamp("2025-01-01") + durations
    for fitted, given in [
        (dates, durations),
        (dates.astype(str), durations),
        (durations, dates),
        (durations, dates.astype(str)),
    ]:
        fitline.fit("y ~ t", {"t": fitted, "y": [1, 3, 2]}).save(tmp_path / "model.json")
        model = fitline.load(tmp_path / "model.json")
        assert len(model.predict({"t": fitted})) == 3
        with pytest.raises(fitline.DataError, match=r"holds (dates|durations) here, but (dates|durations) elsewhere"):
            model.predict({"t": given})
