"""Whether to trust a fit: one verdict for each assumption, with the likeliest cause of trouble first.

One fault trips several tests: an outlier spoils normality, and a curve looks like correlation from row to row. So
the failures are ranked by how much log-likelihood each one's remedy would gain.
"""

import math
from dataclasses import replace

import numpy as np

from squarely.inference.checks.errors import independence, normality
from squarely.inference.checks.evidence import Check, Evidence, Finding
from squarely.inference.checks.outliers import outliers
from squarely.inference.checks.predictors import collinearity, correlation, leverage
from squarely.inference.checks.second_look import second_looks
from squarely.inference.checks.shape import linearity
from squarely.inference.checks.spread import equal_variance
from squarely.inference.fitted import Fitted

_SAMPLED = {
    "linearity": linearity,
    "independence": independence,
    "equal-variance": equal_variance,
    "normality": normality,
}
_CHECKS = {
    "correlation": correlation,
    **_SAMPLED,
    "outliers": outliers,
    "leverage": leverage,
    "collinearity": collinearity,
}


def _discount_mimics(evidence: Evidence, findings: dict[str, Finding]) -> None:
    """A far cluster bends the residuals and makes them run in step. Rank below it what goes away without it."""
    rest, gain = Evidence(evidence.fitted, evidence.suspects), findings["outliers"].gain
    for name in ("linearity", "independence"):
        found = findings[name]
        if found.passed is False and found.test and found.gain >= gain:
            again = _CHECKS[name](rest)
            if not (again.passed is False and again.test and again.test.name == found.test.name):
                findings[name] = found._replace(gain=gain - 1)


@np.errstate(all="ignore")
def _run(fitted: Fitted) -> list[Check]:
    evidence = Evidence(fitted)
    findings = {name: check(evidence) for name, check in _CHECKS.items()}
    for view, names in second_looks(evidence, findings):
        findings |= {name: _CHECKS[name](view) for name in names}
        evidence.suspects = view.suspects if "outliers" in names else evidence.suspects
    if len(evidence.suspects):
        _discount_mimics(evidence, findings)
    if stuck := fitted.solution.details.at_bound:
        message = " ".join(f"`{name}` is stuck at its bound, {value:g}." for name, value in stuck.items())
        findings["bounds"] = Finding(False, f"{message} Widen the bound, or fix the parameter.", gain=math.inf)
    for name in _SAMPLED if evidence.wild else ():
        findings[name] = findings[name]._replace(
            message=f"{findings[name].message} (From a sample of {evidence.n:,} rows.)"
        )
    order = sorted(findings, key=lambda name: -findings[name].gain if findings[name].passed is False else math.inf)
    return [findings[name].named(name) for name in order]


def checks(fitted: Fitted) -> list[Check]:
    """Return copies, so that a caller's edits do not reach the fit."""
    found = fitted.once("checks", lambda: _run(fitted))
    return [replace(check, rows=list(check.rows), remedy=dict(check.remedy)) for check in found]
