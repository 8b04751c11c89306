"""The files that a page offers, and the code that would make the same fit."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import squarely as sq
from squarely.api.answers.describing import Answers, fill_file
from squarely.api.answers.of_groups import GroupAnswers
from squarely.api.interactive import reproducing
from squarely.app.page.attempts import attempt, granted, or_none
from squarely.app.page.study import Study
from squarely.app.state import QUESTIONS, drawing_of, questions_of

_HOW_ASKED = ("level", "scale", "dilution")
_OF_GROUPS = ("at", "inverse", "unknowns", "derive")
_OF_ONE_FIT = [name for name in QUESTIONS if name not in _HOW_ASKED]
_FILLED_AS_THEY_ARE = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")


class Code(NamedTuple):
    command: str
    python: str
    needs_file: bool  # whether the data must be saved for it to run


def fully_asked(study: Study) -> Answers | GroupAnswers:
    """Return the answers to the questions on the page, but for any that are refused, as they are on screen."""
    answers, state = granted(study.answers), study.state

    def asked(fields: Sequence[str]) -> Answers | GroupAnswers:
        return answers.asking(questions_of(state, [*_HOW_ASKED, *fields]), drawing_of(state))

    fields = [name for name in (_OF_ONE_FIT if isinstance(answers, Answers) else _OF_GROUPS) if name in state]
    if every := or_none(attempt(partial(asked, fields))):
        return every
    return asked([name for name in fields if or_none(attempt(partial(asked, [name])))])


def code_of(study: Study) -> Code:
    answers, data = fully_asked(study), study.data
    text = data.text() if data.kind != "file" else ""
    given = text if reproducing.can_inline(text) else data.path.name
    return Code(reproducing.command(answers, given), reproducing.python(answers, given), given != text and bool(text))


def filled_name(study: Study) -> str:
    suffix = study.data.path.suffix.lower()
    return f"filled{suffix if suffix in _FILLED_AS_THEY_ARE else '.csv'}"


def _report(study: Study, path: Path) -> None:
    answers = fully_asked(study)
    answers.asking(answers.questions._replace(check=True), answers.drawing).report(path)


def _table(section: str) -> Callable[[Study, Path], None]:
    def write(study: Study, path: Path) -> None:
        if section not in (answers := fully_asked(study)).sections:
            raise sq.DataError("There is no such table yet. Ask for it under Predict.")
        answers.document(section).write_table(path)

    return write


def _residuals(study: Study, path: Path) -> None:
    if not isinstance(answers := fully_asked(study), Answers):
        raise sq.DataError("Residuals are listed for one fit, and these groups are fitted apart.")
    answers.residuals().write_table(path)


def _filled(study: Study, path: Path) -> None:
    fill_file(study.options(), path, study.by, questions_of(study.state, ["level"]).level)


# By the stem of the file's name. Its suffix chooses the format.
_WRITERS: dict[str, Callable[[Study, Path], None]] = {
    "report": _report,
    "figure": lambda study, path: fully_asked(study).plot(path),
    "fit": lambda study, path: fully_asked(study).save(path),
    "estimates": _table("summary"),
    "predictions": _table("at"),
    "readings": _table("inverse"),
    "unknowns": _table("unknowns"),
    "residuals": _residuals,
    "filled": _filled,
}


def exported(study: Study, name: str) -> bytes:
    """Return the contents of a file such as report.html. "data" is the data as they were given."""
    stem, _, suffix = name.partition(".")
    if name == "data":
        return study.data.path.read_bytes()
    if stem not in _WRITERS or not suffix.isalnum():
        raise sq.DataError(f"{name} is not a file that the app makes.")
    with tempfile.TemporaryDirectory() as folder:
        _WRITERS[stem](study, path := Path(folder, name))
        return path.read_bytes()
