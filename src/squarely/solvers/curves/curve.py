"""A fitted nonlinear model."""

from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.evaluators import evaluator_of
from squarely.models.model import Model
from squarely.table.rows import Numbers, Rows


class NonlinearCurve(NamedTuple):
    model: Model
    params: Array
    root: Array  # see `Curve`

    def values(self, rows: Rows) -> Array:
        evaluator = evaluator_of(self.model)
        values = evaluator.value(evaluator.columns(rows), dict(zip(evaluator.names, self.params)))
        return np.array(np.broadcast_to(values, rows.size))

    def residuals(self, rows: Rows, y: Numbers) -> Array:
        return y.high - self.values(rows)

    def basis(self, rows: Rows) -> Array:
        evaluator = evaluator_of(self.model)
        value, *slopes = evaluator.slopes(evaluator.columns(rows), dict(zip(evaluator.names, self.params)))
        gradient = np.array([np.broadcast_to(slope, rows.size) for slope in slopes])
        gradient[~np.isfinite(gradient) & np.isfinite(value)] = 0  # as 0 * log(0) is, in the limit
        with np.errstate(all="ignore"):
            return (self.root @ gradient).T
