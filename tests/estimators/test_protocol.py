"""A new estimator needs only `fit`, and inherits nothing from least squares. The one here is docs/architecture.md's."""

import re
import sys
import types

import numpy as np
import pytest
from helpers import ROOT, close, refitted

import fitline
from fitline import estimators
from fitline.formula import transforms
from fitline.formula.transforms import TRANSFORMS


def example(containing):
    """The block of code in the architecture's page that holds the text."""
    blocks = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


@pytest.fixture
def shrunk(monkeypatch):
    """The example's estimator, in a file of its own that is not yet registered."""
    module = types.ModuleType("fitline.estimators.shrunk")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(example("class Shrunk"), vars(module))
    return module.Shrunk(0.5)


def test_it_predicts_and_has_no_inference(shrunk, frame):
    model = fitline.fit("y ~ x + g", frame, solver=shrunk)
    close(model.predict(frame), fitline.fit("y ~ x + g", frame).predict(frame) / 2)
    close(model.cost(), np.mean(model.residuals(frame) ** 2) / 2)
    assert [model.std_errors, model.covariance, model.aic, model.f_p, model.sigma, model.r_squared] == [None] * 6
    assert np.isnan(model.coefficients()["p"]).all()
    assert "There are no p-values" in str(model)
    assert model.plot(frame).to_dict()


@pytest.mark.parametrize(
    "call",
    [
        lambda model, frame: model.update(frame),
        lambda model, frame: model.anova(),
        lambda model, frame: model.vif(),
        lambda model, frame: model.test("x = 0"),
        lambda model, frame: model.intervals(frame, "confidence"),
        lambda model, frame: model.predict(frame, back_transform=True),
        lambda model, frame: model.influence(frame),
        lambda model, frame: model.check(frame),
    ],
)
def test_what_it_has_not_claimed_is_refused(shrunk, frame, call):
    model = fitline.fit("log(z) ~ x + w", frame, solver=shrunk)
    with pytest.raises(fitline.FitlineError, match="Shrunk"):
        call(model, frame)


def test_robust_errors_are_refused(shrunk, frame):
    with pytest.raises(fitline.OptionError, match="Shrunk"):
        fitline.fit("y ~ x", frame, solver=shrunk, se="hc1")


def test_subsets_and_folds_are_really_refitted(shrunk, frame):
    frame = frame[:60]
    groups = fitline.fit_groups("y ~ x", frame, "h", solver=shrunk)
    close(groups["estimate"], fitline.fit_groups("y ~ x", frame, "h")["estimate"] / 2)
    assert np.isnan(groups["p"]).all()
    windows = fitline.fit_rolling("y ~ x", frame, 20, solver=shrunk)
    close(windows["x"][19:], fitline.fit_rolling("y ~ x", frame, 20)["x"][19:] / 2)
    both = fitline.fit_responses("y + z ~ x", frame, solver=shrunk)
    close(both["z"].estimates, fitline.fit("z ~ x", frame).estimates / 2)
    for folds, labels in (("h", frame.h), ("loo", frame.index)):
        errors = refitted("y ~ x", frame, labels, solver=shrunk)
        close(fitline.cross_validate("y ~ x", frame, folds, solver=shrunk).rmse, np.sqrt(np.mean(errors**2)))
    table = fitline.compare(["y ~ x", "y ~ x + z"], frame, solver=shrunk)
    assert np.isnan([table["p"], table["aic"]]).all()


def test_one_line_lets_it_be_saved(shrunk, frame, tmp_path, monkeypatch):
    model = fitline.fit("y ~ x + g", frame, solver=shrunk)
    with pytest.raises(fitline.ModelFileError, match="not a registered"):
        model.save(tmp_path / "model.json")
    with monkeypatch.context() as patch:
        patch.setitem(estimators.REGISTRY, "Shrunk", "shrunk")
        model.save(tmp_path / "model.json")
        loaded = fitline.load(tmp_path / "model.json")
    assert str(loaded) == str(model)
    assert loaded.std_errors is None
    close(loaded.predict(frame), model.predict(frame), 0)
    with pytest.raises(fitline.ModelFileError, match="Shrunk"):
        fitline.load(tmp_path / "model.json")


def test_one_entry_adds_a_function_to_formulas(frame, tmp_path, monkeypatch):
    monkeypatch.setitem(TRANSFORMS, "tanh", eval(example('"tanh":'), vars(transforms))["tanh"])
    fitline.fit("y ~ tanh(x)", frame, where="tanh(x) < 0.9").save(tmp_path / "model.json")
    by_hand = frame.assign(t=np.tanh(frame.x))
    expected = fitline.fit("y ~ t", by_hand[by_hand.t < 0.9])
    close(fitline.load(tmp_path / "model.json").predict(frame), expected.predict(by_hand))
