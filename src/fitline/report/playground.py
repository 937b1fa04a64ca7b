"""The data behind the moving picture: descent's paths at several learning rates, and the bowl that they go down."""

import operator
from itertools import islice
from typing import Any

import numpy as np

from ..display import number, printable
from ..estimate import Estimate
from ..extended import rounded
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..solvers.descent import Bowl
from ..solvers.iteration import DescentSettings
from .points import sample_points

_STEPS = 60
_POINTS = 300
_NAMED_TERMS = 6
# As shares of the largest stable rate.
_RATES = {"too small": 0.005, "slow": 0.06, "good": 0.35, "overshoots": 0.92, "diverges": 1.05}


def playground(direct: Estimate, observations: Observations, settings: DescentSettings) -> dict[str, Any]:
    """What `explain.js` draws."""
    design, layout, n = direct.design, direct.design.layout, direct.tally.n
    bowl = Bowl(direct.moments, layout, direct.solution, n=n, standardize=settings.standardizes)
    start = bowl.start(settings, design.names)
    rates = {label: float(f"{share * bowl.largest_stable_rate:.3g}") for label, share in _RATES.items()}
    chosen = "good"
    if settings.learning_rate:
        chosen = "as below"
        rates[chosen] = settings.learning_rate

    sampled = sample_points(Projection(direct), observations)["row"]
    columns, observed = _values_at(observations, sampled[:: -(-len(sampled) // _POINTS)], bowl.layout.columns)
    names = [printable(name) for name, kept in zip(design.names, bowl.kept) if kept]
    is_a_line = len(names) - layout.intercept == 1
    symbols = line_symbols(layout.intercept) if is_a_line else names

    def run(label: str, rate: float) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            steps = [step for step in islice(bowl.walk(start, rate), _STEPS + 1) if abs(step.cost) < 1e290]
        estimates = np.array([bowl.estimates(step)[bowl.kept] for step in steps])
        return {
            "label": f"α = {number(rate, 3)} ({label})",
            "chosen": label == chosen,
            "points": [(step.anchor.high + step.move)[:2].tolist() for step in steps],
            "costs": [max(step.cost, 0.0) for step in steps],
            "estimates": estimates[:, :_NAMED_TERMS].tolist(),
            "fitted": [] if is_a_line else _in_few_digits(estimates @ columns).tolist(),
        }

    return {
        "simple": is_a_line,
        "intercept": layout.intercept,
        "standardized": settings.standardizes,
        "symbols": symbols[:_NAMED_TERMS],
        "xName": names[-1],
        "yName": printable(design.response),
        "x": columns[-1].tolist(),
        "y": observed.tolist(),
        "rows": direct.tally.rows,
        "bottom": bowl.coordinates(direct.solution.estimates)[:2].tolist(),
        "least": direct.solution.rss / (2 * n),
        "hessian": bowl.hessian.tolist() if len(bowl.hessian) <= 2 else None,
        "limit": bowl.largest_stable_rate,
        "runs": [run(label, rate) for label, rate in sorted(rates.items(), key=lambda pair: pair[1])],
    }


def line_symbols(intercept: bool) -> list[str]:
    """The coefficients of ŷ = m x + c."""
    return ["c", "m"] if intercept else ["m"]


def _values_at(observations: Observations, rows: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some slots' values, of shape (slots, rows), and the response, at the rows with these positions."""

    def of_chunk(chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray]]:
        block, positions = chunk.used()
        block = block.take(np.flatnonzero(np.isin(positions, rows)))
        return [(block.stacked(with_sparse=True)[slots], rounded(block.response).astype(float))]

    columns, observed = zip(*observations.numbered().reduce(of_chunk, operator.add))
    return np.hstack(columns), np.concatenate(observed)


def _in_few_digits(values: np.ndarray) -> np.ndarray:
    """Numbers that print as shortly as float32's do."""
    return values.astype(np.float32).astype(str).astype(float)
