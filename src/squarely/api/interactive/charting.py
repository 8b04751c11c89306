"""The chart of some answers, and the sum of squares of a line that a person has drawn on it."""

import numpy as np

from squarely.api.answers.describing import Answers
from squarely.api.answers.of_groups import GroupAnswers
from squarely.api.options import Drawing
from squarely.present.figures.canvas import ACCENT, INK, PALETTE, WARNING
from squarely.present.figures.chart import Band, Chart, Density, Span, Trace, Window, chart_of
from squarely.present.figures.look import look_of
from squarely.present.figures.scales import Axis
from squarely.present.figures.ticks import log_ticks

__all__ = [
    "ACCENT",
    "INK",
    "PALETTE",
    "WARNING",
    "Axis",
    "Band",
    "Chart",
    "Density",
    "Span",
    "Trace",
    "Window",
    "log_ticks",
]


def chart(
    answers: Answers | GroupAnswers, level: float, drawing: Drawing, response: str | None, window: Window | None
) -> Chart:
    """Of several responses, one is drawn: the first, unless another is named."""
    look = look_of(level, drawing)
    subject, names = answers.subject(look), answers.problem.model.responses
    if subject.parts:
        subject = subject.parts[names.index(response) if response in names else 0]
    return chart_of(subject, look, answers.points if isinstance(answers, Answers) else None, window)


def is_plain_line(answers: Answers | GroupAnswers) -> bool:
    """Say whether a fit is the line of y against x whose squares, with any fixed weights, have the least sum."""
    problem = answers.problem
    model, noise = problem.model, problem.noise
    is_line = model.is_line and model.free == ("intercept", "slope") and model.response.op == "column"
    if not (isinstance(answers, Answers) and is_line) or problem.clocks or model.bounds or noise.follows_curve:
        return False
    return answers.fitted.solution.method.is_least_squares


def sum_of_squares(answers: Answers, intercept: float, slope: float) -> float:
    """Return the sum that a plain line's fit makes least, for any other line."""
    observed, model = answers.fitted.dataset.load(), answers.problem.model
    residuals = observed.y.high - (intercept + slope * observed.rows.columns[str(model.x)].high)
    weighted = observed.noise.standardise(observed, residuals, model, np.array([intercept, slope]))
    return float(weighted @ weighted)
