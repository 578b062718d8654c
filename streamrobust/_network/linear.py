"""Linear fits: of a network's output layer, and of x itself where no neuron stands out."""

import numpy as np

from streamrobust._network.loss import Rows, linear_fit
from streamrobust._network.network import Network, activation_of, inputs, with_amplitudes
from streamrobust._network.options import StartOptions

REACH = 100.0  # deviations of w·x within which a pair of squared neurons is exactly linear
ALWAYS_ON = 1e4  # the same for a single neuron, which a square bends by under 1% at REACH


def fit_outputs(
    hidden: np.ndarray, rows: Rows, fit_bias: bool, robust: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`linear_fit` on the neurons' outputs and then the intercept, which is zero without `fit_bias`."""
    return linear_fit(np.column_stack([hidden, np.full(len(hidden), float(fit_bias))]), rows, robust)


def refit_amplitudes(network: Network, rows: Rows, fit_bias: bool, robust: bool) -> Network:
    """Refit the signs, the norms and the intercept, which leaves no network worse than a constant."""
    hidden = activation_of(network)(inputs(network, rows.x))
    amplitudes, _ = fit_outputs(hidden, rows, fit_bias, robust)
    return with_amplitudes(network, amplitudes[:-1], amplitudes[-1])


def line(slope: np.ndarray, intercept: float) -> Network:
    """One neuron with φ(t) = t, which the solvers refine like any other."""
    return Network(
        weights=slope[None],
        biases=np.zeros(1),
        signs=np.ones(1),
        intercept=intercept,
        activation="leaky_relu",
        negative_slope=1.0,
    )


def is_line(network: Network) -> bool:
    return activation_of(network).slope == 1


def fit_line(rows: Rows, whitening: np.ndarray, fit_bias: bool, robust: bool) -> Network:
    """The line through the rows, by least squares or by Huber's loss."""
    coefficients, _ = fit_outputs(rows.x @ whitening, rows, fit_bias, robust)
    return line(whitening @ coefficients[:-1], coefficients[-1])


def can_be_linear(mask: np.ndarray, options: StartOptions) -> bool:
    """Whether neurons with this mask can form any line."""
    return options.fit_bias or (options.phi.power == 1 and mask.all(1).sum() > 1)


def as_neurons(line: Network, mask: np.ndarray, metric: np.ndarray, options: StartOptions) -> Network:
    """The line as a network with this mask, whose spare neurons are zero.

    It is the difference of a neuron and its mirror image if two neurons may use all columns. Otherwise each
    column goes to the first neuron that may use it, and the biases keep the neurons on.
    """
    phi = options.phi
    slope = line.signs[0] * line.weights[0]
    slopes = np.zeros(mask.shape)
    signs = np.ones(len(mask))
    pair = np.flatnonzero(mask.all(1))[:2]
    # With this `bias`, the unit neurons together have the slope `gain`.
    if len(pair) < 2:
        slopes[mask.argmax(0), np.arange(len(slope))] = slope
        bias = ALWAYS_ON
        gain = phi.power * ALWAYS_ON ** (phi.power - 1)
    else:
        slopes[pair] = [slope, -slope]
        signs[pair] = [1, -1]
        if phi.power == 1:
            bias = 0.0
            gain = 1 + phi.slope
        elif options.fit_bias:
            bias = REACH
            gain = 4 * REACH
        else:  # the pair is t·|t|, and this multiple of it is the nearest to t
            bias = 0.0
            gain = 3 * np.sqrt(np.pi / 8)
    sizes = np.sqrt(np.maximum(((slopes @ metric) * slopes).sum(1), 0))
    amplitudes = signs * sizes / gain
    unit = Network(
        weights=slopes / np.where(sizes > 0, sizes, 1)[:, None],
        biases=np.full(len(mask), bias),
        signs=signs,
        activation=options.activation,
        negative_slope=options.negative_slope,
    )
    intercept = line.intercept + line.signs[0] * line.biases[0] - amplitudes.sum() * bias**phi.power
    return with_amplitudes(unit, amplitudes, intercept)
