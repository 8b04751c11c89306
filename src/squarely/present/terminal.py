"""A small plot in characters."""

import os

import numpy as np

from squarely.inference.fitted import Fitted
from squarely.present.scene import axis_labels, curve_of, points_of
from squarely.present.text import printable


def terminal_plot(fitted: Fitted, *rivals: Fitted) -> str:
    """Draw the rows and the fit, with any rival fits of the same rows beneath it."""
    from uniplot import plot_to_string

    solution, points = fitted.solution, points_of(fitted, 50_000)
    ends = np.array([points.x.min(), points.x.max()])
    drawn = [each.solution for each in (*rivals[::-1], fitted) if each.solution.problem.model.x]
    curves = [curve_of(each, count=60) for each in drawn] if solution.problem.model.x else [(ends, {"fit": ends})]
    x, y = axis_labels(solution)
    if clock := solution.problem.clocks.get(str(solution.problem.model.x)):
        x = f"{solution.problem.model.x} ({clock.describe()})"
    color = False if os.environ.get("NO_COLOR") else ["green", "magenta", "blue", "yellow"][-1 - len(curves) :]
    drawing = plot_to_string(
        [*(table["fit"] for _, table in curves), points.y], [*(grid for grid, _ in curves), points.x],
        lines=[True] * len(curves) + [False], height=9, width=62, color=color,
        character_set="braille", x_gridlines=[], y_gridlines=[],
    )  # fmt: skip
    return f"{drawing}\n{printable(f'{y} against {x}').center(64).rstrip()}"
