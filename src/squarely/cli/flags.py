"""Flags from tables of options, and back to keywords."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, NamedTuple, cast

import typer

import squarely as sq
from squarely.api.options import PRINTING, STEPS, WRITING, Option, Options, options_of

Command = Callable[..., None]
Data = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[DATA]...",
        show_default=False,
        help="Files or globs: CSV, text, Excel, Parquet, Arrow or JSON Lines. - is standard input. "
        "Or type the points: '(1,3), (2,4), (4,8)'.",
    ),
]
_FORMS = ("text", "markdown", "latex", "html")
READING = ("sheet", "table", "lines", "missing", "header", "decimal", "dates")


class Outputs(NamedTuple):
    """Where the results go, and in what form."""

    format: Annotated[str, Option("FORM", "Print as markdown, latex or html, to paste into a paper.", PRINTING)] = ""
    steps_format: Annotated[str, Option("FORM", "Print only the steps, as markdown, latex or html.", STEPS)] = ""
    output: Annotated[
        str, Option("FILE", "Write the table of results as .csv, .parquet or .xlsx.", WRITING, flag="-o --output")
    ] = ""
    plot: Annotated[str, Option("FILE", "Save a plot as .png, .svg or .pdf.", WRITING)] = ""
    diagnostics: Annotated[str, Option("FILE", "Save the diagnostic figure.", WRITING)] = ""
    report: Annotated[str, Option("FILE", "Write a self-contained HTML report.", WRITING)] = ""
    save: Annotated[str, Option("FILE", "Save the fit, for `squarely predict`.", WRITING)] = ""
    effects: Annotated[str, Option("FILE", "Write the absorbed factors' effects, as a table.", WRITING)] = ""
    json: Annotated[bool, Option("", "Print one JSON object, with every digit.", PRINTING, bool)] = False

    @property
    def form(self) -> str:
        return "json" if self.json else self.format or "text"

    def check_forms(self) -> None:
        for name, form in (("format", self.format), ("steps_format", self.steps_format)):
            if form and form not in _FORMS:
                raise typer.BadParameter("choose text, markdown, latex or html", param_hint=flag_name(name))
        if self.format and self.json:
            raise sq.DataError("--format and --json both say how to print the results. Give one of them.")


def flag(names: str, metavar: str, words: str, group: str | None) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=words, rich_help_panel=group, show_default=False)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str, option: Option) -> inspect.Parameter:
    typed = list[str] if option.typed in (list, dict) else option.typed
    annotation = Annotated[typed, flag(option.flag or flag_name(name), option.metavar, option.help, option.group)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _by_name(items: list[str], name: str, option: Option) -> dict[str, Any]:
    """Read NAME=VALUE, or NAME=LOW:HIGH with either end left out if the option's metavar has that form."""
    is_range = ":" in option.metavar
    found: dict[str, Any] = {}
    for item in ",".join(items).split(","):
        key, _, value = item.rpartition("=")
        try:
            ends = [None if is_range and not end.strip() else float(end) for end in value.split(":")]
        except ValueError:
            ends = []
        if not key or len(ends) != (2 if is_range else 1):
            raise typer.BadParameter(f"write {option.metavar}, not {item!r}", param_hint=flag_name(name))
        found[key.strip()] = tuple(ends) if is_range else ends[0]
    return found


def _keyword(name: str, option: Option, value: Any) -> Any:
    if option.flag.startswith("--no-"):
        return False
    if name in ("y", "yerr", "cluster") and len(value) == 1:
        return value[0]
    if name == "yerr" and all("=" in item for item in value):  # one for each response
        return ",".join(value)
    return _by_name(value, name, option) if option.typed is dict else value


def with_flags(**chosen: Collection[str] | None) -> Callable[[Command], Command]:
    """Turn each named parameter of a command, whose type is a table of options, into flags.

    The value names the fields that get a flag, or is None for all. The command gets a record of those that were used.
    """

    def decorate(command: Command) -> Command:
        parameters = inspect.signature(command).parameters
        tables = {
            record: {
                name: option
                for name, option in options_of(parameters[record].annotation).items()
                if option.group and (names is None or name in names)
            }
            for record, names in chosen.items()
        }

        @functools.wraps(command)
        def run(**given: Any) -> None:
            for record, table in tables.items():
                used = {name: value for name in table if (value := given.pop(name)) not in (None, [])}
                keywords = {name: _keyword(name, table[name], value) for name, value in used.items()}
                given[record] = parameters[record].annotation(**keywords)
            command(**given)

        flags = []
        for record, parameter in parameters.items():
            if record in tables:
                flags += [_parameter(name, option) for name, option in tables[record].items()]
            else:
                flags.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
        run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
        return run

    return decorate


def check_data(options: Options, data: list[str] | None) -> None:
    if not (data or options.get("y")):
        raise typer.BadParameter("give a file or typed points, or values with -x and -y", param_hint="DATA")


def with_data(options: Options, data: list[str] | None) -> Options:
    """Add DATA to the options. Without it, -x and -y hold values."""
    from squarely.api.lone_data import typed_table

    return options | ({"data": data} if data else cast(Options, typed_table(options)))
