"""The ways of fitting, one a file. Each is a frozen value that holds its settings: see `protocol.py`."""

from importlib import import_module

from .protocol import Estimator

# Each estimator's class, and the file that it is in. A saved model names its estimator by that class.
REGISTRY = {
    "LeastSquares": "least_squares",
    "SparseLeastSquares": "sparse",
    "GradientDescent": "descent",
    "StochasticGradientDescent": "stochastic",
    "AbsorbedLeastSquares": "absorbed",
    "TwoStageLeastSquares": "instrumented",
    "Quantile": "quantile",
    "Huber": "huber",
    "MM": "mm",
    "Ridge": "penalised",
    "Lasso": "penalised",
    "ElasticNet": "penalised",
    "PositiveElasticNet": "penalised",
}


def registered(name: str) -> type[Estimator] | None:
    if name not in REGISTRY:
        return None
    return getattr(import_module(f".{REGISTRY[name]}", __name__), name)
