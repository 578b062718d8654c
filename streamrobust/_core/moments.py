"""Means and covariances: of weighted points in memory, and in a form that passes can merge."""

from dataclasses import dataclass

import numpy as np

from streamrobust._kernels.rows import moments


@dataclass(frozen=True)
class Moments:
    """Some rows' count, mean and scatter about that mean. The sum of two is the moments of all their rows."""

    count: float  # or the sum of their weights
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, rows: np.ndarray, mask: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        chosen = np.flatnonzero(mask if weights is None else mask & (weights > 0))
        if weights is None:
            return cls(len(chosen), *moments(rows, chosen))
        return cls(float(weights[chosen].sum()), *moments(rows, chosen, weights[chosen].astype(float)))

    @np.errstate(over="ignore", invalid="ignore")
    def __add__(self, other: "Moments") -> "Moments":
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        gap = other.mean - self.mean
        scatter = np.outer(gap, gap)  # the only new matrix
        scatter *= self.count * other.count / count
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.mean + gap * (other.count / count), scatter)

    @np.errstate(over="ignore", invalid="ignore")
    def about_zero(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance, for a mean that is known to be zero."""
        return np.zeros_like(self.mean), self.scatter / max(self.count, 1) + np.outer(self.mean, self.mean)


def weighted_moments(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean μ(w) and the covariance M(w). Sums are about the first point, so constants stay exact."""
    shares = weights / weights.sum()
    offsets = points - points[0].astype(float)
    mean = shares @ offsets
    offsets -= mean
    offsets *= np.sqrt(shares)[:, None]
    return points[0] + mean, offsets.T @ offsets
