"""Small results as text: derived quantities, marked answers, predictions and unknowns."""

import math
from collections.abc import Mapping
from typing import Any

from squarely.inference.answer import SLIPS, Marked
from squarely.inference.derived import Quantity
from squarely.present.text import against, cell, figure, paragraph, percent, plus_minus, printable, rounded_to
from squarely.solvers.problem import Problem
from squarely.table.rows import Rows


class Derived(Quantity):
    """A quantity that prints rounded to its uncertainty, and keeps every digit."""

    def __str__(self) -> str:
        _, low, high = rounded_to(self.stderr, self.value, self.ci_low, self.ci_high)
        return printable(
            f"{self.name} = {plus_minus(self.value, self.stderr)}"
            + f" ({percent(self.level)} interval {low} to {high})" * (self.stderr > 0)
        )

    def __float__(self) -> float:
        return self.value


class Answer(Marked):
    """A verdict on a line worked by hand."""

    def _how_much_larger(self) -> str:
        if self.rss <= self.least_rss:
            return "the same"
        if not self.least_rss:
            return "larger"
        ratio = self.rss / self.least_rss
        return f"{figure(100 * (ratio - 1), 3)}% larger" if ratio < 11 else f"{figure(ratio, 3)} times as large"

    def __str__(self) -> str:
        excess = self.rss - self.least_rss
        wrong = [
            f"the {name} is {figure(value, 6)}"
            for name, value, right in (
                ("slope", self.slope, self.slope_correct),
                ("intercept", self.intercept, self.intercept_correct),
            )
            if not right
        ]
        opening = "Correct, to the digits given." if self.correct else f"Not quite: {' and '.join(wrong)}."
        squares = (
            f"Its sum of squares is {against(self.rss, excess)} against the least possible, "
            f"{against(self.least_rss, excess)}: {self._how_much_larger()}."
        )
        return paragraph(" ".join(filter(None, [opening, self.slip and SLIPS[self.slip], squares])))


def points_of(problem: Problem, rows: Rows) -> dict[str, Any]:
    """Return the predictors at new points, with times as times."""
    clocks = problem.clocks
    points = {
        name: clocks[name].times(rows.columns[name].high) if name in clocks else rows.columns[name].high
        for name in problem.model.inputs
    }
    return points | dict(rows.labels)


def _span(low: Any, high: Any, error: float) -> str:
    if not isinstance(low, float):
        return f"{cell(low) or '-inf'} to {cell(high) or 'inf'}"
    return "undefined" if math.isnan(low) else f"{against(low, error)} to {against(high, error)}"


def prediction_table(
    problem: Problem, points: Mapping[str, Any], table: Mapping[str, Any], level: float
) -> tuple[list[str], list[list[str]]]:
    rows = []
    for place, (value, low, high, wide_low, wide_high, outside) in zip(
        zip(*(list(column.tolist() if hasattr(column, "tolist") else column) for column in points.values()))
        if points
        else [()] * len(table["fit"]),
        zip(*(column.tolist() for column in table.values())),
    ):
        error = (high - low) / 4
        shown = [figure(v, 15) if isinstance(v, float) else cell(v) for v in place]
        rows.append(
            [
                *shown,
                against(value, error, 6),
                _span(low, high, error),
                _span(wide_low, wide_high, error),
                "extrapolated" * outside,
            ]
        )
    return [
        *points,
        problem.model.response_name,
        f"{percent(level)} for the mean",
        f"{percent(level)} for a new row",
        "",
    ], rows


def inverse_table(problem: Problem, table: Mapping[str, Any], level: float) -> tuple[list[str], list[list[str]]]:
    rows = []
    for y, x, error, low, high, outside, status in zip(
        *(column if isinstance(column, list) else column.tolist() for column in table.values())
    ):
        remark = "; ".join(["outside the calibrated range"] * outside + [status] * (status != "ok"))
        if isinstance(x, float):
            _, *ends = rounded_to(error, x, low, high)
            rows.append(
                [
                    figure(y, 8),
                    figure(x, 6) if math.isnan(error) else plus_minus(x, error),
                    "undefined" if math.isnan(low) else " to ".join(ends),
                    remark,
                ]
            )
        else:
            rows.append(
                [figure(y, 8), cell(x)[:19], _span(low and str(low)[:19], high and str(high)[:19], error), remark]
            )
    return [problem.model.response_name, str(problem.model.x), f"{percent(level)} interval", ""], rows
