"""The commands and their flags. The work is imported only when a command runs, so that --help is quick."""

import os
import sys
from typing import Annotated, Any

import typer

from squarely.cli.options import SHARED, Texts, flag, with_shared
from squarely.errors import SquarelyError

app = typer.Typer(
    name="squarely",
    help="Least-squares fitting that gets every digit right, needs no starting values and says when not to trust it.",
    epilog="Example: squarely fit cars.csv -x weight -y fuel",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="DATA...",
        show_default=False,
        help="Files or globs: CSV, text, Excel, Parquet, Arrow or JSON Lines. - is standard input. "
        "Or type the points: '(1,3), (2,4), (4,8)'.",
    ),
]
Name = str | None
At = Annotated[
    Texts, flag("--at", "X", "Predict here: a number or a date; for several predictors, a=1,b=2. Repeatable.")
]
Inverse = Annotated[
    Texts, flag("--inverse", "Y", "Read x from this y. Quote replicates together: '0.51 0.52'. Repeatable.")
]
Derive = Annotated[Texts, flag("--derive", "EXPR", "A function of the parameters, such as log(2)/b. Repeatable.")]
Level = Annotated[float, flag("--level", "P", "The level of intervals (0.95).")]
By = Annotated[Texts, flag("--by", "COL", "Fit each group. Repeat it for several keys.", "Many fits")]
Output = Annotated[Name, flag("-o --output", "FILE", "Write the table of results as .csv, .parquet or .xlsx.")]
Plot = Annotated[Name, flag("--plot", "FILE", "Save a plot as .png, .svg or .pdf.")]
Json = Annotated[bool, flag("--json", None, "Print one JSON object, with every digit.")]


def _examples(*lines: str) -> str:
    return "Examples:\n\n" + "\n".join(f"  squarely {line}" for line in lines)


def _print_version(asked: bool) -> None:
    if asked:
        from squarely import __version__

        print(f"squarely {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command(
    epilog=_examples(
        "fit '(1,3), (2,4), (4,8), (6,10), (8,15)' --steps",
        "fit cars.csv --steps --at 3.0",
        "fit decay.csv -x t -y counts --yerr sd --model decay --derive 'log(2)/b'",
        "fit standards.csv --weights 1/x^2 --inverse 0.412 --calibration",
        "fit 'logs/*.csv' -x time -y temp --by sensor -o trends.csv",
    )
)
@with_shared(*SHARED)
def fit(
    options: dict[str, Any],
    data: Data = None,
    by: By = None,
    window: Annotated[
        Name,
        flag("--window", "W", "Fit trailing windows: a number of rows, a time such as 7d, or expanding.", "Many fits"),
    ] = None,
    on: Annotated[Name, flag("--on", "COL", "The times for a window of time, if they are not x.", "Many fits")] = None,
    min_rows: Annotated[
        int | None, flag("--min-rows", "N", "The fewest usable rows that a window needs.", "Many fits")
    ] = None,
    at: At = None,
    inverse: Inverse = None,
    derive: Derive = None,
    calibration: Annotated[
        bool, flag("--calibration", None, "Read the standards back, and give the limits of detection.")
    ] = False,
    steps: Annotated[bool, flag("--steps", None, "Show the worked solution.")] = False,
    steps_format: Annotated[
        Name, flag("--steps-format", "FORM", "Print only the steps, as markdown, latex or html.")
    ] = None,
    answer: Annotated[
        Name, flag("--answer", "LINE", "Check a line worked by hand, such as 'y = 1.68x + 0.94'.")
    ] = None,
    level: Level = 0.95,
    no_check: Annotated[bool, flag("--no-check", None, "Skip the checks.")] = False,
    no_plot: Annotated[bool, flag("--no-plot", None, "Skip the small plot that a terminal gets.")] = False,
    plot: Plot = None,
    diagnostics: Annotated[Name, flag("--diagnostics", "FILE", "Save the diagnostic figure.")] = None,
    report: Annotated[Name, flag("--report", "FILE", "Write a self-contained HTML report.")] = None,
    save: Annotated[Name, flag("--save", "FILE", "Save the fit, for `squarely predict`.")] = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Fit a line or a curve, and check whether to trust it."""
    from squarely.cli import fit_command

    fit_command.run(fit_command.Asked(**{name: value for name, value in locals().items() if name != "fit_command"}))


@app.command(
    epilog=_examples(
        "predict fit.json --at 3.0 --at 4.5",
        "predict fit.json new.csv -o predicted.csv",
        "predict fit.json --inverse 0.412",
    )
)
@with_shared("sheet", "table", "lines", "missing", "header", "decimal", "dates")
def predict(
    saved: Annotated[str, typer.Argument(metavar="FIT.json", help="A fit written by --save.")],
    options: dict[str, Any],
    data: Annotated[
        Name, typer.Argument(metavar="[DATA]", help="A table of new points; or, if it has y but no x, of readings.")
    ] = None,
    at: At = None,
    inverse: Inverse = None,
    derive: Derive = None,
    weights: Annotated[
        float | None, flag("--weights", "W", "The weight of the new points, where it does not follow from x.")
    ] = None,
    yerr: Annotated[float | None, flag("--yerr", "SD", "Their standard deviation, likewise.")] = None,
    level: Level = 0.95,
    output: Output = None,
    json: Json = False,
) -> None:
    """Predict y from x, or read x from y, with a saved fit."""
    from squarely.cli import other_commands

    other_commands.predict(
        saved, data, options, other_commands.Questions(at, inverse, derive, level, weights, yerr), output, json
    )


@app.command(epilog=_examples("fill readings.csv -x time -y temp --by sensor -o filled.csv"))
@with_shared(*SHARED)
def fill(
    options: dict[str, Any],
    output: Annotated[
        str, flag("-o --output", "OUT", "The file to write. The input's own format keeps every other cell as it was.")
    ],
    data: Data = None,
    by: By = None,
    level: Level = 0.95,
) -> None:
    """Fill a table's missing values of y, marking each and giving its prediction interval."""
    from squarely.cli import other_commands

    other_commands.fill(data, options, output, by, level)


@app.command(
    epilog=_examples("compare growth.csv --plot best.png", "compare rates.csv --model line --model michaelis-menten")
)
@with_shared(
    "x", "y", "per", "weights", "yerr", "sheet", "table", "lines", "missing", "exclude", "header", "decimal", "dates"
)
def compare(
    options: dict[str, Any],
    data: Data = None,
    model: Annotated[
        Texts,
        flag(
            "--model", "M", "A model to compare. Without any: the line, low polynomials and the named curves.", "Model"
        ),
    ] = None,
    plot: Plot = None,
    output: Output = None,
    json: Json = False,
) -> None:
    """Rank models of the same rows by AICc, with an F test where one contains another."""
    from squarely.cli import other_commands

    other_commands.compare(data, options, model, plot, output, json)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="squarely")
    except (SquarelyError, MemoryError) as error:
        from squarely.cli.console import for_stream
        from squarely.present.text import printable

        sys.exit(f"squarely: {for_stream(printable(str(error) or 'There is not enough memory.'), sys.stderr)}")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # What is left in its buffer would fail again.
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"squarely: {error.strerror or error}.")
