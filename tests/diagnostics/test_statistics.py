"""The checks' statistics, against statsmodels."""

import pytest
import statsmodels.formula.api as smf
from helpers import close
from statsmodels.stats.diagnostic import linear_reset
from statsmodels.stats.stattools import jarque_bera

import fitline


def test_check_statistics(frame):
    found = fitline.fit("y ~ x + g", frame).check(frame).to_dict()
    theirs = smf.ols("y ~ x + g", frame).fit()
    close(found["reset"]["statistic"], linear_reset(theirs, 3, use_f=True).fvalue)
    close(found["jarque_bera"]["statistic"], jarque_bera(theirs.resid)[0])
    with pytest.raises(fitline.DataError, match="fitted to"):
        fitline.fit("y ~ x", frame).check(frame[:100])
