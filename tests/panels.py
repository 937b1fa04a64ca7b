"""Made-up panels, and their fits with a dummy for every level, in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
from exact import cross_products, root, sweep

KINDS = ["random", "thin", "ring", "islands"]


def workers(kind="random", people=14, years=4, firms=5, seed=0):
    """Workers at firms. Few move in a thin panel, and only to the next firm. Nobody leaves an island of two firms."""
    rng = np.random.default_rng(seed)
    worker, year = np.repeat(np.arange(people), years), np.tile(np.arange(years), people)
    rows = len(worker)
    firm = {
        "random": rng.integers(0, firms, rows),
        "thin": (worker * firms // people + (rng.random(people) < 0.4)[worker] * (year >= years // 2)) % firms,
        "ring": np.arange(rows) % firms,
        "islands": worker % (firms // 2) * 2 + rng.integers(0, 2, rows),
    }[kind]
    effects = rng.normal(size=people)[worker] + rng.normal(size=firms)[firm] + 0.3 * year
    frame = pd.DataFrame({"worker": worker, "firm": firm, "year": 2000 + year, "w": rng.uniform(0.5, 3, rows)})
    for name in ("x", "z", "q", "r"):
        frame[name] = rng.normal(size=rows) + effects / 2
    noise = rng.normal(size=rows)
    frame["d"] = frame.q + 0.7 * frame.r + 0.3 * frame.x + noise + rng.normal(size=rows)
    frame["y"] = 2 * frame.x - frame.z + 0.5 * frame.d + effects + noise
    return frame


def without_singletons(frame, factors):
    while True:
        alone = np.any([frame.groupby(factor.split(":")).y.transform("size") == 1 for factor in factors], axis=0)
        if not alone.any():
            return frame
        frame = frame[~alone]


def dummies(frame, factors):
    codes = [frame.groupby(factor.split(":")).ngroup().to_numpy() for factor in factors]
    return [(each == level).astype(int) for each in codes for level in range(each.max() + 1)]


def swept_out(matrix, positions):
    """Sweep each that is no combination of those before it, and count them."""
    rank = 0
    for position in positions:
        if matrix[position][position]:
            sweep(matrix, position)
            rank += 1
    return rank


def within_products(frame, factors, names, weights=None):
    """The products of the named columns once the dummies are taken out, and the dummies' rank."""
    columns = dummies(frame, factors) if factors else [[1] * len(frame)]
    matrix = cross_products([*columns, *(frame[name].to_numpy() for name in names)], weights and frame[weights].values)
    rank = swept_out(matrix, range(len(columns)))
    return [row[len(columns) :] for row in matrix[len(columns) :]], rank


def exact_absorbed(frame, factors, predictors, weights=None):
    """The estimates, their errors, and the residual degrees of freedom."""
    matrix, rank = within_products(frame, factors, [*predictors, "y"], weights)
    df = len(frame) - rank - swept_out(matrix, range(len(predictors)))
    return (*_estimates_and_errors(matrix, matrix[-1][-1] / df), df)


def exact_instrumented(frame, factors, regressors, instruments, weights=None):
    """The slopes and their errors. `instruments` has the exogenous regressors too."""
    whole, rank = within_products(frame, factors, [*instruments, *regressors, "y"], weights)
    own = np.array(whole, object)[len(instruments) :, len(instruments) :]
    swept_out(whole, range(len(instruments)))
    projected = (own - np.array(whole, object)[len(instruments) :, len(instruments) :]).tolist()
    df = len(frame) - rank - swept_out(projected, range(len(regressors)))
    residual = np.array([-row[-1] for row in projected[:-1]] + [Fraction(1)], object)
    return _estimates_and_errors(projected, residual @ own @ residual / df)


def _estimates_and_errors(swept, variance):
    estimates = [float(row[-1]) for row in swept[:-1]]
    return np.array(estimates), np.array([root(-swept[at][at] * variance) for at in range(len(estimates))])


def with_dummies(formula):
    """The same model with each absorbed factor as a category."""
    terms, factors, *rest = formula.split(" | ")
    categories = (":".join(f"C({name})" for name in factor.split(":")) for factor in factors.split(" + "))
    return " | ".join([" + ".join([terms, *categories]), *rest])
