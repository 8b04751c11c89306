"""A refusal as the page shows it: its cause, its choices as buttons, and the place of the mistake."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import squarely as sq
from squarely.api.answers.outputs import ExpressionError, printable
from squarely.app.page.wording import reworded
from squarely.app.state import Changes, FieldError, State, changes_for


class Button(NamedTuple):
    label: str
    detail: str
    changes: Changes


class Refusal(NamedTuple):
    message: str
    buttons: Sequence[Button]
    field: str  # that holds the mistake, if that is known
    span: tuple[int, int] | None  # of the mistake in that field's text


def described(options: Mapping[str, Any]) -> str:
    """Write options for a button."""

    def words(name: str, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return f"{'with' if value else 'no'} {name}"
        return f"{name}: {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"

    return "; ".join(words(name, value) for name, value in options.items())


def _mistake(error: sq.SquarelyError, state: State, fields: Sequence[str]) -> tuple[str, tuple[int, int] | None]:
    """Find the text that an error points into, or else the first name that it quotes."""
    if isinstance(error, FieldError):
        return error.field, None
    texts = {field: text for field in fields if isinstance(text := state.get(field), str)}
    for field, text in texts.items():
        if isinstance(error, ExpressionError) and (start := text.find(error.text)) >= 0:
            place = start + error.place
            word = re.split(r"\W", text[place:])[0]
            return field, (place, place + max(len(word), 1))
    for name in re.findall(r"`([^`]+)`", error.cause):
        for field, text in texts.items():
            if name == field:
                return field, None
            if found := re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
                return field, found.span()
    return "", None


def refusal_of(error: sq.SquarelyError, state: State, fields: Sequence[str]) -> Refusal:
    """`fields` are those that may hold the mistake."""
    buttons = [
        Button(choice.meaning, described(choice.options), changes_for(choice.options, state))
        for choice in error.choices
    ]
    field, span = _mistake(error, state, fields)
    message = f"{error.problem}." if isinstance(error, ExpressionError) and span else error.cause
    return Refusal(reworded(printable(message)), buttons, field, span)
