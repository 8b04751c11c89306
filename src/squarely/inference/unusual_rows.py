"""Checks for rows that do not belong, and for rows that decide the fit by where they lie."""

import math

import numpy as np

from squarely.data.rows import FILE_STEP
from squarely.inference.assumptions import resistant_remedy
from squarely.inference.distributions import f_pvalue, log_f_pvalue
from squarely.inference.evidence import ALPHA, Evidence, Finding, verdict
from squarely.inference.influence import orthonormal
from squarely.inference.residual_tests import Test, standardised
from squarely.inference.sample import weighted_residuals
from squarely.kernels.lanes import Array
from squarely.solvers import resistant

_LARGE = 1000  # Past this many rows, one that is out by less than _WILD standard deviations does no harm.
_WILD = 6.0


def _log_choices(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _left_without(q: Array, e: Array, order: Array, counts: list[int]) -> list[float]:
    """Return the residual sum of squares without the first k rows of an order, for each k in ascending `counts`."""
    z, gram, sums = np.column_stack([q, e])[order], 0.0, []
    for start, stop in zip(counts[::-1], [len(e), *counts[:0:-1]]):
        gram = gram + z[start:stop].T @ z[start:stop]
        sums.append(
            max(
                gram[-1, -1] - gram[-1, :-1] @ np.linalg.lstsq(gram[:-1, :-1], gram[-1, :-1], rcond=1e-13)[0],
                1e-14 * gram[-1, -1],
                1e-300,
            )
        )
    return sums[::-1]


def _remoteness(evidence: Evidence) -> Array:
    """Measure how far out each row lies among the predictors, in a way that a distant cluster cannot mask."""
    distances = np.zeros(evidence.n)
    for x in evidence.predictors():
        away = np.abs(x - np.median(x))
        distances += (away / (np.median(away) or away.mean() or 1.0)) ** 2
    return distances


def _suspects(evidence: Evidence) -> list[tuple[float, float, Array, Test]]:
    """Test sets of rows for belonging with the rest. Return each one's log p, gain, rows and test.

    The F test for setting k rows aside is corrected for every set that might have been chosen, so it is valid however
    the set was found. Sets come from the largest studentised residual, from a fit that ignores up to half of the
    rows (which unmasks clusters), and from the rows that lie furthest out in x (which needs far less correction).
    """
    q, e, n, df = evidence.q, evidence.e, evidence.n, evidence.df
    total, free = e @ e, evidence.leverage < 1 - 1e-9
    drops = np.where(free, e * e / np.where(free, 1 - evidence.leverage, 1), 0)
    # Each family: its order of rows, sizes, the log of its number of choices at a size, and its share of ALPHA.
    families = [(np.argsort(-drops, kind="stable"), [1], lambda k: math.log(n), 0.6)]
    if df >= 8:
        e = e - resistant.s_search(np.ascontiguousarray(q.T), e, 60, 2) @ q.T
        clear = int(np.sum(np.abs(e) > 3.5 * resistant.median_scale(e)))
        sizes = sorted(
            k for k in {*range(2, 11), *np.geomspace(10, n, 12).astype(int).tolist(), clear} if 2 <= k <= df * 0.4
        )
        families.append(
            (np.argsort(-np.abs(e), kind="stable"), sizes, lambda k: _log_choices(n, k) + math.log(k * (k - 1)), 0.2)
        )
        remote = [k for k in sizes if k <= n // 4]
        families.append(
            (np.argsort(-_remoteness(evidence), kind="stable"), remote, lambda k: math.log(len(remote)), 0.2)
        )
    found = []
    for family, (order, sizes, log_choices, share) in enumerate(families):
        for k, left in zip(sizes, _left_without(q, e, order, sizes) if sizes else []):
            f = max(total - left, 0) / k / (left / (df - k))
            log_p = log_f_pvalue(f, k, df - k) + log_choices(k)
            if family == 2 and np.abs(e[order[:k]]).min() < 2.5 * math.sqrt(left / (df - k)):
                continue  # Some of these rows fit well, so they are no cluster of outliers.
            if n <= _LARGE or np.abs(e[order[:k]]).min() > _WILD * math.sqrt(left / (df - k)):
                name = "Bonferroni t" if k == 1 else "Bonferroni F"
                test = Test(
                    name,
                    math.copysign(math.sqrt(f), evidence.e[order[0]]) if k == 1 else f,
                    math.exp(min(log_p, 0)),
                    math.sqrt(f),
                )
                # The gain of a mixture, in which these rows come from a normal that is sqrt(f) times as wide.
                gain = n / 2 * math.log(total / left) - log_choices(k) - k * (1 + math.log(max(f, 1))) / 2
                found.append((log_p - math.log(share), gain, order[:k], test))
    return found


def _far_rows(evidence: Evidence) -> tuple[Array, Test] | None:
    """Find the wild rows among all of a long table's, judging by the scatter of the sample's own residuals."""
    assert evidence.wild
    solution, usual = evidence.solution, weighted_residuals(evidence.solution, evidence.observed)
    # A row that is wild enough drags the whole fit, so measure from the sample's fit.
    drag = np.linalg.lstsq(evidence.basis, usual)[0]
    scale = resistant.median_scale(usual - evidence.basis @ drag).item() or evidence.sigma
    basis = solution.curve.basis(evidence.wild.rows) * evidence.wild.root_weights()[:, None]
    reach = np.sqrt(1 + np.sum((basis @ np.linalg.pinv(np.linalg.qr(evidence.basis, mode="r"))) ** 2, axis=1))
    sizes = (
        np.abs(weighted_residuals(solution, evidence.wild) - basis @ drag)
        / max(scale, 0.7 * min(evidence.sigma, 2 * scale))
        / reach
    )
    far = [
        i
        for i in np.argsort(-sizes)
        if sizes[i] > _WILD and solution.n * f_pvalue(sizes[i] ** 2, 1, math.inf) < ALPHA / 4
    ]
    if not far:
        return None
    worst = float(sizes[far[0]])
    return evidence.wild.rows.number_array()[far], Test(
        "Bonferroni z", worst, solution.n * f_pvalue(worst**2, 1, math.inf), worst
    )


def outliers(evidence: Evidence) -> Finding:
    solution, numbering = evidence.solution, evidence.fitted.numbering
    if solution.resistant:
        rows = solution.details["downweighted"]
        return verdict("outliers", True, "This method resists outliers.", rows=[row % FILE_STEP for row in rows]), 0
    suspects = _suspects(evidence)
    failed = [suspect for suspect in suspects if suspect[0] < math.log(ALPHA)]
    far = _far_rows(evidence) if evidence.wild else None
    if not failed and not far:
        return verdict("outliers", True, "No row stands apart from the rest.", suspects[0][3] if suspects else None), 0
    gain, numbers = 0.0, np.zeros(0, int)
    if failed:
        _, gain, positions, test = max(failed, key=lambda suspect: suspect[1])
        numbers, evidence.suspects = evidence.observed.rows.number_array()[positions], positions
    if far:
        numbers, test = np.union1d(numbers, far[0]), far[1]
        gain = max(
            gain,
            solution.n / 2 * math.log(max(solution.sigma / evidence.sigma, 1) ** 2)
            if solution.sigma > 1.05 * evidence.sigma
            else 0.0,
        )
    numbers = np.sort(numbers)
    who = numbering.several(numbers.tolist())
    message = (
        f"{who[0].upper()}{who[1:]} {'is an outlier' if len(numbers) == 1 else 'are outliers'}, far from the trend "
        "of the rest."
    )
    return verdict(
        "outliers", False, message, test, rows=(numbers % FILE_STEP).tolist(), remedy=resistant_remedy(evidence)
    ), gain


def _deciding(columns: Array, order: Array, most: int) -> tuple[int, float]:
    """Return the fewest leading rows that hold nearly all the information in some direction, and their share."""
    q = orthonormal(columns)
    for k in range(1, most + 1):
        share = float(np.linalg.norm(q[order[:k]], 2) ** 2)
        if share > (0.9 if k == 1 else 0.95):
            return k, share
    return 0, float(np.sum(q[order[0]] ** 2))


def leverage(evidence: Evidence) -> Finding:
    model, observed = evidence.model, evidence.observed
    if evidence.wild:
        from squarely.solvers.dataset import join

        observed = join(
            [observed, evidence.wild.take(np.flatnonzero(~np.isin(evidence.wild.rows.numbers, observed.rows.numbers)))]
        )
    n = observed.rows.size
    if not model.inputs or n < 2 * len(model.free) + 3:
        return verdict(
            "leverage",
            None,
            "There are too few rows to tell." if model.inputs else "The model has no numeric predictor.",
        ), 0
    # The end rows of any curve carry much of it by nature, so judge where the rows lie, as a plane would see them.
    if model.terms and max(model.terms.degrees) == 1:
        columns = evidence.solution.curve.basis(observed.rows)
    else:
        xs = [observed.rows.columns[name].high for name in model.inputs]
        columns = np.column_stack([np.ones(n), *(standardised(np.log(x) if x.min() > 0 else x) for x in xs)])
    weights = np.ones(n) if evidence.solution.method == "york" else observed.root_weights()
    weights = weights / weights.max() * np.where(np.arange(n) < evidence.n, math.sqrt(evidence.solution.n / n), 1)
    hats = np.sum(orthonormal(columns * weights[:, None]) ** 2, axis=1)
    order, p = np.argsort(-hats, kind="stable"), columns.shape[1]
    count, share = _deciding(columns * weights[:, None], order, max(1, min(5, n // (5 * p))))
    # Pinning a row by its weight is the user's choice, and with many predictors some row lies far out by chance.
    chance = n * f_pvalue(share / max(1 - share, 1e-300) * (n - p) / max(p - 1, 1), max(p - 1, 1), n - p)
    test = Test("leverage", share, math.nan)
    if not count or chance > 0.002 or not (evidence.wild or _deciding(columns, order, count)[0]):
        return verdict("leverage", True, "No few rows decide the fit.", test), 0
    numbers = np.sort(observed.rows.number_array()[order[:count]])
    who, what = evidence.fitted.numbering.several(numbers.tolist()), "the slope" if model.is_line else "part of the fit"
    message = (
        f"{who[0].upper()}{who[1:]} {'lies' if count == 1 else 'lie'} so far out as to decide {what} alone "
        f"({share:.0%} of the information). Check {'it' if count == 1 else 'them'}, or measure in the gap."
    )
    remedy = resistant_remedy(evidence) if share < 1 - 1e-12 and not evidence.solution.resistant else {}
    return verdict("leverage", False, message, test, rows=(numbers % FILE_STEP).tolist(), remedy=remedy), 0
