"""Models side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..advice import option, spelt
from ..display import quote
from ..errors import OptionError
from ..limits import require_between, require_whole
from ..model import Model
from ..report.tabulation.building import Column, contents_of
from ..report.tabulation.result import RegressionTable
from ..threads import with_serial_blas

_STAR_LEVELS = (0.05, 0.01, 0.001)


@with_serial_blas
def tabulate(
    models: Model | Iterable[Model] | Mapping[Any, Model],
    *,
    stars: bool | Sequence[float] = False,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    digits: int = 3,
) -> RegressionTable:
    """Models side by side: estimates with their errors beneath, then how each was fitted, then any warnings.

    Print the result, show it in a notebook, or `.write(path)` it as .txt, .md, .tex, .html or .csv.

    Args:
        models: a model, a list of them, or a mapping from each column's title to its model.
        stars: True marks p < 0.05, 0.01 and 0.001. Or give the levels, as in (0.1, 0.05, 0.01).
        keep: the only terms to show, in this order. A category's name stands for all its coefficients.
        drop: terms to leave out.
        rename: new names for terms, coefficients, responses, absorbed factors and instruments.
        digits: the significant digits of an error. An estimate has as many, or enough to reach its error's last.

    Example:
        >>> houses = "examples/houses.csv"
        >>> models = [fitline.fit(formula, houses) for formula in ("price ~ area", "price ~ area | type")]
        >>> print(fitline.tabulate(models, drop="Intercept", rename={"area": "Living area"}))
                            (1)        (2)
                           price      price
        -------------------------------------
        Living area       111.69     113.90
                           (2.07)     (2.00)
        -------------------------------------
        type effects        no         yes
        n                  2,930      2,930
        R²                  0.500      0.543
        Within R²                      0.527
        Standard errors  classical  classical
        -------------------------------------
        Standard errors are in parentheses.
    """
    require_whole(option("digits"), digits, 1, 15)
    columns = [Column(title, model._estimate, model.coefficients()) for title, model in _titled(models)]
    contents = contents_of(
        columns,
        star_levels=_star_levels(stars),
        keep=None if keep is None else _names("keep", keep),
        drop=[] if drop is None else _names("drop", drop),
        rename=_new_names(rename),
        digits=digits,
    )
    return RegressionTable(contents, inputs=[path for column in columns for path in column.estimate.inputs])


def _titled(models: Any) -> list[tuple[str, Model]]:
    if isinstance(models, Mapping):
        titled = [(str(title), models[title]) for title in models]
    else:
        several = isinstance(models, Iterable) and not isinstance(models, str)
        titled = [(f"({number})", model) for number, model in enumerate(models if several else [models], 1)]
    if not titled:
        raise OptionError("There are no models to tabulate. Give at least one.")
    for title, model in titled:
        if not isinstance(model, Model):
            raise OptionError(
                f"Column {quote(title)} must be a Model, not a {type(model).__name__}. Give what fit or load returns."
            )
    return titled


def _star_levels(stars: Any) -> list[float]:
    """The largest first, since it earns one star."""
    if stars is None or isinstance(stars, bool):
        return list(_STAR_LEVELS) if stars else []
    levels = list(stars) if isinstance(stars, Iterable) and not isinstance(stars, str) else [stars]
    for level in levels:
        require_between(f"Each level of {spelt(python='stars', command='--star-levels')}", level, 0, 1)
    return sorted(set(map(float, levels)), reverse=True)


def _names(keyword: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str):
            raise OptionError(f'{keyword} takes the names of terms, such as ["area", "type"], not {name!r}.')
    return names


def _new_names(rename: Any) -> Mapping[str, str]:
    if rename is None:
        return {}
    if not isinstance(rename, Mapping) or not all(isinstance(name, str) for pair in rename.items() for name in pair):
        raise OptionError(f'rename takes a mapping of names to new names, such as {{"area": "Area"}}, not {rename!r}.')
    for old, new in rename.items():
        if not new.strip():
            raise OptionError(f"{option('rename')} gives {quote(old)} an empty name. To hide it, use {option('drop')}.")
    return rename
