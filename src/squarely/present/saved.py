"""Fits as versioned JSON, without their rows."""

import hashlib
import json
import os
from contextlib import suppress
from typing import Any

from squarely.errors import DataError
from squarely.inference import estimates
from squarely.inference.checks.ranking import checks
from squarely.inference.fitted import Fitted
from squarely.io.writing import atomic
from squarely.models.expressions.tree import Node
from squarely.present.equation import equation
from squarely.present.members import check_records, strict
from squarely.solvers.linear.curve import LinearCurve

FORMAT, VERSION = "squarely-fit", 2
LEVELS = (0.9, 0.95, 0.99)  # of the intervals that need the rows, and so are worked out before saving
ERROR_TREES = ("weights", "yerr", "xerr", "correlation")
FRAME_ROWS = ("shift", "scale", "coefficient_high", "coefficient_low")
FLOATS = ("test_df", "sigma", "rss", "r_squared", "log_weight", "digits")
COUNTS = ("n", "df", "incomplete", "weightless", "excluded")


def _tree(node: Node | None) -> Any:
    return node and [node.op, *(map(_tree, node.args) if node.args else [node.value])]


def digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps({key: value for key, value in document.items() if key != "sha256"}, sort_keys=True).encode()
    ).hexdigest()


def _from_rows(fitted: Fitted) -> dict[str, Any]:
    """Work out what cannot be had later. Checking a very long table again is left to the caller."""
    if fitted.has_rows:
        with suppress(DataError):
            if estimates.interval_kind(fitted.solution) != "wald":
                for level in LEVELS:
                    estimates.intervals(fitted, level)
            if fitted.solution.n <= 10**7:
                checks(fitted)
    return {
        "intervals": [[key[1], value] for key, value in fitted.cache.items() if key[0] == "intervals"],
        "checks": check_records(fitted.cache["checks"]) if "checks" in fitted.cache else None,
        "reading": fitted.reading_notes(),
        "numbering": [fitted.numbering.word, [os.path.basename(name) for name in fitted.numbering.files]],
    }


def save(fitted: Fitted, path: Any) -> None:
    solution = fitted.solution
    problem, model, curve = solution.problem, solution.problem.model, solution.curve
    if model.function:
        raise DataError(
            "A fit of a Python function cannot be saved, since loading it would mean running code. "
            "Write the model as an equation."
        )
    linear = None
    if (terms := model.terms) and isinstance(curve, LinearCurve):
        linear = {
            "intercept": terms.intercept,
            "variables": [_tree(v) for v in terms.variables],
            "degrees": terms.degrees,
            "factors": terms.factors,
            "offset": _tree(terms.offset),
            "groups": terms.groups,
            "whitening": curve.whitening,
            **dict(zip(FRAME_ROWS, curve.frame)),
        }
    document = strict(
        {
            "format": FORMAT,
            "version": VERSION,
            "equation": equation(solution),
            "model": {"response": _tree(model.response), "right": _tree(model.right)}
            | {name: getattr(model, name) for name in ("names", "fixed", "bounds", "levels", "kind", "text")},
            "clocks": {
                name: [c.per, None if c.origin is None else str(c.origin), c.zone, c.form]
                for name, c in problem.clocks.items()
            },
            "errors": {name: _tree(getattr(problem, name)) for name in ERROR_TREES} | {"cluster": problem.cluster},
            "units": problem.units,
            "linear": linear,
            "root": curve.root,
            **{
                name: getattr(solution, name)
                for name in ("params", "stderr", "mix", "effects", "ranges", "method", "cov_type", "notes", *COUNTS)
            },
            **{name: float(getattr(solution, name)) for name in FLOATS},
            "details": {name: value for name, value in solution.details.items() if name != "intervals"},
            **_from_rows(fitted),
        }
    )
    document["sha256"] = digest(document)
    lines = [f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items()]
    with atomic(path, fitted.inputs) as stream:
        stream.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
