"""Principal components of the rows that the covariance filter keeps."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from streamrobust._core.principal import Components
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowFunction, RowResult, mean_over_rows
from streamrobust._errors import BadValueError
from streamrobust._estimators import frames
from streamrobust._estimators.base import Estimator, Ranking
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._fit.options import ComponentOptions
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table
from streamrobust._io.sources import DaskSource, Source
from streamrobust._model.records import principal_results
from streamrobust._report.covariance import covariance_page
from streamrobust._report.page import Page
from streamrobust._store.contents import PCAContents
from streamrobust._store.document import PCA

OWN_OPTIONS = "n_components", "whiten"


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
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

    KIND = PCA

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
        self._options()
        source = open_table(X)
        self._check_n_components(source)
        detector = RobustCovariance(shrinkage="auto", **self._shared_options())
        _, problems = detector._fit(source, None)
        pooled = detector._current("give components").pooled  # before shrinkage
        with self._working():
            components = Components.of(
                pooled.location, pooled.covariance, pooled.weight, detector.n_samples_, self.n_components
            )
        self._take_status(detector._status, source.names, source.reading)
        self._take(detector, components)
        self._warn(problems)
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
            self.detector_.set_params(**self._shared_options())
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
        return frames.as_output(self, X, coordinates)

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
        scales = self._components.deviations if self.whiten else 1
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
        return self._detector().predict(self._columns.open(X))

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
        data = Passes(self._columns.open(X), parse_memory(self.memory_limit))
        return mean_over_rows(data, partial(self.detector_._model.on_filled, self._components.log_densities))

    def get_covariance(self) -> np.ndarray:
        """Give the covariance under probabilistic PCA.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            It has `explained_variance_` along the components, and `noise_variance_` along all other axes.
        """
        check_is_fitted(self)
        return self._components.covariance()

    def get_precision(self) -> np.ndarray:
        """Give the inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The inverse, or the pseudo-inverse of a singular covariance.
        """
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def _map(self, X: Any, function: Callable[[Components], RowFunction]) -> RowResult:
        return self._columns.map(X, partial(self.detector_._model.on_filled, function(self._components)))

    def _shared_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name not in OWN_OPTIONS}

    def _detector(self) -> RobustCovariance:
        """`detector_`, with the options that may have been set since the fit."""
        check_is_fitted(self)
        return self.detector_.set_params(**self._shared_options())

    def _options(self) -> Any:
        ComponentOptions(self.n_components, self.whiten)
        return RobustCovariance(**self._shared_options())._options()

    def _check_n_components(self, source: Source) -> None:
        knows_n_rows = not isinstance(source, DaskSource) or source.sized
        most = min(source.n_rows, source.n_columns) if knows_n_rows else source.n_columns
        if self.n_components is not None and self.n_components > most:
            raise BadValueError(
                f"n_components={self.n_components} must be at most min(n_samples, n_features)={most}. "
                "Ask for fewer."
            )

    def _take(self, detector: RobustCovariance, components: Components) -> None:
        self._components = components
        self._n_features_out = len(components.axes)
        self.detector_ = detector
        self.n_features_in_ = detector.n_features_in_
        self.n_components_ = len(components.axes)
        self.mean_ = components.mean.copy()
        self.components_ = components.axes.copy()
        self.explained_variance_ = components.variances.copy()
        self.explained_variance_ratio_ = components.variances / (components.total or 1)
        self.singular_values_ = np.sqrt(components.variances * max(components.n_rows - 1, 1))
        self.noise_variance_ = components.noise

    def _contents(self) -> PCAContents:
        return PCAContents(self._header(), self._detector()._contents(), self._components)

    def _restore(self, contents: PCAContents) -> None:
        self._take(RobustCovariance._of_contents(contents.detector), contents.components)

    def _page(self, data: Passes, y: Any, names: Sequence[str], kept: Kept | None) -> Page:
        about = replace(self._detector()._about(names), components=self._components)
        return replace(covariance_page(self.detector_._model, about, data, kept), title="Robust PCA report")

    def _ranking(self) -> Ranking:
        return self._detector()._ranking()

    def _imputer(self) -> RowFunction:
        return self.detector_._imputer()

    def _records(self, extra: Sequence[str]) -> tuple[RowFunction, dict[str, Any]]:
        detector_results, attributes = self._detector()._records(extra)
        model = self.detector_._model
        return partial(principal_results, detector_results, model, self._components, self.whiten), attributes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags
