"""Principal components of the rows that the covariance filter keeps."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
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
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table
from streamrobust._io.sources import DaskSource, Source
from streamrobust._model.records import principal_results
from streamrobust._options import check_options, is_count, one_of
from streamrobust._report.covariance import covariance_page
from streamrobust._report.page import Page
from streamrobust._store.contents import PCAContents
from streamrobust._store.document import PCA

OWN_OPTIONS = "n_components", "whiten"


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """scikit-learn's `PCA`, of the rows that `RobustCovariance` keeps. It also flags the others.

    Parameters
    ----------
    n_components
        Their number; or a share below 1 of the variance that they are to explain; or None for all.
    whiten
        Let `transform` scale each component to unit variance.

    The other options are those of `RobustCovariance`.

    Attributes
    ----------
    mean_, components_, explained_variance_, explained_variance_ratio_, singular_values_, noise_variance_
        As in scikit-learn, of the kept rows.
    n_components_ : int
    detector_ : RobustCovariance
        The fit that chose those rows, with their `clusters_`, and `explain` for a flagged row.
    n_samples_, n_outliers_, n_missing_, n_passes_, converged_
        Those of `detector_`.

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
        """Find the honest rows of `X`, and their principal components. `y` is ignored."""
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
        """An option that acts after the fit, such as `false_alarm_rate`, reaches `detector_` too."""
        super().set_params(**params)
        if hasattr(self, "detector_"):
            self.detector_.set_params(**self._shared_options())
        return self

    def transform(self, X: Any) -> Any:
        """Each row's coordinates along the components; NaN for a missing row."""
        coordinates = self._map(X, lambda components: partial(components.coordinates, whiten=self.whiten))
        return frames.as_output(self, X, coordinates)

    def inverse_transform(self, X: Any) -> Any:
        """The rows that have these coordinates."""
        check_is_fitted(self)
        if not hasattr(X, "dask"):
            X = check_array(X, ensure_all_finite=False, ensure_min_samples=0)
        if X.shape[-1] != self.n_components_:
            raise BadValueError(f"X must have a column for each of the {self.n_components_} components.")
        scales = self._components.deviations if self.whiten else 1
        return (X * scales) @ self.components_ + self.mean_

    def score_distances(self, X: Any) -> RowResult:
        """Each row's Mahalanobis distance within the components' subspace, not squared."""
        return self._map(X, lambda components: components.score_distances)

    def orthogonal_distances(self, X: Any) -> RowResult:
        """Each row's distance from that subspace, in the data's units."""
        return self._map(X, lambda components: components.orthogonal_distances)

    def predict(self, X: Any) -> RowResult:
        """−1 for a row that is dropped, flagged at `false_alarm_rate` or missing; otherwise +1."""
        return self._detector().predict(self._columns.open(X))

    def score_samples(self, X: Any) -> RowResult:
        """Each row's log-likelihood under probabilistic PCA, as in scikit-learn."""
        return self._map(X, lambda components: components.log_densities)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples` over the rows that count."""
        data = Passes(self._columns.open(X), parse_memory(self.memory_limit))
        return mean_over_rows(data, partial(self.detector_._model.on_filled, self._components.log_densities))

    def get_covariance(self) -> np.ndarray:
        """The covariance under probabilistic PCA."""
        check_is_fitted(self)
        return self._components.covariance()

    def get_precision(self) -> np.ndarray:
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
        count = self.n_components
        is_share = isinstance(count, Real) and 0 < float(count) < 1
        is_valid = count is None or is_count(count, 1) or is_share
        demands = {
            "n_components": (is_valid, "None, an integer from 1 up or a share below 1"),
            "whiten": one_of(self.whiten, True, False),
        }
        check_options(self, demands)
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
