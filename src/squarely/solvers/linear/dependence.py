"""Explaining why a column of a linear model adds nothing to those before it."""

import numpy as np

from squarely.errors import CollinearError
from squarely.kernels.lanes import Array
from squarely.kernels.linear.solve import dependent_row
from squarely.kernels.linear.state import HIGH, LOW, SUMS
from squarely.models.expressions.tree import Node, show
from squarely.models.model import Origin, Terms
from squarely.solvers.problem import Problem
from squarely.table.names import listing

_PART = 1e-5  # A column that supplies less than this share of the dependent one is not named.
_ROUNDING = 1e-15  # Values this close, relative to their size, are one value.


def _label(node: Node) -> str:
    return "intercept" if node.op == "number" else str(node.value) if node.op == "column" else show(node)


def _collinear(problem: Problem, terms: Terms, state: Array, k: int) -> str:
    first, lengths = 1 - terms.intercept, np.sqrt(np.abs(np.diagonal(state[SUMS::2])))[: k + 1]
    with np.errstate(all="ignore"):
        shares = np.abs(dependent_row(state, terms.layout, first, k)) * lengths
    labels = list(problem.model.free if problem.model.origin is Origin.EQUATION else map(_label, terms.columns))
    others = [labels[j - first] for j in range(first, k) if shares[j] > _PART * lengths[k]] or labels[: k - first]
    return (
        f"`{labels[k - first]}` is collinear with {listing(others)} (a combination of them, to within the data's "
        "rounding), so their effects cannot be told apart. Leave one of them out."
    )


def dependence(problem: Problem, terms: Terms, state: Array, k: int) -> CollinearError:
    """Return the refusal for column k of a state."""
    starts = np.cumsum([1, *terms.degrees])
    v = int(np.searchsorted(starts, k, "right"))
    name, power = _label(terms.variables[v - 1]), int(k - starts[v - 1] + 1)
    low, high = state[LOW, v], state[HIGH, v]
    is_constant = high - low <= abs(high) * _ROUNDING and (terms.intercept or high == 0)
    if power == 1 and is_constant and terms.variables[v - 1].op != "number":
        value = str(problem.clocks[name].times(high)) if name in problem.clocks else f"{high:.15g}"
        message = (
            f"`{name}` is constant ({value} in every row), so its effect cannot be measured. "
            "It needs at least two different values."
        )
    elif power > 1 and len(terms.variables) == 1:
        distinct = power - (not terms.intercept)
        values = "value" if distinct == 1 else "values"
        message = (
            f"`{name}` has only {distinct} distinct {values} that the arithmetic can tell apart, "
            f"but {len(terms.columns)} are needed for degree {terms.degrees[0]}. "
            f"Use degree {power - 1} or less, or add rows."
        )
    else:
        message = _collinear(problem, terms, state, k)
    error = CollinearError(message)
    error.column = name
    return error
