"""How often an honest row reaches a probe's score, under each phase's assumption."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from streamrobust._stats.rule import QuadraticDiscriminant

SADDLEPOINTS = np.geomspace(0.05, 1e9, 600)  # in inverse deviations: from the mean to a bounded score's end
SIGMAS = np.geomspace(1, 1e12, 600)
BOUNDED = 2.5  # covers the fourth moments of Laplace rows; the bound is loose enough for heavier ones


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


def gaussian_tail(probe: QuadraticDiscriminant, rank: int) -> Tail:
    """The tail for y ~ N(0, I), by the saddlepoint method, which stays within a few percent far out.

    The score is a sum of independent terms a·u² + b·u: one for each axis, and a χ² for the rest.
    """
    a = np.append(probe.curvature + probe.radial, probe.radial)
    b2 = np.append(probe.slope**2, 0.0)
    counts = np.append(np.ones(len(probe.axes)), rank - len(probe.axes))
    a[counts == 0] = 0
    deviation = np.sqrt(counts @ (2 * a**2) + b2.sum())
    t = 1 / (2 * max(a.max(), 0) + deviation / SADDLEPOINTS[:, None])
    q = 1 - 2 * a * t
    cumulant = (-counts / 2 * np.log(q) + b2 * t**2 / (2 * q)).sum(1)
    points = (counts * a / q + b2 * t * (1 - a * t) / q**2).sum(1)
    curvature = (counts * 2 * a**2 / q**2 + b2 / q**3).sum(1)
    w = np.sqrt(2 * np.maximum(t[:, 0] * points - cumulant, 1e-12))
    log_tails = log_ndtr(-w - np.log(t[:, 0] * np.sqrt(curvature) / w) / w)
    return Tail(
        probe.constant + float(counts @ a),
        probe.constant + np.maximum.accumulate(points),
        np.minimum.accumulate(log_tails),
    )


def bounded_tail(probe: QuadraticDiscriminant) -> Tail:
    """Cantelli's bound, for any white y whose lift has no more than `BOUNDED` times the Gaussian's variance.

    The probe has no radial part.
    """
    mean = probe.constant + float(probe.curvature.sum())
    deviation = np.sqrt(BOUNDED * (2 * probe.curvature @ probe.curvature + probe.slope @ probe.slope))
    return Tail(mean, mean + deviation * SIGMAS, -np.log1p(SIGMAS**2))
