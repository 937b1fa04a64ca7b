"""Linear hypotheses, against statsmodels."""

import pytest
import statsmodels.formula.api as smf
from helpers import close

import fitline


def test_hypotheses(frame):
    model = fitline.fit("y ~ g + x + z + I(z^2) + x:z", frame, se="hc1")
    theirs = smf.ols("y ~ g + x + z + I(z**2) + x:z", frame).fit(cov_type="HC1")
    found = model.test("g[T.b] = 2*(x - 1), I(z ** 2) = x:z/4 = -g[ T.c ]")
    weights = [[0, 1, 0, 0, -2, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1, -0.25], [0, 0, 1, 0, 0, 0, 0, 0.25]]
    expected = theirs.f_test((weights, [-2, 0, 0]))
    close([found.statistic, found.df, found.p], [expected.fvalue, 3, expected.pvalue])
    for text, pattern in (
        ("x*z = 0", "not linear"),
        ("x = 0, 2*x = 1", "contradicts"),
        ("g[T.e] = 0", "no term"),
        ("x = ", "ends"),
    ):
        with pytest.raises(fitline.FitlineError, match=pattern):
            model.test(text)
