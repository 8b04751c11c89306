"""`squarely fit`."""

import sys
from types import SimpleNamespace
from typing import Any

import typer

from squarely.api.fitting import run as run_fit
from squarely.api.request import Request, make_request
from squarely.api.result import Fit
from squarely.cli import questions
from squarely.cli.console import Results, check_outputs, progress_bar
from squarely.errors import DataError, FitError
from squarely.inference import estimates
from squarely.inference.distributions import check_level
from squarely.inference.fitted import Fitted
from squarely.io.writing import table_suffix, write_table
from squarely.present import text
from squarely.present.figures.canvas import figure_format
from squarely.present.members import check_records, members, records
from squarely.present.summary import summary
from squarely.table.reading import Reading, reading_of

_ONE_FIT_ONLY = ("inverse", "derive", "calibration", "steps", "steps_format", "answer", "diagnostics", "report", "save")


class Asked(SimpleNamespace):
    """The command's arguments, by the names that `main.fit` gives them."""


def _reading(options: dict[str, Any]) -> Reading:
    return reading_of({name: options.get(name) for name in ("dates", "decimal")})


def _calibration(fit: Fit, results: Results) -> dict[str, questions.Table]:
    limits, table = fit.detection_limits(), fit.standards()
    names = fit._fitted.solution.problem.model
    header = [fit._fitted.numbering.word, str(names.x), names.response_name, "read back", "error", "error %"]
    rows = [
        [text.cell(value) for value in row[:4]] + [text.figure(value, 3) for value in row[4:]]
        for row in table.head(200).iter_rows()
    ]
    found = (
        f"Limit of detection {text.figure(limits.lod, 3)}, of quantification {text.figure(limits.loq, 3)} "
        f"({limits.method})."
    )
    results.add(
        lambda: f"{text.table(header, rows, ())}\n{text.paragraph(found)}",
        lambda: {"standards": records(table.to_dict()), "detection_limits": limits._asdict()},
    )
    return {
        "Standards": (header, rows),
        "Limits": (
            ["detection", "quantification", ""],
            [[text.figure(limits.lod, 3), text.figure(limits.loq, 3), limits.method]],
        ),
    }


def _coefficients(fitted: Fitted, level: float) -> dict[str, Any]:
    solution, ends = fitted.solution, list(estimates.intervals(fitted, level).values())
    columns = {
        "estimate": estimates.values(solution),
        "stderr": estimates.errors(solution),
        "p": estimates.p_values(solution),
    }
    table = {name: list(column.values()) for name, column in columns.items()}
    return {
        "parameter": list(solution.problem.model.names),
        **table,
        "ci_low": [low for low, _ in ends],
        "ci_high": [high for _, high in ends],
    }


def _one(asked: Asked, request: Request, results: Results) -> None:
    fitted = run_fit(request)
    fit, level = Fit(fitted), asked.level
    if asked.steps_format:
        return results.add(
            getattr(fit.steps(), asked.steps_format), lambda: {"steps": getattr(fit.steps(), asked.steps_format)()}
        )
    results.add(lambda: summary(fitted, level), lambda: members(fitted, level))
    if sys.stdout.isatty() and not (asked.no_plot or asked.plot):
        from squarely.present.figures.terminal import terminal_plot

        results.add(lambda: terminal_plot(fitted))
    if not asked.no_check:
        from squarely.present.verdicts import checks_text

        results.add(lambda: checks_text(fit.checks()), lambda: {"checks": check_records(fit.checks())})
    if asked.steps:
        results.add(lambda: str(fit.steps()), lambda: {"steps": str(fit.steps())})
    if asked.answer:
        marked = fit.check_answer(asked.answer)
        results.add(marked.__str__, lambda: {"answer": marked._asdict() | {"message": " ".join(str(marked).split())}})
    wanted = questions.Questions(asked.at, asked.inverse, asked.derive, level)
    at = questions.points(fitted.solution.problem, asked.at, _reading(asked.options)) if asked.at else None
    table, shown = questions.answer(fitted, wanted, at, questions.readings(wanted, _reading(asked.options)), results)
    shown |= _calibration(fit, results) if asked.calibration else {}
    if asked.output:
        import polars as pl

        write_table(pl.DataFrame(table or _coefficients(fitted, level)), asked.output, fitted.inputs)
    if asked.plot:
        fit.plot(asked.plot, at=at)
    if asked.diagnostics:
        fit.plot_diagnostics(asked.diagnostics)
    if asked.report:
        from squarely.present.report import write_report

        flags = {name: value for name in ("at", "inverse", "derive", "calibration") if (value := getattr(asked, name))}
        flags |= {} if level == 0.95 else {"level": level}
        write_report(fitted, asked.report, at, level, checked=not asked.no_check, more=shown, asked=flags)
    if asked.save:
        fit.save(asked.save)


def _many(asked: Asked, request: Request, frame: Any, name: str, results: Results) -> None:
    """Show a table of groups or windows, under a line that says what was fitted."""
    model, clocks = request.problem.model, request.problem.clocks
    said = [
        f"{model.response_name} against {', '.join([*model.inputs, *model.levels])}"
        + f", by {', '.join(request.keys)}" * bool(request.keys)
        + "."
    ]
    said += [clock.note(column) for column, clock in clocks.items()]
    said += [f"Read as: {'; '.join(notes)}."] if (notes := request.source.notes()) else []
    shown = frame.drop("per", "origin") if clocks else frame
    results.add(
        lambda: f"{text.paragraph(' '.join(said))}\n\n{text.frame_text(shown)}",
        lambda: {
            "x": [*model.inputs, *model.levels],
            "y": model.response_name,
            "notes": said,
            name: records(frame.to_dict()),
        },
    )


def _groups(asked: Asked, options: dict[str, Any], results: Results) -> None:
    from squarely.api.groups import FEW, Groups

    groups = Groups(by=asked.by, **options)
    request, frame = groups._request, groups.table()
    _many(asked, request, frame, "groups", results)
    try:
        test = groups.slopes_differ() if len(groups) <= FEW else None
    except FitError:
        test = None
    if test and test.p == test.p:
        verdict = "The slopes differ" if test.p < 0.05 else "The slopes do not differ by more than chance"
        results.add(
            lambda: (
                f"{verdict} (F = {text.figure(test.statistic)} on {test.df1} and {text.figure(test.df2, 9)} df, "
                f"p {text.p_value(test.p, True)})."
            ),
            lambda: {"slopes_differ": test._asdict()},
        )
    if asked.at:
        frame = groups.predict(questions.points(request.problem, asked.at, _reading(options)), asked.level)
        results.add(lambda: text.frame_text(frame), lambda: {"predictions": records(frame.to_dict())})
    if asked.plot:
        groups.plot(asked.plot)
    if asked.output:
        write_table(frame, asked.output, request.source.files())


def _check_usage(asked: Asked) -> None:
    many = "--window" if asked.window else "--by" if asked.by else None
    for name in (*_ONE_FIT_ONLY, *(("at", "plot") if asked.window else ())) if many else ():
        if getattr(asked, name):
            raise DataError(
                f"--{name.replace('_', '-')} is for a single fit, and has no meaning with {many}. "
                "Write the table with --output."
            )
    if not asked.window and (asked.on or asked.min_rows is not None):
        raise DataError("--on and --min-rows belong to --window. Add that, or leave them out.")
    if asked.steps_format not in (None, "text", "markdown", "latex", "html"):
        raise typer.BadParameter("choose text, markdown, latex or html", param_hint="--steps-format")
    others = [
        name
        for name in ("at", "plot", "output", *_ONE_FIT_ONLY)
        if getattr(asked, name) and not name.startswith("steps")
    ]
    if asked.steps_format and others:
        raise DataError(f"--steps-format prints the steps alone, so it cannot go with --{others[0]}.")
    check_level(asked.level)
    for check, path in ((figure_format, asked.plot), (figure_format, asked.diagnostics), (table_suffix, asked.output)):
        if path:
            check(path)
    check_outputs([asked.plot, asked.diagnostics, asked.report, asked.save, asked.output], asked.data)


def run(asked: Asked) -> None:
    _check_usage(asked)
    results = Results(asked.json)
    with progress_bar() as progress:
        options = asked.options | {"data": asked.data, "progress": progress}
        if asked.window:
            from squarely.api.rolling import rolling_frame

            request = make_request(options, asked.by)
            frame = rolling_frame(request, asked.window, asked.on, asked.min_rows)
            _many(asked, request, frame, "windows", results)
            if asked.output:
                write_table(frame, asked.output, request.source.files())
        elif asked.by:
            _groups(asked, options, results)
        else:
            _one(asked, make_request(options), results)
    results.show()
