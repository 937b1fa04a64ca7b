"""The data behind the moving picture: descent's paths at several learning rates, and the bowl that they go down."""

from itertools import islice
from typing import Any

import numpy as np

from ..diagnostics.extract import extract
from ..display import number, printable
from ..estimate import Estimate
from ..extended import rounded
from ..fitting.observations import Observations
from ..inference.projection import Projection
from ..solvers.descent import Bowl, start_point
from ..solvers.progress import Iteration

_STEPS = 60
_POINTS = 300
# As shares of the largest stable rate.
_RATES = {"too small": 0.005, "slow": 0.06, "good": 0.35, "overshoots": 0.92, "diverges": 1.05}


def playground(direct: Estimate, observations: Observations, settings: Iteration) -> dict[str, Any] | None:
    if not direct.rank:
        return None
    design, layout = direct.design, direct.design.layout
    bowl = Bowl(direct.moments, layout, direct.solution, direct.tally.n, settings.standardizes)
    start, limit = start_point(settings, bowl, design.names), 2 / bowl.steepest
    rates = {label: float(f"{share * limit:.3g}") for label, share in _RATES.items()}
    rates |= {"as below": settings.learning_rate} if settings.learning_rate else {}
    rows = extract(Projection(direct), observations)["row"]
    columns, observed = _columns_at(observations, rows[:: -(-len(rows) // _POINTS)], bowl.layout.columns)
    simple = len(bowl.hessian) - layout.intercept == 1
    names = [printable(name) for name, kept in zip(design.names, bowl.kept) if kept]
    symbols = ["c", "m"][1 - layout.intercept :] if simple else names
    runs = []
    for label, rate in sorted(rates.items(), key=lambda pair: pair[1]):
        with np.errstate(all="ignore"):
            steps = [step for step in islice(bowl.walk(start, rate), _STEPS + 1) if abs(step.cost) < 1e290]
        estimates = np.array([bowl.estimates(step)[bowl.kept] for step in steps])
        runs.append(
            {
                "label": f"α = {number(rate, 3)} ({label})",
                "chosen": label == ("as below" if settings.learning_rate else "good"),
                "points": [(step.anchor.high + step.move)[:2].tolist() for step in steps],
                "costs": [max(step.cost, 0.0) for step in steps],
                "estimates": estimates[:, :6].tolist(),
                "fitted": [] if simple else (estimates @ columns).astype(np.float32).astype(str).astype(float).tolist(),
            }
        )
    return {
        "simple": simple,
        "intercept": layout.intercept,
        "standardized": settings.standardizes,
        "symbols": symbols[:6],
        "xName": names[-1],
        "yName": printable(design.response),
        "x": columns[-1].tolist(),
        "y": observed.tolist(),
        "rows": direct.tally.rows,
        "bottom": np.linalg.solve(bowl.to_plain, direct.solution.estimates[bowl.kept])[:2].tolist(),
        "least": direct.solution.rss / (2 * direct.tally.n),
        "hessian": bowl.hessian.tolist() if len(bowl.hessian) <= 2 else None,
        "limit": limit,
        "runs": runs,
    }


def _columns_at(observations: Observations, wanted: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def part(chunk: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        block, rows = chunk.used()
        block = block.take(np.flatnonzero(np.isin(rows, wanted)))
        return [(block.stacked(with_sparse=True)[slots], rounded(block.response).astype(float))]

    columns, observed = zip(*observations.numbered().reduce(part, list.__add__))
    return np.hstack(columns), np.concatenate(observed)
