"""The slopes of the elastic net along a grid of alphas."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.utils import check_array, check_consistent_length, check_scalar
from sklearn.utils._param_validation import validate_params

from ..errors import OptionError
from ..limits import require_choice, require_whole
from ..rows.summed import summed
from ..solvers.columns import ScaledColumns
from ..solvers.penalised import Cost, PenalisedCost
from ..solvers.penalised_rows import RowsCost
from ..threads import with_serial_blas
from .arrays import RULES_FOR_X, RULES_FOR_Y, Arrays, held_complete, require_complete

_SOLVER_OPTIONS = {"tol", "max_iter", "random_state", "selection", "do_screening"}
_LEAST_ALPHA = 1e-15  # the whole grid, where no slope would ever leave 0


def alpha_grid(cost: Cost, alphas: Any, *, l1_ratio: float, eps: float) -> np.ndarray:
    """The given alphas from the largest down; or that many, from where every slope is 0 down to `eps` times that."""
    if not isinstance(alphas, Integral):
        return np.sort(checked_alphas(alphas, zero_allowed=True))[::-1]
    require_whole("alphas", alphas, 1)
    if l1_ratio == 0:
        raise OptionError(  # in scikit-learn's words, which a caller may match
            "Automatic alpha grid generation is not supported for l1_ratio=0. Please supply a grid by providing your "
            "estimator with the appropriate `alphas=` argument."
        )
    largest = cost.alpha_max(l1_ratio)
    if largest <= _LEAST_ALPHA:
        return np.full(int(alphas), _LEAST_ALPHA)
    return np.geomspace(largest, largest * eps, int(alphas))


def checked_alphas(alphas: Any, *, zero_allowed: bool) -> np.ndarray:
    """A vector of one or more finite numbers, none of them negative."""
    values = list(alphas) if np.ndim(alphas) else [np.asarray(alphas).item()]
    if not values:
        raise OptionError("alphas is empty. Give at least one.")
    for index, alpha in enumerate(values):
        name = f"alphas[{index}]" if len(values) > 1 else "alphas"
        check_scalar(alpha, name, Real, min_val=0.0, include_boundaries="left" if zero_allowed else "neither")
        if not np.isfinite(alpha):
            raise OptionError(f"{name} must be finite, not {alpha}.")
    return np.array(values)


def _checked_like(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator with the checks of one of scikit-learn's functions. The two ways to give a grid are checked here."""
    constraints = dict(function._skl_parameter_constraints)  # type: ignore[attr-defined]
    constraints |= {"alphas": "no_validation", "n_alphas": "no_validation"}
    return validate_params(constraints, prefer_skip_nested_validation=True)


@_checked_like(linear_model.enet_path)
@with_serial_blas
def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: Any = "deprecated",
    alphas: Any = "warn",
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    **params: Any,
) -> tuple[Any, ...]:
    """The elastic net with no intercept at each alpha, as scikit-learn's function. It is also `ElasticNet.path`.

    Args:
        X, y: of shapes (rows, columns) and (rows,). A 2-D y has the multi-task penalty, and scikit-learn fits it.
        l1_ratio, positive: as for `ElasticNet`.
        alphas: the values, or how many to space evenly in logarithm; 100 if left out. `n_alphas` is deprecated.
        eps: the least of those over the largest.
        return_n_iter: whether to return a fourth result, with a 1 for each alpha.
        precompute, Xy, copy_X, coef_init, verbose, check_input: have no effect.
        params: tol, max_iter, random_state, selection and do_screening, which have none either.

    Returns:
        The alphas from the largest down, the slopes with shape (columns, alphas), and each alpha's duality gap.

    Example:
        >>> from fitline.sklearn import enet_path
        >>> alphas, slopes, gaps = enet_path([[-1], [0], [1]], [-2, 0, 2], alphas=[1, 3])
        >>> alphas.tolist(), slopes.round(3).tolist()
        ([3, 1], [[0.0, 0.714]])
    """
    alphas = _alphas_or_count(alphas, n_alphas)
    if np.ndim(y) == 2:
        return linear_model.enet_path(
            X,
            y,
            l1_ratio=l1_ratio,
            eps=eps,
            alphas=alphas,
            coef_init=coef_init,
            verbose=verbose,
            return_n_iter=return_n_iter,
            positive=positive,
            **params,
        )
    if unexpected := sorted(params.keys() - _SOLVER_OPTIONS):
        raise OptionError(f"Unexpected parameters in params: {', '.join(unexpected)}. Leave them out.")
    require_choice("selection", params.get("selection", "cyclic"), ("cyclic", "random"))
    arrays = Arrays(check_array(X, input_name="X", **RULES_FOR_X), check_array(y, input_name="y", **RULES_FOR_Y))
    check_consistent_length(arrays.X, arrays.y)

    observations = arrays.observations(intercept=False)
    cost: RowsCost | PenalisedCost
    if arrays.is_wide:
        cost = RowsCost(ScaledColumns(held_complete(observations), standardize=False), positive=positive)
    else:
        moments = summed(observations).moments
        require_complete(observations.tally)
        cost = PenalisedCost(moments, observations.layout, standardize=False, positive=positive)
    grid = alpha_grid(cost, alphas, l1_ratio=l1_ratio, eps=eps)
    path = cost.exact_path(grid, l1_ratio)
    gaps = np.array([cost.gap(slopes, alpha, l1_ratio) for slopes, alpha in zip(path, grid.tolist())])
    slopes = cost.centred(path) if isinstance(cost, PenalisedCost) else path
    results = grid, slopes.T.astype(arrays.result_type), gaps
    return (*results, [1] * len(grid)) if return_n_iter else results


@_checked_like(linear_model.lasso_path)
def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: Any = "deprecated",
    alphas: Any = "warn",
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """`enet_path` with an `l1_ratio` of 1. It is also `LassoCV.path`.

    Args:
        X, y, eps, n_alphas, alphas, return_n_iter, positive: as for `enet_path`.
        precompute, Xy, copy_X, coef_init, verbose, params: have no effect.

    Example:
        >>> from fitline.sklearn import lasso_path
        >>> alphas, slopes, gaps = lasso_path([[-1], [0], [1]], [-2, 0, 2], alphas=3, eps=0.25)
        >>> slopes.round(3).tolist()
        [[0.0, 1.0, 1.5]]
    """
    return enet_path(
        X,
        y,
        l1_ratio=1.0,
        eps=eps,
        alphas=_alphas_or_count(alphas, n_alphas),
        coef_init=coef_init,
        verbose=verbose,
        return_n_iter=return_n_iter,
        positive=positive,
        **params,
    )


def _alphas_or_count(alphas: Any, n_alphas: Any) -> Any:
    """The defaults "warn" and "deprecated" are scikit-learn's marks for an argument that was left out."""
    count = 100
    if n_alphas != "deprecated":
        warnings.warn("'n_alphas' was deprecated in 1.9. Give the number as 'alphas'.", FutureWarning, stacklevel=4)
        count = n_alphas
    if alphas is None:
        warnings.warn("'alphas=None' is deprecated. Give 'alphas=100'.", FutureWarning, stacklevel=4)
    if alphas is None or (isinstance(alphas, str) and alphas == "warn"):
        require_whole("n_alphas", count, 1)
        return count
    if not isinstance(alphas, Integral) and not np.ndim(alphas):
        raise OptionError(f"alphas must be a list of values, or how many to make, not {alphas!r}.")
    return alphas
