"""The contents of a model saved in each released format, as those of the next format."""

from collections.abc import Callable

from .contents import Contents


def _from_version_1(old: Contents) -> Contents:
    """Version 1 had no estimator of its own: it was least squares, unless `descent` or `penalised` said otherwise."""
    new = {key: old[key] for key in ("formula", "design", "reading", "required", "notes", "moments")}
    weights, robust, descent, penalised = old["weights"], old["robust"], old["descent"], old["penalised"]
    new |= {
        "weights": None,
        "where": None,
        "timeline": {"unit": [], "time": None, "lags": {}},
        "tally": old["tally"] | {"filtered": 0, "undecided": 0, "unmatched": [], "singletons": 0, "filled": {}},
        "estimator": {"name": "LeastSquares", "settings": {}},
        "solution": old["solution"] | {"error": old["error"], "factor": None, "variances": None, "dependencies": None},
        "converged": True,
        "trace": None,
        "path": None,
        "details": {},
        "effects": None,
        "sandwich": None,
    }
    if "columns" in old["design"]:
        new["design"] = old["design"] | {"names": None, "types": None}
    else:
        new["design"] = old["design"] | {"has_pi": True, "level_weights": {}, "indicated": None}
    if weights:
        new["weights"] = {"expression": {"column": weights["column"]}, "frequencies": weights["frequencies"]}
    if robust:
        new["sandwich"] = {key: robust[key] for key in ("label", "meat", "df")} | {
            "kind": {"HC": "heteroskedastic", "cl": "clustered", "Ne": "serial"}[robust["label"][:2]],
            "undefined": robust["blind"],
            "joint_meat": None,
        }
    if descent:
        stochastic = descent["method"] == "stochastic gradient descent"
        new |= {
            # Its settings were not saved, and nothing reads them once the fit is made.
            "estimator": {"name": "StochasticGradientDescent" if stochastic else "GradientDescent", "settings": {}},
            "converged": descent["converged"],
            "trace": {"unit": "epoch" if stochastic else "step", "rows": descent["trace"]},
            "details": {"learning_rate": descent["learning_rate"], "note": descent["note"]},
        }
    if penalised:
        settings = {
            "alpha": None if penalised["path"] else penalised["alpha"],
            "l1_ratio": penalised["l1_ratio"],
            "standardize": penalised["standardize"],
        }
        new |= {
            "estimator": {
                "name": "PositiveElasticNet" if penalised["positive"] else "ElasticNet",
                "settings": settings,
            },
            "path": penalised["path"],
            "details": {"alpha": penalised["alpha"], "gap": penalised["gap"]},
        }
    return new


# By the version that each takes.
MIGRATIONS: dict[int, Callable[[Contents], Contents]] = {1: _from_version_1}
