"""Choose the weights to keep. Both rules work on the user's columns: whitening would mix them."""

import numpy as np
from scipy.linalg.blas import dger
from scipy.special import ndtri

from streamrobust._network.loss import Rows
from streamrobust._network.objective import Objective, damped_solve, residuals
from streamrobust._network.refinement import Refined
from streamrobust._network.space import Space

FALSE_WEIGHTS = 0.01  # the chance that a fit keeps any weight that is truly zero
ROUNDING = 1e-7  # of y's spread: the error of a fit to exact float32 data


def largest_weights(weights: np.ndarray, space: Space, count: int) -> np.ndarray:
    """Magnitude pruning, with each weight measured in its column's deviations."""
    sizes = np.where(space.mask, abs(weights) * np.sqrt(np.diag(space.metric)), -1)
    ranks = (-sizes).argsort(1, kind="stable").argsort(1)  # within each neuron, from 0 for the largest
    return space.mask & (ranks < count)


def significant_weights(refined: Refined, objective: Objective, sample: Rows) -> np.ndarray:
    """Drop the weight that is smallest beside its standard error, until all that remain stand out.

    The other weights are updated after each drop, so that of two correlated columns one stays.
    """
    space = objective.space
    point = refined.point
    left = residuals(point.network, sample)
    weights = point.loss.weights(left)
    noise = np.mean((weights * left) ** 2) / (weights.mean() * point.loss.bending(left))
    variance = noise / max(point.n_rows - space.size, 1) + refined.history[-1]["remaining"] ** 2 + ROUNDING**2
    mapping = space.to_weights()
    covariance = np.asfortranarray(mapping @ damped_solve(objective.hessian(point), mapping.T))
    covariance *= variance
    values = point.network.weights[space.mask]
    kept = np.diag(covariance) > 0
    threshold = ndtri(1 - FALSE_WEIGHTS / 2 / len(values))
    while kept.any():
        alive = np.flatnonzero(kept)
        scores = values[alive] ** 2 / np.maximum(covariance[alive, alive], np.finfo(float).tiny ** 0.5)
        if scores.min() > threshold**2:
            break
        weakest = alive[scores.argmin()]
        kept[weakest] = False
        column = covariance[:, weakest].copy()
        values -= column * values[weakest] / column[weakest]
        covariance = dger(-1 / column[weakest], column, column, a=covariance, overwrite_a=True)
    mask = space.mask.copy()
    mask[space.mask] = kept
    return mask
