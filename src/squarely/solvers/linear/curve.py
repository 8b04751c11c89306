"""A fitted linear model, kept in the shifted and scaled form in which it was solved."""

from typing import NamedTuple

import numpy as np

from squarely.kernels import twice
from squarely.kernels.lanes import Array
from squarely.kernels.linear import sums
from squarely.kernels.linear.solve import COEFFICIENT
from squarely.kernels.linear.state import SCALE, SHIFT
from squarely.kernels.threads import in_parallel, spans
from squarely.models.expressions.evaluation import evaluate_twice
from squarely.models.model import Terms
from squarely.table.rows import Numbers, Rows


def variables_of(terms: Terms, rows: Rows, y: Numbers | None) -> list[Numbers | None]:
    """Evaluate the model's variables, and then y less the model's offset."""
    if terms.offset:
        high, low = evaluate_twice(terms.offset, rows).pair()
        with np.errstate(invalid="ignore"):
            y = Numbers(*twice.add(y.pair() if y else (0.0, 0.0), (-high, np.zeros(rows.size) - low)))
    return [*(evaluate_twice(variable, rows) for variable in terms.variables), y]


def kernel_columns(variables: list[Numbers | None]) -> list[Array | None]:
    columns: list[Array | None] = []
    for variable in variables:
        columns += (None, None) if variable is None else variable[:2]
    return columns


def design(terms: Terms, variables: list[Numbers | None], shifts: Array, scales: Array, size: int) -> Array:
    """Return the columns in float64, one to a row, about the given shifts (which are indexed from 1)."""
    columns = np.ones((len(terms.columns), size))
    j = int(terms.intercept)
    with np.errstate(all="ignore"):
        for v, (variable, degree) in enumerate(zip(variables, terms.degrees), 1):
            assert variable
            high, low = variable.pair()
            value = (high * scales[v] - shifts[v] * scales[v]) + low * scales[v]
            for k in range(degree):
                columns[j + k] = columns[j + k - 1] * value if k else value
            j += degree
    return columns


class LinearCurve(NamedTuple):
    terms: Terms
    frame: Array  # the shifts, scales and twice-precision coefficients: see `kernels.solve`
    whitening: Array  # row k is the combination of shifted columns that makes coordinate k
    root: Array

    def residuals(self, rows: Rows, y: Numbers | None) -> Array:
        columns, out = kernel_columns([None, *variables_of(self.terms, rows, y)]), np.empty(rows.size)

        def fill(span: slice) -> None:
            sums.residuals([None if c is None else c[span] for c in columns], self.terms.layout, self.frame, out[span])

        in_parallel(fill, spans(rows.size, rows.size // 2**19))
        return out

    def values(self, rows: Rows) -> Array:
        values = 0.0 - self.residuals(rows, None)
        # What is left when the terms cancel to the last bit of twice precision is zero.
        y = len(self.terms.degrees) + 1
        size = abs(self.frame[SHIFT, y]) + np.abs(self.frame[COEFFICIENT]).max() / self.frame[SCALE, y]
        if self.terms.intercept and not self.terms.offset:
            values[np.abs(values) < 1e-30 * min(size, abs(self.frame[SHIFT, y]) or size)] = 0.0
        return values

    def basis(self, rows: Rows) -> Array:
        variables = variables_of(self.terms, rows, None)
        with np.errstate(all="ignore"):
            return (self.whitening @ design(self.terms, variables, self.frame[SHIFT], self.frame[SCALE], rows.size)).T

    def moved(self, step: Array) -> "LinearCurve":
        """Return the curve a step away in its coordinates."""
        frame, own = self.frame.copy(), slice(1 - self.terms.intercept, -1)
        change = step @ self.whitening * frame[SCALE, len(self.terms.degrees) + 1]
        frame[COEFFICIENT:, own] = twice.add((frame[COEFFICIENT, own], frame[COEFFICIENT + 1, own]), (change, 0.0))
        return self._replace(frame=frame)
