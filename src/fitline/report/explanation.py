"""The worked derivation of a fit, in the user's own numbers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..display import LINE, TIE, counted, number, printable, width, wrapped
from ..errors import ConvergenceError, DataError
from ..estimate import Estimate
from ..extended import rounded
from ..fitting.fit import by_descent
from ..fitting.observations import Observations
from ..inference.projection import Projection
from ..inference.statistics import r_squared, total_squares
from ..solvers.descent import GradientDescent
from ..solvers.solution import Problem
from ..table import Table, unused_name
from . import words
from .pages import render, write_text
from .playground import playground

_SHOWN_ROWS = 6
_SHOWN_TERMS = 6


class Maths(str):
    """Lines that are set apart, and kept as they are."""


class Section(NamedTuple):
    heading: str
    parts: list[str | Table]


@dataclass(frozen=True)
class Explanation:
    """Prints as text, and shows as HTML in a notebook. `save` writes the page with the moving picture."""

    title: str
    sections: list[Section]
    _playground: Any  # a function that gives the moving picture's data
    _inputs: Any

    def __repr__(self) -> str:
        blocks = ["\n".join(wrapped(self.title))]
        for index, (heading, parts) in enumerate(self.sections, 1):
            blocks += [f"{index}. {heading}\n{'-' * (len(heading) + 3)}", *map(_as_text, parts)]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return render("working.html", explanation=self, maths=Maths)

    def to_html(self) -> str:
        """One page that works offline."""
        return render("explain.html", explanation=self, maths=Maths, playground=self._playground())

    def save(self, path: Any) -> None:
        write_text(self.to_html(), path, self._inputs)


def _as_text(part: str | Table) -> str:
    if isinstance(part, Table):
        text = part.to_text(None)
        names = part.columns
        if max(map(width, text.split("\n"))) <= LINE - 2 or len(names) <= 2:
            return "\n".join(f"  {line}" for line in text.split("\n"))
        halves = names[: (len(names) + 2) // 2], [names[0], *names[(len(names) + 2) // 2 :]]
        return "\n\n".join(_as_text(Table({name: part[name] for name in half})) for half in halves)
    if isinstance(part, Maths):
        return "\n".join(line for text in part.split("\n") for line in wrapped(text, "    ", "        "))
    return "\n".join(wrapped(part))


def explained(direct: Estimate, observations: Observations, solver: GradientDescent | None) -> Explanation:
    if not direct.rank:
        raise DataError("Every term is 0 on every row, so there is nothing to derive.")
    layout = direct.design.layout
    simple = len(layout.columns) - layout.intercept == 1 and not direct.solution.aliased.any()
    first = _first_rows(direct, observations)
    sections = _one_predictor(direct, first) if simple else _several_predictors(direct)
    symbols = ["c", "m"][1 - layout.intercept :] if simple else list(direct.design.names)
    meaning = Section("What it means", [*words.meanings(direct), *words.notes(direct)])
    # A round bowl takes one step at the automatic rate, which would show nothing. Half that rate shows the way.
    solver = solver or (GradientDescent(0.5, standardize=True) if simple and not direct.weights else GradientDescent())
    sections += [_residuals(direct, first), meaning, _descent(direct, solver, symbols)]
    picture = partial(playground, direct, observations, solver)
    return Explanation(f"How {direct.design.text} is fitted", sections, picture, direct.inputs)


def _first_rows(estimate: Estimate, observations: Observations) -> dict[str, np.ndarray]:
    projection = Projection(estimate)
    found: list[tuple[Any, ...]] = []
    for batch in observations.source.batches(4096):
        for run in batch.runs(4096):
            block, rows = observations.recipe.chunk(run, projection.precise_residuals).used()
            block = block.take(slice(0, _SHOWN_ROWS))
            weights = np.ones(block.size) if block.weights is None else block.weights
            x = block.stacked(with_sparse=True)[estimate.design.layout.columns[-1]]
            found += zip(rows + 1, x, rounded(block.response), weights, projection.residuals(block))
            if len(found) >= min(_SHOWN_ROWS, estimate.tally.rows):
                return dict(zip(("row", "x", "y", "w", "residual"), np.array(found[:_SHOWN_ROWS]).T))
    raise DataError("The data changed while they were being read. Use a copy.")


def _rows_table(
    estimate: Estimate, first: dict[str, np.ndarray], columns: dict[str, tuple[np.ndarray, float | None]]
) -> Table:
    """Each column's first rows, and its total over all the rows."""
    gap = estimate.tally.rows > len(first["row"])
    columns = ({"w": (first["w"], estimate.moments.weight)} if estimate.weights else {}) | columns
    labels = [f"{row:.0f}" for row in first["row"]] + ["…"] * gap + ["sum"]
    cells = {
        name: np.array([*values, *[np.nan] * gap, np.nan if total is None else total])
        for name, (values, total) in columns.items()
    }
    return Table({"row": labels} | cells)


def _one_predictor(estimate: Estimate, first: dict[str, np.ndarray]) -> list[Section]:
    design, moments, layout = estimate.design, estimate.moments, estimate.design.layout
    w, x, y, m = "w" * bool(estimate.weights), first["x"], first["y"], estimate.solution.estimates[-1]
    gram = Problem.of(moments.extended(), layout).gram
    (sxx, sxy), _ = rounded((gram - gram[:, :1] * (gram[0] / gram[0, 0]))[1:, 1:] if layout.intercept else gram)
    line = "m x + c" if layout.intercept else "m x"
    cast = f"Write x for {design.names[-1]} and y for {design.response}" + (
        f", and w for {estimate.weights.column}" if estimate.weights else ""
    )
    loss: list[str | Table] = [
        (
            f"{cast}. The line is ŷ = {line}. "
            f"Its cost is half the mean squared miss over the n = {estimate.tally.n:,} observations:"
        ),
        Maths(f"J = 1/(2n) Σ {w}({line} − y)²"),
        "J is a bowl, and at the bottom of a bowl the slope is 0 in every direction:",
    ]
    result = Maths(words.equation(estimate).replace(TIE, " "))
    if not layout.intercept:
        loss.append(Maths(f"∂J/∂m = 1/n Σ {w}(m x − y) x = 0,  so  m = Σ {w}x y / Σ {w}x²"))
        sums = {
            "x": (x, None),
            "y": (y, None),
            f"{w}x y": (first["w"] * x * y, sxy),
            f"{w}x²": (first["w"] * x * x, sxx),
        }
        solved = Maths(f"m = {number(sxy, 7)} / {number(sxx, 7)} = {number(m, 7)}")
        return [
            Section("The cost", loss),
            Section("The sums", [_rows_table(estimate, first, sums)]),
            Section("The line", [solved, result]),
        ]
    x_mean, y_mean = moments.means()[[layout.columns[-1], layout.target]]
    loss += [
        Maths(f"∂J/∂c = 1/n Σ {w}(m x + c − y) = 0\n∂J/∂m = 1/n Σ {w}(m x + c − y) x = 0"),
        "The first says that the line passes through the means. Putting that into the second gives the slope:",
        Maths(f"c = ȳ − m x̄\nm = Σ {w}(x − x̄)(y − ȳ) / Σ {w}(x − x̄)²"),
    ]
    weight, over = moments.weight, "Σ w" if w else "n"
    means = [
        f"{bar} = Σ {w}{name} / {over} = {number(mean * weight, 7)} / {number(weight, 7)} = {number(mean, 7)}"
        for bar, name, mean in (("x̄", "x", x_mean), ("ȳ", "y", y_mean))
    ]
    dx, dy = x - x_mean, y - y_mean
    deviations = {
        "x": (x, None if w else x_mean * weight),
        "y": (y, None if w else y_mean * weight),
        "x − x̄": (dx, None if w else 0.0),
        "y − ȳ": (dy, None if w else 0.0),
        f"{w}(x − x̄)(y − ȳ)": (first["w"] * dx * dy, sxy),
        f"{w}(x − x̄)²": (first["w"] * dx * dx, sxx),
    }
    solved = Maths(
        f"m = {number(sxy, 7)} / {number(sxx, 7)} = {number(m, 7)}\n"
        f"c = {number(y_mean, 7)} − {_factor(m)} × {_factor(x_mean)} = {number(estimate.solution.estimates[0], 7)}"
    )
    return [
        Section("The cost", loss),
        Section("The means", [Maths("\n".join(means))]),
        Section("The deviations from the means", [_rows_table(estimate, first, deviations)]),
        Section("The line", [solved, result]),
    ]


def _factor(value: float) -> str:
    return f"({number(value, 7)})" if value < 0 else number(value, 7)


def _several_predictors(estimate: Estimate) -> list[Section]:
    design, layout = estimate.design, estimate.design.layout
    w, count, shown = "W" * bool(estimate.weights), len(design.names), min(len(design.names), _SHOWN_TERMS)
    slots = np.append(layout.columns[:shown], layout.target)
    gram = rounded(estimate.moments.extended().about(np.zeros(layout.dense)).gram(slots))
    symbols = [f"b{index}" for index in range(count)]
    equations = {"equation": symbols[:shown]} | {
        f"× {symbol}": gram[:-1, index] for index, symbol in enumerate(symbols[:shown])
    }
    weights = f" W has {estimate.weights.column} on its diagonal." if estimate.weights else ""
    return [
        Section(
            "The cost",
            [
                f"X has a row for each of the n = {estimate.tally.n:,} observations and a column for each of "
                f"{counted(count, 'term')}, "
                f"and y is {design.response}.{weights} The fit is ŷ = X b. Its cost is half the mean squared miss:",
                Maths(f"J = 1/(2n) Σ {w.lower()}(ŷ − y)²"),
                "J is a bowl, and at the bottom of a bowl the slope is 0 in every direction:",
                Maths(f"∂J/∂b = 1/n X'{w}(X b − y) = 0,  so  X'{w}X b = X'{w}y"),
            ],
        ),
        Section(
            "The normal equations",
            [
                f"Each number in X'{w}X is the sum of one column times another. Each row below is one equation"
                + (f", shown for the first {shown} of the {count:,} terms:" if shown < count else ":"),
                Table(equations | {f"= X'{w}y": gram[:-1, -1]}),
            ],
        ),
        Section(
            "Their solution",
            [
                "fitline solves them about the columns' means, by Cholesky's method, which loses fewer digits:",
                Table({"b": symbols[:60], "term": list(design.names[:60]), "value": estimate.solution.estimates[:60]}),
                Maths(words.equation(estimate)),
            ],
        ),
    ]


def _residuals(estimate: Estimate, first: dict[str, np.ndarray]) -> Section:
    rss, n, w, misses = estimate.solution.rss, estimate.tally.n, "w" * bool(estimate.weights), first["residual"]
    intercept = estimate.design.layout.intercept
    misses = np.where(np.abs(misses) <= 1e-25 * np.abs(first["y"]).max(), 0, misses)
    columns = {
        "y": (first["y"], None),
        "ŷ": (first["y"] - misses, None),
        "y − ŷ": (misses, 0.0 if intercept and not w else None),
    }
    lines = f"J = {number(rss, 7)} / (2 × {n:,}) = {number(rss / (2 * n), 7)}"
    if total := total_squares(estimate):
        about = "(y − ȳ)²" if intercept else "y²"
        lines += (
            f"\nR² = 1 − Σ {w}(y − ŷ)² / Σ {w}{about} = 1 − {number(rss, 7)} / {number(total, 7)} = "
            f"{number(r_squared(estimate))}"
        )
    table = _rows_table(estimate, first, columns | {f"{w}(y − ŷ)²": (first["w"] * misses**2, rss)})
    share = [
        f"So the fit accounts for {r_squared(estimate):.1%} of the variation in "
        f"{estimate.design.response}{'' if intercept else ' about 0'}."
    ]
    return Section("Residuals, cost and R²", [table, Maths(lines), *share * bool(total)])


def _descent(direct: Estimate, solver: GradientDescent, symbols: list[str]) -> Section:
    rule = "\n".join(f"{symbol} ← {symbol} − α ∂J/∂{symbol}" for symbol in (symbols if symbols[-1] == "m" else ["b"]))
    parts: list[str | Table] = [
        "Gradient descent finds the bottom without solving anything. It steps downhill, again and again:",
        Maths(rule),
    ]
    try:
        reached = by_descent(direct, solver)
    except ConvergenceError as error:
        if solver.learning_rate:  # the user's own choice is refused as `fit` would refuse it
            raise
        return Section("By gradient descent", [*parts, str(error)])
    assert reached.descent
    settings = f"Here the learning rate α is {number(reached.descent.learning_rate, 4)}."
    if solver.standardizes:
        settings += (
            " The steps are taken on standardised columns, where the bowl is rounder, "
            "and shown in the data's own units."
        )
    if not solver.learning_rate:
        settings += (
            " The rate is one over the bowl's steepest curvature, "
            "and each step keeps some of the one before it (momentum)."
        )
    settings += "" if solver.learning_rate else " To follow plain steps by hand, give a learning rate."
    trace, last = reached.descent.trace, len(reached.descent.trace) - 1
    later = trace[:, 0].searchsorted([10, 100, 1000, 10_000, 100_000])
    rows = trace[np.unique(np.minimum([*range(6), *later, last], last))]
    columns = {"step": rows[:, 0].astype(int)}
    for name, values in [*zip(symbols[:4], rows.T[3:]), ("cost J", rows[:, 1])]:
        columns[unused_name(printable(name), columns)] = values
    if reached.descent.converged:
        outcome = f"After {counted(reached.descent.steps, 'step')} it has arrived at the same line:"
    else:
        outcome = (
            f"{reached.descent.note} The least cost is {number(direct.solution.rss / (2 * direct.tally.n), 7)}. So far:"
        )
    return Section("By gradient descent", [*parts, settings, Table(columns), outcome, Maths(words.equation(reached))])
