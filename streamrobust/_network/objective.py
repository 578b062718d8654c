"""The loss of a network over a source or over rows in memory, with its gradient and curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from streamrobust._core.moments import Moments
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._kernels.network import loss_and_gradient
from streamrobust._network.linear import is_line
from streamrobust._network.loss import Loss, Rows
from streamrobust._network.network import Network, activation_of, inputs, outputs
from streamrobust._network.space import Space

Reduce = Callable[[Reduction], Any]  # runs a reduction on all rows

WATCHED_ROWS = 2048  # on which to see whether the Hessian has gone stale
STALE = 0.02  # the Hessian is stale once a neuron's gains on those rows change by this share of their square
LEAST_DAMPING = 1e-6  # of the Hessian's mean eigenvalue; its float32 sums resolve no less


@dataclass(frozen=True)
class Point:
    """A network, and what one pass found out about it."""

    network: Network
    loss: Loss
    decay: float  # weight decay: `value` includes half of this times the white weights' squares
    value: float
    fall: float  # in value since the point before, measured by that point's loss
    gradient: np.ndarray
    n_rows: int
    n_trimmed: int


class Objective:
    """Values and gradients come from all rows. The loss's scale and the Hessian come from `sample`.

    `decay` holds back weights that few rows determine, as happens in the tails of x that is not Gaussian.
    """

    def __init__(
        self, reduce: Reduce, sample: Rows, space: Space, kind: int, hessian_rows: int, decay: bool = False
    ) -> None:
        self.space = space
        self.work = 0.0  # the arithmetic spent on Hessians
        self._reduce = reduce
        self._sample = sample
        self._kind = kind
        self._spread = Loss.of(kind, sample, sample.y).scale if decay else 0.0
        self._few = sample.head(hessian_rows)
        self._gains: np.ndarray | None = None
        self._hessian = np.empty((0, 0))

    def at(self, network: Network, before: Point | None = None) -> Point:
        """The value and the gradient at the network, from one pass.

        The loss's scale and the decay change from point to point. So the pass also gives the value under
        those of the point `before`, which tells whether the step from there was a gain.
        """
        loss = Loss.of(self._kind, self._sample, residuals(network, self._sample))
        loss_before = before.loss if before else loss
        sums = self._reduce(Gradient(network, self._kind, cuts=(loss.cut, loss_before.cut)))
        decay = self._decay(network, loss, sums.n_rows)
        decays = np.array([decay, before.decay if before else decay])
        pulls = network.weights @ self.space.metric
        value, value_as_before = sums.losses / sums.n_rows + decays * (pulls * network.weights).sum() / 2
        layer = sums.layer.copy()
        layer[:, :-1] += sums.n_rows * decay * pulls
        return Point(
            network=network,
            loss=loss,
            decay=decay,
            value=value,
            fall=before.value - value_as_before if before else 0.0,
            gradient=self.space.gradient(layer, sums.intercept) / sums.n_rows,
            n_rows=sums.n_rows,
            n_trimmed=sums.n_trimmed,
        )

    def _decay(self, network: Network, loss: Loss, n_rows: int) -> float:
        """The decay of a prior by which each neuron moves y by y's spread. It fades as rows are added."""
        if is_line(network) or not self._spread:
            return 0.0
        k = len(network.signs)
        norm2 = (k * self._spread) ** (2 / activation_of(network).power)
        return loss.scale**2 * self.space.size / k / norm2 / n_rows

    def leverages(self, network: Network) -> np.ndarray:
        """For each row of the sample, the share of its fitted value that is owed to its own y."""
        left = residuals(network, self._sample)
        loss = Loss.of(self._kind, self._sample, left)
        decay = self._decay(network, loss, len(left))
        return self.space.leverages(network, self._sample.x, loss.weights(left), decay)

    def hessian(self, point: Point) -> np.ndarray:
        """The Gauss–Newton matrix. The same array is returned for as long as it is good enough."""
        network = point.network
        watched = self._few.head(WATCHED_ROWS)
        gains = activation_of(network).derivative(inputs(network, watched.x))
        gains *= np.sqrt(point.loss.weights(residuals(network, watched)))[:, None]
        if self._gains is None or np.any(((gains - self._gains) ** 2).sum(0) > STALE * (gains**2).sum(0)):
            left = residuals(network, self._few)
            weights = point.loss.weights(left) * point.loss.bending(left)
            self._gains = gains
            self._hessian = self.space.gauss_newton(network, self._few.x, weights, point.decay)
            self.work += len(left) * self.space.size**2
        return self._hessian


def residuals(network: Network, rows: Rows) -> np.ndarray:
    return rows.y - outputs(network, rows.x)


def damped_solve(hessian: np.ndarray, right: np.ndarray, damping: float = 0.0) -> np.ndarray:
    """(H + damping·mean eigenvalue·I)⁻¹ @ right."""
    unit = np.trace(hessian) / max(len(hessian), 1) or 1.0
    damping = max(damping, LEAST_DAMPING)
    while True:
        shifted = hessian.copy()
        shifted.flat[:: len(hessian) + 1] += damping * unit
        try:
            return scipy.linalg.cho_solve(scipy.linalg.cho_factor(shifted.T, overwrite_a=True), right)
        except np.linalg.LinAlgError:
            damping *= 10


@dataclass(frozen=True)
class GradientSums:
    losses: np.ndarray  # for each cut
    layer: np.ndarray
    intercept: float
    n_trimmed: int
    n_rows: int


@dataclass(frozen=True)
class Gradient(Reduction[GradientSums]):
    name = "gradient"
    network: Network
    kind: int
    cuts: tuple[float, float]

    def chunk(self, block: Block) -> GradientSums:
        network = self.network
        phi = activation_of(network)
        layer = np.column_stack([network.weights, network.biases])
        top = np.append(network.signs / len(layer), network.intercept)
        losses, layer_gradient, intercept_gradient, n_trimmed = loss_and_gradient(
            block.x, block.targets, layer, top, phi.slope, phi.power == 2, self.kind, self.cuts
        )
        return GradientSums(
            losses=losses,
            layer=layer_gradient,
            intercept=intercept_gradient,
            n_trimmed=n_trimmed,
            n_rows=len(block.x),
        )


@dataclass(frozen=True)
class Misfit:
    targets: Moments
    squares: float  # of the residuals


@dataclass(frozen=True)
class SquaredError(Reduction[Misfit]):
    name = "squared-error"
    network: Network

    @np.errstate(over="ignore")
    def chunk(self, block: Block) -> Misfit:
        complete = block.complete()
        left = residuals(self.network, Rows(block.x[complete], block.targets[complete]))
        return Misfit(Moments.of(block.targets[:, None], complete), float((left**2).sum()))
