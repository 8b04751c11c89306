"""The check that the model has the shape of the data."""

import math
from typing import Any

import numpy as np

from squarely.inference.checks import residual_tests as tests
from squarely.inference.checks.evidence import NO_PREDICTOR, Evidence, Finding, strongest
from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import added, column, number, parameter, power, show, times
from squarely.models.model import MAX_DEGREE, Origin

_NEIGHBOURS = "Durbin-Watson in order of x"


def _replicates(evidence: Evidence) -> Array | None:
    """Number the distinct settings of the predictors."""
    columns = evidence.predictors() + [
        labels.rank("dense").to_numpy()
        for name, labels in evidence.observed.rows.labels.items()
        if name in evidence.model.levels
    ]
    groups = np.zeros(evidence.n, int)
    for values in columns:
        groups = np.unique(groups * evidence.n + np.unique(values, return_inverse=True)[1], return_inverse=True)[1]
        if groups.max() + 2 >= evidence.n:
            return None
    return groups


def _added(evidence: Evidence, name: str, columns: Array) -> tests.Test | None:
    return tests.added_terms(name, evidence.q, evidence.e, evidence.whitened(columns * evidence.root_weights[:, None]))


def _gain(evidence: Evidence, test: tests.Test | None) -> float:
    return -math.log1p(-test.effect) * evidence.n / 2 if test else 0.0


def _chebyshev(values: Array, degree: int) -> Array:
    return np.polynomial.chebyshev.chebvander(2 * (values - values.min()) / (np.ptp(values) or 1) - 1, degree)


def _next_powers(evidence: Evidence) -> Array:
    """Return the powers of x, or of the fitted value, that the model lacks. For a line they make Ramsey's RESET."""
    model, orders = evidence.model, [2, 3]
    centred = model.terms and model.terms.intercept
    if model.x and model.terms and centred and len(model.terms.degrees) == 1 and not model.inner_inputs:
        orders = [model.terms.degrees[0] + 1, model.terms.degrees[0] + 2]
    elif model.x or not centred:
        orders += [0, 1]
    powers = _chebyshev(tests.standardised(evidence.along()), max(orders))
    return powers[:, orders[: max(evidence.df - 1, 1)]]


def _smooth_gain(evidence: Evidence) -> float:
    """Return what the best polynomial of any modest degree gains. A clean curve needs more than two more powers."""
    most = min(12, evidence.df // 3)
    powers = _chebyshev(evidence.along(), most)
    return max(
        (_gain(evidence, _added(evidence, "", powers[:, : k + 1])) - 2 * k for k in range(4, most + 1, 2)), default=0.0
    )


def _in_order_of_x(evidence: Evidence) -> tests.Test | None:
    """Test whether neighbours in x have like residuals, as under a wave. With sorted rows, `independence` does."""
    x = evidence.predictors()[0]
    if evidence.df < 10 or abs(np.corrcoef(tests.ranks(x), np.arange(evidence.n))[0, 1]) > 0.3:
        return None
    order = np.argsort(x, kind="stable")
    test = tests.durbin_watson(evidence.q[order], evidence.e[order])
    return test._replace(name=_NEIGHBOURS, effect=min(test.effect, 0.99)) if test.effect > 0.3 else None


def _squares(evidence: Evidence) -> Array:
    return np.column_stack([tests.standardised(x) ** 2 for x in evidence.predictors()])


def _remedy(evidence: Evidence, powers: Array) -> dict[str, Any]:
    """Choose the change of a linear model that best removes a curve in its residuals."""
    model = evidence.model
    if not model.terms or model.fixed:
        return {}

    def gain(columns: Array) -> float:
        return _gain(evidence, _added(evidence, "", columns))

    if model.origin is Origin.PLAIN and not model.terms.intercept and gain(np.ones((evidence.n, 1))) > gain(powers) - 3:
        return evidence.remedy(intercept=True)
    if model.origin is Origin.PLAIN and model.x:
        more = 2 if gain(powers[:, :2]) > gain(powers[:, :1]) + 3 else 1
        return evidence.remedy(degree=min(model.terms.degrees[0] + more, MAX_DEGREE))
    bent = model.inputs[np.argmax([gain(square[:, None]) for square in _squares(evidence).T])]
    square = power(column(bent), number(2))
    if square in model.terms.columns or evidence.fitted.options.keys() & {"start", "bounds"}:
        return {}
    if model.origin is Origin.FORMULA:
        return evidence.remedy(model=f"{model.text} + I({show(square)})")
    terms = [times(parameter(f"coef{k}"), node) for k, node in enumerate([*model.terms.columns, square])]
    right = added([*terms, model.terms.offset or number(0)])
    return evidence.remedy(model=f"{show(model.response)} = {show(right)}")


def linearity(evidence: Evidence) -> Finding:
    model = evidence.model
    if evidence.blind or not model.inputs:
        return evidence.blind or NO_PREDICTOR
    made = [_added(evidence, "RESET", powers := _next_powers(evidence))]
    if not model.x and len(model.inputs) <= 20:
        made.append(_added(evidence, "squares of the predictors", _squares(evidence)))
    if not evidence.rho and (groups := _replicates(evidence)) is not None:
        made.append(tests.lack_of_fit(evidence.q, evidence.e, groups, evidence.root_weights))
    elif model.x and not evidence.rho:
        made.append(_in_order_of_x(evidence))
    test, failed = strongest(made, 0.01)
    if test is None:
        return Finding(None, "There are too few distinct values of x to tell.")
    if not failed:
        return Finding(True, "The residuals show no curve that matters.", test)
    wavy = test.name == _NEIGHBOURS and (not made[0] or made[0].effect < test.effect / 2)
    remedy = {} if wavy else _remedy(evidence, powers)
    what = "The relation is curved, not straight" if model.is_line else "The data curve away from the model"
    advice = "" if remedy else " Try another model: `squarely compare` ranks the usual curves."
    message = f"{what}: that makes {test.effect:.0%} of the scatter.{advice}"
    return Finding(False, message, test, remedy, max(_gain(evidence, test) - 1, _smooth_gain(evidence)))
