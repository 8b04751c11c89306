"""The check that the errors are of equal variance, and of any stated size."""

import math
from typing import Any

import numpy as np

from squarely.inference import statistics
from squarely.inference.checks import residual_tests as tests
from squarely.inference.checks.evidence import ALPHA, ENOUGH, TOO_FEW, Evidence, Finding, strongest
from squarely.inference.distributions import chi_square_pvalue
from squarely.inference.influence import orthonormal
from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import column, show


def _spread_remedy(evidence: Evidence) -> dict[str, Any]:
    changes = evidence.solution.method.for_unequal_scatter
    return evidence.remedy(**changes) if changes else {}


def _best_fan(e: Array, directions: dict[str, Array]) -> tuple[float, float, str]:
    """Fit a variance that grows exponentially along a direction or its ranks. Return the gain, rate and direction."""
    squares = e * e / np.mean(e * e)
    return max(
        (-len(e) / 2 * math.log(np.mean(squares * np.exp(-np.clip(rate * z, -50, 50)))), rate, name)
        for name, along in directions.items()
        for z in (along, tests.standardised(tests.ranks(along)))
        for rate in np.linspace(-3, 3, 61)
    )


def _power_fan(evidence: Evidence) -> tuple[float, int | None]:
    """Refit with variances that are powers of x. Return the best gain, and the power 1 or 2 if that does as well."""
    x, problem = evidence.predictors()[0] if evidence.model.x else None, evidence.solution.problem
    if x is None or not 0 < 2 * x.min() < x.max() or problem.noise.rule or problem.clocks or evidence.rho:
        return 0.0, None
    logs, gains = np.log(x) - np.log(x).mean(), {}
    for power in (0.5, 1, 1.5, 2, 2.5, 3, 4):
        roots = np.exp(np.clip(-power / 2 * logs, -100, 100))
        q, e = orthonormal(evidence.q * roots[:, None]), evidence.e * roots
        e = e - q @ (e @ q)
        gains[power] = -evidence.n / 2 * math.log(max(e @ e, 1e-300) / (evidence.e @ evidence.e))
    best, simple = max(gains.values()), max((1, 2), key=gains.__getitem__)
    return best, simple if gains[simple] > best - 3 else None


def _size_of_errors(evidence: Evidence) -> Finding | None:
    """Compare the scatter with the stated errors, where it is even."""
    solution = evidence.solution
    chi_squared, p = statistics.chi_square(solution)
    if not (p < ALPHA / 8 and chi_squared > 1.2 * solution.df):
        return None
    message = (
        f"The scatter is {math.sqrt(chi_squared / solution.df):.2g} times what the stated errors allow, "
        "so the standard errors are too small."
    )
    yerr, remedy = solution.problem.noise.rule, {}
    if yerr and isinstance(evidence.fitted.options.get("yerr"), str | float) and solution.problem.noise.rows_separate:
        remedy = {"yerr": None, "weights": f"1/({show(yerr)})^2"}  # The scatter then sets their size.
    return Finding(False, message, tests.Test("chi-square", chi_squared, p), remedy)


def _evenness(evidence: Evidence) -> Finding:
    solution, model, free = evidence.solution, evidence.model, evidence.leverage < 1 - 1e-9
    if solution.uncertainty.cov_type != "classical" or solution.method.allows_unequal_scatter:
        return Finding(True, "The standard errors allow for unequal scatter.")
    if evidence.blind or free.sum() < ENOUGH or evidence.df < 4 or not np.ptp(evidence.values[free]):
        return evidence.blind or TOO_FEW
    e, directions = evidence.e[free], {} if model.x else {"the fitted value": evidence.values}
    directions |= dict(zip(model.inputs, evidence.predictors())) if len(model.inputs) <= 10 else {}
    directions = {name: tests.standardised(values[free]) for name, values in directions.items()}
    columns = tests.standardised(evidence.values[free])[:, None]
    if model.terms and evidence.q.shape[1] <= 12:
        columns = evidence.basis[free] / evidence.root_weights[free, None]
        columns = columns[:, np.ptp(columns, axis=0) > 1e-9 * np.abs(columns).max(axis=0)]
    # Without leverage taken out, the rows far along x would always look too quiet.
    trend = tests.spread_trend(np.abs(e) / np.sqrt(1 - evidence.leverage[free]), next(iter(directions.values())))
    test, failed = strongest([tests.breusch_pagan(e, columns), trend])
    refitted, power = _power_fan(evidence)
    # A very wide fan drags the fit, and so hides from tests on its residuals.
    if not failed and refitted > max(8, len(e) / 4):
        test, failed = tests.Test("likelihood ratio", 2 * refitted, chi_square_pvalue(2 * refitted, 1)), True
    if not failed:
        return Finding(True, "The scatter is even.", test) if test else TOO_FEW
    gain, rate, name = _best_fan(e, directions)
    if abs(rate) < 0.15 and len(e) > 1000:
        return Finding(True, "The scatter is uneven, but by too little to matter.", test)
    beyond = ", beyond what the weights say" if np.ptp(evidence.root_weights) else ""
    verb = "grows" if rate > 0 or refitted > gain + 3 else "shrinks"
    message = f"The scatter {verb} with {name}{beyond}, so the standard errors are unreliable."
    if power and refitted > gain - 1 and solution.method.is_least_squares:
        # With enough rows, sandwich errors cost little, and cover for weights that are only roughly right.
        remedy = {"weights": f"1/{show(column(name))}" + "^2" * (power == 2)} | ({"cov": "hc3"} if len(e) >= 40 else {})
        return Finding(False, message, test, remedy, refitted - 1)
    return Finding(False, message, test, _spread_remedy(evidence), max(gain, refitted) - 1)


def equal_variance(evidence: Evidence) -> Finding:
    found = _evenness(evidence)
    return found if found.passed is False else _size_of_errors(evidence) or found
