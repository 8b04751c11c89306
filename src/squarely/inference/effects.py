"""The effects of absorbed factors, as a table."""

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.solvers.absorbed.curve import AbsorbedCurve, Levels
from squarely.solvers.solution import Solution
from squarely.table.coding import named
from squarely.table.grouping import sorted_keys
from squarely.table.lazy_polars import Series, pl


def _labels(levels: Levels) -> Series:
    first, *others = map(named, levels.keys)
    for other in others:
        first = first + "^" + other
    return first


def _from_first_levels(effects: list[Array], sets: list[Array]) -> list[Array]:
    """In each connected set, move the effect of each later factor's first level into the first factor's effects."""
    moved = [effects[0]]
    for own, own_sets in zip(effects[1:], sets[1:]):
        first = own[np.unique(own_sets, return_index=True)[1]]
        moved[0] = moved[0] + first[sets[0]]
        moved.append(own - first[own_sets])
    return moved


def effects_table(solution: Solution) -> dict[str, Array]:
    if not isinstance(curve := solution.curve, AbsorbedCurve):
        raise FitError("Only absorbed factors have effects, as in y ~ x | firm. Other factors' terms are in `params`.")
    orders = [sorted_keys(each.keys) for each in curve.factors]
    linked = curve.links.sets if curve.links else [np.zeros(len(orders[0]), int)]
    effects, sets = ([own[order] for own, order in zip(each, orders)] for each in (curve.effects, linked))
    ranks = np.argsort(np.argsort(np.unique(sets[0], return_index=True)[1]))  # Sets are numbered as they are first met.
    return {
        "factor": np.repeat(np.array([each.name for each in curve.factors], object), list(map(len, orders))),
        "level": pl.concat([_labels(each).gather(order) for each, order in zip(curve.factors, orders)]).to_numpy(),
        "effect": np.concatenate(_from_first_levels(effects, sets)),
        "n": np.concatenate([each.counts[order] for each, order in zip(curve.factors, orders)]),
        "set": ranks[np.concatenate(sets)] + 1,
    }
