"""One fit for each trailing window of rows."""

import numpy as np

from squarely.kernels import solve as solved
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans
from squarely.kernels.windows import roll
from squarely.models.problem import Observed, Problem
from squarely.solvers import segments
from squarely.solvers.linear import checked_variables, sum_segments, terms_of, weighting_of
from squarely.solvers.linear_curve import kernel_columns
from squarely.solvers.methods import Method
from squarely.solvers.segments import Results

# Windows that the running sums cannot settle are fitted afresh, up to this many rows in all or this many for each.
_REFITTED_ROWS, _REFITTED_EACH = 2 * 10**8, 200
_AT_ONCE = 50_000


def fit_windows(problem: Problem, observed: Observed, edges: Array, method: Method) -> Results:
    """Fit each (start, stop) in `edges`, which never fall."""
    if not method.sums_suffice(problem) or not observed.rows.size:
        return segments.fit_each(problem, observed, edges, method)
    terms, size = terms_of(problem), observed.rows.size
    variables, weighting = checked_variables(terms, observed), weighting_of(observed)
    some = [variable and variable.take(slice(None, None, size // 1000 + 1)) for variable in variables]
    usual = sum_segments(terms, some, weighting, np.array([[0, len(range(0, size, size // 1000 + 1))]]))
    assert usual is not None
    results, columns = segments.blank_results(problem, edges[:, 1] - edges[:, 0]), kernel_columns(variables)
    doubts = np.zeros(len(edges), bool)
    # Only an unweighted line's constant x is sure from these sums; other dependence may come from a far pivot.
    sure = not weighting and terms.is_line

    def piece(span: slice) -> None:
        out = np.empty((len(results.figures) + 2, span.stop - span.start))
        roll(columns, terms.layout, (terms.intercept, weighting, problem.yerr is not None), edges[span], usual[0], out)
        overflowed = ~np.isfinite(out[-1])
        status = results.status[span] = segments.judge(problem, results.n[span], out[:-2], out[-1])
        doubts[span] = np.where(
            status == segments.OK,
            ~(out[-2] <= solved.SECOND_PASS),
            (status != segments.TOO_FEW) & ~((status == segments.CONSTANT) & sure & ~overflowed),
        )
        results.figures[:, span] = out[:-2]

    longest = int(results.n.max())
    in_parallel(
        piece, spans(len(edges), max(min(len(edges) // max(8 * longest, 16_384), 4096), 1 + (len(edges) > 30_000)))
    )
    doubtful = np.flatnonzero(doubts)
    doubtful = doubtful[np.argsort(results.n[doubtful], kind="stable")]
    afforded = np.searchsorted(np.cumsum(results.n[doubtful]), max(_REFITTED_ROWS, _REFITTED_EACH * len(edges)))
    for first in range(0, afforded, _AT_ONCE):
        which = doubtful[first : min(first + _AT_ONCE, afforded)]
        afresh = segments.fit_linear(problem, observed, edges[which])
        results.figures[:, which], results.status[which] = afresh.figures, afresh.status
    left = doubtful[afforded:]
    results.status[left[results.status[left] == segments.OK]] = segments.TOO_CLOSE
    return results
