"""A plain sum of names is parsed without the grammar, and must come out as the grammar would have it."""

from dataclasses import astuple

import pytest

from fitline.formula import parser


@pytest.mark.parametrize(
    "text",
    [
        "y~x",
        " y ~ a +b+\n c.d ",
        "TRUE ~ np.pi + pi + False",
        ".y ~ é1 + _ + x1e5 + e.5",
        "y ~ x + x + y",
        "क ~ कि + b",
    ],
)
def test_a_sum_of_names(text):
    assert parser._SUM_OF_NAMES.fullmatch(text)
    assert list(map(astuple, parser.parse_formula(text))) == list(map(astuple, parser._by_grammar(text, "formula")))


@pytest.mark.parametrize("text", ["y ~ .", "y ~ x + 1", "y ~ x +", "y ~ a b", "y + z ~ x", "y ~ 1e5", "y ~ x - z"])
def test_anything_else_goes_to_the_grammar(text):
    assert not parser._SUM_OF_NAMES.fullmatch(text)
