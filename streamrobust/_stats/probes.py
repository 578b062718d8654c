"""Fit a probe to a group of suspect rows.

A Ritz vector carries sampling noise in all of its D entries. A group's mean and covariance, cut back to the
parts that stand out from their own noise, separate the same rows far better and cost less to evaluate.
"""

from dataclasses import dataclass

import numpy as np

from streamrobust._stats.rule import QuadraticDiscriminant
from streamrobust._stats.scores import weighted_moments

EDGE_MARGIN = 3.0  # added to √d in the Marchenko–Pastur edges, which noise then crosses about once in 1,000
# A group that a probe selected also differs along the probe's own errors, which refitting would entrench.
MINOR = 0.1  # so an axis is left out if its Kullback–Leibler divergence is below this share of the largest
THINNEST = 1e-3  # a floor under a group's variances, which duplicate rows would make zero


@dataclass(frozen=True)
class Shape:
    """A group's mean and variances along a few axes, and its one variance in all other directions."""

    axes: np.ndarray
    mean: np.ndarray
    variances: np.ndarray
    bulk: float


def effective_count(weights: np.ndarray) -> float:
    """The number of equally weighted rows that would be as informative."""
    return float(weights.sum() ** 2 / (weights @ weights))


def group_shape(white: np.ndarray, weights: np.ndarray) -> Shape:
    d, count = white.shape[1], effective_count(weights)
    mean, covariance = weighted_moments(white, weights)
    variances, directions = np.linalg.eigh(covariance)
    noise = (np.sqrt(d) + EDGE_MARGIN) / np.sqrt(count)
    bulk = float(np.median(variances) if count > 2 * d else variances.mean())
    for _ in range(3):
        distinct = (variances > bulk * (1 + noise) ** 2) | (variances < bulk * max(1 - noise, 0) ** 2)
        distinct &= (variances > 0) | (noise < 1)
        bulk = float(variances[~distinct].mean()) if not distinct.all() else bulk
    axes = directions[:, distinct].T
    rest = mean - (axes @ mean) @ axes
    if len(axes) < d and rest @ rest > max(bulk, THINNEST) * noise**2:
        axes = np.vstack([axes, rest / np.linalg.norm(rest)])
    variances, rotation = np.linalg.eigh(axes @ covariance @ axes.T)
    axes, variances = rotation.T @ axes, np.maximum(variances, THINNEST)
    bulk = max(bulk, THINNEST) if len(axes) < d else 1.0
    ratios = variances / bulk
    divergences = ratios - 1 - np.log(ratios) + (axes @ mean) ** 2 / bulk
    strong = divergences >= MINOR * divergences.max(initial=0)
    return Shape(axes[strong], axes[strong] @ mean, variances[strong], bulk)


def likelihood_ratio_probe(shape: Shape, bulk_weight: float = 1.0) -> QuadraticDiscriminant:
    """Twice the log-likelihood ratio of the group to N(0, I): the best test if honest rows are Gaussian."""
    radial = bulk_weight * (1 - 1 / shape.bulk)
    return QuadraticDiscriminant(
        shape.axes, 1 - 1 / shape.variances - radial, 2 * shape.mean / shape.variances, radial
    )


def mean_lift_probe(shape: Shape) -> QuadraticDiscriminant:
    """The direction of the group's mean lift, less its radial part: the best test given only variances."""
    second = np.diag(shape.variances - shape.bulk) + np.outer(shape.mean, shape.mean)
    curvature, rotation = np.linalg.eigh(second / 2)
    return QuadraticDiscriminant(rotation.T @ shape.axes, curvature, shape.mean @ rotation)
