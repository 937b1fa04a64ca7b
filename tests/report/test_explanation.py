"""The worked explanation."""

from helpers import HOUSES

import fitline
from fitline import GradientDescent


def test_an_explanation_uses_the_users_numbers():
    text = str(
        fitline.explain("score ~ hours", {"hours": [1, 2, 3, 6], "score": [2, 3, 5, 10]}, solver=GradientDescent(0.1))
    )
    for words in (
        "12 / 4 = 3",
        "20 / 4 = 5",
        "m = 23 / 14 = 1.642857",
        "c = 5 − 1.642857 × 3 = 0.07142857",
        "Where hours is 1 higher",
        "arrived at the same line",
    ):
        assert words in text
    assert ["1", "0.5", "2.075"] in [line.split()[:3] for line in text.split("\n")]
    several = str(fitline.explain("price ~ area + rooms + type", HOUSES))
    assert "X'X b = X'y" in several
    assert max(map(len, several.split("\n"))) <= 80
