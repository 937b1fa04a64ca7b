"""The tables of means, contrasts and slopes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..advice import option, spelt
from ..display import listing, printable, quote
from ..errors import OptionError
from ..estimate import Estimate
from ..formula.derivatives import has_jumps, varies_smoothly
from ..formula.levels import label_column
from ..formula.syntax import Node
from ..inference.multiplicity import ADJUSTMENTS, adjusted
from ..inference.quantities import Quantities
from ..limits import CONTRASTS, require_between, require_choice
from ..sources.columns import DATE, NUMBER
from ..subsets.grouping import group_columns
from ..table import Table, keys_meant, term_key, unused_name
from ..threads.blas import with_serial_blas
from .averages import Averages, over_reference_grid, over_rows
from .pairs import all_differences, all_pairs
from .population import Population
from .settings import Setting, Variable

FEW_VALUES = 12  # a number with no more than these needs no `at`


class Question(NamedTuple):
    """What is asked about one variable, with its options checked."""

    variable: Variable
    by: list[str]
    at: dict[str, Setting]

    @classmethod
    def of(cls, estimate: Estimate, name: Any, by: Any, at: Any) -> Question:
        variable = Variable.named(estimate, name)
        groups = group_columns(by)
        for each in groups:
            if not isinstance(each, str):
                raise OptionError(f"{option('by')} is a column's name, or a list of them, not a {type(each).__name__}.")
        given = {} if at is None else at if isinstance(at, Mapping) else {name: at}
        settings = {each: Variable.named(estimate, each).set_to(values) for each, values in given.items()}
        if both := [each for each in groups if each in settings]:
            raise OptionError(f"{quote(both[0])} is in both {option('by')} and {option('at')}. Leave it out of one.")
        return cls(variable, groups, settings)


def mean_predictions(estimate: Estimate, data: Any, question: Question, *, balanced: bool) -> Averages:
    """The variable asked about varies fastest."""
    variable, by, at = question
    if variable.name in by:
        raise OptionError(f"{quote(variable.name)} is the column that is set, so leave it out of {option('by')}.")
    if not balanced:
        _require_columns(estimate, by)
    to_set = [*(Variable.named(estimate, each) for each in by if balanced), variable]
    in_grid = [each for each in Variable.all_of(estimate).values() if each.is_category and balanced]
    to_list = [each.name for each in (*to_set, *in_grid) if each.levels is None and each.name not in at]
    population = Population.of(estimate, data, list(dict.fromkeys([*to_list, *(() if balanced else by)])))
    *groups, own = (at.get(each.name) or _every_value(estimate, each, population) for each in to_set)
    settings = [*groups, *(setting for name, setting in at.items() if name != variable.name), own]
    if balanced:
        return over_reference_grid(estimate, population, settings)
    return over_rows(estimate, population, settings, by)


def mean_quantities(estimate: Estimate, averages: Averages) -> Quantities:
    return Quantities.of(estimate, averages.weights, averages.constants, hold_effects=True)


def means_table(estimate: Estimate, data: Any, question: Question, *, balanced: bool, level: float) -> Table:
    require_between(option("level"), level, 0, 1)
    return _of_means(estimate, question, mean_predictions(estimate, data, question, balanced=balanced), level)


def contrasts_table(
    estimate: Estimate, data: Any, question: Question, *, balanced: bool, adjust: str | None, level: float
) -> Table:
    require_between(option("level"), level, 0, 1)
    adjust = _adjustment(adjust)
    averages = mean_predictions(estimate, data, question, balanced=balanced)
    return _of_contrasts(estimate, question, averages, adjust, level)


@with_serial_blas
def effect_tables(
    estimate: Estimate, data: Any, question: Question, *, balanced: bool, adjust: str | None, level: float
) -> dict[str, Table]:
    """A number's slopes, and the means and contrasts at any values given for it; or a category's."""
    require_between(option("level"), level, 0, 1)
    adjust, name, tables = _adjustment(adjust), question.variable.name, {}
    if not balanced and _has_slope(estimate, question.variable):
        tables["slopes"] = slopes_table(estimate, data, question, level=level)
    if not tables or name in question.at:
        averages = mean_predictions(estimate, data, question, balanced=balanced)
        tables["means"] = _of_means(estimate, question, averages, level)
        if len(set(averages.labels[name].tolist())) > 1:
            tables["contrasts"] = _of_contrasts(estimate, question, averages, adjust, level)
    return tables


def _adjustment(adjust: str | None) -> str:
    adjust = "none" if adjust is None else adjust
    require_choice(option("adjust"), adjust, ADJUSTMENTS)
    return adjust


def _of_means(estimate: Estimate, question: Question, averages: Averages, level: float) -> Table:
    notes = [f"Mean predictions of {_predicted(estimate)}.", *averages.notes]
    if estimate.effects:
        notes.append("They have no errors, since the absorbed effects have none. Their contrasts do.")
    notes += _on_lags(question.variable)
    return mean_quantities(estimate, averages).table(estimate, averages.labels, level, [" ".join(notes)])


def _of_contrasts(estimate: Estimate, question: Question, averages: Averages, adjust: str, level: float) -> Table:
    name = question.variable.name
    own = averages.labels[name]
    count = len(question.at[name].shown) if name in question.at else len(set(own.tolist()))
    families = len(own) // count
    if count < 2:
        raise OptionError(f"{quote(name)} has one value here, so there is nothing to compare it with.")
    if (pairs := families * math.comb(count, 2)) > CONTRASTS:
        raise OptionError(
            f"That is {pairs:,} contrasts, and the limit is {CONTRASTS:,}. Choose some in {option('at')}."
        )

    later, earlier = all_pairs(families, count)
    labels = {each: values[later] for each, values in averages.labels.items() if each != name}
    texts = np.array([_operand(value) for value in own], object)
    labels[unused_name("contrast", labels)] = (texts + " - ")[later] + texts[earlier]
    values, errors = found = all_differences(estimate, averages, count)
    notes = [f"Differences in the mean prediction of {_predicted(estimate)}.", *averages.notes]
    notes += _on_lags(question.variable)
    covariance = estimate.covariance
    if count == 2 or covariance is None or errors is None:
        return found.table(estimate, labels, level, [" ".join(notes)])
    notes.append(_ON_ADJUSTMENTS[adjust].format(" within each group" if families > 1 else ""))
    if adjust == "none":
        return found.table(estimate, labels, level, [" ".join(notes)])

    t = values / np.where(errors > 0, errors, np.nan)
    compared = np.union1d(later[~np.isnan(t)], earlier[~np.isnan(t)])
    means = np.bincount(compared // count, minlength=families)
    p, critical = adjusted(t.reshape(families, -1), means=means, df=covariance.df, level=level, adjust=adjust)
    margins = critical[later // count] * errors
    columns = {"estimate": values, "std_error": errors, "t": t, "p": p.ravel()}
    columns |= {"ci_low": values - margins, "ci_high": values + margins}
    return found.table_of(estimate, labels, columns, [" ".join(notes)])


_ON_ADJUSTMENTS = {
    "tukey": "The p-values and intervals allow for all the comparisons{}, by Tukey's method.",
    "holm": "The p-values allow for all the comparisons{} by Holm's method, and the intervals by Bonferroni's.",
    "none": "The p-values and intervals make no allowance for there being several comparisons.",
}


def mean_slopes(estimate: Estimate, data: Any, question: Question) -> Averages:
    variable, by, at = question
    _require_columns(estimate, by)
    if not _has_slope(estimate, variable):
        raise OptionError(f"{quote(variable.name)} enters the model only in steps, so it has no slope. Use contrasts.")
    averages = over_rows(estimate, Population.of(estimate, data, by), list(at.values()), by, slope_in=variable)
    if steps := [each.label for each in _factors(estimate) if has_jumps(each, set(variable.carriers))]:
        averages.notes.append(f"The jumps in {printable(listing(steps))} are not counted.")
    return averages


def slopes_table(estimate: Estimate, data: Any, question: Question, *, level: float) -> Table:
    require_between(option("level"), level, 0, 1)
    averages, variable = mean_slopes(estimate, data, question), question.variable
    unit = "day" if variable.kind == DATE else "unit"
    notes = [printable(f"The change in {_predicted(estimate)} per {unit} of {variable.name}."), *averages.notes]
    labels = {unused_name("term", averages.labels): np.full(len(averages.weights), variable.name, object)}
    found = Quantities.of(estimate, averages.weights, averages.constants)
    return found.table(estimate, labels | dict(averages.labels), level, [" ".join(notes + _on_lags(variable))])


def _factors(estimate: Estimate) -> list[Node]:
    formula = estimate.design.as_formula.formula
    return [*formula.factors, *formula.offsets]


def _has_slope(estimate: Estimate, variable: Variable) -> bool:
    is_smooth = (varies_smoothly(each, set(variable.carriers)) for each in _factors(estimate))
    return variable.kind in (NUMBER, DATE) and any(is_smooth)


def _derived_categories(estimate: Estimate) -> list[Node]:
    """Such as month(day) and cut(x, ...), whose levels are in no column of the data."""
    levels = estimate.design.as_formula.levels
    return [each for each in _factors(estimate) if each.text in levels and label_column(each) is None]


def _require_columns(estimate: Estimate, by: Sequence[str]) -> None:
    derived = {term_key(each.label) for each in _derived_categories(estimate)}
    for name in by:
        if derived & keys_meant(name):
            raise OptionError(
                f"{option('by')} groups the rows by columns of the data, and {quote(name)} is a term. Give its levels "
                f"in {option('at')}, or add it to the data as a column."
            )


def _every_value(estimate: Estimate, variable: Variable, population: Population) -> Setting:
    if variable.levels is not None:
        return variable.set_to(variable.levels)
    values = population.distinct(variable.name)
    if len(values) > FEW_VALUES and not variable.is_category:
        chosen = ", ".join(repr(str(each)) if variable.kind == DATE else str(each) for each in values[[0, -1]])
        example = spelt(python=f"at={{{variable.name!r}: [{chosen}]}}", command=f"--at {variable.name}=A,B,...")
        remedies = [f"Choose some, as in {printable(example)}"]
        made = [each for each in _derived_categories(estimate) if set(each.columns()) <= set(variable.carriers)]
        if made:
            remedies.append(f"name the category that is made from it, {quote(made[0].label)}")
        if _has_slope(estimate, variable):
            remedies.append(spelt(python="ask for its slopes", command="for its slopes leave out --balanced"))
        raise OptionError(f"{quote(variable.name)} has {len(values):,} different values. {'; or '.join(remedies)}.")
    return variable.set_to(values)


def _predicted(estimate: Estimate) -> str:
    return printable(estimate.estimator.predicted(estimate.design.response))


def _operand(value: Any) -> str:
    """In brackets if its own dashes would be read as the subtraction."""
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return f"({text})" if " - " in text or text.startswith("-") else text


def _on_lags(variable: Variable) -> list[str]:
    if not variable.has_lags:
        return []
    return [f"{printable(variable.name)} changes in every period at once, so its lags change too."]
