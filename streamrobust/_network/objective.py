"""The loss of a network over a source or over rows in memory, with its gradient and curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from streamrobust._kernels.network import loss_and_gradient
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.network import Network, activation_of, inputs, outputs
from streamrobust._network.space import Space

Reduce = Callable[[Callable[[np.ndarray, np.ndarray], Any]], Any]  # runs a kernel on all rows

WATCHED_ROWS = 2048  # on which to see whether the Hessian has gone stale,
STALE = 0.02  # as it has once the neurons' gains on them have changed by this share of their square
LEAST_DAMPING = 1e-6  # of the Hessian's mean eigenvalue; its float32 sums resolve no less


@dataclass(frozen=True)
class Point:
    """A network, and what one pass found out about it."""

    network: Network
    loss: Loss
    value: float
    fall: float  # from the point before, by that point's loss
    gradient: np.ndarray
    n_rows: int
    n_trimmed: int


class Objective:
    """Values and gradients come from all rows. The loss's scale and the Hessian come from `sample`."""

    def __init__(self, reduce: Reduce, sample: Rows, space: Space, kind: int, hessian_rows: int) -> None:
        self.space, self.work = space, 0.0
        self._reduce, self._sample, self._kind = reduce, sample, kind
        self._few = sample.head(hessian_rows)
        self._gains: np.ndarray | None = None
        self._hessian = np.empty((0, 0))

    def at(self, network: Network, before: Point | None = None) -> Point:
        """One pass."""
        loss = Loss.of(self._kind, self._sample, residuals(network, self._sample))
        cuts = loss.cut, (before.loss if before else loss).cut
        values, layer, intercept, n_trimmed, n = self._reduce(partial(_leaf, network, self._kind, cuts))
        fall = before.value - values[1] / n if before else 0.0
        return Point(
            network, loss, values[0] / n, fall, self.space.gradient(layer, intercept) / n, n, n_trimmed
        )

    def hessian(self, point: Point) -> np.ndarray:
        """Gauss–Newton's. The same array is returned for as long as it is good enough."""
        network, watched = point.network, self._few.head(WATCHED_ROWS)
        gains = activation_of(network).derivative(inputs(network, watched.x))
        gains *= np.sqrt(point.loss.weights(residuals(network, watched)))[:, None]
        if self._gains is None or np.any(((gains - self._gains) ** 2).sum(0) > STALE * (gains**2).sum(0)):
            left = residuals(network, self._few)
            weights = point.loss.weights(left) * point.loss.bending(left)
            self._gains, self._hessian = gains, self.space.gauss_newton(network, self._few.x, weights)
            self.work += len(left) * self.space.size**2
        return self._hessian


def residuals(network: Network, rows: Rows) -> np.ndarray:
    return rows.y - outputs(network, rows.x)


def damped_solve(hessian: np.ndarray, right: np.ndarray, damping: float = 0.0) -> np.ndarray:
    """(H + damping·mean eigenvalue·I)⁻¹ @ right."""
    unit, damping = np.trace(hessian) / max(len(hessian), 1) or 1.0, max(damping, LEAST_DAMPING)
    while True:
        shifted = hessian.copy()
        shifted.flat[:: len(hessian) + 1] += damping * unit
        try:
            return scipy.linalg.cho_solve(scipy.linalg.cho_factor(shifted.T, overwrite_a=True), right)
        except np.linalg.LinAlgError:
            damping *= 10


def _leaf(network: Network, kind: int, cuts: tuple[float, float], x: np.ndarray, y: np.ndarray) -> tuple:
    layer, activation = np.column_stack([network.weights, network.biases]), activation_of(network)
    top = np.append(network.signs / len(layer), network.intercept)
    return *loss_and_gradient(x, y, layer, top, activation.slope, activation.power == 2, kind, cuts), len(y)
