"""One fit for each group of rows."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from squarely.api.many import questions
from squarely.api.many.fitted import FittedGroups
from squarely.api.options import Column, Drawing, Keywords, Path, X, Y, takes_options
from squarely.api.request import make_request
from squarely.api.result import Fit
from squarely.errors import DataError, SquarelyError
from squarely.inference import prediction
from squarely.inference.fitted import Fitted
from squarely.inference.many.group_set import GroupSet
from squarely.inference.many.status import FLAT
from squarely.inference.statistics import FTest
from squarely.present.text import cell
from squarely.table.columns import library, to_labels
from squarely.table.frames import as_kind
from squarely.table.grouping import places_in
from squarely.table.lazy_polars import pl
from squarely.table.reading import reading_of
from squarely.table.units import in_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from xarray import DataArray

    from squarely.present.document import Document, Section
    from squarely.present.figures.look import Look
    from squarely.present.figures.plots import Subject


class Groups:
    """The fits of every group. It takes the arguments of `fit_groups`."""

    @takes_options
    def __init__(
        self,
        x: X = None,
        y: Y = None,
        *,
        by: Column | None = None,
        level: float | None = None,
        derive: Sequence[str] | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        """Fit each group."""
        request = make_request({"x": x, "y": y, **options}, () if by is None else by)
        self._set: GroupSet = FittedGroups(request, level, derive or ())
        self._options = request.options

    @classmethod
    def _of(cls, saved: GroupSet) -> Self:
        groups = cls.__new__(cls)
        groups._set, groups._options = saved, {}
        return groups

    def __len__(self) -> int:
        return len(self._set.keys)

    def table(self) -> Any:
        """Return a row for each group, in order of key: n, each parameter, its NAME_se, r_squared and status."""
        return as_kind(self._set.table(), self._set.frame_kind)

    def __getitem__(self, key: Any) -> Fit:
        """Return one group's whole `Fit`. Several keys go in a tuple."""
        keys, parts = self._set.keys, key if isinstance(key, tuple) else (key,)
        wanted = pl.DataFrame({name: to_labels(pl.Series([part])) for name, part in zip(keys.columns, parts)})
        k = int(places_in(keys, wanted)[0]) if len(parts) == keys.width else -1
        if k < 0:
            raise KeyError(key)
        return Fit(self._set.alone(k) if isinstance(self._set, FittedGroups) else self._set.fitted(k))

    def predict(self, x: Any, level: float = 0.95, *, scale: str = "fitted") -> Any:
        """Return a row for each group at each point: its keys, the point, and the columns of `Fit.predict`."""
        rows = prediction.new_rows(self._set.problem, x)
        return as_kind(questions.predictions(self._set, rows, level, scale), self._set.frame_kind)

    def inverse(
        self,
        y: Any,
        level: float = 0.95,
        *,
        replicates: Any = 1,
        weights: Any = None,
        yerr: Any = None,
        scale: str = "fitted",
    ) -> Any:
        """Return a row for each group and each reading: its keys, and the columns of `Fit.inverse`."""
        problem = self._set.problem
        readings, yerr = (
            in_unit(y, prediction.response_unit(problem), "The reading"),
            prediction.plain_yerr(problem, yerr),
        )
        table = questions.inverse(self._set, readings, level, scale, replicates, weights=weights, yerr=yerr)
        return as_kind(table, self._set.frame_kind)

    def unknowns(self, by: Any = None, dilution: Any = None, level: float = 0.95) -> Any:
        """Read each group's rows that have no x from its own curve: its keys, and the columns of `Fit.unknowns`."""
        return as_kind(questions.unknowns(self._set, by, dilution, level), self._set.frame_kind)

    def slopes_differ(self) -> FTest:
        """Test that the groups' lines share one slope. A small `p` says that they do not."""
        return questions.slopes_differ(self._set)

    def describe(
        self, at: Sequence[str] = (), level: float = 0.95, scale: str = "fitted", inverse: Sequence[str] = ()
    ) -> "Document":
        """Return the table, a test of the slopes if there are few, and answers to --at and --inverse as typed."""
        from squarely.present.document import Document

        answers = questions.typed_answers(self._set, at, inverse, level, scale, reading_of(self._options))
        return Document([*questions.opening(self._set), *answers], self._set.inputs)

    def _subject(self, look: "Look") -> "Subject":
        """Return what is drawn of the groups. A flat group is drawn with a flat line."""
        from squarely.present.figures import plots

        plots.check_count(len(self))
        groups, members = self._set, []
        for k, status in enumerate(groups.table()["status"]):
            name = ", ".join(cell(part) or "(missing)" for part in groups.keys.row(k))
            if status != FLAT and groups.has_curve[k]:
                members.append(plots.Member(name, status.partition(":")[0], groups.fitted(k)))
            else:
                flat = _flat_line(groups, k)
                is_flat = status == FLAT and flat is not None
                members.append(plots.Member(name, "flat" if is_flat else "no fit", flat, has_curve=is_flat))
        return plots.of_groups(members, ", ".join(groups.keys.columns), look)

    def plot(
        self, path: Path | None = None, *, ax: "Axes | None" = None, level: float = 0.95, **drawing: Unpack[Drawing]
    ) -> "Figure":
        """Draw up to 10 groups together, or up to 48 in panels, with the keywords of `Fit.plot`."""
        from squarely.present.figures import plots
        from squarely.present.figures.canvas import saved
        from squarely.present.figures.look import look_of

        look = look_of(level, drawing)
        return saved(plots.draw(self._subject(look), look, shown=path is None, ax=ax), path, self._set.inputs)

    def report(self, path: Path, *, at: Any = None, level: float = 0.95, **drawing: Unpack[Drawing]) -> None:
        """Write one self-contained HTML page: the plot, the whole table, and predictions at any points in `at`."""
        sections = questions.opening(self._set)
        if at is not None:
            rows = prediction.new_rows(self._set.problem, at)
            on_scale = partial(questions.predictions, self._set, rows, level)
            sections.append(questions.predictions_section(self._set, on_scale, "fitted"))
        write_report(self, path, sections, level, drawing)

    def save(self, path: Path) -> None:
        """Write the table and every group's fit, without the rows, as JSON that `load` reads."""
        from squarely.present.saved_groups import save_groups

        save_groups(self._set, path)


def _flat_line(groups: GroupSet, k: int) -> Fitted | None:
    """Return a flat line through a group's rows, by which they can be drawn though its own fit failed."""
    if isinstance(groups, FittedGroups) and groups.problem.model.x:
        with suppress(SquarelyError):
            return groups.flat(k)
    return None


def write_report(groups: Groups, path: Path, sections: "Sequence[Section]", level: float, drawing: Drawing) -> None:
    """Write a page of the plot and of sections that open with the table."""
    from squarely.present.figures import plots
    from squarely.present.figures.look import look_of
    from squarely.present.report import write_groups_report

    look, figure = look_of(level, drawing), None
    with suppress(SquarelyError):  # There may be too many groups to draw.
        figure = plots.draw(groups._subject(look), look)
    write_groups_report(groups._set, figure, sections[1:], path)  # It has the table in full.


def _is_cube(x: Any, y: Any, by: Any, data: Any) -> bool:
    """Say whether something from xarray is to be fitted along a dimension, and is not just a column or a matrix."""
    if not hasattr(y, "ndim"):
        raise DataError(f"y is an xarray {type(y).__name__}. Choose one variable, or join them with to_dataarray().")
    predictors = x if isinstance(x, list | tuple) else [x]
    is_labelled = all(isinstance(each, str) or library(each) == "xarray" for each in predictors)
    return y.ndim > 2 or (data is None and is_labelled and (by is None or isinstance(x, str)))


@takes_options
def fit_groups(
    x: X = None,
    y: Y = None,
    *,
    by: Column | None = None,
    level: float | None = None,
    derive: Sequence[str] | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """Fit each group, with the options of `fit`, and return `Groups.table()`.

    A group that cannot be fitted, or whose curve is flat or undetermined, gets a `status` that says so. Rows with a
    missing key form a group of their own. Several columns of y are groups too, with the key `series`.

    If y is an xarray `DataArray`, x names the dimension to fit along, or a coordinate on it. The table's columns then
    come back as a `Dataset` over the other dimensions, which is lazy if y is.

    Args:
        by: One or more columns, or arrays, of keys.
        level: Adds NAME_low and NAME_high, the limits of each interval at this level.
        derive: Functions of the parameters, such as "half = log(2)/b". Each adds columns as a parameter does.
    """
    if library(y) == "xarray" and _is_cube(x, y, by, options.get("data")):
        from squarely.api.many.cubes import fit_cube

        return fit_cube(x, cast("DataArray", y), {"by": by, **options}, level, derive or ())
    return Groups(x, y, by=by, level=level, derive=derive, **options).table()
