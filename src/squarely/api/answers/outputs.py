"""What a front end checks before any work is done or any file is written, and how it words a refusal."""

import os
from collections.abc import Sequence

from squarely.api.options import Questions
from squarely.errors import DataError, ExpressionError, require
from squarely.inference.distributions import check_level
from squarely.inference.scales.original import check_scale
from squarely.io.files import expand, typed_text
from squarely.io.writing import check_output, table_suffix
from squarely.present.figures.canvas import figure_format
from squarely.present.figures.look import look_of
from squarely.present.text import against, figure, printable

__all__ = [
    "ExpressionError",
    "against",
    "check_level",
    "check_outputs",
    "check_questions",
    "check_scale",
    "figure",
    "look_of",
    "printable",
    "require",
]

Names = Sequence[str | None]  # None stands for one that was not asked for


def check_questions(questions: Questions) -> None:
    """Refuse a flag that would otherwise be passed over in silence."""
    for name, owner in (("dilution", "unknowns"), ("pairs", "means")):
        if getattr(questions, name) and not getattr(questions, owner):
            raise DataError(f"--{name} belongs to --{owner}. Add that, or leave it out.")
    if questions.anova == 0:
        raise DataError("The type of an analysis of variance is 1, 2 or 3, not 0.")


def check_outputs(inputs: Names | None, *, figures: Names = (), tables: Names = (), others: Names = ()) -> None:
    """Refuse an unknown format, two outputs of one name, or an output that would replace an input."""
    for path in filter(None, figures):
        figure_format(path)
    for path in filter(None, tables):
        table_suffix(path)
    outputs = [path for path in (*figures, *others, *tables) if path]
    if not outputs:
        return
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise DataError("Two outputs have the same name, so one would replace the other. Give each its own.")
    files = expand([path for path in inputs or () if path and not typed_text(path)])
    for path in outputs:
        check_output(path, ["/dev/stdin" if file == "-" else file for file in files])
