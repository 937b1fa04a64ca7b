"""Saved models open whole, and damaged ones are refused."""

import contextlib
import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import HOUSES, close, close_with_gaps
from hypothesis import given
from hypothesis import strategies as st
from saved_models import FEW_HOUSES, RECIPES, behaviour, model_path, records, released

import fitline
from fitline import store

RELEASED = released()
VERSIONS = sorted({version for version, _ in RELEASED})


def outputs(model, recipe):
    """The numbers that a model gives, in one vector."""
    rows = HOUSES if recipe.rows is FEW_HOUSES else recipe.rows
    found = [model.estimates, model.predict(rows), [model.n, model.r_squared, model.cost()]]
    if model.rank or model.alpha is not None:
        found.append([model.cost({model.names[0]: 1})])
    if model.std_errors is not None:
        low = model.intervals(recipe.weighted_rows or rows)["low"]
        found += [model.std_errors, low, model.anova()["sum_sq"], [model.aic, model.f_statistic]]
    return np.concatenate(found).astype(float)


def history(model):
    """The trace of a descent or the path of a penalty, in one vector."""
    return [value for table in (model.trace, model.path) if table for name in table for value in table[name]]


def leaves(value, place=""):
    """Each text, number and None in nested lists and dicts, by its place."""
    if not isinstance(value, dict | list) or not value:
        return {place: value}
    found = {}
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        found |= leaves(inner, f"{place}/{key}")
    return found


@pytest.mark.parametrize("name", RECIPES)
def test_round_trip(name, tmp_path):
    recipe, path = RECIPES[name], tmp_path / "model.json"
    model = recipe.fit()
    model.save(path)
    loaded = fitline.load(path)
    assert loaded.to_dict() == model.to_dict()
    assert str(loaded) == str(model)
    assert np.array_equal(outputs(loaded, recipe), outputs(model, recipe), equal_nan=True)
    assert np.array_equal(history(loaded), history(model))
    assert path.stat().st_size < (200_000 if name == "stochastic_wide" else 12_000)


def test_every_earlier_format_has_models_and_every_model_a_record():
    assert set(range(1, store.VERSION)) <= set(VERSIONS)
    assert {name for _, name in RELEASED} == set(RECIPES)
    for version in VERSIONS:
        assert {name for saved_by, name in RELEASED if saved_by == version} == set(records(version))


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_every_released_format_opens(version, name):
    recipe = RECIPES[name]
    loaded = fitline.load(model_path(version, name))
    model = recipe.fit()
    assert loaded.names == model.names
    close_with_gaps(outputs(loaded, recipe), outputs(model, recipe), 1e-8, 1e-9)
    # The steps of a stochastic descent follow a random stream. Where it arrives does not.
    if history(model) and not name.startswith("stochastic"):
        close(history(loaded), history(model), 1e-8, 1e-9)


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_a_released_model_gives_what_it_gave(version, name):
    given, record = behaviour(fitline.load(model_path(version, name)), RECIPES[name]), records(version)[name]
    for now, then in ((given, record), (given["update"], record["update"])):
        if "text" in then:  # the summary may be laid out anew, and there may be more notes
            assert then.pop("text")[:2] == now.pop("text")[:2]
            assert set(then["to_dict"].pop("notes")) <= set(now["to_dict"].pop("notes"))
    found = leaves(given)
    if (version, name) == (1, "fewer_digits"):
        # That release's `predict` rounded the powers, and so missed its own `intervals` in the fifth digit.
        record["predictions"] = record["confidence_intervals"]["prediction"]
    expected = leaves(record)
    for place, value in expected.items():
        if isinstance(value, float):
            expected[place] = pytest.approx(value, rel=1e-12, abs=0)
    assert found == expected


@cache
def saved_text(version, name):
    """As that release wrote it, or as this one does."""
    if version in VERSIONS:
        return model_path(version, name).read_text()
    with tempfile.TemporaryDirectory() as folder:
        RECIPES[name].fit().save(path := Path(folder) / "model.json")
        return path.read_text()


@pytest.mark.parametrize("version", range(1, store.VERSION + 1))
def test_refusals(version, tmp_path):
    text = saved_text(version, "plain")
    path = tmp_path / "model.json"
    faults = {
        text[:900]: "not valid JSON",
        "[]": "not a fitline model",
        "[" * 99_999: "damaged",
        text.replace("Duplex", "Other"): "checksum",
        json.dumps(json.loads(text) | {"version": store.VERSION + 1}): "Upgrade",
    }
    for content, pattern in faults.items():
        path.write_text(content)
        with pytest.raises(fitline.ModelFileError, match=pattern):
            fitline.load(path)
    with path.open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(fitline.ModelFileError, match="limit"):
        fitline.load(path)


def places(value):
    """Each list or dict within the value, with each of its keys."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from places(inner)


@given(
    st.tuples(st.integers(1, store.VERSION), st.sampled_from(list(RECIPES))),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1e308, "", "x", [], [1], {}, True]),
    st.booleans(),
)
def test_any_edit_gives_a_model_or_a_refusal(tmp_path_factory, saved, where, value, signed):
    document = json.loads(saved_text(*saved))
    everywhere = list(places(document["model"]))
    owner, key = everywhere[where % len(everywhere)]
    changed = json.dumps(owner[key]) != json.dumps(value)
    owner[key] = value
    if signed:
        document["checksum"] = store._checksum(document["model"])
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(document))
    with contextlib.suppress(fitline.FitlineError):
        model = fitline.load(path)
        assert signed or not changed
        assert len(model.names) == len(model.estimates)


def test_edits_that_no_release_could_have_written_are_refused(tmp_path):
    def nest(model):
        products = model["moments"]["head"]
        products["low"] = {"high": products["low"], "low": products["low"]}

    for edit in (nest, lambda model: model["solution"].update(rss=-1)):
        document = json.loads(saved_text(store.VERSION, "fewer_digits"))
        edit(document["model"])
        document["checksum"] = store._checksum(document["model"])
        (tmp_path / "model.json").write_text(json.dumps(document))
        with pytest.raises(fitline.ModelFileError, match="damaged"):
            fitline.load(tmp_path / "model.json")


def test_saving_never_replaces_the_data(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n1,2\n2,3\n")
    with pytest.raises(fitline.FitlineError, match="input"):
        fitline.fit("y ~ x", path).save(path)
    assert path.read_text() == "x,y\n1,2\n2,3\n"
