"""The totals and remarks under a table, and the subtotals within one."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from squarely.data.cells import is_missing
from squarely.data.layout import RULE, SPOILT, Record
from squarely.data.text_columns import is_value
from squarely.errors import DataError

TAIL = 1000  # how many of a table's last rows to look at

_SUMMARY = re.compile(
    r"(?i)(?:grand |sub-?|column |overall )?"
    r"(?:(?:totals?|totaal|total[et]|sum|summe|somme|gesamt)(?: \w+)?|gesamtergebnis|razem|итого|всего"
    r"|合計|合计|总计|(?:means?|averages?|avg\.?)(?: values?)?|mittelwert|durchschnitt|moyenne|promedio|gemiddelde"
    r"|平均|median|std?\.? ?dev\.?|standard deviation|minimum|maximum|Σ)(?: ?\(.*\))?:?"
)
# A row with one of these labels is a summary only if its numbers bear that out.
_SUBTOTAL = re.compile(
    rf"(?i)(?:.* )?(?:{_SUMMARY.pattern[4:]}|zwischensumme|ergebnis|sous-total)(?: .*)?|all|overall|m[eé]dia|s[uo]mm?a"
)
# These could as well name a state or a sample, so they count only beside one of those.
_STATISTIC = re.compile(
    r"(?i)%? ?(?:std|sd|sem?|cv|rsd|var(?:iance)?|n|count|min|max|range|slope|intercept|r[2²]?) ?\(?%?\)?:?"
)
_ROW_COUNT = re.compile(r"\(?\d+ rows?(?: affected| selected| returned| in set.*)?[.)]?")  # from a database's client


def _is_remark(cells: Sequence[str], numeric: Sequence[int]) -> bool:
    words = [cell for cell in cells if cell]
    short = len(words) < 2 or len(cells) <= max(numeric, default=0)
    worded = short and not any(map(is_value, words)) and any(re.search(r"[^-+\d\s.,;]|^-{3}", word) for word in words)
    if len(text := " ".join(words)) < 2000 and (RULE.fullmatch(text) or _ROW_COUNT.fullmatch(text)):
        return True
    return not words or (worded and not is_missing(words[0]) and not SPOILT.fullmatch(words[0]))


def _adds_up(records: Sequence[Record], numeric: Sequence[int]) -> bool:
    """Say whether the last row is the sums of the others, by more than the chance that small tables have of that."""
    *above, last = [cells for _, cells in records if any(cells)] or [[]]
    try:
        columns = [[float(cells[j].replace(",", ".") or 0) for cells in (*above, last)] for j in numeric]
    except (ValueError, IndexError):
        return False
    if len(columns) < 2 or not all(c[-1] and math.isclose(sum(c[:-1]), c[-1], rel_tol=1e-9) for c in columns):
        return False
    unlabelled = any(not cell and all(cells[j:] and cells[j] for cells in above) for j, cell in enumerate(last))
    proportional = all(math.isclose(a * columns[1][-1], b * columns[0][-1]) for a, b in zip(*columns[:2]))
    return len(above) >= 2 if unlabelled else len(above) >= 5 and not proportional


def _summarises(cell: str, others: Sequence[str]) -> bool:
    """Say whether a cell is, to the digits that it shows, the sum or the mean of the others."""
    try:
        shown, *values = (Decimal(text.replace(",", ".")) for text in (cell, *filter(is_value, others)))
        slack = Decimal(1).scaleb(int(shown.as_tuple().exponent)) / 2 + abs(shown) / 10**12
        return len(values) > 1 and any(abs(sum(values) / Decimal(count) - shown) <= slack for count in (1, len(values)))
    except (ArithmeticError, ValueError):
        return False


def _is_borne_out(cells: Sequence[str], block: Sequence[Record], numeric: Sequence[int]) -> bool:
    filled = [j for j in numeric if j < len(cells) and is_value(cells[j])]
    rows = [row for _, row in block if not any(map(_STATISTIC.fullmatch, row[:3]))]
    found = sum(_summarises(cells[j], [row[j] for row in rows if j < len(row)]) for j in filled)
    return 2 * found >= len(filled) > 0 and found >= min(2, len(filled))


def find_subtotal(records: Sequence[Record], numeric: Sequence[int]) -> tuple[int, int, str] | None:
    """Return the line, column and label of the first row that summarises those above it, or heads the whole table.

    Most rows with such labels must do so, since Average may be just a grade.
    """
    texts = [j for j in range(min(len(records[0][1]), 20)) if j not in numeric] if records else []
    labelled = {
        k: (line, j, cells[j])
        for k, (line, cells) in enumerate(records)
        for j in texts
        if j < len(cells) and len(cells[j]) < 80 and _SUBTOTAL.fullmatch(cells[j])
    }
    blocks = {k: records[start + 1 : k] for start, k in pairwise([-1, *labelled]) if k - start > 2}
    blocks = {0: records[1:]} if list(labelled) == [0] else blocks
    found = [k for k, block in blocks.items() if _is_borne_out(records[k][1], block, numeric)]
    return labelled[found[0]] if 2 * len(found) > len(blocks) else None


def footer_length(records: Sequence[Record], numeric: Sequence[int]) -> int:
    """Count the last rows that are totals or remarks. A label that the data use more than once is not a total's."""
    end = len(records)
    while end and _is_remark(records[end - 1][1], numeric):
        end -= 1
    counts = Counter(cell for _, cells in records[:end] for cell in cells)

    def label(k: int, *patterns: re.Pattern[str]) -> str | None:
        return next((c for c in records[k][1] if counts[c] == 1 and any(p.fullmatch(c) for p in patterns)), None)

    start = end
    while start and (label(start - 1, _SUMMARY, _STATISTIC) or _is_remark(records[start - 1][1], numeric)):
        start -= 1
    if any(label(k, _SUMMARY) for k in range(start, end)):
        end = start
    elif _adds_up(records[:end], numeric) or (
        end and label(end - 1, _SUBTOTAL) and _is_borne_out(records[end - 1][1], records[: end - 1], numeric)
    ):
        end -= 1
    elif stray := next(filter(None, (label(k, _SUMMARY) for k in range(max(end - 6, 2), end))), None):
        raise DataError(
            f"The row labelled {stray!r} looks like a summary, but other rows follow it. "
            "Remove it and any other summaries, or rename it."
        )
    return len(records) - end if end else 0


def describe_footer(records: Sequence[Record], word: str = "line") -> str | None:
    kept = [f"{line} ({next(cell for cell in cells if cell)[:20]})" for line, cells in records if any(cells)]
    return f"dropped the footer on {word} {', '.join(kept[:8])}{' and more' * (len(kept) > 8)}" if kept else None
