"""The usual models and the user's own, ranked on the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import squarely as sq
from squarely.api.comparing import Ranking
from squarely.app.page.attempts import attempt, or_none, remembered
from squarely.app.page.study import Study
from squarely.app.state import Changes, for_model

_OF_ONE_MODEL = ("model", "degree", "intercept", "bounds", "fixed", "start", "share")


class Rivals(NamedTuple):
    table: object  # the block that ranks them
    remarks: Sequence[object]  # the blocks below it
    changes: list[Changes]  # that choose each row's model


def rivals_of(study: Study, own: str) -> Rivals:
    """`own` is ranked too, if it is given and can be set beside the others."""
    if not all(study.roles):
        raise sq.DataError("The usual models need a column of numbers as x, and another as y. Choose them under Data.")
    chosen = {name: value for name, value in study.options().items() if name not in _OF_ONE_MODEL}
    ys = study.roles.y if chosen.get("replicates") else study.roles.y[:1]
    options = study.with_data({"x": study.roles.x[:1]} | chosen | {"y": ys if len(ys) > 1 else ys[0]})

    def rank() -> Ranking:
        with_own = or_none(attempt(lambda: Ranking(options, None, also=own))) if own else None
        return with_own or Ranking(options, None)

    ranking = remembered(study.data, ("ranking", options, own), rank)
    table, *remarks = ranking.describe().sections[0].blocks()
    return Rivals(table, remarks, [for_model(name, study.state) for name in ranking.models()])
