"""The Gaussian of rows with gaps, by expectation–maximization.

The parameters θ are one array: the mean, and below it the covariance. Along each direction, a step of EM goes
only the share of the way that the cells which are present tell of it. So steps are lengthened by that share,
much as in Fisher scoring, and then mixed by Anderson's method.
"""

from collections.abc import Callable

import numpy as np

from streamrobust._core.conditional import Conditional, Expectation
from streamrobust._core.moments import Moments
from streamrobust._core.whitener import Whitener

MOST_STEPS = 100  # 5% of gaps take three, and 40% twenty
MIXED = 6  # earlier steps
LEAST_SHARE = 1e-3  # of a direction's information that is taken to be present
SLOWEST = 0.9  # rate of convergence that is assumed


def whitener_of(theta: np.ndarray) -> Whitener:
    return Whitener.of(theta[0], theta[1:])


def maximized(moments: Moments, centred: bool) -> np.ndarray:
    """The M-step."""
    plain = moments.mean, moments.scatter / max(moments.count, 1)
    return np.vstack(moments.about_zero() if centred else plain)


def whitened(change: np.ndarray, whitener: Whitener) -> np.ndarray:
    """A change of θ in white coordinates, where the sampling error of n rows is about (d + 1)/√n long."""
    half = whitener.whitening[:, : whitener.rank]
    return np.vstack([change[0] @ half, half.T @ change[1:] @ half])


def _unwhitened(white: np.ndarray, root: np.ndarray) -> np.ndarray:
    spread = root.T @ white[1:] @ root
    return np.vstack([white[0] @ root, (spread + spread.T) / 2])


def _moved(theta: np.ndarray, change: np.ndarray) -> np.ndarray:
    """θ plus a change, but that no variance more than halves or doubles. Dependent columns stay so."""
    whitener = whitener_of(theta)
    white = whitened(change, whitener)
    growths, axes = np.linalg.eigh(white[1:])
    white[1:] = (axes * np.clip(growths, -0.5, 1)) @ axes.T
    return theta + _unwhitened(white, whitener.root[: whitener.rank])


def _lengthening(change: np.ndarray, unseen: np.ndarray, whitener: Whitener) -> np.ndarray:
    """What to add to a step of EM, given the rows' mean covariance of their gaps."""
    half = whitener.whitening[:, : whitener.rank]
    lost, axes = np.linalg.eigh(half.T @ unseen @ half)
    odds, half = lost / np.maximum(1 - lost, LEAST_SHARE), half @ axes
    more = np.vstack([change[0] @ half * odds, half.T @ change[1:] @ half * np.maximum.outer(odds, odds)])
    return _unwhitened(more, axes.T @ whitener.root[: whitener.rank])


def solved(
    expect: Callable[[Conditional], Expectation],
    theta: np.ndarray,
    tolerance: float,
    centred: bool = False,
    most_steps: float = MOST_STEPS,
) -> tuple[np.ndarray, bool]:
    """The fixed point from this start, and whether it was reached to within `tolerance` sampling errors."""
    if centred:
        theta = maximized(Moments(1, theta[0], theta[1:]), True)
    earlier: list[tuple[np.ndarray, np.ndarray]] = []  # each step's end, and the step
    for _ in range(int(min(most_steps, MOST_STEPS))):
        expected = expect(Conditional.of(whitener := whitener_of(theta)))
        plain, count = maximized(expected.moments, centred), max(expected.moments.count, 1)
        if not expected.unseen.any() or not np.isfinite(plain).all():
            return plain, True
        end = _moved(plain, _lengthening(plain - theta, expected.unseen / count, whitener))
        earlier, whitener = [*earlier[-MIXED:], (end, end - theta)], whitener_of(plain)
        steps = np.array([whitened(step, whitener).ravel() for _, step in earlier])
        lengths = np.linalg.norm(steps, axis=1) + np.finfo(float).tiny
        guess = np.linalg.norm(whitened(end - plain, whitener)) / lengths[-1]
        rate = min(lengths[-1] / lengths[-2] if len(steps) > 1 else guess, SLOWEST)
        if len(steps) > 1 and lengths[-1] > lengths[-2]:  # the earlier ones have misled
            earlier, steps = earlier[-1:], steps[-1:]
        weights = np.linalg.lstsq((steps[-1] - steps[:-1]).T, steps[-1], 1e-6)[0]
        mixed = sum((w * (one - end) for w, (one, _) in zip(weights, earlier, strict=False)), 0 * end)
        theta = _moved(end, mixed)
        if lengths[-1] * rate / (1 - rate) <= tolerance * len(theta) / np.sqrt(count):
            return theta, True
    return theta, False
