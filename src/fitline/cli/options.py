"""The flags that several commands share. Each group is a dataclass, whose fields become a command's options."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from functools import wraps
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import Annotated, Any

from typer import Argument, Option

import fitline

from ..advice import command_line
from ..errors import OptionError

Formula = Annotated[str, Argument(help='Such as "log(price) ~ area + neighborhood".', metavar="FORMULA")]
Files = Annotated[
    list[str], Argument(help="Text, Parquet, Arrow, Excel, Stata, SPSS or SAS; - is standard input.", metavar="FILE")
]
ModelPath = Annotated[str, Argument(help="A model from fit --save.", metavar="MODEL")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]


def flag(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Output = Annotated[str | None, flag("PATH", "Write the table as .csv, .tsv or .parquet.", "-o", "--output")]


FillMissing = Annotated[bool, Option("--fill-missing", help="Keep rows that lack a predictor, and fill their gaps.")]


@dataclass
class Reading:
    separator: Annotated[str | None, flag("CHAR", "Between fields, if not a comma, semicolon, tab or pipe.")] = None
    decimal: Annotated[str | None, flag("CHAR", 'The decimal mark, "." or ",".')] = None
    thousands: Annotated[str | None, flag("CHAR", "The mark that groups digits.")] = None
    encoding: Annotated[str | None, flag("NAME", "If not UTF-8: cp1252, utf-16, ...")] = None
    missing: Annotated[list[str] | None, flag("TEXT", "A spelling of a missing value. May be repeated.")] = None
    date_format: Annotated[str | None, flag("FORMAT", "Such as %d/%m/%Y.")] = None
    skip: Annotated[int | None, flag("N", "Lines above the header.")] = None
    names: Annotated[str | None, flag("A,B,...", "The columns of a file with no header.")] = None
    rows: Annotated[int | None, flag("N", "Read only the first N rows of data.")] = None
    sheet: Annotated[str | None, flag("NAME", "The workbook's sheet.")] = None

    def file(self, paths: list[str]) -> "fitline.File":
        return fitline.File(paths, **asdict(replace(self, missing=self.missing or None)), _last_source=[])


@dataclass
class Selection:
    where: Annotated[list[str] | None, flag("CONDITION", 'Use only these rows: "area < 4000". May be repeated.')] = None
    unit: Annotated[str | None, flag("COL", "A panel's unit: lag, diff and Newey-West stay within it.")] = None
    time: Annotated[str | None, flag("COL", "The periods or dates that they follow; else row order.")] = None
    weights: Annotated[str | None, flag("COL|EXPR", 'Precision weights, as in "1/area".')] = None
    frequencies: Annotated[str | None, flag("COL|EXPR", "How often each row occurred.")] = None

    def keywords(self) -> dict[str, Any]:
        conditions = self.where or []
        where = " & ".join(f"({each})" for each in conditions) if len(conditions) > 1 else next(iter(conditions), None)
        return asdict(self) | {"where": where}


@dataclass
class Errors:
    se: Annotated[str | None, flag("KIND", "Robust errors: hc0, hc1, hc2 or hc3.")] = None
    cluster: Annotated[list[str] | None, flag("COL", "Cluster the errors. Twice for two-way.")] = None
    newey_west: Annotated[str | None, flag("LAGS|auto", "Errors that are correlated over time.")] = None

    def value(self) -> "str | fitline.Cluster | fitline.NeweyWest":
        at_most_one({"--se": self.se, "--cluster": self.cluster or None, "--newey-west": self.newey_west})
        if self.cluster:
            return fitline.Cluster(*self.cluster)
        if self.newey_west is not None:
            if self.newey_west != "auto" and not self.newey_west.removeprefix("-").isdecimal():
                raise OptionError(f'--newey-west takes a number of lags or "auto", not {self.newey_west!r}.')
            return fitline.NeweyWest(None if self.newey_west == "auto" else int(self.newey_west))
        return self.se or "classical"


@dataclass
class Stepping:
    learning_rate: Annotated[float | None, flag("A", "Take plain descent steps of this size.")] = None
    steps: Annotated[int | None, flag("N", "Take exactly this many steps.")] = None
    standardize: Annotated[
        bool | None,
        Option(
            "--standardize/--no-standardize", help="Step, or penalise, on standardised columns.", show_default=False
        ),
    ] = None
    start: Annotated[list[str] | None, flag("TERM=VALUE", "Start descent here, not at 0. May be repeated.")] = None

    def solver(self, name: str | None) -> Any:
        kinds = {"gd": fitline.GradientDescent, "sgd": fitline.StochasticGradientDescent}
        if name not in (None, "direct", *kinds):
            raise OptionError(f"--solver must be direct, gd or sgd, not {name!r}.")
        stepped = self.learning_rate is not None or self.steps is not None or bool(self.start)
        if name == "direct" and stepped:
            raise OptionError("--learning-rate, --steps and --start are for descent. Use --solver gd.")
        if name is None and stepped:
            name = "gd"
        settings: dict[str, Any] = asdict(self) | {"start": self._starting_values()}
        return kinds[name](**settings) if name in kinds else None

    def _starting_values(self) -> dict[str, float] | None:
        values = {}
        for pair in self.start or []:
            term, _, value = pair.rpartition("=")  # a term may have "=" in it, and a number cannot
            try:
                values[term] = float(value)
            except ValueError:
                term = ""
            if not term:
                raise OptionError(f"--start takes a term and a number, such as area=100, not {pair!r}.")
        return values or None


@dataclass
class Penalties:
    ridge: Annotated[str | None, flag("A|auto", "A ridge penalty; auto cross-validates.")] = None
    lasso: Annotated[str | None, flag("A|auto", "A lasso penalty; auto cross-validates.")] = None

    def value(self, standardize: bool | None = None) -> Any:
        at_most_one({"--ridge": self.ridge, "--lasso": self.lasso})
        kind, text = (fitline.Lasso, self.lasso) if self.ridge is None else (fitline.Ridge, self.ridge)
        if text is None:
            return None
        try:
            alpha = None if text == "auto" else float(text)
        except ValueError:
            raise OptionError(f'A penalty is a number or "auto", not {text!r}.') from None
        return kind(alpha, standardize=standardize is not False)


@dataclass
class Losses:
    quantile: Annotated[float | None, flag("Q", "Fit this quantile; 0.5 is the median.")] = None
    loss: Annotated[str | None, flag("huber|mm", "Fit a line that outliers pull less, or not at all.")] = None

    def value(self) -> Any:
        at_most_one({"--quantile": self.quantile, "--loss": self.loss})
        if self.loss is None:
            return None if self.quantile is None else fitline.Quantile(self.quantile)
        if self.loss.lower() not in ("huber", "mm"):
            raise OptionError(f"--loss must be huber or mm, not {self.loss!r}. For a quantile, use --quantile.")
        return fitline.Huber() if self.loss.lower() == "huber" else fitline.MM()


def at_most_one(flags: dict[str, Any]) -> None:
    if len(given := [name for name, value in flags.items() if value is not None]) > 1:
        raise OptionError(f"{given[0]} and {given[1]} cannot be used together. Choose one.")


def require_outputs(outputs: list[str | None], inputs: list[str]) -> None:
    """Refuse, before any work, an output that could not be written or that would replace another file in use."""
    from ..output import require_output

    paths = [path for path in outputs if path is not None]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise OptionError("Two outputs have the same path. Give each its own.")
    for path in paths:
        require_output(path, inputs)


def _put_off_unused_modules() -> None:
    """SciPy touches each of NumPy's submodules as it loads. These two take a tenth of a short command's time."""
    import numpy

    for name in ("f2py", "testing"):
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Present each dataclass parameter of the command to Typer as that class's fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    flat = []
    for name, parameter in parameters.items():
        members = inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        flat += [member.replace(kind=inspect.Parameter.KEYWORD_ONLY) for member in members]

    @wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        _put_off_unused_modules()
        with command_line():
            command(**given, **built)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
