"""What the solvers of straight lines share: x and y about their centre, and a `Solution` from a line found there."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate_twice
from squarely.noise.base import EQUAL, Observed
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.linear.sums import solve_observed, terms_of
from squarely.solvers.methods import FOR_OTHER_MODELS, Method
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Details, Estimates, Solution, Uncertainty, norm
from squarely.table.rows import Numbers


def _centred(values: Numbers, shift: float, scale: float) -> Array:
    return (values.high - shift + values.pair()[1]) * scale


def _frame(values: Numbers) -> tuple[float, float]:
    some = values.high[:: len(values.high) // 1000 + 1]
    shift = float(np.sort(some)[len(some) // 2])
    return shift, math.ldexp(1.0, -math.frexp(np.abs(_centred(values, shift, 1.0)).max() or 1.0)[1])


class Centred:
    """u and v are x and y less a middle value, times a power of two that brings them within 1."""

    def __init__(self, problem: Problem, observed: Observed, method: Method) -> None:
        self.observed, self.method, self.terms = observed, method, terms_of(problem)
        if not (self.terms.is_line and self.terms.intercept) or self.terms.factors:
            raise DataError(f"{method.name} fits a straight line with an intercept. {FOR_OTHER_MODELS}")
        unweighted = Observed(observed.rows, observed.y, incomplete=observed.incomplete)
        self.plain = solve_observed(problem._replace(noise=EQUAL), unweighted)._replace(problem=problem)
        self.x = evaluate_twice(self.terms.variables[0], observed.rows)
        self.x_shift, self.x_scale = _frame(self.x)
        self.y_shift, self.y_scale = _frame(observed.y)

    @cached_property
    def u(self) -> Array:
        return _centred(self.x, self.x_shift, self.x_scale)

    @cached_property
    def v(self) -> Array:
        return _centred(self.observed.y, self.y_shift, self.y_scale)

    @property
    def slope_unit(self) -> float:
        return self.x_scale / self.y_scale

    def intercept(self, level: float, slope: float) -> float:
        """Return the intercept of the line v = level + slope * u, rounded once."""
        at_zero = Fraction(level) - Fraction(slope) * Fraction(self.x_shift) * Fraction(self.x_scale)
        return float(Fraction(self.y_shift) + at_zero / Fraction(self.y_scale))

    def solution(self, level: float, slope: float, mix: Array, details: Details, **figures: float) -> Solution:
        """Report the line v = level + slope * u, where the covariance of (level, slope) is mix' mix.

        `figures` are the method's own `sigma` or `rss`, if they are not those of the residuals in y.
        """
        frame = np.array(
            [[0, self.x_shift, self.y_shift], [1, self.x_scale, self.y_scale], [level, slope, 0], [0, 0, 0]], float
        )
        root = np.array([[1, 0], [-self.x_shift * self.x_scale, self.x_scale]]) / self.y_scale
        curve, df = LinearCurve(self.terms, frame, np.eye(2) / self.y_scale, root), self.plain.df
        length, r_squared = float(norm(self.v - level - slope * self.u)) / self.y_scale, self.plain.estimates.r_squared
        is_absolute = self.observed.noise.is_absolute
        return self.plain._replace(
            curve=curve,
            estimates=Estimates(
                params=np.array([self.intercept(level, slope), slope * self.slope_unit]),
                sigma=figures.get("sigma", length / math.sqrt(df)) if df else math.nan,
                rss=figures.get("rss", length * length),
                r_squared=r_squared,
            ),
            uncertainty=Uncertainty.of(
                curve, mix if df or is_absolute else mix * np.nan, math.inf if is_absolute else df
            ),
            details=details._replace(r=math.copysign(math.sqrt(r_squared), self.plain.params[1])),
        )
