"""Several fits' coefficients side by side, as a paper prints them."""

import math
from collections.abc import Callable, Sequence

from squarely.inference import estimates, statistics
from squarely.inference.fitted import Fitted
from squarely.present.blocks import Lines, Note, Table
from squarely.present.document import Section
from squarely.present.text import against, figure, share
from squarely.solvers.solution import Solution

_LONGEST_HEADING = 16  # characters; if a name has more, the columns are numbered and the names listed below


def _errors(solution: Solution) -> str:
    if solution.problem.cluster:
        return "clustered"
    return "known" if solution.known_errors and solution.is_classical else solution.uncertainty.cov_type


def _clusters(solution: Solution) -> str | int | None:
    counts = solution.details.cluster_counts or {}
    return " and ".join(f"{count:,}" for count in counts.values()) if len(counts) > 1 else solution.details.clusters


# What is said of each fit below its coefficients, by its name in JSON: a heading, and how it is found.
_FACTS: dict[str, tuple[str, Callable[[Solution], str | int | float | None]]] = {
    "y": ("response", lambda s: s.problem.model.response_name),
    "n": ("rows", lambda s: s.n),
    "r_squared": ("R²", lambda s: s.estimates.r_squared),
    "adj_r_squared": ("adjusted R²", statistics.adjusted_r_squared),
    "within_r_squared": ("within R²", lambda s: s.details.within_r_squared),
    "absorbed": ("absorbed", lambda s: s.problem.model.absorbed_text or None),
    "method": ("method", lambda s: None if s.method.is_least_squares else s.method.name),
    "errors": ("errors", _errors),
    "cluster": ("clustered by", lambda s: ", ".join(s.problem.cluster) or None),
    "clusters": ("clusters", _clusters),
}


def _fact(value: str | int | float | None) -> str:
    return share(value) if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value or ""


def _figures(solution: Solution) -> dict[str, dict[str, float]]:
    return {
        "params": estimates.values(solution),
        "stderr": estimates.errors(solution),
        "pvalues": estimates.p_values(solution),
    }


def _aligned(solutions: Sequence[Solution]) -> list[dict[str, str]]:
    """Map each fit's rows of the table to its parameters. A line's `slope` goes by its column if the fits differ."""
    lines = [s.problem.model.x if s.problem.model.is_line else None for s in solutions]
    renamed = [{"slope": x} if x and len(set(lines)) > 1 else {} for x in lines]
    return [{new.get(name, name): name for name in s.problem.model.names} for s, new in zip(solutions, renamed)]


def _cells(solution: Solution, own: dict[str, str]) -> dict[str, tuple[str, str]]:
    values, errors = estimates.values(solution), estimates.errors(solution)

    def pair(name: str) -> tuple[str, str]:
        error = "fixed" if name in solution.problem.model.fixed else figure(errors[name])
        return against(values[name], errors[name]), "" if math.isnan(values[name]) else f"({error})"

    return {row: pair(name) for row, name in own.items()}


def _rows(solutions: Sequence[Solution]) -> list[list[str]]:
    columns = list(map(_cells, solutions, _aligned(solutions)))
    rows = []
    for name in dict.fromkeys(name for column in columns for name in column):
        values, errors = zip(*(column.get(name, ("", "")) for column in columns))
        rows += [[name, *values], ["", *errors]]
    facts = [[heading, *(_fact(find(s)) for s in solutions)] for heading, find in _FACTS.values()]
    return rows + [row for row in facts if any(row[1:])]


def side_by_side(fits: Sequence[Fitted], labels: Sequence[str]) -> Section:
    solutions = [fitted.solution for fitted in fits]
    is_numbered = max(map(len, labels)) > _LONGEST_HEADING or len(set(labels)) < len(labels)
    headings = [f"({k})" for k in range(1, len(fits) + 1)] if is_numbered else labels
    key = [Lines([f"{heading} {label}" for heading, label in zip(headings, labels)])] if is_numbered else []

    def members(label: str, solution: Solution) -> dict[str, object]:
        return {"model": label, **_figures(solution), **{name: find(solution) for name, (_, find) in _FACTS.items()}}

    def table() -> dict[str, object]:
        rows = [
            (label, name, *(each[name] for each in figures.values()))
            for label, figures in zip(labels, map(_figures, solutions))
            for name in figures["params"]
        ]
        return dict(zip(("model", "parameter", "estimate", "stderr", "p"), map(list, zip(*rows))))

    return Section(
        blocks=lambda: [Table(["", *headings], _rows(solutions)), Note("Standard errors are in brackets."), *key],
        members=lambda: {"models": list(map(members, labels, solutions))},
        table=table,
    )
