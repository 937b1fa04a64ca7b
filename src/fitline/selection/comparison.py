"""Formulas side by side, on the same rows and folds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..estimate import Estimate
from ..fitting.observations import Chunk, Observations
from ..inference.distributions import f_p_value
from ..inference.projection import Projection
from ..inference.statistics import goodness, residual_variance
from ..moments import Moments, moments_of
from ..moments.products import times
from ..sources import Source
from ..specification import Specification
from ..table import Table
from .validation import Scheme, cross_validate


def compare_specifications(specifications: Sequence[Specification], source: Source, scheme: Scheme) -> Table:
    fitted = [specification.observations(source) for specification in specifications]
    estimates = [
        specification._replace(errors="classical").fit(observations)
        for specification, observations in zip(specifications, fitted)
    ]
    validations = cross_validate(specifications, source, scheme)
    summaries = [goodness(estimate) for estimate in estimates]
    responses = [estimate.design.response for estimate in estimates]
    rmse = np.array([validation.rmse for validation in validations])
    rivals = np.equal.outer(scales := np.array(responses), scales)  # errors compare only on one scale
    ranks = np.where(
        rivals.sum(axis=1) > (len(specifications) > 1), 1.0 + (rivals & (rmse < rmse[:, None])).sum(axis=1), np.nan
    )
    tests = [_nested_test(index, estimates, fitted) for index in range(len(specifications))]
    notes = []
    for response, validation in zip(responses, validations):
        scale = [f"On the scale of {response}: compare it only with others that are."] * (len(set(responses)) > 1)
        notes.append(" ".join(scale + validation.notes))
    return Table(
        {
            "formula": [estimate.design.text for estimate in estimates],
            "response": responses,
            "n": [estimate.tally.n for estimate in estimates],
            "rank": ranks,
            "rmse": rmse,
            "rmse_spread": [validation.rmse_spread for validation in validations],
            **{
                name: np.array([summary[name] for summary in summaries], float)
                for name in ("adj_r_squared", "aic", "bic")
            },
            **{
                name: np.array([test[place] for test in tests])
                for place, name in enumerate(("against", "f", "df", "p"))
            },
            "note": notes,
        }
    )


def _nested_test(index: int, estimates: list[Estimate], fitted: list[Observations]) -> tuple[float, ...]:
    """The F test against the largest of the other models that this one contains, numbered from 1."""
    larger = estimates[index]
    for place, smaller in sorted(enumerate(estimates), key=lambda pair: -pair[1].rank):
        eligible = smaller.design.response == larger.design.response and not (
            smaller.why_no_inference or larger.why_no_inference
        )
        if (
            eligible
            and smaller.rank < larger.rank
            and residual_variance(larger) > 0
            and _nests(smaller, larger, fitted[index])
        ):
            df = larger.rank - smaller.rank
            statistic = max(smaller.solution.rss - larger.solution.rss, 0) / df / residual_variance(larger)
            return place + 1.0, statistic, float(df), float(f_p_value(statistic, df, larger.df_resid))
    return (math.nan,) * 4


def _nests(smaller: Estimate, larger: Estimate, observations: Observations) -> bool:
    """Whether the larger design fits a random combination of the smaller one's columns exactly.

    That finds what the terms' names would miss, such as x within poly(x, 2), or a numeric column within its category.
    """
    inner, outer = Projection(smaller), Projection(larger)
    direction = inner.factor @ np.random.default_rng(0).standard_normal(smaller.rank)
    recipe, precise = observations.recipe._replace(design=smaller.design), inner.precise or outer.precise

    def combined(chunk: Chunk) -> Moments:
        response = times(inner.working(recipe.chunk(chunk.batch, precise).block.kept()), inner.shift, direction)
        return moments_of(replace(outer.working(chunk.block.kept()), responses=[response]))

    moments = observations.reduce(combined, Moments.merge, precise, min(inner.most_rows, outer.most_rows))
    products = moments.about(np.append(outer.shift[:-1], 0)).dense_products[outer.layout.target]
    return bool(np.sum((products @ outer.factor) ** 2) >= (1 - 1e-9) * products[outer.layout.target])
