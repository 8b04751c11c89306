"""Checking a student's line against the exact one, and naming the slip."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from squarely.errors import DataError, FitError
from squarely.inference.exact import Exact, exact_fit
from squarely.inference.fitted import Fitted
from squarely.models.expressions.calculus import separate
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.parser import bind, parse_equation
from squarely.models.expressions.tree import ZERO, Node, minus, negate, over, parameter, rewrite, walk

SLIPS = {
    "rounded-slope": (
        "The slope was rounded before the intercept was worked out from it. Keep all its digits until the end."
    ),
    "means-swapped": "The two means were swapped: this is x̄ − m·ȳ, and the intercept is ȳ − m·x̄.",
    "axes-swapped": "x and y were swapped: this is the line of x on y. Divide Sxy by Sxx, not by Syy.",
    "sign": "A sign is wrong. Check the subtractions: the intercept is ȳ − m·x̄.",
    "slope-sign": "The slope has the wrong sign. Take both deviations the same way round: x − x̄ with y − ȳ.",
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


def _tidied(text: str) -> str:
    """Accept an answer as it is handwritten: ŷ ≈ −1,48x + 10,96. or m = 1.68, c = 0.96."""
    text = re.sub(r"(?<=\d),(?=\d)", ".", text.strip().rstrip(".")).replace("y\u0302", "y")
    text = text.translate(str.maketrans("ŷ≈–", "y=-"))
    pair = re.fullmatch(r"m\s*=([^=,;]+)[,;\s]\s*[bc]\s*=([^=]+)", text)
    return f"y = ({pair[1]})*x + ({pair[2]})" if pair else text


def _given(node: Node, text: str) -> _Given:
    """Evaluate a coefficient, with as much slack as the last digits of its numbers allow.

    A whole number is rounded only if it stands alone, so 275/164 is exact.
    """
    value, program = float(Program([node])({}, {})[0]), Program([rewrite(node, _as_parameter)])
    if not math.isfinite(value):
        raise DataError("The answer has a coefficient that is undefined or infinite.")
    numbers = {str(leaf.value): leaf.value for leaf in walk(node) if leaf.op == "number"}
    written = {
        float(digits): digits for digits in re.findall(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", text)
    }
    lone, slack = written.get(abs(value)) if len(numbers) == 1 else None, 0.0
    if lone:
        return _Given(Fraction(lone) * (1 if value > 0 else -1), _half_unit(lone))
    for name, number in numbers.items():
        if "." in (digits := written.get(abs(number), "")):
            slack += abs(float(program({}, numbers | {name: number + float(_half_unit(digits))})[0]) - value)
    return _Given(Fraction(value), Fraction(slack if math.isfinite(slack) else 0))


def _as_parameter(leaf: Node) -> Node:
    return parameter(str(leaf.value))


def _half_unit(digits: str) -> Fraction:
    return Fraction(10) ** int(Decimal(digits).as_tuple().exponent) / 2


def _read(text: str, x: str, y: str) -> tuple[_Given, _Given]:
    """Return the slope and intercept of any equation that is linear in x and y."""

    def refuse(name: str) -> Node:
        raise DataError(f"The answer may use only numbers, x and y, as in y = 1.68x + 0.96, but it has `{name}`.")

    names = {
        name: parameter(role)
        for name, role in (("x", "x"), ("X", "x"), ("y", "y"), ("Y", "y"), ("f", "y"), (x, "x"), (y, "y"))
    }
    left, right = parse_equation(text := _tidied(text))
    parts = separate(bind(minus(right, left or Node("name", (), y)), names.get, refuse), ["x", "y"])
    if parts is None or "y" not in parts:
        raise DataError("The answer must be a straight line, such as y = 1.68x + 0.96.")
    slope, intercept = (_given(over(parts.get(key, ZERO), negate(parts["y"])), text) for key in ("x", None))
    unwritten = abs(slope.value) == 1 and not re.search(r"1[.0]*[\s*)]*[^\W\d]", text)  # A bare x means exactly 1.
    return slope._replace(half_unit=Fraction(0)) if unwritten else slope, intercept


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
        return "slope-sign"
    if slope.matches(c) and intercept.matches(m):
        return "coefficients-swapped"
    if sxy and (slope.matches(sxy / syy) or slope.matches(syy / sxy)):
        return "axes-swapped"
    return "inverted" if sxy and slope.matches(sxx / sxy) else None


def mark(fitted: Fitted, text: str) -> Marked:
    model = fitted.solution.problem.model
    if not model.is_line:
        raise FitError("An answer can be checked for a straight line only.")

    (slope, intercept), exact = _read(text, str(model.x), model.response_name), exact_fit(fitted)
    centred = len(exact.coefficients) == 2
    if not centred and intercept.value:
        raise DataError("This fit goes through the origin, so the answer must have no intercept.")
    c, m = exact.coefficients if centred else (Fraction(0), exact.coefficients[0])
    right = slope.matches(m), intercept.matches(c)
    slip = _slip(exact, slope, intercept) if centred and not all(right) else None
    rss, least = exact.rss_of([intercept.value, slope.value][not centred :]), exact.rss_of(exact.coefficients)
    limit = Fraction(10**308)
    return Marked(all(right), *right, slip, float(min(rss, limit)), float(min(least, limit)), float(m), float(c))
