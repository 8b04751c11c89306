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
_RUN = 50  # Rows are sampled in runs, which keep their serial correlation.
_WILD = 200


class Sample(NamedTuple):
    usual: Observed
    wild: (
        Observed | None
    )  # of all the rows, those furthest from the fit or at the ends of x; None if none were left out


def weighted_residuals(solution: Solution, observed: Observed) -> Array:
    return observed.noise.standardise(observed, solution.curve.residuals(observed.rows, observed.y), solution.params)


def _wildest(solution: Solution, observed: Observed) -> Observed:
    sizes = np.abs(weighted_residuals(solution, observed))
    far = np.flatnonzero(sizes > 4 * solution.sigma)
    far = far[np.argsort(-sizes[far], kind="stable")[:_WILD]]
    columns = [observed.rows.columns[name].high for name in solution.problem.model.inputs[:10]] if len(sizes) else []
    return observed.take(np.union1d(far, np.array([end(x) for x in columns for end in (np.argmin, np.argmax)], int)))


def _sample(solution: Solution, share: float, observed: Observed) -> Sample:
    n = observed.rows.size
    random = np.random.default_rng(int(observed.rows.numbers[0]) if n else 0)
    runs = np.flatnonzero(random.random(-(-n // _RUN)) < share)
    chosen = (runs[:, None] * _RUN + np.arange(_RUN)).ravel()
    return Sample(observed.take(chosen[chosen < n]), _wildest(solution, observed))


def _combine(solution: Solution, parts: list[Sample]) -> Sample:
    return Sample(
        join([part.usual for part in parts]), _wildest(solution, join([part.wild for part in parts if part.wild]))
    )


def sample_of(fitted: Fitted, most: int = CHECKED_ROWS) -> Sample:
    solution = fitted.solution._replace(details=Details())
    most = min(most, max(2 * 10**7 // len(solution.params) ** 2, 20 * len(solution.params)))
    if solution.n <= most:
        return Sample(fitted.dataset.load(), None)
    return fitted.once(
        ("sample", most),
        lambda: fitted.dataset.reduce(partial(_sample, solution, most / solution.n), partial(_combine, solution)),
    )
