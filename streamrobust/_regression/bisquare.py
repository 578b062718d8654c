"""Tukey's bisquare, and the M-estimate of scale that it defines."""

from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammainc

EFFICIENT_CUT = 4.685  # scales; the bisquare then has 95% of least squares' efficiency under Gaussian noise
SCALE_PRECISION = 1e-6  # relative; far below any sampling error


def closeness(residuals: np.ndarray, cut: float) -> np.ndarray:
    """1 − (r/cut)² within the cut, and 0 beyond. The loss is 1 less its cube, and the weight its square."""
    return 1 - np.minimum(abs(residuals) / cut, 1) ** 2


def weight(residuals: np.ndarray, cut: float) -> np.ndarray:
    return closeness(residuals, cut) ** 2


def mean_loss(residuals: np.ndarray, cut: float, weights: np.ndarray) -> float:
    near = closeness(residuals, cut)
    return float(1 - (near * near * near) @ weights / weights.sum())


def bending(near: np.ndarray) -> np.ndarray:
    """ψ′, the derivative of the weighted residual, for rows of this `closeness`."""
    return near * (5 * near - 4)


@cache
def cut_for(breakdown: float) -> float:
    """The cut at which the mean loss of Gaussian noise is `breakdown`: 1.548 for a half."""

    def excess(cut: float) -> float:
        within, second, fourth, sixth = gammainc([0.5, 1.5, 2.5, 3.5], cut**2 / 2) * [1, 1, 3, 15]
        return 1 - within + 3 * second / cut**2 - 3 * fourth / cut**4 + sixth / cut**6 - breakdown

    return float(brentq(excess, 1, 2 / np.sqrt(breakdown)))


def m_scale(
    residuals: np.ndarray, weights: np.ndarray, breakdown: float, spent: float, floor: float
) -> float:
    """The deviation at which the mean loss is `breakdown`, so that no larger share lies beyond its cut.

    `spent` is the share of the degrees of freedom that the fit has used. The result is `floor` at least.
    """
    cut = cut_for(breakdown)

    def excess(log_scale: float) -> float:
        return mean_loss(residuals, cut * np.exp(log_scale), weights) - breakdown * (1 - spent)

    if spent >= 1 or excess(np.log(floor)) <= 0:
        return floor
    ceiling = 2 * abs(residuals).max() / np.sqrt(1 - spent)
    return float(np.exp(brentq(excess, np.log(floor), np.log(ceiling), xtol=SCALE_PRECISION)))


def quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The least value with this share of the weight at or below it."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, share * below[-1])]])
