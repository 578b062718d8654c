"""The scikit-learn regressor."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult
from streamrobust._engine.targets import aligned
from streamrobust._errors import BadValueError, no_complete_rows
from streamrobust._estimators.base import Estimator
from streamrobust._fit.status import Status
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table, open_targets
from streamrobust._network.fit import SAMPLE_ROWS, fit_network
from streamrobust._network.network import Network, predictions, results
from streamrobust._network.objective import SquaredError
from streamrobust._network.options import Options
from streamrobust._network.start import find_start, remarks
from streamrobust._report.network import network_page
from streamrobust._report.page import Page
from streamrobust._store.contents import NetworkContents
from streamrobust._store.document import NETWORK


class ShallowNetRegressor(RegressorMixin, Estimator):
    """A one-hidden-layer network, started from the data's moments and refined over all rows.

    X and y are anything that `open_data` accepts, and are read in blocks.

    Parameters
    ----------
    n_neurons
        At most the number of columns. "auto" counts them in the spectrum of the second moment, or in `mask`.
    activation, negative_slope
        "relu", "leaky_relu" or "squared_relu", and the slope of the second below zero.
    mask
        Booleans of shape (n_neurons, d): the columns that each neuron may use.
    whiten
        False declares that x has the identity as its covariance.
    fit_bias
        False fixes the biases and the intercept at zero.
    robust
        Drop the rows that `RobustCovariance` flags in x, and trim wrong values of y.
    solver
        "newton", "heavy-ball" or "gd".
    tol
        Stop once the predictions have less than this left to move, as a share of y's spread. On noisy data
        refinement stops sooner, when what is left is small beside the sampling error.
    max_iter
        The most passes for refinement, and again for the refit after pruning.
    prune
        How many weights each neuron keeps, or "auto" for those that stand out from their standard errors.
    memory_limit, checkpoint, progress, random_state
        As for `RobustCovariance`.

    Attributes
    ----------
    network_ : Network
    converged_ : bool
        False if refinement reached `max_iter`.
    n_samples_, n_outliers_, n_missing_ : int
        All rows, those dropped for their x or y, and those left out as incomplete.
    n_iter_, n_passes_ : int
        The passes of the solver, and all reads of X.
    history_ : list of dict
        One entry for each pass of the solver. It is for people to read, and its keys may change.

    Examples
    --------
    >>> from streamrobust import ShallowNetRegressor, datasets
    >>> data = datasets.make_teacher(20_000, 20, 3, fraction=0.05, random_state=0)
    >>> model = ShallowNetRegressor(random_state=0).fit(data.X, data.y)
    >>> data.error(model.network_.weights) < 0.01
    True
    """

    KIND = NETWORK
    OPTIONS = Options

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        activation: str = "relu",
        negative_slope: float = 0.01,
        mask: Any = None,
        whiten: bool = True,
        fit_bias: bool = True,
        robust: bool = True,
        solver: str = "newton",
        tol: float = 1e-8,
        max_iter: int = 200,
        prune: int | str | None = None,
        memory_limit: int | str = "512MB",
        checkpoint: str | os.PathLike | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.negative_slope = negative_slope
        self.mask = mask
        self.whiten = whiten
        self.fit_bias = fit_bias
        self.robust = robust
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.prune = prune
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Find the tensor start, refine it, and prune it if asked to."""
        options = self._options()
        source = open_table(X)
        targets = open_targets(y)
        with self._working() as report:
            start = find_start(source, targets, options, SAMPLE_ROWS, True, report)
            fit = fit_network(start, options)
            network = start.restore(fit.network)
        data = start.table.data
        n_complete = start.table.n_complete
        n_outliers = n_complete - fit.n_used
        problems = []
        if not fit.converged:
            remedy = "Raise it" if self.solver == "newton" else "Raise it, or use solver='newton'"
            problems = [f"Refinement had not converged after max_iter={self.max_iter} passes. {remedy}."]
        status = Status(
            converged=fit.converged,
            n_samples=data.source.n_rows,
            n_outliers=n_outliers,
            n_missing=data.source.n_rows - n_complete,
            n_passes=data.n_passes,
            history=fit.history,
            warnings=remarks(start, options, n_outliers) + fit.warnings + problems,
        )
        self._take_status(status, source.names, source.reading)
        self._take(network)
        self._warn(problems)
        return self

    def predict(self, X: Any) -> RowResult:
        """y for each row, or NaN for an incomplete one: NumPy for data in memory, and lazy otherwise."""
        return self._columns.map(X, partial(predictions, self.network_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the complete rows, outliers included, in one pass. With `sample_weight`, it is in memory."""
        if sample_weight is not None:
            return float(super().score(X, y, sample_weight))
        data = Passes(self._columns.open(X), parse_memory(self.memory_limit))
        targets = aligned(open_targets(y), data.source.n_rows, data.memory_limit)
        misfit = data.reduce(SquaredError(self.network_), targets) if targets.n_rows else None
        if misfit is None or not misfit.targets.count:
            raise no_complete_rows()
        total = float(misfit.targets.scatter[0, 0])
        if total == 0:  # y is constant
            return 1.0 if misfit.squares == 0 else 0.0
        return 1 - misfit.squares / total

    def _take(self, network: Network) -> None:
        self.network_ = network
        self.n_features_in_ = network.weights.shape[1]
        self.n_iter_ = len(self._status.history)

    def _contents(self) -> NetworkContents:
        return NetworkContents(self._header(), self.network_)

    def _restore(self, contents: NetworkContents) -> None:
        self._take(contents.network)

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        if kept is not None:
            raise BadValueError("A network's report lists no rows, so it keeps no columns. Leave keep out.")
        targets = None if y is None else aligned(open_targets(y), data.source.n_rows, data.memory_limit)
        return network_page(self.network_, self._status, data, targets, names)

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        if extra:
            raise BadValueError(f"A network has no {extra[0]} to write. Leave that flag out.")
        return partial(results, self.network_), {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
