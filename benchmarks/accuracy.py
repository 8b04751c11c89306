"""Matching digits on NIST's certified problems, beside the peers: `python benchmarks/accuracy.py [REFERENCE]`.

REFERENCE is a folder with nist/linear and nist/nonlinear, each holding the CSV files and certified.json.
"""

import json
import math
import shutil
import subprocess
import sys
import time
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from scipy import optimize
from timing import header, row

import squarely as sq
from squarely.models.evaluators import evaluator_of

NIST = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "reference") / "nist"


def digits(values, certified):
    """Return the fewest matching digits: relative, or absolute where the answer is zero. NIST prints 15 at most."""
    if not np.isfinite(values).all():
        return 0.0
    errors = [abs(Fraction(v) - Fraction(c)) / (abs(Fraction(c)) or 1) for v, c in zip(values, certified)]
    return max(-math.log10(max(*errors, 1e-15)), 0.0)


def by_r(path, case):
    terms = " + ".join(f"I({x}^{k + 1})" for x in case["x"] for k in range(case["degree"]))
    script = (
        f"m <- lm({case['y']} ~ {int(case['intercept'])} + {terms}, read.csv('{path}')); "
        "cat(sprintf('%.17g', c(coef(m), sqrt(diag(vcov(m))))))"
    )
    words = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True).stdout.split()
    return [math.nan if word == "NA" else float(word) for word in words]


def linear():
    header("Problem", "Squarely", "statsmodels", "NumPy lstsq (no errors)", "R lm")
    for name, case in json.loads((NIST / "linear/certified.json").read_text()).items():
        path, certified = NIST / "linear" / case["file"], case["coefficients"] + case["standard_errors"]
        fit = sq.fit(case["x"], case["y"], data=path, degree=case["degree"], intercept=case["intercept"])
        table = pl.read_csv(path, infer_schema=False).cast(pl.Float64)
        y = table[case["y"]].to_numpy()
        x = np.column_stack(
            [y**0] * case["intercept"]
            + [table[x].to_numpy() ** (k + 1) for x in case["x"] for k in range(case["degree"])]
        )
        peer = sm.OLS(y, x).fit()
        found = [[*fit.params.values(), *fit.stderr.values()], [*peer.params, *peer.bse], np.linalg.lstsq(x, y)[0]]
        row(
            name,
            *(f"{digits(values, certified):.1f}" for values in found),
            f"{digits(by_r(path, case), certified):.1f}" if shutil.which("Rscript") else "",
        )


def curve_fit_rss(fit):
    """Run curve_fit on the same equation from its default start."""
    evaluator, observed = evaluator_of(fit._fitted.solution.problem.model), fit._fitted.dataset.load()
    columns = evaluator.columns(observed.rows)

    def curve(_, *values):
        return evaluator.value(columns, dict(zip(evaluator.names, values)))

    try:
        values = optimize.curve_fit(curve, None, observed.y.high, np.ones(len(evaluator.names)), maxfev=10_000)[0]
    except RuntimeError:
        return math.nan
    return np.sum((observed.y.high - curve(None, *values)) ** 2)


def nonlinear():
    header(
        "Problem",
        "Sum of squares, no start",
        "Seconds",
        "curve_fit, no start",
        "Parameters, both starts",
        "Errors, both starts",
    )
    total, solved = 0.0, np.zeros(2, int)
    for name, case in json.loads((NIST / "nonlinear/certified.json").read_text()).items():
        given, began = {"data": NIST / "nonlinear" / case["file"], "model": case["model"]}, time.perf_counter()
        blind = sq.fit(**given)
        total += (seconds := time.perf_counter() - began)
        fits = [sq.fit(**given, start=case[start]) for start in ("start1", "start2")]
        started = [
            min(digits([getattr(fit, ours)[k] for k in case[theirs]], case[theirs].values()) for fit in fits)
            for ours, theirs in (("params", "parameters"), ("stderr", "standard_errors"))
        ]
        sums = [digits([rss / float(case["rss"])], [1]) for rss in (blind.rss, curve_fit_rss(blind))]
        solved += np.array(sums) >= (2.5 if name == "Lanczos1" else 6)
        row(name, f"{sums[0]:.1f}", f"{seconds:.2f}", f"{sums[1]:.1f}", *(f"{value:.1f}" for value in started))
    print(f"\nWith no start, Squarely solved {solved[0]} in {total:.1f} s, and curve_fit solved {solved[1]}.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    linear()
    print()
    nonlinear()
