"""Saved models open whole, and damaged ones are refused."""

import contextlib
import json

import numpy as np
import pytest
from conftest import DATA, HOUSES, close
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline import store

# The files in data/models/N were written by format version N from these calls. They are never rewritten.
MODELS = {
    "plain": ("log(price) ~ poly(area, 2) + scale(lot) + rooms*C(type, ref='Duplex')", {}),
    "aliased": ("price ~ built + I(built^2) + sold + I(sold - built)", {"weights": "rooms"}),
    "clustered": ("price ~ area + central_air", {"se": fitline.Cluster("neighborhood")}),
    "singleton": ("price ~ area + I(area > 5500)", {"se": "hc3", "frequencies": "baths"}),
    "descent": ("price ~ area", {"solver": fitline.GradientDescent(0.1, True, steps=5)}),
    "lasso": ("price ~ area + rooms", {"penalty": fitline.Lasso()}),
}


def outputs(model):
    found = [model.estimates, model.predict(HOUSES), [model.n, model.r_squared, model.cost({"Intercept": 1})]]
    if model.std_errors is not None:
        found += [
            model.std_errors,
            model.intervals(HOUSES)["low"],
            model.anova()["sum_sq"],
            [model.aic, model.f_statistic],
        ]
    found += [table[name] for table in (model.trace, model.path) if table for name in table]
    return np.concatenate(found).astype(float)


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, tmp_path):
    formula, options = MODELS[name]
    model = fitline.fit(formula, HOUSES, **options)
    model.save(tmp_path / "model.json")
    loaded = fitline.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict() and str(loaded) == str(model)
    assert np.array_equal(outputs(loaded), outputs(model), equal_nan=True)
    assert (tmp_path / "model.json").stat().st_size < 12_000


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", range(1, store.VERSION + 1))
def test_every_released_format_opens(name, version):
    formula, options = MODELS[name]
    loaded, model = (
        fitline.load(DATA / "models" / str(version) / f"{name}.json"),
        fitline.fit(formula, HOUSES, **options),
    )
    assert loaded.names == model.names
    close(outputs(loaded), outputs(model), 1e-8, 1e-9)


def test_refusals(tmp_path):
    text, path = (DATA / "models/1/plain.json").read_text(), tmp_path / "model.json"
    faults = {
        text[:900]: "not valid JSON",
        "[]": "not a fitline model",
        "[" * 99_999: "damaged",
        text.replace("Duplex", "Other"): "checksum",
        text.replace('"version": 1', '"version": 99'): "Upgrade",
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
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


@given(
    st.sampled_from(list(MODELS)),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1e308, "", "x", [], [1], {}, True]),
    st.booleans(),
)
def test_any_edit_gives_a_model_or_a_refusal(tmp_path_factory, name, where, value, signed):
    document = json.loads((DATA / "models/1" / f"{name}.json").read_text())
    everywhere = list(places(document["model"]))
    owner, key = everywhere[where % len(everywhere)]
    changed, owner[key] = json.dumps(owner[key]) != json.dumps(value), value
    document["checksum"] = store._checksum(document["model"]) if signed else document["checksum"]
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(document))
    with contextlib.suppress(fitline.FitlineError):
        model = fitline.load(path)
        assert (signed or not changed) and len(model.names) == len(model.estimates)


def test_saving_never_replaces_the_data(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,2\n2,3\n")
    with pytest.raises(fitline.FitlineError, match="input"):
        fitline.fit("y ~ x", path).save(path)
    assert path.read_text() == "x,y\n1,2\n2,3\n"
