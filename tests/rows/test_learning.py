"""What a design learns from its rows: levels, constants and the meaning of a dot."""

import pandas as pd
from helpers import panel, same_fit

import fitline

FRAME = panel().assign(flag=lambda frame: frame.w > 1.5, **{"my col": lambda frame: frame.w**2})


def test_dot_leaves_out_columns_with_other_roles():
    model = fitline.fit("log(z) ~ . - f", FRAME[["z", "x", "w", "firm", "f"]], weights="w", se=fitline.Cluster("firm"))
    assert model.names == ["Intercept", "x"]


def test_level_order():
    declared = FRAME.assign(h=pd.Categorical(FRAME.h, ["r", "unused", "p", "q"]), f=FRAME.f * 5.0)
    assert fitline.fit("y ~ h + C(f)", declared).names[1:] == ["h[T.p]", "h[T.q]", "C(f)[T.10]", "C(f)[T.15]"]
    assert fitline.fit("y ~ C(h, ref='q')", FRAME).names[1:] == ['C(h, ref="q")[T.p]', 'C(h, ref="q")[T.r]']
    assert fitline.fit("y ~ C(f, ref=3)", FRAME).names[1] == "C(f, ref=3)[T.1]"


def test_constants_come_from_the_rows_used():
    holed = FRAME.assign(y=FRAME.y.where(FRAME.g != "a"))
    same_fit(
        fitline.fit("y ~ poly(z, 2) + scale(x) + g", holed),
        fitline.fit("y ~ poly(z, 2) + scale(x) + g", holed.dropna()),
    )
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.f)]
    same_fit(
        fitline.fit("y ~ poly(z, 2) + scale(x)", FRAME, frequencies="f"),
        fitline.fit("y ~ poly(z, 2) + scale(x)", repeated),
    )
