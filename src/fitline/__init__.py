"""Linear regression that is right to the last digits, fast, and able to show its working."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ConvergenceError, DataError, FitlineError, FormulaError, ModelFileError, OptionError

if TYPE_CHECKING:
    from .api.fitting import explain, fit, fit_arrays, fit_responses, load
    from .api.selection import compare, cross_validate
    from .api.subsets import fit_groups, fit_rolling
    from .api.tables import tabulate
    from .estimators.descent import GradientDescent
    from .estimators.huber import Huber
    from .estimators.mm import MM
    from .estimators.penalised import ElasticNet, Lasso, Ridge
    from .estimators.quantile import Quantile
    from .estimators.stochastic import StochasticGradientDescent
    from .inference.covariance import Cluster, NeweyWest
    from .model import Model
    from .report.pages import save_chart
    from .rows.forward import Forward
    from .sources import File, OnCluster
    from .table import Table

__version__ = "0.1.0"
__all__ = [
    "MM", "Cluster", "ConvergenceError", "DataError", "ElasticNet", "File", "FitlineError", "FormulaError", "Forward",
    "GradientDescent", "Huber", "Lasso", "Model", "ModelFileError", "NeweyWest", "OnCluster", "OptionError", "Quantile",
    "Ridge", "StochasticGradientDescent", "Table", "compare", "cross_validate", "explain", "fit", "fit_arrays",
    "fit_groups", "fit_responses", "fit_rolling", "load", "save_chart", "tabulate",
]  # fmt: skip

# Each name is imported on first use, so that `fitline --help` does not wait for NumPy.
_HOMES = {
    "api.fitting": "explain fit fit_arrays fit_responses load",
    "api.selection": "compare cross_validate",
    "api.subsets": "fit_groups fit_rolling",
    "api.tables": "tabulate",
    "inference.covariance": "Cluster NeweyWest",
    "model": "Model",
    "report.pages": "save_chart",
    "estimators.descent": "GradientDescent",
    "estimators.huber": "Huber",
    "estimators.mm": "MM",
    "estimators.quantile": "Quantile",
    "estimators.penalised": "ElasticNet Lasso Ridge",
    "estimators.stochastic": "StochasticGradientDescent",
    "rows.forward": "Forward",
    "sources": "File OnCluster",
    "table": "Table",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f".{home}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
