"""How a text file separates its cells, and splitting lines on that."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from squarely.data.cells import is_missing
from squarely.data.layout import Record, filled_width, is_comment
from squarely.data.text_columns import is_value
from squarely.errors import DataError

MAX_LINE = 2**20  # bytes

SPACES, WIDE_SPACES = " ", "  "
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", ",": "commas", SPACES: "spaces", WIDE_SPACES: "spaces"}
# Between spaces, a unit in brackets stays with its name, and a time with its date.
TOKENS = {
    SPACES: re.compile(
        r'"[^"]*"|\S*\d[-/.]\d+ \d\d?:\d\d\S*(?: [AaPp][Mm]\b)?|[^\s\d]\S* [(\[][^)\]]*[)\]]|[^ \t\r\n]+'
    ),
    WIDE_SPACES: re.compile(r"[^ \t\r\n]+(?: [^ \t\r\n]+)*"),
}


def split_lines(text: str, delimiter: str, first: int = 1, *, strict: bool = False) -> Iterator[Record]:
    """Yield each record's first line number and its stripped cells. `strict` refuses a quote that never closes."""
    lines = io.StringIO(text, newline="")
    if delimiter in TOKENS:
        for number, line in enumerate(lines, first):
            yield number, [cell.strip('"') for cell in TOKENS[delimiter].findall(line)]
        return
    # A remark may hold a stray quote, and the closing line shows whether a quote is still open.
    guarded = (line.replace('"', "'") if line.startswith("# ") else line for line in [*lines, "\0"])
    reader, done = csv.reader(guarded, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\0"):
                if cells != ["\0"]:
                    raise csv.Error
                return
            yield first + done, [cell.strip() for cell in cells]
            done = reader.line_num
    except csv.Error:
        if strict:
            raise DataError(
                f"The quote in line {first + done} is never closed, or its cell is over {csv.field_size_limit():,} "
                "characters long. Is the file cut short?"
            ) from None


def single_spaced(chunk: bytes) -> bytes:
    """Leave one space between cells, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + chunk.replace(b"\t", b" ") + b"\n", np.uint8)
    codes = codes[:-1][(codes[:-1] != 32) | (codes[1:] > 32)]
    return codes[1:][(codes[1:] != 32) | (codes[:-1] != 10)].tobytes()


def _score(records: list[Record]) -> float:
    """Rate a way of splitting by how much of the sample it turns into values, in rows of one width."""
    rows = [cells for _, cells in records if any(cells) and not is_comment(cells, [0])]
    body = [cells for cells in rows if any(map(is_value, cells[:50]))] or rows
    widths = Counter(len(cells) for cells in body if filled_width(cells) > 1)
    if not widths:
        return 0.0
    width = widths.most_common(1)[0][0]
    usual = [cells for cells in body if len(cells) == width]
    cells = [cell for row in usual[-20:] for cell in row[:100] if not is_missing(cell)]
    share = sum(map(is_value, cells)) / max(len(cells), 1)
    headed = any(len(row) == width and not any(map(is_value, row[:50])) for row in rows)
    return (share + 0.05) * (len(usual) / len(rows)) ** 0.5 + 0.3 * headed


def find_delimiter(head: str) -> str:
    if stated := re.match(r'(?i)"?sep=(.)"?[,;\t]*[\r\n]', head):
        return stated[1]
    lines = head.splitlines(keepends=True)
    sample = "".join(lines[: max(20, 40_000 * len(lines) // (len(head) + 1))][:200])
    candidates = [mark for mark in DELIMITERS if mark in sample or (mark == SPACES and "\t" in sample)]
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    scores = {mark: _score(list(split_lines(sample, mark))) for mark in candidates}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","
