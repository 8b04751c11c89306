"""Figures of fits."""

import re
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from squarely.inference.fitted import Fitted
from squarely.inference.statistics import is_centred
from squarely.present.equation import equation
from squarely.present.figures.canvas import ACCENT, DENSE, INK, PALETTE, WARNING, new_figure, saved, scatter, styled
from squarely.present.figures.scene import Points, axis_labels, curve_of, on_axis, points_of
from squarely.present.text import printable, share
from squarely.solvers.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_POINTS = 2_000_000  # More rows than this are sampled.
_TITLE_WIDTH = 68  # characters across the figure


def _label(ax: "Axes", solution: Solution) -> None:
    x, y = axis_labels(solution)
    ax.set(xlabel=printable(x), ylabel=printable(y))


def _draw_curve(ax: "Axes", solution: Solution, at: Any, color: str, label: str, bands: int) -> None:
    grid, table = curve_of(solution, at)
    x = on_axis(solution, grid)
    low, high = solution.ranges[str(solution.problem.model.x)]
    ax.plot(x, np.where(table["extrapolated"], np.nan, table["fit"]), color=color, lw=1.6, label=label, zorder=4)
    if table["extrapolated"].any():
        beyond = np.where((grid <= low) | (grid >= high), table["fit"], np.nan)
        ax.plot(x, beyond, "--", color=color, lw=1.6, label="extrapolated", zorder=4)
    for kind, name, alpha in (("ci", "95% confidence", 0.25), ("pi", "95% prediction", 0.1))[:bands]:
        lower, upper = table[f"{kind}_low"], table[f"{kind}_high"]
        if np.isfinite(lower).any():
            ax.fill_between(
                x, lower, upper, color=color, alpha=alpha, lw=0, label=name if bands > 1 else None, zorder=0.5
            )


def _draw_points(ax: "Axes", solution: Solution, points: Points, values: np.ndarray, bars: bool) -> None:
    shown, low = partial(on_axis, solution), points.downweighted
    if bars and points.yerr is not None and len(values) <= DENSE:
        xerr = None if solution.problem.clocks else points.xerr
        ax.errorbar(shown(points.x), values, points.yerr, xerr, fmt="none", ecolor=INK, elinewidth=0.8, alpha=0.6)
    scatter(ax, points.x[~low], values[~low], shown, zorder=3)
    if low.any():
        ax.plot(
            shown(points.x[low]),
            values[low],
            "x",
            color=WARNING,
            ms=5.5 if low.sum() < 100 else 2,
            label="downweighted",
            rasterized=bool(low.sum() > DENSE),
        )


def _draw_fit(ax: "Axes", solution: Solution, points: Points | None, at: Any) -> None:
    if solution.problem.model.x:
        _draw_curve(ax, solution, at, ACCENT, "fit", 2)
    elif points:
        ends = [points.x.min(), points.x.max()]
        ax.plot(ends, ends, color=ACCENT, lw=1.6, label="observed = fitted", zorder=4)
    if points:
        _draw_points(ax, solution, points, points.y, True)
    _label(ax, solution)
    name = "R²" if is_centred(solution) else "R² (uncentred)"
    about = [f"{name} = {share(solution.estimates.r_squared)}", f"n = {solution.n:,}"]
    about += [f"a sample of {len(points.x):,} is shown"] if points and points.sampled else []
    about += [f"{name} in {clock.describe()}" for name, clock in solution.problem.clocks.items()]
    lines = textwrap.wrap(
        re.sub(r"(?<=[ (])-", "−", equation(solution).replace("*", "·")), _TITLE_WIDTH, max_lines=3, placeholder=" ..."
    ) + textwrap.wrap(",  ".join(about), _TITLE_WIDTH)
    ax.set_title(printable("\n".join(lines)))
    if points and len(points.x) > DENSE:  # "best" cannot see a density.
        ax.legend(loc="upper left" if points.y[points.x.argmin()] < points.y[points.x.argmax()] else "upper right")
    else:
        ax.legend(loc="best")


def _points(fitted: Fitted) -> Points | None:
    """A curve in one predictor can be drawn without its rows."""
    return points_of(fitted, _MOST_POINTS) if fitted.has_rows or not fitted.solution.problem.model.x else None


def draw(fitted: Fitted, at: Any, shown: bool) -> "Figure":
    solution = fitted.solution
    points = _points(fitted)
    with styled():
        figure = new_figure((6.4, 5.2 if points else 4.2), shown)
        if points is None:
            _draw_fit(figure.subplots(), solution, None, at)
            return figure
        upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
        _draw_fit(upper, solution, points, at)
        _draw_points(lower, solution, points, points.residuals, False)
        lower.axhline(0, color=ACCENT, lw=1)
        label = "weighted\nresidual" if solution.problem.noise.rule else "residual"
        lower.set(xlabel=upper.get_xlabel(), ylabel="residual / error" if solution.problem.noise.is_absolute else label)
        lower.margins(y=0.15)
        upper.set_xlabel("")
        figure.align_ylabels()
    return figure


def plot_fit(fitted: Fitted, path: Any, ax: Any, at: Any) -> Any:
    if ax is None:
        return saved(draw(fitted, at, path is None), path, fitted.inputs)
    with styled():
        _draw_fit(ax, fitted.solution, _points(fitted), at)
    return saved(ax.get_figure(root=True), path, fitted.inputs)


def plot_several(
    fits: Sequence[Fitted], labels: Sequence[str], path: Any, inputs: list[str], *, same_rows: bool, title: str = ""
) -> Any:
    """Draw several fits together: of rival models to the same rows, or of one model to several groups."""
    with styled():
        figure = new_figure((6.4, 4.6), path is None)
        ax, handles = figure.subplots(), []
        for k, fitted in enumerate(fits):
            solution, color = fitted.solution, PALETTE[k % len(PALETTE)]
            if not k or not same_rows:
                points = points_of(fitted, _MOST_POINTS if same_rows else DENSE // 2)
                scatter(ax, points.x, points.y, partial(on_axis, solution), INK if same_rows else color)
            if solution.problem.model.x:
                _draw_curve(ax, solution, None, color, "fit", 0 if same_rows else 1)
            elif k and same_rows:
                scatter(ax, *points_of(fitted, DENSE // 2)[:2], color=color)
            handles.append(ax.lines[-1] if ax.lines else ax.collections[-1])
        _label(ax, fits[0].solution)
        shortened = (printable(textwrap.shorten(label, 60, placeholder=" ...")) for label in labels)
        # Matplotlib hides a label that begins with an underscore, so a zero-width space goes first.
        ax.legend(handles, [re.sub("^_", "\u200b_", label) for label in shortened], title=printable(title))
    return saved(figure, path, inputs)
