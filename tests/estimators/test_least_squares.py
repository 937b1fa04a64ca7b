"""Least squares with many levels."""

import numpy as np
import pytest
from helpers import close, close_with_gaps, panel
from scipy import sparse
from scipy.sparse.linalg import splu

import fitline


@pytest.mark.parametrize("formula", ["y ~ C(many) + x", "y ~ 0 + C(many) + C(many):x"])
def test_many_levels(formula):
    frame = panel(30_000).assign(many=lambda frame: frame.index % 700)
    dummies = sparse.csr_array((np.ones(30_000), (frame.index, frame.many)))
    x = frame.x.to_numpy()[:, None]
    X = sparse.hstack([dummies, dummies * x] if ":" in formula else [np.ones_like(x), dummies[:, 1:], x]).tocsr()
    inverse = splu((X.T @ X).tocsc()).solve(np.eye(X.shape[1]))
    residuals = frame.y.to_numpy() - X @ (inverse @ (X.T @ frame.y))
    model = fitline.fit(formula, frame, se="hc0")
    close(model.residuals(frame), residuals, atol=1e-9)
    close(model.std_errors, np.sqrt(np.diag(inverse @ (X.T @ (X * residuals[:, None] ** 2)) @ inverse)))
    assert len(str(model).split("\n")) < 25
    assert len(model.coefficients()) == X.shape[1]


def test_a_column_constant_within_many_levels_is_aliased():
    frame = panel(20_000).assign(many=lambda frame: frame.index % 150)
    frame["size"] = np.sqrt(frame.many + 1)
    model = fitline.fit("y ~ x + C(many) + size", frame, se="hc2")
    close_with_gaps(model.std_errors, [*fitline.fit("y ~ x + C(many)", frame, se="hc2").std_errors, None])
