"""More columns than rows, and sparse columns. cv.glmnet needs R on the PATH."""

import pickle
from functools import partial

import numpy as np
import scipy.sparse
from harness import Case, count
from peers import HAS_R, R
from scipy.sparse.linalg import lsmr
from sklearn import linear_model
from threadpoolctl import ThreadpoolController

import fitline
import fitline.sklearn


def few_that_matter(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X / X.std(axis=0), X[:, :20] @ rng.normal(size=20) + rng.normal(size=rows)


def wide():
    for rows, columns in ((200, 5000), (2000, 1500)):
        X, y = few_that_matter(rows, columns)
        peers = {"LassoCV with 10 folds": lambda X=X, y=y: linear_model.LassoCV(cv=10).fit(X, y).coef_}
        peers["LassoCV with 5 folds"] = lambda X=X, y=y: linear_model.LassoCV().fit(X, y).coef_
        if in_r := HAS_R and R("library(glmnet)", X=X, y=y):
            peers["cv.glmnet"] = partial(in_r, "coef(cv.glmnet(X, y), s = 'lambda.min')[-1]")
        yield Case(
            f"lasso with alpha chosen, {count(rows)} × {columns:,}",
            lambda X=X, y=y: fitline.fit_arrays(X, y, penalty=fitline.Lasso()).estimates[1:],
            peers,
            0.1,  # each deals its own folds
        )
        if in_r:
            in_r.close()
    X, y = few_that_matter(150, 3000)
    for name, options in {"Ridge": {"alpha": 1}, "Lasso": {"alpha": 0.1}, "RidgeCV": {}, "LassoCV": {}}.items():
        ours, theirs = (getattr(module, name)(**options) for module in (fitline.sklearn, linear_model))
        yield Case(
            f"fitline.sklearn.{name}, 150 × 3,000",
            lambda ours=ours: ours.fit(X, y).coef_,
            {
                "scikit-learn": lambda theirs=theirs: theirs.fit(X, y).coef_,
                "on one thread": ThreadpoolController().wrap(limits=1)(lambda theirs=theirs: theirs.fit(X, y).coef_),
            },
            0.05,  # scikit-learn's lasso stops early
            lambda ours=ours: f"it pickles to {len(pickle.dumps(ours)) / 1e3:,.0f} kB",
        )


def sparse():
    rng, rows, columns = np.random.default_rng(0), 400_000, 30_000
    X = scipy.sparse.random_array((rows, columns), density=10 / columns, rng=rng, format="csr")
    X.indices, X.indptr = X.indices.astype("i4"), X.indptr.astype("i4")
    y = 1 + X @ rng.normal(size=columns) + rng.normal(size=rows)

    def scaled_lsmr():
        design = scipy.sparse.hstack([np.ones((rows, 1)), X], format="csr")
        norms = np.sqrt(np.bincount(design.indices, design.data**2))
        design.data /= norms[design.indices]
        return lsmr(design, y, atol=1e-12, btol=1e-12)[0] / norms

    size = "400k × 30,000, 10 values a row"
    yield Case(f"least squares, {size}", lambda: fitline.fit_arrays(X, y).estimates, {"lsmr": scaled_lsmr}, 1e-7)
    for name, options in {"Ridge": {"alpha": 1, "tol": 1e-10}, "Lasso": {"alpha": 2e-5, "tol": 1e-10}}.items():
        ours, theirs = (getattr(module, name)(**options) for module in (fitline.sklearn, linear_model))
        peers = {"scikit-learn": lambda theirs=theirs: theirs.fit(X, y).coef_}
        yield Case(f"fitline.sklearn.{name}, {size}", lambda ours=ours: ours.fit(X, y).coef_, peers, 1e-4)
