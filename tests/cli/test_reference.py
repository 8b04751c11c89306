"""The tables of flags in the manual are those of the commands, and `--help` stays light."""

import re
import subprocess
import sys

from support import ROOT
from typer.main import get_command

from squarely.cli.main import app


def tables_of_flags():
    commands_with = {}
    for name, command in get_command(app).commands.items():
        for flag in command.params:
            if flag.opts[0].startswith("-"):
                usage = f"{flag.opts[0]} {flag.metavar}".strip()
                commands_with.setdefault((flag.rich_help_panel, usage, flag.help), []).append(name)
    tables = {}
    for (group, usage, meaning), commands in commands_with.items():
        tables.setdefault(group, []).append(f"| `{usage}` | {', '.join(commands)} | {meaning} |\n")
    return {group: "".join(rows) for group, rows in tables.items()}


def test_the_manual_has_exactly_the_flags_of_the_commands():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    found = dict(re.findall(r"## (.*)\n\n\| Flag \| Commands \| Meaning \|\n.*\n((?:\|.*\n)+)", page))
    expected = tables_of_flags()
    assert found == expected, "The tables should be:\n" + "\n".join(f"{g}\n{rows}" for g, rows in expected.items())


def test_help_does_not_import_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "squarely", "fit", "--help"], capture_output=True)
    assert done.returncode == 0 and b"typer" in done.stderr and b"numpy" not in done.stderr
