"""Options as flags."""

import shlex

import pytest

import squarely as sq
from squarely.present.command import remedy_flags


def test_a_remedy_that_names_groups_gives_one_fit_on_the_command_line(cli, write):
    path = write("x,y,g\n" + "".join(f"{k},{k + 9 * (k % 2) + k % 3},{'ab'[k % 2]}\n" for k in range(12)))
    found = cli("fit", path, *shlex.split(remedy_flags({"by": "g"})), "--json").json
    assert found["stderr"] == pytest.approx(sq.fit("x", "y", by="g", data=path).stderr)
