"""The values that columns are set to, and every combination of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..advice import option, suggestion
from ..display import quote
from ..errors import OptionError
from ..estimate import Estimate
from ..formula.dates import MICROSECONDS_A_DAY
from ..formula.filling import MISSING_LEVEL
from ..formula.levels import label_column
from ..sources import Batch, Categories, Times
from ..sources.columns import BOOLEAN, DATE, TEXT, Column
from ..table import keys_meant, term_key


class Variable(NamedTuple):
    """A column of the data that a model's terms are made from."""

    name: str
    kind: str  # as a `Reading` has it
    is_duration: bool
    carriers: tuple[str, ...]  # the columns of a batch that hold it: itself and its lags, as far as they are used
    is_category: bool
    levels: Sequence[str] | None  # if it is a category by itself in some term
    has_lags: bool = False

    @classmethod
    def all_of(cls, estimate: Estimate) -> dict[str, Variable]:
        """In the order of the formula. A column that has lags stands for them too."""
        design, lags = estimate.design.as_formula, estimate.selection.timeline.lags
        inputs = design.formula.inputs
        levels: dict[str, Sequence[str]] = {}
        for factor in design.formula.factors:
            if (name := label_column(factor)) and factor.text in design.levels:
                levels.setdefault(name, design.levels[factor.text])
        carriers: dict[str, list[str]] = {}
        for name in dict.fromkeys(name for each in design.formula.expressions for name in each.columns()):
            if name in inputs.values or name in inputs.labels:
                carriers.setdefault(lags[name].column if name in lags else name, []).append(name)
        found = {}
        for name, own in carriers.items():
            reading = design.readings[own[0]]
            found[name] = cls(
                name=name,
                kind=reading.kind,
                is_duration=reading.stored_as == "timedelta",
                carriers=tuple(own),
                is_category=reading.kind in (TEXT, BOOLEAN) or not set(own).isdisjoint(inputs.labels),
                levels=next((levels[each] for each in own if each in levels), None),
                has_lags=own != [name],
            )
        return found

    @classmethod
    def named(cls, estimate: Estimate, name: Any, *, derived: bool = True) -> Variable:
        """With `derived`, a category such as month(date) can be set apart from the column that it is made from."""
        variables, design = cls.all_of(estimate), estimate.design
        if not isinstance(name, str):
            raise OptionError(f"Give the name of one column, not a {type(name).__name__}.")
        if name in variables:
            return variables[name]
        if any(name in columns for columns in design.absorbed):
            raise OptionError(
                f'{quote(name)} is absorbed, and its effects have no errors. Write it as C({name}), before any "|".'
            )
        for factor in design.as_formula.formula.factors:
            if term_key(factor.label) in keys_meant(name) and (levels := design.as_formula.levels.get(factor.text)):
                if (column := label_column(factor)) in variables:
                    return variables[column]
                if derived:
                    return cls(name, TEXT, is_duration=False, carriers=(factor.text,), is_category=True, levels=levels)
        for term in design.terms:
            if term_key(term.label) in keys_meant(name) and term.columns:
                own = [each.name for each in variables.values() if term.columns & set(each.carriers)]
                raise OptionError(f"{quote(name)} is a term. Name the column that it is made from: {quote(own[0])}.")
        raise OptionError(f"No term uses a column {quote(name)}. {suggestion(name, list(variables))}")

    def numbers_in(self, batch: Batch) -> np.ndarray:
        """With NaN for a gap, and a date in days."""
        column, nulls = batch.values[self.carriers[0]], batch.nulls.get(self.carriers[0])
        values = column.days() if isinstance(column, Times) else column.astype(float, copy=False)
        return values if nulls is None else np.where(nulls, np.nan, values)

    def set_to(self, given: Any) -> Setting:
        """`given` is a value or several, as numbers, dates or their text."""
        values = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        if not values:
            raise OptionError(f"{option('at')} has no values for {quote(self.name)}. Give at least one.")
        if self.is_category:
            texts = np.array([self._level(each) for each in values], object)
            labels = list(dict.fromkeys(texts))
            position_of = {label: position for position, label in enumerate(labels)}
            codes = Categories(np.array([position_of[text] for text in texts]), np.array(labels, object))
            column = codes if self.kind == TEXT else self._column([_none_if_missing(text) for text in texts])
            return Setting(self, texts, column, codes)
        column = self._column(values)
        return Setting(self, _shown(column), column, None)

    def set_to_numbers(self, values: Iterable[float]) -> Setting:
        """A date's are days."""
        if self.kind != DATE or self.is_duration:
            return self.set_to(values)
        return self.set_to([np.datetime64(round(days * MICROSECONDS_A_DAY), "us") for days in values])

    def _level(self, value: Any) -> str:
        text = str(value)
        if isinstance(value, float | np.floating):
            (text,) = Categories.of(np.array([value])).texts() or [text]
        elif self.kind == DATE and text not in (self.levels or ()):
            (text,) = self._column([value]).categories().texts()
        if self.kind == BOOLEAN and text != MISSING_LEVEL:
            text = {"0": "False", "1": "True"}.get(text, text.title())
        if self.levels is not None and text not in self.levels:
            raise OptionError(f"{self.name} has no level {quote(text)}. {suggestion(text, self.levels)}")
        return text

    def _column(self, values: Sequence[Any]) -> Column:
        if self.kind == DATE:
            return Times(np.array([self._moment(each) for each in values]))
        return np.array([math.nan if each is None else self._number(each) for each in values])

    def _number(self, value: Any) -> float:
        try:
            number = float({"True": 1, "False": 0}.get(value, value))
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise OptionError(f"{self.name} holds numbers, and cannot be set to {quote(value)}. Give a finite one.")
        return number

    def _moment(self, value: Any) -> np.datetime64 | np.timedelta64:
        if self.is_duration:
            if isinstance(value, np.timedelta64) or hasattr(value, "total_seconds") or value is None:
                return np.timedelta64(value, "us")
            return np.timedelta64(round(self._number(value) * MICROSECONDS_A_DAY), "us")
        if isinstance(value, np.datetime64) or value is None:
            return np.datetime64(value).astype("datetime64[us]")
        from ..sources.parsing.dates import read_date

        if np.isnat(moment := read_date(str(value))):
            raise OptionError(f"{self.name} holds dates, and cannot be set to {quote(value)}. Write it as 2025-12-31.")
        return moment


class Setting(NamedTuple):
    """Some values of one variable, in each form that they are needed in."""

    variable: Variable
    shown: np.ndarray
    column: Column
    labels: Categories | None  # if it is a category


class Grid(NamedTuple):
    """Every combination of some settings. The last varies fastest."""

    batch: Batch
    shown: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, settings: Sequence[Setting]) -> Grid:
        shape = [len(each.shown) for each in settings]
        values, labels, shown, size = {}, {}, {}, math.prod(shape)
        for index, setting in enumerate(settings):
            rows = np.arange(size) // math.prod(shape[index + 1 :]) % shape[index]
            shown[setting.variable.name] = setting.shown[rows]
            for name in setting.variable.carriers:
                values[name] = setting.column[rows]
                if setting.labels is not None:
                    labels[name] = setting.labels[rows]

        def locate(rows: Sequence[int]) -> list[str]:
            return [" and ".join(f"{name} set to {column[row]}" for name, column in shown.items()) for row in rows]

        return cls(Batch(size, values, labels, locate=locate), shown)


def _none_if_missing(level: str) -> str | None:
    return None if level == MISSING_LEVEL else level


def _shown(column: Column) -> np.ndarray:
    """Whole days are shown without their time, and durations as days."""
    if not isinstance(column, Times):
        return column
    if column.moments.dtype.kind == "m":
        return column.days()
    days = column.moments.astype("datetime64[D]")
    return days if (days == column.moments).all() else column.moments
