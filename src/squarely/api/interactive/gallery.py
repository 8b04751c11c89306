"""The models that have names, by family, each with a typical shape."""

from functools import cache
from typing import NamedTuple

import numpy as np

from squarely.models.equation import named_model
from squarely.models.expressions.evaluation import Program
from squarely.models.model import Model, plain_model
from squarely.models.named import CURVES, POLYNOMIALS

_WIDTH, _HEIGHT = 60, 30
_X = np.linspace(0.01, 1, _WIDTH)
_INHIBITED = (1, 0.1, 1)
# Parameters, in the order of each model's own, that give its usual look between x = 0 and 1.
_FAMILIES: dict[str, dict[str, tuple[float, ...]]] = {
    "Lines and polynomials": {
        "line": (0, 1),
        "quadratic": (0, -0.7, 1),
        "cubic": (0, 0.56, -1.5, 1),
        "broken-line": (0, 2, -1.8, 0.4),
    },
    "Growth and decay": {
        "exponential": (1, 3),
        "exponential-offset": (1, 3, 8),
        "decay": (1, 4),
        "decay-offset": (1, 5, 0.5),
        "double-exponential": (1, 25, 0.7, 1.5),
        "power": (1, 2),
        "logarithmic": (5, 1),
        "logistic": (1, 12, 0.5),
        "gompertz": (1, 8, 0.3),
    },
    "Doses and binding": {
        "dose-response": (0, 1, 0.45, 6),
        "log-dose-response": (0, 1, 0.5, 5),
        "4pl": (0, 1, 0.45, 6),
        "5pl": (0, 1, 0.6, 12, 0.3),
        "weibull-1": (0, 1, 0.55, 4),
        "weibull-2": (0, 1, 0.55, 4),
        "one-site": (1, 0.1),
        "oral-dose": (1, 12, 3),
    },
    "Enzymes": {
        "michaelis-menten": (1, 0.15),
        "competitive-inhibition": _INHIBITED,
        "noncompetitive-inhibition": _INHIBITED,
        "uncompetitive-inhibition": _INHIBITED,
        "mixed-inhibition": (*_INHIBITED, 1),
    },
    "Peaks and waves": {
        "gaussian": (1, 0.5, 0.12),
        "lorentzian": (1, 0.5, 0.07),
        "voigt": (1, 0.5, 0.06, 0.05),
        "pseudo-voigt": (1, 0.5, 0.5, 0.2),
        "emg": (1, 0.18, 0.05, 0.25),
        "sine": (1, 0.5, 0, 0),
        "damped-sine": (1, 2.5, 0.3, 0, 0),
    },
}
_POLYNOMIALS = {"line": "y = a + b*x", "quadratic": "y = a + b*x + c*x^2", "cubic": "y = a + b*x + c*x^2 + d*x^3"}


class Entry(NamedTuple):
    name: str
    equation: str
    outline: str  # the points of an SVG polyline in a box of 60 by 30


def _model(name: str) -> Model:
    if name in POLYNOMIALS:
        return plain_model(("x",), "y", POLYNOMIALS[name], True)
    return named_model(name, CURVES[name].predictors, "y")


def _entry(name: str, values: tuple[float, ...]) -> Entry:
    model = _model(name)
    columns = {column: np.ones(len(_X)) if column == "inhibitor" else _X for column in model.inputs}
    (heights,) = Program([model.right])(columns, dict(zip(model.names, values, strict=True)))
    lowest = min(heights.min(), 0)
    equation = _POLYNOMIALS.get(name) or CURVES[name].equation
    depths = _HEIGHT * (heights.max() - heights) / (heights.max() - lowest)
    return Entry(name, equation, " ".join(f"{k},{depth:.1f}" for k, depth in enumerate(depths)))


@cache
def gallery() -> dict[str, list[Entry]]:
    return {family: [_entry(*each) for each in members.items()] for family, members in _FAMILIES.items()}
