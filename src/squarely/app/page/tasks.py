"""A worker's tasks: the page with its plot, or a file."""

import hashlib
import json
from collections.abc import Callable
from contextlib import chdir
from functools import cache
from typing import Any

import jinja2

from squarely.api.interactive.gallery import gallery
from squarely.api.options import METHODS
from squarely.app import examples
from squarely.app.jobs import Job
from squarely.app.page import exports, plot
from squarely.app.page.attempts import attempt, granted
from squarely.app.page.page import VIEWS, Page
from squarely.app.page.study import Study, is_relevant
from squarely.app.state import FIELDS, for_model, items
from squarely.app.store import Stored


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("squarely.app"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"VIEWS": VIEWS, "METHODS": METHODS, "FIELDS": FIELDS}
    environment.globals |= {
        each.__name__: each for each in (for_model, gallery, is_relevant, items, exports.filled_name)
    }
    return environment.get_template("page.html")


def _page(job: Job, study: Study) -> bytes:
    page = Page(study, is_complete=job.task == "complete")
    html, chart, line = _template().render(page=page, state=page.state), page.chart.value, page.own_line.value
    answer: dict[str, Any] = {
        "html": html,
        "drawn": hashlib.sha256(page.plot_key.encode()).hexdigest() if chart else "",
    }
    if chart and answer["drawn"] != job.drawn:
        with_residuals = page.has_curves and "residuals" not in page.state
        answer["plot"] = plot.plot_of(chart, with_curves=page.has_curves, with_residuals=with_residuals)
    return json.dumps(answer | {"line": line and [line.intercept, line.slope]}).encode()


def do(job: Job, progress: Callable[[int, int], None] | None = None) -> bytes:
    study = Study(job.data, job.state, progress)
    is_page = job.task in ("draw", "complete")
    return granted(attempt(lambda: _page(job, study) if is_page else exports.exported(study, job.task)))


def warm_up() -> None:
    """Do the imports of a first page, so that no user waits for them."""
    with chdir(examples.FOLDER):
        do(Job("complete", Stored(examples.FOLDER / f"{examples.FIRST}.csv", "file"), {}))
