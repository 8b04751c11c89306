"""Random starting values on the data's own scales.

A curve is interesting where its parts balance: a function's argument is near 1, the terms of a sum are alike in size
or cancel at some row, and a sine's argument turns as often as the periodogram says. So a target size is handed down
the tree, and each parameter takes the value that meets the target that reaches it. No units are assumed anywhere.
"""

import math
from collections.abc import Mapping

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.tree import Node, factors_of, leaves, terms_of, walk
from squarely.solvers.curves.surface import Data, Surface

PERIODIC = ("sin", "cos", "tan")
_MOST_CYCLES = 2**20 - 1  # bounds the memory of a periodogram
# A draw looks at four rows: one where the fit so far is poor, one at random, and those of the least and greatest x.
FOCUS, OTHER, FIRST, LAST = range(4)


def most_cycles(x: Array) -> float:
    """Return how many cycles the rows can tell apart over their range: Nyquist's limit, where x is evenly spaced.

    Uneven rows see further, and the more so the more there are to rule out a chance fit.
    """
    gaps = np.diff(np.unique(x))
    if not len(gaps):
        return 1.0
    reach = np.clip(len(gaps) / 30, 1, 10)
    return float(min(gaps.sum() / np.quantile(gaps, 0.1 / reach) / 2, 4 * reach * len(gaps)))


def periodogram(x: Array, residuals: Array, limit: float) -> tuple[Array, Array]:
    """Return numbers of cycles over the range of x, up to a limit, and the chance that a draw should give to each."""
    limit, place = min(limit, _MOST_CYCLES), (x - x.min()) / (np.ptp(x) or 1.0)
    fineness = 8 if limit < 3000 else 4
    length = 2 ** math.ceil(math.log2(fineness**2 * (limit + 1))) if fineness == 4 else 64 * (int(limit) + 1)
    level = residuals - np.polynomial.Polynomial.fit(place, residuals, 1)(place) if np.ptp(place) else residuals
    binned = np.bincount(np.rint(place * (length // fineness)).astype(int), level)
    power = np.abs(np.fft.rfft(binned, length)[1 : int(fineness * limit) + 2]) ** 2
    kept = np.arange(len(power)) if len(power) <= 25_000 else np.sort(np.argpartition(power, -5000)[-5000:])
    chance = (power[kept] / (power.max() or 1.0)) ** 2 + 1e-300
    return (kept + 1) / fineness, chance / chance.sum()


class Draw:
    """A batch of candidates, one for each data set in `data`, or `count` of them for a single one."""

    def __init__(
        self,
        surface: Surface,
        data: Data,
        count: int,
        random: np.random.Generator,
        residuals: Array,
        spectrum: tuple[Array, Array] | None,
    ) -> None:
        self.surface, self.data, self.count, self.random, self.spectrum = surface, data, count, random, spectrum
        self.values: dict[str, Array] = {}
        waves = [{n for n in walk(part) if n.op in PERIODIC} for part in surface.shape.parts(surface.linear)]
        self._beats: list[Array] | None = [] if any(len(found) > 1 for found in waves) else None
        squares = np.nan_to_num(residuals / np.abs(residuals).max(axis=1, keepdims=True)) ** 2
        chances = np.cumsum(squares + 0.3 * squares.mean(axis=1, keepdims=True) + 1e-300, axis=1)
        self._chances = (chances / chances[:, -1:] + np.arange(len(chances))[:, None]).ravel()
        self._set = np.arange(count) % len(chances)
        self._ends = data.x.argmin(axis=1)[self._set], data.x.argmax(axis=1)[self._set]

    def _look(self, array_of: Program | Array) -> Array:
        """Return values at four rows for each candidate."""
        n = self.data.y.shape[1]
        focus = np.searchsorted(self._chances, self._set + self.random.random(self.count)) % n
        rows = (self._set[:, None], np.column_stack([focus, self.random.integers(n, size=self.count), *self._ends]))
        if isinstance(array_of, np.ndarray):
            return array_of[rows]
        columns = {key: column[rows] for key, column in self.data.columns.items()}
        return np.broadcast_to(
            array_of(columns, {name: value[:, None] for name, value in self.values.items()})[0], (self.count, 4)
        )

    def _either(self, *options: tuple[float, Array | float]) -> Array:
        chosen = self.random.choice(len(options), self.count, p=[chance for chance, _ in options])
        return np.choose(chosen, [value for _, value in options])

    def _decades(self, low: float, high: float) -> Array:
        return 10 ** self.random.uniform(low, high, self.count)

    def _sign(self, positive: float = 0.5) -> Array:
        return np.where(self.random.random(self.count) < positive, 1.0, -1.0)

    def _size(self) -> Array:
        """Draw a size near 1. The long upper tail makes narrow peaks and sharp steps."""
        return self._either(
            (0.75, self._decades(-1, 1.5)), (0.2, self._decades(1.5, 4.5)), (0.05, self._decades(-3, -1))
        )

    def _cycles(self) -> Array:
        blind = self._decades(-0.7, np.log10(max(self.data.y.shape[1] / 4, 2)))
        if self.spectrum is None:
            return blind
        peaks, others = self.random.choice(self.spectrum[0], (2, self.count), p=self.spectrum[1])
        peaks += self.random.uniform(-0.06, 0.06, self.count)
        if self._beats is None:
            return self._either((0.8, peaks), (0.2, blind))
        # Waves that are multiplied show as their sum and difference, so some candidates work back from two peaks.
        if not self._beats:
            apart = np.abs(peaks - others) * self._either((0.7, 0.5), (0.3, 1.0)) + 0.05
            pair = np.where(
                self.random.random(self.count) < 0.5, [apart, (peaks + others) / 2], [(peaks + others) / 2, apart]
            )
            self._beats += list(pair)
        return np.where(np.arange(self.count) % 2, self._beats.pop(), self._either((0.8, peaks), (0.2, blind)))

    def _open(self, node: Node) -> bool:
        return any(name not in self.values for name in leaves(node, "parameter"))

    def _settle(self, node: Node, target: Array | None, turning: bool = False) -> None:
        """Set a tree's open parameters so that it is near `target` (or changes by that much, if `turning`)."""
        if not self._open(node):
            return
        if node.op == "parameter":
            self.values[node.value] = self._sign(0.7) * self._decades(-1, 1) if target is None else target
        elif node.op in ("+", "-"):
            self._settle_sum(terms_of(node), target, turning)
        elif node.op in ("*", "/", "neg"):
            self._settle_product(factors_of(node), target, turning)
        elif node.op == "^":
            self._settle_power(node.args[0], node.args[1], target)
        elif node.op in PERIODIC:
            self._settle(node.args[0], 2 * np.pi * self._cycles(), True)
        elif node.op in ("sqrt", "abs"):
            self._settle(
                node.args[0], None if target is None else np.abs(target) ** (2 if node.op == "sqrt" else 1), turning
            )
        elif node.op in ("min", "max"):
            self._settle_sum([(1, node.args[0]), (-1, node.args[1])], target, False)
        else:
            self._settle(node.args[0], self._size() * self._sign(0.95 if node.op.startswith("log") else 0.5))

    def _settle_power(self, base: Node, exponent: Node, target: Array | None) -> None:
        if exponent.op == "number":
            sign = np.sign(target) if target is not None and exponent.value % 2 == 1 else 1.0
            self._settle(base, None if target is None else sign * np.abs(target) ** (1 / exponent.value))
        elif leaves(exponent, "column"):  # as in r^x, which is exp(x log r)
            self._settle(exponent, self._size() * self._sign())
            self._settle(
                base, np.exp(self._size() * self._sign() / self._typical(self._look(Program([exponent])), False))
            )
        else:
            self._settle(
                exponent,
                self._sign(0.6) * self._either((0.8, self._decades(-0.7, 0.8)), (0.2, self._decades(0.8, 2.5))),
            )
            self._settle(base, self._either((0.5, 1.0), (0.5, self._decades(-1, 1))))

    def _typical(self, seen: Array, turning: bool) -> Array:
        change = seen[:, LAST] - seen[:, FIRST]
        typical = change if turning else self._either((0.6, seen[:, OTHER]), (0.4, change))
        return np.where(
            (typical != 0) & np.isfinite(typical), typical, np.where(seen[:, FOCUS] != 0, seen[:, FOCUS], seen[:, LAST])
        )

    def _settle_product(self, factors: list[tuple[int, Node]], target: Array | None, turning: bool) -> None:
        def freedom(factor: tuple[int, Node]) -> int:  # The factor that is best able to take any size goes last.
            return 2 if not leaves(factor[1], "column") else 1 if factor[1].op in ("+", "-", "^") else 0

        *first, last = sorted((factor for factor in factors if self._open(factor[1])), key=freedom)
        for _, factor in first:
            self._settle(factor, None)
        if target is None and not leaves(last[1], "column") and any(leaves(f, "column") for _, f in factors):
            target = self._decades(-0.7, 1.3) * self._sign(0.8)  # A ratio such as s/x is free of units.
        if target is not None and self._open(last[1]):
            rest = Node("number", (), 1.0)
            for factor_pair in factors:
                if factor_pair is not last:
                    rest = Node("*" if factor_pair[0] > 0 else "/", (rest, factor_pair[1]))
            target = (target / self._typical(self._look(Program([rest])), turning)) ** last[0]
        self._settle(last[1], target, turning)

    def _settle_sum(self, terms: list[tuple[int, Node]], target: Array | None, turning: bool) -> None:
        known: Node | None = None
        for sign, term in sorted(terms, key=lambda term: (self._open(term[1]), not leaves(term[1], "column"))):
            varies = bool(leaves(term, "column"))
            if not self._open(term):
                pass
            elif known is None or (turning and varies and not leaves(known, "column")):
                self._settle(term, None if target is None else sign * target, turning)
            elif turning and not varies and any(node.op == "*" or node.op == "/" for node in walk(known)):
                self._settle(term, self.random.uniform(-np.pi, np.pi, self.count))  # a phase
            else:
                seen = self._look(Program([known]))
                alike = self._typical(seen, False) * self._size() * self._sign(0.7)
                if not varies and leaves(known, "column"):  # a position: at a row, or beyond either end
                    beyond = (seen[:, LAST] - seen[:, FIRST]) * self._decades(-2.5, 1.5)
                    alike = self._either(
                        (0.55, (seen[:, LAST] - seen[:, FIRST]) * 1e-6 - seen[:, FOCUS]),  # Right on it may be 0/0.
                        (0.25, alike),
                        (0.12, beyond - seen[:, FIRST]),
                        (0.08, -beyond - seen[:, LAST]),
                    )
                self._settle(term, sign * alike)
            known = Node("+" if sign > 0 else "-", (known or Node("number", (), 0.0), term))

    def _settle_whole(self, node: Node, y: Array) -> None:
        """Half the time, an amplitude that also sets a rate, as in a*exp(-m*x/a), first takes the size of y."""
        before, uses = dict(self.values), [part.value for part in walk(node) if part.op == "parameter"]
        self._settle(node, y)
        for sign, factor in (pair for _, term in terms_of(node) for pair in factors_of(term)):
            if factor.op == "parameter" and factor.value not in before and uses.count(factor.value) > 1:
                usual, self.values = self.values, before | {factor.value: (y * self._decades(0, 0.5)) ** sign}
                self._settle(node, y)
                odd = np.arange(self.count) % 2
                self.values = {
                    name: np.where(odd, self.values.get(name, value), value) for name, value in usual.items()
                }
                return

    def _blind(self) -> Array:
        """Draw a value for a parameter whose role is unknown, from all the scales that the data have."""
        x = self._look(self.data.x)
        span, sized = x[:, LAST] - x[:, FIRST], self._decades(-2.3, 0.7)
        return self._either(
            (0.2, x[:, FOCUS]),
            (0.15, span * sized),
            (0.2, self._sign(0.7) / span / sized / 3),
            (0.2, self._sign(0.7) * self._decades(-1, 1)),
            (0.08, 2 * np.pi * self._cycles() / span),
            (0.03, self._cycles() / span),
            (0.04, span / self._cycles()),
            (0.05, self._look(self.data.y)[:, FOCUS]),
            (0.05, self._sign() * (span * sized) ** self._either((0.5, 2.0), (0.5, -2.0))),
        )

    @np.errstate(all="ignore")
    def __call__(self, given: Mapping[str, float]) -> Array:
        """Draw every searched parameter that is not given. The linear ones are left at zero."""
        surface = self.surface
        self.values = {name: np.full(self.count, value) for name, value in given.items() if name not in surface.linear}
        if parts := surface.shape.parts(surface.linear):
            for part in parts[:-1]:
                self._settle(part, None)
            self._settle_whole(parts[-1], self._look(self.data.y)[:, FOCUS])
        theta = np.zeros((self.count, len(surface.names)))
        for j in range(surface.split, len(surface.names)):
            value, low, high = self.values.get(surface.names[j]), surface.low[j], surface.high[j]
            value = self._blind() if value is None else value
            value = np.where((value < low) | (value > high), -value, value)
            if np.isfinite(high - low):
                within = self.random.uniform(low, high, self.count)
            else:
                within = low + np.abs(value) if np.isfinite(low) else high - np.abs(value)
            theta[:, j] = np.where((value < low) | (value > high), within, value)
        return theta
