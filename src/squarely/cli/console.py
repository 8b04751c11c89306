"""The terminal: printing, and the progress of a long file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress

# Our own symbols, for a stream that is not Unicode. A reader of a pipe may assume any code page, so these are ASCII.
_PLAIN = {"²": "^2", "³": "^3", "±": "+/-", "×": "x", "·": "*", "−": "-", "–": "-", "≈": "~", "≤": "<=", "≥": ">="}
_PLAIN |= {"χ": "chi", "Δ": "d", "Σ": "sum ", "√": "sqrt", "⋮": ":", "ȳ": "ybar", "ŷ": "yhat", "\u0304": "bar"}


def for_stream(text: str, stream: TextIO) -> str:
    return text if "utf" in (stream.encoding or "utf").lower() else text.translate(str.maketrans(_PLAIN))


def say(text: str) -> None:
    print(for_stream(text, sys.stdout), flush=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Show a bar on a terminal, from the first time that a long file reports its progress."""
    with ExitStack() as stack:
        bar: Progress | None = None

        def advance(done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                bar.add_task("Reading")
            bar.update(bar.task_ids[0], completed=done, total=total)

        yield advance if sys.stderr.isatty() else None
