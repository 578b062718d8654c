"""How often a Gaussian row reaches a discriminant's score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from streamrobust._core.rule import QuadraticDiscriminant

SADDLEPOINTS = np.geomspace(0.05, 1e9, 600)  # in inverse deviations: from the mean to a bounded score's end


@dataclass(frozen=True)
class Tail:
    """The logarithm of P(score > x) at rising points x."""

    mean: float
    points: np.ndarray
    log_tails: np.ndarray

    def beyond(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(scores, self.points, self.log_tails, left=0.0))

    def quantile(self, probability: float) -> float:
        return float(np.interp(-np.log(probability), -self.log_tails, self.points))


def gaussian_tail(discriminant: QuadraticDiscriminant, rank: int) -> Tail:
    """The tail for y ~ N(0, I), by the saddlepoint method, which stays within a few percent far out.

    The score is a sum of independent terms a·u² + b·u: one for each axis, and a χ² for the rest.
    """
    a = np.append(discriminant.curvature + discriminant.radial, discriminant.radial)
    b2 = np.append(discriminant.slope**2, 0.0)
    counts = np.append(np.ones(len(discriminant.axes)), rank - len(discriminant.axes))
    a[counts == 0] = 0
    deviation = np.sqrt(counts @ (2 * a**2) + b2.sum())
    t = 1 / (2 * max(a.max(), 0) + deviation / SADDLEPOINTS[:, None])
    q = 1 - 2 * a * t
    # The cumulant generating function at each saddlepoint t, and its first two derivatives.
    cumulant = (-counts / 2 * np.log(q) + b2 * t**2 / (2 * q)).sum(1)
    points = (counts * a / q + b2 * t * (1 - a * t) / q**2).sum(1)
    curvature = (counts * 2 * a**2 / q**2 + b2 / q**3).sum(1)
    # Barndorff-Nielsen's formula for the tail.
    w = np.sqrt(2 * np.maximum(t[:, 0] * points - cumulant, 1e-12))
    log_tails = log_ndtr(-w - np.log(t[:, 0] * np.sqrt(curvature) / w) / w)
    return Tail(
        mean=discriminant.constant + float(counts @ a),
        points=discriminant.constant + np.maximum.accumulate(points),
        log_tails=np.minimum.accumulate(log_tails),
    )
