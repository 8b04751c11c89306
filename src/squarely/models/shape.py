"""A nonlinear model as a function of arrays: its values, its derivatives, and which parameters enter it linearly.

Parameters are scalars or columns of K candidates, and data are rows of n values, so results broadcast to (K, n).
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from squarely.errors import DataError, SquarelyError
from squarely.kernels.lanes import Array
from squarely.models.expressions.calculus import derivative, linear_parameters, separate
from squarely.models.expressions.evaluation import Program, evaluate_twice
from squarely.models.expressions.tree import ZERO, Node, column, leaves, number, parameter, substitute, walk
from squarely.models.model import Function, Model
from squarely.table.rows import Rows

Columns = Mapping[Any, Array]
Values = Mapping[str, Any]


class Shape:
    """An equation, with exact derivatives."""

    precision = 1e-13  # columns of derivatives that agree this closely are the same column

    def __init__(self, right: Node, names: tuple[str, ...]) -> None:
        self.names = names
        self.fixed_parts: list[Node] = []
        self.tree: Node | None = self._hoist(right)
        self.cornered = any(node.op in ("min", "max", "abs") for node in walk(self.tree))
        self._value = Program([self.tree])
        self._slopes = Program([self.tree, *(derivative(self.tree, parameter(name)) for name in names)])
        self._separated: dict[tuple[str, ...], Program] = {}

    def _hoist(self, node: Node) -> Node:
        """Turn each part without parameters into a column, to be computed once and in twice precision."""
        if leaves(node, "parameter"):
            return node._replace(args=tuple([self._hoist(arg) for arg in node.args]))
        if not leaves(node, "column") and not leaves(node, "level"):
            return number(Program([node])({}, {})[0])
        if node not in self.fixed_parts:
            self.fixed_parts.append(node)
        return column(str(self.fixed_parts.index(node)))

    def columns(self, rows: Rows) -> dict[str, Array]:
        return {str(k): evaluate_twice(part, rows).high for k, part in enumerate(self.fixed_parts)}

    def linear(self, candidates: Sequence[str], columns: Columns) -> list[str]:
        assert self.tree
        return linear_parameters(self.tree, candidates)

    def parts(self, linear: Sequence[str]) -> list[Node]:
        """Return each linear parameter's coefficient, and then the rest of the equation."""
        found = separate(self.tree, linear) if self.tree else None
        return [found.get(name, ZERO) for name in [*linear, None]] if found else []

    def value(self, columns: Columns, values: Values) -> Any:
        return self._value(columns, values)[0]

    def slopes(self, columns: Columns, values: Values) -> list[Any]:
        """Return the value, and then its derivative by each parameter."""
        return self._slopes(columns, values)

    def terms(self, columns: Columns, values: Values, linear: tuple[str, ...]) -> list[Any]:
        """Evaluate `parts`."""
        if linear not in self._separated:
            self._separated[linear] = Program(self.parts(linear))
        return self._separated[linear](columns, values)


class CallableShape(Shape):
    """A Python function f(x, a, b, ...), called once for each candidate and differentiated numerically."""

    precision = 1e-8

    def __init__(self, model: Model) -> None:
        self.names, self.tree, self._model, self.cornered = model.free, None, model, True
        self.fixed_parts = [column(name) for name in model.inputs]

    def _call(self, x: Array, values: Values) -> Array:
        assert isinstance(self._model.body, Function)
        values = {**self._model.fixed, **values}
        try:
            result = self._model.body.call(
                x[0].copy() if len(x) == 1 else x.copy(), *[values[name] for name in self._model.names]
            )
            return np.broadcast_to(np.where(np.iscomplex(result), np.nan, np.real(result)), x.shape[1:])
        except SquarelyError:
            raise
        except (ArithmeticError, ValueError) as error:
            if "truth value" not in str(error) and "broadcast" not in str(error):
                return np.full(x.shape[1], np.nan)  # These parameters lie outside the function's domain.
            raise DataError(f"The function must take an array of x and return one value for each: {error}") from error
        except TypeError as error:
            raise DataError(
                f"The function must work on an array of x (use numpy.exp, not math.exp): {error}"
            ) from error

    @np.errstate(all="ignore")
    def value(self, columns: Columns, values: Values) -> Any:
        x = np.stack([np.atleast_2d(column) for column in columns.values()], axis=1)
        table = np.array(np.broadcast_arrays(*[np.ravel(values[name]) for name in self.names], np.zeros(len(x)))).T
        results = [self._call(x[k % len(x)], dict(zip(self.names, row))) for k, row in enumerate(table)]
        return np.array(results, float) if np.ndim(next(iter(columns.values()))) > 1 else results[0]

    @np.errstate(all="ignore")
    def slopes(self, columns: Columns, values: Values) -> list[Any]:
        results = [middle := self.value(columns, values)]
        size = np.abs(middle).max(-1, keepdims=True)
        for name in self.names:
            # The right step moves the values by about 1e-5 of their size, whatever the parameter's own size.
            step = np.where(values[name] == 0, 1e-6, 1e-5 * np.abs(values[name])) + 0 * size
            for _ in range(6):
                above, below = values[name] + step, values[name] - step
                up, down = (self.value(columns, {**values, name: moved}) for moved in (above, below))
                change = np.maximum(np.abs(up - middle), np.abs(down - middle)).max(-1, keepdims=True) / size
                poor = ~((change < 1e-4) & (change > 1e-8)) & (size > 0) & np.isfinite(size)
                poor &= ~((change <= 1e-8) & (step > 1e-3 * np.abs(values[name])) & (values[name] != 0))
                if not poor.any():
                    break
                step = np.where(poor, step * np.clip(np.nan_to_num(1e-5 / change, nan=1e-3), 1e-4, 1e4), step)
            results.append((up - down) / (above - below))
        return results

    @np.errstate(all="ignore")
    def terms(self, columns: Columns, values: Values, linear: tuple[str, ...]) -> list[Any]:
        zeros = {**values, **dict.fromkeys(linear, 0.0)}
        rest, found = self.value(columns, zeros), []
        size = np.abs(rest).max(-1, keepdims=True)
        for name in linear:
            term = self.value(columns, {**zeros, name: 1.0}) - rest
            share = np.abs(term).max(-1, keepdims=True) / size
            if (share < 1e-3).any():  # Beside the rest, a term this small has lost digits. Ask for more of it.
                probe = np.where(share < 1e-3, 1 / np.maximum(share, 1e-17), 1.0)
                term = (self.value(columns, {**zeros, name: probe}) - rest) / probe
            found.append(term)
        return [*found, rest]

    @np.errstate(all="ignore")
    def linear(self, candidates: Sequence[str], columns: Columns) -> list[str]:
        """Find parameters that are linear together: at many scales, their separate effects add up, and double."""
        random = np.random.default_rng(0)
        few = {key: column[:1, :: column.shape[1] // 8 + 1] for key, column in columns.items()}
        x = np.abs(next(iter(few.values()))).max() or 1.0
        values = {name: random.choice([1, x, 1 / x], (60, 1)) * random.uniform(0.5, 2, (60, 1)) for name in self.names}
        chosen: list[str] = []
        for name in candidates:
            zeros = {**values, **dict.fromkeys([*chosen, name], 0.0)}
            rest = self.value(few, zeros)
            effects = np.array([self.value(few, {**zeros, each: values[each]}) - rest for each in [*chosen, name]])
            doubled = self.value(few, {**values, **{each: 2 * values[each] for each in [*chosen, name]}})
            agree = np.abs(rest + 2 * effects.sum(0) - doubled) <= 1e-10 * (np.abs(rest) + np.abs(effects).sum(0))
            sound = (np.abs(doubled) < 1e100) & (np.abs(doubled) > 1e-100)
            if sound.any() and agree[sound].all():
                chosen.append(name)
        return chosen


@lru_cache(32)
def _equation_shape(right: Node, names: tuple[str, ...]) -> Shape:
    return Shape(right, names)


def shape_of(model: Model) -> Shape:
    if isinstance(model.body, Function):
        return CallableShape(model)
    return _equation_shape(
        substitute(model.right, "parameter", {name: number(v) for name, v in model.fixed.items()}), model.free
    )
