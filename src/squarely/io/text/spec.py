"""`TableSpec`: which of a file's tables is to be read, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from squarely.errors import Choice, DataError
from squarely.io.text.headers import FirstRows, Header, asked_names, doubtful_header
from squarely.io.text.lines import DELIMITERS, Line
from squarely.io.text.shapes import Role, Shape, shape_of
from squarely.io.text.survey import LEAST_ROWS, Survey, Table, run_from
from squarely.table.cells.kinds import TIME, count_values
from squarely.table.names import folded, unique_names
from squarely.table.reading import Reading

MAX_COLUMNS = 20_000
_MOST_CHOICES = 20
COMMAS_HINT = " If commas are its decimal marks, separate the cells with semicolons."


@dataclass(frozen=True)
class TableSpec:
    delimiter: str
    names: tuple[str, ...]
    shape: Shape
    spans: tuple[tuple[int, int], ...]  # the first and last line of each block of rows
    notes: tuple[str, ...]  # what was inferred about the table's place
    header: Header = field(repr=False)
    sample: Sequence[Line] = field(repr=False)  # the first rows
    aliases: Mapping[str, int] = field(repr=False)
    has_all_asked: bool = field(repr=False)


def _score(table: Table, reading: Reading) -> tuple[int, int]:
    """Count the columns that a table has of those asked for, by name or position, and of those hinted at."""
    header, names = table.header, asked_names(reading, table.shape.width)

    def has(name: str) -> bool:
        if name not in names:
            return int(name) - 1 in table.shape.values
        is_default = not header.line and name in {1: ["y"], 2: ["x", "y"]}.get(len(table.shape.values), [])
        return is_default or bool(header.count([name])) or header.count(name.split()) == 2

    return sum(map(has, reading.asked)), header.count(reading.hints)


def _find_tables(survey: Survey, reading: Reading) -> list[Table]:
    """Look for tables with two columns of values; and if none holds what was asked for, for those with one."""
    best: list[Table] = []
    for tables in (survey.tables(2), survey.tables(1), survey.tables(1, marked=True)):
        found = list(tables)
        if found and (not best or _standing(found, reading) > _standing(best, reading)):
            best = found
        if best and _standing(best, reading) >= (len(reading.asked), True):
            break
    return best


def _standing(tables: Sequence[Table], reading: Reading) -> tuple[int, bool]:
    return max(
        (_score(table, reading)[0], len(table.body) >= LEAST_ROWS or bool(table.header.line)) for table in tables
    )


def _candidates(tables: Sequence[Table], reading: Reading) -> list[Table]:
    """Return the tables that could be the one that is meant."""
    if reading.header:
        tables = [table for table in tables if table.header.line] or tables
    top = max(_score(table, reading)[0] for table in tables)
    tables = [table for table in tables if _score(table, reading)[0] == top]
    shapes = {table.shape for table in tables if len(table.body) >= LEAST_ROWS} or {table.shape for table in tables}
    tables = [table for table in tables if table.shape in shapes or table.header.count(reading.asked) > 1]
    # A lone row of numbers is a setting, if it lies above a header and has none itself.
    first = next((k for k, table in enumerate(tables) if len(table.body) > 1 and table.header.line), 0)
    tables = [table for k, table in enumerate(tables) if k >= first or len(table.body) > 1 or table.header.line]
    hinted = max(_score(table, reading) for table in tables)
    return [table for table in tables if _score(table, reading) == hinted or hinted[1] < 2]


def _describe(table: Table, word: str) -> str:
    captions = [line for line in table.above[-6:] if not line.is_blank and line not in table.header.lines]
    said = [line.brief() for line in (*captions[-1:], *table.header.lines[:1])]
    return "; ".join([f"{word}s {table.body[0].number} to {table.body[-1].last}", *said])


def _alike(tables: Sequence[Table]) -> bool:
    return len({(table.shape.width, *map(folded, table.header.names)) for table in tables}) == 1


def _choose(tables: Sequence[Table], reading: Reading, word: str) -> tuple[list[Table], str]:
    """Return the tables to read, and a note if there are others. Refuse if the file leaves a choice."""
    candidates = _candidates(tables, reading)
    chosen = set(map(id, candidates))
    listed = [table for table in tables if id(table) in chosen or len(table.body) >= LEAST_ROWS]
    places = {id(table): k for k, table in enumerate(listed, 1)}
    if isinstance(reading.table, int) and reading.table <= len(listed):
        candidates = [listed[reading.table - 1]]
    elif _score(candidates[0], reading)[0] < len(reading.asked):  # Its columns will be listed in the refusal.
        candidates = [max(candidates, key=lambda table: len(table.body))]
    elif reading.table == "all" and _alike(candidates):
        return candidates, f"{len(candidates)} tables joined" if len(candidates) > 1 else ""
    elif reading.table or len(candidates) > 1:
        offered = listed if isinstance(reading.table, int) else candidates
        choices = [Choice({"table": places[id(table)]}, _describe(table, word)) for table in offered[:_MOST_CHOICES]]
        choices += [Choice({"table": "all"}, "join them")] if len(offered) > 1 and _alike(offered) else []
        if isinstance(reading.table, int):
            raise DataError(f"There is no table {reading.table}, but only {len(listed)}.", choices)
        unlike = "" if _alike(offered) else " Their columns differ, so they cannot be joined."
        raise DataError(f"There are {len(offered)} tables that could be meant.{unlike}", choices)
    return candidates, f"table {places[id(candidates[0])]} of {len(listed)}" if len(listed) > 1 else ""


def _stated_table(lines: Sequence[Line], survey: Survey, delimiter: str, reading: Reading) -> Table:
    """Make a table of the lines that the user named, or else of all those that follow a first line of names."""
    first, last = reading.lines or (1, lines[-1].number)
    inside = [k for k, line in enumerate(lines) if first <= line.number <= last and not line.is_blank]
    inside = [k for k in inside if lines[k].number > (reading.header or 0)]
    valued = [k for k in inside if count_values(lines[k].kinds)]
    valued = [k for k in valued if not lines[k].is_marked] or valued
    if reading.lines and not valued:
        raise DataError(f"`lines` starts at {first}, but the lines that it names hold no numbers.")
    inside = [k for k in inside if not lines[k].is_marked] or inside
    start = valued[0] if valued else inside[0] + (reading.header is None) if inside else len(lines)
    body = [line for line in lines[start:] if line.number <= last]
    run = [lines[k] for k in valued[: len(run_from(lines, start)) + 100]] if valued else []
    shape = shape_of(run) if run else Shape(len(lines[start - (start > 0)].cells), ())
    header = survey.header(lines[:start], FirstRows(run or lines[start - (start > 0) :][:1], shape, delimiter))
    return Table(shape, header, lines[:start], body)


def _names(table: Table, reading: Reading) -> tuple[list[str], dict[str, int]]:
    """Name every column. Return the names, and the columns that other names stand for."""
    header, shape = table.header, table.shape
    names = [" ".join(name.split()) for name in header.names]
    while len(names) > shape.width and not names[-1]:
        names.pop()
    names += [""] * (shape.width - len(names))
    aliases = {cell: j for row in header.others for j, cell in reversed(list(enumerate(row[: len(names)]))) if cell}
    aliases |= {f"column {j + 1}": j for j, name in enumerate(names) if not name}
    if not header.line and len(shape.values) in (1, 2):
        first = table.rows()[0].kinds
        y, *x = sorted(shape.values, key=lambda j: (first[j : j + 1] == TIME, -j))
        if set(reading.y) <= {str(y + 1), "y"} and set(reading.x) <= {*(str(j + 1) for j in x), "x"}:
            names = ["y" if j == y else "x" if j in x else name for j, name in enumerate(names)]
    return unique_names(names), aliases


def _refuse_misfit(table: Table, reading: Reading, word: str) -> None:
    line, wanted = table.header.misfit, asked_names(reading, table.shape.width)
    if line is None or (reading.asked and not wanted):
        return
    places = [str(j + 1) for j in table.shape.values]
    named = {folded(cell): str(j) for j, cell in enumerate(line.cells[: table.shape.width], 1)}
    guess = [named.get(folded(name), name if name.isdecimal() else "") for name in reading.asked]
    guess = guess if len(guess) == 2 and all(guess) else places[:2]
    raise DataError(
        f"Each row has {table.shape.width} fields, but {len(line.cells)} names stand in {word} {line.number}, so they "
        f"cannot be matched. Give x and y by position.{COMMAS_HINT if ',' in line.text else ''}",
        [Choice(dict(zip("xy", guess)), f"the first row is {table.body[0].brief()}")],
    )


def _refuse_worded_start(table: Table, reading: Reading, word: str) -> None:
    """Refuse first rows such as `Offset 0 826`, with a word above a column of numbers. They may be settings."""
    shape, rows = table.shape, table.body
    worded = list(takewhile(lambda row: shape.role(row) is Role.FAULTY and shape.holds(row), rows))
    is_settled = reading.lines or reading.header is not None or reading.missing or reading.exclude
    if 0 < len(worded) < len(rows) and len(shape.values) > 2 and shape.values[0] == 0 and not is_settled:
        raise DataError(
            f"The row in {word} {rows[0].number} ({rows[0].brief()}) could be data or part of the header.",
            [
                Choice({"lines": f"{rows[len(worded)].number}:{rows[-1].last}"}, "it is not data"),
                Choice({"lines": f"{rows[0].number}:{rows[-1].last}"}, "it is"),
            ],
        )


def _notes(table: Table, lines: Sequence[Line], word: str) -> list[str]:
    line, first, last = table.header.line, table.body[0].number, table.body[-1].last
    notes = ["no header"] if line is None else [f"header on {word} {line.number}"] if line.number > 1 else []
    skipped = [other.number for other in lines if other.number < first and other is not line and not other.is_blank]
    if skipped:
        notes.append(
            f"skipped {len(skipped):,} {word}s above the data" if skipped[1:] else f"skipped {word} {skipped[0]}"
        )
    if footer := [other for other in lines if other.number > last and not other.is_blank]:
        more = f" and those after it, to {word} {footer[-1].last}" if footer[1:] else ""
        notes.append(f"dropped the footer on {word} {footer[0].number} ({footer[0].brief(20)}){more}")
    return notes


def settle(lines: Sequence[Line], delimiter: str, reading: Reading, word: str) -> TableSpec:
    """Find the table that is meant among some lines. `word` is what they are called: lines or rows."""
    if all(line.is_blank for line in lines):
        raise DataError("There is no data: every line is empty.")
    if max(len(line.cells) for line in lines) > MAX_COLUMNS:
        raise DataError(f"The table has more than {MAX_COLUMNS:,} columns, which is the limit.")
    if reading.header and not any(line.number == reading.header and not line.is_blank for line in lines):
        raise DataError(f"`header` is {reading.header}, but that {word} holds no names.")
    survey = Survey(lines, delimiter, reading)
    found = [] if reading.lines else _find_tables(survey, reading)
    tables, which = _choose(found, reading, word) if found else ([_stated_table(lines, survey, delimiter, reading)], "")
    table = tables[0]
    if table.doubtful:
        raise doubtful_header(table.body[0])
    _refuse_misfit(table, reading, word)
    _refuse_worded_start(table, reading, word)
    names, aliases = _names(table, reading)
    notes = [] if delimiter == "," else [f"separated by {DELIMITERS.get(delimiter, repr(delimiter))}"]
    whole = table._replace(body=[*table.body[:1], *tables[-1].body[-1:]])
    notes += [which, *(_notes(whole, lines, word)[: 1 if which or reading.lines else None] if table.body else ())]
    return TableSpec(
        delimiter=delimiter,
        names=tuple(names),
        shape=table.shape,
        spans=tuple((each.body[0].number, each.body[-1].last) for each in tables if each.body),
        notes=tuple(filter(None, notes)),
        header=table.header._replace(lines=[line for each in tables for line in each.header.lines]),
        sample=table.rows(),
        aliases=aliases,
        has_all_asked=_score(table, reading)[0] >= len(reading.asked),
    )
