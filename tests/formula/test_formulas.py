"""The formula language, against formulaic."""

import contextlib

import formulaic
import numpy as np
import pytest
from helpers import close, panel
from hypothesis import given
from hypothesis import strategies as st

import fitline

FRAME = panel().assign(flag=lambda frame: frame.w > 1.5, **{"my col": lambda frame: frame.w**2})
FORMULAS = """
    x + z; 0 + x; x - 1; -1 + x + g; 1; g; x*z; x*g; g*h; g:h; 0 + g:h; g + g:h; g/x; g/h; x:g; g:x:h; x*g*h; h:g + g
    (x + z + g)**2; (x + g)*(z + h); x*z - x:z; (x + z):g; 0 + g + h; 0 + x:g + x:h; g*h*flag - g:h; g:h:flag
    C(f); C(f):x
    log(z) + sqrt(z); log10(z) + exp(x); I(x**2) + I(x*z); I(x/z - 1); flag; `my col` + x; center(x) + scale(z)
    poly(z, 3); poly(z, 2)*g; poly(z, 2):poly(x, 2); x:center(z); I((x + 1)*z); poly(log(z), 2)
"""


@pytest.mark.parametrize("right", [text.strip() for line in FORMULAS.strip().split("\n") for text in line.split(";")])
def test_names_and_estimates(right):
    y, X = formulaic.model_matrix(
        f"y ~ {right}", FRAME.astype({"flag": str}), context={"sqrt": np.sqrt}
    )  # its booleans are numbers
    model = fitline.fit(f"y ~ {right}", FRAME)
    assert [name.replace(" ", "") for name in model.names] == [name.replace(" ", "").replace("**", "^") for name in X]
    expected = np.linalg.lstsq(X.to_numpy(float), y.y)[0]
    close(model.estimates, expected, 1e-8, 1e-11)
    close(model.predict(FRAME[:7]), X[:7].to_numpy(float) @ expected, 1e-8, 1e-11)


@pytest.mark.parametrize(
    ("ours", "columns"),
    [
        ("x^2 + x", "x**2, x"),
        ("poly(x, 2, raw=True)", "x, x**2"),
        ("abs(x) + sin(x) + cos(z)", "abs(x), sin(x), cos(z)"),
        ("log1p(z) + log2(w)", "log1p(z), log(w)/log(2)"),
        ("I(-x^2) + z^-1 + z^0.5", "-(x**2), 1/z, z**0.5"),
        ('I(g == "b") + I(x > 0 & z < 5)', 'g == "b", (x > 0) & (z < 5)'),
        ("I(2*(x > 0) + z)", "2*(x > 0) + z"),
    ],
)
def test_functions(ours, columns):
    X = np.column_stack([FRAME.eval(text) for text in columns.split(", ")]).astype(float)
    close(fitline.fit(f"y ~ {ours}", FRAME).estimates, fitline.fit_arrays(X, FRAME.y).estimates)


def test_lookup_ignores_spelling():
    model = fitline.fit("y ~ I( x**2 )", FRAME)
    assert model.names[1] == "I(x^2)"
    assert model.coef["I(x ** 2)"] == model.coef["x^2"] == model.estimates[1]
    assert "q" not in model.coef


@pytest.mark.parametrize(
    ("formula", "pattern"),
    [
        ("y ~ x + * z", r"y ~ x \+ \* z\n {10}\^"),
        ("y ~ (x", "parentheses"),
        ("y = x", "~"),
        ("y ~ lg(x)", 'Did you mean "log"'),
        ("y ~ yeer", 'Did you mean "year"'),
        ("y ~ 2*x", r"I\("),
        ("g ~ x", "needs numbers"),
        ("y ~ log(g)", "needs numbers"),
        ("y ~ y", "both sides"),
        ("y ~ 0", "no terms"),
        ("y ~ poly(f, 3)", "distinct values"),
        ("y ~ C(g, ref='z')", '"z"'),
        ("y ~ __import__('os')", "not a term"),
        ("y ~ I(1/(f - 1))", "not a finite number"),
        ("y ~ I(log(x) > 0)", r"log\(x\)"),
        ("y ~ " + "(" * 99 + "x" + ")" * 99, "nested"),
        ("y ~ " + "-" * 9999 + "x", "nested"),
        ("y ~ " + "x + " * 30_000 + "x", "limit"),
        ("y ~ " + "*".join(f"log(z + {i})" for i in range(30)), "more terms"),
        ("y ~ poly(x, 1000)", "limit"),
        ("y ~ C(x):C(z)", "columns.*limit"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(formula, pattern):
    with pytest.raises(fitline.FitlineError, match=pattern):
        fitline.fit(formula, FRAME)


ATOMS = st.sampled_from(
    ["x", "z", "g", "flag", "f", ".", "0", "1", "2", "0.5", "1e300", '"a"', "`my col`", "True", "pi", "c(1, 2.5)"]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", ":", "^", ">", "==", "&", ",", "%in%"])
CALLS = st.sampled_from(
    [
        "",
        "-",
        "I",
        "C",
        "log",
        "exp",
        "abs",
        "center",
        "scale",
        "poly",
        "ns",
        "bs",
        "cut",
        "ifelse",
        "pmin",
        "offset",
        "is.na",
        "relevel",
        "month",
    ]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds("{}{}{}".format, inner, OPERATORS, inner) | st.builds("{}({})".format, CALLS, inner),
    max_leaves=6,
)


@given(
    st.builds("{} ~ {}".format, st.just("y") | EXPRESSIONS, EXPRESSIONS)
    | st.text("xyg~+-*^():.,`'\"01 é\0", max_size=14)
)
def test_any_text_gives_a_model_or_a_refusal(formula):
    data = FRAME[["y", "x", "z", "g", "flag", "f", "my col"]][:25]
    with contextlib.suppress(fitline.FitlineError):
        model = fitline.fit(formula, data)
        assert model.n == 25 or "cut" in formula
        assert len(model.predict(data)) == 25
        assert str(model)
