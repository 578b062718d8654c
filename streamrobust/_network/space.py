"""The free parameters of a network, in coordinates that suit the solvers.

Each neuron's weights are measured in a basis that whitens the columns of its mask. A step then leaves the
other weights exactly zero, and the columns' units and correlations do not slow a solver down.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.linalg

from streamrobust._network.geometry import whitening_of
from streamrobust._network.network import Network, activation_of, inputs

TILE_VALUES = 2**20  # of the Jacobian at once: 4 MiB
RESOLVED = 1e-7  # of the Hessian's largest eigenvalue; smaller ones are float32's rounding


class Space:
    """A point is each neuron's weights in its basis; then, with `fit_bias`, the biases and K·intercept."""

    def __init__(self, mask: np.ndarray, metric: np.ndarray, fit_bias: bool) -> None:
        self.mask = mask
        self.metric = metric
        self.fit_bias = fit_bias
        # Neurons with the same mask are of one kind, and share a basis.
        distinct, self._kinds = np.unique(mask, axis=0, return_inverse=True)
        self._distinct = [self._basis(columns) for columns in distinct]
        self.bases = [self._distinct[kind] for kind in self._kinds.ravel()]
        self._ends = np.cumsum([basis.shape[1] for basis in self.bases])
        self.size = int(self._ends[-1])
        if fit_bias:
            self.size += len(mask) + 1

    def _basis(self, columns: np.ndarray) -> np.ndarray:
        inner = whitening_of(self.metric[np.ix_(columns, columns)]) if columns.any() else np.empty((0, 0))
        basis = np.zeros((len(columns), inner.shape[1]))
        basis[columns] = inner
        return basis

    def with_mask(self, mask: np.ndarray) -> "Space":
        return Space(mask, self.metric, self.fit_bias)

    def moved(self, network: Network, step: np.ndarray) -> Network:
        *parts, rest = np.split(step, self._ends)
        weights = network.weights + [basis @ part for basis, part in zip(self.bases, parts, strict=True)]
        if not self.fit_bias:
            return replace(network, weights=weights)
        intercept = network.intercept + rest[-1] / len(weights)
        return replace(network, weights=weights, biases=network.biases + rest[:-1], intercept=intercept)

    def gradient(self, layer: np.ndarray, intercept: float) -> np.ndarray:
        """The gradient in this space, from that in each neuron's weights and bias, and in the intercept."""
        parts = [row[:-1] @ basis for row, basis in zip(layer, self.bases, strict=True)]
        if self.fit_bias:
            parts += [layer[:, -1], [intercept / len(layer)]]
        return np.concatenate(parts)

    def nearest(self, weights: np.ndarray, neuron: int) -> np.ndarray:
        """The weights within a neuron's mask that act most like the given ones."""
        basis = self.bases[neuron]
        return weights @ self.metric @ basis @ basis.T

    def to_weights(self) -> np.ndarray:
        """The matrix that maps a point to the weights within the masks, neuron by neuron."""
        blocks = scipy.linalg.block_diag(*(b[used] for b, used in zip(self.bases, self.mask, strict=True)))
        return np.pad(blocks, ((0, 0), (0, self.size - blocks.shape[1])))

    def gauss_newton(
        self, network: Network, x: np.ndarray, weights: np.ndarray, decay: float = 0.0
    ) -> np.ndarray:
        """The weighted mean of JᵀJ over the rows, where J is the gradient of the network's output.

        `decay` is added to the diagonal for the weights.
        """
        is_weight = np.arange(self.size) < self._ends[-1]
        total = np.diag(np.where(is_weight, len(x) * decay, 0.0))
        for jacobian in self._jacobians(network, x, weights):
            total += jacobian.T @ jacobian
        return total / len(x)

    def leverages(self, network: Network, x: np.ndarray, weights: np.ndarray, decay: float) -> np.ndarray:
        """The share of each row's fitted value that is owed to its own y: the hat matrix's diagonal."""
        values, vectors = np.linalg.eigh(len(x) * self.gauss_newton(network, x, weights, decay))
        seen = values > RESOLVED * values.max(initial=0)
        root = (vectors[:, seen] / np.sqrt(values[seen])).astype(np.float32)
        tiles = self._jacobians(network, x, weights)
        return np.concatenate([((jacobian @ root) ** 2).sum(1) for jacobian in tiles], dtype=float)

    def _jacobians(self, network: Network, x: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
        """J times the root of each row's weight, in tiles of rows."""
        height = max(TILE_VALUES // max(self.size, 1), 512)
        for start in range(0, len(x), height):
            tile = x[start : start + height]
            roots = np.sqrt(weights[start : start + height, None]) / len(self.bases)
            gains = activation_of(network).derivative(inputs(network, tile)) * network.signs * roots
            gains = gains.astype(np.float32)
            white = [(tile @ basis).astype(np.float32) for basis in self._distinct]
            parts = [white[kind] * gains[:, [j]] for j, kind in enumerate(self._kinds.ravel())]
            if self.fit_bias:
                parts += [gains, roots]
            yield np.hstack(parts, dtype=np.float32)
