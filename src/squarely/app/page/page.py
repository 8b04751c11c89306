"""Everything that the templates ask of a study. Each member is computed only if the open view shows it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import squarely as sq
from squarely.api.answers.describing import Answers, filled_values
from squarely.api.answers.of_groups import GroupAnswers
from squarely.api.answers.outputs import against, figure
from squarely.api.comparing import Ranking
from squarely.api.interactive import charting
from squarely.api.interactive.previewing import opening_lines
from squarely.api.options import Options
from squarely.app.page import exports, plot
from squarely.app.page.refusals import Refusal, refusal_of
from squarely.app.page.study import GRID_COLUMNS, Study, attempt, remembered
from squarely.app.page.verdict import verdict_of
from squarely.app.state import FIELDS, OF_PARAMETER, drawing_of, for_model, number, questions_of

VIEWS = {"results": "Results", "predict": "Predict", "compare": "Compare", "learn": "Learn", "export": "Export"}
_ON_SCREEN = ("xscale", "yscale", "xlabel", "ylabel", "left_out")  # the options of a figure that the page follows too
_NOT_FOR_RIVALS = ("model", "degree", "intercept", "bounds", "fixed", "start", "share")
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


class OwnLine(NamedTuple):
    """A line that the user places, beside the best."""

    intercept: float
    slope: float
    squares: str
    least: str
    share: float  # the least over its own
    best: dict[str, str]  # as changes


class Page:
    def __init__(self, study: Study, *, is_complete: bool) -> None:
        """A page that is not complete leaves out whatever may be slow."""
        self.study, self.state, self.is_complete = study, study.state, is_complete
        self.view = view if (view := str(self.state.get("view"))) in VIEWS else "results"
        self.table = None if isinstance(study.table, Exception) else study.table
        self.answers = None if isinstance(study.answers, Exception) else study.answers
        self.is_one_fit = isinstance(self.answers, Answers)

    def _shown(self, work: Callable[[], Any], *fields: str) -> Shown:
        result = attempt(work)
        is_refused = isinstance(result, sq.SquarelyError)
        return Shown(refusal=refusal_of(result, self.state, fields)) if is_refused else Shown(result)

    def _asked(self, *fields: str) -> Answers | GroupAnswers:
        assert self.answers
        return self.answers.asking(questions_of(self.state, [*fields, "level", "scale"]))

    @cached_property
    def refusal(self) -> Refusal | None:
        error = self.study.answers
        return refusal_of(error, self.state, ["model", *FIELDS]) if isinstance(error, Exception) else None

    @cached_property
    def grid(self) -> Grid | None:
        if self.study.data.kind == "grid":
            names, *rows = self.study.data.grid() or [[]]
            return Grid(names, list(enumerate(rows, 2)), True)
        if not self.table:
            return None
        names, is_whole = list(self.table.kinds), self.table.is_whole
        numbered = list(zip(self.table.numbers, self.table.cells))
        return Grid(names[:GRID_COLUMNS], numbered, is_whole and len(names) <= GRID_COLUMNS)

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
        model = self.answers.problem.model if self.answers else None
        own = (model.body.template if model.index else model).names[:_MOST_PARAMETERS] if model else ()  # type: ignore[union-attr]
        named = [field.partition(":")[2] for field in self.state if field.partition(":")[0] in OF_PARAMETER]
        return list(dict.fromkeys([*own, *named, *self.state.get("share", [])]))

    def _chart(self, answers: Answers | GroupAnswers) -> charting.Chart:
        fields = ["level", "at"] if isinstance(answers, Answers) and self.answers else []
        drawing = drawing_of(self.state, _ON_SCREEN)
        asked = attempt(lambda: answers.asking(questions_of(self.state, fields), drawing))
        asked = answers.asking(answers.questions, drawing) if isinstance(asked, Exception) else asked
        if isinstance(asked, GroupAnswers):
            asked.look = asked.look._replace(level=self.level)
        return charting.chart(asked, self.state.get("response"), plot.window_of(str(self.state.get("window", ""))))

    @cached_property
    def level(self) -> float:
        level = attempt(lambda: number(self.state, "level")) if "level" in self.state else None
        return level if isinstance(level, float) and 0 < level < 1 else questions_of({}).level

    @cached_property
    def plot_key(self) -> str:
        """Text that is the same whenever the plot is."""
        fields = (*_ON_SCREEN, "level", "at", "response", "window", "residuals")
        options = attempt(self.study.options) if self.table else None
        key = (self.study.data, options, self.study.by, "test" in self.state, self.has_curves, self.is_drawing_own)
        return repr((key, [self.state.get(field) for field in fields]))

    @cached_property
    def chart(self) -> Shown:
        answers = self.answers or self.study.bare
        if isinstance(answers, Exception):
            return Shown()

        def chart() -> charting.Chart:
            if isinstance(found := remembered(self.study.data, self.plot_key, lambda: self._chart(answers)), Exception):
                raise found
            return found

        return self._shown(chart)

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

    def _own_line(self) -> OwnLine:
        assert isinstance(self.answers, Answers)
        fit, (bottom, top) = self.answers.fit, self.chart.value.window[1]
        flat = {"own:intercept": figure((bottom + top) / 2, 3), "own:slope": "0"}
        intercept, slope = (number(flat | self.state, field) for field in flat)
        best = {"own:intercept": repr(fit.intercept), "own:slope": repr(fit.slope)}
        is_best = (intercept, slope) == (fit.intercept, fit.slope)
        squares = fit.rss if is_best else max(charting.sum_of_squares(self.answers, intercept, slope), fit.rss)
        written = (against(value, squares - fit.rss, spare=1) for value in (squares, fit.rss))
        return OwnLine(intercept, slope, next(written), next(written), fit.rss / squares if squares else 1, best)

    @cached_property
    def own_line(self) -> Shown:
        return self._shown(self._own_line) if self.is_drawing_own and self.chart.value else Shown()

    def verdict(self) -> Shown:
        return self._shown(lambda: verdict_of(self._asked(), self.state))

    def summary(self) -> Shown:
        def html() -> str:
            answers = self._asked() if self.is_one_fit else self._asked("derive")
            return answers.document(*(name for name in ("summary", "slopes") if name in answers.sections)).html()

        return self._shown(html, "level", "derive")

    def answer(self, field: str, *more: str) -> Shown:
        """Return the section that answers a field's question, as HTML."""
        if field not in self.state:
            return Shown()
        return self._shown(lambda: self._asked(field, *more).document(field).html(), field)

    def filled(self) -> Shown:
        return self._shown(lambda: filled_values(self.study.options(), self.study.by, self.level).html())

    def _ranking(self) -> dict[str, Any]:
        options: Options = {k: v for k, v in self.study.options().items() if k not in _NOT_FOR_RIVALS}  # type: ignore[assignment]
        options = {"x": self.study.roles.x[:1], "y": self.study.roles.y} | options
        own = str(self.state.get("model", "")) if self.is_one_fit else ""
        ranking = remembered(self.study.data, ("ranking", options, own), lambda: Ranking(options, None, also=own))
        if isinstance(ranking, Exception):
            raise ranking
        table, *remarks = ranking.describe().sections[0].blocks()
        return {
            "table": table,
            "remarks": remarks,
            "changes": [for_model(name, self.state) for name in ranking.models()],
        }

    def ranking(self) -> Shown:
        return self._shown(self._ranking)

    def code(self) -> Shown:
        return self._shown(lambda: exports.code_of(self.study))
