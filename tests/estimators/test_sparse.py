"""Least squares on more sparse columns than the direct solver takes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import lsmr

import fitline
import fitline.sklearn
from fitline.solvers import normal_cg

ROWS, COLUMNS = 60_000, 10_050


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    X = sparse.random_array((ROWS, COLUMNS), density=4 / COLUMNS, rng=generator, format="csr")
    return X, 5 + X @ generator.standard_normal(COLUMNS) + generator.standard_normal(ROWS)


def by_lsmr(X, y, weights=None):
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    matrix = sparse.hstack([np.ones((len(y), 1)), X], "csr").multiply(roots[:, None]).tocsr()
    return lsmr(matrix, y * roots, atol=1e-15, btol=1e-15, maxiter=5000)[0]


def estimates(model):
    return np.array(list(model.coef.values()))


def test_it_works_by_default_and_says_what_it_lacks(data, tmp_path):
    X, y = data
    weights = 1 + np.arange(ROWS) % 5
    fitline.fit_arrays(X, y, weights=weights).save(tmp_path / "model.json")
    model, expected = fitline.load(tmp_path / "model.json"), by_lsmr(X, y, weights)
    np.testing.assert_allclose(estimates(model), expected, atol=1e-9, rtol=0)
    np.testing.assert_allclose(model.predict(X), expected[0] + X @ expected[1:], atol=1e-9, rtol=0)
    assert model.converged and model.sigma is None
    assert "Converged in" in str(model) and "too wide for its covariance" in " ".join(model.notes)
    with pytest.raises(fitline.OptionError, match="no robust errors"):
        fitline.fit_arrays(X, y, se="hc1")
    with pytest.raises(fitline.OptionError, match="cannot be updated"):
        model.update(X, y)


def test_offsets_and_units_change_nothing_else(data):
    X, y = data
    column, units = np.arange(ROWS) % 17 - 8.0, 10.0 ** (np.arange(COLUMNS) % 21 - 10)
    expected = by_lsmr(sparse.hstack([column[:, None], X]), y + column)
    model = fitline.fit_arrays(sparse.hstack([column[:, None] + 1e11, X.multiply(units)]), y + column)
    np.testing.assert_allclose(estimates(model)[1:] * [1, *units], expected[1:], atol=1e-9, rtol=0)
    assert "do not determine" not in " ".join(model.notes)


def test_empty_and_dependent_columns_are_named(data):
    X, y = data
    more = sparse.hstack([X, 2 * X[:, [3]], sparse.csr_array((ROWS, 1)), np.full((ROWS, 1), 0.1)], "csr")
    model, expected = fitline.fit_arrays(more, y), by_lsmr(X, y)
    np.testing.assert_allclose(model.predict(more), expected[0] + X @ expected[1:], atol=1e-9, rtol=0)
    assert [model.coef[f"x{column}"] for column in (3, 10_050, 10_051, 10_052)] == pytest.approx(
        [expected[4] / 2, expected[4] / 4, 0, 0]
    )
    assert "do not determine 2 slopes" in model.notes[0] and "x3 and x10050" in model.notes[0]
    assert any("2 empty or constant columns" in note and "x10051 and x10052" in note for note in model.notes)


@pytest.mark.parametrize("apart", [1e-3, 1e-5, 1e-7, 1e-10])
def test_nearly_dependent_columns_are_right_or_named(data, apart):
    X, y = data
    other = X[:, [3]].multiply(np.cos(np.arange(ROWS))[:, None])
    model = fitline.fit_arrays(sparse.hstack([X, X[:, [3]] + apart * other]), y)
    is_right = model.coef["x10050"] == pytest.approx(by_lsmr(sparse.hstack([X, other]), y)[-1] / apart, rel=1e-6)
    assert is_right or "x3 and x10050" in model.notes[0]


def test_it_raises_if_it_does_not_converge(data, monkeypatch):
    monkeypatch.setattr(normal_cg, "MOST_ITERATIONS", 3)
    with pytest.raises(fitline.ConvergenceError, match="after 3 iterations"):
        fitline.fit_arrays(*data)


def test_too_few_rows_are_refused(data):
    with pytest.raises(fitline.DataError, match="more columns"):
        fitline.fit_arrays(data[0][:2000], data[1][:2000])


def test_a_row_with_a_gap_is_dropped(data):
    X, y = data[0].copy(), data[1]
    X.data[0] = np.nan
    kept = np.isfinite(X.sum(axis=1))
    np.testing.assert_allclose(estimates(fitline.fit_arrays(X, y)), by_lsmr(X[kept], y[kept]), atol=1e-9, rtol=0)


@pytest.mark.parametrize(("name", "options"), [("LinearRegression", {}), ("Ridge", {}), ("Lasso", {"alpha": 5e-5})])
def test_scikit_learns_classes(data, name, options):
    from sklearn import linear_model

    found = getattr(fitline.sklearn, name)(**options).fit(*data)
    expected = getattr(linear_model, name)(**options, tol=1e-13).fit(*data)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-7, rtol=0)
    assert found.intercept_ == pytest.approx(expected.intercept_, abs=1e-7)
