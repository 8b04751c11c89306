"""`squarely app`."""

from typing import Annotated

import typer

from squarely.cli.flags import flag

_GROUP = "The app"
_HIGHEST_PORT = 65535


def app(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", show_default=False, help="A file to open, - for standard input, or typed points."
        ),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=0,
            max=_HIGHEST_PORT,
            help="Listen here, and not on any free port.",
            rich_help_panel=_GROUP,
            show_default=False,
        ),
    ] = 0,
    no_browser: Annotated[bool, flag("--no-browser", "", "Only print the address.", _GROUP)] = False,
) -> None:
    """Open a page on this machine in which to paste a table and see its fit."""
    from squarely.api.answers.outputs import require

    for module in ("flask", "waitress", "bokeh"):
        require(module, "app")
    from squarely.app.serving import serve

    serve(data, port, opens_browser=not no_browser)
