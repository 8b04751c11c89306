"""The commands. Each imports its work only when it runs, so that --help is quick."""

import os
import sys
from typing import Annotated

import typer

import squarely as sq
from squarely.cli import app_command
from squarely.cli.compare_command import compare
from squarely.cli.compile_command import compile
from squarely.cli.console import for_stream
from squarely.cli.fill_command import fill
from squarely.cli.fit_command import fit
from squarely.cli.help_page import HelpfulCommand, HelpfulGroup
from squarely.cli.predict_command import predict

_EXAMPLES = {
    fit: [
        "fit '(1,3), (2,4), (4,8), (6,10), (8,15)' --steps",
        "fit cars.csv --steps --at 3.0",
        "fit decay.csv -x t -y counts --yerr sd --model decay --derive 'log(2)/b'",
        "fit standards.csv --weights 1/x^2 --inverse 0.412 --calibration",
        "fit 'logs/*.csv' -x time -y temp --by sensor -o trends.csv",
    ],
    predict: [
        "predict fit.json --at 3.0 --at 4.5",
        "predict fit.json new.csv -o predicted.csv",
        "predict fit.json --inverse 0.412",
    ],
    fill: ["fill readings.csv -x time -y temp --by sensor -o filled.csv"],
    compare: ["compare growth.csv --plot best.png", "compare rates.csv --model line --model michaelis-menten"],
    app_command.app: ["app", "app run.csv --port 8000 --no-browser"],
    compile: ["compile"],
}

app = typer.Typer(
    name="squarely",
    help="Least-squares fitting that gets every digit right, needs no starting values and says when not to trust it.",
    epilog="squarely fit '(1,3), (2,4), (4,8)'\nsquarely fit cars.csv -x weight -y fuel\nsquarely fit --help",
    cls=HelpfulGroup,
    rich_markup_mode=None,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command, examples in _EXAMPLES.items():
    app.command(cls=HelpfulCommand, epilog="\n".join(f"squarely {line}" for line in examples))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"squarely {sq.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="squarely")
    except (sq.SquarelyError, MemoryError) as error:
        from squarely.api.answers.outputs import printable

        sys.exit(f"squarely: {for_stream(printable(str(error) or 'There is not enough memory.'), sys.stderr)}")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # What is left in its buffer would fail again.
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"squarely: {error.strerror or error}.")
