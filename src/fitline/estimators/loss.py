"""What the estimators share that minimise some other loss than squares.

Each starts from the least-squares fit, which finds the aliased terms and gives the *effects*: coordinates in which the
columns are orthonormal, so that units and offsets do not matter. It keeps that fit's moments and factor, and states its
own covariance as a `Sandwich` among the effects.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from ..block import Block
from ..estimate import Covariance, Estimate, Fit, FitStatistics, Sandwich
from ..extended import Numbers, like, rounded
from ..inference.covariance import RobustErrors
from ..inference.linear_predictor import LinearPredictor
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..solvers.solution import uncentred
from .least_squares import LeastSquares
from .protocol import Estimator


class Loss(Estimator):
    """Its `details` hold `variance`, which multiplies its sandwich, and may hold the residuals' `scale`."""

    keyword = "loss"
    has_scale: ClassVar[bool] = True  # whether the loss depends on the residuals' scale
    factor_follows_from_moments = is_equivariant = True

    @abstractmethod
    def of_errors(self, errors: np.ndarray, precisions: np.ndarray | float, scale: float) -> np.ndarray:
        """Each row's loss, for judging predictions. `scale` is that of the residuals, if the loss depends on one."""

    def statistics(self, estimate: Estimate) -> FitStatistics:
        scale = estimate.fit.details.get("scale")
        return FitStatistics(n=estimate.tally.n, df_resid=estimate.df_resid, rank=estimate.rank, sigma=scale)

    def limitation(self, estimate: Estimate) -> str:
        return f"that rests on least squares, and this is a fit by {self.method}"

    def covariance(self, estimate: Estimate) -> Covariance | None:
        if estimate.sandwich is None:
            return None
        return Covariance(scale=estimate.fit.details["variance"], df=estimate.sandwich.df, sandwich=estimate.sandwich)

    def least_squares(self, rows: Observations) -> Estimate:
        """The fit to start from."""
        fit = LeastSquares().fit(rows)
        return Estimate(estimator=self, design=rows.design, selection=rows.selection, tally=rows.tally, fit=fit)


def moved(start: Estimate, *, centred: Numbers, target_shift: float, rss: float) -> Fit:
    """The least-squares fit, with other coefficients. They are for the response less `target_shift`."""
    layout, solution = start.design.layout, start.solution
    shift = solution.shift.copy()
    shift[layout.target] = target_shift
    estimates = np.where(solution.aliased, np.nan, rounded(uncentred(layout, shift, centred, target_shift)))
    centred = like(solution.centred, centred)
    return start.fit._replace(solution=solution._replace(shift=shift, centred=centred, estimates=estimates, rss=rss))


def score_sandwich(
    estimate: Estimate, rows: Observations, errors: RobustErrors, psi: Callable[[np.ndarray, Block], np.ndarray]
) -> tuple[Sandwich, list[str]]:
    """Robust errors' meat for the scores w ψ x, where `psi` gives ψ from a block's residuals, and it is about 1.

    Those are the scores of least squares where the response is ψ and the coefficients are 0.
    """
    solution, layout, projection = estimate.solution, estimate.design.layout, Projection(estimate)
    shift, zeros = solution.shift.copy(), np.zeros(len(solution.estimates))
    shift[layout.target] = 0
    at_zero = solution._replace(
        shift=shift, centred=zeros, estimates=0 * solution.estimates, rss=estimate.moments.weight
    )
    of_scores = Projection(replace(estimate, fit=estimate.fit._replace(solution=at_zero)))
    of_scores.linear.precise_residuals = False
    scores = rows.mapped(partial(_with_psi, projection.linear, psi), precise=projection.precise)
    return errors.sandwich(of_scores, scores, 1.0)


def between(bread: np.ndarray, inner: Sandwich) -> Sandwich:
    """The sandwich whose meat is B M B."""
    undefined = inner.undefined @ bread
    return inner._replace(
        meat=_symmetric(bread @ inner.meat @ bread),
        undefined=undefined / np.linalg.norm(undefined, axis=1, keepdims=True),
        joint_meat=None if inner.joint_meat is None else _symmetric(bread @ inner.joint_meat @ bread),
    )


def _with_psi(linear: LinearPredictor, psi: Callable[[np.ndarray, Block], np.ndarray], chunk: Chunk) -> Block:
    with np.errstate(all="ignore"):  # a row that is not kept may hold anything
        return replace(chunk.block, responses=[psi(linear.residuals(chunk.block), chunk.block)])


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2
