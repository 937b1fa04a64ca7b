"""What each group's fit gave, and the table of them all."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from ..display import digits_within, listing
from ..estimate import Estimate
from ..formula import Design
from ..inference.aliasing import near_identities
from ..inference.coefficients import std_errors, t_tests
from ..inference.covariance.sandwich import lacking_errors
from ..rows.observations import Observations
from ..solvers.batched import Fits
from ..table import unused_name
from .group_errors import GroupErrors
from .group_prediction import GroupFits
from .group_table import GroupTable
from .grouping import Grouping
from .lines import Lines
from .sums import SubsetSums, by_name


@dataclass(kw_only=True)
class GroupResults:
    """A row or a value for each group, with NaN for what it lacks."""

    design: Design  # of all the rows
    estimates: np.ndarray  # (groups, coefficients)
    std_errors: np.ndarray
    n: np.ndarray
    df: np.ndarray  # of the t tests
    r_squared: np.ndarray
    error_variances: np.ndarray
    lines: Lines
    own: dict[int, Estimate] = field(default_factory=dict)  # by group: the fits that `lines` cannot hold
    remarks: dict[int, str] = field(default_factory=dict)  # by group; each replaces the usual status
    why_no_errors: dict[int, str] = field(default_factory=dict)  # by group; each is added to its status

    @classmethod
    def blank(cls, design: Design, groups: int) -> GroupResults:
        estimates, errors = np.full((2, groups, len(design.names)), np.nan)
        df, r_squared, error_variances = np.full((3, groups), np.nan)
        return cls(
            design=design,
            estimates=estimates,
            std_errors=errors,
            n=np.zeros(groups),
            df=df,
            r_squared=r_squared,
            error_variances=error_variances,
            lines=Lines.blank(design, groups),
        )

    @classmethod
    def of_batch(cls, design: Design, sums: SubsetSums, fits: Fits, left_out: np.ndarray | None = None) -> GroupResults:
        """`left_out` is what the solver was given."""
        df = sums.counts - fits.rank
        with np.errstate(all="ignore"):
            residual_variances = fits.rss / np.where(df > 0, df, np.nan)
            errors = np.sqrt(fits.variances * residual_variances[:, None])
            r_squared = np.where(fits.total_squares > 0, 1 - fits.rss / fits.total_squares, np.nan)
        return cls(
            design=design,
            estimates=fits.estimates,
            std_errors=errors,
            n=sums.counts,
            df=df,
            r_squared=r_squared,
            error_variances=residual_variances,
            lines=Lines.of_batch(design, sums, fits, left_out),
        )

    @classmethod
    def of_penalised_batch(cls, design: Design, sums: SubsetSums, fits: Fits) -> GroupResults:
        """They have no tests, and the penalty takes no degrees of freedom from their errors' variance."""
        with np.errstate(all="ignore"):
            variances = fits.rss / sums.counts
        return replace(cls.of_batch(design, sums, fits), df=np.full(len(variances), np.nan), error_variances=variances)

    def put(self, groups: np.ndarray, found: GroupResults) -> None:
        """Replace what it has of some groups, which are numbered from 0 in `found`."""
        for name in ("estimates", "std_errors", "n", "df", "r_squared", "error_variances"):
            getattr(self, name)[groups] = getattr(found, name)
        self.lines.put(groups, found.lines)
        numbers = groups.tolist()
        self.own |= {numbers[group]: estimate for group, estimate in found.own.items()}
        self.remarks |= {numbers[group]: remark for group, remark in found.remarks.items()}
        self.why_no_errors |= {numbers[group]: reason for group, reason in found.why_no_errors.items()}

    def record_errors(self, robust: GroupErrors) -> None:
        is_lacking = np.isnan(robust.std_errors) & ~np.isnan(self.std_errors)
        self.std_errors, self.df, names = robust.std_errors, robust.df, np.array(self.design.names, object)
        for group in np.flatnonzero(is_lacking.any(axis=1)).tolist():
            self.remarks[group] = _no_robust_error(names[is_lacking[group]])

    def record_baselines(self, groups: np.ndarray, baselines: dict[str, np.ndarray]) -> None:
        """By category, the baseline of each of the groups, or None where it has the design's."""
        for group, *levels in zip(groups.tolist(), *baselines.values()) if baselines else ():
            if own := [(name, level) for name, level in zip(baselines, levels) if level is not None]:
                self.remarks[group] = _own_baselines(own)

    def record(self, group: int, estimate: Estimate) -> None:
        self.remarks.pop(group, None)
        names, errors, covariance = self.design.names, std_errors(estimate), estimate.covariance
        self.estimates[group] = by_name(names, estimate, estimate.solution.estimates)
        self.std_errors[group] = np.nan if errors is None else by_name(names, estimate, errors)
        self.n[group] = estimate.tally.n
        self.df[group] = covariance.df if covariance else np.nan
        self.r_squared[group] = estimate.estimator.r_squared(estimate)
        variance = estimate.estimator.error_variance(estimate)
        self.error_variances[group] = np.nan if variance is None else variance
        self.lines.remove(group)
        if not self.lines.adopt(group, estimate):
            self.own[group] = estimate
        # No group has errors under a penalty.
        if errors is None and estimate.fit.converged and estimate.estimator.keyword != "penalty":
            self.why_no_errors[group] = estimate.estimator.limitation(estimate)
        if not estimate.fit.converged:
            self.remarks[group] = " ".join(estimate.estimator.notes(estimate))
        elif warnings := estimate.estimator.warnings(estimate):
            self.remarks[group] = " ".join(warnings)
        elif own := estimate.design.baselines().items() - self.design.baselines().items():
            self.remarks[group] = _own_baselines(own)
        elif estimate.solution.error:
            self.remarks[group] = f"vouched to only {digits_within(estimate.solution.error)} digits"
        elif near := next(near_identities(estimate), None):
            self.remarks[group] = f"nearly dependent: {near[0]}"
        elif estimate.sandwich and estimate.df_resid > 0 and (lacking := lacking_errors(estimate)):
            self.remarks[group] = _no_robust_error(lacking)

    def record_refusal(self, group: int, reason: str) -> None:
        self.estimates[group] = self.std_errors[group] = self.r_squared[group] = np.nan
        self.df[group] = self.error_variances[group] = np.nan
        self.n[group] = 0
        self.lines.remove(group)
        self.remarks[group] = reason

    def table(
        self, observations: Observations, grouping: Grouping, has_rows: np.ndarray, notes: list[str], drops_terms: bool
    ) -> GroupTable:
        """A row for each term of each group that has rows."""
        names, groups = np.array(self.design.names, object), np.flatnonzero(has_rows)
        is_complete = ~np.isnan(self.estimates).any(axis=1)
        estimates, errors = self.estimates[groups], self.std_errors[groups]
        t, p = t_tests(estimates, errors, self.df[groups, None])
        ours = {
            "term": np.tile(names, len(groups)),
            "estimate": estimates.ravel(),
            "std_error": errors.ravel(),
            "t": t.ravel(),
            "p": p.ravel(),
            "n": self.n[groups].astype(np.int64).repeat(len(names)),
            "r_squared": self.r_squared[groups].repeat(len(names)),
            "status": self._statuses(is_complete)[groups].repeat(len(names)),
        }
        columns = {name: labels.repeat(len(names)) for name, labels in grouping.labels(groups).items()}
        for name, values in ours.items():
            columns[unused_name(name, columns)] = values
        fits = GroupFits(
            grouping=grouping,
            selection=observations.selection,
            options=observations.source.options,
            lines=self.lines,
            own=self.own,
            has_rows=has_rows,
            n=self.n,
            is_complete=is_complete,
            error_variances=self.error_variances,
            drops_terms=drops_terms,
        )
        return GroupTable(columns, notes, fits)

    def _statuses(self, is_complete: np.ndarray) -> np.ndarray:
        """Each later reason overrides the earlier ones."""
        statuses = np.full(len(self.n), "ok", object)
        statuses[self.df <= 0] = "as many terms as rows, so no standard errors"
        deficient = np.flatnonzero(~is_complete)
        if len(deficient):
            statuses[deficient] = self._missing_estimates(deficient)
        statuses[self.n == 0] = "no complete rows"
        for group, remark in self.remarks.items():
            statuses[group] = remark
        for group, reason in self.why_no_errors.items():
            others = "" if statuses[group] == "ok" else f"{statuses[group].removesuffix('.')}; "
            statuses[group] = f"{others}no standard errors: {reason}"
        return statuses

    def _missing_estimates(self, groups: np.ndarray) -> np.ndarray:
        """There may be millions of groups but few patterns of missing terms, so each pattern is put in words once."""
        names = np.array(self.design.names)
        packed = np.packbits(np.isnan(self.estimates[groups]), axis=1)
        patterns, pattern_of_group = np.unique(packed, axis=0, return_inverse=True)
        lacking = [listing(names[np.unpackbits(pattern, count=len(names)) > 0]) for pattern in patterns]
        starts = np.array([f"no estimate for {terms}: " for terms in lacking], object)
        with_rows = (starts + "constant, absent or dependent on other terms here")[pattern_of_group.ravel()]
        without_rows = (starts + "there are too few rows")[pattern_of_group.ravel()]
        return np.where(self.n[groups] < len(names), without_rows, with_rows)


def _own_baselines(levels: Iterable[tuple[str, str]]) -> str:
    return "has its own baseline: " + listing(f"{name} = {level}" for name, level in sorted(levels))


def _no_robust_error(terms: Iterable[str]) -> str:
    return f"no robust error for {listing(terms)}: it rests on one cluster or one row"
