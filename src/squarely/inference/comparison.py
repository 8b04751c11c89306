"""Ranking fits of the same rows by AICc, with an F test where one model contains another."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from squarely.errors import DataError, SquarelyError
from squarely.inference import statistics
from squarely.inference.distributions import f_pvalue
from squarely.inference.fitted import Fitted
from squarely.inference.influence import orthonormal
from squarely.inference.sample import sample_of
from squarely.noise.base import Observed
from squarely.noise.weights import Weights
from squarely.solvers.solution import Solution, norm
from squarely.table.rows import Numbers, Rows


def _checksum(observed: Observed) -> int:
    """Sum the bits of the response and the weights, so that the order and the batching do not matter."""
    columns = [observed.y.high + 0.0, observed.roots.astype(np.float32).astype(float)]
    return sum(int(column.view(np.uint64).sum()) for column in columns) % 2**64


def _total(parts: list[int]) -> int:
    return sum(parts) % 2**64


def _check_comparable(fits: Sequence[Fitted], labels: Sequence[str]) -> None:
    first = fits[0].solution
    for fitted, label in zip(fits, labels):
        solution = fitted.solution
        if math.isnan(solution.estimates.log_weight):
            raise DataError(
                f"{label} is a {solution.method.name} fit, which has no likelihood to compare. "
                "Compare least-squares fits."
            )
        if solution.n != first.n:
            raise DataError(
                f"The fits must be of the same rows, but {labels[0]} has {first.n} and {label} has "
                f"{solution.n}. Drop the incomplete rows first."
            )
    if all(fitted.has_rows for fitted in fits):
        marks: list[Any] = [
            fitted.once("checksum", partial(fitted.dataset.reduce, _checksum, _total)) for fitted in fits
        ]
    else:
        marks = [
            (fitted.solution.problem.model.response_name, isinstance(fitted.solution.problem.noise, Weights))
            for fitted in fits
        ]
    for fitted, label, mark in zip(fits, labels, marks):
        if mark != marks[0] or fitted.solution.known_errors != first.known_errors:
            raise DataError(
                f"{labels[0]} and {label} differ in their response or their weights, so their likelihoods "
                "cannot be compared."
            )


def _contains(large: Fitted, small: Fitted) -> bool:
    """Say whether the larger model can make the smaller one's curve exactly."""
    big, little = large.solution, small.solution
    if not (large.has_rows and small.has_rows and big.is_classical and little.is_classical):
        return False
    observed, own = sample_of(large, 2000).usual, sample_of(small, 2000).usual
    rows: Rows = own.rows
    if not np.array_equal(observed.y.high, own.y.high):
        return False
    values = little.curve.values(rows)
    if big.problem.model.terms:
        q = orthonormal(big.curve.basis(observed.rows))
        inner = np.column_stack([orthonormal(little.curve.basis(rows)), values - big.curve.values(observed.rows)])
        return bool(
            np.all(
                norm(inner - q @ (q.T @ inner), axis=0)
                <= 1e-7 * norm(inner, axis=0) + 1e-15 * norm(values) * (np.arange(inner.shape[1]) == inner.shape[1] - 1)
            )
        )
    from squarely.solvers.curves.minimising import solve_curve

    try:
        copy = solve_curve(
            big.problem, Observed(observed.rows, Numbers(values)), dict(zip(big.problem.model.free, big.params))
        )
    except SquarelyError:
        return False
    return bool(1 - copy.estimates.r_squared < 1e-15 or copy.sigma < 1e-12 * np.abs(values).max())


def aicc(solution: Solution) -> float:
    k = statistics.estimated_count(solution)
    return statistics.aic(solution) + 2 * k * (k + 1) / (solution.n - k - 1) if solution.n > k + 1 else math.nan


@np.errstate(all="ignore")
def compare(fits: Sequence[Fitted], labels: Sequence[str]) -> dict[str, Any]:
    """Return a table, best first. Each F test is against the largest of the other models that the model contains."""
    _check_comparable(fits, labels)
    solutions = [fitted.solution for fitted in fits]
    tests: list[tuple[str | None, float, float]] = []
    for large in fits:
        big = large.solution
        smaller = sorted(
            (k for k, s in enumerate(solutions) if s.df > big.df and s.estimates.rss >= big.estimates.rss * (1 - 1e-9)),
            key=lambda k: (solutions[k].df, solutions[k].estimates.rss),
        )
        k = next((k for k in smaller if _contains(large, fits[k])), None) if big.df else None
        if k is None:
            tests.append((None, math.nan, math.nan))
            continue
        count, little = solutions[k].df - big.df, solutions[k]
        f = (
            little.estimates.rss - big.estimates.rss
            if big.known_errors
            else float((np.float64(little.sigma) / big.sigma) ** 2 * little.df - big.df)
        ) / count
        tests.append((labels[k], max(f, 0.0), f_pvalue(max(f, 0.0), count, big.uncertainty.test_df)))
    scores = np.array([aicc(solution) for solution in solutions])
    order = np.lexsort((-np.array([solution.df for solution in solutions]), scores))
    delta = np.where(scores == scores[order[0]], 0.0, scores - scores[order[0]])
    # R² without an intercept is measured about zero, which would flatter it beside the others.
    about_mean = [not s.problem.model.terms or s.problem.model.terms.intercept for s in solutions]
    centred = min(compress(solutions, about_mean), key=lambda s: s.estimates.r_squared, default=None)
    r_squared = [
        s.estimates.r_squared
        if own or not centred
        else 1 - (1 - centred.estimates.r_squared) * np.divide(s.estimates.rss, centred.estimates.rss)
        for s, own in zip(solutions, about_mean)
    ]
    table: dict[str, Any] = {
        "model": labels,
        "index": range(len(fits)),
        "parameters": [len(s.params) for s in solutions],
        "rss": [s.estimates.rss for s in solutions],
        "r_squared": r_squared,
        "aicc": scores,
        "delta_aicc": delta,
        "weight": np.exp(-delta / 2) / np.nansum(np.exp(-delta / 2)),
    } | dict(zip(("contains", "f", "p"), zip(*tests)))
    return {name: [column[k] for k in order] for name, column in table.items()}
