"""Analyses of variance, from the solution alone.

Type 1 takes each term after those before it, and type 2 after all that do not contain it. Type 3 takes each after all
the others, with sum contrasts. Types 2 and 3 are Wald's tests, as in R's car, so they hold for any covariance: that of
type 2 is the statistic for a term together with those that contain it, less the statistic for those alone.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError, FitError
from squarely.inference.distributions import f_pvalue
from squarely.inference.hypotheses.wald import standardised
from squarely.inference.terms.contrasts import sum_contrasts
from squarely.inference.terms.structure import Term, terms_in, with_levels_for
from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import leaves
from squarely.models.model import Model
from squarely.solvers.solution import Solution, norm

TYPES = (1, 2, 3)


class _Row(NamedTuple):
    term: str
    df: float
    sum_sq: float
    f: float


class _Hypothesis(NamedTuple):
    """That some combinations of the parameters are zero, given that those which come first are."""

    term: str
    gaps: Array
    changes: Array  # a column for each, of its change for a step in each of the curve's coordinates
    given: int = 0


def _after_the_rest(solution: Solution) -> Iterator[_Hypothesis]:
    terms = terms_in(solution.problem.model)
    for term in terms:
        given = [k for other in terms if other.contains(term) for k in other.places]
        places = [*given, *term.places]
        yield _Hypothesis(term.name, solution.params[places], solution.curve.root[:, places], len(given))


def _with_sum_contrasts(solution: Solution) -> Iterator[_Hypothesis]:
    model = solution.problem.model
    assert model.terms
    contrasts, owners = sum_contrasts(with_levels_for(model, bool))
    intercept = [Term(model.free[0], range(1), frozenset())] if model.terms.intercept else []
    for term in (*intercept, *terms_in(model)):
        own = contrasts[np.isin(owners, term.places)]
        yield _Hypothesis(term.name, own @ solution.params, solution.curve.root @ own.T)


def _by_wald(solution: Solution, hypothesis: _Hypothesis) -> _Row:
    term, gaps, changes, given = hypothesis
    df = len(gaps) - given
    length = norm(standardised(gaps, changes, 1.0)[given:]) if solution.is_classical else math.nan
    if solution.is_classical:
        ratio = length / np.float64(solution.uncertainty.mix)
    else:
        ratio = norm(standardised(gaps, changes, solution.uncertainty.mix)[given:])
    return _Row(term, df, length**2, ratio**2 / df)


def _in_sequence(solution: Solution) -> Iterator[_Row]:
    effects = solution.estimates.effects
    if effects is None or solution.uncertainty.cov_type != "classical":
        raise FitError(
            "A sequential analysis of variance is for least squares with classical errors. "
            "Ask for type 2 or 3, which test each term with this fit's own covariance."
        )
    for term in terms_in(solution.problem.model):
        length, df = norm(effects[term.places]), len(term.places)
        yield _Row(term.name, df, length**2, (length / np.float64(solution.sigma)) ** 2 / df)


def _confounds_terms(model: Model) -> bool:
    """Say whether an undefined coefficient may have a value in a model without some term that it is not part of.

    It cannot if it is of every factor in the relations that the empty cells cause. Then leaving it out changes no test.
    """
    terms = with_levels_for(model, bool).terms
    assert terms
    patterns = [rf"(^|:){re.escape(factor)}(\[|:|$)" for factor in dict(leaves(terms.unknown, "level"))]
    return not all(re.search(pattern, name) for pattern in patterns for name in model.undefined)


def _check(model: Model, kind: int) -> None:
    if isinstance(kind, bool) or kind not in TYPES:
        raise DataError(f"The type of an analysis of variance is 1, 2 or 3, not {kind!r}.")
    if not model.terms or model.responses:
        raise FitError(
            "An analysis of variance is for a line, a polynomial or a formula such as y ~ x*group. "
            "To test other models, use test() or compare()."
        )
    if model.undefined and (kind == 3 or (kind == 2 and _confounds_terms(model))):
        empty = " ".join(remark for remark in model.remarks if model.undefined[0] in remark)
        rule = (
            "rows in every cell, so use type 2"
            if kind == 3
            else "empty cells in one interaction at most, so use compare()"
        )
        raise FitError(f"Type {kind} needs {rule}. {empty}")
    if kind > 1 and model.levels and len(model.fixed) > len(model.undefined):
        raise FitError(f"Type {kind} tests whole terms, which `fixed` breaks up. Write the fixed part as an offset().")


@np.errstate(all="ignore")
def anova(solution: Solution, kind: int = 1) -> dict[str, list[str] | Array]:
    """Return a row for each term and one for the residuals. Only classical errors have sums of squares."""
    _check(solution.problem.model, kind)
    if kind == 1:
        rows, error_df = list(_in_sequence(solution)), float(solution.df)
    else:
        hypotheses = _after_the_rest(solution) if kind == 2 else _with_sum_contrasts(solution)
        rows, error_df = [_by_wald(solution, each) for each in hypotheses], float(solution.uncertainty.test_df)
    has_squares = kind == 1 or (solution.is_classical and not solution.known_errors)
    rows.append(_Row("Residuals", error_df, solution.estimates.rss if has_squares else math.nan, math.nan))
    dfs, squares, f = np.array([row[1:] for row in rows]).T
    return {
        "term": [row.term for row in rows],
        "df": dfs.astype(int) if error_df.is_integer() else dfs,
        "sum_sq": squares,
        "mean_sq": squares / dfs,
        "f": f,
        "p": np.array([f_pvalue(row.f, row.df, error_df) for row in rows]),
    }
