"""A fit in words: its equation and its notes."""

from itertools import islice

import numpy as np

from ..advice import spelt
from ..display import TIE, counted, digits_within, listing, printable
from ..estimate import Estimate
from ..inference.aliasing import Aliasing, linear_text, near_identities
from ..rows.selection import notes_on_rows
from .strength import strongest_first

_MOST_IN_EQUATION = 12
_LONGEST_TIED = 30
_MOST_ALIASED = 8
_MOST_NEAR_IDENTITIES = 3


def equation(estimate: Estimate) -> str:
    """A term with many columns is named, not spelled out, and of many terms the strongest are shown.

    The spaces within a term are ties."""
    design, estimates = estimate.design, estimate.solution.estimates
    wide_terms = design.terms_wider_than(3) if len(estimates) > _MOST_IN_EQUATION else []
    spelled_out = ~np.isnan(estimates)
    for term in wide_terms:
        spelled_out[term.positions] = False
    if estimate.statistics.alpha:  # a term that a penalty dropped is not in the model
        spelled_out &= estimates != 0
    positions = np.flatnonzero(spelled_out)

    shown = positions
    if len(positions) > _MOST_IN_EQUATION:
        intercept = int(design.layout.intercept and positions[0] == 0)
        shown = np.sort([*positions[:intercept], *strongest_first(estimate, positions[intercept:])][:_MOST_IN_EQUATION])
    parts = [(estimates[i], _tied(design.names[i])) for i in shown]
    pieces = [f"(effect of {term.label})" for term in wide_terms[:_MOST_IN_EQUATION]]
    if left_out := len(positions) - len(parts) + len(wide_terms) - len(pieces):
        pieces.append(f"({left_out:,} more terms)")
    pieces += [f"(effect of {':'.join(columns)})" for columns in design.absorbed]
    pieces += [offset.label for offset in design.offsets]
    pieces = list(map(_tied, pieces))
    if parts or not pieces:
        pieces.insert(0, linear_text(parts, design.layout.intercept, space=TIE))
    return f"{design.response} = " + f" +{TIE}".join(pieces)


def _tied(text: str) -> str:
    """Long text may break between its words, or it would break within one."""
    return text.replace(" ", TIE) if len(text) <= _LONGEST_TIED else text


def notes(estimate: Estimate) -> list[str]:
    """They start with the estimate's `warnings`."""
    return [
        *estimate.warnings,
        *notes_on_rows(estimate.tally, estimate.selection),
        *estimate.estimator.notes(estimate),
        *_on_filling(estimate),
        *_on_offsets(estimate),
        *_on_aliases(estimate),
        *_on_inference(estimate),
        *_on_near_identities(estimate),
        *estimate.design.notes(),
        *estimate.notes,
    ]


def scale_note(estimate: Estimate) -> str | None:
    design, scale = estimate.design, estimate.design.response_scale
    if scale is None:
        return None
    note = f"Predictions are on the scale of {design.response}."
    if scale.logarithm and estimate.estimator.error_variance(estimate) is not None:
        how = spelt(python="back_transform=True", command="--back-transform")
        note += f" For {scale.original} itself, predict with {how}."
    return printable(note)


def _on_filling(estimate: Estimate) -> list[str]:
    if not estimate.design.fills:
        return []
    if not (filled := estimate.tally.filled):
        return ["No predictor had a gap to fill. In a new row, a gap takes the mean or the average level."]
    counts = listing(f"{count:,} in {printable(name)}" for name, count in filled.most_common())
    doubt = "the coefficients can be biased"
    if estimate.covariance:
        doubt += ", and the standard errors, tests and intervals take the filled values as known, so they can mislead"
    return [
        f"Gaps are filled: {counts}. A number takes its mean, with a term that marks the gap, and a category a level "
        f"of its own. That suits prediction, but {doubt}."
    ]


def _on_offsets(estimate: Estimate) -> list[str]:
    if not estimate.design.offsets:
        return []
    return [f"An offset's coefficient is held at 1, so R² and any F are those of {printable(estimate.design.target)}."]


def _on_aliases(estimate: Estimate) -> list[str]:
    aliasing, names = Aliasing(estimate), estimate.design.names
    found = [
        f"{names[position]} is aliased and has no estimate: {aliasing.cause(which)}."
        for which, position in enumerate(aliasing.positions[:_MOST_ALIASED])
    ]
    if len(aliasing.positions) > _MOST_ALIASED:
        found.append(f"{counted(len(aliasing.positions) - _MOST_ALIASED, 'more term')} aliased.")
    return found


def _on_near_identities(estimate: Estimate) -> list[str]:
    return [
        f"These terms are nearly dependent: {identity} (variance inflation {inflation:.0e}). Their separate "
        "estimates rest on the little that is left over. If that is only rounding, remove one."
        for identity, inflation in islice(near_identities(estimate), _MOST_NEAR_IDENTITIES)
    ]


def _on_inference(estimate: Estimate) -> list[str]:
    found = []
    if estimate.covariance is None:
        found.append(f"There are no p-values: {estimate.estimator.limitation(estimate)}.")
    elif estimate.df_resid <= 0:
        found.append("The fit passes through every row, with none to spare, so the standard errors are undefined.")
    elif estimate.solution.rss == 0:
        found.append("The fit is exact, so the standard errors are 0 and there are no tests.")
    if estimate.solution.error:
        digits = counted(digits_within(estimate.solution.error), "digit")
        found.append(
            f"The columns are so nearly dependent, or the fit so nearly exact, that only {digits} can be vouched for."
        )
    return found
