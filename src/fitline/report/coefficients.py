"""The report's chart of the coefficients, all in the response's units."""

import altair as alt
import numpy as np

from ..display import counted, printable
from ..estimate import Estimate
from ..table import Table
from .drawing import BLUE, GREY, AnyChart, axis, layer, named_rows, titled, tooltip
from .meanings import Meanings
from .strength import spreads, strongest_first

_MOST_SHOWN = 30


def coefficient_chart(estimate: Estimate, table: Table, meanings: Meanings) -> AnyChart | None:
    """None if there is no coefficient with a meaning to draw."""
    design, estimates = estimate.design, estimate.solution.estimates
    candidates = np.array([each for term in meanings.readable + meanings.entangled for each in term.positions], int)
    dropped = (estimates == 0) & bool(estimate.statistics.alpha)
    drawable = strongest_first(estimate, candidates[np.isfinite(estimates[candidates]) & ~dropped[candidates]])
    if not len(drawable) or not estimate.has_column_moments:
        return None
    shown = drawable[:_MOST_SHOWN]
    is_level = np.isin(shown, [position for term in design.layout.categories for position in term.positions])
    steps = np.where(is_level, 1.0, spreads(estimate)[shown])
    names = [design.names[position] for position in shown]
    scaled = {
        field: table[name][shown] * steps for field, name in (("x", "estimate"), ("low", "ci_low"), ("high", "ci_high"))
    }
    base = layer(
        scaled
        | {"y": np.arange(len(shown)), "term": list(map(printable, names)), "estimate": estimates[shown]}
        | {
            "step": [
                "this level" if level else f"{step:.4g} more (one standard deviation)"
                for level, step in zip(is_level, steps)
            ]
        }
    )

    title = f"Change in {design.response}"
    y, height = named_rows(names, least_step=20)
    tooltips = [
        tooltip("term", "Term", "text"),
        tooltip("estimate", "Estimate", ".4~g"),
        tooltip("step", "Drawn for", "text"),
        tooltip("x", title, ".4~g"),
    ]
    layers = [layer({"x": [0.0]}).mark_rule(color=GREY).encode(x="x:Q")]
    captions = ["The strongest come first."] if len(shown) > 1 else []
    if not is_level.all():
        captions.append("A number is drawn for one standard deviation more.")
        if estimate.effects:
            captions.append("That is of its variation within the absorbed effects.")
        if not estimate.estimator.has_own_moments():
            captions.append("For an instrumented term it is that of its first stage's fitted values.")
    if is_level.any():
        own_values = any(name.endswith("]") and "[T." not in name for name, level in zip(names, is_level) if level)
        captions.append(
            "A level is drawn as its own coefficient." if own_values else "A level is drawn against its baseline."
        )
    if (table["std_error"][shown] > 0).any():
        layers.append(base.mark_rule(color=BLUE).encode(x="low:Q", x2=alt.X2(field="high"), y=y))
        captions.append("Bars: 95% confidence.")
    if any(np.isin(term.positions, shown).any() for term in meanings.entangled):
        captions.append("Terms that share a column cannot be read alone.")
    marks = base.mark_circle(color=BLUE, size=50, opacity=1)
    layers.append(marks.encode(x=axis(alt.X, "x", title, zero=True), y=y, tooltip=tooltips))

    slopes = len(estimates) - design.layout.intercept
    zeros = int(np.count_nonzero(dropped[design.layout.intercept :]))
    left_out = {
        "weaker": len(drawable) - len(shown),
        "that the penalty dropped": zeros,
        "aliased, or dependent on an aliased term": slopes - len(drawable) - zeros,
    }
    if reasons := [f"{count:,} {reason}" for reason, count in left_out.items() if count]:
        captions.append(f"Left out, of {counted(slopes, 'coefficient')}: {'; '.join(reasons)}.")
    return titled(alt.layer(*layers), "Coefficients", captions, height)
