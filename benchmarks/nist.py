"""Correct digits on NIST's linear regression data: python benchmarks/nist.py FOLDER

The folder has a CSV for each set, and certified.json with each one's file, degree, intercept and certified values.
"""

import json
import sys
from pathlib import Path

import numpy as np

import fitline

folder = Path(sys.argv[1])
print("| set | estimates | standard errors |\n| --- | --- | --- |")
for name, case in json.loads((folder / "certified.json").read_text()).items():
    terms = ["x", *(f"I(x^{power})" for power in range(2, case["degree"] + 1))] if case["degree"] else ["."]
    model = fitline.fit("y ~ " + " + ".join(terms + ["0"] * (not case["intercept"])), folder / case["file"])
    digits = []
    for key in ("estimates", "std_errors"):
        certified = np.array(case[key], float)
        errors = np.abs(getattr(model, key) - certified) / np.where(certified, np.abs(certified), 1)
        digits.append(-np.log10(max(errors.max(), 1e-15)))
    print(f"| {name} | {digits[0]:.1f} | {digits[1]:.1f} |")
