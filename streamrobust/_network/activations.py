"""The activations, and their Hermite coefficients."""

from dataclasses import dataclass

import numpy as np
import scipy  # it imports `special` on first use, so the options can be checked without that

NAMES = "relu", "leaky_relu", "squared_relu"


@dataclass(frozen=True)
class Activation:
    """φ(t) = t^power above zero, and slope·t below."""

    power: int
    slope: float

    @classmethod
    def named(cls, name: str, negative_slope: float) -> "Activation":
        power = 2 if name == "squared_relu" else 1
        slope = float(negative_slope) if name == "leaky_relu" else 0.0
        return cls(power=power, slope=slope)

    def __call__(self, t: np.ndarray) -> np.ndarray:
        if self.power == 2:
            return np.maximum(t, 0) ** 2
        return np.maximum(t, self.slope * t if self.slope else 0.0)

    def derivative(self, t: np.ndarray) -> np.ndarray:
        return 2 * np.maximum(t, 0) if self.power == 2 else np.where(t > 0, 1.0, self.slope)

    def hermite(self, bias: np.ndarray) -> np.ndarray:
        """ψ_k = E[φ(z + bias)·He_k(z)] for k = 0 to 3, along a new first axis."""
        density = np.exp(-(bias**2) / 2) / np.sqrt(2 * np.pi)
        share = scipy.special.ndtr(bias)
        ramp = bias * share + density
        if self.power == 2:
            return np.array([bias * ramp + share, 2 * ramp, 2 * share, 2 * density])
        line = np.array([bias, np.ones_like(bias), 0 * bias, 0 * bias])
        return (1 - self.slope) * np.array([ramp, share, density, -bias * density]) + self.slope * line
