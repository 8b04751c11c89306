"""Checks on the shape of the relation and on the errors: linearity, independence, equal variance and normality."""

import math
from typing import Any

import numpy as np

from squarely.inference import residual_tests as tests
from squarely.inference.evidence import Evidence, Finding, strongest, verdict
from squarely.kernels.lanes import Array
from squarely.models.model import MAX_DEGREE
from squarely.models.tree import added, column, number, parameter, power, show, times

_FEW = "There are too few rows to tell."
_ENOUGH = 8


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


def _straighten(evidence: Evidence, powers: Array) -> tuple[str, dict[str, Any]]:
    """Choose the change of model that best removes a curve in the residuals."""
    model, q, e, weights = evidence.model, evidence.q, evidence.e, evidence.root_weights[:, None]
    if not model.terms or model.fixed or not model.inputs:
        return " Try another curve: `squarely compare` ranks the usual ones.", {}

    def gain(extra: Array) -> float:
        test = tests.added_terms("", q, e, extra * weights)
        return -math.log1p(-test.effect) * evidence.n / 2 if test else 0.0

    if model.kind == "plain" and not model.terms.intercept and gain(np.ones_like(weights)) > gain(powers) - 3:
        return "", evidence.remedy(intercept=True)
    if model.kind == "plain" and model.x:
        more = 2 if gain(powers[:, :2]) > gain(powers[:, :1]) + 3 else 1
        return "", evidence.remedy(degree=min(model.terms.degrees[0] + more, MAX_DEGREE))
    bent = max(
        zip(model.inputs, evidence.predictors()), key=lambda pair: gain(tests.standardised(pair[1])[:, None] ** 2)
    )[0]
    square = power(column(bent), number(2))
    if square in model.terms.columns:
        return " Try transforming a column, or adding a product of two.", {}
    if model.kind == "formula":
        return "", evidence.remedy(model=f"{model.text} + I({show(square)})")
    terms = [times(parameter(f"coef{k}"), node) for k, node in enumerate([*model.terms.columns, square])]
    return "", evidence.remedy(
        model=f"{show(model.response)} = {show(added([*terms, model.terms.offset or number(0)]))}"
    )


def linearity(evidence: Evidence) -> Finding:
    model, q, e, weights = evidence.model, evidence.q, evidence.e, evidence.root_weights[:, None]
    if not model.inputs:
        return verdict("linearity", None, "The model has no numeric predictor."), 0
    z = tests.standardised(evidence.predictors()[0] if model.x else evidence.values)
    if model.x and model.terms and model.terms.intercept and len(model.terms.degrees) == 1 and not model.inner_inputs:
        orders = model.terms.degrees[0] + np.array([1, 2])  # For a line, this is Ramsey's RESET exactly.
    else:
        orders = np.array([2, 3, 0, 1][: 4 if model.x or not (model.terms and model.terms.intercept) else 2])
    powers = np.polynomial.chebyshev.chebvander(2 * (z - z.min()) / (np.ptp(z) or 1) - 1, orders.max())[:, orders][
        :, : max(evidence.df - 1, 1)
    ]
    if rho := np.nan_to_num(evidence.solution.details.get("rho", 0.0)):
        powers = np.concatenate([powers[:1] * math.sqrt(1 - rho * rho), powers[1:] - rho * powers[:-1]])
    made = [tests.added_terms("RESET", q, e, powers * weights)]
    if not model.x and len(model.inputs) <= 20:
        made.append(
            tests.added_terms(
                "squares of the predictors",
                q,
                e,
                np.column_stack([tests.standardised(x) ** 2 for x in evidence.predictors()]) * weights,
            )
        )
    if not rho and (groups := _replicates(evidence)) is not None:
        made.append(tests.lack_of_fit(q, e, groups, evidence.root_weights))
    test, failed = strongest(made, 0.01)
    if test is None:
        return verdict("linearity", None, "There are too few distinct values of x to tell."), 0
    if not failed:
        return verdict("linearity", True, "The residuals show no curve that matters.", test), 0
    advice, remedy = _straighten(evidence, powers)
    gain = -evidence.n / 2 * math.log1p(-test.effect) - 1
    what = "The relation is curved, not straight" if model.is_line else "The data curve away from the model"
    message = f"{what}: that makes {test.effect:.0%} of the scatter.{advice}"
    return verdict("linearity", False, message, test, remedy=remedy), gain


def independence(evidence: Evidence) -> Finding:
    solution = evidence.solution
    if solution.cov_type == "hac" or solution.problem.cluster:
        return verdict("independence", True, "The standard errors allow for correlated rows."), 0
    if evidence.df < _ENOUGH - 2:
        return verdict("independence", None, _FEW), 0
    test = tests.durbin_watson(evidence.q, evidence.e)
    if not strongest([test], 0.1)[1]:
        return verdict("independence", True, "Neighbouring residuals are not alike.", test), 0
    rho = float(np.clip(test.effect, -0.99, 0.99))
    remedy = (
        evidence.remedy(method="ar1")
        if evidence.model.terms and solution.method != "ar1"
        else evidence.remedy(cov="hac")
    )
    message = (
        f"Each residual {'resembles' if rho > 0 else 'opposes'} the one before (correlation {rho:.2f}), so the "
        f"standard errors are likely too {'small' if rho > 0 else 'large'}."
    )
    return verdict("independence", False, message, test, remedy=remedy), -evidence.n / 2 * math.log1p(-rho * rho) - 1


def equal_variance(evidence: Evidence) -> Finding:
    solution, model = evidence.solution, evidence.model
    if solution.cov_type != "classical" or solution.method in ("robust", "passing-bablok"):
        return verdict("equal-variance", True, "The standard errors allow for unequal scatter."), 0
    free = evidence.leverage < 1 - 1e-9
    if free.sum() < _ENOUGH or evidence.df < 4 or not np.ptp(evidence.values[free]):
        return verdict("equal-variance", None, _FEW), 0
    e, sizes = evidence.e[free], np.abs(evidence.e[free]) / np.sqrt(1 - evidence.leverage[free])
    directions = {model.x: evidence.predictors()[0]} if model.x else {"the fitted value": evidence.values}
    directions |= dict(zip(model.inputs, evidence.predictors())) if len(model.inputs) <= 10 else {}
    directions = {name: tests.standardised(values[free]) for name, values in directions.items()}
    columns = (
        evidence.basis[free] / evidence.root_weights[free, None]
        if model.terms and evidence.q.shape[1] <= 12
        else tests.standardised(evidence.values[free])[:, None]
    )
    columns = columns[:, np.ptp(columns, axis=0) > 1e-9 * np.abs(columns).max(axis=0)]
    # Without leverage taken out, a few rows far along x would always look too quiet.
    test, failed = strongest(
        [tests.breusch_pagan(e, columns), tests.spread_trend(sizes, next(iter(directions.values())))]
    )
    if not failed:
        return verdict("equal-variance", True if test else None, "The scatter is even." if test else _FEW, test), 0
    # The likelihood of a variance that grows exponentially along one direction, or along its ranks.
    slopes = np.linspace(-3, 3, 61)
    fits = [
        (-len(e) / 2 * math.log(np.mean(e * e * np.exp(-np.clip(slope * z, -50, 50))) / np.mean(e * e)), slope, name)
        for name, along in directions.items()
        for z in (along, tests.standardised(tests.ranks(along)))
        for slope in slopes
    ]
    gain, slope, name = max(fits)
    if abs(slope) < 0.15 and len(e) > 1000:
        return verdict("equal-variance", True, "The scatter is uneven, but by too little to matter.", test), 0
    method = {"deming": "passing-bablok", "huber": "robust", "theil-sen": "robust"}.get(solution.method)
    remedy = (
        evidence.remedy(method=method)
        if method
        else {}
        if solution.method == "york"
        else evidence.remedy(cov="hac" if solution.method == "ar1" else "hc3")
    )
    how = "grows" if slope > 0 else "shrinks" if slope < 0 else "changes"
    message = (
        f"The scatter {how} with {name}{', beyond what the weights say' * bool(np.ptp(evidence.root_weights))}, so "
        "the standard errors are unreliable."
    )
    return verdict("equal-variance", False, message, test, remedy=remedy), gain - 1


def resistant_remedy(evidence: Evidence) -> dict[str, Any]:
    method = evidence.solution.method
    return (
        {}
        if method in ("york", "robust")
        else evidence.remedy(method="passing-bablok" if method == "deming" else "robust")
    )


def _shape_gains(e: Array) -> tuple[float, float]:
    """Return the log-likelihood that a shifted lognormal, and Student's t, gain over the normal."""
    n, e = len(e), tests.standardised(e)
    logs = [np.log(side * e - (side * e).min() + margin) for side in (1, -1) for margin in np.geomspace(0.03, 10, 12)]
    skewed = max(-n / 2 * math.log(z.var()) - z.sum() for z in logs)
    squares, tailed = (e - np.median(e)) ** 2, -math.inf
    for df in (1, 2, 3, 5, 8, 15):
        constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df / 2) / 2 + 0.5
        tailed = max(
            tailed,
            *(
                n * (constant - math.log(s)) - (df + 1) / 2 * np.log1p(squares / (df * s * s)).sum()
                for s in np.geomspace(0.1, 1, 14)
            ),
        )
    return skewed, tailed


def normality(evidence: Evidence) -> Finding:
    if evidence.solution.resistant:
        return verdict("normality", True, "This method does not rely on normal errors."), 0
    e = evidence.e[evidence.leverage < 1 - 1e-9]
    if len(e) < _ENOUGH or evidence.df < 4:
        return verdict("normality", None, _FEW), 0
    test = tests.shapiro_wilk(e)
    if not strongest([test], 0.01)[1]:
        return verdict("normality", True, "The residuals are near enough to normal.", test), 0
    skewed, tailed = _shape_gains(e)
    shape = "skewed" if skewed > max(tailed, 2) else "heavy-tailed" if tailed > 0 else "not bell-shaped"
    message = f"The residuals are {shape}, so prediction intervals{' and p-values' * (len(e) < 200)} are unreliable."
    # Heavy tails will explain almost any fault in part, so they must win by a margin.
    return verdict("normality", False, message, test, remedy=resistant_remedy(evidence)), max(skewed - 1, tailed - 4)
