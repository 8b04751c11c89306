"""The signatures and the help of the public functions follow from the table of options."""

import inspect
import re

import pytest
from support import ROOT, Y, i

import squarely as sq
from squarely.api.options import OPTIONS


@pytest.mark.parametrize(
    "function", [sq.fit, sq.fit_groups, sq.fit_rolling, sq.fill, sq.fit_models, sq.Groups.__init__]
)
def test_every_option_is_a_typed_keyword_with_its_help(function):
    parameters = inspect.signature(function).parameters
    assert OPTIONS.keys() <= parameters.keys() and "options" not in parameters
    assert (parameters["degree"].annotation, parameters["degree"].default) == (int | None, None)
    assert function.__doc__.count("Args:") == 1 and all(f"\n    {name}: " in function.__doc__ for name in OPTIONS)


@pytest.mark.parametrize("value", [2, None])
def test_an_unknown_keyword_is_refused(value):
    with pytest.raises(TypeError, match="unexpected keyword argument 'degre'"):
        sq.fit(i, Y, degre=value)


def test_the_manual_names_every_option():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert OPTIONS.keys() - {"x", "y"} <= set(re.findall(r"`(\w+)`", page))
