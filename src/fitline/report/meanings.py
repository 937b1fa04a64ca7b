"""What the coefficients mean, in sentences."""

import math
from collections.abc import Sequence

import numpy as np

from ..display import listing, number, quote
from ..estimate import Estimate
from ..formula import Term
from ..inference.aliasing import Aliasing

_MOST_EXPLAINED = 40


def meanings(estimate: Estimate) -> list[str]:
    """A sentence for each term that can be read by itself."""
    design, estimates = estimate.design, estimate.solution.estimates
    sentences, entangled, arbitrary = [], [], []
    is_arbitrary = Aliasing(estimate).is_arbitrary
    for term in design.terms[:_MOST_EXPLAINED]:
        values = estimates[term.positions]
        shares_a_column = any(other is not term and other.columns & term.columns for other in design.terms)
        if np.isnan(values).all():
            continue
        if is_arbitrary[term.positions].any():
            arbitrary.append(term.label)
        elif len(term.factors) > 1 or shares_a_column:
            entangled.append(term.label)
        elif levels := design.levels_of(term):
            sentences.append(_of_category(estimate, term, levels))
        elif len(values) > 1:
            entangled.append(term.label)
        else:
            sentences.append(_of_number(estimate, term))
    if entangled:
        sentences.append(
            f"The coefficients of {listing(entangled)} work together, so none can be read alone. "
            "Compare predictions instead."
        )
    if arbitrary:
        sentences.append(
            f"The coefficients of {listing(arbitrary)} depend on which aliased term was left out, so they have no "
            "meaning of their own."
        )
    if design.layout.intercept and not is_arbitrary[0]:
        sentences.append(_of_intercept(estimate))
    return sentences


def _of_number(estimate: Estimate, term: Term) -> str:
    step, (slope,) = estimate.design.step_of(term), estimate.solution.estimates[term.positions]
    change = _change(estimate, slope * step.size)
    return f"Where {step.phrase}, {_subject(estimate)} is {change} on average{_other_things_equal(estimate)}."


def _of_category(estimate: Estimate, term: Term, levels: Sequence[str]) -> str:
    values = estimate.solution.estimates[term.positions]
    if len(values) == len(levels):
        return f"Each level of {term.label} has its own starting value, in place of an intercept."
    baseline, *others = levels
    extremes = dict.fromkeys([int(np.nanargmax(values)), int(np.nanargmin(values))])
    changes = listing(f"{_change(estimate, values[i])} for {quote(others[i])}" for i in extremes)
    subject, others_equal = _subject(estimate), _other_things_equal(estimate)
    sentence = f"Compared with {term.label} {quote(baseline)}, {subject} is {changes}{others_equal}."
    return f"{sentence} The other levels lie between." if len(values) > 2 else sentence


def _of_intercept(estimate: Estimate) -> str:
    design, estimates = estimate.design, estimate.solution.estimates
    if design.has_categories:
        where = "every term is 0 and each category is at its baseline"
    elif len(estimates) == 2:
        where = f"{design.names[1]} is 0"
    else:
        where = "every term is 0"
    if design.has_dates:
        where += " (for a date, 1970-01-01)"
    return (
        f"The intercept, {number(estimates[0])}, is the fitted {design.response} where {where}, "
        "which may be far from any row."
    )


def _other_things_equal(estimate: Estimate) -> str:
    return ", with the other predictors unchanged" if len(estimate.design.terms) > 1 else ""


def _in_percent(estimate: Estimate) -> bool:
    """Whether the response is a natural logarithm, whose changes are read as percentages."""
    logarithm = estimate.design.logarithm
    return logarithm is not None and logarithm.ln_base == 1 and not logarithm.offset


def _subject(estimate: Estimate) -> str:
    scale = estimate.design.response_scale
    return scale.original if scale and _in_percent(estimate) else estimate.design.response


def _change(estimate: Estimate, amount: float) -> str:
    if _in_percent(estimate):
        size = f"{number(abs(math.expm1(min(amount, 700))) * 100, 3)}%"
    else:
        size = number(abs(amount), 4)
    return f"{size} {'lower' if amount < 0 else 'higher'}"
