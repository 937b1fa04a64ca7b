"""A model is immutable, and its tables convert faithfully."""

import pyarrow as pa
import pytest

import fitline

MARKUP = "</script><img src=x onerror=window.hit=1>{{7*7}}"


def test_models_and_tables(frame):
    model = fitline.fit(f"y ~ `{MARKUP}`", frame.assign(**{MARKUP: frame.x}))
    table = model.coefficients()
    assert "<img" not in model._repr_html_() + table._repr_html_()
    assert "&lt;img" in model._repr_html_()
    assert (
        pa.table(table).to_pylist()
        == table.to_polars().to_dicts()
        == table.to_pandas().to_dict("records")
        == model.to_dict()["coefficients"]
    )
    with pytest.raises(AttributeError):
        model.n = 3
    with pytest.raises(ValueError, match="read-only"):
        model.estimates[0] = 3
