"""The commands, one a file."""

from typing import Annotated

import typer

import fitline

from .check import check
from .compare import compare
from .effects import effects
from .explain import explain
from .fit import fit
from .predict import predict
from .score import score
from .show import show
from .table import table

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, show, effects, table, check, compare, predict, score, explain):
    app.command()(command)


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
