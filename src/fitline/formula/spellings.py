"""The ways in which users of R, NumPy and Patsy are in the habit of writing the same thing."""

import re

TRUTHS = {"True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
INFINITIES = ("Inf", "inf", "np.inf", "numpy.inf", "math.inf")  # only in a list; elsewhere they are columns
PIS = ("np.pi", "numpy.pi", "math.pi")
_IN_NUMPY = {name: name for name in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "sin", "cos", "abs")} | {
    "absolute": "abs",
    "fabs": "abs",
    "asinh": "asinh",
    "arcsinh": "asinh",
    "isnan": "is.na",
    "minimum": "pmin",
    "maximum": "pmax",
    "where": "ifelse",
    "square": "np.square",
    "power": "np.power",
    "pow": "np.power",
}
# Habitual spellings of functions. A term keeps the one that it was written with.
SPELLINGS = {
    **{f"{module}.{name}": ours for module in ("np", "numpy", "math") for name, ours in _IN_NUMPY.items()},
    "ln": "log",
    "factor": "C",
    "as.factor": "C",
    "if_else": "ifelse",
    "weekdays": "weekday",
}
_CATEGORY_CALL = re.compile(
    r"(?<![\w.])(?:C|factor|as\.factor|relevel)\("
    r"((?:`[^`]*`|[^(),`])+)"  # the column
    r"""(?:,(?:"[^"]*"|'[^']*'|[^()"'])*)?\)"""  # any baseline
)


def bare_categories(label: str) -> str:
    """A term's label without the calls that only make a column a category: g:x for C(g, ref="b"):x."""
    bare = _CATEGORY_CALL.sub(r"\1", label)
    return bare if bare == label else bare_categories(bare)
