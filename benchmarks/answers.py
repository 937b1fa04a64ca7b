"""From a fit to its answer: means and slopes, splines, and scores on other rows."""

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from harness import Case, best_time, count, regression
from sklearn import linear_model, metrics
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import fitline

JOBS = ["clerk", "driver", "farmer", "nurse", "smith", "teacher"]


def survey(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(18, 70, rows), "hours": rng.gamma(9, 4, rows)})
    frame["job"] = rng.choice(JOBS, rows)
    frame["region"] = rng.choice(["east", "north", "west"], rows)
    frame["y"] = np.sin(frame.age / 12) + frame.hours / 40 * (frame.job > "f") + rng.normal(size=rows)
    return frame.astype({"job": "category", "region": "category"})


def effects():
    """marginaleffects 0.6 needs Polars 1, so run this suite with `uv run --with "polars<2"`."""
    import marginaleffects

    for rows in (1000, 10**5, 10**6):
        frame, formula = survey(rows), "y ~ job * region + age * region + I(age**2) + hours"
        model, theirs = fitline.fit(formula, frame), smf.ols(formula, frame).fit()
        fit_seconds, _ = best_time(lambda frame=frame, formula=formula: fitline.fit(formula, frame))
        jobs = {
            "means of 6 levels": (
                lambda m=model, d=frame: m.means(d, "job"),
                lambda m=theirs: marginaleffects.avg_predictions(m, variables={"job": JOBS}, by="job"),
            ),
            "contrasts of 6 levels": (
                lambda m=model, d=frame: m.contrasts(d, "job"),
                lambda m=theirs: marginaleffects.avg_comparisons(m, variables={"job": "pairwise"}),
            ),
            "slopes by 3 groups": (
                lambda m=model, d=frame: m.slopes(d, "age", by="region"),
                lambda m=theirs: marginaleffects.avg_slopes(m, variables="age", by="region"),
            ),
        }
        if rows > 10**5:
            del jobs["contrasts of 6 levels"]  # the peer would need over 23 GB
        for name, (ours, peer) in jobs.items():
            yield Case(
                f"{name}, {count(rows)} rows",
                lambda ours=ours: np.sort(ours()["estimate"]),
                {"marginaleffects": lambda peer=peer: np.sort(peer()["estimate"])},
                1e-4,  # its derivatives are numerical, and its errors have only two digits
                lambda ours=ours, seconds=fit_seconds: f"{best_time(ours)[0] / seconds:.2f} times the fit",
            )


def splines():
    for rows in (1000, 10**6):
        frame = survey(rows)
        for formula in ("y ~ bs(age, df=8) + hours", "y ~ bs(age, df=6) * region"):

            def theirs(frame=frame, formula=formula):
                result = sm.OLS(*(part.to_numpy() for part in model_matrix(formula, frame))).fit()
                return np.sort(result.bse)

            yield Case(
                f"{formula}, {count(rows)} rows".replace("*", "\\*"),
                lambda frame=frame, formula=formula: np.sort(fitline.fit(formula, frame).std_errors),
                {"statsmodels + formulaic": theirs},
            )


def scores():
    X, y = regression(10**6, 10)
    model, theirs = fitline.fit_arrays(X, y), linear_model.LinearRegression().fit(X, y)

    def their_score():
        predicted = theirs.predict(X)
        measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
        return [measure(y, predicted) for measure in measures]

    def our_score():
        score = model.score(X, y)
        return score.rmse, score.mae, score.r_squared

    yield Case("score, 1M × 10", our_score, {"scikit-learn": their_score})
    frame = pl.DataFrame(X).with_columns(y=y)
    yield Case(
        "5 forward folds, 1M × 10",
        lambda: fitline.cross_validate("y ~ .", frame, fitline.Forward(5)).folds["rmse"],
        {
            "scikit-learn": lambda: (
                -cross_val_score(
                    linear_model.LinearRegression(), X, y, cv=TimeSeriesSplit(5), scoring="neg_root_mean_squared_error"
                )
            )
        },
    )
    days = pd.date_range("2020-01-01", periods=1000)
    returns = pd.DataFrame({"firm": np.repeat(np.arange(1000), 1000), "day": np.tile(days, 1000), "x": X[:, 0], "y": y})

    def their_betas():
        columns = returns.assign(xx=returns.x**2, xy=returns.x * returns.y).set_index("day")
        means = columns.groupby("firm")[["x", "y", "xx", "xy"]].rolling("365D", min_periods=30).mean()
        return (means.xy - means.x * means.y) / (means.xx - means.x**2)

    yield Case(
        "betas over 365 days, 1,000 firms × 1,000 days",
        lambda: fitline.fit_rolling("y ~ x", returns, "365D", by="firm", time="day", min_rows=30)["x"],
        {"pandas": their_betas},
    )
