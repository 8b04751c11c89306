"""The command and the Python that are offered must run, and give the fit that they were written for."""

import shlex

import pytest
from support import CLEAN_CSV, EXAMPLES

import squarely as sq
from squarely.api.answers.splitting import answers_to
from squarely.api.interactive import reproducing
from squarely.api.options import Questions

CASES = {
    "typed": (CLEAN_CSV, {"exclude": [3]}, {"at": ["-3"], "steps": True, "answer": "y = 2x", "test": ["slope = 1"]}),
    "calibration": (
        EXAMPLES / "standards.csv",
        {"weights": "1/x^2", "where": "sample != 'S1'"},
        {"inverse": ["0.41 0.42"], "calibration": True, "level": 0.9, "derive": ["r = intercept/slope"]},
    ),
    "bounded": (EXAMPLES / "cars.csv", {"model": "y = a*x^b", "bounds": {"b": (None, 1.0)}, "start": {"a": 2.0}}, {}),
    "shared": (EXAMPLES / "sensors.csv", {"by": ["sensor"], "share": ["slope"]}, {}),
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(answers, data, cli):
    """Return the fits that the command and the Python make."""
    _, *arguments = shlex.split(reproducing.command(answers, data))
    ran = cli(*arguments, "--save", "again.json")
    assert ran.status == 0, ran.err
    exec(reproducing.python(answers, data), names := {})
    return sq.load("again.json"), names["fit"]


@pytest.mark.parametrize(("data", "options", "asked"), CASES.values(), ids=CASES)
def test_both_give_the_same_fit(cli, data, options, asked):
    answers = answers_to({"data": str(data), **options}, None, Questions(**asked))
    assert [fit.params for fit in run(answers, str(data), cli)] == [sq.fit(data=data, **options).params] * 2


def test_both_give_the_same_groups(cli):
    data = str(EXAMPLES / "sensors.csv")
    table = sq.Groups(data=data, by="sensor").table()
    for groups in run(answers_to({"data": data}, ["sensor"], Questions()), data, cli):
        assert list(groups.table()["slope"]) == list(table["slope"])


def test_awkward_names_are_quoted(cli, write):
    x, y = "it's $(x)", 'a \\ "y"'
    data = write(f"{x}\t{y}\n1\t3\n2\t4\n4\t8\n", "my data's.tsv")
    for fit in run(answers_to({"data": data, "x": x, "y": y}, None, Questions()), data, cli):
        assert fit.slope == sq.fit([1, 2, 4], [3, 4, 8]).slope


def test_only_short_printable_data_are_written_into_the_code():
    assert reproducing.can_inline(CLEAN_CSV)
    assert not any(map(reproducing.can_inline, ["data.csv", CLEAN_CSV * 100, CLEAN_CSV + "\x1b[2J"]))
