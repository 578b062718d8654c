"""Principal components of the rows that the covariance filter keeps."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from streamrobust._core.principal import Components
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult, mean_over_rows
from streamrobust._errors import BadValueError
from streamrobust._estimators.base import Estimator
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.output import as_output
from streamrobust._fit.options import PCAOptions, shared_options
from streamrobust._fitted.fit_pca import fit_pca
from streamrobust._fitted.pca import FittedPCA


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[FittedPCA]):
    """Principal components that survive bad rows.

    It is scikit-learn's `PCA` of the rows that `RobustCovariance` keeps, and it flags the other rows.

    Parameters
    ----------
    n_components : int or float, default=None
        The number of components; or the share of the variance, below 1, that they are to explain. None keeps
        all.
    whiten : bool, default=False
        Let `transform` scale each component to unit variance.
    max_contamination : float, default=0.25
        The largest share of the rows that may be dropped. `RobustCovariance` tells more of this option and
        the following ones.
    min_separation : "auto" or float, default="auto"
        Keep the groups of rows that lie nearer than so many standard deviations.
    false_alarm_rate : float, default=None
        The share of ordinary rows that `predict` flags too.
    sample_size : "auto" or int, default="auto"
        About how many rows are held in memory to learn which rows to drop.
    max_passes : int, default=200
        How many times the data may be read.
    nan_policy : {"omit", "use", "raise"}, default="omit"
        Whether a row with NaN or infinity is left out as missing, counts with its other cells, or is refused.
    flag_cells : bool, default=False
        Set single bad cells aside, and keep the rest of their rows.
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
    mean_ : ndarray of shape (n_features,)
        The mean of the kept rows.
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, in the order of their variance.
    n_components_ : int
        Their number.
    explained_variance_ : ndarray of shape (n_components,)
        The kept rows' variance along each axis.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        That variance, as a share of the total.
    singular_values_ : ndarray of shape (n_components,)
        The singular values of the centred kept rows.
    noise_variance_ : float
        The mean variance along the other axes.
    detector_ : RobustCovariance
        The fit that chose the rows. Use it for `clusters_` and `explain`.
    converged_ : bool
        False if that fit gave a `ConvergenceWarning`.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The rows that were dropped.
    n_missing_ : int
        The rows that were left out as missing.
    n_passes_ : int
        How many times the data was read.
    n_features_in_ : int
        The number of fitted columns.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    It is a scikit-learn transformer, so it also has `fit_transform`, `set_output`, `get_feature_names_out`
    and `get_params`.

    Examples
    --------
    >>> from streamrobust import RobustPCA, datasets
    >>> data = datasets.make_corrupted(5000, 16, corruption="shift", random_state=0)
    >>> model = RobustPCA(2).fit(data.X)
    >>> model.transform(data.X).shape
    (5000, 2)
    >>> round(model.n_outliers_ / model.n_samples_, 2)
    0.1
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        max_contamination: float = 0.25,
        min_separation: float | str = "auto",
        false_alarm_rate: float | None = None,
        sample_size: int | str = "auto",
        max_passes: int = 200,
        nan_policy: str = "omit",
        flag_cells: bool = False,
        memory_limit: int | str = "512MB",
        checkpoint: str | os.PathLike | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.max_contamination = max_contamination
        self.min_separation = min_separation
        self.false_alarm_rate = false_alarm_rate
        self.sample_size = sample_size
        self.max_passes = max_passes
        self.nan_policy = nan_policy
        self.flag_cells = flag_cells
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the bad rows, and the principal components of the others.

        Parameters
        ----------
        X : table
            A row for each observation, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        RobustPCA
            This estimator.
        """
        self._take_fit(fit_pca(X, PCAOptions(**self.get_params())))
        self._warn()
        return self

    def set_params(self, **params: Any) -> Self:
        """Set options. One that acts after the fit, such as `false_alarm_rate`, reaches `detector_` too.

        Parameters
        ----------
        **params : dict
            The options' new values, by name.

        Returns
        -------
        RobustPCA
            This estimator.
        """
        super().set_params(**params)
        if hasattr(self, "detector_"):
            self.detector_.set_params(**shared_options(self.get_params()))
        return self

    def transform(self, X: Any) -> Any:
        """Give each row's coordinates along the components.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_components)
            All NaN for a missing row. After `set_output` it is a frame.
        """
        coordinates = self._map(X, lambda components: partial(components.coordinates, whiten=self.whiten))
        return as_output(self, X, coordinates)

    def inverse_transform(self, X: Any) -> Any:
        """Turn coordinates along the components back into rows.

        Parameters
        ----------
        X : array-like or Dask array of shape (n_samples, n_components)
            Coordinates, as from `transform`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_features)
            The rows, in the data's units.
        """
        check_is_fitted(self)
        if not hasattr(X, "dask"):
            X = check_array(X, ensure_all_finite=False, ensure_min_samples=0)
        if X.shape[-1] != self.n_components_:
            raise BadValueError(f"X must have a column for each of the {self.n_components_} components.")
        scales = self._last_fit.components.deviations if self.whiten else 1
        return (X * scales) @ self.components_ + self.mean_

    def score_distances(self, X: Any) -> RowResult:
        """Give each row's Mahalanobis distance within the space that the components span.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The distances, not squared; NaN for a missing row.
        """
        return self._map(X, lambda components: components.score_distances)

    def orthogonal_distances(self, X: Any) -> RowResult:
        """Give each row's distance from the space that the components span.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The distances, in the data's units; NaN for a missing row.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustPCA
        >>> rows = np.random.default_rng(0).normal(size=(1000, 2)) * [10, 1]
        >>> RobustPCA(1).fit(rows).orthogonal_distances([[20, 0], [0, 5]]).round().tolist()
        [0.0, 5.0]
        """
        return self._map(X, lambda components: components.orthogonal_distances)

    def predict(self, X: Any) -> RowResult:
        """Flag the outliers, as `detector_` does.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            −1 for a row that the fit would drop, that is flagged at `false_alarm_rate`, or that is missing;
            otherwise +1.
        """
        fitted = self._fitted
        return fitted.columns.map(X, partial(fitted.detector.model.labels, fitted.detector.checked_offset()))

    def score_samples(self, X: Any) -> RowResult:
        """Give each row's log-likelihood under probabilistic PCA, as scikit-learn does.

        To rank outliers, use ``detector_.score_samples`` instead.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The log-likelihoods; NaN for a missing row.
        """
        return self._map(X, lambda components: components.log_densities)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean of `score_samples` over the rows that are not missing.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        float
            Higher is better.
        """
        fitted = self._fitted
        data = Passes(fitted.columns.open(X), fitted.memory_limit)
        return mean_over_rows(data, partial(fitted.detector.model.on_filled, fitted.components.log_densities))

    def get_covariance(self) -> np.ndarray:
        """Give the covariance under probabilistic PCA.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            It has `explained_variance_` along the components, and `noise_variance_` along all other axes.
        """
        check_is_fitted(self)
        return self._last_fit.components.covariance()

    def get_precision(self) -> np.ndarray:
        """Give the inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The inverse, or the pseudo-inverse of a singular covariance.
        """
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def _map(self, X: Any, function: Callable[[Components], RowFunction]) -> RowResult:
        fitted = self._fitted
        return fitted.columns.map(X, partial(fitted.detector.model.on_filled, function(fitted.components)))

    @property
    def _fitted(self) -> FittedPCA:
        fitted = super()._fitted
        return replace(fitted, detector=self.detector_._fitted.with_params(**shared_options(fitted.params)))

    def _take(self, fitted: FittedPCA) -> None:
        super()._take(fitted)
        components = fitted.components
        self._n_features_out = len(components.axes)
        self.detector_ = RobustCovariance._of(fitted.detector).set_params(**shared_options(self.get_params()))
        self.n_components_ = len(components.axes)
        self.mean_ = components.mean.copy()
        self.components_ = components.axes.copy()
        self.explained_variance_ = components.variances.copy()
        self.explained_variance_ratio_ = fitted.explained_shares()
        self.singular_values_ = np.sqrt(components.variances * max(components.n_rows - 1, 1))
        self.noise_variance_ = components.noise

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags
