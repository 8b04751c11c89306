"""Options written back out: as flags to paste, or as the call that makes a fit."""

import os
import shlex
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from squarely.inference.fitted import Fitted
from squarely.io.files import is_file
from squarely.present.text import printable


def _words(name: str, value: Any) -> list[str]:
    flag = f"-{name}" if name in ("x", "y") else "--" + name.replace("_", "-")
    if name == "intercept":
        return [] if value else ["--no-intercept"]
    if value is True:
        return [flag]
    if isinstance(value, Mapping):
        value = [
            f"{key}=" + (":".join("" if end is None else str(end) for end in item) if name == "bounds" else str(item))
            for key, item in value.items()
        ]
    return [word for item in (value if isinstance(value, list | tuple) else [value]) for word in (flag, str(item))]


def remedy_flags(remedy: Mapping[str, Any]) -> str:
    """Write a remedy as flags to add, and flags to leave off."""
    # Without --share, --by would fit the groups apart, and the remedy was tried as one fit.
    flags = {**remedy, "share": ""} if remedy.get("by") else remedy
    added = shlex.join(word for name, value in flags.items() if value is not None for word in _words(name, value))
    gone = [
        "--no-intercept" if name == "intercept" else _words(name, "")[0]
        for name, value in remedy.items()
        if value is None or (name == "intercept" and value)
    ]
    without = f"without {', '.join(gone)}" if gone else ""
    return printable(f"{added}   ({without})" if added and without else added or without)


def _simple(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value) else [value]
    return all(isinstance(item, str | Real | os.PathLike | Mapping) for item in items)


def _quoted(word: str) -> str:
    """Quote for a shell. Double quotes read better around single ones, where they are as safe."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`!\\') else shlex.quote(word)


def command_of(paths: Sequence[str], options: Mapping[str, Any]) -> str:
    words = [word for name, value in options.items() for word in _words(name, value)]
    paths = [f"./{path}" if path.startswith("-") and path != "-" else path for path in paths]
    return " ".join(map(_quoted, ["squarely", "fit", *paths, *words]))


def flags_of(asked: Mapping[str, Any]) -> dict[str, Any]:
    """Name questions and options of a figure as their flags are named."""
    return {("no_" if value is False else "") + name: value is False or value for name, value in asked.items()}


def reproduce(fitted: Fitted, flags: Mapping[str, Any]) -> str | None:
    """Return the shell command that repeats a fit of files, or else the Python call."""
    options = {name: value for name, value in fitted.options.items() if name != "progress"}
    if not options:
        return None
    data = options.pop("data", None)
    if is_file(data) and not hasattr(data, "readline") and all(map(_simple, options.values())):
        paths = [os.fspath(path) for path in (data if isinstance(data, list | tuple) else [data])]
        return printable(command_of(paths, {**options, **flags}))
    arguments = [
        f"{name}={value!r}"
        if _simple(value) and not (name == "x" and isinstance(value, Mapping))
        else f"{name}={getattr(value, '__name__', name)}"
        for name, value in options.items()
    ]
    return f"sq.fit({', '.join(arguments if data is None else [*arguments, 'data=data'])})"
