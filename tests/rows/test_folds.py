"""Rows are dealt into folds by their place and a seed."""

import numpy as np
from helpers import close, panel

import fitline


def test_a_seed_gives_the_same_even_folds_from_any_source(tmp_path):
    frame = panel(150_003)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    first = fitline.cross_validate("y ~ x + g", frame, 7, seed=3)
    second = fitline.cross_validate("y ~ x + g", tmp_path / "rows.csv", 7, seed=3)
    other = fitline.cross_validate("y ~ x + g", frame, 7, seed=4)
    close(first.folds["rmse"], second.folds["rmse"])
    assert np.ptp(first.folds["n"]) <= 1
    assert not np.allclose(first.folds["rmse"], other.folds["rmse"])
