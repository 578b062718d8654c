"""The shapes that a boundary between a group and the rest can have. Each is a quadratic discriminant.

A shape fits a score to a guess at the group. Each row is left out of its own score, or any few rows would
seem to stand apart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamrobust._core.rule import QuadraticDiscriminant
from streamrobust._core.ties import HANDFUL
from streamrobust._kernels.directions import project_on_mean
from streamrobust._search.prune import Whitened

TIGHT = 0.5  # of the usual distance: a ball with a larger median radius is only a lump in the rows
SIZED = 64  # of a group's rows tell its size well enough, and more would cost time


@dataclass(frozen=True)
class Score:
    values: np.ndarray  # how far each row lies toward the group, in deviations
    dither: float  # the deviation that tied columns add to the values
    discriminant: Callable[[float, float], QuadraticDiscriminant]  # for a usual value and a cut


Shape = Callable[[Whitened, np.ndarray], Score | None]
Guess = tuple[np.ndarray, Shape]  # the mask of some rows, and the shape to fit to them


def half_space(rows: Whitened, group: np.ndarray) -> Score | None:
    """Fisher's linear discriminant, which in white coordinates points at the group's mean."""
    axis = np.zeros(rows.white.shape[1])
    values = np.empty(len(group))
    if not project_on_mean(rows.white, rows.short, rows.sample.weights, rows.leverages, group, axis, values):
        return None
    dither = rows.dither @ axis
    return Score(values, math.sqrt(dither @ dither), lambda usual, cut: _line(axis).rescaled(usual, cut))


@dataclass(frozen=True)
class Column:
    """One column's own values, toward its upper or its lower side."""

    number: int
    sign: float

    def __call__(self, rows: Whitened, group: np.ndarray) -> Score:
        sample = rows.sample
        loadings = self.sign * rows.whitener.root[:, self.number]
        deviation = float(np.linalg.norm(loadings))
        values = (sample.rows[:, self.number] - rows.whitener.centre[self.number]) * (self.sign / deviation)
        dither = sample.marginals.steps[self.number] / 2 / deviation
        return Score(values, dither, _line(loadings / deviation).rescaled)


def ball(rows: Whitened, group: np.ndarray) -> Score | None:
    """The nearness to the group's mean, for a group that is much tighter than the rest."""
    members = group.nonzero()[0]
    if len(members) < HANDFUL or _squared_size(rows.short[members[:SIZED]]) > TIGHT**2 * rows.usual_distance2:
        return None
    weights = rows.sample.weights[members]
    centre = weights @ rows.short[members] / weights.sum()
    length = float(np.linalg.norm(centre))
    gaps2 = rows.distances - 2 * (rows.white @ centre) + length**2
    gaps2[members] += 2 * rows.leverages[members] / weights.sum()
    axis = centre / length if length else np.eye(len(centre))[0]
    nearness = QuadraticDiscriminant(axis[None], np.zeros(1), np.array([2 * length]), -1.0, -(length**2))
    values = -np.sqrt(np.maximum(gaps2, 0))
    return Score(values, _mean_dither(rows), lambda usual, cut: nearness.rescaled(-(usual**2), -(cut**2)))


def scatter(rows: Whitened, group: np.ndarray) -> Score | None:
    """The distance from the centre, for a group that lies all around the rest."""
    if not lies_around(rows, group):
        return None
    distance = QuadraticDiscriminant(np.empty((0, rows.white.shape[1])), np.empty(0), np.empty(0), 1.0)
    return Score(np.sqrt(rows.distances), _mean_dither(rows), lambda _, cut: distance.rescaled(0, cut**2))


def lies_around(rows: Whitened, group: np.ndarray) -> bool:
    """Whether the group's mean makes up at most half of its rows' squared length."""
    short = rows.short.take(group.nonzero()[0][:SIZED], 0)
    total = short.sum(0)
    return 2 * float(total @ total) <= len(short) * float(np.vdot(short, short))


def _line(axis: np.ndarray) -> QuadraticDiscriminant:
    return QuadraticDiscriminant(axis[None], np.zeros(1), np.ones(1))


def _squared_size(short: np.ndarray) -> float:
    """The rows' median squared distance from their own mean."""
    offsets = short - short.sum(0) / len(short)
    return float(np.sort(np.einsum("ij,ij->i", offsets, offsets))[len(short) // 2])


def _mean_dither(rows: Whitened) -> float:
    return float(np.linalg.norm(rows.dither) / np.sqrt(max(rows.whitener.rank, 1)))
