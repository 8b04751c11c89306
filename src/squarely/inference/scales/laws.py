"""Straight lines through log(y), read as the curves y = a*b^x and y = a*x^b."""

import math
from typing import NamedTuple

import numpy as np

from squarely.models.expressions.tree import Node, column
from squarely.models.model import Model, as_power
from squarely.solvers.solution import Solution

_NATURAL_LOGS_OF_BASES = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}


class Law(NamedTuple):
    """y = a*x^b if `is_power`, and otherwise y = a*b^x. Here x may be any expression in the predictors."""

    a: float
    b: float
    x: Node
    is_power: bool


def as_log(node: Node) -> tuple[float, Node] | None:
    """Write a tree as log(inner)/k, where k is the natural log of its base, and return k and the inner tree."""
    factor, base, degree = as_power(node)
    if degree != 1 or base.op not in _NATURAL_LOGS_OF_BASES:
        return None
    return _NATURAL_LOGS_OF_BASES[base.op] / factor, base.args[0]


def log_of_base(model: Model) -> float | None:
    """Return the natural log of the base, if the response is a logarithm of y."""
    found = as_log(model.response)
    return found[0] if found and found[1] == column(model.measured) else None


@np.errstate(over="ignore", under="ignore")
def law_of(solution: Solution) -> Law | None:
    """Return the law, unless the fit is no line through log(y), or a or b is beyond the range of a float."""
    model, terms = solution.problem.model, solution.problem.model.terms
    if not (terms and terms.is_line and (k := log_of_base(model))) or model.labels:
        return None
    *intercept, slope = k * solution.params * (terms.factors or 1)
    a, x = float(np.exp(sum(intercept))), terms.variables[0]
    logged = as_log(x)
    law = Law(a, float(slope / logged[0]), logged[1], True) if logged else Law(a, float(np.exp(slope)), x, False)
    exponentials = [law.a] if law.is_power else [law.a, law.b]
    return law if all(np.finfo(float).tiny < value < math.inf for value in exponentials) else None
