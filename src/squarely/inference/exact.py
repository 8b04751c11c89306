"""A linear fit done again in exact arithmetic on the numbers as typed, for showing the work."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np

from squarely.errors import FitError
from squarely.inference.fitted import Fitted
from squarely.solvers.linear.curve import variables_of
from squarely.table.rows import Numbers

MAX_VALUES = 4_000_000  # rows times coefficients; Python's integers are slow
MAX_COEFFICIENTS = 12  # Larger normal equations cannot be read.
_SINGLE_PRECISION = 1e-10  # A column whose rounding is coarser than this was float32.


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
    texts = map(str, high.astype(np.float32)) if numbers.rounding > _SINGLE_PRECISION else map(repr, high.tolist())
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
        squares = sum(a * sum(map(mul, row, coefficients)) for a, row in zip(coefficients, self.matrix))
        return self.y_squares - 2 * sum(map(mul, coefficients, self.right)) + squares

    def line_sums(self) -> tuple[Fraction, Fraction, Fraction, Fraction, Fraction]:
        """Return the means of x and y, and Sxx, Sxy and Syy, of a line with an intercept."""
        (n, sum_x), (_, sum_xx) = self.matrix
        sum_y, sum_xy = self.right
        return sum_x / n, sum_y / n, sum_xx - sum_x**2 / n, sum_xy - sum_x * sum_y / n, self.y_squares - sum_y**2 / n


def exact_fit(fitted: Fitted) -> Exact:
    solution = fitted.solution
    terms = solution.problem.model.terms
    if not terms or not solution.method.is_least_squares:
        raise FitError(
            "Worked steps are for linear least squares. "
            "This fit is found by iteration or by ranking, so it has no formula to follow."
        )
    if len(solution.params) > MAX_COEFFICIENTS or solution.n * len(solution.params) > MAX_VALUES:
        raise FitError(
            f"Worked steps are limited to {MAX_COEFFICIENTS} coefficients, and {MAX_VALUES:,} rows times coefficients."
        )
    observed = fitted.dataset.load()
    *variables, y = (as_typed(variable) for variable in variables_of(terms, observed.rows, observed.y) if variable)
    columns = [Typed([1] * len(y.digits), Fraction(1))] if terms.intercept else []
    for variable, degree in zip(variables, terms.degrees):
        columns += accumulate([variable] * degree, Typed.times)
    weights = observed.stated
    if observed.noise.is_absolute:
        weights = Numbers(np.array([float(1 / Fraction(repr(s)) ** 2) for s in observed.given.tolist()]))
    *weighted, weighted_y = map(as_typed(weights).times, [*columns, y]) if weights else [*columns, y]
    matrix = [[a.dot(b) for b in columns] for a in weighted]
    right = [a.dot(y) for a in weighted]
    return Exact(columns, y, matrix, right, y_squares=weighted_y.dot(y), coefficients=solve_exactly(matrix, right))
