"""One curve fitted to many stretches of rows as a batch. Any fit that is in doubt is left for a search of its own."""

from collections.abc import Mapping

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans
from squarely.noise.base import Observed
from squarely.solvers.curves.candidates import Draw
from squarely.solvers.curves.marquardt import marquardt
from squarely.solvers.curves.minima import doubtful, sound
from squarely.solvers.curves.minimising import LONG, covariance_roots, data_of, minimise, surface_for
from squarely.solvers.curves.surface import Data, Surface
from squarely.solvers.curves.symmetry import conventional
from squarely.solvers.problem import Problem
from squarely.solvers.solution import norm

_VALUES = 2**17  # in a column of one batch


def _stacked(data: Data, edges: Array) -> Data:
    """Give each stretch a row of its own. Shorter ones repeat their last values, with no weight."""
    sizes = edges[:, 1] - edges[:, 0]
    if (sizes == sizes[0]).all() and (edges[1:, 0] == edges[:-1, 1]).all():
        return data.each(
            lambda array: (
                array[0, edges[0, 0] : edges[-1, 1]].reshape(len(edges), -1)
                if array.shape[1] > 1
                else array.repeat(len(edges), 0)
            )
        )
    places = np.arange(sizes.max())
    rows = edges[:, :1] + np.minimum(places, sizes[:, None] - 1)
    stacked = data.each(lambda array: array[0, rows] if array.shape[1] > 1 else array)
    return stacked._replace(weights=stacked.weights * (places < sizes[:, None]))


def _best_starts(surface: Surface, data: Data, seeds: list[Array], start: Mapping[str, float]) -> Array:
    """Choose for each data set among the seeds and some draws from its own scales."""
    count, random = len(data.y), np.random.default_rng(0)
    draw = Draw(surface, data, count, random, (data.y - np.median(data.y, axis=1, keepdims=True)) * data.weights, None)
    best, least = np.zeros((count, len(surface.names))), np.full(count, np.inf)
    for k in range(len(seeds) + 12 * (len(surface.names) - surface.split)):
        theta, rss = surface.project(np.tile(seeds[k], (count, 1)) if k < len(seeds) else draw(start), data)
        best[rss < least], least = theta[rss < least], np.minimum(rss, least)
    return best


def fit_batch(problem: Problem, observed: Observed, edges: Array, start: Mapping[str, float]) -> tuple[Array, Array]:
    """Return which stretches are settled, and their figures as `segments.Results` holds them."""
    model, sizes = problem.model, edges[:, 1] - edges[:, 0]
    shape, whole, unit = data_of(model, observed)
    surface, p = surface_for(shape, model, whole), len(model.free)
    started, seeds, back = all(name in start for name in surface.names[surface.split :]), [], np.argsort(surface.order)
    for k in () if started else np.linspace(0, len(edges) - 1, 3).astype(int):
        try:
            seeds.append(minimise(shape, model, whole.rows(slice(*edges[k])), start)[1].theta[0])
        except FitError:
            continue
    settled, figures = np.zeros(len(edges), bool), np.empty((2 * p + 1, len(edges)))

    @np.errstate(all="ignore")
    def batch(which: Array) -> None:
        data, df = _stacked(whole, edges[which]), sizes[which] - p
        if started:
            theta = surface.project(np.tile([start.get(name, 0.0) for name in surface.names], (len(which), 1)), data)[0]
        else:
            theta = _best_starts(surface, data, seeds, start)
        points = marquardt(surface, theta, data, 60, 1e-9, close=True)
        theta = conventional(surface, points.theta, data, start)
        if len(moved := np.flatnonzero((theta != points.theta).any(axis=1))):
            points.put(moved, marquardt(surface, theta[moved], data.sets(moved), 10, 1e-9, close=True))
        good = sound(surface, points, df) & ~points.held.any(axis=1) & ~doubtful(surface, points, data)
        points.r[~good] = np.eye(p + 1)
        scatter = 1 / unit if problem.noise.is_absolute else np.where(df > 0, np.sqrt(points.rss / df), np.nan)[:, None]
        settled[which], figures[:-1:2, which] = good, points.theta[:, back].T
        figures[1::2, which] = (norm(covariance_roots(points), axis=1) * scatter)[:, back].T
        figures[-1, which] = 1 - points.rss / data.total_squares()

    # Stretches of like length go together, so that padding at most doubles the work.
    lengths, jobs = np.where(sizes > LONG, -1, np.ceil(np.log2(sizes))), []
    for length in np.unique(lengths[lengths >= 0]):
        alike = np.flatnonzero(lengths == length)
        jobs += [alike[span] for span in spans(len(alike), 2 * -(-int(sizes[alike].sum()) // (2 * _VALUES)))]
    in_parallel(batch, jobs) if shape.tree else list(map(batch, jobs))
    return settled, figures
