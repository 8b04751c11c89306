"""Checking a student's line against the exact one, and naming the slip."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from squarely.errors import DataError, FitError
from squarely.inference.exact import Exact, exact_fit
from squarely.inference.fitted import Fitted
from squarely.models.calculus import separate
from squarely.models.evaluation import Program
from squarely.models.parser import bind, parse_equation
from squarely.models.tree import ZERO, Node, parameter, walk

SLIPS = {
    "rounded-slope": (
        "The slope was rounded before the intercept was worked out from it. Keep all its digits until the end."
    ),
    "means-swapped": "The two means were swapped: this is x̄ − m·ȳ, and the intercept is ȳ − m·x̄.",
    "axes-swapped": "x and y were swapped: this is the line of x on y. Divide Sxy by Sxx, not by Syy.",
    "sign": "A sign is wrong. Check the subtractions: the intercept is ȳ − m·x̄.",
    "coefficients-swapped": "The slope and the intercept have changed places.",
    "inverted": "The slope is upside down: it is Sxy/Sxx, not Sxx/Sxy.",
}


class Marked(NamedTuple):
    correct: bool  # to the digits given
    slope_correct: bool
    intercept_correct: bool
    slip: str | None
    rss: float
    least_rss: float
    slope: float  # the right values
    intercept: float


class _Given(NamedTuple):
    value: Fraction
    half_unit: Fraction  # of its last digit

    def matches(self, exact: Fraction) -> bool:
        return abs(self.value - exact) <= self.half_unit + abs(exact) / 10**15


def _given(node: Node, text: str) -> _Given:
    """Evaluate a coefficient. A lone number is good to its last written digit; anything else must be exact."""
    value, numbers = float(Program([node])({}, {})[0]), [leaf.value for leaf in walk(node) if leaf.op == "number"]
    if value - value != 0:
        raise DataError("The answer has a coefficient that is undefined or infinite.")
    for written in re.findall(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", text) if len(numbers) == 1 else ():
        if float(written) == abs(value):
            return _Given(
                Fraction(written) * (1 if value > 0 else -1),
                Fraction(10) ** int(Decimal(written).as_tuple().exponent) / 2,
            )
    return _Given(Fraction(value), Fraction(1, 2) if len(numbers) == 1 and abs(value) == 1 else Fraction(0))


def _slip(exact: Exact, slope: _Given, intercept: _Given) -> str | None:
    (n, sum_x), (_, sum_xx) = exact.matrix
    (sum_y, sum_xy), (c, m) = exact.right, exact.coefficients
    x_mean, y_mean = sum_x / n, sum_y / n
    sxx, sxy, syy = sum_xx - sum_x * x_mean, sum_xy - sum_x * y_mean, exact.y_squares - sum_y * y_mean
    if slope.matches(m):
        roundings = [slope.value, *(round(m, places) for places in range(1, 7))]
        for name, values in (
            ("rounded-slope", [y_mean - used * x_mean for used in roundings]),
            ("means-swapped", [x_mean - used * y_mean for used in (m, slope.value)]),
            (
                "sign",
                [value for used in (m, slope.value) for value in (used * x_mean - y_mean, y_mean + used * x_mean)],
            ),
        ):
            if any(map(intercept.matches, values)):
                return name
        return None
    if slope.matches(-m):
        return "sign"
    if slope.matches(c) and intercept.matches(m):
        return "coefficients-swapped"
    if sxy and (slope.matches(sxy / syy) or slope.matches(syy / sxy)):
        return "axes-swapped"
    return "inverted" if sxy and slope.matches(sxx / sxy) else None


def mark(fitted: Fitted, text: str) -> Marked:
    model = fitted.solution.problem.model
    if not model.is_line:
        raise FitError("An answer can be checked for a straight line only.")

    def refuse(name: str) -> Node:
        raise DataError(f"The answer may use only numbers and x, as in y = 1.68x + 0.96, but it has `{name}`.")

    tree = bind(
        parse_equation(text.replace("ŷ", "y").replace("y\u0302", "y"))[1],
        lambda name: parameter("x") if name in ("x", "X", model.x) else None,
        refuse,
    )
    if (parts := separate(tree, ["x"])) is None:
        raise DataError("The answer must be a straight line, such as y = 1.68x + 0.96.")
    slope, intercept, exact = _given(parts.get("x", ZERO), text), _given(parts.get(None, ZERO), text), exact_fit(fitted)
    centred = len(exact.coefficients) == 2
    if not centred and intercept.value:
        raise DataError("This fit goes through the origin, so the answer must have no intercept.")
    c, m = exact.coefficients if centred else (Fraction(0), exact.coefficients[0])
    right = slope.matches(m), intercept.matches(c)
    slip = _slip(exact, slope, intercept) if centred and not all(right) else None
    rss, least = exact.rss_of([intercept.value, slope.value][not centred :]), exact.rss_of(exact.coefficients)
    limit = Fraction(10**308)
    return Marked(all(right), *right, slip, float(min(rss, limit)), float(min(least, limit)), float(m), float(c))
