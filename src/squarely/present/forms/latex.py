"""Blocks as LaTeX, for a document that loads amsmath."""

import re
from collections.abc import Callable, Sequence
from html.entities import name2codepoint
from typing import Any

from squarely.present import blocks
from squarely.present.text import printable

_SYMBOLS = {
    "x̄": r"\bar{x}",
    "ȳ": r"\bar{y}",
    "ŷ": r"\hat{y}",
    "X̄": r"\bar{X}",
    "Ȳ": r"\bar{Y}",
    "Ŷ": r"\hat{Y}",
    "Σ": r"\sum ",
    "χ²": r"\chi^2",
    "²": "^2",
    **{digit: f"^{power}" for power, digit in enumerate("³⁴⁵⁶", 3)},
    "·": r"\cdot ",
    "−": "-",
    "±": r"\pm",
    "≈": r"\approx ",
    "⋮": r"\vdots",
    "≤": r"\le ",
    "≥": r"\ge ",
    "⁻": "^-",
}
# pdfLaTeX stops at a Greek letter in text. These are the ones that have commands.
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
_GREEK += "chi psi omega Gamma Delta Theta Lambda Xi Pi Upsilon Phi Psi Omega"
_SYMBOLS |= {chr(name2codepoint[name]): rf"\{name} " for name in _GREEK.split()}
_NAMES = {"Sxy": "S_{xy}", "Sxx": "S_{xx}", "Syy": "S_{yy}", "sx": "s_x", "sy": "s_y", "sum": r"\mathrm{sum}"}
_NAMES |= {name[0] + name[1:].upper(): text[0] + text[1:].upper() for name, text in _NAMES.items() if name != "sum"}
_SPELT = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}


def mathematics(line: str) -> str:
    symbols = _SYMBOLS | _NAMES
    line = re.sub("|".join(symbols), lambda match: symbols[match[0]], line)
    line = re.sub(r"√\(([^()]*)\)", r"\\sqrt{\1}", line)
    line = re.sub(r"\^\(([^()]*)\)", r"^{\1}", line)
    line = re.sub(r"(?<=\d)e(-?\d+)", r" \\times 10^{\1}", line)
    line = re.sub(r"\b([bx])(\d+)", r"\1_{\2}", line)
    return re.sub(r"(?<![\d.])(\d+)/(\d+)(?![\d.])", r"\\frac{\1}{\2}", line)


def _escaped(words: str) -> str:
    words = re.sub(
        r"[\\~^<>|#$%&_{}]",
        lambda match: rf"\text{_SPELT[match[0]]}{{}}" if match[0] in _SPELT else "\\" + match[0],
        printable(words).replace("\n", " "),
    )
    return re.sub("|".join(_SYMBOLS), lambda match: f"${_SYMBOLS[match[0]]}$", words)


def _numbers(words: str) -> str:
    """Escape some words, and set the numbers among them with true minus signs and powers of ten."""
    number = r"(?:(?<![^ ])|(?<=^\())-?\d+(\.\d+)?(e-?\d+)?(?![^ )])"
    return re.sub(number, lambda match: f"${mathematics(match[0])}$", _escaped(words))


def _code(words: str) -> str:
    return r"\texttt{" + _escaped(words).replace("--", "-{}-") + "}"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _row(table: blocks.Table, cells: Sequence[str], is_header: bool = False) -> str:
    if table.is_sums:
        written = [f"${mathematics(cell)}$" if cell else "" for cell in cells]
    else:
        written = [_escaped(cell) if is_header or j in table.left else _numbers(cell) for j, cell in enumerate(cells)]
    # After \\, an opening [ or * would be read as its argument.
    return re.sub(r"^(?=\s*[\[*])", "{}", " & ".join(written)) + r" \\"


def _table(table: blocks.Table) -> str:
    rows = [_row(table, cells) for cells in table.rows]
    if table.is_sums:
        rows.insert(-1, r"\hline")
    columns = "".join("l" if j in table.left else "r" for j in range(len(table.header)))
    lines = [rf"\begin{{tabular}}{{{columns}}}", _row(table, table.header, True), r"\hline", *rows, r"\end{tabular}"]
    return _paragraphs("\n".join(lines), _escaped(table.footer))


def _verdicts(verdicts: blocks.Verdicts) -> str:
    words = map(_escaped, filter(None, [verdicts.tally, *verdicts.failures(), verdicts.advice]))
    return _paragraphs(*words, *([f"Remedy: {_code(verdicts.remedy)}"] if verdicts.remedy else []))


_WRITERS: dict[type, Callable[[Any], str]] = {
    blocks.Title: lambda block: rf"\section*{{{_escaped(block.words)}}}",
    blocks.Heading: lambda block: rf"\subsection*{{{_escaped(block.words)}}}",
    blocks.Prose: lambda block: _escaped(block.words),
    blocks.Note: lambda block: _escaped(block.words),
    blocks.Lines: lambda block: _paragraphs(*map(_numbers, block.lines)),
    blocks.Verbatim: lambda block: _paragraphs(*map(_code, block.text.splitlines())),
    blocks.Equation: lambda block: _paragraphs(_escaped(block.caption), _code(block.words)),
    blocks.Working: lambda block: (
        "\\begin{gather*}\n" + " \\\\\n".join(map(mathematics, block.lines)) + "\n\\end{gather*}"
    ),
    blocks.Table: _table,
    blocks.Statistics: lambda block: "; ".join(f"{_escaped(name)} {_numbers(value)}" for name, value in block.items),
    blocks.Verdicts: _verdicts,
    blocks.Picture: lambda block: _escaped(block.description),
}


def render(document: Sequence[blocks.Block]) -> str:
    return _paragraphs(*(_WRITERS[type(block)](block) for block in document))
