"""The flags that several commands share, and how they become the keywords of `fit`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_MODEL, _ERRORS, _FILES, OUTPUT = "Model", "Errors and method", "Reading files", "Output"


def flag(name: str, metavar: str | None, words: str, panel: str = OUTPUT) -> Any:
    return typer.Option(*name.split(), metavar=metavar or "", help=words, rich_help_panel=panel, show_default=False)


Texts = list[str] | None
SHARED = {
    "x": Annotated[
        Texts,
        flag("-x", "COL", "A predictor, by name or position from 1; with no DATA, its values. Repeatable.", _MODEL),
    ],
    "y": Annotated[Texts, flag("-y", "COL", "The response; with no DATA, its values, as in 3,4,8.", _MODEL)],
    "degree": Annotated[int | None, flag("--degree", "N", "Fit a polynomial.", _MODEL)],
    "no_intercept": Annotated[bool, flag("--no-intercept", None, "Fit through the origin.", _MODEL)],
    "model": Annotated[
        str | None,
        flag(
            "--model",
            "M",
            "A named curve (exponential, logistic, gaussian, 4pl, sine, ...), an equation or a formula.",
            _MODEL,
        ),
    ],
    "start": Annotated[Texts, flag("--start", "NAME=VALUE", "A starting value. None is needed.", _MODEL)],
    "bounds": Annotated[
        Texts, flag("--bounds", "NAME=LOW:HIGH", "Limits for a parameter; leave either out for none.", _MODEL)
    ],
    "fixed": Annotated[Texts, flag("--fixed", "NAME=VALUE", "Hold a parameter at a value.", _MODEL)],
    "per": Annotated[
        str | None,
        flag("--per", "UNIT", "The unit of a date or time as x: second, hour, day (the default), year, ...", _MODEL),
    ],
    "weights": Annotated[
        str | None, flag("--weights", "W", "Relative weights: a column, or an expression such as 1/x^2.", _ERRORS)
    ],
    "yerr": Annotated[
        str | None,
        flag("--yerr", "COL", "Known standard deviations of y: a column, an expression or a number.", _ERRORS),
    ],
    "xerr": Annotated[str | None, flag("--xerr", "COL", "Those of x, for York's line.", _ERRORS)],
    "corr": Annotated[str | None, flag("--corr", "COL", "The correlation of each row's errors in x and y.", _ERRORS)],
    "method": Annotated[
        str | None, flag("--method", "M", "robust, huber, theil-sen, deming, passing-bablok or ar1.", _ERRORS)
    ],
    "variance_ratio": Annotated[
        float | None, flag("--variance-ratio", "R", "For deming: var(y's error) / var(x's error).", _ERRORS)
    ],
    "cov": Annotated[str | None, flag("--cov", "KIND", "Sandwich errors: hc0 to hc3, or hac.", _ERRORS)],
    "lags": Annotated[int | None, flag("--lags", "N", "For hac.", _ERRORS)],
    "cluster": Annotated[str | None, flag("--cluster", "COL", "Labels of rows whose errors are correlated.", _ERRORS)],
    "sheet": Annotated[str | None, flag("--sheet", "NAME", "A workbook's sheet, by name or position from 1.", _FILES)],
    "table": Annotated[
        str | None, flag("--table", "N", "Which table of a file that holds several, from 1; all joins them.", _FILES)
    ],
    "lines": Annotated[
        str | None, flag("--lines", "FIRST:LAST", "The lines that are all data. Either end may be left out.", _FILES)
    ],
    "missing": Annotated[
        Texts,
        flag("--missing", "VALUE", "Another spelling of missing; none if a suspect code is real. Repeatable.", _FILES),
    ],
    "exclude": Annotated[
        Texts, flag("--exclude", "ROWS", "Rows to leave out, as the checks number them: 5,9.", _FILES)
    ],
    "header": Annotated[int | None, flag("--header", "LINE", "The line of the column names; 0 for none.", _FILES)],
    "decimal": Annotated[str | None, flag("--decimal", "MARK", "The decimal mark: . or ,", _FILES)],
    "dates": Annotated[
        str | None,
        flag(
            "--dates", "FORM", "dmy, mdy or ymd; hh:mm or mm:ss; number for 20240314; none lets times repeat.", _FILES
        ),
    ],
    "scheduler": Annotated[
        str | None, flag("--scheduler", "ADDRESS", "A Dask scheduler whose workers are to read the files.", _FILES)
    ],
}


def _pairs(items: list[str], option: str) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for item in (piece for each in items for piece in each.split(",")):
        name, _, value = item.rpartition("=")
        try:
            ends = [float(end) if end.strip() or option != "bounds" else None for end in value.split(":")]
        except ValueError:
            ends = []
        if not name or len(ends) != 1 + (option == "bounds"):
            raise typer.BadParameter(
                f"write {'NAME=LOW:HIGH' if option == 'bounds' else 'NAME=VALUE'}, not {item!r}",
                param_hint=f"--{option}",
            )
        pairs[name.strip()] = tuple(ends) if option == "bounds" else ends[0]
    return pairs


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value not in (None, []) and value is not False}
    if "y" in options:
        if len(options["y"]) > 1:
            raise typer.BadParameter("give one response. Replicates go in rows of their own", param_hint="-y")
        options["y"] = options["y"][0]
    if options.pop("no_intercept", False):
        options["intercept"] = False
    return options | {name: _pairs(options[name], name) for name in ("start", "bounds", "fixed") if name in options}


def with_shared(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command some shared flags. It gets those that were used as one mapping, `options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            if "x" in names and not (given["data"] or given["y"]):
                raise typer.BadParameter("give a file or typed points, or values with -x and -y", param_hint="DATA")
            command(options=_keywords({name: given.pop(name) for name in names}), **given)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [p.replace(kind=keyword) for p in inspect.signature(command).parameters.values() if p.name != "options"]
        shared = [
            inspect.Parameter(name, keyword, default=False if name == "no_intercept" else None, annotation=SHARED[name])
            for name in names
        ]
        run.__signature__ = inspect.Signature([*own[:1], *shared, *own[1:]])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
        return run

    return decorate
