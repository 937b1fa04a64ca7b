"""The rows that have a level to themselves. Its effect fits such a row exactly, so the row shows nothing else."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..block import Block, Layout
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..sources import Batch
from .factors import Factor
from .summing import sum_by_level


def without_singletons(observations: Observations, factors: Sequence[Factor]) -> Observations | None:
    """None if there are none. It takes one pass, though dropping one row may leave another alone.

    Each level has its count of rows and the sums of their codes. Once its count is 1, those sums are that row's codes.
    """
    slots, frequencies = len(factors) + 1, observations.selection.has_frequencies
    layout = Layout(dense=slots, sparse=0, columns=np.arange(slots), targets=())
    of_codes = observations.mapped(partial(_codes_as_columns, factors, frequencies), layout)
    tables = [table[:, :slots].astype(np.int64) for table in sum_by_level(of_codes, factors, np.zeros(slots)).tables()]
    alone = [table[table[:, 0] == 1] for table in tables]
    if not any(map(len, alone)):
        return None
    while any(map(len, alone)):
        # A row may be alone in several factors, and is taken where it first is.
        rows = np.vstack([_not_alone_in(tables[:index], its_rows) for index, its_rows in enumerate(alone)])
        for column, table in enumerate(tables, 1):
            np.subtract.at(table, rows[:, column], rows)
        touched = [table[np.unique(rows[:, column])] for column, table in enumerate(tables, 1)]
        alone = [each[each[:, 0] == 1] for each in touched]
    return observations.filtered(partial(has_levels, factors, [table[:, 0] > 0 for table in tables]))


def has_levels(factors: Sequence[Factor], are_known: Sequence[np.ndarray], batch: Batch) -> np.ndarray:
    """Whether each row has, for every factor, one of the levels that are marked."""
    found = np.ones(batch.size, bool)
    for factor, is_known in zip(factors, are_known):
        codes = factor.codes(batch)
        found &= is_known.take(codes) & (codes >= 0)
    return found


def _not_alone_in(tables: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    for column, table in enumerate(tables, 1):
        rows = rows[table[rows[:, column], 0] != 1]
    return rows


def _codes_as_columns(factors: Sequence[Factor], frequencies: bool, chunk: Chunk) -> Block:
    codes = [factor.codes(chunk.batch) for factor in factors]
    return replace(chunk.block, predictors=codes, responses=[], weights=chunk.block.weights if frequencies else None)
