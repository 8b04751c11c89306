"""`squarely predict`, `fill` and `compare`."""

import sys
from typing import Any

from squarely.cli import questions
from squarely.cli.console import Results, check_outputs, progress_bar, say
from squarely.cli.questions import Questions
from squarely.errors import DataError
from squarely.inference.prediction import predictors, reading_for
from squarely.io.all_columns import whole_table
from squarely.io.files import open_files
from squarely.io.writing import TEXT_SUFFIXES, table_suffix, write_table
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import leaves
from squarely.present import text
from squarely.present.figures.canvas import figure_format
from squarely.present.members import members, records
from squarely.present.summary import summary
from squarely.present.tables import unused
from squarely.solvers.problem import Problem
from squarely.table.added_columns import with_columns
from squarely.table.reading import reading_of
from squarely.table.rows import concatenate
from squarely.table.source import Source


def _unknowns(problem: Problem, source: Source) -> Array | None:
    """Return a table's readings of y, on the fitted scale, if their x is absent or empty and so is asked for."""
    response, names = problem.model.response, leaves(problem.model.response, "column")
    source = with_columns(source, predictors(problem))
    xs, ys = ([found for name in each if (found := source.find(name))] for each in (predictors(problem), names))
    if len(ys) < len(names) or any(b.labels[x].is_not_null().any() for x in xs for b in source.batches([], [x])):
        return None
    rows = concatenate([batch.rows({}) for batch in source.batches(ys)])
    return evaluate(response, rows._replace(columns={n: rows.columns[y] for n, y in zip(names, ys)})).high


def predict(
    saved: str, data: str | None, options: dict[str, Any], asked: Questions, output: str | None, as_json: bool
) -> None:
    from squarely.present.equation import equation
    from squarely.present.restoring import restore

    fitted, results = restore(saved), Results(as_json)
    problem = fitted.solution.problem
    reading = reading_for(problem, reading_of(options))
    check_outputs([output], [saved, data])
    if data and asked.at:
        raise DataError("Give the new points in a file or with --at, not both.")
    new = open_files(data, reading) if data else questions.points(problem, asked.at, reading) if asked.at else None
    readings: Any = questions.readings(asked, reading)
    rows_of = new if data and not readings else None
    if rows_of and (readings := _unknowns(problem, rows_of)) is not None:
        new = None
    if new or readings is not None or asked.derive:
        units = [clock.note(name) for name, clock in problem.clocks.items()]
        results.add(
            lambda: "\n".join(map(text.paragraph, [equation(fitted.solution), *units])),
            lambda: {"equation": equation(fitted.solution)},
        )
    else:
        results.add(lambda: summary(fitted, asked.level), lambda: members(fitted, asked.level))
    table, _ = questions.answer(fitted, asked, new, readings, results)
    if output:
        import polars as pl

        if table is None:
            raise DataError("There is no table to write. Give DATA, --at or --inverse.")
        frame = pl.DataFrame(table)
        if rows_of:  # Keep the file's other columns, such as the names of the samples.
            own = whole_table(rows_of, as_typed=table_suffix(output) in TEXT_SUFFIXES)
            kept = own.drop([found for name in predictors(problem) if (found := rows_of.find(name))])
            kept = kept.rename({name: unused(name, frame.columns, "_given") for name in kept.columns})
            frame = kept.hstack(frame) if kept.width else frame
        write_table(frame, output, [])
    results.show()


def fill(data: list[str] | None, options: dict[str, Any], output: str, by: list[str] | None, level: float) -> None:
    from squarely.api.filling import Filling

    check_outputs([output], data)
    with progress_bar() as progress:
        filling = Filling(
            options.pop("x", None), options.pop("y", None), by, level, options | {"data": data, "progress": progress}
        )
        filling.write(output)
        opening = [summary(filling.fitted, level), ""] if filling.fitted else []
    count, outside = len(filling.places), int(filling.values[3].sum())
    said = (
        f"Filled {count:,} value{'s' * (count != 1)} of {filling.column}"
        + f" ({outside:,} by extrapolation)" * bool(outside)
        + f", and wrote {output}."
    )
    said += f" Left {filling.unfilled:,} empty, for want of a predictor or a fit." * bool(filling.unfilled)
    say("\n".join([*opening, text.paragraph(said)]))


def compare(
    data: list[str] | None,
    options: dict[str, Any],
    models: list[str] | None,
    plot: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    from squarely.api.comparing import USUAL, comparison_frame, fit_models

    for check, path in ((figure_format, plot), (table_suffix, output)):
        if path:
            check(path)
    check_outputs([plot, output], data)
    results = Results(as_json)
    with progress_bar() as progress:
        fits = fit_models(models=models, data=data, progress=progress, **options)
        frame = comparison_frame(fits).drop("index")
        best, left_out = frame["model"].to_list()[:3], [name for name in models or USUAL if name not in fits]
        header = ["model", "parameters", "R²", "AICc", "ΔAICc", "weight", "F test"]
        rows = [
            [
                row["model"],
                str(row["parameters"]),
                text.share(row["r_squared"]),
                text.against(row["aicc"], 1),
                text.figure(row["delta_aicc"], 3),
                f"{row['weight']:.2f}".replace("nan", "undefined"),
                f"p {text.p_value(row['p'], True)} vs {row['contains']}" if row["contains"] else "",
            ]
            for row in frame.iter_rows(named=True)
        ]
        equations = [fits[name].equation for name in frame["model"]]
        results.add(
            lambda: text.table(header, rows, (0, 6)),
            lambda: {
                "best": best[0],
                "models": records(frame.to_dict() | {"equation": equations}),
                "not_fitted": left_out,
            },
        )
        results.add(
            lambda: text.paragraph(f"Could not be fitted to these rows: {', '.join(left_out)}.") * bool(left_out)
        )
        results.add(lambda: f"{text.paragraph(f'Best: {best[0]}')}\n{summary(fits[best[0]]._fitted)}")
        if plot:
            from squarely.present.figures.plots import plot_several

            plot_several([fits[name]._fitted for name in best], best, plot, [], same_rows=True)
        elif sys.stdout.isatty():
            from squarely.present.figures.terminal import terminal_plot

            results.add(lambda: terminal_plot(*(fits[name]._fitted for name in best)))
    if output:
        write_table(frame, output, [])
    results.show()
