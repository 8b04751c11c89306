"""Whether the lines of several groups differ in slope."""

import numpy as np

from squarely.errors import FitError
from squarely.inference.distributions import f_pvalue
from squarely.inference.statistics import FTest
from squarely.solvers.solution import Solution, norm


@np.errstate(all="ignore")
def equal_slopes(solutions: list[Solution]) -> FTest:
    """For least squares, this is the F test of the interaction in an analysis of covariance. Otherwise it is Wald's."""
    if len(solutions) < 2 or not all(s.problem.model.terms and s.problem.model.terms.is_line for s in solutions):
        raise FitError("Testing whether slopes differ needs a straight line fitted to each of two or more groups.")
    slopes, errors = np.array([(s.params[-1], s.stderr[-1]) for s in solutions]).T
    df = float(sum(s.uncertainty.test_df for s in solutions))
    if all(s.is_classical and not s.known_errors for s in solutions):
        pooled = norm(np.array([s.sigma * np.sqrt(s.df) for s in solutions if s.df])) / np.sqrt(df)
        shares = np.array([1 / norm(s.curve.root[:, -1]) for s in solutions])
    else:
        pooled, shares = 1.0, 1 / errors
    common = np.average(slopes - slopes[0], weights=(shares / shares.max()) ** 2)
    f = float((norm((slopes - slopes[0] - common) * shares) / pooled) ** 2 / (len(slopes) - 1))
    return FTest(f, len(slopes) - 1, df, f_pvalue(f, len(slopes) - 1, df))
