"""A network's parameters, and what it predicts."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.rowwise import RowResult, map_rows
from streamrobust._io.opening import check_columns, open_table
from streamrobust._kernels.rows import complete_rows
from streamrobust._network.activations import NAMES, Activation
from streamrobust._options import check_options, one_of

RESULT = np.dtype([("prediction", "f8"), ("missing", "?")])


@dataclass(frozen=True, eq=False)
class Network:
    """The parameters of a network with one hidden layer, in the data's own units.

    With K neurons, it predicts ``intercept + sum(signs * φ(weights @ x + biases)) / K``. Each parameter is
    also an attribute.

    Parameters
    ----------
    weights : array-like of shape (K, n_features)
        A row for each neuron.
    biases : array-like of shape (K,)
        Each neuron's bias.
    signs : array-like of shape (K,)
        Each neuron's sign, +1 or −1.
    intercept : float, default=0.0
        What is added to the neurons' mean.
    activation : {"relu", "leaky_relu", "squared_relu"}, default="relu"
        The function φ.
    negative_slope : float, default=0.01
        The slope of "leaky_relu" below zero.

    Examples
    --------
    >>> from streamrobust import Network
    >>> absolute = Network(weights=[[2], [-2]], biases=[0, 0], signs=[1, 1])
    >>> absolute.predict([[-3], [5]]).tolist()
    [3.0, 5.0]
    """

    weights: np.ndarray
    biases: np.ndarray
    signs: np.ndarray
    intercept: float = 0.0
    activation: str = "relu"
    negative_slope: float = 0.01

    def __post_init__(self) -> None:
        for name in "weights", "biases", "signs":
            object.__setattr__(self, name, np.array(getattr(self, name), float))
        object.__setattr__(self, "intercept", float(self.intercept))
        count = self.weights.shape[:1]
        slope = self.negative_slope
        demands = {
            "weights": (
                self.weights.ndim == 2 and self.weights.size > 0,
                "a table with a row for each neuron",
            ),
            "biases": (self.biases.shape == count, "one number for each neuron"),
            "signs": (self.signs.shape == count and (abs(self.signs) == 1).all(), "±1 for each neuron"),
            "activation": one_of(self.activation, *NAMES),
            "negative_slope": (isinstance(slope, Real) and 0 <= float(slope) <= 1, "from 0 to 1"),
        }
        check_options(self, demands)

    def predict(self, X: Any, *, memory_limit: int | str = "512MB") -> RowResult:
        """Predict y for each row.

        Parameters
        ----------
        X : table
            Rows with as many columns as `weights`, in any form that `open_data` accepts.
        memory_limit : str or int, default="512MB"
            The working memory of all threads together, or of each worker of a cluster: a size, or a number of
            bytes.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The predictions; NaN for an incomplete row.
        """
        source = open_table(X)
        check_columns(source, self.weights.shape[1], (), "the network")
        return map_rows(source, partial(predictions, self), parse_memory(memory_limit))

    def state_dict(self) -> dict[str, np.ndarray]:
        """Give the parameters as PyTorch names them.

        Returns
        -------
        dict of ndarray
            For ``Sequential(Linear(n_features, K), activation, Linear(K, 1))``. Pass each array through
            ``torch.from_numpy``, and the dict to ``load_state_dict``.
        """
        return {
            "0.weight": self.weights.copy(),
            "0.bias": self.biases.copy(),
            "2.weight": self.signs[None] / len(self.signs),
            "2.bias": np.array([self.intercept]),
        }


def activation_of(network: Network) -> Activation:
    return Activation.named(network.activation, network.negative_slope)


def inputs(network: Network, x: np.ndarray) -> np.ndarray:
    """What each neuron applies φ to."""
    return x @ network.weights.T + network.biases


def outputs(network: Network, x: np.ndarray) -> np.ndarray:
    return activation_of(network)(inputs(network, x)) @ network.signs / len(network.signs) + network.intercept


@np.errstate(over="ignore", invalid="ignore")
def predictions(network: Network, rows: np.ndarray) -> np.ndarray:
    return np.where(complete_rows(rows), outputs(network, rows), np.nan)


def results(network: Network, rows: np.ndarray) -> np.ndarray:
    """The records that the `apply` command writes."""
    records = np.empty(len(rows), RESULT)
    records["prediction"] = predictions(network, rows)
    records["missing"] = ~complete_rows(rows)
    return records


def with_amplitudes(network: Network, amplitudes: np.ndarray, intercept: float) -> Network:
    """The network that gives intercept + Σ_j amplitudes[j]·φ(weights[j]·x + biases[j])."""
    factors = (len(amplitudes) * abs(amplitudes)) ** (1 / activation_of(network).power)
    return replace(
        network,
        weights=network.weights * factors[:, None],
        biases=network.biases * factors,
        signs=np.where(amplitudes < 0, -1.0, 1.0),
        intercept=intercept,
    )
