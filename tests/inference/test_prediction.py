"""Predictions and their intervals."""

import numpy as np
import pytest
from helpers import close

import fitline


@pytest.mark.parametrize(
    ("function", "undo"), [("log", np.exp), ("log10", lambda value: 10**value), ("log1p", np.expm1)]
)
def test_back_transform(frame, function, undo):
    model = fitline.fit(f"{function}(z) ~ x", frame)
    base = np.log(10) if function == "log10" else 1
    logged = model.intervals(frame)
    plain = model.intervals(frame, back_transform=True)
    close(plain["low"], undo(logged["low"]))
    close(plain["prediction"], undo(logged["prediction"] + base * model.sigma**2 / 2))
    with pytest.raises(fitline.OptionError, match="logarithm"):
        fitline.fit("z ~ x", frame).predict(frame, back_transform=True)


def test_a_prediction_interval_needs_the_new_weights(frame):
    model = fitline.fit("y ~ x", frame, weights="w")
    assert len(model.intervals({"x": 1}, "confidence")) == 1
    with pytest.raises(fitline.DataError, match='"w"'):
        model.intervals({"x": 1})
