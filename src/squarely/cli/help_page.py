"""The page that `--help` prints: flags under a heading for each job, in one column.

Typer's own page orders its headings by the first flag of each, parts short flags from long ones, and shows Python's
types. This one uses only the formatter that Typer hands over.
"""

import inspect
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, cast

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from squarely.api.options import JOBS
from squarely.cli.console import for_stream

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter

Sections = dict[str, list[tuple[str, str]]]  # by heading, what is typed and what it means


def spelling(flag: TyperArgument | TyperOption) -> str:
    """How a flag or an argument is typed, as in `-o, --output FILE`."""
    names = "" if isinstance(flag, TyperArgument) else ", ".join(sorted(flag.opts, key=len))
    return f"{names} {flag.metavar or ''}".strip()


def _sections(command: TyperCommand | TyperGroup, ctx: "Context") -> Sections:
    sections: Sections = defaultdict(list, {heading: [] for heading in ("Commands", "Arguments", *JOBS)})
    if isinstance(command, TyperGroup):
        sections["Commands"] = [(name, (each.help or "").split("\n\n")[0]) for name, each in command.commands.items()]
    for flag in cast(list[TyperArgument | TyperOption], command.get_params(ctx)):
        if isinstance(flag, TyperArgument):
            sections["Arguments"].append((spelling(flag), flag.help or ""))
        else:  # In older Typers, --help is Click's own option, which has no panel.
            meaning = f"{flag.help} Required." if flag.required else flag.help or ""
            sections[getattr(flag, "rich_help_panel", None) or "Options"].append((spelling(flag), meaning))
    return {heading: rows for heading, rows in sections.items() if rows}


def _write(command: TyperCommand | TyperGroup, ctx: "Context", formatter: "HelpFormatter") -> None:
    command.format_usage(ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text(inspect.cleandoc(command.help or ""))
    sections = _sections(command, ctx)
    width = max(len(typed) for rows in sections.values() for typed, _ in rows)
    for heading, rows in sections.items():
        with formatter.section(typer.style(heading, bold=True)):
            formatter.write_dl([(typed.ljust(width), for_stream(meaning, sys.stdout)) for typed, meaning in rows])
    if command.epilog:
        with formatter.section(typer.style("Examples", bold=True)):
            for example in command.epilog.splitlines():
                formatter.write(f"  {example}\n")  # not wrapped, so that it can be copied


class HelpfulCommand(TyperCommand):
    def format_help(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write(self, ctx, formatter)

    def collect_usage_pieces(self, ctx: "Context") -> list[str]:
        return [*(spelling(each) for each in self.params if isinstance(each, TyperArgument)), "[OPTIONS]"]


class HelpfulGroup(TyperGroup):
    def format_help(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        _write(self, ctx, formatter)
