"""--at, --inverse and --derive, which both `fit` and `predict` answer."""

import re
from typing import Any, NamedTuple

from squarely.cli.console import Results
from squarely.errors import DataError
from squarely.inference import prediction
from squarely.inference.fitted import Fitted
from squarely.present import text
from squarely.present.members import records
from squarely.present.tables import unused
from squarely.solvers.problem import Problem
from squarely.table.memory import Memory, numbered
from squarely.table.reading import Reading
from squarely.table.rows import Numbering
from squarely.table.source import Source, listing

Table = tuple[list[str], list[list[str]]]
_SHOWN = 50


class Questions(NamedTuple):
    at: list[str] | None
    inverse: list[str] | None
    derive: list[str] | None
    level: float
    weights: float | None = None
    yerr: float | None = None


def points(problem: Problem, at: list[str], reading: Reading) -> Source:
    """Read the values of --at. Each is one value, or for several predictors a list such as a=1,b=2 or 1,2."""
    names = prediction.predictors(problem) or ["x"]
    columns: dict[str, list[str]] = {name: [] for name in names}
    for point in at:
        pieces = [piece.rpartition("=") for piece in (re.split("[,;]", point) if len(names) > 1 else [point])]
        found = {
            Memory(columns).resolve(key.strip()) if key else name: value for name, (key, _, value) in zip(names, pieces)
        }
        if len(pieces) != len(names) or len(found) != len(names):
            raise DataError(
                f"--at {point} must give one value for each of {listing(names)}, as in "
                f"{','.join(f'{n}=1' for n in names[:3])}."
            )
        for name, value in found.items():
            dated = name in problem.clocks and problem.clocks[name].origin is not None
            if dated and re.fullmatch(r"(?:19|20)\d\d(?:\d{4})?", value.strip()):
                raise DataError(
                    f"--at {value} could be a date, or {problem.clocks[name].describe()}. "
                    f"Write a date as 2027-06-01, or the number as {value.strip()}.0."
                )
            columns[name].append(value)
    return numbered(
        columns,
        prediction.reading_for(problem, _typed(at if len(names) == 1 else [], reading)),
        1,
        Numbering("--at value"),
    )


def _cut(table: dict[str, Any]) -> dict[str, Any]:
    return {name: column[:_SHOWN] for name, column in table.items()}


def _as_text(table: Table, count: int) -> str:
    more = f"\n{count:,} rows in all; --output and --json hold every one." * (count > _SHOWN)
    return text.table(*table, [len(table[0]) - 1]) + more


def answer(
    fitted: Fitted, asked: Questions, new: Source | None, readings: Any, results: Results
) -> tuple[dict[str, Any] | None, dict[str, Table]]:
    """Add the answers to the results. Return the last table in full, and the tables that a report should show."""
    solution, level, last, shown = fitted.solution, asked.level, None, {}
    problem = solution.problem
    if not (asked.derive or new or readings is not None):
        return None, {}
    from squarely.present import results as written

    if asked.derive:
        from squarely.inference.derived import derive

        quantities = [written.Derived(*derive(solution, expression, level)) for expression in asked.derive]
        results.add(
            lambda: "\n".join(map(str, quantities)),
            lambda: {"derived": [quantity._asdict() for quantity in quantities]},
        )
        shown["Derived quantities"] = ([""], [[str(quantity)] for quantity in quantities])
    if new:
        rows = prediction.new_rows(problem, new)
        table, places = (
            prediction.predict(solution, rows, level, asked.weights, asked.yerr),
            written.points_of(problem, rows),
        )
        last = predicted = {unused(name, table, "_at"): column for name, column in places.items()} | table
        results.add(
            lambda: _as_text(written.prediction_table(problem, _cut(places), _cut(table), level), rows.size),
            lambda: {"predictions": records(predicted)},
        )
    if readings is not None:
        from squarely.inference.calibration import invert, readings_of

        last = unknowns = invert(solution, *readings_of(readings, 1), level, asked.weights, asked.yerr)
        shown["Unknowns"] = written.inverse_table(problem, _cut(unknowns), level)
        results.add(lambda: _as_text(shown["Unknowns"], len(unknowns["y"])), lambda: {"inverse": records(unknowns)})
    return last, shown


def _typed(values: list[str], reading: Reading) -> Reading:
    """A decimal mark that was named for the file settles only those typed values that have a comma."""
    return Reading(dates=reading.dates, decimal=reading.decimal if any("," in value for value in values) else None)


def readings(asked: Questions, reading: Reading) -> list[Any] | None:
    """Split each --inverse into its replicates. A comma separates them only where the decimal marks are points."""
    unknowns = []
    for item in asked.inverse or ():
        values = re.split(r"[\s;,]+" if "." in item else r"[\s;]+", item.strip())
        source = numbered({"--inverse": values}, _typed(values, reading), 1, Numbering("reading"))
        unknowns.append(next(source.batches(["--inverse"])).columns["--inverse"])
    return unknowns or None
