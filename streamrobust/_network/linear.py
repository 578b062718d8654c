"""Linear fits: of a network's output layer, and of x itself where no neuron stands out."""

import numpy as np

from streamrobust._network.loss import Rows, linear_fit
from streamrobust._network.network import Network, activation_of, inputs, with_amplitudes
from streamrobust._network.options import StartOptions

REACH = 100.0  # deviations of w·x within which a pair of squared neurons is exactly linear


def fit_outputs(
    hidden: np.ndarray, rows: Rows, fit_bias: bool, robust: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`linear_fit` on the neurons' outputs and then the intercept, which is zero without `fit_bias`."""
    return linear_fit(np.column_stack([hidden, np.full(len(hidden), float(fit_bias))]), rows, robust)


def rescaled(network: Network, rows: Rows, fit_bias: bool, robust: bool) -> Network:
    """Refit the signs, the norms and the intercept, which leaves no network worse than a constant."""
    amplitudes = fit_outputs(activation_of(network)(inputs(network, rows.x)), rows, fit_bias, robust)[0]
    return with_amplitudes(network, amplitudes[:-1], amplitudes[-1])


def line(slope: np.ndarray, intercept: float) -> Network:
    """One neuron with φ(t) = t, which the solvers refine like any other."""
    return Network(slope[None], np.zeros(1), np.ones(1), intercept, "leaky_relu", 1.0)


def as_pair(line: Network, metric: np.ndarray, options: StartOptions) -> Network:
    """The line as the difference of a neuron and its mirror image."""
    activation, slope = options.phi, line.weights[0]
    size = float(np.sqrt(max(slope @ metric @ slope, 0)))
    if activation.power == 1:
        bias, gain = 0.0, 1 + activation.slope
    elif options.fit_bias:
        bias, gain = REACH, 4 * REACH
    else:  # the pair is t·|t|, and this multiple of it is the nearest to t
        bias, gain = 0.0, 3 * np.sqrt(np.pi / 8)
    weights, signs = np.outer([1, -1], slope / (size or 1.0)), np.array([1.0, -1.0])
    unit = Network(weights, np.full(2, bias), signs, 0.0, options.activation, options.negative_slope)
    return with_amplitudes(unit, signs * size / gain, line.intercept + line.biases[0])
