"""The scikit-learn regressor."""

import os
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from streamrobust._covariance.moments import Moments
from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import progress_bar
from streamrobust._engine.rowwise import RowResult
from streamrobust._engine.targets import aligned
from streamrobust._errors import BadValueError
from streamrobust._io.opening import check_columns, open_table, open_targets
from streamrobust._io.sources import Source
from streamrobust._kernels.rows import complete_rows, moments
from streamrobust._network import saving
from streamrobust._network.fit import SAMPLE_ROWS, fit_network
from streamrobust._network.network import Network, outputs
from streamrobust._network.options import Options
from streamrobust._network.start import find_start, remarks


class ShallowNetRegressor(RegressorMixin, BaseEstimator):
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
        source, targets = open_table(X), open_targets(y)
        with progress_bar(self.progress) as report, single_threaded_blas():
            start = find_start(source, targets, options, SAMPLE_ROWS, True, report)
            fit, data = fit_network(start, options, start.rng), start.table.data
            remarked, problems = remarks(start, options, start.table.n_complete - fit.n_used), []
            if not fit.converged:
                remedy = "Raise it" if self.solver == "newton" else "Raise it, or use solver='newton'"
                problems = [f"Refinement had not converged after max_iter={self.max_iter} passes. {remedy}."]
            facts = {
                "_warnings": remarked + problems,
                "converged_": fit.converged,
                "n_samples_": data.source.n_rows,
                "n_outliers_": start.table.n_complete - fit.n_used,
                "n_missing_": data.source.n_rows - start.table.n_complete,
                "n_iter_": len(fit.history),
                "n_passes_": data.n_passes,
                "history_": fit.history,
            }
            self._become(start.restore(fit.network, options), facts, source.names)
        for message in remarked:
            warnings.warn(message, stacklevel=2)
        for message in problems:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _options(self) -> Options:
        return Options(**self.get_params(deep=False))

    def _become(self, network: Network, facts: dict[str, Any], names: tuple[str, ...] | None) -> None:
        """Take on a fitted or loaded state, and shed any earlier one."""
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(facts)
        self.network_, self.n_features_in_ = network, network.weights.shape[1]
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def predict(self, X: Any) -> RowResult:
        """y for each row, or NaN for an incomplete one: NumPy for data in memory, and lazy otherwise."""
        source = self._open(X)
        return self.network_.predict(source, memory_limit=self.memory_limit)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the complete rows, outliers included, in one pass. With `sample_weight`, it is in memory."""
        if sample_weight is not None:
            return float(super().score(X, y, sample_weight))
        data = Passes(self._open(X), parse_memory(self.memory_limit))
        targets = aligned(open_targets(y), data.source.n_rows, data.memory_limit)
        kernel = partial(_score_leaf, self.network_)
        summed, misfit = data.reduce(kernel, "scoring", targets) if targets.n_rows else (None, 0)
        if summed is None or not summed.count:
            raise BadValueError("The data has no row that is free of NaN and infinity. Pass complete rows.")
        total = float(summed.scatter[0, 0])
        return 1 - misfit / total if total else float(misfit == 0)

    def report(self, X: Any, path: str | os.PathLike, y: Any = None, *, overwrite: bool = False) -> None:
        """Write one self-contained HTML page about the model and the rows of `X`, in one pass."""
        from streamrobust._report.writing import write_report

        check_is_fitted(self)
        write_report(self, X, path, y, overwrite)

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        """Write the fitted model as a Zarr group, for `streamrobust.load`."""
        check_is_fitted(self)
        saving.save(path, overwrite, vars(self), self.get_params(deep=False))

    def _open(self, X: Any) -> Source:
        """Open new data, which must have the columns that were fitted."""
        check_is_fitted(self)
        source = open_table(X, getattr(self, "feature_names_in_", ()))
        check_columns(
            source, self.n_features_in_, getattr(self, "feature_names_in_", ()), type(self).__name__
        )
        return source

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@np.errstate(over="ignore")
def _score_leaf(network: Network, rows: np.ndarray, first_row: int) -> tuple[Moments, float]:
    rows = rows[complete_rows(rows)]
    y = rows[:, -1:].astype(float)
    misfit = float(((outputs(network, rows[:, :-1]) - y[:, 0]) ** 2).sum())
    return Moments(len(y), *moments(y, np.arange(len(y)))), misfit
