"""The tables of flags in the manual are those of the commands, and `--help` stays light."""

import re
import subprocess
import sys

import pytest
from support import ROOT
from typer.main import get_command

from squarely.api.options import JOBS
from squarely.cli.help_page import spelling
from squarely.cli.main import app


def tables_of_flags():
    commands_with = {}
    for name, command in get_command(app).commands.items():
        for flag in command.params:
            if flag.opts[0].startswith("-"):
                commands_with.setdefault((flag.rich_help_panel, spelling(flag), flag.help), []).append(name)
    tables = {}
    for (group, usage, meaning), commands in commands_with.items():
        tables.setdefault(group, []).append(f"| `{usage}` | {', '.join(commands)} | {meaning} |\n")
    return {group: "".join(rows) for group, rows in tables.items()}


def test_the_manual_has_exactly_the_flags_of_the_commands():
    page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    found = dict(re.findall(r"## (.*)\n\n\| Flag \| Commands \| Meaning \|\n.*\n((?:\|.*\n)+)", page))
    expected = tables_of_flags()
    assert found == expected, "The tables should be:\n" + "\n".join(f"{g}\n{rows}" for g, rows in expected.items())
    assert tuple(found)[: len(JOBS)] == JOBS


@pytest.mark.parametrize("name", get_command(app).commands)
def test_help_lists_every_flag_under_its_job_and_shows_no_types(name, cli):
    page = cli(name, "--help").out
    sections = dict(re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", page))
    assert [heading for heading in sections if heading in JOBS] == [job for job in JOBS if job in sections]
    for flag in get_command(app).commands[name].params:
        heading = flag.rich_help_panel or ("Options" if flag.opts[0].startswith("-") else "Arguments")
        assert f"\n  {spelling(flag)}  " in "\n" + sections[heading]
    assert not re.search(r"<\w.*>", page)


def test_no_command_prints_the_commands(cli):
    run = cli()
    assert all(f"\n  {name}  " in run.out + run.err for name in get_command(app).commands)
    assert "<bool>" not in run.out + run.err


def test_help_does_not_import_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "squarely", "fit", "--help"], capture_output=True)
    assert done.returncode == 0 and b"typer" in done.stderr and b"numpy" not in done.stderr
