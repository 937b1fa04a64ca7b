"""The five commands."""

import csv
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import fitline

from ..errors import OptionError
from .options import (
    Errors,
    Files,
    Formula,
    Json,
    Penalties,
    Reading,
    Selection,
    Stepping,
    at_most_one,
    flag,
    grouped,
    require_outputs,
)
from .printing import print_comparison, print_json, print_result, print_table

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
Output = Annotated[str | None, flag("PATH", "Write the table as .csv, .tsv or .parquet.", "-o", "--output")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print("fitline", fitline.__version__)
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Linear regression: exact, fast, and able to show its working.

    \b
      fitline fit "price ~ area + rooms" houses.csv --save model.json
      fitline predict model.json area=1500 rooms=6
    """


@app.command()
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
    errors: Errors,
    solver: Annotated[str | None, flag("gd|sgd", "Fit by gradient descent, or its stochastic form.")] = None,
    stepping: Stepping,
    penalties: Penalties,
    by: Annotated[list[str] | None, flag("COL", "One fit for each group. May be repeated.")] = None,
    rolling: Annotated[str | None, flag("N|expanding", "One fit for each window of rows.")] = None,
    min_rows: Annotated[int | None, flag("N", "The fewest usable rows in a window; half of it by default.")] = None,
    output: Output = None,
    scheduler: Annotated[str | None, flag("ADDRESS", "Have a Dask cluster's workers read the files.")] = None,
    reading: Reading,
) -> None:
    """Fit a formula, and print its summary.

    \b
      fitline fit "log(price) ~ log(area) + neighborhood" houses.csv
      fitline fit "price ~ area" houses.csv --se hc3 --plot fit.png
      fitline fit "price ~ area" houses.csv --by neighborhood -o slopes.csv
      fitline fit "price + rooms ~ area" houses.csv --where "area < 4000"
    """
    options: dict[str, Any] = selection.keywords() | {
        "se": errors.value(),
        "solver": stepping.solver(solver),
        "penalty": penalties.value(stepping.standardize),
    }
    if stepping.standardize is not None and not (options["solver"] or options["penalty"]):
        raise OptionError("--standardize is for descent or a penalty. The direct solution is the same without it.")
    if min_rows is not None and not rolling:
        raise OptionError("--min-rows is for windows. Give --rolling too.")
    several = _has_several_responses(formula)
    if several or by or rolling:
        cause = "Several responses"
        if by or rolling:
            cause = "--by" if by else "--rolling"
        at_most_one({cause: True, "--save, --plot or --report": save or plot or report})
    elif output:
        raise OptionError(
            "-o writes the table of --by, --rolling or several responses. For one model, use --save or --json."
        )
    at_most_one({"--json": as_json or None, "-o": output})
    file = reading.file(files)
    require_outputs([save, plot, report, output], file.paths())

    with _data(file, scheduler) as data:
        if rolling:
            window = int(rolling) if rolling.isdecimal() else rolling
            table = fitline.fit_rolling(formula, data, window, by=by or (), min_rows=min_rows, **options)
            print_table(table, as_json, output)
        elif by:
            print_table(fitline.fit_groups(formula, data, by, **options), as_json, output)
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


@app.command()
@grouped
def predict(
    model_path: Annotated[str, typer.Argument(help="A model from fit --save.", metavar="MODEL")],
    inputs: Annotated[
        list[str], typer.Argument(help="Files of new rows, or one row as name=value pairs.", metavar="FILE")
    ],
    *,
    interval: Annotated[str | None, flag("KIND", "Add low and high: prediction or confidence.")] = None,
    level: Annotated[float, typer.Option(metavar="P", help="The interval's coverage.")] = 0.95,
    unseen: Annotated[str, flag("missing", "Leave a row with a new level empty, instead of stopping.")] = "error",
    back_transform: Annotated[bool, typer.Option("--back-transform", help="Undo a logged response.")] = False,
    output: Output = None,
    reading: Reading,
) -> None:
    """Predict from a saved model.

    The output is CSV: the input's columns, then the prediction.

    \b
      fitline predict model.json listings.csv --interval prediction -o out.csv
      fitline predict model.json area=1500 rooms=6
    """
    model = fitline.load(model_path)
    with _new_rows(inputs, reading) as data:
        require_outputs([output], [model_path, *data.paths()])
        destination = output or sys.stdout.buffer
        notes = model.write_predictions(
            data, destination, interval=interval, level=level, unseen=unseen, back_transform=back_transform
        )
    if model.scale_note and not back_transform:
        notes.append(model.scale_note)
    for note in notes:
        print(note, file=sys.stderr)


@app.command()
@grouped
def explain(
    formula: Formula,
    files: Files,
    *,
    html: Annotated[str | None, flag("PATH", "Also write a page with a moving picture of the descent.")] = None,
    stepping: Stepping,
    selection: Selection,
    reading: Reading,
) -> None:
    """Derive a fit step by step, with your own numbers.

    \b
      fitline explain "y ~ x" points.csv --learning-rate 0.1 --html page.html
    """
    data = reading.file(files)
    require_outputs([html], data.paths())
    solver = stepping.solver(None if stepping.standardize is None else "gd")
    explanation = fitline.explain(formula, data, solver=solver, **selection.keywords())
    if html:
        explanation.save(html)
    print(explanation)


@app.command()
@grouped
def check(
    formula: Formula, files: Files, *, as_json: Json = False, selection: Selection, errors: Errors, reading: Reading
) -> None:
    """Say whether a fit can be trusted, and what to try.

    \b
      fitline check "price ~ area + rooms" houses.csv
    """
    data = reading.file(files)
    findings = fitline.fit(formula, data, se=errors.value(), **selection.keywords()).check(data)
    print_result(findings, as_json)


@app.command()
@grouped
def compare(
    files: Files,
    *,
    formulas: Annotated[list[str], flag("FORMULA", "A model to compare. Repeat it for each.", "-f", "--formula")],
    folds: Annotated[str, typer.Option(metavar="N|loo|COL", help="How to hold rows out.")] = "10",
    seed: Annotated[int, typer.Option(metavar="N", help="For dealing rows into folds.")] = 0,
    as_json: Json = False,
    selection: Selection,
    penalties: Penalties,
    reading: Reading,
) -> None:
    """Compare formulas by their errors on held-out rows.

    \b
      fitline compare houses.csv -f "price ~ area" -f "price ~ area + built"
    """
    scheme = int(folds) if folds.lstrip("-").isdecimal() else folds
    table = fitline.compare(
        formulas, reading.file(files), scheme, seed, penalty=penalties.value(), **selection.keywords()
    )
    if as_json:
        print_json(table.to_dicts())
    else:
        print_comparison(table)


def _has_several_responses(formula: str) -> bool:
    from ..formula import Formula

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


@contextmanager
def _new_rows(inputs: list[str], reading: Reading) -> Iterator[Any]:
    """Pairs become a file of one row, so that they are read by the same rules as any other."""
    pairs = [text.split("=", 1) for text in inputs if "=" in text and not os.path.exists(text) and "*" not in text]
    if not pairs:
        yield reading.file(inputs)
        return
    if len(pairs) < len(inputs):
        raise OptionError("Give either files or name=value pairs, not both.")
    with tempfile.TemporaryDirectory(prefix="fitline-") as folder:
        path = os.path.join(folder, "values")
        with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file).writerows(zip(*pairs))
        reading.encoding, reading.separator = "utf-8", ","
        try:
            yield reading.file([path])
        except fitline.DataError as error:
            message = str(error).replace(f"{path}, line 2 (data row 1)", path).replace(path, "the values given")
            raise fitline.DataError(message) from None
