"""The caller's x, y and data as one source with named columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from squarely.data.files import is_file, open_files
from squarely.data.frames import frame_kind
from squarely.data.memory import Memory, frame_columns, is_frame, library
from squarely.data.source import Source, listing
from squarely.data.text_columns import Reading
from squarely.errors import DataError

_PLAIN_READING = Reading()


def _is_name(value: Any) -> bool:
    return isinstance(value, str) or type(value) is int


def _own_name(column: Any) -> str | None:
    name = (
        None
        if type(column) is np.ndarray or library(column) == "dask" and not hasattr(column, "index")
        else getattr(column, "name", None)
    )
    return name if isinstance(name, str) and name else None


def _predictor_columns(x: Any, y: Any) -> list[tuple[str | None, Any]]:
    """Split x into columns. It may be one column, a matrix, a frame, or a list of columns or of rows."""
    if type(x) is not np.ndarray or x.dtype.names:
        if is_frame(x):
            return [(name, x[name]) for name in x.columns] if library(x) == "dask" else list(frame_columns(x).items())
        if isinstance(x, list | tuple) and x and hasattr(x[0], "__len__") and not isinstance(x[0], str):
            as_rows = not hasattr(x[0], "name") and (
                not hasattr(y, "__len__") or len(x) == len(y) or len(x[0]) != len(y)
            )
            if not as_rows:
                return [(_own_name(column), column) for column in x]
            if len({len(row) if hasattr(row, "__len__") else -1 for row in x}) > 1:
                raise DataError("`x` holds rows of unequal lengths. Give every row the same number of values.")
            return [(None, list(column)) for column in zip(*x)]
    if getattr(x, "ndim", 1) != 2:
        return [(_own_name(x), x)]
    if not x.shape[1] or (x.shape[1] > x.shape[0] and hasattr(y, "__len__") and x.shape[1] == len(y)):
        raise DataError(
            f"`x` has shape {x.shape} and `y` has {len(y)} values. x needs a row for each value: transpose it."
        )
    x = np.asarray(x) if isinstance(x, np.matrix) else x
    return [(None, x[:, j]) for j in range(x.shape[1])]


class Arguments:
    """The source, the columns that play x and y, and the names given to any other arrays."""

    def __init__(self, x: Any, y: Any, data: Any, others: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        """`others` holds options that may be arrays, such as the weights."""
        said = {name: options[name] for name in ("sheet", "header", "decimal", "dates") if name in options}
        self.reading = Reading(**said) if said else _PLAIN_READING
        self._loose: dict[str, Any] = {}
        self._table = table = None if data is None else self._open(data, options.get("scheduler"))
        if said.keys() & {"sheet", "header"} and not is_file(data):
            raise DataError("`sheet` and `header` describe a file, but `data` is not one.")
        self._xs: list[str] | None = None
        self._y: str | None = None
        if x is not None:
            if _is_name(x) or (
                isinstance(x, list | tuple)
                and x
                and all(map(_is_name, x))
                and (table or not isinstance(y, list | tuple | np.ndarray) and _is_name(y))
            ):
                self._xs = [self._named(name) for name in (x if isinstance(x, list | tuple) else [x])]
            else:
                columns = _predictor_columns(x, y)
                self._xs = [
                    self._add(name, "x" if len(columns) == 1 else f"x{j}", column)
                    for j, (name, column) in enumerate(columns, 1)
                ]
        if y is not None:
            if type(y) is not np.ndarray and is_frame(y) and len(columns := _predictor_columns(y, None)) == 1:
                y = columns[0][1]
            self._y = self._named(y) if _is_name(y) else self._add(_own_name(y), "y", y)
        self.names = {
            option: self._add(None, option, value)
            for option, value in others.items()
            if not isinstance(value, str | Real)
        }
        self.source = self._joined(frame_kind(data, x, y))
        self.source.progress = options.get("progress")
        if table is None and (x is None or y is None):
            raise DataError("Give x and y, or a table as `data`.")
        if self._xs and (len(set(self._xs)) < len(self._xs) or self._y in self._xs):
            raise DataError(f"A column is given twice among x ({listing(self._xs)}) and y. Use each column once.")

    def _open(self, data: Any, scheduler: str | None) -> Source:
        if isinstance(data, Source):
            return data
        if scheduler or library(data) == "dask":
            from squarely import cluster

            return cluster.open_source(data, scheduler, self.reading)
        return open_files(data, self.reading) if is_file(data) else Memory(frame_columns(data), self.reading)

    def _named(self, name: Any) -> str:
        if self._table is None:
            raise DataError(
                f"{name!r} would name a column, but there is no `data`. Pass the table as data=, or pass the values."
            )
        return self._table.resolve(name)

    def _add(self, own: str | None, usual: str, column: Any) -> str:
        taken = [*self._loose, *self._table.names] if self._table else self._loose
        name = own if own and own not in taken and {usual, own} != {"x", "y"} else usual
        while name in taken:
            name += "_"
        self._loose[name] = column
        return name

    def _joined(self, kind: str) -> Source:
        table, loose = self._table, self._loose
        if any(library(column) == "dask" for column in loose.values()):
            from squarely import cluster

            return cluster.from_arrays(loose, table, self.reading)
        if table is None or isinstance(table, Memory):
            return Memory(table.columns | loose if table else loose, self.reading, kind)
        if loose:
            from squarely.data.beside import Beside

            return Beside(table, Memory(loose, self.reading))
        return table

    @property
    def x_given(self) -> list[str]:
        return self._xs or []

    @property
    def y_given(self) -> str | None:
        return self._y

    def roles(self, busy: list[str]) -> tuple[list[str], str]:
        """Return the columns of x and y. Unless told: those named x and y, or else the only usable ones, in order."""
        if self._xs and self._y:
            return self._xs, self._y
        source, xs, y = self.source, self._xs, self._y
        x_named, y_named = (
            name if name not in (*(xs or ()), y) else None for name in (source.find("x"), source.find("y"))
        )
        xs, y = xs or ([x_named] if x_named else None), y or y_named
        if xs and y:
            return xs, y
        taken = [*(xs or ()), y, *busy, *self._loose]
        usable = [name for name in source.names if name not in taken and source.share_of_values(name) >= 0.3]
        needed = (not xs) + (not y)
        if (
            len(usable) == needed + 1
            and usable[0] in ("column 1", "Unnamed: 0")
            and not usable[1].startswith("column ")
        ):
            usable = usable[1:]  # the row numbers that R and pandas write
        if source.length == 0:
            raise DataError(f"There are no rows of data under the names {listing(source.names)}.")
        if len(usable) != needed:
            empty = [name for name in source.names if source.share_of_values(name) < 0]
            found = (
                f"The usable columns are {listing(usable)}"
                if len(usable) > needed
                else f"Too few hold numbers or dates among {listing(source.names)}"
            )
            raise DataError(f"Say which columns to fit, with -x and -y (or x and y in Python). {found}." + f" {listing(empty)}: empty." * bool(empty))
        if needed == 2 and source.holds_times(usable[1]) and not source.holds_times(usable[0]):
            usable.reverse()
        return xs or usable[:1], y or usable[-1]
