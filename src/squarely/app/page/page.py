"""Everything that the templates ask of a study. Each member is computed only if the open view shows it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import squarely as sq
from squarely.api.answers.describing import Answers, filled_values
from squarely.api.answers.of_groups import GroupAnswers
from squarely.api.interactive import charting
from squarely.api.interactive.previewing import opening_lines
from squarely.api.options import USUAL_LEVEL
from squarely.app.page import exports, plot
from squarely.app.page.attempts import attempt, granted, or_none, remembered
from squarely.app.page.own_line import own_line_of
from squarely.app.page.refusals import Refusal, refusal_of
from squarely.app.page.rivals import rivals_of
from squarely.app.page.study import GRID_COLUMNS, Study
from squarely.app.page.verdict import verdict_of
from squarely.app.page.wording import reworded
from squarely.app.state import FIELDS, OF_PARAMETER, Changes, drawing_of, number, questions_of

VIEWS = {"results": "Results", "predict": "Predict", "compare": "Compare", "learn": "Learn", "export": "Export"}
_ON_SCREEN = ("xscale", "yscale", "xlabel", "ylabel", "left_out")  # the options of a figure that the page follows too
_MOST_PARAMETERS = 30  # that are offered bounds
_MOST_EDITED = 100_000  # bytes of pasted text


class Shown(NamedTuple):
    """What a part of the page holds: a value, or the reason that there is none."""

    value: Any = None
    refusal: Refusal | None = None


class Grid(NamedTuple):
    names: Sequence[str]
    rows: Sequence[tuple[int, Sequence[str]]]  # each with its number
    is_editable: bool
    settled: Changes  # to make with an edit, so that the other cells are read as they were


class Page:
    def __init__(self, study: Study, *, is_complete: bool) -> None:
        """A page that is not complete leaves out whatever may be slow."""
        self.study, self.state, self.is_complete = study, study.state, is_complete
        self.view = view if (view := str(self.state.get("view"))) in VIEWS else "results"
        self.table, self.answers = or_none(study.table), or_none(study.answers)
        self.is_one_fit = isinstance(self.answers, Answers)

    def _shown(self, work: Callable[[], Any], *fields: str) -> Shown:
        result = attempt(work)
        if isinstance(result, sq.SquarelyError):
            return Shown(refusal=refusal_of(result, self.state, fields))
        return Shown(result)

    def _asked(self, *fields: str) -> Answers | GroupAnswers:
        return granted(self.study.answers).asking(questions_of(self.state, [*fields, "level", "scale"]))

    @cached_property
    def refusal(self) -> Refusal | None:
        error = self.study.answers
        return refusal_of(error, self.state, ["model", *FIELDS]) if isinstance(error, Exception) else None

    @cached_property
    def grid(self) -> Grid | None:
        if self.study.data.kind == "grid":
            names, *rows = self.study.data.grid() or [[]]
            return Grid(names, list(enumerate(rows, 2)), True, {})
        if not self.table:
            return None
        names, is_whole = list(self.table.kinds), self.table.is_whole
        numbered = list(zip(self.table.numbers, self.table.cells))
        return Grid(names[:GRID_COLUMNS], numbered, is_whole and len(names) <= GRID_COLUMNS, self.table.settled)

    def pasted(self) -> str | None:
        data = self.study.data
        return data.text() if data.kind == "text" and data.path.stat().st_size <= _MOST_EDITED else None

    def opening_lines(self) -> list[str]:
        return opening_lines(self.study.data.path.name)

    def columns(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.table.kinds.items() if kind in kinds] if self.table else []

    def other_columns(self, *kinds: str) -> list[str]:
        """List the columns of some kinds that are neither x nor y."""
        return [name for name in self.columns(*kinds) if name not in (*self.study.roles.x, *self.study.roles.y)]

    def parameters(self) -> list[str]:
        """List the model's parameters without their indexes, and any others that a field names."""
        own = self.study.parameters.names[:_MOST_PARAMETERS]
        named = [field.partition(":")[2] for field in self.state if field.partition(":")[0] in OF_PARAMETER]
        return list(dict.fromkeys([*own, *named, *self.state.get("share", [])]))

    def parts_of_parameters(self) -> list[str]:
        """List what can be set for each parameter."""
        has_starts = self.study.parameters.takes_starts or any(field.startswith("start:") for field in self.state)
        return [part for part in OF_PARAMETER if has_starts or part != "start"]

    @cached_property
    def level(self) -> float:
        """The level that was typed, or the usual one while that is a mistake."""
        level = or_none(attempt(lambda: number(self.state, "level"))) if "level" in self.state else None
        return level if level and 0 < level < 1 else USUAL_LEVEL

    @cached_property
    def plot_key(self) -> str:
        """Text that is the same whenever the plot is."""
        fields = (*_ON_SCREEN, "at", "response", "window", "residuals")
        drawn = self.study.drawn
        fit = drawn and (type(drawn), drawn.options | {"progress": None})
        modes = (self.level, self.has_curves, self.is_drawing_own)
        return repr((self.study.data, fit, modes, [self.state.get(field) for field in fields]))

    def _chart(self, answers: Answers | GroupAnswers) -> charting.Chart:
        """The curve reaches any points that are asked for. A mistake in those is shown beside them, and not here."""
        look = drawing_of(self.state, _ON_SCREEN)
        asked = attempt(lambda: answers.asking(questions_of(self.state, ["at"]))) if self.is_one_fit else answers
        window = plot.window_of(str(self.state.get("window", "")))
        return charting.chart(or_none(asked) or answers, self.level, look, self.state.get("response"), window)

    @cached_property
    def chart(self) -> Shown:
        if not (answers := self.study.drawn):
            return Shown()
        return self._shown(lambda: remembered(self.study.data, self.plot_key, lambda: self._chart(answers)))

    @cached_property
    def is_drawing_own(self) -> bool:
        is_plain = self.view == "learn" and self.answers and charting.is_plain_line(self.answers)
        return bool(is_plain) and "log" not in (self.state.get("xscale"), self.state.get("yscale"))

    @property
    def has_curves(self) -> bool:
        """The best line would give the game away while the user draws one."""
        return bool(self.answers) and not self.is_drawing_own

    def legend(self) -> list[plot.Key]:
        return plot.legend_of(self.chart.value, self.level, self.has_curves)

    def zooms(self) -> dict[str, str]:
        return plot.zooms_of(self.chart.value)

    @cached_property
    def own_line(self) -> Shown:
        answers = self.answers
        if not (isinstance(answers, Answers) and self.is_drawing_own and self.chart.value):
            return Shown()
        return self._shown(lambda: own_line_of(answers, self.chart.value, self.state))

    def verdict(self) -> Shown:
        return self._shown(lambda: verdict_of(self._asked(), self.state))

    def summary(self) -> Shown:
        def html() -> str:
            answers = self._asked() if self.is_one_fit else self._asked("derive")
            sections = [name for name in ("summary", "slopes") if name in answers.sections]
            return reworded(answers.document(*sections).html())

        return self._shown(html, "level", "derive")

    def answer(self, field: str, *more: str) -> Shown:
        """Return the section that answers a field's question, as HTML."""
        if field not in self.state:
            return Shown()
        return self._shown(lambda: reworded(self._asked(field, *more).document(field).html()), field)

    def filled(self) -> Shown:
        return self._shown(lambda: reworded(filled_values(self.study.options(), self.study.by, self.level).html()))

    def ranking(self) -> Shown:
        own = str(self.state.get("model", "")) if self.is_one_fit else ""
        return self._shown(lambda: rivals_of(self.study, own))

    def code(self) -> Shown:
        return self._shown(lambda: exports.code_of(self.study))
