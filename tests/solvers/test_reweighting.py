"""The one reweighting loop, on the simplest model: a constant."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import close

from squarely.errors import FitError
from squarely.solvers.robust.reweighting import HUBER, MM, Round, reweight
from squarely.solvers.robust.scales import BREAKDOWN, bisquare_room, s_scale

Y = np.append(np.random.default_rng(0).normal(size=40), [30, 40, 50])


@dataclass
class Constant:
    most_rounds: int = 500
    floor: float = 1e-12
    failure: str = "out of rounds"

    def s_scale(self, last):
        return s_scale(last.residuals, len(last.residuals) - 1).item()

    def refit(self, last, stage, scale):
        weights = stage.weigh(last.residuals, stage.tuning * scale)
        step = np.average(last.residuals, weights=weights)
        return Round(last.residuals - step, scale, settled=abs(step) < 1e-13, weights=weights)


def test_hubers_clipped_residuals_add_up_to_zero():
    _, last = reweight(HUBER, Constant(), Round(Y, scale=1.0))
    assert abs(np.clip(last.residuals / last.scale, -1.345, 1.345).sum()) < 1e-10


def test_mm_keeps_the_scale_of_its_first_stage_and_drops_wild_rows():
    first_residuals, last = reweight(MM, Constant(), Round(Y, scale=1.0))
    losses = 1 - bisquare_room(first_residuals, BREAKDOWN * last.scale) ** 3
    assert losses.sum() == close((len(Y) - 1) / 2, 1e-10)
    assert last.weights[:-3].all() and not last.weights[-3:].any()


def test_the_scale_is_zero_once_most_rows_fit_exactly():
    assert reweight(MM, Constant(), Round(np.array([1e-20] * 4 + [7]), scale=1.0))[1].scale == 0


def test_running_out_of_rounds_is_an_error():
    with pytest.raises(FitError, match="out of rounds"):
        reweight(HUBER, Constant(most_rounds=2), Round(Y, scale=1.0))
