"""Surveying many columns at once, where they hold numbers as a program writes them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..columns import NUMBER
from . import arrow
from .numbers import MISSING_WORDS, PlainRun, is_missing, plain_runs, read_numbers
from .survey import Sighting, Survey, Words

_WITNESSES = 8  # at a peek, how many of a column's values are tried with the other decimal mark


def add_columns(columns: list[tuple[Survey, Any]], start: int, *, complete: bool) -> None:
    """As `survey.add(array, start)` for each pair would. Unless `complete`, failures need not all be counted."""
    columns = [(survey, arrow.as_text(array)) for survey, array in columns]
    done: set[str] = set()
    for mark in map(str, columns[0][0].spellings(NUMBER)):
        is_like_number = re.compile(rf"[-+\d{mark}eE ]*").fullmatch
        likely = [
            (survey, array)
            for survey, array in columns
            if survey.name not in done
            and survey.takes_plain_numbers
            and len(array)
            and ((first := array[0].as_py() or "") in MISSING_WORDS or is_like_number(first))
        ]
        for _, of_one_type in groupby(likely, lambda pair: pair[1].type):
            done.update(_add_plain(list(of_one_type), mark, start, complete))
    for survey, array in columns:
        if survey.name not in done:
            survey.add(array, start)


def _add_plain(columns: list[tuple[Survey, Any]], mark: str, start: int, complete: bool) -> Iterator[str]:
    """The names of those that it could add. A column is tried alone if its run has one that is not plain."""
    surveys, arrays = zip(*columns)
    is_read = np.zeros(len(columns), bool)
    for run in plain_runs(arrays, mark):
        is_read[run.columns] = True
        yield from _add_run(surveys[run.columns], run, mark, start, complete)
    for position in np.flatnonzero(~is_read) if len(columns) > 1 else ():
        yield from _add_plain([columns[position]], mark, start, complete)


def _add_run(surveys: tuple[Survey, ...], run: PlainRun, mark: str, start: int, complete: bool) -> Iterator[str]:
    """A column is left out if the other mark could group its digits, as in 1.234: that takes a closer look."""
    options, (width, rows) = surveys[0].options, run.values.shape
    present = ~np.isnan(run.values)
    if not present.all():
        gaps = Words.of(run.texts.filter(arrow.from_flags(~present))).texts
        if not is_missing(gaps, options.missing_words).all():
            return
    if options.missing_words:
        present &= ~is_missing(pc.utf8_trim_whitespace(run.texts), options.missing_words).reshape(width, rows)

    other = {".": ",", ",": "."}[mark]
    marked = np.zeros((width, rows), bool)
    if not options.decimal_mark:
        marked = present & arrow.flags(pc.match_substring(run.texts, mark)).reshape(width, rows)
    tried = marked if complete else marked & (marked.cumsum(axis=1, dtype=np.int32) <= _WITNESSES)
    failed = np.zeros((width, rows), bool)
    if tried.any():
        texts = pc.utf8_trim_whitespace(run.texts.filter(arrow.from_flags(tried)))
        failed[tried] = np.isnan(read_numbers(texts, other, options.thousands))

    def first_sightings(cells: np.ndarray) -> list[Sighting | None]:
        found = zip(range(width), cells.argmax(axis=1).tolist(), cells.sum(axis=1).tolist())
        return [
            Sighting(start + row, run.texts[column * rows + row].as_py().strip()) if count else None
            for column, row, count in found
        ]

    for survey, values, marks, failures, failure, nonzero in zip(
        surveys,
        present.sum(axis=1).tolist(),
        marked.sum(axis=1).tolist(),
        failed.sum(axis=1).tolist(),
        first_sightings(failed),
        first_sightings(present & (run.values != 0)),
    ):
        if marks and not failure:
            continue
        if values:
            survey.kind = NUMBER
        if failure:
            survey.failures[other] += failures
            survey.first_failure.setdefault(other, failure)
        if nonzero:
            survey.first_of_unit.setdefault("", nonzero)
        yield survey.name
