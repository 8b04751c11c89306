"""A tab's state, and the options that it stands for.

A field is named after its option, and holds what was typed. One with a colon is part of an option: `more:x` lists
further predictors, and `low:b`, `high:b`, `fixed:b` and `start:b` are of the parameter b.
"""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import squarely as sq
from squarely.api.options import Drawing, Option, Options, Questions, options_of

State = dict[str, Any]  # Each value is text, True, or a list of texts.
Changes = dict[str, Any]  # to a state, where None removes a field

READING = ("sheet", "table", "lines", "header", "decimal", "dates", "missing")
COLUMNS = ("x", "y", "by")
OF_PARAMETER = ("low", "high", "fixed", "start")
_NAME_PLACES = ("ycov", "scheduler")  # on the machine or the network, which a page must not do
_BY_PARAMETER = ("bounds", "fixed", "start")
QUESTIONS = {name: option for name, option in options_of(Questions).items() if name not in ("check", "sketch")}
_DRAWING = {name: option for name, option in options_of(Drawing).items() if option.group}
_FITTING = {
    name: option
    for name, option in options_of(Options).items()
    if option.group and name not in (*COLUMNS, *_NAME_PLACES, *_BY_PARAMETER)
}
FIELDS = _FITTING | QUESTIONS | _DRAWING
# What parts the items of a list. A comma and a space do too in lists of values, and spaces part replicates.
_SEPARATORS = {"at": r"[\n;]|,\s(?![^,]*=)", "inverse": r"[\n;]|,\s", "missing": r"[\n;]|,\s", "exclude": r"[\s,;]"}


class FieldError(sq.DataError):
    field = ""


def checked(given: object) -> State:
    """Keep those fields from a page that are of the kinds that a state holds."""

    def is_field(value: object) -> bool:
        items = value if isinstance(value, list) else [value]
        return value is True or (bool(value) and all(isinstance(item, str) and item.strip() for item in items))

    return {name: value for name, value in given.items() if is_field(value)} if isinstance(given, dict) else {}


def number(state: State, field: str, kind: type = float) -> Any:
    """Read a number as it is typed, with a point or a comma."""
    text = str(state[field]).strip().replace("−", "-")
    try:
        if not re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text) and math.isfinite(value := kind(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    error = FieldError(f"Write {'a whole number' if kind is int else 'a number such as 0.5 or 1200'}, not “{text}”.")
    error.field = field
    raise error


def items(state: State, field: str) -> list[str]:
    value = state.get(field, [])
    parts = value if isinstance(value, list) else re.split(_SEPARATORS.get(field, "\n"), str(value))
    return [part.strip() for part in parts if part.strip()]


def _value(state: State, name: str, option: Option) -> Any:
    if option.typed is bool:
        return not option.flag.startswith("--no-")
    if option.typed in (int, float):
        return number(state, name, option.typed)
    if name == "exclude":
        return [int(item) if item.isdecimal() and item.isascii() else item for item in items(state, name)]
    return items(state, name) if option.typed is list and name != "yerr" else str(state[name]).strip()


def values_of(state: State, names: Collection[str]) -> dict[str, Any]:
    return {name: _value(state, name, FIELDS[name]) for name in names if name in state}


def _by_parameter(state: State, part: str) -> dict[str, float]:
    return {field.partition(":")[2]: number(state, field) for field in state if field.startswith(f"{part}:")}


def fitting_of(state: State) -> dict[str, Any]:
    """Return the options of the fit, but for its data and its columns."""
    low, high, fixed, start = (_by_parameter(state, part) for part in OF_PARAMETER)
    bounds = {name: (low.get(name), high.get(name)) for name in low | high}
    options = values_of(state, _FITTING) | {"bounds": bounds, "fixed": fixed, "start": start}
    if "cluster" in state:
        ways = columns_of(state, "cluster")
        options["cluster"] = ways if len(ways) > 1 else ways[0]
    if span := state.get("range"):
        options["where"] = f"({options['where']}) and {span}" if "where" in options else str(span)
    joined = {"share": [""]} if "together" in state else {}  # as a command asks for one fit that shares nothing
    return joined | {name: value for name, value in options.items() if value not in ({}, [])}


def questions_of(state: State, names: Collection[str] = tuple(QUESTIONS)) -> Questions:
    return Questions(check=False, sketch=False, **values_of(state, names))


def drawing_of(state: State, names: Collection[str] = tuple(_DRAWING)) -> Drawing:
    return Drawing(**values_of(state, names))  # type: ignore[typeddict-item]


def columns_of(state: State, role: str) -> list[str]:
    """List the columns that were chosen as x, as y or as keys."""
    first = [str(state[role])] if role in state else []
    more = state.get(f"more:{role}", [])
    return list(dict.fromkeys([*first, *(more if isinstance(more, list) else [])]))


def _field(name: str, value: Any) -> Any:
    option = FIELDS[name]
    if option.typed is bool:
        return True if value is not None and bool(value) != option.flag.startswith("--no-") else None
    if isinstance(value, list | tuple):
        return list(map(str, value)) if name == "share" else ", ".join(map(str, value))
    return None if value is None else str(value)


def _parameter_fields(name: str, value: Mapping[str, Any] | None, state: State) -> Changes:
    parts = ("low", "high") if name == "bounds" else (name,)
    changes: Changes = {field: None for field in state if field.partition(":")[0] in parts}
    for parameter, given in (value or {}).items():
        ends = zip(parts, given if name == "bounds" else [given])
        changes |= {f"{part}:{parameter}": str(end) for part, end in ends if end is not None and math.isfinite(end)}
    return changes


def changes_for(options: Mapping[str, Any], state: State) -> Changes:
    """Return the changes that give a state these options, such as those of a remedy or of a refusal's choice."""
    changes: Changes = {}
    for name, value in options.items():
        if name in COLUMNS:
            first, *more = map(str, value) if isinstance(value, list | tuple) else [value and str(value)]
            changes |= {name: first, f"more:{name}": more or None}
        elif name in _BY_PARAMETER:
            changes |= _parameter_fields(name, value, state)
        else:
            changes[name] = _field(name, value)
    return changes


def for_model(model: str, state: State) -> Changes:
    """Return the changes for another model, whose parameters have other names."""
    of_parameters = ("share", "derive", "test", "means", "answer", "degree", "intercept", "window")
    return changes_for(dict.fromkeys(_BY_PARAMETER), state) | dict.fromkeys(of_parameters) | {"model": model}
