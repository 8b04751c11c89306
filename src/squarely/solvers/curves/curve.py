"""A fitted nonlinear model."""

from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.model import Model
from squarely.models.shape import shape_of
from squarely.table.rows import Numbers, Rows


class NonlinearCurve(NamedTuple):
    model: Model
    params: Array
    root: Array

    def values(self, rows: Rows) -> Array:
        shape = shape_of(self.model)
        return np.array(
            np.broadcast_to(shape.value(shape.columns(rows), dict(zip(shape.names, self.params))), rows.size)
        )

    def residuals(self, rows: Rows, y: Numbers) -> Array:
        return y.high - self.values(rows)

    def basis(self, rows: Rows) -> Array:
        shape = shape_of(self.model)
        value, *slopes = shape.slopes(shape.columns(rows), dict(zip(shape.names, self.params)))
        gradient = np.array([np.broadcast_to(slope, rows.size) for slope in slopes])
        gradient[~np.isfinite(gradient) & np.isfinite(value)] = 0
        with np.errstate(all="ignore"):
            return (self.root @ gradient).T
