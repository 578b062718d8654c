"""The Gaussian of rows with gaps, by expectation–maximization.

The parameters θ are one array: the mean, and below it the covariance. Along each direction, a step of EM goes
only the share of the way that the cells which are present tell of it. So steps are lengthened by that share,
much as in Fisher scoring, and then mixed by Anderson's method.

If no more rows have some set of columns than there are columns in it, the likelihood grows without bound as
the covariance turns singular. So each step adds a prior, whose weight is that of a few rows.
"""

import numpy as np

from streamrobust._core.conditional import Conditional, Expectation
from streamrobust._core.moments import Moments
from streamrobust._core.ridge import ridge_scale
from streamrobust._core.whitener import Whitener

MOST_STEPS = 100  # 5% of gaps take three, and 40% twenty
MIXED = 6  # earlier steps
LEAST_SHARE = 1e-3  # of a direction's information that is taken to be present
SLOWEST = 0.9  # rate of convergence that is assumed
PRIOR_ROWS = 16.0  # times d/(n + d), for each gap of a row; with fewer, new complete rows lie too far out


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


def with_prior(theta: np.ndarray, expected: Expectation) -> np.ndarray:
    """θ of an M-step, with a ridge of each column's variance given all the others.

    That widens the narrow directions that span many columns, of which few rows tell. The ridge vanishes with
    more rows or fewer gaps. The columns keep about their variances, and dependent ones stay so.
    """
    whitener = whitener_of(theta)
    half = whitener.whitening[:, : whitener.rank]
    root = whitener.root[: whitener.rank]
    count = max(expected.moments.count, 1)
    gaps_per_row = np.vdot(half, expected.unseen @ half) / count
    n_prior = PRIOR_ROWS * gaps_per_row * whitener.rank / (count + whitener.rank)
    cosines = half / np.hypot.reduce(whitener.whitening, axis=1)[:, None]
    noise = cosines @ root
    ridge = noise.T @ noise * (n_prior / count)
    scale = ridge_scale(theta[1:].diagonal(), ridge.diagonal())
    return np.vstack([theta[0], scale * (theta[1:] + ridge)])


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
    odds = lost / np.maximum(1 - lost, LEAST_SHARE)
    half = half @ axes
    more = np.vstack([change[0] @ half * odds, half.T @ change[1:] @ half * np.maximum.outer(odds, odds)])
    return _unwhitened(more, axes.T @ whitener.root[: whitener.rank])


class AcceleratedEM:
    """Give `step` the rows' expectation under `law()`, until it `has_ended`. Then `theta` is the estimate."""

    def __init__(self, theta: np.ndarray, tolerance: float, centred: bool = False) -> None:
        """It has settled once it is within `tolerance` sampling errors of the fixed point."""
        self.theta = maximized(Moments(1, theta[0], theta[1:]), True) if centred else theta
        self.settled = False
        self._n_steps = 0
        self._tolerance = tolerance
        self._centred = centred
        self._earlier: list[tuple[np.ndarray, np.ndarray]] = []  # each step's end, and the step

    @property
    def has_ended(self) -> bool:
        return self.settled or self._n_steps >= MOST_STEPS

    def law(self) -> Conditional:
        return Conditional.of(whitener_of(self.theta))

    def step(self, expected: Expectation) -> None:
        self._n_steps += 1
        plain = maximized(expected.moments, self._centred)
        if not expected.unseen.any() or not np.isfinite(plain).all():
            self.theta = plain
            self.settled = True
            return
        plain = with_prior(plain, expected)
        count = max(expected.moments.count, 1)
        end = _moved(
            plain, _lengthening(plain - self.theta, expected.unseen / count, whitener_of(self.theta))
        )
        self._earlier = [*self._earlier[-MIXED:], (end, end - self.theta)]
        whitener = whitener_of(plain)
        steps = np.array([whitened(step, whitener).ravel() for _, step in self._earlier])
        lengths = np.linalg.norm(steps, axis=1) + np.finfo(float).tiny
        if len(steps) > 1:
            rate = lengths[-1] / lengths[-2]
        else:
            rate = np.linalg.norm(whitened(end - plain, whitener)) / lengths[-1]
        if len(steps) > 1 and rate > 1:  # the earlier steps have misled
            self._earlier = self._earlier[-1:]
            steps = steps[-1:]
        self.theta = _moved(end, self._mixing(steps))
        rate = min(rate, SLOWEST)
        self.settled = bool(lengths[-1] * rate / (1 - rate) <= self._tolerance * len(end) / np.sqrt(count))

    def _mixing(self, steps: np.ndarray) -> np.ndarray:
        """Anderson's change to the last step's end, from the steps in white coordinates."""
        end = self._earlier[-1][0]
        weights = np.linalg.lstsq((steps[-1] - steps[:-1]).T, steps[-1], 1e-6)[0]
        return sum((w * (one - end) for w, (one, _) in zip(weights, self._earlier, strict=False)), 0 * end)
