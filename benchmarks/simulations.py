"""Seeded simulations of the checks and of intervals' coverage: `python benchmarks/simulations.py [TRIALS]`."""

import sys

import numpy as np
from scipy.signal import lfilter
from timing import header, row

import squarely as sq

TRIALS = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
random = np.random.default_rng(0)


def share(outcomes):
    return f"{np.mean(list(outcomes)):.1%}"


def design(n):
    return [np.linspace(1, 10, n), random.uniform(1, 10, n), random.normal(5.5, 2, n)][random.integers(3)]


def with_fault(fault, n=100):
    x, e = np.linspace(1, 10, n), random.normal(size=n)
    e = {
        "curve": lambda: e + 0.15 * (x - 5.5) ** 2,
        "fan": lambda: e * x / 5,
        "AR(1) of 0.7": lambda: lfilter([1], [1, -0.7], np.append(e[0] / np.sqrt(0.51), e[1:])),
        "one 8σ outlier": lambda: np.where(np.arange(n) == random.integers(n), 8 * np.sign(e), e),
        "skew": lambda: random.exponential(size=n) - 1,
    }[fault]()
    return x, 1 + 2 * x + e


def covers(ends, truth):
    return ends[0] <= truth <= ends[1]


def false_alarms():
    header("Clean rows", "Any check fails")
    for n in (15, 100, 10_000):
        fits = (sq.fit(x := design(n), 1 + 2 * x + random.normal(size=n)) for _ in range(TRIALS))
        row(f"{n:,}", share(fit.checks()[0].passed is False for fit in fits))


def planted_faults():
    header("Planted fault, 100 rows", "Named first", "Slope's 95% interval covers", "With the remedy")
    causes = {
        "curve": "linearity",
        "fan": "equal-variance",
        "AR(1) of 0.7": "independence",
        "one 8σ outlier": "outliers",
        "skew": "normality",
    }
    for fault, cause in causes.items():
        named, before, after = [], [], []
        for _ in range(TRIALS):
            x, y = with_fault(fault)
            fit = sq.fit(x, y)
            first = fit.checks()[0]
            named.append(first.passed is False and first.name == cause)
            if cause in ("equal-variance", "independence"):
                before.append(covers(fit.conf_int()["slope"], 2))
                after.append(covers(sq.fit(x, y, **first.remedy if named[-1] else {}).conf_int()["slope"], 2))
        row(fault, share(named), *(share(outcomes) if outcomes else "" for outcomes in (before, after)))


def coverage():
    header("Fit", "Inverse interval covers", "Derived interval covers")
    x = np.repeat([1.0, 2, 5, 10, 20, 50], 2)
    for name, curve, sd, options, expression, truth in (
        ("line", lambda x: 1 + 2 * x, lambda x: 0.5, {}, "-intercept/slope", -0.5),
        (
            "line, weights 1/x^2",
            lambda x: 1 + 2 * x,
            lambda x: 0.05 * x,
            {"weights": "1/x^2"},
            "-intercept/slope",
            -0.5,
        ),
        (
            "decay",
            lambda x: 100 * np.exp(-0.05 * x),
            lambda x: 1.5,
            {"model": "decay", "start": [100, 0.05]},
            "log(2)/b",
            np.log(2) / 0.05,
        ),
        (
            "decay, yerr",
            lambda x: 100 * np.exp(-0.05 * x),
            lambda x: 2 - x / 50,
            {"model": "decay", "start": [100, 0.05], "yerr": "2 - x/50"},
            "log(2)/b",
            np.log(2) / 0.05,
        ),
    ):
        inverse, derived = [], []
        for _ in range(TRIALS):
            fit, unknown = sq.fit(x, random.normal(curve(x), sd(x)), **options), random.uniform(2, 40)
            found = fit.inverse([random.normal(curve(unknown), sd(unknown), random.integers(1, 4))])
            inverse.append(covers(found.select("ci_low", "ci_high").row(0), unknown))
            derived.append(covers(fit.derive(expression)[3:5], truth))
        row(name, share(inverse), share(derived))


if __name__ == "__main__":
    for table in (false_alarms, planted_faults, coverage):
        table()
        print()
