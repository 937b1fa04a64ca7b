"""`fitline fit`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import fitline

from ...errors import OptionError
from ..options import (
    Errors,
    Files,
    FillMissing,
    Formula,
    Json,
    Losses,
    Output,
    Penalties,
    Reading,
    Selection,
    Stepping,
    at_most_one,
    flag,
    grouped,
    require_outputs,
)
from ..printing import print_result, print_table


@grouped
def fit(
    formula: Formula,
    files: Files,
    *,
    as_json: Json = False,
    save: Annotated[str | None, flag("PATH", "Save the model, for predict.")] = None,
    plot: Annotated[str | None, flag("PATH", "Draw the fit as .png, .svg, .pdf or .html.")] = None,
    report: Annotated[str | None, flag("PATH", "Write an HTML report with checks and charts.")] = None,
    selection: Selection,
    fill_missing: FillMissing = False,
    errors: Errors,
    solver: Annotated[str | None, flag("gd|sgd", "Fit by gradient descent, or its stochastic form.")] = None,
    stepping: Stepping,
    penalties: Penalties,
    losses: Losses,
    by: Annotated[list[str] | None, flag("COL", "One fit for each group. May be repeated.")] = None,
    rolling: Annotated[
        str | None, flag("N|SPAN", 'One fit for each window: rows, a span such as 365D, or "expanding".')
    ] = None,
    halflife: Annotated[str | None, flag("N|SPAN", "The age at which a row's weight in a window has halved.")] = None,
    min_rows: Annotated[
        int | None, flag("N", "The fewest usable rows in a window; for N rows, half by default.")
    ] = None,
    output: Output = None,
    scheduler: Annotated[str | None, flag("ADDRESS", "Have a Dask cluster's workers read the files.")] = None,
    reading: Reading,
) -> None:
    """Fit a formula, and print its summary.

    \b
      fitline fit "log(price) ~ log(area) + neighborhood" houses.csv
      fitline fit "price ~ area" houses.csv --se hc3 --plot fit.png
      fitline fit "price ~ area" houses.csv --by neighborhood -o slopes.csv
      fitline fit "ret ~ market" returns.csv --by firm --time date --rolling 365D
      fitline fit "price + rooms ~ area" houses.csv --where "area < 4000"
    """
    options: dict[str, Any] = selection.keywords() | {
        "fill_missing": fill_missing,
        "loss": losses.value(),
        "se": errors.value(),
        "solver": stepping.solver(solver),
        "penalty": penalties.value(stepping.standardize),
    }
    if stepping.standardize is not None and not (options["solver"] or options["penalty"]):
        raise OptionError("--standardize is for descent or a penalty. The direct solution is the same without it.")
    has_windows = rolling is not None or halflife is not None
    if min_rows is not None and not has_windows:
        raise OptionError("--min-rows is for windows. Give --rolling or --halflife too.")
    several = _has_several_responses(formula)
    if several or by or has_windows:
        given = {"--by": by, "--rolling": rolling, "--halflife": halflife}
        cause = next((name for name, value in given.items() if value), "Several responses")
        at_most_one({cause: True, "--save, --plot or --report": save or plot or report})
    elif output:
        raise OptionError(
            "-o writes the table of --by, --rolling or several responses. For one model, use --save or --json."
        )
    at_most_one({"--json": as_json or None, "-o": output})
    file = reading.file(files)
    require_outputs([save, plot, report, output], file.paths())

    with _data(file, scheduler) as data:
        if has_windows:
            options |= {"by": by or (), "min_rows": min_rows, "halflife": _rows_or_span(halflife)}
            table = fitline.fit_rolling(formula, data, _rows_or_span(rolling), **options)
            print_table(table, as_json, output)
        elif by:
            table = fitline.fit_groups(formula, data, by, **options)
            print_table(table, as_json, output)
        elif several and output:
            print_table(fitline.fit_responses(formula, data, **options).coefficients(), as_json, output)
        elif several:
            print_result(fitline.fit_responses(formula, data, **options), as_json)
        else:
            model = fitline.fit(formula, data, **options)
            if plot:
                fitline.save_chart(model.plot(data), plot)
            if report:
                model.report(data, report)
            if save:
                model.save(save)
            print_result(model, as_json)


def _rows_or_span(text: str | None) -> Any:
    for number in (int, float):
        with suppress(TypeError, ValueError):
            return number(text)  # type: ignore[arg-type]
    return text


def _has_several_responses(formula: str) -> bool:
    from ...formula import Formula

    return Formula.mentions(formula).has_several_responses


@contextmanager
def _data(file: Any, scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield file
        return
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs Dask. Install fitline with its dask extra.") from None
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise fitline.FitlineError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from None
    with client:
        yield fitline.OnCluster(file)
