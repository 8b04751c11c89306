"""A linear fit done again in exact arithmetic on the numbers as typed, for showing the work."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import NamedTuple

import numpy as np

from squarely.errors import FitError
from squarely.inference.fitted import Fitted
from squarely.solvers.linear.curve import variables_of
from squarely.solvers.solution import Solution
from squarely.table.rows import Numbers

MAX_VALUES = 4_000_000  # rows times coefficients
MAX_COEFFICIENTS = 12


class Typed(NamedTuple):
    """A column of decimals: whole numbers over one power of ten."""

    digits: list[int]
    unit: Fraction

    def __call__(self, row: int) -> Fraction:
        return self.digits[row] * self.unit

    def times(self, other: "Typed") -> "Typed":
        return Typed(list(map(mul, self.digits, other.digits)), self.unit * other.unit)

    def dot(self, other: "Typed") -> Fraction:
        return sum(map(mul, self.digits, other.digits)) * self.unit * other.unit


def as_typed(numbers: Numbers) -> Typed:
    """Read each float as the shortest decimal that gives it."""
    high = numbers.high
    if numbers.low is not None and np.array_equal(high, np.rint(high)):
        return Typed([int(a) + round(b) for a, b in zip(high.tolist(), numbers.low.tolist())], Fraction(1))
    texts = map(str, high.astype(np.float32)) if numbers.rounding > 1e-10 else map(repr, high.tolist())
    ratios = [Decimal(text).as_integer_ratio() for text in texts]
    scale = 1
    for denominator in {denominator for _, denominator in ratios}:
        while scale % denominator:
            scale *= 10
    return Typed([numerator * (scale // denominator) for numerator, denominator in ratios], Fraction(1, scale))


def solve_exactly(matrix: Sequence[Sequence[Fraction]], right: Sequence[Fraction]) -> list[Fraction]:
    rows = [[*row, value] for row, value in zip(matrix, right)]
    for k in range(len(rows)):
        if not rows[k][k]:
            raise FitError("As typed, the columns are exactly collinear, so there are no steps to show.")
        rows[k] = pivot = [value / rows[k][k] for value in rows[k]]
        rows = [row if row is pivot else [a - row[k] * b for a, b in zip(row, pivot)] for row in rows]
    return [row[-1] for row in rows]


class Exact(NamedTuple):
    """The columns, the normal equations, and their solution."""

    columns: list[Typed]
    y: Typed
    matrix: list[list[Fraction]]
    right: list[Fraction]
    y_squares: Fraction
    coefficients: list[Fraction]

    def rss_of(self, coefficients: Sequence[Fraction]) -> Fraction:
        quadratic = sum(
            a * entry * b for a, row in zip(coefficients, self.matrix) for b, entry in zip(coefficients, row)
        )
        return self.y_squares - 2 * sum(map(mul, coefficients, self.right)) + quadratic


def why_no_steps(solution: Solution) -> str | None:
    if not solution.problem.model.terms or not solution.method.is_least_squares:
        return (
            "Worked steps are for linear least squares. "
            "This fit is found by iteration or by ranking, so it has no formula to follow."
        )
    if len(solution.params) > MAX_COEFFICIENTS or solution.n * len(solution.params) > MAX_VALUES:
        return (
            f"Worked steps are limited to {MAX_COEFFICIENTS} coefficients, and {MAX_VALUES:,} rows times coefficients."
        )
    return None


def exact_fit(fitted: Fitted) -> Exact:
    if reason := why_no_steps(fitted.solution):
        raise FitError(reason)
    terms, observed = fitted.solution.problem.model.terms, fitted.dataset.load()
    assert terms
    *variables, y = (as_typed(variable) for variable in variables_of(terms, observed.rows, observed.y) if variable)
    columns = [Typed([1] * len(y.digits), Fraction(1))] * terms.intercept
    for variable, degree in zip(variables, terms.degrees):
        columns.append(variable)
        for _ in range(degree - 1):
            columns.append(columns[-1].times(variable))
    weights = observed.stated
    if observed.noise.is_absolute:
        weights = Numbers(np.array([float(1 / Fraction(repr(s)) ** 2) for s in observed.given.tolist()]))
    weighted = [*columns, y]
    if weights:
        typed = as_typed(weights)
        weighted = [column.times(typed) for column in weighted]
    matrix, right = [[a.dot(b) for b in columns] for a in weighted[:-1]], [a.dot(y) for a in weighted[:-1]]
    return Exact(columns, y, matrix, right, weighted[-1].dot(y), solve_exactly(matrix, right))
