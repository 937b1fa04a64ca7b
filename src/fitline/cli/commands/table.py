"""`fitline table`."""

import re
from pathlib import PurePath
from typing import Annotated

import typer

import fitline

from ...display import counted, quote
from ...errors import OptionError
from ..options import flag, grouped, require_outputs

# The old name ends at the first "=" outside brackets, since C(type, ref="a") and type[T.a=b] have their own.
_RENAMING = re.compile(r"((?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]|[^=])++)=(.*)", re.DOTALL)


@grouped
def table(
    paths: Annotated[list[str], typer.Argument(help="Models from fit --save.", metavar="MODEL")],
    *,
    titles: Annotated[
        list[str] | None, flag("TEXT", "A column's title, if not its file's name. Repeat it for each.", "--title")
    ] = None,
    stars: Annotated[bool, typer.Option("--stars", help="Mark p < 0.05, 0.01 and 0.001.")] = False,
    star_levels: Annotated[str | None, flag("P,P,...", "Mark other levels, such as 0.1,0.05,0.01.")] = None,
    keep: Annotated[list[str] | None, flag("TERM", "Show only these terms, in this order. May be repeated.")] = None,
    drop: Annotated[list[str] | None, flag("TERM", "Leave out a term. May be repeated.")] = None,
    rename: Annotated[list[str] | None, flag("OLD=NEW", "Show a name as another. May be repeated.")] = None,
    digits: Annotated[int, typer.Option(metavar="N", help="Significant digits.")] = 3,
    output: Annotated[str | None, flag("PATH", "Write .txt, .md, .tex, .html or .csv.", "-o", "--output")] = None,
) -> None:
    """Set saved models side by side.

    \b
      fitline table small.json large.json --stars
      fitline table *.json --drop type --rename "area=Living area" -o table.tex
    """
    require_outputs([output], paths)
    result = fitline.tabulate(
        {title: fitline.load(path) for title, path in zip(_titles(titles, paths), paths)},
        stars=stars if star_levels is None else _numbers(star_levels),
        keep=keep or None,
        drop=drop,
        rename=dict(map(_old_and_new, rename or [])),
        digits=digits,
    )
    if output is None:
        print(result)
    else:
        result.write(output)


def _titles(given: list[str] | None, paths: list[str]) -> list[str]:
    """By default the files' names, or numbers if two of those are the same."""
    if not given:
        names = [PurePath(path).stem for path in paths]
        return names if len(set(names)) == len(names) else [f"({index + 1})" for index in range(len(paths))]
    if len(set(given)) != len(paths) or len(given) != len(paths):
        raise OptionError(
            f"--title gives {counted(len(set(given)), 'different title')} for {counted(len(paths), 'model')}. "
            "Give each model its own, in the same order."
        )
    return given


def _numbers(levels: str) -> list[float]:
    try:
        return [float(level) for level in levels.split(",")]
    except ValueError:
        raise OptionError(f"--star-levels takes p-values, such as 0.1,0.05,0.01, not {quote(levels)}.") from None


def _old_and_new(pair: str) -> tuple[str, str]:
    if not (match := _RENAMING.fullmatch(pair)):
        raise OptionError(f'--rename takes a name and a new one, such as "area=Living area", not {quote(pair)}.')
    return match[1].strip(), match[2].strip()
