"""Data with a known truth: in memory, as a lazy Dask array, or written chunk by chunk to Zarr.

The rows depend on the seed alone, so all three forms hold the same values.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import zarr
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from streamrobust._core.moments import Moments
from streamrobust._corruptions import CORRUPTIONS, Corruption
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.passes import Passes
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._errors import BadValueError
from streamrobust._formats.zarr import open_node
from streamrobust._io.opening import open_data
from streamrobust._io.output import ARRAY_OPTIONS, MARK, staged
from streamrobust._network.network import Network, activation_of, outputs
from streamrobust._options import is_count, make_rng

__all__ = ["CorruptedData", "TeacherData", "make_corrupted", "make_teacher"]

_CHUNK_VALUES = 2**20  # 4 MiB of float32
_KIND = "generated data set"


@dataclass(frozen=True)
class CorruptedData:
    """Generated rows with some bad ones, and the truth about the others. `make_corrupted` returns it.

    Attributes
    ----------
    X : ndarray, Dask array or Zarr array of shape (n_samples, n_features)
        The rows. The bad ones come last.
    n_corrupted : int
        The number of bad rows.
    location : ndarray of shape (n_features,)
        The true mean of the good rows.
    covariance : ndarray of shape (n_features, n_features)
        Their true covariance.
    """

    X: Any
    n_corrupted: int
    location: np.ndarray
    covariance: np.ndarray

    def error(self, covariance: np.ndarray) -> float:
        """Measure how far an estimate is from the true covariance, whatever the columns' units.

        Parameters
        ----------
        covariance : ndarray of shape (n_features, n_features)
            The estimate C.

        Returns
        -------
        float
            The Frobenius norm of Σ^(−1/2) C Σ^(−1/2) − I, where Σ is the truth.
        """
        inverse = np.linalg.inv(np.linalg.cholesky(self.covariance))
        return float(np.linalg.norm(inverse @ covariance @ inverse.T - np.eye(len(inverse))))

    def plain_covariance(self) -> np.ndarray:
        """Compute the sample covariance of all the rows, bad ones included, in one read.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            What ``np.cov`` would give.
        """
        return self._covariance_before(self.X.shape[0])

    def oracle_covariance(self) -> np.ndarray:
        """Compute the sample covariance of the good rows alone, in one read.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The estimate of someone who knows which rows are bad.
        """
        return self._covariance_before(self.X.shape[0] - self.n_corrupted)

    def _covariance_before(self, stop: int) -> np.ndarray:
        data = Passes(open_data(self.X), memory_limit=2**29)
        return data.reduce(_MomentsBefore(stop)).scatter / (stop - 1)


@dataclass(frozen=True)
class TeacherData:
    """Generated rows and targets, and the network that gave the targets. `make_teacher` returns it.

    Attributes
    ----------
    X : ndarray, Dask array or Zarr array of shape (n_samples, n_features)
        The rows. Any bad ones come last.
    y : ndarray, Dask array or Zarr array of shape (n_samples,)
        Their targets.
    network : Network
        The true network.
    weights : ndarray of shape (n_neurons, n_features)
        Its weights.
    n_corrupted : int
        The number of bad rows.
    """

    X: Any
    y: Any
    network: Network
    n_corrupted: int

    @property
    def weights(self) -> np.ndarray:
        return self.network.weights

    def matched(self, weights: np.ndarray) -> np.ndarray:
        """Put estimated neurons in the order of the true neurons nearest to them.

        Parameters
        ----------
        weights : ndarray of shape (n_neurons, n_features)
            The estimate, with a row for each neuron.

        Returns
        -------
        ndarray of shape (n_neurons, n_features)
            The same rows, reordered.
        """
        if np.shape(weights) != self.weights.shape:
            raise BadValueError(f"weights must have shape {self.weights.shape}, not {np.shape(weights)}.")
        _, order = linear_sum_assignment(cdist(self.weights, weights, "sqeuclidean"))
        return np.asarray(weights)[order]

    def error(self, weights: np.ndarray) -> float:
        """Measure how far estimated weights are from the true ones, whatever the neurons' order.

        Parameters
        ----------
        weights : ndarray of shape (n_neurons, n_features)
            The estimate.

        Returns
        -------
        float
            The Frobenius norm of the difference after `matched`, over that of the true weights.
        """
        return float(np.linalg.norm(self.matched(weights) - self.weights) / np.linalg.norm(self.weights))


def make_corrupted(
    n_samples: int = 100_000,
    n_features: int = 32,
    *,
    corruption: str = "spike",
    size: float | None = None,
    fraction: float = 0.1,
    dtype: Any = np.float64,
    store: str | os.PathLike | None = None,
    overwrite: bool = False,
    lazy: bool = False,
    random_state: Any = None,
) -> CorruptedData:
    """Generate correlated Gaussian rows, followed by a batch of bad ones.

    Parameters
    ----------
    n_samples : int, default=100_000
        The number of rows, bad ones included.
    n_features : int, default=32
        The number of columns, d.
    corruption : {"scatter", "shift", "cluster", "spike", "shell"}, default="spike"
        The kind of bad rows. Lengths are in the good rows' standard deviations, and the default `size` is in
        brackets.

        - "scatter": they are `size` times as wide (5).
        - "shift": they are moved by `size` · √d (2).
        - "cluster": they are near-duplicates at `size` · √d (1).
        - "spike": they lie at ± `size` along one direction (4).
        - "shell": they lie at an ordinary distance, with the share `size` of its square along one direction
          (0.5).
    size : float, default=None
        The strength of the corruption, as above.
    fraction : float, default=0.1
        The share of bad rows.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the values.
    store : path, default=None
        Write the rows there as a Zarr array, chunk by chunk, so they need not fit in memory.
    overwrite : bool, default=False
        Replace generated data that is at `store`.
    lazy : bool, default=False
        Give a Dask array that generates its rows when they are read. Not with `store`.
    random_state : int, Generator or RandomState, default=None
        One seed gives the same values in memory, lazily and in a store. None gives new values in each call.

    Returns
    -------
    CorruptedData
        The rows `X`, and the truth about them.

    Examples
    --------
    >>> from streamrobust.datasets import make_corrupted
    >>> data = make_corrupted(5000, 8, corruption="scatter", random_state=0)
    >>> data.X.shape, data.n_corrupted
    ((5000, 8), 500)
    >>> round(data.error(data.oracle_covariance()), 1), round(data.error(data.plain_covariance()))
    (0.1, 7)
    """
    _check_common(n_samples, n_features, fraction, dtype, store, lazy)
    if corruption not in CORRUPTIONS:
        raise BadValueError(f"corruption must be one of {', '.join(CORRUPTIONS)}, but is {corruption!r}.")
    corrupt, default = CORRUPTIONS[corruption]
    size = default if size is None else size
    if not 0 <= size <= (1 if corruption == "shell" else np.finfo(float).max):
        raise BadValueError(f"size must be finite, 0 or more, and at most 1 for a shell, but is {size!r}.")
    rng = make_rng(random_state)
    # The bad rows stand out along the first white axis, which the first rotation hides.
    rotations = np.linalg.qr(rng.standard_normal((2, n_features, n_features)))[0]
    root = rotations[0] * np.logspace(0, 2, n_features) @ rotations[1]
    location = 10 * rng.standard_normal(n_features)
    n_corrupted = int(fraction * n_samples)
    rows = partial(_corrupted_rows, corrupt, size, n_samples - n_corrupted, root, location)
    X = _generate(rows, n_samples, n_features, dtype, rng)
    if store is not None:
        with staged(store, _KIND, overwrite) as folder:
            _write(X, partial(zarr.create_array, folder, attributes={MARK: _KIND}, zarr_format=3))
        X = open_node(store)
    elif not lazy:
        X = X.compute()
    return CorruptedData(X=X, n_corrupted=n_corrupted, location=location, covariance=root.T @ root)


def make_teacher(
    n_samples: int = 100_000,
    n_features: int = 32,
    n_neurons: int = 4,
    *,
    noise: float = 0.1,
    activation: str = "relu",
    signed: bool = False,
    bias: float = 0.0,
    nonzeros: int | None = None,
    fraction: float = 0.0,
    dtype: Any = np.float64,
    store: str | os.PathLike | None = None,
    overwrite: bool = False,
    lazy: bool = False,
    random_state: Any = None,
) -> TeacherData:
    """Generate standard normal rows, and their targets under a `Network` with random weights.

    Parameters
    ----------
    n_samples : int, default=100_000
        The number of rows, bad ones included.
    n_features : int, default=32
        The number of columns.
    n_neurons : int, default=4
        The number of neurons. Their weights are standard normal.
    noise : float, default=0.1
        The standard deviation of the Gaussian noise on the targets.
    activation : {"relu", "leaky_relu", "squared_relu"}, default="relu"
        The function that each neuron applies.
    signed : bool, default=False
        Give every second neuron the sign −1.
    bias : float, default=0.0
        Each neuron's bias is drawn evenly from within ± `bias` times the length of its weights.
    nonzeros : int, default=None
        Give each neuron only this many weights, with sizes from 0.5 to 1.5.
    fraction : float, default=0.0
        The share of bad rows, which come last. In turn they have x ten times too large, y far too high, or y
        with the wrong sign.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the values.
    store : path, default=None
        Write a Zarr group with the arrays `X` and `y` there, chunk by chunk.
    overwrite : bool, default=False
        Replace generated data that is at `store`.
    lazy : bool, default=False
        Give Dask arrays that generate their rows when they are read. Not with `store`.
    random_state : int, Generator or RandomState, default=None
        One seed gives the same values in memory, lazily and in a store. None gives new values in each call.

    Returns
    -------
    TeacherData
        The rows `X`, the targets `y` and the true `network`.

    Examples
    --------
    >>> from streamrobust.datasets import make_teacher
    >>> data = make_teacher(1000, 8, 2, noise=0, random_state=0)
    >>> bool(abs(data.network.predict(data.X) - data.y).max() < 1e-9)
    True
    >>> data.error(data.weights[::-1])
    0.0
    """
    _check_common(n_samples, n_features, fraction, dtype, store, lazy)
    if not (is_count(n_neurons, 1) and noise >= 0 and bias >= 0):
        raise BadValueError(
            f"n_neurons must be 1 or more, and noise and bias 0 or more, not {n_neurons!r}, {noise!r} and "
            f"{bias!r}."
        )
    if nonzeros is not None and not (is_count(nonzeros, 1) and nonzeros <= n_features):
        raise BadValueError(f"nonzeros must be None or from 1 to {n_features}, but is {nonzeros!r}.")
    rng = make_rng(random_state)
    weights = rng.standard_normal((n_neurons, n_features))
    if nonzeros is not None:
        sizes = np.sign(weights) * rng.uniform(0.5, 1.5, weights.shape)
        weights = np.where(rng.random(weights.shape).argsort(1) < nonzeros, sizes, 0.0)
    biases = rng.uniform(-bias, bias, n_neurons) * np.linalg.norm(weights, axis=1)
    signs = (-1.0 if signed else 1.0) ** np.arange(n_neurons)
    network = Network(weights=weights, biases=biases, signs=signs, activation=activation)
    n_corrupted = int(fraction * n_samples)
    rows = partial(_teacher_rows, network, noise, n_samples - n_corrupted)
    table = _generate(rows, n_samples, n_features + 1, dtype, rng)
    X = table[:, :-1]
    y = table[:, -1]
    if store is not None:
        with staged(store, _KIND, overwrite) as folder:
            group = zarr.create_group(folder, attributes={MARK: _KIND}, zarr_format=3)
            _write(X, partial(group.create_array, "X"))
            _write(y, partial(group.create_array, "y"))
        X = zarr.open_array(os.path.expanduser(store), path="X", mode="r")
        y = zarr.open_array(os.path.expanduser(store), path="y", mode="r")
    elif not lazy:
        X, y = da.compute(X, y)
    return TeacherData(X=X, y=y, network=network, n_corrupted=n_corrupted)


def _check_common(
    n_samples: int, n_features: int, fraction: float, dtype: Any, store: Any, lazy: bool
) -> None:
    if not (is_count(n_samples, 1) and is_count(n_features, 1)):
        raise BadValueError(
            f"The sizes must be integers from 1 up, but are {n_samples!r} and {n_features!r}."
        )
    if not 0 <= fraction < 1:
        raise BadValueError(f"fraction must be from 0 to below 1, but is {fraction!r}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise BadValueError(f"dtype must be float32 or float64, but is {dtype!r}.")
    if lazy and store is not None:
        raise BadValueError("Data is either lazy or stored. Pass only one of lazy and store.")


def _corrupted_rows(
    corrupt: Corruption,
    size: float,
    n_honest: int,
    root: np.ndarray,
    location: np.ndarray,
    start: int,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    white = rng.standard_normal((n, len(root)))
    corrupt(white[max(n_honest - start, 0) :], size, rng)
    return white @ root + location


def _teacher_rows(
    network: Network, noise: float, n_honest: int, start: int, n: int, rng: np.random.Generator
) -> np.ndarray:
    table = rng.standard_normal((n, network.weights.shape[1] + 1))
    table[:, -1] = outputs(network, table[:, :-1]) + noise * table[:, -1]
    bad = table[max(n_honest - start, 0) :]
    bad[0::3, :-1] *= 10
    bad[1::3, -1] += 50 * np.linalg.norm(network.weights, axis=1).mean() ** activation_of(network).power
    bad[2::3, -1] *= -1
    return table


def _generate(
    rows: Callable[..., np.ndarray], n: int, d: int, dtype: Any, rng: np.random.Generator
) -> da.Array:
    """A lazy array whose chunks are `rows(first row, number of rows, a generator of the chunk's own)`."""
    chunks = da.core.normalize_chunks((max(_CHUNK_VALUES // d, 1), d), (n, d))
    seed = int(rng.integers(2**63))

    def chunk(block_id: tuple[int, int]) -> np.ndarray:
        i = block_id[0]
        heights = chunks[0]
        with single_threaded_blas():
            return rows(i * heights[0], heights[i], np.random.default_rng([seed, i])).astype(dtype)

    return da.map_blocks(chunk, chunks=chunks, dtype=dtype, meta=np.empty((0, 0), dtype))


def _write(array: da.Array, create: Callable[..., zarr.Array]) -> None:
    target = create(shape=array.shape, chunks=array.chunksize, dtype=array.dtype, **ARRAY_OPTIONS)
    da.store(array, target, lock=False)


@dataclass(frozen=True)
class _MomentsBefore(Reduction[Moments]):
    name = "moments-before"
    stop: int

    def chunk(self, block: Block) -> Moments:
        return Moments.of(block.x, np.arange(len(block.x)) < self.stop - block.first_row)
