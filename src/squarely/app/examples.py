"""The examples that the page offers. Their files are copies of those in the project's `examples`."""

from pathlib import Path
from typing import NamedTuple

from squarely.app.state import State
from squarely.app.store import Store

FOLDER = Path(__file__).with_name("examples")
FIRST = "cars"


class Example(NamedTuple):
    title: str
    fields: State


EXAMPLES = {
    "five": Example("Five points, to fit by eye", {"view": "learn"}),
    "cars": Example("Cars: fuel against weight", {}),
    "standards": Example("A calibration line", {"weights": "1/x^2", "inverse": "0.412", "view": "predict"}),
    "plate": Example(
        "A plate with unknowns",
        {"x": "conc", "y": "od1", "more:y": ["od2"], "replicates": True, "model": "dose-response"}
        | {"unknowns": "sample", "dilution": "factor", "view": "predict"},
    ),
    "decay": Example("A decay with error bars", {"model": "decay-offset", "yerr": "sd"}),
    "screen": Example("Doses of five compounds", {"model": "dose-response", "by": "compound"}),
    "spectrum": Example("A spectrum of three peaks", {"model": "3 voigt + line"}),
    "sensors": Example("Sensors over time", {"by": "sensor"}),
    "kinetics": Example(
        "Reaction rates",
        {"model": "dA/dminutes = -k1*A\ndB/dminutes = k1*A - k2*B\ndC/dminutes = k2*B\nB(0) = 0; C(0) = 0"},
    ),
}


def opened(name: str, store: Store) -> State:
    with (path := FOLDER / f"{name}.csv").open("rb") as stream:
        return {"data": store.add_file(path.name, stream), **EXAMPLES[name].fields}
