"""A function of the parameters, with its uncertainty by the delta method."""

import math
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError, FitError
from squarely.inference import estimates
from squarely.inference.distributions import t_quantile
from squarely.models.expressions.calculus import derivative
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.parser import bind, parse_equation
from squarely.models.expressions.tree import Node, parameter
from squarely.solvers.solution import Solution, norm
from squarely.table.source import listing


class Quantity(NamedTuple):
    name: str
    value: float
    stderr: float
    ci_low: float
    ci_high: float
    level: float


def derive(solution: Solution, text: str, level: float) -> Quantity:
    """Evaluate an expression such as `log(2)/b`, or `half_life = log(2)/b` to name it."""
    values = estimates.values(solution)

    def refuse(name: str) -> Node:
        raise DataError(f"`{name}` is not a parameter. The parameters are {listing(list(values))}.")

    left, right = parse_equation(text)
    tree = bind(right, lambda name: parameter(name) if name in values else None, refuse)
    value, *slopes = map(float, Program([tree, *(derivative(tree, parameter(name)) for name in values)])({}, values))
    if not math.isfinite(value):
        raise FitError(
            f"`{text}` is undefined or infinite at the fitted values "
            f"({', '.join(f'{n} = {v:.6g}' for n, v in values.items())})."
        )
    held = any(slope and name in (solution.details.at_bound or ()) for name, slope in zip(values, slopes))
    with np.errstate(invalid="ignore"):
        error = math.nan if held else float(norm(estimates.covariance_root(solution) @ slopes))
    rounding = 2.0**-52 * sum(abs(slope * each) for slope, each in zip(slopes, values.values()))
    if rounding > max(0.01 * error, 1e-9 * abs(value)) and 0 < solution.estimates.r_squared < 1 - 1e-16:
        raise FitError(
            f"The terms of `{text}` cancel until only the parameters' rounding is left. "
            "Measure x from a value among the data, and fit again."
        )
    reach = t_quantile(level, solution.uncertainty.test_df) * error
    return Quantity(
        str(left.value) if left and left.op == "name" else text.strip(),
        value,
        error,
        value - reach,
        value + reach,
        level,
    )
