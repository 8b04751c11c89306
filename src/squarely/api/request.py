"""From the options of `fit` to a problem, a source and a method. A combination with no meaning is refused here."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from squarely.api.arguments import Arguments, is_scalar
from squarely.errors import DataError
from squarely.io.files import is_file
from squarely.io.text.typed import is_typed
from squarely.models import equation
from squarely.models.expressions.calculus import derivative
from squarely.models.expressions.parser import outside_backticks, parse
from squarely.models.expressions.tree import Node, call, column, leaves, number, times
from squarely.models.model import Model, Origin, plain_model
from squarely.models.named import POLYNOMIALS, curve_name, unknown_curve
from squarely.noise.base import Noise
from squarely.noise.both_axes import BothAxes
from squarely.noise.kinds import NOISE_OPTIONS, noise_of
from squarely.solvers.methods import LEAST_SQUARES, METHOD_OPTIONS, METHODS, Method
from squarely.solvers.problem import Problem
from squarely.solvers.solving import Settings
from squarely.table.columns import is_frame
from squarely.table.memory import Memory
from squarely.table.reading import READING_OPTIONS
from squarely.table.source import Source
from squarely.table.units import magnitude, step_in_unit, unit_of

OPTIONS = {
    *(
        "x",
        "y",
        "data",
        "model",
        "degree",
        "intercept",
        *NOISE_OPTIONS,
        "method",
        "cov",
        "cluster",
        "lags",
        "variance_ratio",
    ),
    *("start", "bounds", "fixed", "per", *READING_OPTIONS, "scheduler", "progress"),
}
_COVS = ("hc0", "hc1", "hc2", "hc3", "hac")
_PLAIN_SETTINGS, _PLAIN_OPTIONS = Settings(), {"x", "y", "data", "degree", "intercept"}


class Request(NamedTuple):
    problem: Problem
    source: Source
    settings: Settings
    options: dict[str, Any]  # those that were given
    keys: list[str]  # the columns to group by


def _whole(value: Any, option: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 0:
        raise DataError(f"`{option}` must be a whole number, not {value!r}.")
    return int(value)


def _method(options: Mapping[str, Any]) -> Method:
    """Return the method that was named, or else the one that the options call for."""
    if "method" not in options:
        return next((m for m in METHODS.values() if m.needs and m.needs[0] in options), LEAST_SQUARES)
    name = re.sub(r"[_\s–]", "-", str(options["method"]).lower())
    if not (named := [method for method in METHODS.values() if name in (method.name, *method.aliases)]):
        raise DataError(f"{options['method']!r} is not a method. The methods are {', '.join(METHODS)}.")
    return named[0]


def _settings(options: Mapping[str, Any]) -> Settings:
    method = _method(options)
    for option in (option for option in METHOD_OPTIONS if option in options and option not in method.takes):
        advice = (
            " For known errors on both axes, give `xerr` and `yerr` with no method."
            if option in BothAxes.options
            else ""
        )
        raise DataError(f"`{option}` has no meaning for the {method.name} method. Leave one of them out.{advice}")
    if not options.keys() >= set(method.needs):
        raise DataError("Errors in x need both `xerr` and `yerr`. If only their ratio is known, use method='deming'.")
    if "weights" in options and "yerr" in options:
        raise DataError("Give `weights` (relative) or `yerr` (absolute standard deviations), not both.")
    cov = str(options["cov"]).lower() if "cov" in options else None
    if cov and cov not in (_COVS[:2] if "cluster" in options else _COVS):
        raise DataError(
            f"`cov` must be one of {', '.join(_COVS)}, and with `cluster` hc0 or hc1; not {options['cov']!r}."
        )
    if "lags" in options and cov != "hac":
        raise DataError("`lags` belongs to cov='hac'. Add that, or leave `lags` out.")
    lags = _whole(options["lags"], "lags") if "lags" in options else None
    return Settings(method, cov, lags, equation.finite(options.get("variance_ratio", 1.0), "`variance_ratio`"))


def _model(options: Mapping[str, Any], arguments: Arguments) -> Model:
    text, source, roles = options.get("model"), arguments.source, arguments.roles
    name = curve_name(text) if isinstance(text, str) else None
    if options.get("intercept", True) not in (True, False):
        raise DataError(
            f"`intercept` must be True or False, not {options['intercept']!r}. "
            f"To hold it at a value, use fixed={{'intercept': ...}}."
        )
    if text is not None and ("degree" in options or (not options.get("intercept", True) and name not in POLYNOMIALS)):
        raise DataError(
            "`degree` and `intercept` have no meaning with a `model`, which says what the terms are. Leave them out."
        )
    if text is None or name in POLYNOMIALS:
        xs, y = roles()
        degree = POLYNOMIALS[name] if name else _whole(options["degree"], "degree") if "degree" in options else 1
        return plain_model(tuple(xs), y, degree, bool(options.get("intercept", True)))
    if callable(text):
        return equation.function_model(text, *roles(), options.get("start"))
    if not isinstance(text, str):
        raise DataError(f"`model` must be a curve's name, an equation, a formula or a function, not {text!r}.")
    if name:
        xs, y = roles()
        if len(xs) != 1:
            raise DataError(f"The {name} curve has one predictor, not {len(xs)}. For more, write an equation.")
        model = equation.named_model(name, xs[0], y)
        if equation.CURVES[name].movable and not source.holds_times(xs[0]):
            model = equation.moved_to_data(model, source)
        return model
    if re.fullmatch(r"\s*\d?[A-Za-z]{2}[\w ]*(?:-[A-Za-z]{3,})*\s*", text):
        raise DataError(unknown_curve(text))
    if outside_backticks(text, "~"):
        from squarely.models.formula import formula_model

        model = formula_model(text, source, roles)
    else:
        model = equation.equation_model(text, source, roles, arguments.y is not None)
        equation.refuse_stray_columns(model, arguments.xs)
    used = [*model.inputs, *model.levels, *leaves(model.response, "column")]
    if unused := [name for name in (*arguments.xs, arguments.y) if name and name not in used]:
        raise DataError(f"The model does not use `{unused[0]}`. Call it by that name in the model, or do not pass it.")
    return model


def _per_row(option: str, options: Mapping[str, Any], arguments: Arguments, model: Model) -> Node:
    """Read an option that is an array, a number, a column's name or an expression in the columns."""
    value, source = options[option], arguments.source
    response = leaves(model.response, "column")
    if is_scalar(value):
        node = number(equation.finite(magnitude(value), f"`{option}`"))
    elif not isinstance(value, str):
        node = column(arguments.column_of(option))
    elif not value.isdecimal() and (found := source.find(value)):
        node = column(found)
    else:
        if re.fullmatch(r"\s*[^\W\d][\w ]*", value) and value.strip() not in ("x", "y"):
            source.resolve(value)
        return equation.bind_columns(parse(value), source, lambda: (model.inputs, response[0]))
    measured = {"yerr": response, "xerr": model.inputs}.get(option)
    if not measured:
        return node
    given = source.describe(node.value).original if node.op == "column" else value
    return times(number(step_in_unit(given, unit_of(source.describe(measured[0]).original), f"`{option}`")), node)


def _noise(options: Mapping[str, Any], arguments: Arguments, model: Model) -> Noise:
    trees = {option: _per_row(option, options, arguments, model) for option in NOISE_OPTIONS if option in options}
    if (
        "yerr" in trees and model.response.op != "column"
    ):  # It belongs to y as measured, so carry it to the fitted scale.
        slope = derivative(model.response, column(leaves(model.response, "column")[0]))
        trees["yerr"] = times(trees["yerr"], call("abs", slope))
    return noise_of(trees)


def _lone_table(values: Any) -> dict[str, Any]:
    """Return the options that a lone argument stands for: a table, pairs of x and y, or a column of y."""
    if is_frame(values) or is_file(values) or isinstance(values, Source):
        return {"data": values}
    values = values if hasattr(values, "__len__") or not hasattr(values, "__iter__") else list(values)
    is_list = isinstance(values, list | tuple)
    if not (len(values) and hasattr(values[0], "__len__") if is_list else getattr(values, "ndim", 1) == 2):
        return {"y": values}
    if all(len(row) == 2 for row in values) if is_list else values.shape[1] == 2:
        x, y = map(list, zip(*values)) if is_list else (values[:, 0], values[:, 1])
        return {"x": x, "y": y}
    if len(values) != 2:
        raise DataError("Given alone, the data must be (x, y) pairs, two lists, a table or one column of y.")
    return {"x": values[0], "y": values[1]}


def _typed_table(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that make a table of values typed as x, y and so on, as in -x 1,2,4 -y 3,4,8."""
    xs = options.get("x", [])
    xs = [xs] if isinstance(xs, str) else xs
    named_xs = {"x" if len(xs) == 1 else f"x{k}": text for k, text in enumerate(xs, 1)}
    others = {name: text for name in NOISE_OPTIONS if isinstance(text := options.get(name), str) and is_typed(text)}
    lists = named_xs | {"y": options["y"]} | {name: text for name, text in others.items() if "(" not in text}
    for name, text in lists.items():
        if not (isinstance(text, str) and re.search(r"\S[\s,;]+\S", text) and re.search(r"\d|,", text)):
            raise DataError(
                f"{text!r:.60} as {name} would name a column, but there is no `data`. "
                "Give the table, or give the values, as in 1,2,4."
            )
    data = "\n".join(f"{name}: [{text.strip().strip('[]()')}]" for name, text in lists.items())
    return {"data": data, "x": list(named_xs) or None, **{name: name for name in lists if name not in named_xs}}


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that were given, and make a table of data that came in another form."""
    options = {name: value for name, value in arguments.items() if value is not None}
    if not options.keys() <= OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(options.keys() - OPTIONS)!r}")
    if "data" not in options and isinstance(options.get("y"), str):
        options = {name: value for name, value in (options | _typed_table(options)).items() if value is not None}
    elif "y" not in options and ("x" in options) != ("data" in options):
        options |= _lone_table(options.pop("x") if "x" in options else options.pop("data"))
    if "scheduler" in options and not is_file(options.get("data")):
        raise DataError(
            "`scheduler` is for files that the cluster reads. For a Dask frame, connect a distributed Client instead."
        )
    return options


def _keys(by: Any, has_table: bool) -> dict[str, Any]:
    """Name each key of the groups. A list is several keys if it holds names or columns, and otherwise one column."""
    several = isinstance(by, list | tuple) and all(
        has_table if isinstance(key, str) else hasattr(key, "__len__") for key in by
    )
    keys = list(by) if several else [by]
    names = [str(getattr(key, "name", None) or "") for key in keys]
    if not all(names) or len(set(names)) < len(names) or OPTIONS & set(names):
        names = ["group"] if len(keys) == 1 else [f"group{k + 1}" for k in range(len(keys))]
    return dict(zip(names, keys))


def _with_parameters(model: Model, settings: Settings, options: Mapping[str, Any]) -> tuple[Model, Settings]:
    """Apply `bounds`, `fixed` and `start`, after which it is known whether the model is linear."""
    if model.terms is None or "bounds" in options or "fixed" in options:
        model = equation.constrained(model, options.get("bounds"), options.get("fixed"))
        model = replace(model, origin=Origin.EQUATION) if model.origin is Origin.PLAIN else model
    if "start" in options and model.origin is Origin.PLAIN:
        raise DataError("A line or a polynomial is solved directly, so `start` has no meaning. Leave it out.")
    if "start" in options:
        given = equation.by_parameter(options["start"], model, "start")
        start = {name: equation.finite(value, f"The start of `{name}`") for name, value in given.items()}
        settings = settings._replace(start=start)
    if model.terms is None and not (chosen := settings.method).curve_solver:
        raise DataError(f"The {chosen.name} method is not for curves. For a curve, use {chosen.for_curves}.")
    return model, settings


def _check_excluded(source: Source, name: str) -> None:
    if not source.numbering.excludable:
        raise DataError("`exclude` numbers the rows of one table, and these are in several parts. Filter them first.")
    unmet = set(source.reading.exclude)
    for batch in source.batches([name]):
        if not (unmet := unmet - {int(batch.numbers[i]) for i in source.reading.excluded(batch.numbers)}):
            return
    raise DataError(f"`exclude` names {source.numbering(min(unmet))}, which is not a row of the table.")


def make_request(given: Mapping[str, Any], by: Any = None, *, provisional: bool = False) -> Request:
    """Check the options of a fit. `by` names or holds the keys of groups.

    With `provisional`, a streamed polynomial measures time from its first batch, and the caller must confirm that
    origin before using it for anything else.
    """
    options = _given(given)
    plain = by is None and options.keys() <= _PLAIN_OPTIONS
    settings = _PLAIN_SETTINGS if plain else _settings(options)
    grouping = {} if by is None else _keys(by, "data" in options)
    extras = (
        {} if plain else {name: options[name] for name in (*NOISE_OPTIONS, "cluster") if name in options} | grouping
    )
    arguments = Arguments(options, extras)
    source, model = arguments.source, _model(options, arguments)
    if plain:
        problem, keys = Problem(model), []
    else:
        model, settings = _with_parameters(model, settings, options)
        cluster = arguments.column_of("cluster") if "cluster" in options else None
        problem = Problem(model, noise=_noise(options, arguments, model), cluster=cluster)
        keys = list(dict.fromkeys(map(arguments.column_of, grouping)))
    if "pint" in sys.modules or "astropy" in sys.modules:
        units = {name: unit_of(source.describe(name).original) for name in problem.numeric()}
        problem = problem._replace(units={name: unit for name, unit in units.items() if unit is not None})
    if source.reading.exclude:
        _check_excluded(source, problem.numeric()[-1])
    timed = list(filter(source.holds_times, problem.numeric()))
    if timed or "per" in options:
        uses_origin = model.origin is not Origin.PLAIN or problem.noise.rule or not settings.sums_suffice(problem)
        thorough = not provisional or bool(uses_origin) or isinstance(source, Memory)
        problem = with_clocks(problem, source, timed, options.get("per"), thorough, keys)
    return Request(problem, source, settings, options, keys)


def with_clocks(
    problem: Problem, source: Source, timed: list[str], per: str | None, thorough: bool, keys: Sequence[str] = ()
) -> Problem:
    if not timed:
        raise DataError("`per` sets the unit of a date or time, but no predictor holds one. Leave it out.")
    if odd := [name for name in timed if name not in problem.model.inputs]:
        raise DataError(
            f"`{odd[0]}` holds dates or times, which can only be a predictor. Convert it to numbers, or swap x and y."
        )
    keys = [*keys, *problem.labels()]
    clocks = {name: source.clock(name, per, thorough=thorough, keys=keys, dated=len(timed) > 1) for name in timed}
    return problem._replace(clocks=clocks)
