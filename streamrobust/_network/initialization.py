"""The tensor start (Subroutine 1): directions from the tensors, then norms, signs and biases."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamrobust._network.activations import Activation
from streamrobust._network.decomposition import coefficients, decompose
from streamrobust._network.moments import HighMoments, LowMoments, high_moments
from streamrobust._network.network import Network, with_amplitudes
from streamrobust._network.options import StartOptions
from streamrobust._network.space import Space
from streamrobust._network.table import Table

BIASES = np.linspace(-2.5, 2.5, 5001)  # in deviations of w·x; beyond these a neuron hardly shows in M2
# How far M1, M2 and T3 are trusted. M1's coefficients share the errors of all directions.
TRUST = np.array([0.02, 1.0, 0.2])
SECOND_ORDER = 0.3  # M2's weight in the decomposition: it is accurate, but cannot tell the directions alone


def tensor_start(table: Table, low: LowMoments, space: Space, options: StartOptions) -> Network:
    """A network of the cleaned x and y, in one pass. Neurons beyond the rank of x are left at zero."""
    k, d = space.mask.shape
    weights = np.zeros((k, d))
    biases = np.zeros(k)
    amplitudes = np.zeros(k)
    intercept = low.mean
    shown = min(k, len(low.values))  # the neurons that the moments can show
    if shown:
        activation = options.phi
        high = high_moments(table, low, shown, options)
        directions, orders = _components(high, low, activation, options.fit_bias)
        sides, biases[:shown], amplitudes[:shown] = _neurons(orders, activation, options.fit_bias)
        weights[:shown] = (table.geometry.whitening @ directions * sides).T
        intercept = high.mean - amplitudes @ activation.hermite(biases)[0]
    unit = Network(
        weights=weights,
        biases=biases,
        signs=np.ones(k),
        activation=options.activation,
        negative_slope=options.negative_slope,
    )
    network = with_amplitudes(unit, amplitudes, intercept if options.fit_bias else 0.0)
    return network if space.mask.all() else _assign_masks(network, space)


def _components(
    high: HighMoments, low: LowMoments, activation: Activation, fit_bias: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Unit directions in white x, and each one's coefficient in M1, M2 and T3."""
    second = high.tensors[2]
    k = len(second)
    tensors = [SECOND_ORDER * second / np.sqrt(2)]
    if fit_bias or activation.power == 2:  # otherwise T3 is pure noise
        tensors.append(high.tensors[3] / np.sqrt(6))
    if fit_bias or activation.power == 1:
        tensors.append(high.tensors[4] * (1 + 2 * high.damping) ** (k / 4) / np.sqrt(24))
    inner = decompose(tensors)

    # One step of subspace iteration on the second pass's M2, held back where an eigenvalue is mostly noise.
    axes = low.vectors[:, :k]
    values, vectors = np.linalg.eigh(second)
    inverse = vectors * values / (values**2 + (low.edge / 4) ** 2) @ vectors.T
    directions = (axes + (high.cross - axes @ second) @ inverse) @ inner
    lengths = np.linalg.norm(directions, axis=0)
    directions /= lengths
    first = np.linalg.lstsq(directions, high.first, rcond=1e-3)[0]  # equation 19
    higher = [coefficients(high.tensors[order], inner) * lengths**order for order in (2, 3)]
    return directions, np.array([first, *higher])


def _neurons(
    orders: np.ndarray, activation: Activation, fit_bias: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The side, bias and amplitude of the unit neuron with the nearest Hermite coefficients."""
    grid = BIASES if fit_bias else np.zeros(1)
    sides = np.repeat([1.0, -1.0], len(grid))
    biases = np.tile(grid, 2)
    shapes = activation.hermite(biases)[1:] * [sides, np.ones_like(sides), sides]
    overlaps = (TRUST * orders.T) @ shapes
    sizes = TRUST @ shapes**2
    best = (overlaps**2 / sizes).argmax(1)
    return sides[best], biases[best], overlaps[np.arange(len(best)), best] / sizes[best]


def _assign_masks(network: Network, space: Space) -> Network:
    """Give each mask the neuron that lies most within it, by the Hungarian method, and project."""
    within = np.array([space.nearest(network.weights, j) for j in range(len(space.mask))])
    sizes = np.einsum("jd,de,je->j", network.weights, space.metric, network.weights)
    shares = ((within @ space.metric) * within).sum(2) / np.where(sizes > 0, sizes, 1)
    masks, order = linear_sum_assignment(shares, maximize=True)
    weights = np.where(space.mask, within[masks, order], 0.0)
    return replace(network, weights=weights, biases=network.biases[order], signs=network.signs[order])
