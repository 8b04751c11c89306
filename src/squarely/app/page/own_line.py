"""A line that the user places, beside the best."""

from typing import NamedTuple

from squarely.api.answers.describing import Answers
from squarely.api.answers.outputs import against, figure
from squarely.api.interactive.charting import Chart, sum_of_squares
from squarely.app.state import Changes, State, number


class OwnLine(NamedTuple):
    intercept: float
    slope: float
    squares: str
    least: str
    share: float  # the least over its own
    best: Changes


def own_line_of(answers: Answers, chart: Chart, state: State) -> OwnLine:
    """Until it is moved, the line lies flat across the middle of the chart."""
    fit, (bottom, top) = answers.fit, chart.window[1]
    flat = {"own:intercept": figure((bottom + top) / 2, 3), "own:slope": "0"}
    intercept, slope = (number(flat | state, field) for field in flat)
    best = {"own:intercept": repr(fit.intercept), "own:slope": repr(fit.slope)}
    is_best = (intercept, slope) == (fit.intercept, fit.slope)
    squares = fit.rss if is_best else max(sum_of_squares(answers, intercept, slope), fit.rss)
    own, least = (against(value, squares - fit.rss, spare=1) for value in (squares, fit.rss))
    return OwnLine(intercept, slope, own, least, fit.rss / squares if squares else 1, best)
