"""The linear fit, for data in which no neuron stands out."""

import numpy as np

from streamrobust._network.activations import Activation
from streamrobust._network.network import Network, with_amplitudes
from streamrobust._network.options import StartOptions

REACH = 100.0  # deviations of w·x within which a pair of squared neurons is exactly linear


def line(slope: np.ndarray, intercept: float) -> Network:
    """One neuron with φ(t) = t, which the solvers refine like any other."""
    return Network(slope[None], np.zeros(1), np.ones(1), intercept, "leaky_relu", 1.0)


def as_pair(line: Network, metric: np.ndarray, options: StartOptions) -> Network:
    """The line as the difference of a neuron and its mirror image."""
    activation, slope = Activation.named(options.activation, options.negative_slope), line.weights[0]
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
