"""Charts, and the files they are saved as."""

import pytest
from helpers import HOUSES, panel

import fitline
from fitline import GradientDescent


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<svg"), ("pdf", b"%PDF"), ("html", b"<!doctype")]
)
def test_pictures(tmp_path, suffix, start):
    model = fitline.fit("price ~ area", HOUSES, solver=GradientDescent())
    fitline.save_chart(model.plot(HOUSES), tmp_path / f"fit.{suffix}")
    assert (tmp_path / f"fit.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize("formula", ["y ~ log(z)", "y ~ x + g"])
def test_many_rows_are_binned(formula):
    frame = panel(50_000)
    chart = fitline.fit(formula, frame).plot(frame)
    cells = max(chart.to_dict()["datasets"].values(), key=len)
    assert len(cells) < 3300
    assert sum(cell["rows"] for cell in cells) == 50_000
