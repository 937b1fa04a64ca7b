"""Gradient descent, plain and stochastic."""

import numpy as np
from harness import Case, correlated
from scipy import sparse
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitline


def descent():
    X, y = correlated(500_000, 50)
    direct, theirs = (
        fitline.fit_arrays(X, y),
        make_pipeline(StandardScaler(), linear_model.SGDRegressor(random_state=0)),
    )

    def ours():
        return fitline.fit_arrays(X, y, solver=fitline.GradientDescent()).estimates

    def note():
        excess = np.mean((theirs.predict(X) - y) ** 2) / 2 / direct.cost() - 1
        return (
            f"fitline is within {np.abs(ours() / direct.estimates - 1).max():.0e}, "
            f"and the peer {excess:.1%} above the least cost"
        )

    yield Case(
        "gradient descent, 500k × 50", ours, {"StandardScaler + SGDRegressor": lambda: theirs.fit(X, y)}, None, note
    )
    rng = np.random.default_rng(0)
    wide = sparse.random_array((10**6, 10**5), density=2e-4, rng=rng, format="csr", data_sampler=rng.standard_normal)
    wide.indices, wide.indptr = wide.indices.astype("i4"), wide.indptr.astype("i4")
    target = wide @ rng.normal(size=10**5) + rng.normal(size=10**6)
    peer = linear_model.SGDRegressor(random_state=0, max_iter=20)  # left to stop by itself it takes a minute
    cost = np.mean((peer.fit(wide, target).predict(wide) - target) ** 2) / 2

    def stochastic(steps=None):
        return fitline.fit_arrays(wide, target, solver=fitline.StochasticGradientDescent(steps=steps))

    trace, peers = stochastic().trace, {"SGDRegressor, 20 epochs": lambda: peer.fit(wide, target)}
    epochs = int(np.argmax(trace["cost"] <= cost))
    yield Case(
        "stochastic descent, 1M × 100k, to the peer's cost",
        lambda: stochastic(epochs),
        peers,
        None,
        lambda: f"epochs needed: {epochs}",
    )
    yield Case(
        "stochastic descent, 1M × 100k, to convergence",
        stochastic,
        peers,
        None,
        lambda: f"cost {trace['cost'][-1]:.3f} against {cost:.3f}",
    )
