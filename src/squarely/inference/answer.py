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
_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_ROUNDING = Fraction(1, 10**15)  # of a coefficient that has been worked out in float64
_ROUNDED_PLACES = range(1, 7)  # to which a student may have rounded the slope
_LARGEST = Fraction(10**308)  # A sum of squares stops here, so that it is a float.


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
        return abs(self.value - exact) <= self.half_unit + abs(exact) * _ROUNDING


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
    value = float(Program([node])({}, {})[0])
    if not math.isfinite(value):
        raise DataError("The answer has a coefficient that is undefined or infinite.")
    numbers = {str(leaf.value): leaf.value for leaf in walk(node) if leaf.op == "number"}
    written = {float(digits): digits for digits in _NUMBER.findall(text)}
    if len(numbers) == 1 and (lone := written.get(abs(value))):
        return _Given(Fraction(lone) * (1 if value > 0 else -1), _half_unit(lone))
    program = Program([rewrite(node, lambda leaf: parameter(str(leaf.value)))])
    slack = 0.0
    for name, number in numbers.items():
        if "." in (digits := written.get(abs(number), "")):
            slack += abs(float(program({}, numbers | {name: number + float(_half_unit(digits))})[0]) - value)
    return _Given(Fraction(value), Fraction(slack if math.isfinite(slack) else 0))


def _half_unit(digits: str) -> Fraction:
    return Fraction(10) ** int(Decimal(digits).as_tuple().exponent) / 2


def _read(text: str, x: str, y: str) -> tuple[_Given, _Given]:
    """Return the slope and intercept of any equation that is linear in x and y."""

    def refuse(name: str) -> Node:
        raise DataError(f"The answer may use only numbers, x and y, as in y = 1.68x + 0.96, but it has `{name}`.")

    roles = {"x": "x", "X": "x", "y": "y", "Y": "y", "f": "y", x: "x", y: "y"}
    names = {name: parameter(role) for name, role in roles.items()}
    left, right = parse_equation(text := _tidied(text))
    parts = separate(bind(minus(right, left or Node("name", (), y)), names.get, refuse), ["x", "y"])
    if parts is None or "y" not in parts:
        raise DataError("The answer must be a straight line, such as y = 1.68x + 0.96.")
    slope, intercept = (_given(over(parts.get(key, ZERO), negate(parts["y"])), text) for key in ("x", None))
    unwritten = abs(slope.value) == 1 and not re.search(r"1[.0]*[\s*)]*[^\W\d]", text)  # A bare x means exactly 1.
    return slope._replace(half_unit=Fraction(0)) if unwritten else slope, intercept


def _slip(exact: Exact, slope: _Given, intercept: _Given) -> str | None:
    """Name the first of the `SLIPS` that would give this answer."""
    x_mean, y_mean, sxx, sxy, syy = exact.line_sums()
    c, m = exact.coefficients
    if slope.matches(m):
        used, rounded = (m, slope.value), [slope.value, *(round(m, places) for places in _ROUNDED_PLACES)]
        made = {
            "rounded-slope": any(intercept.matches(y_mean - b * x_mean) for b in rounded),
            "means-swapped": any(intercept.matches(x_mean - b * y_mean) for b in used),
            "sign": any(intercept.matches(b * x_mean + wrong) for b in used for wrong in (-y_mean, y_mean)),
        }
    else:
        made = {
            "slope-sign": slope.matches(-m),
            "coefficients-swapped": slope.matches(c) and intercept.matches(m),
            "axes-swapped": sxy != 0 and (slope.matches(sxy / syy) or slope.matches(syy / sxy)),
            "inverted": sxy != 0 and slope.matches(sxx / sxy),
        }
    return next(filter(made.get, made), None)


def mark(fitted: Fitted, text: str) -> Marked:
    model = fitted.solution.problem.model
    if not model.is_line:
        raise FitError("An answer can be checked for a straight line only.")
    slope, intercept = _read(text, str(model.x), model.response_name)
    exact = exact_fit(fitted)
    has_intercept = len(exact.coefficients) == 2
    if not has_intercept and intercept.value:
        raise DataError("This fit goes through the origin, so the answer must have no intercept.")
    c, m = exact.coefficients if has_intercept else (Fraction(0), *exact.coefficients)
    correct = slope.matches(m) and intercept.matches(c)
    return Marked(
        correct=correct,
        slope_correct=slope.matches(m),
        intercept_correct=intercept.matches(c),
        slip=_slip(exact, slope, intercept) if has_intercept and not correct else None,
        rss=float(min(exact.rss_of([intercept.value, slope.value] if has_intercept else [slope.value]), _LARGEST)),
        least_rss=float(min(exact.rss_of(exact.coefficients), _LARGEST)),
        slope=float(m),
        intercept=float(c),
    )
