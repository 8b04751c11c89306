"""The report: one HTML page that needs nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from squarely.errors import FitError
from squarely.inference import prediction
from squarely.inference.fitted import Fitted
from squarely.inference.many.group_set import GroupSet
from squarely.io.writing import atomic
from squarely.present.blocks import Picture, Table, Title, Verbatim
from squarely.present.command import reproduce
from squarely.present.document import Document, Section
from squarely.present.equation import leading_equation
from squarely.present.figures import diagnostics, plots
from squarely.present.figures.canvas import rendered
from squarely.present.figures.look import Look
from squarely.present.figures.series import can_be_drawn
from squarely.present.sections import many_fits, one_fit, terms
from squarely.present.sections.predictions import predictions
from squarely.present.summary import summary_blocks
from squarely.present.text import printable
from squarely.solvers.solution import Solution
from squarely.table.rows import Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_GROUPS = 20_000  # A browser labours over a longer table.
_GROUPS = "The data and the fit of each group"
_MOST_STEP_ROWS = 100_000  # The steps are worked in exact fractions, which is slow.
_PLOT = "The data, the fit with its bands, and the residuals"
_DIAGNOSTICS = "The residuals against the fit, the normal distribution, their order and their leverage"


def _five_points(solution: Solution, x: str) -> Rows:
    low, high = solution.ranges[x]
    inner = [low + float(f"{(high - low) * quarter / 4:.3g}") for quarter in (1, 2, 3)]
    rows = prediction.rows_along(x, np.array([low, *inner, high]))
    return prediction.for_each_response(solution.problem.model, rows)


def _opening(fitted: Fitted, at: Any, look: Look, checked: bool) -> Iterator[Section]:
    """Yield the summary with its plot, the checks with theirs, and the predictions."""
    solution, model = fitted.solution, fitted.solution.problem.model
    x = model.inputs[0] if len(model.inputs) == len(prediction.predictors(solution.problem)) == 1 else None
    level = look.level
    _equation, *blocks = summary_blocks(fitted, level)  # The equation heads the page.
    table = [type(block) for block in blocks].index(Table)
    figure = plots.draw(plots.of_fit(fitted, look), look, at=at) if can_be_drawn(fitted) else None
    plot = [Picture(_PLOT, rendered(figure, "svg"))] if figure else []
    yield Section.of(*blocks[:table], *plot, Title("Estimates"), *blocks[table:])
    if checked and (fitted.has_rows or "checks" in fitted.cache):
        yield one_fit.checks(fitted)
    if fitted.has_rows and solution.sigma > 0 and not solution.problem.model.absorbed:
        yield Section.of(Picture(_DIAGNOSTICS, rendered(diagnostics.draw(fitted, level, False), "svg")))
    if at is not None or x:
        rows = _five_points(solution, str(x)) if at is None else prediction.new_rows(solution.problem, at)
        yield predictions(fitted, rows, level, most=rows.size)


def _closing(fitted: Fitted, flags: Mapping[str, object]) -> Iterator[Section]:
    if "anova" not in flags:
        with suppress(FitError):
            yield terms.anova(fitted.solution)
    if fitted.has_rows and fitted.solution.n <= _MOST_STEP_ROWS:
        with suppress(FitError):
            yield one_fit.steps(fitted)
    if command := reproduce(fitted, flags):
        yield Section.of(Title("To reproduce this fit"), Verbatim(command))


def write_report(
    fitted: Fitted,
    path: str | PathLike[str],
    at: Any,
    look: Look,
    *,
    checked: bool = True,
    further: Sequence[Section] = (),
    flags: Mapping[str, object] | None = None,
) -> None:
    """`further` holds more sections, and `flags` the flags that asked for them."""
    document = Document([*_opening(fitted, at, look, checked), *further, *_closing(fitted, flags or {})])
    write_page(leading_equation(fitted), document, path, fitted.inputs)


def write_groups_report(
    groups: GroupSet, figure: "Figure | None", further: Sequence[Section], path: str | PathLike[str]
) -> None:
    model, keys = groups.problem.model, groups.keys.columns
    plot = [Section.of(Picture(_GROUPS, rendered(figure, "svg")))] if figure else []
    table = many_fits.fits("groups", groups.table(), groups.problem, keys, groups.notes, most=_MOST_GROUPS)
    title = f"{model.curve_name or model.text or model.response_name}, by {', '.join(keys)}"
    write_page(title, Document([*plot, table, *further]), path, groups.inputs)


def write_page(title: str, document: Document, path: str | PathLike[str], inputs: Sequence[str]) -> None:
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        equation=printable(title), body=document.html(), version=version("squarely")
    )
    with atomic(path, inputs) as stream:
        stream.write(page.encode())
