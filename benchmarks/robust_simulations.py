"""How often `check` blames a group of rows, and how often the intervals of quantile, Huber and MM fits cover.

python benchmarks/robust_simulations.py [REPEATS]
"""

import sys

import numpy as np

import fitline

# Each takes a generator and the first predictor, which is standard normal.
ERRORS = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "t, 3 df": lambda rng, x: rng.standard_t(3, len(x)),
    "log-normal": lambda rng, x: rng.lognormal(size=len(x)),
    "unequal variance": lambda rng, x: rng.normal(size=len(x)) * np.exp(x / 2),
    "skewed and unequal": lambda rng, x: (rng.exponential(size=len(x)) - 1) * np.exp(x / 2),
}
FORMULAS = {"numbers": "y ~ x + z", "category": "y ~ x + z + g"}


def simulated(seed, rows, errors, moved=0.0, slope=1.0):
    """Only x matters. A share of the rows may be `moved` to a cluster of their own."""
    rng = np.random.default_rng([seed, rows])
    x, z = rng.normal(size=rows), rng.lognormal(sigma=0.5, size=rows)
    y = slope * x + ERRORS[errors](rng, x)
    count = round(moved * rows)
    x[:count], y[:count] = rng.normal(6, 0.3, count), rng.normal(-3, 0.3, count)
    return {"y": y, "x": x, "z": z, "g": rng.choice(list("abcd"), rows, p=[0.5, 0.3, 0.15, 0.05])}


def blames_a_group(formula, data):
    comparison = fitline.fit(formula, data).check(data).to_dict()["mm_comparison"]
    return bool(comparison and comparison["rows"])


def covers(data, **options):
    table = fitline.fit(FORMULAS["numbers"], data, **options).coefficients()
    return table["ci_low"][1] <= 1 <= table["ci_high"][1]


def show(title, sizes, cases, repeats):
    """Each case is a function of a seed and a number of rows."""
    print(f"\n{title}\n{'rows':<40}" + "".join(f"{size:>8,}" for size in sizes))
    for name, case in cases.items():
        shares = [np.mean([case(seed, size) for seed in range(repeats)]) for size in sizes]
        print(f"{name:<40}" + "".join(f"{share:>8.1%}" for share in shares), flush=True)


def main(repeats):
    def checked(formula, errors, **options):
        return lambda seed, rows: blames_a_group(formula, simulated(seed, rows, errors, **options))

    def covering(errors, **options):
        return lambda seed, rows: covers(simulated(seed, rows, errors), **options)

    sizes = [20, 50, 200, 5000]
    clean = {f"{errors}, {kind}": checked(formula, errors) for errors in ERRORS for kind, formula in FORMULAS.items()}
    show("False alarms", sizes, clean, repeats)
    moved = {
        f"{share:.0%} of the rows, slope {slope}": checked(FORMULAS["numbers"], "normal", moved=share, slope=slope)
        for slope in (1, 3)
        for share in (0.1, 0.2, 0.3)
    }
    show("Clusters found", sizes, moved, repeats)
    fits = {
        "median": {"loss": fitline.Quantile(0.5)},
        "Huber": {"loss": fitline.Huber()},
        "Huber, hc1": {"loss": fitline.Huber(), "se": "hc1"},
        "MM": {"loss": fitline.MM()},
    }
    # The last kind of errors is left out: its mean and its bulk have different slopes.
    cases = {f"{name}, {errors}": covering(errors, **fits[name]) for name in fits for errors in list(ERRORS)[:-1]}
    show("Coverage of a slope's 95% interval", [20, 50, 200, 1000], cases, repeats)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
