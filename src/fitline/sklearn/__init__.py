"""scikit-learn's linear models, fitted by fitline. Each is a subclass of the class whose name it has.

Parameters that only steer scikit-learn's own solvers, such as `tol` and `max_iter`, are checked and have no effect.
docs/switching.md lists what differs.
"""

from .elastic_net import ElasticNet, Lasso
from .elastic_net_cv import ElasticNetCV, LassoCV
from .least_squares import GradientDescentRegressor, LinearRegression
from .paths import enet_path, lasso_path
from .ridge import Ridge
from .ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "enet_path",
    "lasso_path",
]
