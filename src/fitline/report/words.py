"""A fit in words: its equation, its notes, and what its coefficients mean."""

import math

import numpy as np

from ..display import TIE, counted, listing, number, printable, quote
from ..estimate import Estimate
from ..fitting.fit import too_few_rows
from ..inference.prediction import dependency, linear_text

_MOST_IN_EQUATION = 12
_MOST_EXPLAINED = 40


def title(estimate: Estimate) -> str:
    if estimate.penalised:
        return (
            f"Linear regression with {'an' if estimate.penalised.name[0] == 'e' else 'a'} "
            f"{estimate.penalised.name} penalty"
        )
    method = estimate.descent.method if estimate.descent else "least squares"
    weighted = estimate.weights and not estimate.weights.frequencies
    return f"{'Weighted linear' if weighted else 'Linear'} regression by {method}"


def equation(estimate: Estimate) -> str:
    """A term with many columns is named, not spelled out. The spaces within a term are ties."""
    design, estimates = estimate.design, estimate.solution.estimates
    crowded = len(estimates) > _MOST_IN_EQUATION
    named = design.terms_wider_than(3) if crowded else []
    hidden = np.isnan(estimates)
    for term in named:
        hidden[term.positions] = True
    positions = np.flatnonzero(~hidden)
    parts = [(estimates[i], design.names[i].replace(" ", TIE)) for i in positions[:_MOST_IN_EQUATION]]
    rest = [f"(effect of {term.label})" for term in named[:_MOST_IN_EQUATION]]
    left_out = len(positions) - len(parts) + len(named) - len(rest)
    rest += [f"({left_out:,} more terms)"] if left_out else []
    pieces = [linear_text(parts, design.layout.intercept, space=TIE)] * bool(parts or not rest) + [
        text.replace(" ", TIE) for text in rest
    ]
    return f"{design.response} = " + f" +{TIE}".join(pieces)


def notes(estimate: Estimate) -> list[str]:
    tally, design, found = estimate.tally, estimate.design, []
    if tally.incomplete:
        causes = listing(f"{count:,} in {name}" for name, count in tally.missing.most_common())
        found.append(f"{counted(tally.incomplete, 'row')} dropped for missing values: {causes}.")
    if tally.weightless:
        found.append(f"{counted(tally.weightless, 'row')} of weight 0 not counted.")
    if len(design.layout.columns) > tally.n and not estimate.penalised:
        found.append(too_few_rows(len(design.layout.columns), tally.n))
    aliased = np.flatnonzero(estimate.solution.aliased)
    for which, position in enumerate(aliased[:8]):
        found.append(
            f"{design.names[position]} is aliased and has no estimate: in every row, {dependency(estimate, which)}."
        )
    if len(aliased) > 8:
        found.append(f"{counted(len(aliased) - 8, 'more term')} aliased.")
    if estimate.descent:
        found.append(estimate.descent.note)
    if chosen := estimate.penalised:
        mix = f", l1_ratio {chosen.l1_ratio:g}" * (0 < chosen.l1_ratio < 1)
        how = ", chosen by 10-fold cross-validation" * (chosen.path is not None)
        found.append(
            f"The penalty is alpha {chosen.alpha:.4g}{mix}{how}, "
            f"on {'standardised' if chosen.standardize else 'raw'} columns."
        )
        if chosen.gap is not None:
            slopes = estimate.solution.estimates[design.layout.intercept :]
            found.append(
                f"{np.count_nonzero(slopes):,} of {len(slopes):,} slopes are not 0. "
                f"The duality gap is {chosen.gap:.0e}."
            )
    if reason := estimate.why_no_inference:
        found.append(f"There are no p-values: {reason}.")
    elif estimate.df_resid <= 0:
        found.append("The fit passes through every row, with none to spare, so the standard errors are undefined.")
    elif estimate.solution.rss == 0:
        found.append("The fit is exact, so the standard errors are 0 and there are no tests.")
    if estimate.error:
        digits = max(int(-math.log10(min(estimate.error, 1))), 0)
        cause = "The columns are so nearly dependent, or the fit so nearly exact,"
        found.append(f"{cause} that only {counted(digits, 'digit')} can be vouched for.")
    return [*found, *design.notes(), *estimate.notes]


def scale_note(estimate: Estimate) -> str | None:
    design = estimate.design
    if design.response_scale is None:
        return None
    undo = f" For {design.response_scale.original} itself, predict with --back-transform." if design.logarithm else ""
    return printable(f"Predictions are on the scale of {design.response}.{undo}")


def meanings(estimate: Estimate) -> list[str]:
    """A sentence for each term that can be read by itself."""
    design, estimates = estimate.design, estimate.solution.estimates
    terms = design.terms[:_MOST_EXPLAINED]
    held = ", with the other predictors unchanged" * (len(design.terms) > 1)
    sentences, entangled = [], []
    for term in terms:
        values = estimates[term.positions]
        if len(term.factors) > 1 or any(other is not term and other.columns & term.columns for other in design.terms):
            entangled.append(term.label)
        elif np.isnan(values).all():
            continue
        elif levels := design.levels_of(term):
            if len(values) == len(levels):
                sentences.append(f"Each level of {term.label} has its own starting value, in place of an intercept.")
                continue
            shown = dict.fromkeys([int(np.nanargmax(values)), int(np.nanargmin(values))])
            changes = listing(f"{_change(estimate, values[i])} for {quote(levels[i + 1])}" for i in shown)
            extremes = " The other levels lie between." * (len(values) > 2)
            sentences.append(
                f"Compared with {term.label} {quote(levels[0])}, {_subject(estimate)} is {changes}{held}.{extremes}"
            )
        elif len(values) > 1:
            entangled.append(term.label)
        else:
            step, size = design.step_of(term)
            sentences.append(
                f"Where {step}, {_subject(estimate)} is {_change(estimate, values[0] * size)} on average{held}."
            )
    if entangled:
        sentences.append(
            f"The coefficients of {listing(entangled)} work together, so none can be read alone. "
            "Compare predictions instead."
        )
    if design.layout.intercept and np.isfinite(estimates[0]):
        where = "every term is 0" + " and each category is at its baseline" * design.has_categories
        where = f"{terms[0].label} is 0" if len(estimates) == 2 and not design.layout.sparse else where
        if design.has_dates:
            where += " (for a date, 1970-01-01)"
        sentences.append(
            f"The intercept, {number(estimates[0])}, is the fitted {design.response} where {where}, "
            "which may be far from any row."
        )
    return sentences


def _in_percent(estimate: Estimate) -> bool:
    """Whether the response is a natural logarithm, whose changes are read as percentages."""
    logarithm = estimate.design.logarithm
    return logarithm is not None and logarithm.ln_base == 1 and not logarithm.offset


def _subject(estimate: Estimate) -> str:
    scale = estimate.design.response_scale
    return scale.original if scale and _in_percent(estimate) else estimate.design.response


def _change(estimate: Estimate, amount: float) -> str:
    in_percent = _in_percent(estimate)
    size = f"{number(abs(math.expm1(min(amount, 700))) * 100, 3)}%" if in_percent else number(abs(amount), 4)
    return f"{size} {'lower' if amount < 0 else 'higher'}"
