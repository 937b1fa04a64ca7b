"""Quantile, Huber and MM fits with their errors, on heavy tails. The fastest peers need R on the PATH."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from harness import Case, count
from peers import HAS_R, R
from sklearn.linear_model import HuberRegressor

import fitline


def ours(X, y, loss):
    model = fitline.fit_arrays(X, y, loss=loss)
    return model.estimates + 0 * model.std_errors


def losses():
    for rows, width in ((1000, 10), (10**6, 10), (100_000, 100)):
        rng = np.random.default_rng(rows)
        X, size = rng.normal(1, 1, (rows, width)), f"{count(rows)} × {width}"
        y, constant = X @ rng.normal(size=width) + rng.standard_t(2, rows), sm.add_constant(X)
        in_r = R("library(quantreg); library(MASS); library(robustbase)", X=X, y=y) if HAS_R else None

        def r_peers(in_r=in_r, **calls):
            return {name: partial(in_r, f"coef(summary({call}))[, 1]") for name, call in calls.items()} if in_r else {}

        for q in (0.5, 0.95):
            methods = ["br", "fn"] if rows <= 1000 else ["pfn"]
            peers = r_peers(
                **{f"quantreg {each}": f"rq(y ~ X, {q}, method = '{each}'), se = 'ker'" for each in methods}
            )
            if rows <= 1000:
                peers["statsmodels"] = lambda q=q, y=y, X=constant: sm.QuantReg(y, X).fit(q).params
            yield Case(f"quantile {q}, {size}", partial(ours, X, y, fitline.Quantile(q)), peers, 1e-3)

        def scikit_learn(X=X, y=y):
            model = HuberRegressor().fit(X, y)
            return np.append(model.intercept_, model.coef_)

        peers = r_peers(rlm="rlm(y ~ X)") | {"scikit-learn, with no errors": scikit_learn}
        if rows <= 1000:
            peers["statsmodels"] = lambda y=y, X=constant: sm.RLM(y, X).fit().params
        # scikit-learn's scale is another one, so its estimates differ a little.
        yield Case(f"Huber, {size}", partial(ours, X, y, fitline.Huber()), peers, 0.03)
        yield Case(f"MM, {size}", partial(ours, X, y, fitline.MM()), r_peers(lmrob="lmrob(y ~ X)"), 1e-3)
        if in_r:
            in_r.close()
