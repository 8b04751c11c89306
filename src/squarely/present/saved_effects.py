"""Absorbed factors in a saved fit: their levels and effects, and what predictions need besides."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.model import Model
from squarely.solvers.absorbed.curve import AbsorbedCurve, Levels
from squarely.solvers.absorbed.graph import Links
from squarely.table.coding import named
from squarely.table.lazy_polars import pl


def effects_members(curve: AbsorbedCurve) -> list[dict[str, object]]:
    links = curve.links
    return [
        {
            "levels": [named(series).to_list() for series in each.keys],
            "effects": curve.effects[k],
            "counts": each.counts,
            "weights": each.totals,
            **({"sets": links.sets[k], "drifts": links.drifts[k]} if links else {"means": curve.means}),
        }
        for k, each in enumerate(curve.factors)
    ]


def absorbed_curve(saved: list[Mapping[str, Any]], model: Model, params: Array, root: Array) -> AbsorbedCurve:
    """Raise a ValueError if the sizes disagree."""

    def arrays(name: str, kind: type, *rows: int) -> list[Array]:
        return [np.array(each[name], kind).reshape(*rows, len(each["effects"])) for each in saved]

    keys = [
        pl.DataFrame(
            pl.Series(name, [str(level) for level, _ in zip(levels, each["effects"], strict=True)], pl.String)
            for name, levels in zip(parts, each["levels"], strict=True)
        )
        for parts, each in zip(model.absorbed, saved, strict=True)
    ]
    assert model.terms
    return AbsorbedCurve(
        terms=model.terms,
        params=params,
        root=root,
        factors=tuple(map(Levels, keys, arrays("counts", int), arrays("weights", float))),
        effects=arrays("effects", float),
        means=arrays("means", float, len(params))[0] if len(saved) == 1 else None,
        graph=None if len(saved) == 1 else Links(arrays("sets", int), arrays("drifts", float, -1)),
    )
