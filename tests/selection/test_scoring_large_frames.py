"""Scores of frames that are large enough to be shared out, against the same sums written out in NumPy."""

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import fitline


@pytest.mark.parametrize("share", [0.01, 0.3])  # few gaps are picked out, and many are scanned for
def test_a_wide_frame_with_gaps(share):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(40_000, 60)), rng.integers(1, 4, 40_000)
    y, lacks = X.sum(axis=1) + rng.normal(size=len(X)), rng.random(len(X)) < share
    X[lacks, 7] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, counts=counts)
    model = fitline.fit("y ~ " + " + ".join(frame.columns[:60]), frame, frequencies="counts")

    score, errors = model.score(frame), (y - X @ model.estimates[1:] - model.estimates[0])[~lacks]
    assert score.mae == pytest.approx(np.average(np.abs(errors), weights=counts[~lacks]), rel=1e-12)
    assert score.rmse**2 == pytest.approx(np.average(errors**2, weights=counts[~lacks]), rel=1e-12)
    assert (score.n, score.unscored) == (counts[~lacks].sum(), counts[lacks].sum())
    assert f"missing values: {counts[lacks].sum():,} in x7." in score.notes[0]
    with threadpool_limits(1):
        assert model.score(frame) == score
