"""What the commands share: progress, the files they write, and results that are either text or JSON."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from squarely.errors import DataError
from squarely.io.files import expand, typed_text
from squarely.io.writing import check_output
from squarely.present.members import strict

# Our own symbols, for a stream that is not Unicode. A reader of a pipe may assume any code page, so these are ASCII.
_PLAIN = {"²": "^2", "³": "^3", "±": "+/-", "×": "x", "·": "*", "−": "-", "–": "-", "≈": "~", "≤": "<=", "≥": ">="}
_PLAIN |= {"χ": "chi", "Δ": "d", "Σ": "sum ", "√": "sqrt", "⋮": ":", "ȳ": "ybar", "ŷ": "yhat", "\u0304": "bar"}


def for_stream(text: str, stream: Any) -> str:
    return text if "utf" in (stream.encoding or "utf").lower() else text.translate(str.maketrans(_PLAIN))


def say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Show a bar on a terminal, from the first time that a long file reports its progress."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not bars:
                from rich.console import Console
                from rich.progress import Progress

                bars.append(
                    stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                )
                bars[0].add_task("Reading")
            bars[0].update(0, completed=done, total=total)

        yield advance


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str | None] | None) -> None:
    """Refuse a bad name before any work is done, or any other file written."""
    named = [path for path in outputs if path]
    if not named:
        return
    if len({os.path.realpath(path) for path in named}) < len(named):
        raise DataError("Two outputs have the same name, so one would replace the other. Give each its own.")
    sources = [
        "/dev/stdin" if path == "-" else path
        for path in expand([path for path in inputs or () if path and not typed_text(path)])
    ]
    for path in named:
        check_output(path, sources)


class Results:
    """Sections of output, each as text and as members of one JSON object. Only the form that is wanted is made."""

    def __init__(self, as_json: bool) -> None:
        self._json = as_json
        self._members: dict[str, Any] = {}
        self._texts: list[str] = []

    def add(self, text: Callable[[], str], members: Callable[[], Mapping[str, Any]] = dict) -> None:
        if self._json:
            self._members |= members()
        else:
            self._texts.append(str(text()))

    def show(self) -> None:
        say(
            json.dumps(strict(self._members), allow_nan=False) if self._json else "\n\n".join(filter(None, self._texts))
        )
