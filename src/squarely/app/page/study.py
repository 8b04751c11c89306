"""A state's table and its fit. Either may be refused, and the page then shows whatever is left."""

import re
import traceback
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import squarely as sq
from squarely.api.answers.describing import Answers
from squarely.api.answers.of_groups import GroupAnswers
from squarely.api.answers.splitting import answers_to, are_apart
from squarely.api.interactive.previewing import Preview, preview
from squarely.api.options import Options, Questions
from squarely.app.state import READING, State, columns_of, fitting_of, questions_of, values_of
from squarely.app.store import Stored

T = TypeVar("T")

GRID_ROWS, GRID_COLUMNS = 100, 12  # the most that the page shows, and so the most of a table that can be edited there
_KEPT = 8  # tables, fits and charts that a worker remembers
# A field counts, and is shown, only while another gives it a meaning.
_NEEDS: dict[str, Callable[[State], bool]] = {
    "degree": lambda state: "model" not in state,
    "intercept": lambda state: state.get("model", "line") in ("line", "quadratic", "cubic"),
    "replicates": lambda state: "more:y" in state,
    "more:by": lambda state: "by" in state,
    "share": lambda state: "by" in state or ("more:y" in state and "replicates" not in state),
    "corr": lambda state: "xerr" in state,
    "variance_ratio": lambda state: state.get("method") == "deming",
    "lags": lambda state: state.get("cov") == "hac",
    "dilution": lambda state: "unknowns" in state,
}


def is_relevant(field: str, state: State) -> bool:
    return field not in _NEEDS or _NEEDS[field](state)


def attempt(work: Callable[[], T]) -> T | sq.SquarelyError:
    """Return a result, or the reason that there is none. A fault of ours must not cost the user the page."""
    try:
        return work()
    except sq.SquarelyError as error:
        return error
    except MemoryError:
        return sq.FitError("There is not enough memory for this.")
    except Exception as error:
        traceback.print_exc()
        return sq.SquarelyError(f"Squarely failed here, through no fault of yours: {error!r}. The terminal has more.")


@lru_cache(_KEPT)
def _memory(data: Stored, key: str) -> dict[str, Any]:
    """Return the place for what is known of some data under some options."""
    return {}


def remembered(data: Stored, key: object, work: Callable[[], T]) -> T | sq.SquarelyError:
    if not (memory := _memory(data, repr(key))):
        memory["result"] = attempt(work)
    return memory["result"]


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text))


class Roles(NamedTuple):
    x: list[str]
    y: list[str]


class Study:
    def __init__(self, data: Stored, state: State, progress: Callable[[int, int], None] | None = None) -> None:
        self.data, self._progress = data, progress
        self.state = {name: value for name, value in state.items() if is_relevant(name, state)}

    def _preview(self, **columns: list[str]) -> Preview | sq.SquarelyError:
        def read() -> Preview:
            options = {"data": self.data.path.name, **values_of(self.state, READING)}
            options |= {role: names[0] for role, names in columns.items() if names}
            return preview(cast(Options, options), GRID_ROWS, GRID_COLUMNS)

        return remembered(self.data, ([self.state.get(name) for name in READING], columns), read)

    @cached_property
    def table(self) -> Preview | sq.SquarelyError:
        """The chosen columns may pick a file's table; but they are forgotten if the file has none of their names."""
        x, y = (columns_of(self.state, role) for role in "xy")
        table = self._preview(x=x, y=[name for name in y if name not in x])
        return self._preview() if isinstance(table, Exception) and (x or y) else table

    @cached_property
    def roles(self) -> Roles:
        if isinstance(table := self.table, Exception):
            return Roles([], [])
        first = {"x": table.x, "y": table.y}
        more = {role: [name for name in columns_of(self.state, role) if name in table.kinds] for role in first}
        x, y = (list(dict.fromkeys(filter(None, [first[role], *more[role]]))) for role in first)
        return Roles(x, [name for name in y if name not in x])

    def _columns(self) -> dict[str, Any]:
        """Return x and y as options, without those that an equation does without by naming its own columns."""
        model, names = str(self.state.get("model", "")), cast(Preview, self.table).kinds
        is_written = bool(re.search(r"[=~]", model)) and any(_mentions(model, name) for name in names)
        columns = {
            role: chosen
            for role, chosen in self.roles._asdict().items()
            if chosen and (not is_written or any(_mentions(model, name) for name in (role, *chosen)))
        }
        return {role: chosen if len(chosen) > 1 else chosen[0] for role, chosen in columns.items()}

    @property
    def by(self) -> list[str] | None:
        return columns_of(self.state, "by") or None

    def options(self) -> Options:
        options = {"data": self.data.path.name} | self._columns() | fitting_of(self.state)
        return cast(Options, options)

    def _fit(self, options: Options, by: list[str] | None) -> Answers | GroupAnswers:
        # Only a test decides what is fitted, so that a mistake in any other question leaves the fit as it is.
        is_one = not are_apart(options, by, questions_of(self.state, ["test"]))
        keyed = cast(Options, options | {"by": by, "share": options.get("share", ())}) if by and is_one else options

        def fit() -> Answers | GroupAnswers:
            given, quiet = keyed | {"progress": self._progress}, Questions(check=False, sketch=False)
            if is_one and not by and isinstance(options.get("y"), list) and not options.get("replicates"):
                given |= {"share": options.get("share", ())}
            return answers_to(given, None if is_one else by, quiet)

        if isinstance(answers := remembered(self.data, (keyed, by, is_one), fit), Exception):
            raise answers
        return answers

    @cached_property
    def answers(self) -> Answers | GroupAnswers | sq.SquarelyError:
        if isinstance(self.table, Exception):
            return self.table
        return attempt(lambda: self._fit(self.options(), self.by))

    @cached_property
    def bare(self) -> Answers | GroupAnswers | sq.SquarelyError:
        """The simplest fit of the chosen columns, by which the points can be drawn though the model is refused."""

        def fit() -> Answers | GroupAnswers:
            options = values_of(self.state, [*READING, "exclude"]) | {"x": self.roles.x[0], "y": self.roles.y[0]}
            return self._fit(cast(Options, {"data": self.data.path.name} | options), None)

        return attempt(fit) if all(self.roles) else sq.DataError("There are no columns to draw.")
