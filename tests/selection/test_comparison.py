"""Comparing formulas, against statsmodels and real refits."""

import numpy as np
import statsmodels.formula.api as smf
from helpers import close, close_with_gaps, refitted

import fitline


def test_compare(frame):
    frame.loc[::9, "z"] = np.nan
    table = fitline.compare(["y ~ x", "y ~ poly(x, 2) + z", "y ~ g + h"], frame, "f")
    used = frame.dropna()
    small = smf.ols("y ~ x", used).fit()
    large = smf.ols("y ~ x + I(x**2) + z", used).fit()
    close([table[name][1] for name in ("f", "p", "df")], large.compare_f_test(small))
    close(table["rmse"][0], fitline.cross_validate("y ~ x", used, "f").rmse)
    close_with_gaps(table["against"], [None, 1, None])
    assert table["rank"].tolist() == [2, 1, 3]
    assert set(table["n"]) == {len(used)}
    lonely = fitline.compare(["y ~ x", "y ~ x + g"], frame.assign(g=frame.g.where(frame.index != 1, "alone")), "loo")
    errors = refitted("y ~ x", frame, np.arange(len(frame)))
    close(lonely["rmse"][0] ** 2, np.mean(np.delete(errors, 1) ** 2))
    assert sorted(lonely["rank"]) == [1, 2]
    scales = fitline.compare(["z ~ x", "log(z) ~ x + w"], frame)
    assert np.isnan(scales["rank"]).all()
    assert np.isnan(scales["f"]).all()
    assert "log(z)" in scales["note"][1]
