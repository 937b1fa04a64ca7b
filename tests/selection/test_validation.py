"""Cross-validation, against real refits."""

import numpy as np
import pytest
from helpers import close, panel, refitted

import fitline
from fitline import Lasso, Ridge


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ poly(z, 3)*h", {"weights": "w"}),
        ("y ~ x + rare", {}),
        ("y ~ 0 + center(z)", {}),
        ("y ~ center(z):x", {}),
        ("y ~ x + near + I(x - near)", {}),
        ("y ~ x + z + g", {"penalty": Lasso(0.1)}),
        ("y ~ x + rare", {"penalty": Ridge(0.5)}),
        ("y ~ x", {"frequencies": "f"}),
    ],
)
@pytest.mark.parametrize("folds", ["f", "loo"])
def test_equal_to_refits(formula, options, folds):
    frame = panel(60).assign(
        near=lambda frame: frame.x + 1e-7 * frame.z, rare=lambda frame: frame.h.where(frame.index != 9, "a")
    )
    frame.loc[3, "y"] = np.nan
    errors = refitted(formula, frame, frame.f.to_numpy() if folds == "f" else np.arange(60), **options)
    scored = ~np.isnan(errors)
    weights = (frame.w if "weights" in options else frame.f if "frequencies" in options else np.ones(60))[scored]
    found = fitline.cross_validate(formula, frame, folds, **options)
    squared = np.average(errors[scored] ** 2, weights=weights)
    close(found.rmse**2, squared)
    close(found.r_squared, 1 - squared / np.cov(frame.y[scored], aweights=weights, bias=True))
    assert found.unscored == ("rare" in formula)
    assert ("could not be scored" in str(found)) == ("rare" in formula)


def test_a_penalised_fit_that_is_nearly_exact(frame):
    frame = frame.assign(y=1e3 * frame.x + 1e-4 * frame.z)
    options = {"penalty": Ridge(1e-12)}
    errors = refitted("y ~ x", frame, frame.f.to_numpy(), **options)
    close(fitline.cross_validate("y ~ x", frame, "f", **options).rmse ** 2, np.mean(errors**2), 1e-7)
