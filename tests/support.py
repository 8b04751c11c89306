"""Oracles and data that several test files share."""

import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import strategies as st

import squarely as sq
from squarely.io.files import open_files
from squarely.table.reading import reading_of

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


CLEAN_ROWS = "1.5,3\n2,4.25\n4,8\n6,10\n8,15\n"
CLEAN_CSV = "x,y\n" + CLEAN_ROWS
CLEAN_PARAMS = rational_fit([[1.5, 2, 4, 6, 8]], [3, 4.25, 8, 10, 15])[0]


def read_column(path, name, **reading):
    return np.concatenate([batch.columns[name] for batch in open_files(path, reading_of(reading)).batches([name])])


def example_fit(name):
    return sq.fit(data=EXAMPLES / f"{name}.csv")


def one_line(text):
    return " ".join(str(text).split())


def normal_noise(seed, n):
    return np.random.default_rng(seed).normal(size=n)


def row_of(fit):
    return [fit.n, *np.column_stack([listed(fit.params), listed(fit.stderr)]).flat, fit.r_squared]


def plain_row(frame, **options):
    try:
        return row_of(sq.fit("x", "y", data=frame, **options))
    except sq.SquarelyError:
        return None


def row_agrees(row, expected, rel=3e-15):
    values = list(row.values())[list(row).index("n") : list(row).index("status")]
    if not expected:
        return np.isnan(values[1:]).all() and row["status"] != "ok"
    # Beside a spike of 1e18, a coefficient can be 1e-18 of its own error. Twice precision resolves it to 1e-29 of that.
    floors = np.nan_to_num([0, *np.repeat(expected[2:-1:2], 2), 0]) * 1e-29
    return row["status"] == "ok" and all(
        a == close(b, rel) or abs(a - b) < f for a, b, f in zip(values, expected, floors)
    )


@st.composite
def awkward_tables(draw):
    random, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 60))
    steps = np.arange(n) if draw(st.booleans()) else random.integers(4, size=n)
    x = draw(
        st.sampled_from(
            [steps / 10, 1.7e9 + steps, 2**60 + 1000 * steps, random.normal(size=n) * 1e-40, steps.astype("f4")]
        )
    )
    y = draw(
        st.sampled_from(
            [
                random.normal(size=n),
                1e15 + random.integers(9, size=n),
                0.3 * steps + 1,
                np.where(random.random(n) < 0.1, 1e18, steps + random.random(n)),
            ]
        )
    )
    frame = pl.DataFrame(
        {
            "x": x,
            "y": np.where(random.random(n) < draw(st.sampled_from([0, 0.2])), np.nan, y),
            "w": random.integers(5, size=n) / 3,
            "g": random.integers(3, size=n),
        }
    )
    return frame, draw(
        st.sampled_from([{}, {}, {"degree": 2}, {"weights": "w"}, {"yerr": "w + 1"}, {"intercept": False}])
    )


LINE_OF_Y = [2.380952380952381, 0.19318510229584262, 0.962000962000962]  # slope, its standard error and R², against i


def unbalanced():
    """Return 48 rows with two factors whose cells hold from 4 to 11 rows, a covariate and a column of 0 and 1."""
    k = np.arange(48)
    a, b, x = (k * k + k // 5) % 3, k % 7 > 3, k * 11 % 17 + 1
    y = 10 + k * k * 7 % 13 / 2 + x * (a == 1) / 4 + 2 * b + (a == 2)
    columns = {"a": np.array(list("pqr"))[a], "b": np.where(b, "v", "u"), "x": x, "flag": (k % 4 == 0) * 1, "y": y}
    return pl.DataFrame(columns | {"w": k % 3 + 1, "firm": k % 11})


def unbalanced_fit(model="y ~ a*b + a*x + flag", **options):
    return sq.fit(model=model, **{"data": unbalanced(), "weights": "w"} | options)
