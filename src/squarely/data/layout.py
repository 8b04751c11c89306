"""Where the table lies among a file's or a sheet's cells: its header, first row, width and footer."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from squarely.data.cells import is_missing
from squarely.data.text_columns import is_value
from squarely.errors import DataError

MAX_COLUMNS = 20_000

Record = tuple[int, list[str]]  # a line's number and its stripped cells

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°‰$€£²³^].*|(?:[\d.]+ ?)?(?:[pnuµμmcdhkMG]?(?:m|s|g|[lL]|V|A|W|Wh|J|N|Pa|Hz|K|M|mol|bar|"
    r"Ω|[oO]hm|eV|B|T)|"
    r"C|F|h|d|(?i:min|secs?|hrs?|yrs?|(?:second|minute|hour|day|week|month|year|count|unit|degree|volt|lb|"
    r"mile)s?|deg ?[cf]?|"
    r"rad|pp[mbt]|m?a\.?u\.?|abs|od|cps|rpm|psi|atm|in|ft|mi|mp[gh]|gal|oz|db|usd|eur|gbp|utc|hh:mm.*|yyyy.*|-+|"
    r":?[-=]{2,}:?))"
)
# A number that something has spoilt, which is no name or title: <0.5, n.d., or two numbers with the wrong mark between.
SPOILT = re.compile(r"(?i)[<>≤≥~]=? ?(?:[\d.,]+|L+O[DQ]).*|n\.?d\.?|n/d|b[dl][lq]|err(?:or)?|[-+\d.]+[ ;\t,]+[-+\d.]+")
_LABEL_HEADING = re.compile(
    r"(?i)(?:sample|site|subject|group|country|region|label|well|probe)?[ _]?(?:name|id)?(?<=.)"
)
RULE = re.compile(r"[|+: ]*[-=]{3}[-=|+: ]*")  # a line drawn across a table


class Layout(NamedTuple):
    names: list[str]
    second: list[str]  # a row beside the header that holds units, or other names
    start: int  # the line of the first row of data
    numeric: list[int]
    notes: list[str]
    header_line: int | None


def filled_width(cells: Sequence[str]) -> int:
    return next((len(cells) - k for k, cell in enumerate(reversed(cells)) if cell), 0)


def is_comment(cells: Sequence[str], numeric: Sequence[int]) -> bool:
    """Tell `# a remark` from a row that opens with `#N/A`, `#DIV/0!` or a label such as `#12`."""
    first = cells[0] if cells else ""
    if not first.startswith(("#", "//", "% ")) or re.fullmatch(r"#N/?A|#[A-Z/0_]+[!?]|#{4,}", first, re.I):
        return False
    if re.match(r"(?:#+|//) +(?!of )[^\W\d]", first):  # a remark, or a labelled row that has been commented out
        return True
    return 0 in numeric or not any(is_value(cells[j]) for j in numeric if j < len(cells))


def _values(cells: Sequence[str], numeric: Sequence[int]) -> int:
    return sum(is_value(cells[j]) for j in numeric if j < len(cells))


def _texts(cells: Sequence[str], numeric: Sequence[int]) -> int:
    return sum(not is_value(cells[j]) and not is_missing(cells[j]) for j in numeric if j < len(cells))


def _numeric_columns(records: Sequence[Record]) -> list[int]:
    """Find the columns that hold values, judging from the later rows, which lie past any preamble."""
    rows = [cells for _, cells in records if any(map(is_value, cells[:50]))]
    rows = [cells for cells in rows if not is_comment(cells, [0])] or rows  # unless every label is such as #12
    rows = rows[len(rows) // 3 :] if len(rows) > 5 else rows
    rows = rows[:: len(rows) // max(5, 2000 // max(map(len, rows), default=1)) + 1]
    votes: Counter[int] = Counter()
    for cells in rows:
        for j, cell in enumerate(cells):
            votes[j] += 2 if is_value(cell) else 0 if is_missing(cell) else -1
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    return sorted(j for j, vote in votes.items() if vote > 0 and j < usual)


def _is_spoilt(cells: Sequence[str], numeric: Sequence[int], *, headed: bool) -> bool:
    """Say whether a row is data with a fault in it, to be reported, and not a header or a title to be passed over."""
    own = [cells[j] for j in numeric if j < len(cells) and not is_missing(cells[j])]
    mistyped = all(re.match(r"[-+]?\d", cell) for cell in own) and len(own) > 1 and (headed or _values(cells, numeric))
    return bool(mistyped) or any(map(SPOILT.fullmatch, own))


def _first_data(records: Sequence[Record], numeric: list[int]) -> int:
    """Find the first row of data. Rows above it that are partly values are data too, if a header lies above them."""
    needed = min(2, len(numeric))
    sound = (
        _values(c, numeric) >= needed and not _texts(c, numeric) and not is_comment(c, numeric) for _, c in records
    )
    first = next((k for k, found in enumerate(sound) if found), len(records))
    for k in range(first - 1, -1, -1):
        cells = records[k][1]
        if is_comment(cells, numeric):
            continue
        words = [cell for cell in cells if cell]
        if k == first - 1 and _is_spoilt(cells, numeric, headed=k > 0 and _texts(records[k - 1][1], numeric) >= needed):
            first = k
        elif not _values(cells, numeric) and _texts(cells, numeric):
            repeated = k and len(words) > 1 and len(set(words)) == 1 and not _UNIT.fullmatch(words[0])
            if not repeated:
                return k + 1 if len(words) >= needed else first
        elif not _texts(cells, numeric) and len(cells) > numeric[-1] and k == first - 1:
            first = k  # a row with gaps
        elif (k + 1 < len(records) and records[k][0] + 1 < records[k + 1][0]) or (
            words[0].endswith((":", "=")) and k < first - 1
        ):
            break
    return first


def _is_units(cells: Sequence[str]) -> bool:
    words = [cell for cell in cells if cell]
    return 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words) + (len(words) == len(cells) > 2)


def _header(above: list[Record], start: int, numeric: list[int], width: int) -> tuple[Record | None, Record | None]:
    """Choose the header among the rows above the data. Also return the row beside it that may hold names too."""
    plain = [record for record in above if not is_comment(record[1], numeric) or record[1][0] == "#"]
    plain = [record for record in plain if record[1][0] != "#" or filled_width(record[1]) == width]
    wide = [sum(map(bool, cells)) >= min(2, width) for _, cells in plain]
    if len(plain) > 1 and wide[-2] and filled_width(plain[-2][1]) > numeric[-1]:
        upper, lower = plain[-2:]
        clear = (
            lower[0] - upper[0] <= start - lower[0] and not upper[1][0].endswith(":") and not _values(upper[1], numeric)
        )
        if not wide[-1] or (clear and _is_units(lower[1])):
            return upper, lower
        return lower, upper if clear else None
    if plain and wide[-1]:
        return plain[-1], None
    if above and is_comment(above[-1][1], numeric):  # as numpy.savetxt writes it
        line, (mark, *rest) = above[-1]
        cells = [cell for cell in (mark.lstrip("#/% "),) if cell] + rest
        if filled_width(cells) == width and not _values(cells, numeric):
            return (line, cells), None
    return None, None


def _refuse_numeric_header(records: Sequence[Record], numeric: list[int]) -> None:
    """A first row such as `country,2023,2024` reads as data. Refuse where it could as well be the header."""
    (line, first), rest = records[0], [cells for _, cells in records[1:20] if len(cells) > numeric[-1]]
    if len(first) <= numeric[-1] or len(rest) < 2:
        return
    heads = [int(first[j]) for j in numeric] if all(first[j].isdecimal() for j in numeric) else []
    labelled = len(numeric) < filled_width(first) or heads == list(range(len(heads)))
    years = all(1900 <= head <= 2100 for head in heads)
    unlike = all(not cells[j].isdecimal() or len(cells[j]) != len(first[j]) for cells in rest for j in numeric)
    named = _LABEL_HEADING.fullmatch(first[0]) and all(cells[0] != first[0] for cells in rest)
    if named or (len(heads) > 1 and heads == sorted(set(heads)) and unlike and (labelled or years)):
        raise DataError(
            f"Line {line} ({', '.join(first[:4])}) could be the column names or the first row of data. "
            f"Pass --header {line} if it names the columns, or --header 0 if it is data (header= in Python)."
        )


def find_layout(records: Sequence[Record], header: int | None, word: str = "line") -> Layout:
    """Find the table in the first rows of a file or sheet. `header` is the line of the names, 0 for none."""
    opening = next((line for line, cells in records if any(map(is_value, cells[:50]))), 0)
    records = [
        (k, cells) for k, cells in records if any(cells) and not (k < opening and RULE.fullmatch("|".join(cells)))
    ]
    if not records:
        raise DataError("There is no data: every line is empty.")
    if max(len(cells) for _, cells in records) > MAX_COLUMNS:
        raise DataError(f"The table has more than {MAX_COLUMNS:,} columns, which is the limit.")
    if header is None and len(top := records[0][1]) > 2 and top == ["", *map(str, range(len(top) - 1))]:
        header = records[0][0]  # as pandas writes a frame made from an array
    below = [record for record in records if record[0] > (header or 0)]
    numeric = _numeric_columns(below)
    names: Record | None
    other, first = None, 0
    if header:
        names = next((record for record in records if record[0] == header), None)
        if names is None:
            raise DataError(f"`header` is {header}, but that {word} holds no names, or lies past the first 1,000.")
        body = below
        for _ in range(2):  # rows of units
            if (
                body
                and numeric
                and not _values(body[0][1], numeric)
                and not _is_spoilt(body[0][1], numeric, headed=True)
            ):
                body = body[1:]
    elif not numeric:
        names, body = (None, records) if header == 0 else (records[0], records[1:])
    else:
        first = _first_data(records, numeric)
        first = 1 if first == len(records) else first
        body = records[first:]
        usual = Counter(filled_width(cells) for _, cells in body).most_common(1)[0][0] if body else 0
        names, other = _header(records[:first], body[0][0] if body else 0, numeric, max(usual, numeric[-1] + 1))
        if header == 0:
            names, other, body = None, None, records[first - 1 :] if names else body
        elif names is None and body:
            _refuse_numeric_header(body, numeric)
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0] if body else 0
    cells = [] if names is None else names[1][: filled_width(names[1])]
    if names is None or len(names[1]) >= width or not any(filled_width(row) > len(cells) for _, row in body):
        cells += [""] * (width - len(cells))
    start = body[0][0] if body else records[-1][0] + 1
    skipped = [line for line, _ in records if line < start and not (names and line == names[0])]
    notes = ["no header"] if names is None else [f"header on {word} {names[0]}"] if names[0] > 1 else []
    if skipped:
        notes.append(
            f"skipped {word} {skipped[0]}" if len(skipped) == 1 else f"skipped {len(skipped)} {word}s above the data"
        )
    return Layout(cells, other[1][: len(cells)] if other else [], start, numeric, notes, names[0] if names else None)
