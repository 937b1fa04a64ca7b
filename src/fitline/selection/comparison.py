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
from ..table import Table
from .scales import Scale, common_scales, log_jacobian
from .validation import Candidates


class _NestedTest(NamedTuple):
    against: float = math.nan  # the smaller model's number, from 1
    f: float = math.nan
    df: float = math.nan
    p: float = math.nan


class _Criteria(NamedTuple):
    """From the fit to all the rows. One that would not compare with the other models' is left out."""

    adj_r_squared: float | None = None
    aic: float | None = None
    bic: float | None = None


def comparison_table(candidates: Candidates) -> Table:
    estimates = candidates.estimates
    scales = common_scales(estimates)
    validations = candidates.cross_validate([position for position, scale in enumerate(scales) if scale.back_transform])
    rmse = np.array([validation.rmse for validation in validations])
    losses = {"loss": np.array([each.loss for each in validations])} if validations[0].loss is not None else {}
    judged = losses.get("loss", rmse)

    # Errors compare only on one scale, so a model that shares its own with none of the others has no rank.
    keys = np.array([scale.key for scale in scales])
    same_scale = np.equal.outer(keys, keys)
    is_apart = (same_scale.sum(axis=1) == 1) & (len(scales) > 1)
    ranks = np.where(is_apart, np.nan, 1.0 + (same_scale & (judged < judged[:, None])).sum(axis=1))

    criteria, tests, notes = [], [], []
    for position, (estimate, rows, scale) in enumerate(zip(estimates, candidates.observations, scales)):
        criteria.append(_Criteria() if is_apart[position] else _criteria(estimate, rows, scale))
        if estimate.design.offsets and len({each.design.target for each in estimates}) > 1:
            criteria[-1] = criteria[-1]._replace(adj_r_squared=None)  # it is of the response less the offsets
        tests.append(_nested_test(estimate, estimates, rows, candidates.errors))
        sentences = [*estimate.estimator.warnings(estimate), *validations[position].notes]
        if scale.back_transform:
            sentences.append(_on_back_transform(scale, has_likelihood=criteria[-1].aic is not None))
        if estimate.tally.singletons and criteria[-1].aic is not None:
            sentences.append("It drops singletons, so its AIC and BIC compare only with those of the same n.")
        if estimate.effects:
            sentences.append("With absorbed effects there is no nested F: test the added terms in the larger model.")
        if not same_scale.all():
            sentences.insert(0, f"On the scale of {scale.label}: compare it only with others that are.")
        notes.append(" ".join(sentences))
    return Table(
        {
            "formula": [estimate.design.text for estimate in estimates],
            "response": [estimate.design.response for estimate in estimates],
            "scale": [scale.label for scale in scales],
            "n": [estimate.tally.n for estimate in estimates],
            "rank": ranks,
            **losses,
            "rmse": rmse,
            "rmse_spread": [validation.rmse_spread for validation in validations],
            **dict(zip(_Criteria._fields, np.array(criteria, float).T)),
            **dict(zip(_NestedTest._fields, np.array(tests).T)),
            "note": notes,
        },
        notes=candidates.notes,
    )


def _criteria(estimate: Estimate, observations: Observations, scale: Scale) -> _Criteria:
    statistics = estimate.statistics
    if not scale.back_transform:
        return _Criteria(adj_r_squared=statistics.adj_r_squared, aic=statistics.aic, bic=statistics.bic)
    # A pass over the observations would take in any singletons, which the likelihood leaves out.
    if statistics.aic is None or statistics.bic is None or estimate.tally.singletons:
        return _Criteria()
    change = -2 * log_jacobian(observations)
    return _Criteria(aic=statistics.aic + change, bic=statistics.bic + change)


def _on_back_transform(scale: Scale, *, has_likelihood: bool) -> str:
    note = f"Scored on the scale of {scale.label}, back-transformed by the training rows' variance."
    return f"{note} Its AIC and BIC are adjusted to that scale, which R² cannot be." if has_likelihood else note


def _nested_test(
    larger: Estimate, estimates: list[Estimate], observations: Observations, errors: RobustErrors | None
) -> _NestedTest:
    """The F test against the largest of the other models that this one contains, by the given kind of errors."""
    if not larger.is_least_squares or larger.effects or not residual_variance(larger) > 0:
        return _NestedTest()
    for number, smaller in sorted(enumerate(estimates, start=1), key=lambda pair: -pair[1].rank):
        is_comparable = (
            smaller.is_least_squares and not smaller.effects and smaller.design.target == larger.design.target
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
