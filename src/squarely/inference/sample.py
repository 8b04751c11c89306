"""The rows that checks and plots look at: all of them, or a sample together with the wildest of the rest."""

from functools import partial
from typing import NamedTuple

import numpy as np

from squarely.inference.fitted import Fitted
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.dataset import join
from squarely.solvers.solution import Details, Solution

CHECKED_ROWS = 50_000
RUN = 50  # Rows are sampled in runs, which keep their serial correlation.
_WILD = 200  # the most rows that are kept for lying far from the fit
_FAR = 4  # residual SDs
_ENDS_OF = 10  # The rows at the ends of this many predictors are kept.
_CHECK_WORK = 2 * 10**7  # rows times parameters², which bounds the cost of the checks' regressions
_ROWS_PER_PARAMETER = 20  # the fewest that the checks are given


class Sample(NamedTuple):
    usual: Observed
    wild: Observed | None  # the rows furthest from the fit or at the ends of x; None if `usual` is every row


def linearised(solution: Solution, observed: Observed) -> Observed:
    return observed.noise.linearised(observed, solution.problem.model, solution.params)


def weighted_residuals(solution: Solution, observed: Observed) -> Array:
    residuals = solution.curve.residuals(observed.rows, observed.y)
    return observed.noise.standardise(observed, residuals, solution.problem.model, solution.params)


def ends_of(solution: Solution, observed: Observed) -> Array:
    """Return the places of the rows with the least and the greatest value of each predictor."""
    inputs = solution.problem.model.inputs[:_ENDS_OF] if observed.rows.size else ()
    return np.array([end(observed.rows.columns[name].high) for name in inputs for end in (np.argmin, np.argmax)], int)


def _wildest(solution: Solution, observed: Observed) -> Observed:
    sizes = np.abs(weighted_residuals(solution, observed))
    far = np.flatnonzero(sizes > _FAR * solution.sigma)
    far = far[np.argsort(-sizes[far], kind="stable")[:_WILD]]
    return observed.take(np.union1d(far, ends_of(solution, observed)))


def _sample(solution: Solution, share: float, observed: Observed) -> Sample:
    n = observed.rows.size
    random = np.random.default_rng(int(observed.rows.numbers[0]) if n else 0)
    runs = np.flatnonzero(random.random(-(-n // RUN)) < share)
    chosen = (runs[:, None] * RUN + np.arange(RUN)).ravel()
    return Sample(observed.take(chosen[chosen < n]), _wildest(solution, observed))


def _combine(solution: Solution, parts: list[Sample]) -> Sample:
    wild = _wildest(solution, join([part.wild for part in parts if part.wild]))
    return Sample(join([part.usual for part in parts]), wild)


def sample_of(fitted: Fitted, most: int = CHECKED_ROWS) -> Sample:
    solution = fitted.solution._replace(details=Details())
    most = min(most, max(_CHECK_WORK // len(solution.params) ** 2, _ROWS_PER_PARAMETER * len(solution.params)))
    if solution.n <= most:
        return Sample(fitted.dataset.load(), None)
    of_batch = partial(_sample, solution, most / solution.n)
    return fitted.once(("sample", most), lambda: fitted.dataset.reduce(of_batch, partial(_combine, solution)))
