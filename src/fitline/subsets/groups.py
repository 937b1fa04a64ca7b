"""One fit for each group. A batched loop solves those it can vouch for, and the main solver takes the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..display import listing
from ..errors import FitlineError
from ..fitting.observations import Observations
from ..fitting.precision import PROMISE
from ..inference.statistics import r_squared, reference_df, std_errors, t_tests
from ..sources import Batch, MemorySource, Source
from ..sources.columns import concatenate
from ..specification import Specification
from ..table import Table, unused_name
from ..threads import ordered_map
from .grouping import Grouping
from .loops import add_to_groups, scratch
from .sums import MOST_COLUMNS, SHORT_SUM, Rows, Sums, by_name, has_times

# How many values of the groups that need a fit of their own are held in memory at once.
_GATHERED_VALUES = 2**24
_BATCH_ROWS = 2**16
# With this many groups their sums outgrow the cache, and a radix sort can still bring each one's rows together.
_WORTH_SORTING = range(2**10, 2**16)


@dataclass
class _Results:
    estimates: np.ndarray
    errors: np.ndarray
    n: np.ndarray
    df: np.ndarray
    r_squared: np.ndarray
    reasons: dict[int, str]


def fit_each_group(specification: Specification, source: Source, by: Sequence[str]) -> Table:
    observations, grouping = specification.observations(source), Grouping(source, by)
    names = observations.recipe.design.names
    sizes, sums = _sum_groups(
        observations, grouping, specification.is_plain(observations.recipe.design) and len(names) <= MOST_COLUMNS
    )
    if sums:
        results, hard = _solved(observations, sums, sizes)
    else:
        blank = partial(np.full, fill_value=np.nan)
        shape, count = (grouping.count, len(names)), grouping.count
        results, hard = _Results(blank(shape), blank(shape), np.zeros(count), blank(count), blank(count), {}), sizes > 0
    for group, rows, only in _gathered(source, grouping, np.flatnonzero(hard), sizes):
        results.estimates[group] = results.errors[group] = results.r_squared[group] = np.nan
        try:
            estimate = specification.fit(specification.observations(rows, only))
        except FitlineError as error:
            results.reasons[group] = str(error)
            continue
        results.estimates[group] = by_name(names, estimate, estimate.solution.estimates)
        if not estimate.why_no_inference:
            results.errors[group] = by_name(names, estimate, std_errors(estimate))
        results.n[group], results.df[group], results.r_squared[group] = (
            estimate.tally.n,
            reference_df(estimate),
            r_squared(estimate),
        )
        if estimate.descent and not estimate.descent.converged:
            results.reasons[group] = estimate.descent.note
        elif changed := estimate.design.baselines().items() - observations.recipe.design.baselines().items():
            results.reasons[group] = "has its own baseline: " + listing(
                f"{name} = {level}" for name, level in sorted(changed)
            )
        elif estimate.error:
            results.reasons[group] = f"vouched to only {max(int(-np.log10(estimate.error)), 0)} digits"
    return _table(results, names, grouping, np.flatnonzero(sizes), specification)


def _sum_groups(
    observations: Observations, grouping: Grouping, batched: bool
) -> tuple[np.ndarray, tuple[Sums, bool] | None]:
    """Each group's rows of input; and if `batched`, its sums and whether they were compensated."""
    recipe, source = observations.recipe, observations.source
    sizes, sums = np.zeros(grouping.count, np.int64), Sums.zeros(grouping.count if batched else 0, recipe)
    compensated = not isinstance(source, MemorySource) or source.whole.size > SHORT_SUM * grouping.count
    lost = np.zeros((len(sums.counts), sums.products.shape[1] * compensated))

    def prepared(batch: Batch) -> tuple[np.ndarray, Rows | None]:
        # Making the block finds faults in the data, which are no one group's to bear.
        codes, block = grouping.codes(batch), recipe.chunk(batch, has_times(recipe)).block
        if batched and grouping.count in _WORTH_SORTING:
            order = np.argsort(codes.astype(np.uint16), kind="stable")
            codes, block = codes.take(order), block.take(order)
        return codes, Rows.of(recipe, block) if batched else None

    runs = (run for batch in source.batches(_BATCH_ROWS) for run in batch.runs(_BATCH_ROWS))
    intercept, room = recipe.design.layout.intercept, scratch(sums.shifts.shape[1] if batched else 1)
    for codes, rows in ordered_map(prepared, runs):
        np.add.at(sizes, codes, 1)
        if rows:
            with np.errstate(all="ignore"):
                add_to_groups(len(codes) * sums.products.shape[1], rows, codes, intercept, room, sums, lost)
    if compensated:
        sums.products[:] += lost
    return sizes, (sums, compensated) if batched else None


def _solved(observations: Observations, summed: tuple[Sums, bool], sizes: np.ndarray) -> tuple[_Results, np.ndarray]:
    sums, compensated = summed
    fits = sums.solve(observations.recipe, 0 if compensated else sizes)
    df = sums.counts - fits.rank
    with np.errstate(all="ignore"):
        errors = np.sqrt(fits.variances * (fits.rss / np.where(df > 0, df, np.nan))[:, None])
        explained = np.where(fits.total_squares > 0, 1 - fits.rss / fits.total_squares, np.nan)
    hard = ~(fits.overall_error <= PROMISE)
    if observations.recipe.design.layout.sparse:  # which level is the baseline depends on which the group has
        hard |= df == 0
    return _Results(fits.estimates, errors, sums.counts, df, explained, {}), hard & (sums.counts > 0)


def _gathered(
    source: Source, grouping: Grouping, groups: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[int, Source, partial[np.ndarray] | None]]:
    """Each group's rows: in memory, several groups to a pass, or for a very large one as a filter on the source."""
    budget = np.inf if isinstance(source, MemorySource) else _GATHERED_VALUES // len(source.readings)
    large = sizes[groups] > budget
    for group in groups[large]:
        yield group, source, partial(_is_member, grouping, group)
    groups = groups[~large]
    for chosen in (
        np.split(groups, np.flatnonzero(np.diff(np.cumsum(sizes[groups]) // budget)) + 1) if len(groups) else ()
    ):
        wanted = np.zeros(grouping.count, bool)
        wanted[chosen] = True
        parts = []
        for batch in source.batches(2**62):
            codes = grouping.codes(batch)
            rows = np.flatnonzero(wanted[codes])
            parts.append((batch.take(rows), codes[rows], batch.start + rows))
        batches, codes, positions = (
            [part[0] for part in parts],
            *(np.concatenate([part[i] for part in parts]) for i in (1, 2)),
        )
        whole = concatenate(batches, lambda rows, positions=positions: source.places(positions[list(rows)].tolist()))  # type: ignore[misc]
        order = np.argsort(codes, kind="stable")
        for group, rows in zip(chosen, np.split(order, np.cumsum(sizes[chosen])[:-1])):
            yield group, MemorySource(whole.take(rows), source.readings), None


def _is_member(grouping: Grouping, group: int, batch: Batch) -> np.ndarray:
    return grouping.codes(batch) == group


def _table(
    results: _Results, names: tuple[str, ...], grouping: Grouping, groups: np.ndarray, specification: Specification
) -> Table:
    estimates, errors, n = results.estimates[groups], results.errors[groups], results.n[groups].astype(np.int64)
    t, p = t_tests(estimates, errors, results.df[groups, None])
    status = np.full(grouping.count, "ok", object)
    if not specification.method.penalty:
        status[~(results.df > 0)] = "as many terms as rows, so no standard errors"
    lacking = np.isnan(results.estimates)
    deficient = np.flatnonzero(lacking.any(axis=1))
    if len(deficient):
        patterns, members = np.unique(np.packbits(lacking[deficient], axis=1), axis=0, return_inverse=True)
        terms = [listing(np.array(names)[np.unpackbits(pattern, count=len(names)) > 0]) for pattern in patterns]
        causes = "constant, absent or dependent on other terms here", "there are too few rows"
        reasons = np.array([[f"no estimate for {text}: {cause}" for cause in causes] for text in terms], object)
        status[deficient] = reasons[members.ravel(), (results.n[deficient] < len(names)).astype(int)]
    status[results.n == 0] = "no complete rows"
    for group, message in results.reasons.items():
        status[group] = message
    columns = {name: labels.repeat(len(names)) for name, labels in grouping.labels(groups).items()}
    by_term = {"estimate": estimates, "std_error": errors, "t": t, "p": p}
    by_group = {"n": n, "r_squared": results.r_squared[groups], "status": status[groups]}
    ours = {"term": np.tile(np.array(names, object), len(groups))} | {
        name: values.ravel() for name, values in by_term.items()
    }
    for name, values in (ours | {name: values.repeat(len(names)) for name, values in by_group.items()}).items():
        columns[unused_name(name, columns)] = values
    return Table(columns)
