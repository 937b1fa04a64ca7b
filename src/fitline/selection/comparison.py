"""Formulas side by side, on the same rows and folds."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..block import Block
from ..estimate import Estimate
from ..inference.contrasts import Contrast
from ..inference.covariance import RobustErrors, with_sandwich
from ..inference.distributions import f_p_value
from ..inference.goodness import residual_variance
from ..inference.projection import Projection
from ..moments.products import times
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..rows.tally import warnings_on_rows
from ..table import Table
from .validation import Candidates


class _NestedTest(NamedTuple):
    against: float = math.nan  # the smaller model's number, from 1
    f: float = math.nan
    df: float = math.nan
    p: float = math.nan


def comparison_table(candidates: Candidates, folds: int | str, seed: int) -> Table:
    estimates = [each.fit(rows) for each, rows in zip(candidates.specifications, candidates.observations)]
    validations = candidates.cross_validate(folds, seed)
    tests = [
        _nested_test(estimate, estimates, rows, candidates.errors)
        for estimate, rows in zip(estimates, candidates.observations)
    ]
    responses = [estimate.design.response for estimate in estimates]
    rmse = np.array([validation.rmse for validation in validations])
    notes = []
    for estimate, response, validation in zip(estimates, responses, validations):
        sentences = [*estimate.estimator.warnings(estimate), *validation.notes]
        if estimate.tally.singletons:
            sentences.append("It drops singletons, so its AIC and BIC compare only with those of the same n.")
        if estimate.effects:
            sentences.append("With absorbed effects there is no nested F: test the added terms in the larger model.")
        if len(set(responses)) > 1:
            sentences.insert(0, f"On the scale of {response}: compare it only with others that are.")
        notes.append(" ".join(sentences))
    return Table(
        {
            "formula": [estimate.design.text for estimate in estimates],
            "response": responses,
            "n": [estimate.tally.n for estimate in estimates],
            "rank": _ranks(rmse, responses),
            "rmse": rmse,
            "rmse_spread": [validation.rmse_spread for validation in validations],
            "adj_r_squared": np.array([estimate.statistics.adj_r_squared for estimate in estimates], float),
            "aic": np.array([estimate.statistics.aic for estimate in estimates], float),
            "bic": np.array([estimate.statistics.bic for estimate in estimates], float),
            **dict(zip(_NestedTest._fields, np.array(tests).T)),
            "note": notes,
        },
        notes=warnings_on_rows(estimates[0].tally, candidates.observations[0].source),
    )


def _ranks(rmse: np.ndarray, responses: list[str]) -> np.ndarray:
    """Errors compare only on one scale, so a model that shares its response with none of the others has no rank."""
    same_scale = np.equal.outer(np.array(responses), np.array(responses))
    ranks = 1.0 + (same_scale & (rmse < rmse[:, None])).sum(axis=1)
    if len(responses) > 1:
        ranks[same_scale.sum(axis=1) == 1] = np.nan
    return ranks


def _nested_test(
    larger: Estimate, estimates: list[Estimate], observations: Observations, errors: RobustErrors | None
) -> _NestedTest:
    """The F test against the largest of the other models that this one contains, by the given kind of errors."""
    if not larger.is_least_squares or larger.effects or not residual_variance(larger) > 0:
        return _NestedTest()
    for number, smaller in sorted(enumerate(estimates, start=1), key=lambda pair: -pair[1].rank):
        is_comparable = (
            smaller.is_least_squares and not smaller.effects and smaller.design.response == larger.design.response
        )
        if is_comparable and smaller.rank < larger.rank and _nests(smaller, larger, observations):
            df = larger.rank - smaller.rank
            if errors:
                test = _added_effects(smaller, with_sandwich(larger, observations, errors), observations).f_test()
                return _NestedTest(against=number, f=test.statistic, df=df, p=test.p)
            f = max(smaller.solution.rss - larger.solution.rss, 0) / df / residual_variance(larger)
            return _NestedTest(against=number, f=f, df=df, p=float(f_p_value(f, df, larger.df_resid)))
    return _NestedTest()


def _nests(smaller: Estimate, larger: Estimate, observations: Observations) -> bool:
    """Whether the larger design fits a random combination of the smaller one's columns exactly.

    That finds what the terms' names would miss, such as x within poly(x, 2), or a numeric column within its category.
    """
    combination = np.random.default_rng(0).standard_normal((smaller.rank, 1))
    effects, squares = _among_effects(combination, smaller, larger, observations)
    return bool(np.sum(effects**2) >= (1 - 1e-9) * squares[0])


def _added_effects(smaller: Estimate, larger: Estimate, observations: Observations) -> Contrast:
    """What the larger model fits at right angles to the smaller one's columns."""
    effects, _ = _among_effects(np.eye(smaller.rank), smaller, larger, observations)
    added, whole = np.linalg.svd(effects)[2][smaller.rank :], Contrast.of_effects(larger)
    return Contrast(added @ whole.values, added, whole.covariance, is_orthonormal=True)


def _among_effects(
    combinations: np.ndarray, smaller: Estimate, larger: Estimate, observations: Observations
) -> tuple[np.ndarray, np.ndarray]:
    """For combinations of the smaller model's orthonormal columns: their effects in the larger, and their squares."""
    inner, outer = Projection(smaller), Projection(larger)
    inner_recipe, precise = observations.recipe._replace(design=smaller.design), inner.precise or outer.precise
    weights, first, count = inner.factor @ combinations, outer.layout.target, combinations.shape[1]

    def with_combinations_as_responses(chunk: Chunk) -> Block:
        inner_rows = inner.working(inner_recipe.chunk(chunk.batch, precise).block.kept())
        return replace(outer.working(chunk.block.kept()), responses=[times(inner_rows, inner.shift, weights)])

    most_rows = min(inner.most_rows, outer.most_rows, max(2**22 // count, 256))
    moments, _ = observations.mapped(with_combinations_as_responses, precise=precise, most_rows=most_rows).sums()
    products = moments.about(np.append(outer.shift[:first], np.zeros(count))).dense_products[first:]
    with_columns = np.delete(products, slice(first + 1, first + count), axis=1)  # one slot stands for the target's
    return with_columns @ outer.factor, products[:, first : first + count].diagonal()
