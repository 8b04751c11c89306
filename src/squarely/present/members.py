"""A fit's members as strict JSON."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from squarely.inference import estimates, statistics
from squarely.inference.fitted import Fitted
from squarely.present.equation import equation
from squarely.present.summary import notes
from squarely.solvers.solution import Solution
from squarely.table.rows import FILE_STEP


def strict(value: Any) -> Any:
    """Convert to what JSON allows: null for undefined, "inf" for an infinity, and ISO text for a time."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if hasattr(value, "tolist") or hasattr(value, "to_list"):
        return strict(value.tolist() if hasattr(value, "tolist") else value.to_list())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def records(table: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(table, row)) for row in zip(*map(strict, table.values()))]


def details(solution: Solution) -> dict[str, Any]:
    found = solution.details._replace(
        r=None, at_bound=solution.details.at_bound and dict(solution.details.at_bound)
    ).figures()
    if "downweighted" in found:
        found["downweighted"] = [row % FILE_STEP for row in found["downweighted"]]
    return (
        found
        | {"time": {name: {"per": c.per, "origin": c.show_origin()} for name, c in solution.problem.clocks.items()}}
        if solution.problem.clocks
        else found
    )


def members(fitted: Fitted, level: float = 0.95) -> dict[str, Any]:
    solution = fitted.solution
    model, f, (chi2, chi2_p) = solution.problem.model, statistics.overall_f(solution), statistics.chi_square(solution)
    intercept, slope = estimates.line_coefficients(solution)
    return {
        "equation": equation(solution),
        "x": [*model.inputs, *model.levels],
        "y": model.response_name,
        "method": solution.method.name,
        "params": estimates.values(solution),
        "stderr": estimates.errors(solution),
        "tvalues": estimates.by_name(solution, estimates.t_values(solution).tolist()),
        "pvalues": estimates.p_values(solution),
        "log10_pvalues": estimates.log10_p_values(solution),
        "level": level,
        "conf_int": estimates.intervals(fitted, level),
        "cov": estimates.covariance(solution),
        "cov_type": solution.uncertainty.cov_type,
        "slope": slope,
        "intercept": intercept,
        "r": statistics.correlation(solution),
        "r_squared": solution.estimates.r_squared,
        "r_squared_centred": statistics.is_centred(solution),
        "adj_r_squared": statistics.adjusted_r_squared(solution),
        "rss": solution.estimates.rss,
        "residual_sd": solution.sigma,
        "n": solution.n,
        "n_dropped": solution.counts.incomplete,
        "n_excluded": solution.counts.excluded,
        "df": solution.df,
        "f_statistic": f.statistic,
        "f_pvalue": f.p,
        "chi_squared": chi2,
        "chi_squared_pvalue": chi2_p,
        "log_likelihood": statistics.log_likelihood(solution),
        "aic": statistics.aic(solution),
        "bic": statistics.bic(solution),
        "digits": solution.uncertainty.digits,
        "details": details(solution),
        "notes": notes(fitted),
    }


def check_records(checks: Any) -> list[dict[str, Any]]:
    return [asdict(check) for check in checks]
