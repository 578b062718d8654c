"""The scikit-learn regressor."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from streamrobust._engine.rowwise import RowResult
from streamrobust._estimators.base import Estimator
from streamrobust._fitted.fit_shallow_net import fit_shallow_net
from streamrobust._fitted.network import FittedNetwork
from streamrobust._network.network import predictions
from streamrobust._network.options import Options


class ShallowNetRegressor(RegressorMixin, Estimator[FittedNetwork]):
    """A neural network with one hidden layer, read off the data's moments and then refined over all rows.

    It suits data that comes from a few neurons, with x close to Gaussian. If the network predicts no better
    than a straight line, the result is that line, with a warning.

    Parameters
    ----------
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
        Drop the rows whose x is flagged by `RobustCovariance`, and those whose y is far from the fit.
    solver : {"newton", "heavy-ball", "gd"}, default="newton"
        How the start is refined. "gd" is gradient descent, and "heavy-ball" adds momentum to it.
    tol : float, default=1e-8
        Stop once the predictions have less than this left to move, as a share of y's spread. On noisy data
        refinement stops sooner, when what is left is small beside the sampling error.
    max_iter : int, default=200
        The most passes over the data for refinement, and again for the refit after pruning.
    prune : "auto" or int, default=None
        How many weights each neuron keeps. "auto" keeps those that stand out from their standard errors, and
        None keeps all.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    checkpoint : path, default=None
        A local folder that keeps the result of each pass. The same call then resumes a stopped fit.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Attributes
    ----------
    network_ : Network
        The fitted weights, biases and signs.
    converged_ : bool
        False if refinement reached `max_iter`.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The rows that were dropped for their x or their y.
    n_missing_ : int
        The rows that were left out for holding NaN or infinity.
    n_iter_ : int
        The passes of the solver.
    n_passes_ : int
        How many times X was read in all.
    history_ : list of dict
        An entry for each pass of the solver. It is for people to read, and its keys may change.
    n_features_in_ : int
        The number of fitted columns.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Examples
    --------
    >>> from streamrobust import ShallowNetRegressor, datasets
    >>> data = datasets.make_teacher(20_000, 20, 3, fraction=0.05, random_state=0)
    >>> model = ShallowNetRegressor().fit(data.X, data.y)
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
        """Find a start as `tensor_init` does, refine it, and prune it if asked to.

        Parameters
        ----------
        X : table
            A row for each observation, in any form that `open_data` accepts.
        y : vector
            A target for each row. It may be stored and chunked differently from `X`.

        Returns
        -------
        ShallowNetRegressor
            This estimator.
        """
        self._take_fit(fit_shallow_net(X, y, Options(**self.get_params(deep=False))))
        self._warn()
        return self

    def predict(self, X: Any) -> RowResult:
        """Predict y for each row.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The predictions; NaN for an incomplete row.
        """
        return self._fitted.columns.map(X, partial(predictions, self.network_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the complete rows, outliers included, in one read.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        y : vector
            Their true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights. With these, the targets and the predictions must fit in memory.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as y's mean.
        """
        if sample_weight is not None:
            return float(super().score(X, y, sample_weight))
        return self._fitted.r_squared(X, y)

    @property
    def _fitted(self) -> FittedNetwork:
        return replace(super()._fitted, network=self.network_)

    def _take(self, fitted: FittedNetwork) -> None:
        super()._take(fitted)
        self.network_ = fitted.network
        self.n_iter_ = len(fitted.status.history)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
