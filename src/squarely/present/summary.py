"""A fit on one screen: the equation, a sentence, the table, the figures, and whatever else must be said."""

import math

from squarely.inference import estimates, statistics
from squarely.inference.fitted import Fitted
from squarely.models.expressions.tree import show
from squarely.models.model import Origin
from squarely.models.named import CURVES
from squarely.present.equation import equation
from squarely.present.text import Text, against, figure, flowed, p_value, paragraph, percent, share, table
from squarely.solvers.solution import Solution

_STRENGTHS = (
    (1.0, "perfect"),
    (0.9, "very strong"),
    (0.7, "strong"),
    (0.4, "moderate"),
    (0.2, "weak"),
    (0.0, "negligible"),
)


def sentence(solution: Solution) -> str:
    model, r = solution.problem.model, statistics.correlation(solution)
    y = model.response_name
    if not (model.terms and model.terms.is_line):
        if math.isnan(solution.estimates.r_squared):
            return f"{y} does not vary, so there is nothing to explain."
        among = " among the rows that count" * (solution.method.is_resistant)
        what = "sum of squares" if not statistics.is_centred(solution) else "variation"
        return (
            f"The model accounts for {100 * float(share(max(solution.estimates.r_squared, 0))):.14g}% of the {what} "
            f"of {y}{among}."
        )
    slope = estimates.line_coefficients(solution)[1] if not model.fixed else float(solution.params[-1])
    x = model.x if model.is_line else show(model.terms.variables[0])
    clock = solution.problem.clocks.get(str(x))
    step = f"per {clock.per}" if clock else f"per unit of {x}"
    trend = (
        f"{y} {'rises' if slope > 0 else 'falls'} by {figure(abs(slope))} {step}"
        if slope
        else f"{y} does not change with {x}"
    )
    if math.isnan(r):
        return f"{trend}; the correlation is undefined."
    return (
        f"{trend}; the correlation is {next(word for least, word in _STRENGTHS if abs(r) >= least)} (r = {share(r)})."
    )


def coefficient_table(fitted: Fitted, level: float = 0.95) -> tuple[list[str], list[list[str]]]:
    solution = fitted.solution
    errors, intervals, p = estimates.errors(solution), estimates.intervals(fitted, level), estimates.p_values(solution)
    t, rows = estimates.by_name(solution, estimates.t_values(solution).tolist()), []
    for name, value in estimates.values(solution).items():
        if name in solution.problem.model.fixed or name in (solution.details.at_bound or ()):
            rows.append(
                [name, figure(value, 10), "fixed" if name in solution.problem.model.fixed else "at bound", "", "", ""]
            )
            continue
        error, (low, high) = errors[name], intervals[name]
        interval = "undefined" if math.isnan(low) else f"{against(low, error)} to {against(high, error)}"
        rows.append([name, against(value, error, 6), figure(error), figure(t[name], 3), p_value(p[name]), interval])
    kind = {"wald": "interval"}.get(kind := estimates.interval_kind(solution), f"{kind} int.")
    return [
        "",
        "estimate",
        "std. error",
        "z" if solution.uncertainty.test_df == math.inf else "t",
        "p",
        f"{percent(level)} {kind}",
    ], rows


def figures(solution: Solution) -> list[tuple[str, str]]:
    f, (chi2, chi2_p) = statistics.overall_f(solution), statistics.chi_square(solution)
    items = [("rows", f"{solution.n:,}")]
    items += [("R²" if statistics.is_centred(solution) else "R² (uncentred)", share(solution.estimates.r_squared))]
    items += [("adjusted R²", share(statistics.adjusted_r_squared(solution)))]
    if solution.known_errors:
        items += [
            ("χ²", f"{figure(chi2)} on {solution.df:,} df (p {p_value(chi2_p, True)})"),
            ("χ²/df", figure(solution.sigma * solution.sigma)),
        ]
    else:
        items += [
            (
                "residual SD" if not solution.method.is_resistant else "robust scale",
                f"{figure(solution.sigma)} on {solution.df:,} df",
            )
        ]
    if f.df1 and solution.problem.model.terms and solution.method.is_least_squares:
        items += [("F", figure(f.statistic) if math.isnan(f.p) else f"{figure(f.statistic)} (p {p_value(f.p, True)})")]
    if not math.isnan(solution.estimates.log_weight):
        items += [("AIC", against(statistics.aic(solution), 1)), ("BIC", against(statistics.bic(solution), 1))]
    return items


def _method_note(solution: Solution) -> str | None:
    rho, ratio = solution.details.rho, solution.details.variance_ratio
    return solution.method.description.format(
        rho=None if rho is None else figure(rho, 3),
        variance_ratio="1 (orthogonal)" if ratio == 1 else f"{ratio or 0:g}",
    )


def _error_notes(solution: Solution) -> list[str]:
    problem, details, said = solution.problem, solution.details, []
    weights, yerr = map(problem.noise.trees().get, ("weights", "yerr"))
    if weights:
        said.append(f"Weighted by {show(weights)}: relative weights, so the errors are rescaled by the scatter.")
    if solution.known_errors and solution.uncertainty.cov_type == "classical":
        p = statistics.chi_square(solution)[1]
        said.append("The error bars are taken as absolute: the errors are not rescaled.")
        if p < 0.001:
            said.append("The scatter is far greater than the error bars allow, so the intervals are too narrow.")
        if p > 0.999:
            said.append("The scatter is far less than the error bars imply.")
    elif yerr and solution.method.estimates_correlation:
        said.append("The error bars set only relative weights here: the errors are rescaled by the scatter.")
    if yerr and problem.model.response.op != "column":
        said.append(f"On that scale, the error bars are {show(yerr)}.")
    if problem.cluster:
        said.append(f"Standard errors are clustered by {problem.cluster} ({details.clusters:,} clusters).")
    elif solution.uncertainty.cov_type != "classical":
        said.append(
            f"Standard errors are {solution.uncertainty.cov_type.upper()}"
            + (f" (Newey-West, {details.lags} lags)." if details.lags is not None else ".")
        )
    if not solution.df:
        said.append("There are only as many rows as parameters, so the scatter cannot be measured.")
    elif solution.uncertainty.digits < 1:
        said.append(
            "The fit is closer than one pass over the rows can resolve: no digits of the standard errors are known."
        )
    elif solution.uncertainty.digits < 14:
        said.append(
            f"The problem is ill-conditioned: rely on about {math.floor(solution.uncertainty.digits)} digits "
            "of these results."
        )
    return said


def notes(fitted: Fitted) -> list[str]:
    solution = fitted.solution
    model, said = solution.problem.model, []
    said += [clock.note(column) for column, clock in solution.problem.clocks.items()]
    if name := model.curve_name:
        said.append(
            f"Model ({name}): {show(model.response)} = {show(model.right)}. {CURVES[name].remark or ''}".strip()
        )
    elif model.origin is Origin.EQUATION and model.text:
        said.append(f"Parameters: {', '.join(model.names)}. Columns: {', '.join(model.inputs) or 'none'}.")
    if model.response.op != "column":
        said.append(
            f"The squares minimised, and all predictions, are on the scale of {model.response_name}: "
            "a different fit from one to the untransformed values."
        )
    said += [note for note in (_method_note(solution), *_error_notes(solution), *solution.notes) if note]
    if rows := solution.details.downweighted:
        what = (
            "Counted for less than half"
            if solution.details.scale is not None
            else "Far from the line, and so of little influence"
        )
        said.append(f"{what}: {fitted.numbering.several(rows, 12)}.")
    if solution.counts.incomplete:
        said.append(
            f"Dropped {solution.counts.incomplete:,} row{'s' * (solution.counts.incomplete > 1)} with a missing value."
        )
    if solution.counts.excluded:
        said.append(f"Excluded {solution.counts.excluded:,} row{'s' * (solution.counts.excluded > 1)}, as asked.")
    if solution.counts.weightless:
        said.append(
            f"Left out {solution.counts.weightless:,} row{'s' * (solution.counts.weightless > 1)} of zero weight."
        )
    if reading := fitted.reading_notes():
        said.append(f"Read as: {'; '.join(reading)}.")
    return said


def summary(fitted: Fitted, level: float = 0.95) -> Text:
    solution = fitted.solution
    header, rows = coefficient_table(fitted, level)
    if max(map(len, (text := table(header, rows)).splitlines())) > 80:  # t is the first column to give way.
        text = table(header[:3] + header[4:], [row[:3] + row[4:] for row in rows])
    blocks = [
        paragraph(equation(solution), "", "    "),
        paragraph(sentence(solution)),
        text,
        flowed([f"{name} {value}" for name, value in figures(solution)])
        + "".join("\n" + paragraph(note) for note in notes(fitted)),
    ]
    return Text("\n\n".join(blocks))
