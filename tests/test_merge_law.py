"""The law that threads, streams, updates and Dask rest on, for every class that has a `merge`:

however some rows are cut into runs, and however the merges are bracketed, the result is the summary of all the rows.
"""

import dataclasses
import importlib
import pkgutil
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from helpers import panel
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.diagnostics import check, correlation, influential, masking, normality
from fitline.effects.factors import factors_of
from fitline.effects.pairs import Pairs
from fitline.effects.summing import PanelSums
from fitline.estimators.discounting.medians import Bracketed
from fitline.estimators.quantile import bands
from fitline.estimators.quantile.coordinates import Coordinates
from fitline.estimators.quantile.errors import KernelSums, ResidualSpread
from fitline.extended import ALL_SLICES, Extended, rounded
from fitline.formula import Formula
from fitline.formula.filling import Observed
from fitline.formula.learning import PassSummary, first_draft
from fitline.formula.mean_rows import MeanRows, Rows
from fitline.inference.covariance import confined, fixed_rows, hac, hc
from fitline.inference.covariance.cluster_scores import ByCluster, ClusterScores, ScorePass
from fitline.inference.covariance.lagged_products import LaggedProducts
from fitline.inference.fingerprint import Fingerprint
from fitline.inference.prediction import Predictor
from fitline.inference.projection import Projection
from fitline.marginal.averages import CellSums
from fitline.marginal.settings import Grid, Variable
from fitline.moments import KeyedSums, Moments, moments_of
from fitline.moments.keyed import PendingSums
from fitline.moments.quantiles import Histogram
from fitline.report import points
from fitline.rows import folds, learning, responses
from fitline.rows.keys import Keys
from fitline.rows.recipe import Sums
from fitline.rows.selection import RowSelection
from fitline.rows.tally import Tally
from fitline.selection.scores import Scores
from fitline.selection.scoring import ErrorSums
from fitline.sources import Request, watch
from fitline.specification import specify

ROWS = 4500  # more than a picture samples
FRAME = panel(ROWS)
FRAME.loc[::17, "x"] = FRAME.loc[4000::50, "f"] = np.nan
FRAME.loc[::23, "w"] = 0
FRAME.loc[5::400, "y"] += 60  # outliers
FRAME.loc[[9, 3001], ["g", "z"]] = [["one", 2.0], ["two", 3.0]]  # rows of leverage 1
FRAME.loc[7::90, "firm"] = -999
FRAME.loc[8::40, "firm"] = -8
OPTIONS = {"where": "z < 8 & h != 'none' & log(firm - 3) > 0 | z < 4", "weights": "w", "by": ["firm"]}

(SPECIFICATION,), SOURCE = specify(["y ~ x + scale(z) + g"], FRAME, **OPTIONS)
OBSERVATIONS = SPECIFICATION.observations(SOURCE)
RECIPE, SELECTION = OBSERVATIONS.recipe, OBSERVATIONS.selection
DRAFT = first_draft(SPECIFICATION.template, SOURCE.readings, 100)
LEVELS_DRAFT = first_draft(Formula.of("y ~ x*g"), SOURCE.readings, 100)
REQUEST = Request(["y", "x", "firm"], passes=SELECTION.where.holds)
PROJECTION = Projection(SPECIFICATION.fit(OBSERVATIONS))
FOLDS = folds.seeded_folds(3, 0, OBSERVATIONS)
(SEVERAL,), SEVERAL_SOURCE = specify(["y + f + z ~ x"], FRAME, several_responses=True)
SEVERAL_DESIGNS = responses.designs_by_pattern(SEVERAL.template, SEVERAL_SOURCE, SEVERAL.selection, 100)
(PANEL,), PANEL_SOURCE = specify(["y ~ x | firm + year"], FRAME, weights="w")
PANEL_RECIPE, FACTORS = PANEL.observations(PANEL_SOURCE).recipe, factors_of(PANEL_SOURCE, [["firm"], ["year"]])


def panel_sums(start, stop):
    return PanelSums.of(PANEL_RECIPE, FACTORS, np.zeros(3), True, PANEL_SOURCE.whole.slice(start, stop))


def of_chunk(function):
    return lambda start, stop: function(RECIPE.chunk(SOURCE.whole.slice(start, stop)))


def held_out_scores(chunk):
    block = chunk.block.kept()
    errors = np.where(block.weights < 2.9, PROJECTION.linear.residuals(block), np.nan)
    return Scores.of_rows(block.response, errors, block.weights, frequencies=False).summed()


def by_cluster(chunk):
    return ScorePass(PROJECTION, RECIPE, [Keys.of(SOURCE, "firm")], 1.0).of_batch(chunk.batch)


def cluster_scores(chunk):
    return by_cluster(chunk).scores[0]


def by_pattern(start, stop):
    sums = partial(responses._sums, SEVERAL.selection)
    return responses._by_pattern(SEVERAL_DESIGNS, sums, SEVERAL_SOURCE.whole.slice(start, stop))


def cell_sums(chunk):
    estimate = PROJECTION.estimate
    z = Variable.named(estimate, "z")
    mean_rows = MeanRows(estimate.design, Grid.of([z.set_to([2, 3])]).batch)
    rows = Rows(chunk.batch, chunk.keep, cells=(chunk.batch.values["y"] > 0).astype(int), cell_count=2)
    return CellSums.of(estimate, mean_rows, [z], rows)


def watched(chunk):
    return watch.Watch.of(chunk.batch, REQUEST)._replace(totals={0: watch.Totals.of(chunk.batch, REQUEST)})


SOLUTION = PROJECTION.estimate.solution
STAGE = bands.Stage(
    PROJECTION, Coordinates(PROJECTION), SOLUTION.shift, rounded(SOLUTION.centred), share=1, jitter_size=1e-6, q=0.5
)
TRIAL = bands.Trial(1.1 * STAGE.centred, duals=np.array([-0.5, 0.5]), tolerance=1e-9, splits=True)
QUANTILE = Projection(SPECIFICATION._replace(estimator=fitline.Quantile()).fit(OBSERVATIONS))
reduced = partial(STAGE.reduced, bands.Band(10, 10, spanning=np.array([4, 80])))


def evidence(chunk):
    return check.gather(PROJECTION, chunk)[0]


# For each class, how to summarise the rows from `start` up to `stop`.
SUMMARIES = {
    Moments: of_chunk(lambda chunk: moments_of(chunk.block, ALL_SLICES)),
    KeyedSums: of_chunk(lambda chunk: cluster_scores(chunk).dense.total()),
    PendingSums: of_chunk(lambda chunk: cluster_scores(chunk).dense),
    Tally: of_chunk(lambda chunk: chunk.tally),
    Sums: of_chunk(lambda chunk: RECIPE.sums(chunk.batch)),
    PassSummary: of_chunk(lambda chunk: DRAFT.summarise(chunk.batch, chunk.keep, None)),
    learning.Seen: of_chunk(lambda chunk: learning.look(SELECTION, DRAFT, chunk.batch)),
    folds.FoldSums: of_chunk(partial(folds._sum_chunk, FOLDS, 0, False)),
    PanelSums: panel_sums,
    Pairs: lambda start, stop: panel_sums(start, stop).pairs[0],
    responses.ByPattern: by_pattern,
    hc.ScoreMoments: of_chunk(partial(hc.Heteroskedastic("HC3")._score_moments, PROJECTION, 1.0)),
    ClusterScores: of_chunk(cluster_scores),
    ByCluster: of_chunk(by_cluster),
    confined.Confinement: of_chunk(lambda chunk: by_cluster(chunk).confinements[0]),
    LaggedProducts: of_chunk(lambda chunk: hac._summaries(PROJECTION, 1.0, 4, chunk)[0]),
    fixed_rows.FixedRows: of_chunk(lambda chunk: hac._summaries(PROJECTION, 1.0, 4, chunk)[1]),
    Fingerprint: of_chunk(lambda chunk: evidence(chunk).fingerprint),
    check.Evidence: of_chunk(evidence),
    normality.PowerSums: of_chunk(lambda chunk: evidence(chunk).powers),
    correlation.Differences: of_chunk(lambda chunk: evidence(chunk).differences),
    influential.Suspects: of_chunk(lambda chunk: evidence(chunk).suspects),
    points.RandomSample: of_chunk(lambda chunk: points.RandomSample.of(points._points(PROJECTION, chunk, False))),
    Scores: of_chunk(held_out_scores),
    ErrorSums: of_chunk(
        lambda chunk: ErrorSums.of(
            Predictor(PROJECTION, unseen="missing"), RowSelection(SELECTION.weights), chunk.batch
        )
    ),
    learning.SeenAndSummed: of_chunk(lambda chunk: learning.SeenAndSummed.of(LEVELS_DRAFT, SELECTION, chunk.batch)),
    Observed: lambda start, stop: Observed.of("x", SOURCE.whole.slice(start, stop), None, None),
    Histogram: lambda start, stop: Histogram.of(np.add.outer(FRAME.z[start:stop].to_numpy(), range(5)).ravel(), None),
    CellSums: of_chunk(cell_sums),
    bands.Held: of_chunk(lambda chunk: reduced(chunk).held),
    bands.Reduced: of_chunk(reduced),
    bands.Strays: of_chunk(partial(STAGE.strays, [TRIAL], np.array([4, 80]), np.array([1, 3000]), ROWS)),
    ResidualSpread: of_chunk(partial(ResidualSpread.of, QUANTILE, 0.5, None)),
    KernelSums: of_chunk(partial(KernelSums.of, QUANTILE, 1.0)),
    Bracketed: lambda start, stop: Bracketed.of(FRAME.z[start:stop].to_numpy(), None, (3.0, 6.0)),
    masking.Pulls: lambda start, stop: masking.Pulls.of(FRAME.y[start:stop].to_numpy(), np.arange(start, stop), 1.0),
    watch.End: of_chunk(lambda chunk: watched(chunk).ends.get("firm", [watch.End(1, np.inf)])[0]),
    watch.Totals: of_chunk(lambda chunk: watch.Totals.of(chunk.batch, REQUEST)),
    watch.Watch: of_chunk(watched),
}


def contents(summary):
    """What a summary says about its rows, as nested dicts. The shift of moments, and their rounding, say nothing."""
    if isinstance(summary, Moments):
        slots = np.arange(summary.dense_products.shape[1])
        return rounded(summary.extended().about(np.zeros(len(summary.shift))).gram(slots))
    if isinstance(summary, Extended):
        return rounded(summary)
    if isinstance(summary, PendingSums):
        return summary.table().astype(float)
    if isinstance(summary, Pairs):
        return summary.sparse().toarray()
    if isinstance(summary, PanelSums):  # its longest running sum depends on the runs
        summary = summary._replace(heaviest=None)
    if isinstance(summary, learning.SeenAndSummed):
        summary = {"seen": summary.seen, "names": summary.design.names, "moments": summary.moments}
    if dataclasses.is_dataclass(summary):
        summary = {field.name: getattr(summary, field.name) for field in dataclasses.fields(summary)}
    elif hasattr(summary, "_asdict"):
        summary = summary._asdict()
    elif isinstance(summary, list):
        summary = dict(enumerate(summary))
    return {key: contents(value) for key, value in summary.items()} if isinstance(summary, dict) else summary


def assert_same(found, expected, place=""):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        for key in expected:
            assert_same(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, float | np.ndarray):
        assert np.shape(found) == np.shape(expected), place
        size = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12 * size, equal_nan=place.endswith("residual"))
    else:
        assert found == expected, place


# Cuts fall anywhere, and often so close together that a run is empty or shorter than Newey-West's lags.
cuts = st.lists(st.integers(0, ROWS) | st.integers(0, 12) | st.integers(3995, 4005), min_size=1, max_size=7)


@pytest.mark.parametrize("kind", SUMMARIES, ids=lambda kind: kind.__name__)
@settings(max_examples=25)
@given(cuts=cuts, random=st.randoms(use_true_random=False))
def test_merging_runs_gives_the_summary_of_all_the_rows(kind, cuts, random):
    summarise = SUMMARIES[kind]
    runs = [summarise(start, stop) for start, stop in pairwise([0, *sorted(cuts), ROWS])]
    while len(runs) > 1:
        at = random.randrange(len(runs) - 1)
        runs[at : at + 2] = [runs[at].merge(runs[at + 1])]
    assert type(runs[0]) is kind
    assert_same(contents(runs[0]), contents(summarise(0, ROWS)))


def test_every_class_that_merges_is_held_to_it():
    names = (module.name for module in pkgutil.walk_packages(fitline.__path__, "fitline."))
    modules = [importlib.import_module(name) for name in names if name != "fitline.__main__"]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    merging = {each for each in classes if each.__module__.startswith("fitline") and "merge" in vars(each)}
    assert {each for each in merging if not getattr(each, "_is_protocol", False)} == set(SUMMARIES)
