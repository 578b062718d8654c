"""From the user's X and y to the tensor start: `tensor_init`, and the first half of the regressor's fit."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import require_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter, progress_bar
from streamrobust._engine.targets import aligned
from streamrobust._errors import BadValueError
from streamrobust._io.opening import open_data, open_table, open_targets
from streamrobust._io.sources import Source
from streamrobust._network.initialization import tensor_start
from streamrobust._network.linear import as_neurons, is_line, line, refit_amplitudes
from streamrobust._network.moments import PILOT_ROWS, LowMoments, low_moments
from streamrobust._network.network import Network
from streamrobust._network.options import StartOptions
from streamrobust._network.space import Space
from streamrobust._network.table import Table, prepare

MOST_NEURONS = 32  # that "auto" chooses: the fourth-order tensor costs K⁴ a row
MOST_UNFOUNDED = 10  # the same for x that is not Gaussian, whose spectrum says little
CROWDED = 0.5  # more neurons for each column than this overlap too much for the moments to part them
# How many large float64 arrays are alive at once.
MATRICES = 16  # d × d
TENSORS = 8  # K⁴
HESSIANS = 6  # P × P, for P parameters


@dataclass(frozen=True)
class Start:
    table: Table
    low: LowMoments
    network: Network  # of the cleaned x and y
    space: Space
    most_neurons: int  # that refinement may grow the network to
    linear: bool  # whether the network is a line, because no neuron stands out
    columns: np.ndarray  # the mask of X's columns that some neuron may use
    rng: np.random.Generator

    @property
    def doubtful(self) -> bool:
        """Whether the moments were unfit to show all the neurons."""
        k = len(self.network.signs)
        return not self.table.geometry.gaussian or self.low.n_standing < k or self.crowded

    @property
    def crowded(self) -> bool:
        return len(self.network.signs) > max(CROWDED * len(self.low.values), 1)

    def as_neurons(self, network: Network, metric: np.ndarray, options: StartOptions) -> Network:
        """A line as the neurons that were asked for, or as a pair. Any other network stays as it is."""
        if not is_line(network):
            return network
        is_free = options.n_neurons == "auto" and options.mask is None
        mask = np.ones((2, len(metric)), bool) if is_free else self.space.mask
        return as_neurons(network, mask, metric, options)

    def restore(self, network: Network) -> Network:
        """A network that grew from this start, in the user's coordinates."""
        network = self.table.cleaner.restore(network)
        weights = np.zeros((len(network.signs), len(self.columns)))
        weights[:, self.columns] = network.weights + 0.0  # no −0
        return replace(network, weights=weights)


def tensor_init(
    X: Any,
    y: Any,
    n_neurons: int | str = "auto",
    *,
    activation: str = "relu",
    negative_slope: float = 0.01,
    mask: Any = None,
    whiten: bool = True,
    fit_bias: bool = True,
    robust: bool = True,
    memory_limit: int | str = "512MB",
    checkpoint: str | os.PathLike | None = None,
    progress: bool | str = "auto",
    random_state: Any = None,
) -> Network:
    """Estimate a network with one hidden layer from the data's moments, without any descent.

    Use it to start a trainer of your own; `ShallowNetRegressor` goes on to refine it. With `whiten`,
    `fit_bias` and `robust` all False, it reads the data three times, and its error falls with the square root
    of the number of rows.

    Parameters
    ----------
    X : table
        A row for each observation, in any form that `open_data` accepts.
    y : vector
        A target for each row.
    n_neurons : "auto" or int, default="auto"
        At most the number of columns. "auto" takes the number of rows in `mask`, or else counts the neurons
        that stand out in the spectrum of the second moment.
    activation : {"relu", "leaky_relu", "squared_relu"}, default="relu"
        The function that each neuron applies.
    negative_slope : float, default=0.01
        The slope of "leaky_relu" below zero.
    mask : array-like of bool of shape (n_neurons, n_features), default=None
        The columns that each neuron may use.
    whiten : bool, default=True
        False declares that x has the identity as its covariance.
    fit_bias : bool, default=True
        False fixes the biases and the intercept at zero, and leaves x uncentred.
    robust : bool, default=True
        Drop the rows with an outlying x or a wrong y.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    checkpoint : path, default=None
        A local folder that keeps the result of each pass. The same call then resumes a stopped fit.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Returns
    -------
    Network
        The estimate.

    Examples
    --------
    >>> from streamrobust import datasets, tensor_init
    >>> data = datasets.make_teacher(20_000, 20, 3, random_state=0)
    >>> tensor_init(data.X, data.y).weights.shape
    (3, 20)
    """
    options = StartOptions(
        n_neurons=n_neurons,
        activation=activation,
        negative_slope=negative_slope,
        mask=mask,
        whiten=whiten,
        fit_bias=fit_bias,
        robust=robust,
        memory_limit=memory_limit,
        checkpoint=checkpoint,
        progress=progress,
        random_state=random_state,
    )
    with progress_bar(progress) as report, single_threaded_blas():
        start = find_start(open_table(X), open_targets(y), options, PILOT_ROWS, refined=False, report=report)
        network = start.restore(start.as_neurons(start.network, start.space.metric, options))
    for message in remarks(start, options, start.table.n_complete - start.low.n_rows):
        warnings.warn(message, stacklevel=2)
    return network


def find_start(
    source: Source,
    targets: Source,
    options: StartOptions,
    sample_rows: int,
    refined: bool,
    report: Reporter,
) -> Start:
    """`refined` says that a solver will follow, whose memory must be checked before any pass."""
    mask = options.mask_for(source.n_columns)
    columns = np.ones(source.n_columns, bool) if mask is None else mask.sum(0) > 0
    if not columns.all():
        source = open_data(source, columns=np.flatnonzero(columns).tolist())
    d = source.n_columns
    least = np.ones((1, d), bool) if mask is None else mask[:, columns]
    purpose = f"{len(least)} neuron(s) on {d:,} columns"
    require_memory(_bytes_needed(least, refined), options.limit, purpose, "use fewer neurons or columns")
    data = Passes(source, options.limit, report=report)
    targets = aligned(targets, data.source.n_rows, options.limit)
    if data.source.n_rows < 2:
        raise BadValueError(f"The data has {data.source.n_rows} sample(s), too few for a network. Add rows.")

    rng = data.begin(vars(options), targets)
    table = prepare(data, targets, options, sample_rows, rng)
    geometry = table.geometry
    low = low_moments(table, options)
    space = Space(least, geometry.metric, options.fit_bias)
    most = len(least)
    linear = mask is None and not low.n_standing
    if linear:
        network = line(geometry.whitening @ low.first, low.mean if options.fit_bias else 0.0)
    else:
        if mask is None:
            most = _most_neurons(low, geometry.gaussian, d, refined, data.sizing_limit)
            space = space.with_mask(np.ones((min(low.n_standing, most), d), bool))
        network = tensor_start(table, low, space, options)
    start = Start(
        table=table,
        low=low,
        network=network,
        space=space,
        most_neurons=most,
        linear=linear,
        columns=columns,
        rng=rng,
    )
    if not linear and start.doubtful:  # then the moments' norms can be wild
        rows = table.sample.head(PILOT_ROWS)
        return replace(start, network=refit_amplitudes(network, rows, options.fit_bias, options.robust))
    return start


def _most_neurons(low: LowMoments, gaussian: bool, d: int, refined: bool, memory_limit: int) -> int:
    """The most that "auto" may choose."""
    cap = min(len(low.values), MOST_NEURONS if gaussian else MOST_UNFOUNDED)
    return max(k for k in range(1, cap + 1) if _bytes_needed(np.ones((k, d), bool), refined) <= memory_limit)


def _bytes_needed(mask: np.ndarray, refined: bool) -> int:
    k, d = mask.shape
    n_values = MATRICES * d * d + TENSORS * k**4
    if refined:
        n_parameters = int(mask.sum() + k + 1)
        n_values += HESSIANS * n_parameters**2
    return 8 * n_values


def remarks(start: Start, options: StartOptions, n_dropped: int) -> list[str]:
    """What the user must be warned of."""
    table = start.table
    geometry = table.geometry
    k = len(start.network.signs)
    messages = list(table.remarks)
    if table.constant:
        outcome = "so is the network" if options.fit_bias else "fit_bias=False leaves no intercept to fit it"
        return [*messages, f"y is constant, and {outcome}. Check that y is the right column."]
    if geometry.falsely_white:
        messages.append(
            "whiten=False declares x white, but its covariance is not the identity, so it was whitened all "
            "the same. Use whiten=True."
        )
    if not geometry.gaussian:
        messages.append(
            f"x is not Gaussian{'' if options.fit_bias else ' about zero'}, so the tensor start may be no "
            "better than a random one, and refinement may end at a local optimum. Check it on held-out rows."
        )
        if n_dropped:
            messages[-1] += f" {n_dropped:,} rows were left out as outliers; robust=False keeps them."
    if start.linear:
        messages.append(
            "No neuron stands out from the noise in the second moment, so the result is the linear fit, "
            "written as a pair of neurons. If y is not linear in x, add rows or set n_neurons."
        )
    elif start.crowded and geometry.gaussian:
        messages.append(
            f"{k} neurons are close to the number of independent columns, {len(start.low.values)}, so the "
            "tensor start may not tell them apart. Check the network on held-out rows, or use fewer neurons."
        )
    elif start.low.n_standing > k == start.most_neurons and options.n_neurons == "auto" and geometry.gaussian:
        messages.append(
            f"{start.low.n_standing} neurons stand out, and only {k} were fitted. Raise n_neurons or "
            "memory_limit, or add rows to the mask."
        )
    return messages
