"""One fit for each trailing window of rows."""

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.linear import solve as solved
from squarely.kernels.linear import state as summed
from squarely.kernels.linear.blocks import WEIGHTS
from squarely.kernels.linear.windows import roll
from squarely.kernels.threads import in_parallel, spans
from squarely.noise.base import Observed
from squarely.solvers.linear.curve import kernel_columns
from squarely.solvers.linear.sums import checked_variables, terms_of
from squarely.solvers.many import segments
from squarely.solvers.many.segments import Results
from squarely.solvers.problem import Problem
from squarely.solvers.solving import Settings
from squarely.table.rows import Numbers

# Windows that the running sums cannot settle are fitted afresh, up to this many rows in all or this many for each.
_REFITTED_ROWS, _REFITTED_EACH = 2 * 10**8, 200
_AT_ONCE = 50_000  # windows refitted together
_PIECE = 32_768  # windows that are worth a thread


def _usual(variables: list[Numbers | None], weighting: int) -> Array:
    """Return a scale and a rounding for the weight and for each variable, judged from some of the rows."""
    usual = np.zeros((summed.SUMS, len(variables)))
    usual[summed.SCALE] = 1.0
    for v, variable in enumerate(variables):
        if variable:
            some = variable.high[:: len(variable.high) // 1000 + 1]
            size = float(np.median(np.abs(some)) or np.abs(some).max() or 1.0)
            usual[summed.SCALE, v] = summed.scale_for(size if v else size**0.5 if weighting == WEIGHTS else 1 / size)
            usual[summed.ROUNDING, v] = variable.rounding * bool((some % 1).any() or size > 2**53)
    return usual


def fit_windows(problem: Problem, observed: Observed, starts: Array, stops: Array, settings: Settings) -> Results:
    """Fit the rows from each start to its stop. Neither ever falls."""
    if not settings.sums_suffice(problem) or not observed.rows.size:
        return segments.fit_each(problem, observed, np.column_stack([starts, stops]), settings)
    terms, weighting = terms_of(problem), observed.noise.weighting
    variables = checked_variables(terms, observed)
    usual, columns = _usual(variables, weighting), kernel_columns(variables)
    count, options = len(starts), (terms.intercept, weighting, problem.noise.is_absolute)
    results, doubts = segments.blank_results(problem, np.empty(count, np.int64)), np.zeros(count, bool)
    # Only an unweighted line's constant x is sure from these sums; other dependence may come from a far pivot.
    sure = not weighting and terms.is_line

    def piece(span: slice) -> None:
        n = np.subtract(stops[span], starts[span], out=results.n[span])
        out = roll(columns, terms.layout, options, starts[span], stops[span], usual)
        figures, (error, dependent) = out[:-2], out[-2:]
        status = results.status[span] = segments.judge(problem, n, figures, dependent)
        results.figures[:, span], doubts[span] = figures, ~(error <= solved.SECOND_PASS)
        odd = np.flatnonzero(status)
        doubts[span.start + odd] = (status[odd] != segments.TOO_FEW) & ~(sure & (dependent[odd] == 1))

    step = count // 1000 + 1  # Each piece sums its first window afresh, so pieces should be several windows long.
    piece_length = max(8 * int((stops[::step] - starts[::step]).max()), _PIECE)
    in_parallel(piece, spans(count, max(min(count // piece_length, 4096), 1 + (count > 30_000))))
    _refit(problem, observed, starts, stops, np.flatnonzero(doubts), results)
    return results


def _refit(problem: Problem, observed: Observed, starts: Array, stops: Array, which: Array, results: Results) -> None:
    """Fit the doubtful windows afresh, the shortest first, and mark those that are past the budget."""
    which = which[np.argsort(results.n[which], kind="stable")]
    afforded = np.searchsorted(np.cumsum(results.n[which]), max(_REFITTED_ROWS, _REFITTED_EACH * len(starts)))
    for first in range(0, afforded, _AT_ONCE):
        some = which[first : min(first + _AT_ONCE, afforded)]
        afresh = segments.fit_linear(problem, observed, np.column_stack([starts[some], stops[some]]))
        results.figures[:, some], results.status[some] = afresh.figures, afresh.status
    left = which[afforded:]
    results.status[left[results.status[left] == segments.OK]] = segments.TOO_CLOSE
