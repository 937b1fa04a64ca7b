"""The columns of R's `bs` and `ns`, as a polynomial for each column between each two knots."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...extended import Numbers, rounded

_RUN_VALUES = 2**16  # so that the work on a run stays in the cache


class Basis(NamedTuple):
    """There is a piece before the first knot, and one from each knot on.

    A piece's polynomials are in (x − origin) / width, so that neither the units of x nor its distance from 0 matter.
    """

    knots: np.ndarray  # in order, the boundary knots too
    origins: np.ndarray  # by piece
    widths: np.ndarray
    coefficients: np.ndarray  # (powers, columns, pieces)

    @staticmethod
    @lru_cache(maxsize=64)
    def of(knots: tuple[float, ...], degree: int, natural: bool) -> Basis:
        """Beyond the boundary a natural spline is straight, and any other goes on as its outermost polynomial."""
        spans = [0, *range(len(knots) - 1), len(knots) - 2]  # the interval between knots that each piece is from
        origins, widths = np.array([knots[0], *knots]), np.diff(knots)[spans]
        padded = np.array([knots[0]] * degree + list(knots) + [knots[-1]] * degree)
        pieces = [
            _b_splines((padded - origin) / width, degree + span, degree)
            for span, origin, width in zip(spans, origins, widths)
        ]
        coefficients = np.stack(pieces, axis=-1)[:, 1:]  # the intercept takes the place of the first
        if natural:
            # The combinations with no curvature at either end. R takes them from the same reflections.
            curvatures = coefficients[2][:, [0, -1]] + 0.0  # the sign of a zero would turn a reflection
            coefficients = np.linalg.qr(curvatures, mode="complete")[0][:, 2:].T @ coefficients
            coefficients[2:, :, [0, -1]] = 0
        return Basis(np.array(knots), origins, widths, np.ascontiguousarray(coefficients))

    def derivative(self) -> Basis:
        powers = np.arange(1, len(self.coefficients))[:, None, None]
        return self._replace(coefficients=self.coefficients[1:] * powers / self.widths)

    def columns(self, x: Numbers) -> np.ndarray:
        """(columns, rows)"""
        result = np.empty((self.coefficients.shape[1], len(x)))
        length = max(_RUN_VALUES // len(result), 1024)
        for start in range(0, len(x), length):
            run = x[start : start + length]
            pieces = (rounded(run) >= self.knots[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
            along = rounded(run - self.origins.take(pieces)) / self.widths.take(pieces)
            values = self.coefficients[-1].take(pieces, axis=1)
            for lower in self.coefficients[-2::-1]:  # Horner's rule
                values *= along
                values += lower.take(pieces, axis=1)
            result[:, start : start + length] = values
        return result


def _b_splines(knots: np.ndarray, span: int, degree: int) -> np.ndarray:
    """Their coefficients between knots `span` and `span + 1`, by Cox and de Boor's recursion: (powers, splines)."""
    splines = np.zeros((degree + 1, len(knots) - 1))
    splines[0, span] = 1
    for order in range(1, degree + 1):
        starts, ends = knots[:-order], knots[order:]
        shares = np.divide(splines, ends - starts, out=np.zeros(splines.shape), where=ends > starts)
        times_x = np.roll(shares, 1, axis=0)
        rising, falling = times_x - starts * shares, ends * shares - times_x
        splines = rising[:, :-1] + falling[:, 1:]
    return splines
