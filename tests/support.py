"""Oracles and data that several test files share."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import squarely as sq

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
REFERENCE = ROOT.parent / "shared" / "reference"

i = np.arange(8)
Y = np.array([3, 4, 8, 9, 13, 12, 17, 20.0])
Z = np.array([1, 0, 2, 5, 3, 1, 4, 2.0])
W = np.array([1, 4, 1, 4, 16, 1, 4, 1.0])
D = np.array([100, 61, 36, 23, 13, 8, 5, 3.0])


def cases(file, group=None, keep=lambda case: True):
    """Return reference cases as pytest parameters, with each `file` as a full path; or one skipped parameter."""
    path = REFERENCE / file
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="the reference data are not beside this clone"))]
    found = json.loads(path.read_text())
    found = found[group] if group else found
    return [
        pytest.param(case | {"file": str(path.parent / case.get("file", name)), "name": name}, id=name)
        for name, case in found.items()
        if keep(case)
    ]


def close(expected, rel=3e-15):
    """14.5 digits, unless told otherwise, with no absolute slack."""
    return pytest.approx(expected, rel=rel, abs=0, nan_ok=True)


def listed(mapping):
    return list(mapping.values())


def digits(value, exact):
    """Count the digits that agree, as NIST does: absolute where the answer is zero, and at most 15."""
    error = abs(Fraction(value) - Fraction(exact)) / (abs(Fraction(exact)) or 1)
    return min(-math.log10(error), 15.0) if error else 15.0


def fractions(values):
    return [Fraction(value) for value in np.asarray(values).tolist()]


def root(value):
    """Return the square root of a fraction of any size as a float."""
    shift = (200 - value.numerator.bit_length() + value.denominator.bit_length()) // 2
    return float(Fraction(math.isqrt(math.floor(value * Fraction(4) ** shift))) / Fraction(2) ** shift)


def rational_fit(xs, y, degree=1, intercept=True, weights=None, yerr=None):
    """Solve the normal equations in fractions. Return the coefficients, their standard errors and the RSS."""
    y = fractions(y)
    columns = [[Fraction(1)] * len(y)] * intercept + [
        [v**k for v in fractions(x)] for x in xs for k in range(1, degree + 1)
    ]
    w = (
        fractions(weights)
        if weights is not None
        else [1 / s**2 for s in fractions(yerr)]
        if yerr is not None
        else [1] * len(y)
    )
    p = len(columns)

    def dot(a, b):
        return sum(wi * ai * bi for wi, ai, bi in zip(w, a, b))

    right = [dot(a, y) for a in columns]
    rows = [
        [dot(a, b) for b in columns] + [right[j]] + [Fraction(j == k) for k in range(p)] for j, a in enumerate(columns)
    ]
    for k in range(p):
        rows[k] = [value / rows[k][k] for value in rows[k]]
        rows = [row if j == k else [a - row[k] * b for a, b in zip(row, rows[k])] for j, row in enumerate(rows)]
    coefficients = [row[p] for row in rows]
    rss = dot(y, y) - sum(c * r for c, r in zip(coefficients, right))
    df = sum(map(bool, w)) - p
    variance = 1 if yerr is not None else rss / df if df else None
    errors = [math.nan if variance is None else root(variance * rows[j][p + 1 + j]) for j in range(p)]
    return [float(c) for c in coefficients], errors, rss


def refusal(*arguments, **options):
    """Return the error with which a fit is refused."""
    with pytest.raises(sq.DataError) as caught:
        sq.fit(*arguments, **options)
    return caught.value


def offered(*arguments, **options):
    """Return the flags that a refusal offers."""
    return [choice.flags for choice in refusal(*arguments, **options).choices]


def csv_rows(*columns, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns))
