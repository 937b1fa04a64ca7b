"""Linear combinations of the coefficients, with their covariance. Every standard error and F test is made from one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..estimate import Covariance, Estimate, Sandwich
from ..extended import Extended, Numbers, extend, like, rounded
from ..solvers.problem import Problem
from ..solvers.solution import column_shifts, uncentred
from ..threads.products import matrix_product
from .distributions import f_p_value

# A robust variance below this share of the classical one is rounding.
VANISHING = 1e-12


class FTest(NamedTuple):
    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class Contrast:
    """Lβ + c, for some matrix L with m rows.

    Since β = Te, where e is the effects, it varies as (LT)e does. Classically the effects are uncorrelated and have
    equal variances, so working with the *loadings* LT loses nothing to the design's conditioning.
    """

    values: np.ndarray  # (m,)
    loadings: np.ndarray  # (m, rank)
    covariance: Covariance  # of the estimates
    is_orthonormal: bool = False  # whether the rows of the loadings are

    @classmethod
    def of(cls, estimate: Estimate, weights: Numbers, constants: Numbers = 0.0) -> Contrast:
        """`weights` is L, with a column for each coefficient. An aliased term counts as 0."""
        covariance, solution = estimate.require_covariance("tests"), estimate.solution
        assert solution.factor is not None
        centred = like(solution.factor, centred_weights(estimate, weights))
        loadings = rounded(centred @ solution.factor)[:, ~solution.aliased]
        return cls(combined(estimate, weights, constants), loadings, covariance)

    @classmethod
    def of_coefficients(cls, estimate: Estimate) -> Contrast:
        """Each coefficient by itself."""
        covariance = estimate.require_covariance("standard errors")
        return cls(estimate.solution.estimates, rounded(_coefficient_loadings(estimate)), covariance)

    @classmethod
    def of_effects(cls, estimate: Estimate) -> Contrast:
        """For a least-squares fit, what each term that is not aliased adds to those before it."""
        solution = estimate.solution
        cross = Problem.of(estimate.moments, estimate.design.layout).cross[0]
        effects = rounded(cross @ solution.factor)[~solution.aliased]
        return cls(effects, np.eye(len(effects)), estimate.require_covariance("tests"), is_orthonormal=True)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Contrast:
        return Contrast(self.values[rows], self.loadings[rows], self.covariance, self.is_orthonormal)

    def std_errors(self) -> np.ndarray:
        variances = np.maximum(self._unscaled_variances, 0)
        variances[self.undefined()] = np.nan
        return np.sqrt(variances) * math.sqrt(self.covariance.scale)

    def covariance_matrix(self) -> np.ndarray:
        scaled = self.loadings * math.sqrt(self.covariance.scale)
        matrix = self._times_meat(scaled) @ scaled.T
        matrix = (matrix + matrix.T) / 2
        lacking = self.undefined() | np.isnan(self.values)
        matrix[lacking] = matrix[:, lacking] = np.nan
        return matrix

    def undefined(self) -> np.ndarray:
        """Which rows have no robust variance."""
        sandwich = self.covariance.sandwich
        if not sandwich or self.covariance.scale == 0:
            return np.zeros(len(self), bool)
        return lacks_robust_variance(
            classical=np.vecdot(self.loadings, self.loadings),
            robust=self._unscaled_variances,
            along_undefined=self.loadings @ sandwich.undefined.T,
        )

    def orthonormal(self) -> Contrast:
        """Combinations of its rows that are 0 when they are, and classically uncorrelated with equal variances."""
        if self.is_orthonormal:
            return self
        basis, triangle = np.linalg.qr(self.loadings.T)
        return Contrast(np.linalg.solve(triangle.T, self.values), basis.T, self.covariance, is_orthonormal=True)

    def given(self, other: Contrast) -> Contrast:
        """What is left of its rows once they are made uncorrelated with the other's, by the model's own errors."""
        sandwich = self.covariance.sandwich
        meat = sandwich and (sandwich.meat if sandwich.joint_meat is None else sandwich.joint_meat)
        along = other.loadings if meat is None else other.loadings @ meat
        slopes = np.linalg.lstsq(along @ other.loadings.T, along @ self.loadings.T, rcond=VANISHING)[0].T
        return Contrast(self.values - slopes @ other.values, self.loadings - slopes @ other.loadings, self.covariance)

    def sum_of_squares(self) -> float:
        """How much the residual sum of a least-squares fit would grow if all its values were held at 0."""
        values = self.orthonormal().values
        return float(values @ values)

    def f_test(self) -> FTest:
        """Wald's test that all its values are 0. It is NaN if their covariance is singular or undefined."""
        statistic = math.nan
        if len(self) and self.covariance.scale > 0:
            sandwich = self.covariance.sandwich
            squares = self.orthonormal()._robust_squares(sandwich) if sandwich else self.sum_of_squares()
            statistic = squares / self.covariance.scale / len(self)
        return FTest(statistic, df=len(self), p=float(f_p_value(statistic, len(self), self.covariance.df)))

    def _robust_squares(self, sandwich: Sandwich) -> float:
        meat = sandwich.meat if len(self) == 1 or sandwich.joint_meat is None else sandwich.joint_meat
        variances, axes = np.linalg.eigh(self.loadings @ meat @ self.loadings.T)
        is_singular = variances[0] <= VANISHING * max(variances[-1], 1)  # as with fewer clusters than restrictions
        if is_singular or self.undefined().any():
            return math.nan
        return float(np.sum((self.values @ axes) ** 2 / variances))

    @cached_property
    def _unscaled_variances(self) -> np.ndarray:
        return np.vecdot(self._times_meat(self.loadings), self.loadings)

    def _times_meat(self, loadings: np.ndarray) -> np.ndarray:
        return matrix_product(loadings, self.covariance.sandwich.meat) if self.covariance.sandwich else loadings


def centred_weights(estimate: Estimate, weights: Numbers) -> Extended:
    """L for the centred coefficients, which do not cancel where the columns are far from 0."""
    layout, weights = estimate.design.layout, extend(weights)
    if not layout.intercept:
        return weights
    return weights - weights[:, :1] * column_shifts(layout, estimate.solution.shift)


def combined(estimate: Estimate, weights: Numbers, constants: Numbers = 0.0) -> np.ndarray:
    """Lβ + c, which even an estimate with no errors has."""
    layout, solution = estimate.design.layout, estimate.solution
    values = centred_weights(estimate, weights) @ solution.centred + constants
    if layout.intercept:
        values = values + extend(weights)[:, 0] * solution.shift[layout.target]
    return rounded(values)


def lacks_robust_variance(*, classical: np.ndarray, robust: np.ndarray, along_undefined: np.ndarray) -> np.ndarray:
    """Whether each combination has a part whose variance is undefined, or a robust variance that is bound to be 0."""
    least = VANISHING * classical
    return (np.vecdot(along_undefined, along_undefined) > least) | (robust < least)


def _coefficient_loadings(estimate: Estimate) -> Numbers:
    """T for the coefficients in the data's own units: (coefficients, rank)."""
    solution = estimate.solution
    assert solution.factor is not None
    return uncentred(estimate.design.layout, solution.shift, solution.factor.T).T[:, ~solution.aliased]
