"""A fit on one category, drawn by level."""

import altair as alt
import numpy as np

from ..estimate import Estimate
from ..formula.design import SoleCategory
from ..inference.contrasts import Contrast
from ..inference.distributions import t_critical
from ..rows.folds import scramble
from .drawing import RED, AnyChart, axis, layer, named_rows, titled, tooltip
from .points import Points
from .scatter import Detail, flag_caption, scatter

_MOST_LEVELS = 40
_STEP = 22


def by_level(estimate: Estimate, category: SoleCategory, points: Points) -> AnyChart:
    """Each level's rows, with its fitted value and that one's interval."""
    response, shown = estimate.design.response, _shown(category, points)
    rows, height, left_out = strips(category, points, Detail(response, points["observed"]))
    weights = np.zeros((len(shown), len(estimate.design.names)))
    if estimate.design.layout.intercept:  # it is the baseline's value, and is in every other level's
        weights[:, 0] = 1
    weights[np.arange(len(shown)), shown] = 1
    fitted = weights @ np.nan_to_num(estimate.solution.estimates)
    margins = np.full(len(shown), np.nan)
    if (covariance := estimate.covariance) and estimate.df_resid > 0:
        margins = Contrast.of(estimate, weights).std_errors() * t_critical(0.95, covariance.df)

    names = np.array(category.levels, object)[shown]
    means = layer(
        {"x": fitted, "y": np.arange(len(shown)), "low": fitted - margins, "high": fitted + margins, "level": names}
    )
    tooltips = [tooltip("level", category.label, "text"), tooltip("x", f"Fitted {response}")]
    layers = [rows]
    caption = "Diamond: the fitted value."
    if (margins > 0).any():
        layers.append(means.mark_rule(color=RED, strokeWidth=2).encode(x="low:Q", x2=alt.X2(field="high"), y="y:Q"))
        tooltips += [tooltip("low", "95% low"), tooltip("high", "95% high")]
        caption += " Bar: its 95% confidence interval."
    diamonds = means.mark_point(color=RED, shape="diamond", filled=True, size=80, opacity=1)
    layers.append(diamonds.encode(x="x:Q", y="y:Q", tooltip=tooltips))
    sample = "" if points["sampled"].all() else "The dots are a sample of the rows, with the most extreme."
    captions = [caption, sample, left_out, flag_caption(points)]
    return titled(alt.layer(*layers), f"{response} by {category.label}", captions, height)


def strips(category: SoleCategory, points: Points, across: Detail) -> tuple[AnyChart, int, str]:
    """A strip of dots for each level; the height that they need; and a caption if some levels are left out."""
    shown = _shown(category, points)
    strip_of_level = np.full(len(category.levels), np.nan)
    strip_of_level[shown] = np.arange(len(shown))
    y, height = named_rows([category.levels[level] for level in shown], max(_STEP, min(240 // len(shown), 60)))
    names = Detail(category.label, np.array(category.levels, object)[points["level"]], "text")
    up = np.round(strip_of_level[points["level"]] + 0.6 * jitter(points), 3)
    marks = scatter(points, across.values, up, (axis(alt.X, "x", across.title), y), [names, across])
    hidden = len(category.levels) - len(shown)
    return marks, height, f"Left out: the {hidden:,} levels with the fewest rows." if hidden else ""


def jitter(points: Points) -> np.ndarray:
    """From -0.5 to 0.5, so that equal values show."""
    return (scramble(points["row"], 1) % np.uint64(1000)).astype(float) / 1000 - 0.5


def _shown(category: SoleCategory, points: Points) -> np.ndarray:
    """The levels to draw, in their own order. That of a flagged row is among them."""
    importance = np.bincount(points["level"], minlength=len(category.levels))
    if "flagged" in points:
        importance[points["level"][points["flagged"]]] += len(points["row"])
    return np.sort(np.argsort(-importance, kind="stable")[:_MOST_LEVELS])
