"""The global search for a curve's least squares.

Each round draws many candidates, runs Levenberg-Marquardt on the most promising as one batch, and halves the field
as it goes. Later rounds also redraw one component of the best curve at a time, near where it fits worst. That is
what separates overlapping peaks and finds a second frequency. The seed is fixed, so results repeat.
"""

from collections.abc import Mapping

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.tree import added, leaves, terms_of, walk
from squarely.solvers.curves.candidates import PERIODIC, Draw, most_cycles, periodogram
from squarely.solvers.curves.marquardt import Points, marquardt
from squarely.solvers.curves.surface import Data, Surface

_FIELD_ROWS = 250
_FINAL_ROWS = 5000
_MOST_ROUNDS = 12


def sample_rows(data: Data, most: int) -> Data:
    """Keep a seeded random sample of a long data set. Unlike every k-th row, it cannot alias a frequency."""
    n = data.y.shape[1]
    return (
        data
        if n <= most
        else data.rows(np.sort(np.random.default_rng(0).choice(n, most, replace=False, shuffle=False)))
    )


def components(surface: Surface) -> list[list[str]]:
    """List the sets of searched parameters that shape one term each; or else each parameter alone."""
    found = [leaves(part, "parameter") for part in surface.shape.parts(surface.linear)]
    found = [names for k, names in enumerate(found) if names and names not in found[:k]]
    searched = surface.names[surface.split :]
    if len(found) > 1:
        return found
    pairs = [] if surface.shape.tree or len(searched) < 4 else [searched[k : k + 2] for k in range(len(searched) - 1)]
    return pairs or ([[name] for name in searched] if len(searched) > 1 else [])


class Search:
    def __init__(self, surface: Surface, data: Data, start: Mapping[str, float]) -> None:
        """Some candidates keep the values in `start`."""
        self.surface, self.data, self.random = surface, sample_rows(data, _FINAL_ROWS), np.random.default_rng(0)
        tree = surface.shape.tree
        turning = (
            [node.args[0] for node in walk(tree) if node.op in PERIODIC and leaves(node, "column")] if tree else []
        )
        self._given = {name: value for name, value in start.items() if name in surface.names[surface.split :]}
        self._cycle_limit = 0.0
        if turning or tree is None:  # A random sample sees all the frequencies that the whole table does.
            self._cycle_limit = most_cycles(data.x[0]) * np.ptp(self.data.x) / (np.ptp(data.x) or 1.0) * (1 + 1e-6)
        # A start, or a bound on both sides, is the user's word that a frequency is possible.
        vouched = {*self._given, *np.array(surface.names)[np.isfinite(surface.high - surface.low)]}
        rates = [[t for _, t in terms_of(angle) if leaves(t, "column")] for angle in turning]
        turning = [a for a, terms in zip(turning, rates) if vouched.isdisjoint(leaves(added(terms), "parameter"))]
        self._angles = Program(turning) if turning else None

    def _aliased(self, theta: Array) -> Array:
        """Say which candidates turn faster than the rows can show. On an even grid they tie with slower ones."""
        if self._angles is None:
            return np.zeros(len(theta), bool)
        ends = self.data.rows([self.data.x.argmin(), self.data.x.argmax()])
        turns = [
            np.abs(angle[..., 1] - angle[..., 0]) for angle in self._angles(ends.columns, self.surface.values(theta))
        ]
        return np.any([turn > 2 * np.pi * self._cycle_limit for turn in np.broadcast_arrays(*turns)], axis=0)

    def _wiggle(self, theta: Array) -> Array | float:
        """Compare how far a function travels between the rows with how far it does from row to row.

        A Python function shows no angles, so this is how its aliases are told from the slowest curve that ties.
        """
        if self.surface.shape.tree or len(self.data.columns) > 1 or not len(theta):
            return 1.0
        x = np.unique(self.data.x)[:60]
        fine = np.append(x[:-1, None] + np.diff(x)[:, None] * np.sqrt(np.arange(7) / 7.3), x[-1])
        values = self.surface.shape.value(dict.fromkeys(self.data.columns, fine[None]), self.surface.values(theta))
        travel = [np.abs(np.diff(values[:, ::step])).sum(axis=1) for step in (1, 7)]
        return np.nan_to_num(travel[0] / travel[1], nan=1.0).clip(1, 10)

    def _ranked(self, points: Points) -> Array:
        """Order the sound candidates from best to worst, keeping one of any that have met."""
        outside = np.any((points.theta < self.surface.low) | (points.theta > self.surface.high), axis=1)
        rss = np.where(self._aliased(points.theta) | outside, np.inf, points.rss)
        order = np.argsort(rss * self._wiggle(points.theta) ** 0.02, kind="stable")
        distinct = np.abs(np.diff(rss[order], prepend=-np.inf)) > 1e-7 * rss[order]
        return order[distinct & np.isfinite(rss[order])]

    def _field_rows(self, residuals: Array) -> Data:
        """Sample the rows, with those that fit worst among them, so that a narrow line is not missed."""
        n = len(residuals)
        if n <= _FIELD_ROWS * 1.2:
            return self.data
        chosen = self.random.random(n) < 0.85 * _FIELD_ROWS / n
        worst = np.argsort(-np.abs(residuals), kind="stable")[: _FIELD_ROWS // 7]
        weights = np.full(n, 1.0)
        chosen[worst], weights[worst] = True, np.sqrt(max(_FIELD_ROWS / n, 0.25))
        return self.data._replace(weights=self.data.weights * weights).rows(np.flatnonzero(chosen))

    def _round(self, givens: list[Mapping[str, float]], residuals: Array, effort: float) -> Array:
        """Draw candidates about each set of given values, and return the few best after descent."""
        surface, rows = self.surface, self._field_rows(residuals)
        spectrum = periodogram(self.data.x[0], residuals, self._cycle_limit) if self._cycle_limit else None
        field = []
        for given in givens:
            drawn = len(surface.names) - surface.split - len(given)
            count, kept = int(effort * min(100 * drawn**2, 1200)) + 1, int(effort * min(8 * drawn, 40)) + 1
            theta = Draw(surface, self.data, count, self.random, residuals[None], spectrum)(given)
            theta, rss = surface.project(theta, rows)
            order = np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]
            # The very best draws often share one basin, so a third of the field comes from further down.
            rest = order[kept - kept // 3 : max(len(order) // 3, kept)]
            field += [theta[order[: kept - kept // 3]], theta[self.random.permutation(rest)[: kept // 3]]]
        theta = np.concatenate(field)
        while len(theta) > 4:
            points = marquardt(surface, theta, rows, 6, 1e-4)
            theta = points.theta[self._ranked(points)[: max(len(theta) // 2 if len(theta) > 16 else 0, 4)]]
        return theta

    @np.errstate(all="ignore")
    def __call__(self) -> Points:
        """Return the best minima found, best first."""
        surface, data, given = self.surface, self.data, self._given
        searched = surface.names[surface.split :]
        givens: list[Mapping[str, float]] = [{}, given] if given else [{}]
        centred = data.y - np.median(data.y)
        residuals, best = (centred * data.weights)[0], np.inf
        finalists, idle = marquardt(surface, np.zeros((1, len(surface.names))), data, 0, 0).take(slice(0)), 0
        for _ in range(_MOST_ROUNDS):
            theta = self._round(givens, residuals, 1.0 if surface.shape.tree else 2.0)
            if len(theta):
                points = marquardt(surface, theta, data, 40, 1e-6)
                finalists = Points(*map(np.concatenate, zip(finalists, points)))
                finalists = finalists.take(self._ranked(finalists)[:6])
            improved = len(finalists.rss) and finalists.rss[0] < best * (1 - 1e-4)
            idle = 0 if improved else idle + 1
            if len(finalists.rss):
                best, values = finalists.rss[0], dict(zip(surface.names, finalists.theta[0]))
                residuals = surface.residuals(finalists.theta[:1], data)[0]
                givens = [
                    {},
                    *({name: values[name] for name in searched if name not in names} for names in components(surface)),
                ]
                settled = finalists.converged(len(residuals) - len(values))[0]
                if settled and np.sqrt(best) < 1e3 * finalists.noise[0] < 1e-9 * np.linalg.norm(centred * data.weights):
                    break
                if idle >= (1 if len(searched) < 3 else 2) + (not settled) + 2 * unexplained(data, residuals[None])[0]:
                    break
        return finalists


def unexplained(data: Data, residuals: Array) -> Array:
    """Say of each data set whether the residuals, in order of x, are far smoother than noise would be."""
    if not (np.diff(data.x, axis=1) >= 0).all():
        residuals = np.take_along_axis(residuals, np.argsort(data.x, axis=1, kind="stable"), axis=1)
    correlation = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / np.vecdot(residuals, residuals)
    return correlation > min(4.5 / np.sqrt(residuals.shape[1]), 0.7)
