"""Networks with a known truth, made without the product."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

PAPER = {"whiten": False, "fit_bias": False, "robust": False, "random_state": 0}
PHI = {
    "relu": lambda t: np.where(t > 0, t, 0),
    "leaky_relu": lambda t: np.where(t > 0, t, 0.01 * t),
    "squared_relu": lambda t: np.where(t > 0, t * t, 0),
}


@dataclass
class Teacher:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    signs: np.ndarray
    activation: str

    def __call__(self, X):
        return (PHI[self.activation](X @ self.weights.T + self.biases) * self.signs).mean(1)

    def order(self, weights):
        return linear_sum_assignment(((self.weights[:, None] - weights) ** 2).sum(2))[1]

    def error(self, weights):
        return np.linalg.norm(weights[self.order(weights)] - self.weights) / np.linalg.norm(self.weights)


def teacher(n=20_000, d=12, k=3, seed=0, noise=0.1, activation="relu", bias=0, nonzeros=None, law=None):
    """Every second neuron has a negative sign, and the biases are spread over ±`bias` deviations."""
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((k, d))
    if nonzeros:
        weights = (np.sign(weights) + weights / 4) * (rng.random((k, d)).argsort(1) < nonzeros)
    biases = np.linspace(-bias, bias, k) * np.linalg.norm(weights, axis=1)
    X = rng.standard_normal((n, d)) if law is None else law(rng, (n, d))
    case = Teacher(X, None, weights, biases, (-1.0) ** np.arange(k), activation)
    case.y = case(X) + noise * rng.standard_normal(n)
    return case


def exponential(rng, shape):
    return rng.exponential(size=shape) - 1
