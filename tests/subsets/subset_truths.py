"""The designs of the group and window tests, built by hand so that their truth owes nothing to fitline."""

from fractions import Fraction

import numpy as np
from exact import centred, exact_fit, independent, root


def exact_design(formula, rows):
    """The formula's columns for these complete rows, by name, without the aliased ones."""
    terms = formula.split(" ~ ")[1].split(" + ")
    columns = {} if "0" in terms else {"Intercept": [1] * len(rows)}
    for term in terms:
        if term == "h":
            for level in sorted(set(rows.h))[1:]:
                columns[f"h[T.{level}]"] = (rows.h == level).to_numpy(int)
        elif term == "t":
            columns[term] = [Fraction(time.value, 86_400 * 10**9) for time in rows.t]
        elif term == "center(x)":
            columns[term] = centred(rows.x)
        elif term == "scale(x)":
            deviations = centred(rows.x)
            spread = Fraction(root(sum(value**2 for value in deviations) / (len(rows) - 1)))
            columns[term] = [value / spread for value in deviations]
        elif term != "0":
            columns[term] = rows[term].to_numpy()
    return independent(columns)


def exact_estimates(formula, rows, names, weights=None):
    """In the order of `names`, with NaN for a term that these rows do not determine."""
    rows = rows.dropna()
    design = exact_design(formula, rows)
    assert set(design) <= set(names)
    weights = rows[weights].to_numpy() if weights else None
    estimates, _ = exact_fit(design.values(), rows.y.to_numpy(), weights, intercept=False)
    by_name = dict(zip(design, estimates))
    return [by_name.get(name, np.nan) for name in names]
