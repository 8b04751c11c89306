"""Choosing among parameter values that give the same curve.

The choice follows the start, if there is one. Otherwise widths, frequencies and amplitudes are positive, phases lie
within a half turn of zero, and like terms are in ascending order of their first nonlinear parameter.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import ZERO, Node, leaves, parameter, substitute, terms_of, walk
from squarely.solvers.curves.surface import Data, Surface


def _phases(surface: Surface) -> list[int]:
    """Find the parameters whose only use is to be added to the argument of a sine or cosine."""
    tree = surface.shape.tree
    if tree is None:
        return []
    added = [
        term.value
        for node in walk(tree)
        if node.op in ("sin", "cos")
        for _, term in terms_of(node.args[0])
        if term.op == "parameter"
    ]
    uses = [node.value for node in walk(tree) if node.op == "parameter"]
    return [j for j, name in enumerate(surface.names) if added.count(name) == uses.count(name)]


def _signs(surface: Surface, theta: Array, data: Data, wanted: Array, phases: list[int]) -> None:
    searched = range(surface.split, len(surface.names))
    cost = np.where(np.arange(len(wanted)) < surface.split, 1.0, 100.0)
    cost[phases] = 0
    moves: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((j,), ()) for j in searched] + [((), (j,)) for j in phases]
    moves += [(pair, ()) for pair in combinations(searched, 2) if len(searched) < 5 or set(pair) & set(phases)]
    for flipped, turned in moves + moves[: len(moves) * bool(phases)]:
        wrong = theta * wanted < 0
        which = np.flatnonzero(
            wrong[:, : surface.split].any(axis=1) if turned else (wrong * cost)[:, flipped].any(axis=1)
        )
        if len(which):
            trial, some = theta[which], data.sets(which)
            before = surface.residuals(trial, some)
            trial[:, flipped] *= -1
            trial[:, turned] += np.pi
            trial = surface.project(trial, some)[0]
            change = np.abs(surface.residuals(trial, some) - before).max(axis=1)
            same = change <= 1e-4 * np.abs(before).max(axis=1) + 1e-10 * np.abs(some.y * some.weights).max(axis=1)
            same &= np.all((trial >= surface.low) & (trial <= surface.high), axis=1) & (
                (trial * wanted < 0) @ cost < wrong[which] @ cost
            )
            theta[which[same]] = trial[same]


def _like_terms(surface: Surface) -> list[Array]:
    """Return, for each family of interchangeable terms, a table of their parameters' places: a row for each term."""
    *parts, rest = surface.shape.parts(surface.linear) or [ZERO]
    owners: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for j, part in enumerate(parts):
        owners[tuple(leaves(part, "parameter"))].append(j)
    everywhere = [name for names in owners for name in names] + leaves(rest, "parameter")
    families: dict[tuple[Node, ...], list[list[int]]] = defaultdict(list)
    for names, linear in owners.items():
        if own := [name for name in names if everywhere.count(name) == 1]:
            renamed = {name: parameter(f"#{k}") for k, name in enumerate(own)}
            form = tuple(substitute(parts[j], "parameter", renamed) for j in linear)
            families[form].append([*map(surface.names.index, own), *linear])
    return [np.array(table) for table in families.values() if len(table) > 1]


@np.errstate(all="ignore")
def conventional(surface: Surface, theta: Array, data: Data, start: Mapping[str, float]) -> Array:
    """Return equivalent parameter vectors in conventional form."""
    theta, phases = theta.copy(), _phases(surface)
    given = np.array([start.get(name, np.nan) for name in surface.names])
    wanted = np.where(given < 0, -1.0, 1.0)

    def adopt(changed: Array) -> None:
        inside = np.all((changed >= surface.low) & (changed <= surface.high), axis=1)
        theta[inside] = changed[inside]

    _signs(surface, theta, data, wanted, phases)
    for table in _like_terms(surface):
        # Order the terms by the parameter in which the starts differ, as the starts are ordered.
        keys = [
            k
            for k in range(table.shape[1])
            if len(set(given[table[:, k]])) > 1 and not np.isnan(given[table[:, k]]).any()
        ]
        key = table[:, keys[0] if keys else 0]
        places = np.argsort(given[key], kind="stable") if keys else np.arange(len(table))
        changed = theta.copy()
        changed[:, table[places]] = np.take_along_axis(
            theta[:, table], np.argsort(theta[:, key], axis=1)[:, :, None], axis=1
        )
        adopt(changed)
    changed = theta.copy()
    changed[:, phases] -= 2 * np.pi * np.round((theta - np.nan_to_num(given))[:, phases] / (2 * np.pi))
    adopt(changed)
    return theta
