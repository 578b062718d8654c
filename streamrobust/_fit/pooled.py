"""The estimates from the kept rows of all parts so far."""

from dataclasses import dataclass, replace

import numpy as np

from streamrobust._core.moments import Moments


@dataclass(frozen=True)
class Pooled:
    """The mean and the unbiased covariance of some kept rows."""

    location: np.ndarray
    covariance: np.ndarray
    weight: float  # the sum of the rows' weights,
    squares: float  # and of their squares

    @classmethod
    def of(cls, theta: np.ndarray, weight: float, squares: float, centred: bool) -> "Pooled":
        """From the maximum of the likelihood, which is overwritten."""
        pooled = cls(theta[0], theta[1:], weight, squares)
        theta[1:] /= pooled._bias(centred)
        return pooled

    @classmethod
    def empty(cls, d: int) -> "Pooled":
        return cls(np.zeros(d), np.broadcast_to(0.0, (d, d)), 0.0, 0.0)

    @property
    def n_effective(self) -> float:
        """Kish's number of equally weighted rows that would be as informative."""
        return max(self.weight / self.squares * self.weight, 1.0) if self.squares else 1.0

    def aged(self, left: float) -> "Pooled":
        return replace(self, weight=self.weight * left, squares=self.squares * left**2)

    def moments_with(self, new: Moments, centred: bool) -> Moments:
        """The moments of these rows and of some new ones together."""
        if not self.weight:
            return new
        return (
            Moments(self.weight, self.location, self.covariance * (self.weight * self._bias(centred))) + new
        )

    def _bias(self, centred: bool) -> float:
        return max(self.n_effective - 1 + centred, 1) / self.n_effective
