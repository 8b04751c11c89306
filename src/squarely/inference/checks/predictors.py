"""Checks on the predictors: that y depends on them, that no few rows dominate them, and that they are distinct."""

import math

import numpy as np

from squarely.inference.checks.evidence import NO_PREDICTOR, TOO_FEW, Evidence, Finding
from squarely.inference.checks.residual_tests import Test, standardised
from squarely.inference.distributions import f_pvalue
from squarely.inference.influence import orthonormal
from squarely.inference.statistics import overall_f
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import Node, leaves, show
from squarely.models.model import Origin
from squarely.solvers.dataset import join
from squarely.table.source import listing


def correlation(evidence: Evidence) -> Finding:
    solution, model = evidence.solution, evidence.model
    if not (model.inputs or model.levels):
        return NO_PREDICTOR
    f = overall_f(solution)
    test = Test("F", f.statistic, f.p)
    holds_constant = model.terms and model.terms.intercept and not model.terms.offset
    if not holds_constant and evidence.n > 2:  # Compare the fit with a constant all the same.
        r = float(np.mean(standardised(evidence.values) * standardised(evidence.observed.y.high)))
        count = max(len(model.free) - 1, 1)
        statistic = r * r / count / max(1 - r * r, 1e-15) * (evidence.n - count - 1)
        test = Test("F", statistic, f_pvalue(statistic, count, evidence.n - count - 1))
    if not solution.df or (math.isnan(test.p) and not math.isnan(solution.estimates.r_squared)):
        return TOO_FEW
    if test.p < 0.05:
        return Finding(True, "The relation is more than chance.", test)
    y, x = model.response_name, model.x or "the predictors"
    return Finding(False, f"These rows do not show that {y} depends on {x}: chance could give this fit.", test, gain=-2)


def _deciding(columns: Array, order: Array, most: int) -> tuple[int, float]:
    """Return the fewest leading rows that hold nearly all the information in some direction, and their share."""
    q = orthonormal(columns)
    for k in range(1, most + 1):
        share = float(np.linalg.norm(q[order[:k]], 2) ** 2)
        if share > (0.9 if k == 1 else 0.95):
            return k, share
    return 0, float(np.sum(q[order[0]] ** 2))


def leverage(evidence: Evidence) -> Finding:
    model, observed, wild = evidence.model, evidence.observed, evidence.wild
    if wild:
        observed = join([observed, wild.take(np.flatnonzero(~np.isin(wild.rows.numbers, observed.rows.numbers)))])
    n = observed.rows.size
    if not model.inputs or n < 2 * len(model.free) + 3:
        return TOO_FEW if model.inputs else NO_PREDICTOR
    # The end rows of any curve carry much of it by nature, so judge where the rows lie, as a plane would see them.
    if model.terms and max(model.terms.degrees, default=0) == 1:
        columns = evidence.solution.curve.basis(observed.rows)
    else:
        xs = [observed.rows.columns[name].high for name in model.inputs]
        columns = np.column_stack([np.ones(n), *(standardised(np.log(x) if x.min() > 0 else x) for x in xs)])
    weights = observed.roots
    weights = weights / weights.max() * np.where(np.arange(n) < evidence.n, math.sqrt(evidence.solution.n / n), 1)
    hats = np.sum(orthonormal(columns * weights[:, None]) ** 2, axis=1)
    order, p = np.argsort(-hats, kind="stable"), columns.shape[1]
    count, share = _deciding(columns * weights[:, None], order, max(1, min(5, n // (5 * p))))
    # Pinning a row by its weight is the user's choice, and with many predictors some row lies far out by chance.
    chance = n * f_pvalue(share / max(1 - share, 1e-300) * (n - p) / max(p - 1, 1), max(p - 1, 1), n - p)
    test = Test("leverage", share, math.nan)
    if not count or chance > 0.002 or not (wild or _deciding(columns, order, count)[0]):
        return Finding(True, "No few rows decide the fit.", test)
    rows = sorted(observed.rows.number_array()[order[:count]].tolist())
    who, what = evidence.fitted.numbering.several(rows), "the slope" if model.is_line else "part of the fit"
    verb, pronoun = ("lies", "it") if count == 1 else ("lie", "them")
    message = (
        f"{who[0].upper()}{who[1:]} {verb} so far out as to decide {what} alone ({share:.0%} of the information). "
        f"Check {pronoun}, or measure in the gap."
    )
    return Finding(False, message, test, evidence.resistant_remedy() if share < 1 - 1e-12 else {}, rows=rows)


def inflation_factors(evidence: Evidence) -> dict[str, float]:
    """Return each predictor's variance inflation. Powers and products overlap by design, and are left out."""
    terms, rows = evidence.model.terms, evidence.observed.rows
    nodes: dict[str, Node] = {}
    for node in terms.variables if terms else ():
        if len(used := leaves(node, "column")) == 1 and not leaves(node, "level"):
            nodes.setdefault(used[0], node)
    if len(nodes) < 2 or evidence.n <= len(nodes):
        return {}
    z, squares = (
        np.array([standardised(evaluate(node, rows).high) for node in nodes.values()]),
        evidence.root_weights**2,
    )
    z = (z - (z @ squares / squares.sum())[:, None]) * evidence.root_weights
    _, values, vectors = np.linalg.svd(z.T / np.maximum(np.linalg.norm(z, axis=1), 1e-300), full_matrices=False)
    factors = np.sum((vectors / np.maximum(values, 1e-16)[:, None]) ** 2, axis=0)
    return {
        name if node.op == "column" else show(node): float(factor)
        for (name, node), factor in zip(nodes.items(), factors)
    }


def collinearity(evidence: Evidence) -> Finding:
    factors, model = inflation_factors(evidence), evidence.model
    if not factors:
        return Finding(True, "No two predictors overlap.")
    worst = max(factors, key=factors.__getitem__)
    test, count = Test("variance inflation", factors[worst], math.nan), len(factors)
    chance = count * f_pvalue((factors[worst] - 1) * (evidence.n - count) / (count - 1), count - 1, evidence.n - count)
    if factors[worst] <= 10 or chance > 0.002:
        return Finding(True, "The predictors are distinct enough.", test)
    tangled = listing([name for name, factor in factors.items() if factor > 10], 5)
    message = (
        f"{tangled} nearly follow from the other predictors, so their separate coefficients are poorly determined, "
        f"though predictions are sound. Try leaving out `{worst}`."
    )
    named = evidence.fitted.options.get("data") is not None and model.origin is Origin.PLAIN
    return Finding(False, message, test, {"x": [x for x in model.inputs if x != worst]} if named else {}, -1)
