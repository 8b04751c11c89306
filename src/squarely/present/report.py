"""The report: one HTML page that needs nothing else."""

import base64
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from squarely.errors import FitError
from squarely.inference import prediction, statistics
from squarely.inference.checks.ranking import checks
from squarely.inference.fitted import Fitted
from squarely.io.writing import atomic
from squarely.present import summary
from squarely.present.command import remedy_flags, reproduce
from squarely.present.equation import equation
from squarely.present.figures import diagnostics, plots
from squarely.present.figures.canvas import rendered
from squarely.present.results import points_of, prediction_table
from squarely.present.steps import steps
from squarely.present.text import cell, printable
from squarely.present.verdicts import evidence

_MOST_STEP_ROWS = 100_000

Table = tuple[list[str], list[list[str]]]


@cache
def _templates() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def _essentials(fitted: Fitted, level: float = 0.95) -> dict[str, Any]:
    solution = fitted.solution
    return {
        "equation": equation(solution),
        "sentence": summary.sentence(solution),
        "coefficients": summary.coefficient_table(fitted, level),
        "figures": summary.figures(solution),
        "notes": summary.notes(fitted),
    }


def notebook_html(fitted: Fitted) -> str:
    return str(_templates().get_template("fit.html").render(_essentials(fitted)))


def _picture(figure: Any) -> str:
    return base64.b64encode(rendered(figure, "svg")).decode()


def _predictions(fitted: Fitted, at: Any, level: float) -> Table | None:
    """Predict at the given points, or else at five across the data."""
    solution = fitted.solution
    problem, x = solution.problem, solution.problem.model.x
    if at is not None:
        rows = prediction.new_rows(problem, at)
    elif x:
        low, high = solution.ranges[x]
        rows = prediction.rows_along(
            x, np.array([low, *(float(f"{(high - low) * k / 4:.3g}") + low for k in (1, 2, 3)), high])
        )
    else:
        return None
    return prediction_table(problem, points_of(problem, rows), prediction.predict(solution, rows, level), level)


def _anova(fitted: Fitted) -> Table | None:
    try:
        table = statistics.anova(fitted.solution)
    except FitError:
        return None
    rows = [
        [cell(value.item() if hasattr(value, "item") else value, name) for name, value in zip(table, row)]
        for row in zip(*table.values())
    ]
    rows[-1][-2:] = "", ""
    return ["", "df", "sum of squares", "mean square", "F", "p"], rows


def _steps(fitted: Fitted) -> str | None:
    try:
        return steps(fitted).html() if fitted.has_rows and fitted.solution.n <= _MOST_STEP_ROWS else None
    except FitError:
        return None


def write_report(
    fitted: Fitted,
    path: Any,
    at: Any,
    level: float,
    *,
    checked: bool = True,
    more: dict[str, Table] | None = None,
    asked: dict[str, Any] | None = None,
) -> None:
    """`more` holds further tables, by their headings, and `asked` the flags that asked for them."""
    from importlib.metadata import version

    verdicts = checks(fitted) if checked and (fitted.has_rows or "checks" in fitted.cache) else []
    tables = {"Predictions": _predictions(fitted, at, level), **(more or {}), "Analysis of variance": _anova(fitted)}
    page = (
        _templates()
        .get_template("report.html")
        .render(
            _essentials(fitted, level),
            plot=_picture(plots.draw(fitted, at, False))
            if fitted.has_rows or fitted.solution.problem.model.x
            else None,
            diagnostics=_picture(diagnostics.draw(fitted, False))
            if fitted.has_rows and fitted.solution.sigma > 0
            else None,
            checks=[(check, evidence(check), remedy_flags(check.remedy)) for check in verdicts],
            tables={heading: table for heading, table in tables.items() if table},
            steps=_steps(fitted),
            command=reproduce(fitted, asked or {}),
            version=version("squarely"),
        )
    )
    with atomic(path, fitted.inputs) as stream:
        stream.write(page.encode())
