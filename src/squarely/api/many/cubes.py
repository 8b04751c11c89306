"""A fit for each pixel of an xarray `DataArray`, along one of its dimensions.

The coordinates along that dimension are a table, and the pixels are its series. The model is read once, from a
stand-in for one pixel. Each chunk of pixels is then fitted as a set of groups, whose table's columns become variables.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from squarely.api.arguments import is_scalar
from squarely.api.many.fitted import FittedGroups
from squarely.api.request import Request, make_request
from squarely.api.views.chosen import Chosen
from squarely.api.views.matrices import Matrices
from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.noise.kinds import PER_ROW_OPTIONS
from squarely.present.tables import SUFFIXES, unused
from squarely.table.columns import library
from squarely.table.lazy_polars import pl
from squarely.table.memory import Memory
from squarely.table.names import listing
from squarely.table.reading import reading_of
from squarely.table.units import magnitude, step_in_unit, unit_of

_BY_VALUE = (*PER_ROW_OPTIONS, "cluster", "where")  # the options that may be DataArrays
_NOT_FOR_CUBES = ("data", "by", "share", "replicates", "scheduler")
_CLOCK = ("per", "origin")  # columns of a table of groups that are the same in every row


class _Plan(NamedTuple):
    """How to fit any chunk."""

    request: Request  # of the stand-in
    table: Memory
    roles: list[str]  # of the arrays
    level: float | None
    derive: Sequence[str]

    def columns(self, arrays: Sequence[Array]) -> dict[str, Array]:
        """Fit arrays of one shape, whose first axis is the fitted one."""
        source, matrices = self.request.source, Matrices(self.table, dict(zip(self.roles, arrays)))
        request = self.request._replace(
            source=Chosen(matrices, source.condition) if isinstance(source, Chosen) else matrices
        )
        table = FittedGroups(request, self.level, self.derive, alone=True).table()  # so that the chunks do not matter
        _, *columns = table.drop(_CLOCK if request.problem.clocks else ())
        return {column.name: _as_array(column) for column in columns}


def _as_array(column: "pl.Series") -> Array:
    """Convert a column. Each text is made once, however many pixels have it."""
    if column.dtype != pl.String:
        return column.to_numpy(writable=True)
    texts = column.unique()
    return np.array(texts.to_list(), object)[column.cast(pl.Enum(texts)).to_physical().to_numpy()]


def _fit_chunk(plan: _Plan, blank: Mapping[str, Array], *chunks: Array) -> tuple[Array, ...]:
    """Fit arrays whose last axis is the fitted one. `blank` has the names and types of the results."""
    shape = np.broadcast_shapes(*(chunk.shape for chunk in chunks))
    if not math.prod(shape[:-1]):
        return tuple(np.empty(shape[:-1], values.dtype) for values in blank.values())
    found = plan.columns([np.moveaxis(np.broadcast_to(chunk, shape), -1, 0) for chunk in chunks])
    return tuple(found[name].reshape(shape[:-1]) for name in blank)


def _predictors(x: Any, cube: xr.DataArray) -> tuple[str, dict[str, xr.DataArray]]:
    """Return the dimension to fit along, and the predictors by name."""
    found = {}
    for k, each in enumerate(x if isinstance(x, list | tuple) else [x], 1):
        if isinstance(each, str) and each in (*cube.coords, *cube.dims):
            found[each] = cube[each]
        elif isinstance(each, xr.DataArray):
            found[unused(str(each.name or f"x{k}"), found, "_")] = _aligned(each, cube, "x")
        else:
            raise DataError(
                f"With a DataArray as y, x must name one of its dimensions or coordinates, or be a DataArray; not "
                f"{each!r:.60}. It has {listing(list(map(str, dict.fromkeys([*cube.dims, *cube.coords]))))}."
            )
    shapes = {each.dims for each in found.values()}
    if len(shapes) != 1 or len(dims := min(shapes, key=len)) != 1:
        each = ", and ".join(f"`{name}` has the dimensions {values.dims}" for name, values in found.items())
        raise DataError(f"x must lie along the one dimension that is fitted, but {each or 'it is empty'}. Choose one.")
    return str(dims[0]), found


def _aligned(other: xr.DataArray, cube: xr.DataArray, option: str) -> xr.DataArray:
    if odd := [str(dim) for dim in other.dims if dim not in cube.dims]:
        raise DataError(f"`{option}` has the dimension `{odd[0]}`, which y lacks. Select one value of it.")
    try:
        return xr.align(cube, other, join="exact", copy=False)[1]
    except ValueError as error:
        raise DataError(
            f"The coordinates of `{option}` and y differ, so it is unclear which values pair up. "
            "Match them first, as with xarray's `reindex_like`."
        ) from error


def _labelled(option: str, values: Any, cube: xr.DataArray, dim: str) -> xr.DataArray:
    """Return an option's values as a DataArray. Plain ones lie along the fitted dimension, or have y's shape."""
    if isinstance(values, xr.DataArray):
        return _aligned(values, cube, option)
    if (shape := np.shape(values)) not in (cube.shape, (cube.sizes[dim],)):
        raise DataError(
            f"`{option}` has the shape {shape}, but needs a value for each of the {cube.sizes[dim]} steps of `{dim}`, "
            f"or y's own shape, {cube.shape}. Pass a DataArray to have it broadcast."
        )
    return xr.DataArray(values, dims=cube.dims if shape == cube.shape else dim)


def _column(name: str, values: xr.DataArray) -> Any:
    if values.dtype == object and values.size and library(values.values[0]) == "cftime":
        raise DataError(
            f"`{name}` holds cftime dates, whose calendar may not be the real one. Convert them with "
            f"convert_calendar('standard', use_cftime=False), or fit along a coordinate of numbers, such as years."
        )
    return values.data if unit_of(values) else values.to_index()


def _columns(
    cube: xr.DataArray, dim: str, predictors: Mapping[str, xr.DataArray], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the predictors, and any other coordinates along the dimension that the options' texts may name."""
    texts = " ".join(value for value in options.values() if isinstance(value, str))
    others = {str(name): each for name, each in cube.coords.items() if each.dims == (dim,) and str(name) in texts}
    return {name: _column(name, each) for name, each in (others | dict(predictors)).items()}


def _numbers(name: str, values: xr.DataArray, dim: str, cube: xr.DataArray) -> xr.Variable:
    """Return an array's plain numbers, with the fitted dimension in one chunk."""
    variable = values.variable.copy(deep=False, data=magnitude(values)) if unit_of(values) else values.variable
    if variable.dtype.kind not in "fiub":
        raise DataError(f"`{name}` must hold real numbers, but its type is {variable.dtype}. Convert it with astype.")
    if name == "yerr" and (step := step_in_unit(values, unit_of(cube), "`yerr`")) != 1:
        variable = variable * step
    if dim not in variable.dims:
        variable = variable.set_dims({**variable.sizes, dim: cube.sizes[dim]})
    if len(variable.chunksizes.get(dim, ())) > 1:  # The other dimensions are cut finer, so that chunks stay small.
        variable = variable.chunk({each: -1 if each == dim else "auto" for each in variable.dims})
    return variable


def _chosen(cube: xr.DataArray, dim: str, where: Any, own_names: set[str]) -> tuple[xr.DataArray, Any]:
    """Return the cube and a `where` that is the same for every pixel. What differs among them becomes gaps."""
    if isinstance(where, str) and (named := own_names.intersection(re.findall(r"\w+", where))):
        raise DataError(
            f"As text, `where` can test only the coordinates along `{dim}`, and not `{min(named)}`. "
            "Pass the test as a DataArray, as in where=cube > 0."
        )
    if not isinstance(where, xr.DataArray):
        return cube, where
    if where.dtype != bool:
        raise DataError(f"`where` must be True or False for each value, but its type is {where.dtype}. Compare it.")
    return (cube, where.to_numpy()) if _aligned(where, cube, "where").dims == (dim,) else (cube.where(where), None)


def _names_its_own(model: Any, predictors: Iterable[str]) -> bool:
    """Say whether a model is a formula with no use for x, which then only names the dimension, as for `sst ~ 1`."""
    is_formula = isinstance(model, str) and "~" in model
    return is_formula and not any(re.search(rf"\b{re.escape(name)}\b", model) for name in ("x", *predictors))


def _planned(
    x: Any, cube: xr.DataArray, options: dict[str, Any], level: float | None, derive: Sequence[str]
) -> tuple[str, _Plan, list[xr.Variable]]:
    dim, predictors = _predictors(x, cube)
    columns = _columns(cube, dim, predictors, options)
    name = unused(str(cube.name or "y"), [*columns, *_BY_VALUE], "_all")
    own_names = {name, "y", "series", *map(str, cube.coords)} - columns.keys()
    cube, options["where"] = _chosen(cube, dim, options.get("where"), own_names)
    arrays = {name: cube}
    for option in _BY_VALUE:
        if not isinstance(values := options.get(option), str | None) and not is_scalar(values):
            values = _labelled(option, values, cube, dim)
            options[option] = column = unused(option, columns, "_")
            if values.dims == (dim,) and not unit_of(values):
                columns[column] = _column(option, values)
            else:
                arrays[column] = values
    table = Memory(columns, reading_of(options))
    source = Matrices(table, {role: np.ones((cube.sizes[dim], 1)) for role in arrays})
    used = None if _names_its_own(options.get("model"), predictors) else [*predictors]
    request = make_request({**options, "x": used, "y": name, "data": source}, source.key)
    variables = [_numbers(role, values, dim, cube) for role, values in arrays.items()]
    return dim, _Plan(request, table, list(arrays), level, derive), variables


def fit_cube(
    x: Any, cube: xr.DataArray, options: Mapping[str, Any], level: float | None, derive: Sequence[str]
) -> xr.Dataset:
    """Return the columns of `Groups.table` as variables over the dimensions that are not fitted."""
    options = {name: value for name, value in options.items() if value is not None}
    if unfit := [name for name in _NOT_FOR_CUBES if name in options]:
        raise DataError(
            f"`{unfit[0]}` has no meaning with a DataArray as y, each of whose pixels is fitted apart. "
            "Leave it out, or make a table with to_dataframe()."
        )
    dim, plan, variables = _planned(x, cube, {**options}, level, derive)
    blank = plan.columns([np.full((cube.sizes[dim], 1), np.nan)] * len(variables))
    found = xr.apply_ufunc(
        partial(_fit_chunk, plan, blank),
        *variables,
        input_core_dims=[[dim]] * len(variables),
        output_core_dims=[[]] * len(blank),
        dask="parallelized",
        output_dtypes=[values.dtype for values in blank.values()],
        keep_attrs=False,
    )
    coords = cube.coords.to_dataset().drop_dims(dim, errors="ignore").coords
    names = _renamed(list(blank), {str(name) for name in (*coords, *found[0].dims)})
    return xr.Dataset(dict(zip(names, found)), coords, _clock_attributes(plan.request))


def _renamed(names: list[str], taken: set[str]) -> list[str]:
    """Add _fit to a name that a coordinate has, and to the names of its standard error and limits."""
    for name in taken.intersection(names):
        new = unused(name, {*taken, *names})
        changes = {name + suffix: new + suffix for suffix in SUFFIXES}
        names = [changes.get(each, each) for each in names]
    return names


def _clock_attributes(request: Request) -> dict[str, str]:
    clock = next(iter(request.problem.clocks.values()), None)
    return {} if clock is None else dict(zip(_CLOCK, (clock.per, clock.show_origin() or "0")))
