"""Whether to trust a fit: one verdict for each assumption, with the likeliest cause of trouble first.

One fault trips several tests: an outlier spoils normality, and a curve looks like correlation from row to row. So
the failures are ranked by how much log-likelihood each one's remedy would gain.
"""

import math
from dataclasses import replace

import numpy as np

from squarely.data.source import listing
from squarely.inference import assumptions, unusual_rows
from squarely.inference.distributions import f_pvalue
from squarely.inference.evidence import Check, Evidence, Finding, verdict
from squarely.inference.fitted import Fitted
from squarely.inference.residual_tests import Test, standardised
from squarely.inference.statistics import overall_f
from squarely.models.evaluation import evaluate
from squarely.models.tree import Node, leaves, show

_ON_RESIDUALS = {
    "outliers": unusual_rows.outliers,  # first, since the next one asks what it found
    "linearity": assumptions.linearity,
    "independence": assumptions.independence,
    "equal-variance": assumptions.equal_variance,
    "normality": assumptions.normality,
}


def _correlation(evidence: Evidence) -> Finding:
    solution, model = evidence.solution, evidence.model
    if not (model.inputs or model.levels) or not solution.df:
        return verdict("correlation", None, "There are too few rows or predictors to tell."), 0
    f = overall_f(solution)
    test = Test("F", f.statistic, f.p)
    if (
        not (model.terms and model.terms.intercept and not model.terms.offset) and evidence.n > 2
    ):  # Compare with a constant all the same.
        share = min(
            float(np.mean(standardised(evidence.values) * standardised(evidence.observed.y.high))) ** 2, 1 - 1e-15
        )
        count = max(len(model.free) - 1, 1)
        statistic = share / count / (1 - share) * (evidence.n - count - 1)
        test = Test("F", statistic, f_pvalue(statistic, count, evidence.n - count - 1))
    if math.isnan(test.p) and not math.isnan(solution.r_squared):
        return verdict("correlation", None, "There are too few rows to tell."), 0
    if test.p < 0.05:
        return verdict("correlation", True, "The relation is more than chance.", test), 0
    others = model.x or "the predictors"
    return verdict(
        "correlation",
        False,
        f"These rows do not show that {model.response_name} depends on {others}: chance could give this fit.",
        test,
    ), -2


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


def _collinearity(evidence: Evidence) -> Finding:
    factors, model = inflation_factors(evidence), evidence.model
    if not factors:
        return verdict("collinearity", True, "No two predictors overlap."), 0
    worst = max(factors, key=factors.__getitem__)
    test, count = Test("variance inflation", factors[worst], math.nan), len(factors)
    chance = count * f_pvalue((factors[worst] - 1) * (evidence.n - count) / (count - 1), count - 1, evidence.n - count)
    if factors[worst] <= 10 or chance > 0.002:
        return verdict("collinearity", True, "The predictors are distinct enough.", test), 0
    message = (
        f"{listing([name for name, factor in factors.items() if factor > 10], 5)} nearly follow from the other "
        "predictors, so their separate "
        f"coefficients are poorly determined, though predictions are sound. Try leaving out `{worst}`."
    )
    named = evidence.fitted.options.get("data") is not None and model.kind == "plain"
    return verdict(
        "collinearity", False, message, test, remedy={"x": [x for x in model.inputs if x != worst]} if named else {}
    ), -1


def _run(fitted: Fitted) -> list[Check]:
    evidence = Evidence(fitted)
    findings = [_correlation(evidence)]
    for name, check in _ON_RESIDUALS.items():
        resisted = name == "outliers" and fitted.solution.resistant
        findings.append(
            (verdict(name, None, evidence.blind), 0)
            if evidence.blind and not resisted and not (name == "outliers" and evidence.wild and evidence.sigma)
            else check(evidence)
        )
    if len(evidence.suspects):  # A far cluster bends the residuals and makes them run in step. It is then the cause.
        rest, gain = Evidence(fitted, evidence.suspects), findings[1][1]
        for k, (found, own) in enumerate(findings):
            mimicked = found.passed is False and found.name in ("linearity", "independence") and own >= gain
            again = _ON_RESIDUALS[found.name](rest)[0] if mimicked and not rest.blind else None
            if mimicked and not (again and again.passed is False and again.test == found.test):
                findings[k] = (found, gain - 1)
    findings += [unusual_rows.leverage(evidence), _collinearity(evidence)]
    for name, value in fitted.solution.details.get("at_bound", {}).items():
        findings.append(
            (
                verdict(
                    "bounds",
                    False,
                    f"`{name}` is stuck at its bound, {value:g}. Widen the bound, or fix the parameter.",
                ),
                math.inf,
            )
        )
    checks = [
        check
        for check, gain in sorted(findings, key=lambda finding: -finding[1] if finding[0].passed is False else math.inf)
    ]
    if evidence.wild:
        note = f" (From a sample of {evidence.n:,} rows.)"
        checks = [replace(c, message=c.message + note) if c.name in list(_ON_RESIDUALS)[1:] else c for c in checks]
    return checks


def checks(fitted: Fitted) -> list[Check]:
    with np.errstate(all="ignore"):
        return [
            replace(check, rows=list(check.rows), remedy=dict(check.remedy))
            for check in fitted.once("checks", lambda: _run(fitted))
        ]
