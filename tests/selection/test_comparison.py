"""Comparing formulas, against statsmodels and real refits."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import close, close_with_gaps, panel, refitted
from scipy import stats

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


def prices(rows):
    frame = panel(rows).assign(price=lambda frame: np.exp(3 + frame.y / 4))
    return frame.assign(rare=frame.h.where(frame.index != 39, "alone"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(price) ~ x + z", {}),
        ("log10(price + 1) ~ x + h", {"weights": "w"}),
        ("log(price) ~ x", {"frequencies": "f"}),
        ("log(price) ~ x + rare", {}),
        ("log(price) ~ x | h", {}),
        ("log(price) ~ x + z", {"penalty": fitline.Ridge(0.1)}),
    ],
)
@pytest.mark.parametrize("folds", ["f", "loo", fitline.Forward(2)])
def test_a_logarithm_is_undone_as_a_fit_to_the_training_rows_would(formula, options, folds):
    frame, rows = prices(48), np.arange(48)
    frame.loc[5, "x"] = np.nan
    if isinstance(folds, str):
        codes = frame.f.to_numpy() if folds == "f" else rows
        splits = [(codes != fold, codes == fold) for fold in np.unique(codes)]
    else:
        splits = [(rows < start, (rows >= start) & (rows < start + 15)) for start in (18, 33)]
    errors = np.full((2, 48), np.nan)
    for training, held_out in splits:
        for which, text in enumerate(["price ~ x", formula]):
            model = fitline.fit(text, frame[training], **options)
            predicted = model.predict(frame[held_out], unseen="missing", back_transform=bool(which))
            errors[which, held_out] = frame.price[held_out] - predicted
    scored = ~np.isnan(errors).any(axis=0)
    weights = frame.w if "weights" in options else frame.f if "frequencies" in options else np.ones(48)
    expected = np.average(errors[:, scored] ** 2, axis=1, weights=weights[scored])
    table = fitline.compare(["price ~ x", formula], frame, folds, **options)
    close(table["rmse"] ** 2, expected)
    close(table["rank"], 1 + expected.argsort())
    assert table["scale"].tolist() == ["price", "price"]
    assert "Scored on the scale of price" in table["note"][1]


@pytest.mark.parametrize("response", ["log(price)", "log2(price)", "log10(price + 5)"])
@pytest.mark.parametrize("keyword", ["weights", "frequencies"])
def test_aic_is_that_of_the_lognormal_distribution(response, keyword):
    frame, offset = prices(80), 5 * ("+" in response)
    table = fitline.compare(["price ~ x", f"{response} ~ x + z"], frame, **{keyword: "f"})
    if keyword == "frequencies":
        frame = frame.loc[frame.index.repeat(frame.f)].reset_index(drop=True).assign(f=1)
    theirs = smf.wls(f"np.log(price + {offset}) ~ x + z", frame, weights=frame.f).fit()
    spreads = np.sqrt(theirs.ssr / len(frame) / frame.f)
    likelihood = stats.lognorm.logpdf(frame.price, spreads, -offset, np.exp(theirs.fittedvalues)).sum()
    close([table["aic"][1], table["bic"][1]], np.array([2, np.log(len(frame))]) * 4 - 2 * likelihood)
    close(table["aic"][0], smf.wls("price ~ x", frame, weights=frame.f).fit().aic + 2)
    assert np.isnan(table["adj_r_squared"]).tolist() == [False, True]
    assert np.isnan(table["f"]).all()


def test_only_what_shares_a_scale_is_compared():
    frame = prices(80)
    table = fitline.compare(["log(price) ~ x", "log(price) ~ x + z", "sqrt(price) ~ x"], frame)
    assert table["scale"].tolist() == ["log(price)", "log(price)", "sqrt(price)"]
    close(table["rmse"][0], fitline.cross_validate("log(price) ~ x", frame).rmse)
    for column in ("rank", "adj_r_squared", "aic", "bic"):
        assert np.isnan(table[column]).tolist() == [False, False, True]
    assert table["note"][2].startswith("On the scale of sqrt(price)")
    assert sorted(fitline.compare(["I(price/z) ~ x", "log(price / z) ~ x"], frame)["rank"]) == [1, 2]
    close(*fitline.compare(["log(price) ~ x", "log10(price) ~ x"], frame)["rmse"])
