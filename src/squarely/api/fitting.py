"""`fit`: the one way in to every model and method."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from squarely.api.request import Request, make_request, with_clocks
from squarely.api.result import Fit
from squarely.errors import FitError, SquarelyError
from squarely.inference.fitted import Fitted
from squarely.models.equation import misspelt, moved_to_data
from squarely.models.expressions.tree import added
from squarely.models.model import Origin
from squarely.models.named import CURVES
from squarely.solvers import solving
from squarely.solvers.dataset import Dataset, load_rows
from squarely.solvers.linear.sums import solve_sums, sum_source
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution
from squarely.table.source import Source


def fit(
    x: Any = None,
    y: Any = None,
    *,
    data: Any = None,
    model: str | Callable[..., Any] | None = None,
    degree: int | None = None,
    intercept: bool | None = None,
    weights: Any = None,
    yerr: Any = None,
    xerr: Any = None,
    corr: Any = None,
    method: str | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    variance_ratio: float | None = None,
    start: Mapping[str, float] | Sequence[float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
    per: str | None = None,
    sheet: str | int | None = None,
    table: int | str | None = None,
    lines: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: Sequence[str | float] | str | float | None = None,
    exclude: Sequence[int] | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Fit:
    """Fit a line or a curve. Rows with a missing value are dropped and counted.

    Args:
        x, y: Lists, arrays or series, or the names of columns in `data`. x may hold several predictors.
            Given alone, x may be a table, (x, y) pairs, typed text such as "(1,3), (2,4)", or one column of y.
        data: A path, a glob, a list of paths, an open file, a dict of columns or a data frame.
        model: A named curve ("exponential"), an equation ("y = a*exp(-b*x)"), an R-style formula ("y ~ x*group")
            or a function f(x, a, b, ...). Without it, the fit is a line or a polynomial.
        degree: Of a polynomial; 1 unless given.
        intercept: False fits through the origin.
        weights: Relative weights, 1/variance: values, a column, or an expression such as "1/x^2".
        yerr, xerr: Known standard deviations, given likewise. The standard errors are then not rescaled.
        corr: The correlation between each row's errors in x and y.
        method: "robust", "huber", "theil-sen", "deming", "passing-bablok" or "ar1"; least squares unless given.
        cov: Sandwich standard errors: "hc0" to "hc3", or "hac" with optional `lags`.
        cluster: Labels of rows whose errors are correlated.
        variance_ratio: For "deming", var(y's error) / var(x's error); 1 unless given.
        start, bounds, fixed: By parameter name, and all optional. A bound is (low, high), with None for no limit.
        per: The unit of a date or time as x, from "nanosecond" to "year"; "day" unless given.
        sheet, header, decimal, dates: How to read a file, where it cannot be inferred: the sheet, the line of the
            names (0 for none), "." or ",", and "dmy", "mdy", "ymd", "hh:mm", "mm:ss", "number" or "none".
        table: Which table of a file that holds several, from 1; "all" joins them.
        lines: The lines of a file that are all data, such as "20:300". Either end may be left out.
        missing: More spellings of a missing value, such as [-99.99, "***"]. "none" says that a suspect code is real.
        exclude: Rows to leave out, numbered as the checks number them.
        scheduler: The address of a Dask scheduler whose workers are to read the files.
        progress: Called with the work done and the total while a long file is read.

    Raises:
        DataError: The input cannot be used.
        FitError: No answer exists, or none was found.
    """
    return Fit(run(make_request(locals(), provisional=True)))


def _streamed(problem: Problem, source: Source) -> Solution:
    return solve_sums(problem, sum_source(problem, source), partial(sum_source, problem, source))


def _unchanged(solution: Solution, source: Source) -> bool:
    """Fit again, which is as quick as a checksum would be, and spares the first fit from making one."""
    try:
        again = _streamed(solution.problem, source)
    except SquarelyError:
        return False
    before, now = (np.array([*each.params, each.sigma, each.n]) for each in (solution, again))
    return np.allclose(before, now, rtol=max(1e-14, 10**-solution.uncertainty.digits), atol=0, equal_nan=True)


def _in_memory(request: Request) -> Solution:
    problem, source, settings = request.problem, request.source, request.settings
    observed, model = problem.observe(load_rows(problem, source)), problem.model
    try:
        return solving.solve(problem, observed, settings)
    except FitError:
        # A steep curve's amplitude at zero can overflow even where x lies only a few ranges away.
        movable = model.curve_name and CURVES[model.curve_name].movable
        free = movable and not (problem.clocks or model.fixed or model.bounds or settings.start)
        if not free or (moved := moved_to_data(model, source, 3)) is model:
            raise
        return solving.solve(problem._replace(model=moved), observed, settings)


def _may_start_earlier(solution: Solution) -> bool:
    """Say whether a time may lie before a provisional origin: in the rows that were fitted, or in one that was not."""
    dated = [name for name, clock in solution.problem.clocks.items() if clock.origin is not None]
    return any(solution.counts.incomplete or solution.ranges[name][0] < 0 for name in dated)


def _solve(request: Request) -> tuple[Solution, Dataset]:
    problem, source, settings = request.problem, request.source, request.settings
    if not settings.sums_suffice(problem):
        solution = _in_memory(request)
        return solution, Dataset(solution.problem, source)
    solution = _streamed(problem, source)
    if problem.clocks and _may_start_earlier(solution):
        settled = with_clocks(problem, source, list(problem.clocks), request.options.get("per"), True)
        if settled != problem:
            problem, solution = settled, _streamed(settled, source)
    return solution, Dataset(problem, source, partial(_unchanged, solution, source))


def run(request: Request) -> Fitted:
    model = request.problem.model
    hints = (
        misspelt(model.names, added([model.response, model.right]), request.source)
        if model.origin is Origin.EQUATION
        else ()
    )
    try:
        solution, dataset = _solve(request)
    except SquarelyError as error:
        raise error.reworded(" ".join([error.cause, *hints])) if hints else error from None
    if excluded := len(request.source.reading.exclude):  # They were read as rows with nothing in them.
        solution = solution._replace(
            counts=solution.counts._replace(incomplete=solution.counts.incomplete - excluded, excluded=excluded)
        )
    return Fitted(solution._replace(notes=(*solution.notes, *hints)) if hints else solution, dataset, request.options)
