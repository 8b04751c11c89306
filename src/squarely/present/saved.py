"""Fits as versioned JSON, without their rows."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from squarely.errors import DataError
from squarely.inference import estimates
from squarely.inference.checks.ranking import checks
from squarely.inference.fitted import Fitted
from squarely.inference.scales.jacobian import log_jacobian
from squarely.inference.scales.original import has_positive_roots
from squarely.inference.terms.grid import COVARIATES, covariates
from squarely.io.writing import atomic
from squarely.models.expressions.tree import Node
from squarely.models.indexing import template_of
from squarely.models.model import Function, Model, Origin, Terms
from squarely.noise.kinds import NOISE_OPTIONS
from squarely.noise.responses import OwnScatter
from squarely.present.document import strict
from squarely.present.equation import equation
from squarely.present.saved_effects import effects_members
from squarely.present.summary import quantities
from squarely.solvers.absorbed.curve import AbsorbedCurve
from squarely.solvers.indexed.curve import IndexedCurve
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution

FORMAT, GROUPS_FORMAT, VERSION = "squarely-fit", "squarely-groups", 2
LEVELS = (0.9, 0.95, 0.99)  # of the intervals that need the rows, and so are worked out before saving
NOISE_KEYS = {option: option for option in NOISE_OPTIONS} | {"corr": "correlation"}  # in a file, by option
FRAME_ROWS = ("shift", "scale", "coefficient_high", "coefficient_low")


def _tree(node: Node | None) -> Any:
    return node and [node.op, *(map(_tree, node.args) if node.args else [node.value])]


def digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(
        json.dumps({key: value for key, value in document.items() if key != "sha256"}, sort_keys=True).encode()
    ).hexdigest()


def _from_rows(fitted: Fitted) -> dict[str, Any]:
    """Work out what cannot be had later. Checking a very long table again is left to the caller."""
    model = fitted.solution.problem.model
    if fitted.has_rows:
        with suppress(DataError):
            if estimates.interval_kind(fitted.solution) != "wald":
                for level in LEVELS:
                    estimates.intervals(fitted, level)
                    quantities(fitted, level)
            if fitted.solution.n <= 10**7:
                checks(fitted)
            log_jacobian(fitted)
            has_positive_roots(fitted)
            if model.terms and model.origin is Origin.FORMULA:
                covariates(fitted)
    defined = {key[1]: value for key, value in fitted.cache.items() if key[0] == "quantities"}
    return {
        "quantities": [each._asdict() for level in sorted(defined) for each in defined[level]],
        "intervals": [[key[1], value] for key, value in fitted.cache.items() if key[0] == "intervals"],
        "checks": list(map(asdict, fitted.cache["checks"])) if "checks" in fitted.cache else None,
        "scale": {name: fitted.cache[name] for name in ("log_jacobian", "positive_roots") if name in fitted.cache},
        COVARIATES: fitted.cache.get(COVARIATES),
        "reading": fitted.reading_notes(),
        "numbering": [fitted.numbering.word, [os.path.basename(name) for name in fitted.numbering.files]],
    }


def _model(model: Model) -> dict[str, Any]:
    parts = {name: getattr(model, name) for name in ("names", "fixed", "bounds", "levels", "text")}
    kind = model.curve_name or model.origin.value
    parts |= {"arguments": model.arguments} if model.arguments else {}
    parts |= {"response_key": model.response_key} if model.response_key else {}
    parts |= {"absorbed": model.absorbed} if model.absorbed else {}
    parts |= {"parts": model.parts} if model.parts else {}
    parts |= {"index": model.index, "template": _model(template_of(model))} if model.index else {}
    parts |= {"definitions": {name: _tree(node) for name, node in model.definitions.items()}}
    parts |= {"orders": list(map(_tree, model.orders)), "remarks": model.remarks}
    return {"response": _tree(model.response), "right": _tree(model.right), "kind": kind, **parts}


def _terms(terms: Terms) -> dict[str, Any]:
    return {
        **{name: getattr(terms, name) for name in ("intercept", "degrees", "factors", "groups")},
        "variables": [_tree(v) for v in terms.variables],
        "offset": _tree(terms.offset),
        "indicators": [[factor, level, _tree(node)] for factor, level, node in terms.indicators],
        "unknown": _tree(terms.unknown),
    }


def problem_members(problem: Problem) -> dict[str, Any]:
    if isinstance(problem.model.body, Function):
        raise DataError(
            "This function could not be traced into an equation, so its fit cannot be saved: loading it would mean "
            "running code. Write the model as an equation, or with only operators and NumPy's ufuncs."
        )
    trees, terms = problem.noise.as_given().trees(), problem.model.terms
    cluster = problem.cluster if len(problem.cluster) > 1 else next(iter(problem.cluster), None)
    return {
        "model": _model(problem.model),
        "clocks": {name: [c.per, c.origin and str(c.origin), c.zone, c.form] for name, c in problem.clocks.items()},
        "errors": {key: _tree(trees.get(option)) for option, key in NOISE_KEYS.items()} | {"cluster": cluster},
        "units": problem.units,
        "linear": terms and _terms(terms),
    }


def solution_members(solution: Solution) -> dict[str, Any]:
    curve, noise = solution.curve, solution.problem.noise
    return {
        "linear": {"whitening": curve.whitening, **dict(zip(FRAME_ROWS, curve.frame))}
        if isinstance(curve, LinearCurve)
        else None,
        **({"blocks": curve.blocks._asdict()} if isinstance(curve, IndexedCurve) else {"root": curve.root}),
        **({"absorbed": effects_members(curve)} if isinstance(curve, AbsorbedCurve) else {}),
        **solution.estimates._asdict(),
        **solution.uncertainty._asdict(),
        "test_df": float(solution.uncertainty.test_df),
        **solution.counts._asdict(),
        "own_scatter": _tree(noise.rule) if isinstance(noise, OwnScatter) else None,
        "spread": solution.spread and solution.spread._asdict(),
        "series_ends": [end._asdict() for end in solution.series_ends],
        "ranges": solution.ranges,
        "method": solution.method.name,
        "notes": solution.notes,
        "details": solution.details.figures(),
    }


def write(members: dict[str, Any], path: Any, inputs: list[str]) -> None:
    document = strict(members)
    document["sha256"] = digest(document)
    lines = [f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items()]
    with atomic(path, inputs) as stream:
        stream.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def save(fitted: Fitted, path: Any) -> None:
    shared, own = problem_members(fitted.solution.problem), solution_members(fitted.solution)
    linear = shared["linear"] if "absorbed" in own else own["linear"] and shared["linear"] | own["linear"]
    head = {"format": FORMAT, "version": VERSION, "equation": equation(fitted.solution)}
    write(head | shared | own | {"linear": linear} | _from_rows(fitted), path, fitted.inputs)
