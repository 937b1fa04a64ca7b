"""Every result has the same bits whatever the threads. They are set here, so the machine's cores do not matter."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  (so that the limits reach its BLAS too)
from threadpoolctl import threadpool_limits

import fitline
from fitline import threads
from fitline.sklearn import LinearRegression


@pytest.fixture
def same_bits(monkeypatch):
    monkeypatch.setattr(threads, "_CORES", 3)

    def check(compute):
        found = []
        for limit in (1, 2, 3):
            with threadpool_limits(limit):
                found.append({name: np.asarray(values, float).tobytes() for name, values in compute().items()})
        assert [name for name in found[0] if len({each[name] for each in found}) > 1] == []

    return check


def results_of(model, data, *y):
    return {
        "estimates": model.estimates,
        "errors": model.std_errors,
        "covariance": model.covariance,
        "statistics": [model.r_squared, model.f_statistic, model.cost()],
        "predictions": model.predict(data),
        "intervals": model.intervals(data)["high"],
        "residuals": model.residuals(data, *y),
        "leverage": model.influence(data, *y)["leverage"],
    }


def arrays(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] + rng.normal(size=rows)


def frame_of(rows, columns):
    X, y = arrays(rows, columns)
    return pd.DataFrame(X).add_prefix("x").assign(y=y, g=np.arange(rows) % 7)


@pytest.mark.parametrize("shape", [(30_001, 1), (9001, 43), (1201, 151), (901, 403), (110_003, 21)])
@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_arrays(same_bits, shape, se):
    X, y = arrays(*shape)
    same_bits(lambda: results_of(fitline.fit_arrays(X, y, se=se), X, y))


@pytest.mark.parametrize("se", [fitline.Cluster(np.arange(2001) % 500), fitline.NeweyWest(3)])
def test_dependent_errors(same_bits, se):
    X, y = arrays(2001, 131)
    same_bits(lambda: {"covariance": fitline.fit_arrays(X, y, se=se).covariance})


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": fitline.Ridge()},
        {"penalty": fitline.Lasso(0.01)},
        {"solver": fitline.GradientDescent()},
        {"solver": fitline.StochasticGradientDescent()},
    ],
)
def test_other_estimators(same_bits, options):
    X, y = arrays(3001, 151)
    same_bits(lambda: {"estimates": fitline.fit_arrays(X, y, **options).estimates})


def test_tests_and_selection(same_bits):
    frame = frame_of(1501, 141)

    def compute():
        model = fitline.fit("y ~ .", frame)
        return {
            "anova": model.anova()["p"],
            "vif": model.vif()["gvif"],
            "test": model.test("x1 = x2").p,
            "update": model.update(frame).estimates,
            "folds": fitline.cross_validate("y ~ .", frame, 3).folds["rmse"],
            "loo": fitline.cross_validate("y ~ .", frame, "loo").rmse,
            "groups": fitline.fit_groups("y ~ .", frame, "g")["std_error"],
        }

    same_bits(compute)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_files(same_bits, tmp_path, name):
    frame = frame_of(220_001, 2)
    fitline.Table({column: frame[column].to_numpy() for column in frame}).write(tmp_path / name)
    same_bits(lambda: results_of(fitline.fit("y ~ x0 + x1 + C(g)", tmp_path / name, se="hc1"), tmp_path / name))


@pytest.mark.parametrize("shape", [(9001, 251), (201, 401)])
def test_scikit_learn(same_bits, shape):
    X, y = arrays(*shape)

    def compute():
        model = LinearRegression().fit(X, y)
        return {"slopes": model.coef_, "predictions": model.predict(X), "singular": model.singular_}

    same_bits(compute)
