"""A short document, written once and shown as text, Markdown, LaTeX or HTML.

Mathematics is plain Unicode in the symbols x and y, and never holds a user's text. Prose may, and is escaped.
"""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from squarely.present import text


class Heading(NamedTuple):
    words: str


class Prose(NamedTuple):
    words: str


class Working(NamedTuple):
    lines: list[str]


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


Block = Heading | Prose | Working | Grid

_LATEX_SYMBOLS = {
    "x̄": r"\bar{x}",
    "ȳ": r"\bar{y}",
    "ŷ": r"\hat{y}",
    "Σ": r"\sum ",
    "²": "^2",
    "·": r"\cdot ",
    "−": "-",
    "≈": r"\approx ",
    "⋮": r"\vdots",
    "Sxy": "S_{xy}",
    "Sxx": "S_{xx}",
    "Syy": "S_{yy}",
    "sx": "s_x",
    "sy": "s_y",
    "sum": r"\mathrm{sum}",
}
_LATEX_TEXT = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _latex_math(line: str) -> str:
    line = re.sub("|".join(_LATEX_SYMBOLS), lambda match: _LATEX_SYMBOLS[match[0]], line)
    line = re.sub(r"√\(([^()]*)\)", r"\\sqrt{\1}", line)
    line = re.sub(r"(?<=\d)e(-?\d+)", r" \\times 10^{\1}", line)
    line = re.sub(r"\b([bx])(\d+)", r"\1_{\2}", line)
    return re.sub(r"(?<![\d.])(\d+)/(\d+)(?![\d.])", r"\\frac{\1}{\2}", line)


def _latex_prose(words: str) -> str:
    words = re.sub(r"[\\~^<>|#$%&_{}]", lambda match: _LATEX_TEXT.get(match[0], "\\" + match[0]), text.printable(words))
    return re.sub("x̄|[ȳŷΣ²·−≈]", lambda match: f"${_LATEX_SYMBOLS[match[0]]}$", words)


def _markdown_prose(words: str) -> str:
    return re.sub(r"([\\`*_\[\]$|~#])", r"\\\1", html.escape(text.printable(words), quote=False))


class Document:
    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks

    def _join(self, forms: dict[type, Callable[[Any], str]], gap: str = "\n\n") -> str:
        return gap.join(forms[type(block)](block) for block in self._blocks)

    def text(self) -> str:
        return self._join(
            {
                Heading: lambda block: f"{block.words}\n{'-' * min(len(block.words), text.WIDTH)}",
                Prose: lambda block: text.paragraph(block.words),
                Working: lambda block: "\n".join(text.paragraph(line, "  ", "      ") for line in block.lines),
                Grid: lambda block: text.table(block.header, block.rows, ()),
            }
        )

    def markdown(self) -> str:
        return self._join(
            {
                Heading: lambda block: f"### {_markdown_prose(block.words)}",
                Prose: lambda block: _markdown_prose(block.words),
                Working: lambda block: "\n\n".join(f"$${_latex_math(line)}$$" for line in block.lines),
                Grid: lambda block: "\n".join(
                    f"| {' | '.join(row)} |" for row in (block.header, ["--:"] * len(block.header), *block.rows)
                ),
            }
        )

    def latex(self) -> str:
        """Return a fragment for a document that loads amsmath."""

        def grid(block: Grid) -> str:
            header, *rows = (
                " & ".join(f"${_latex_math(cell)}$" if cell else "" for cell in row) + r" \\"
                for row in (block.header, *block.rows)
            )
            return "\n".join(
                [
                    rf"\begin{{tabular}}{{{'r' * len(block.header)}}}",
                    header,
                    r"\hline",
                    *rows[:-1],
                    r"\hline",
                    rows[-1],
                    r"\end{tabular}",
                ]
            )

        return self._join(
            {
                Heading: lambda block: rf"\subsection*{{{_latex_prose(block.words)}}}",
                Prose: lambda block: _latex_prose(block.words),
                Working: lambda block: (
                    "\\begin{gather*}\n" + " \\\\\n".join(map(_latex_math, block.lines)) + "\n\\end{gather*}"
                ),
                Grid: grid,
            }
        )

    def html(self) -> str:
        def tagged(tag: str, words: str) -> str:
            return f"<{tag}>{html.escape(text.printable(words))}</{tag}>"

        def grid(block: Grid) -> str:
            rows = [
                "".join(tagged("td" if k else "th", cell) for cell in row)
                for k, row in enumerate((block.header, *block.rows))
            ]
            return (
                '<div class="scroll"><table class="sums">'
                + "".join(f"<tr>{row}</tr>" for row in rows)
                + "</table></div>"
            )

        return self._join(
            {
                Heading: lambda block: tagged("h3", block.words),
                Prose: lambda block: tagged("p", block.words),
                Working: lambda block: (
                    '<div class="working">' + "".join(tagged("div", line) for line in block.lines) + "</div>"
                ),
                Grid: grid,
            },
            "\n",
        )

    __str__ = __repr__ = text
    _repr_html_ = html
