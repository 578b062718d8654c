"""A covariance model for each category of a table."""

import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.blas import single_threaded_blas
from streamrobust._engine.rowwise import RowResult
from streamrobust._errors import BadTypeError, listed
from streamrobust._estimators.base import Estimator
from streamrobust._estimators.covariance import RobustCovariance
from streamrobust._estimators.output import as_output
from streamrobust._fit.options import by_columns, check_per_category, named_by
from streamrobust._fitted.categories import FittedCategories, Label
from streamrobust._fitted.covariance import FittedCovariance, unreachable_rate
from streamrobust._fitted.filled_frames import imputed
from streamrobust._fitted.fit_categories import fit_categories
from streamrobust._fitted.frames import as_mask
from streamrobust._formats.contents import as_name, find


class PerCategory(TransformerMixin, Estimator[FittedCategories]):
    """A `RobustCovariance` for each category of a table, such as each site.

    The fits share their reads of the data. Each row is then scored by the model of its own category. A
    category with fewer than 10 usable rows gets no model. Its rows count as missing, with a warning, as do
    those of a category that the fit has not seen.

    Parameters
    ----------
    estimator : RobustCovariance
        Its options hold for every category, but its `memory_limit` is for all together. It may not have a
        `batch_size`, a `half_life` or a `checkpoint`. ``set_params(estimator__false_alarm_rate=...)`` also
        works after the fit.
    by : str, int or list
        The column of categories, of any type: its name, or in a table without names its position. With a
        list of columns, each combination of their values is a category, and its key is a tuple, even for a
        list of one. A tuple is the label of one column, in a frame whose labels have several levels.

    Attributes
    ----------
    models_ : dict
        The fitted `RobustCovariance` of each category, by the category's key.
    converged_ : bool
        Whether every category's fit converged.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The rows that were dropped, in all categories.
    n_missing_ : int
        The rows that are missing, or whose category has no model.
    n_passes_ : int
        How many times the data was read.
    n_features_in_ : int
        The number of fitted columns, without `by`.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    It also has scikit-learn's `fit_transform`, `set_output`, `get_params` and `set_params`. It has no
    `partial_fit`.

    Examples
    --------
    A value of 20 is usual at site 1, and an outlier at site 0:

    >>> import numpy as np
    >>> from streamrobust import PerCategory, RobustCovariance
    >>> site = np.arange(2000) % 2
    >>> X = np.column_stack([np.random.default_rng(0).normal(20 * site), site])
    >>> model = PerCategory(RobustCovariance(), by=1).fit(X)
    >>> model.predict([[20.0, 1], [20.0, 0]]).tolist()
    [1, -1]
    """

    _models: dict[Label, RobustCovariance]
    _models_rate: float | None  # the `false_alarm_rate` that the models were last given

    def __init__(self, estimator: RobustCovariance, by: str | int | list[str | int]) -> None:
        self.estimator = estimator
        self.by = by

    @property
    def models_(self) -> dict[Label, RobustCovariance]:
        """A `false_alarm_rate` that `estimator` was given after the fit is handed on to each of them."""
        check_is_fitted(self)
        rate = self.estimator.false_alarm_rate
        if rate != self._models_rate:
            for model in self._models.values():
                model.set_params(false_alarm_rate=rate)
                model._warned_rate = rate
            self._models_rate = rate
            small = [key for key, model in self._models.items() if _has_too_few_rows(model)]
            if small:
                warnings.warn(
                    f"The categories {listed(small)} have too few rows for false_alarm_rate={rate:g}, so "
                    "only the rows that their fits would drop are flagged. Fit more rows, or raise the rate.",
                    stacklevel=2,
                )
        return self._models

    def fit(self, X: Any, y: Any = None, sample_weight: None = None) -> Self:
        """Fit each category that has enough rows.

        Parameters
        ----------
        X : table
            The rows with their categories, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.
        sample_weight : None
            Weights are refused.

        Returns
        -------
        PerCategory
            This estimator.
        """
        if not isinstance(self.estimator, RobustCovariance):
            raise BadTypeError(f"PerCategory takes a RobustCovariance(), not {self.estimator!r}.")
        check_per_category(self.by, self.estimator, sample_weight)
        fitted = fit_categories(X, named_by(self.by), self.estimator._options())
        self._take_fit(fitted)
        with single_threaded_blas():
            self._take_models(
                {key: _holding(clone(self.estimator), one) for key, one in fitted.models.items()}
            )
        self._warn()
        return self

    def predict(self, X: Any) -> RowResult:
        """Flag the rows that are outliers in their own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            −1 for a row that is flagged or missing; otherwise +1.
        """
        return self._fitted.map(X, lambda one: partial(one.model.labels, one.offset()))

    def fit_predict(self, X: Any, y: Any = None) -> RowResult:
        """Fit each category, and flag the outliers among the same rows.

        Parameters
        ----------
        X : table
            As for `fit`.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            As from `predict`.
        """
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> RowResult:
        """Give each row's `RobustCovariance.score_samples` in its own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Lower is more abnormal; NaN for a missing row.
        """
        return self._fitted.map(X, lambda one: one.model.scores)

    def decision_function(self, X: Any) -> RowResult:
        """Give each row's score less the `offset_` of its own category's model.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Negative for an outlier, and NaN for a missing row.
        """
        fitted = self._fitted
        return fitted.columns.map(X, fitted.ranking().scores)

    def p_values(self, X: Any) -> RowResult:
        """Give the chance that a new ordinary row of its category is at least as abnormal as each row.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            As from `RobustCovariance.p_values`.
        """
        return self._fitted.map(X, lambda one: one.model.p_values)

    def mahalanobis(self, X: Any) -> RowResult:
        """Give each row's squared Mahalanobis distance in its own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The squared distances; NaN for a missing row.
        """
        return self._fitted.map(X, lambda one: one.model.distances)

    def transform(self, X: Any) -> Any:
        """Whiten each row by its own category's model, as `RobustCovariance.transform` does.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_features)
            The columns `by` are no part of it. After `set_output` it is a frame.
        """
        return as_output(self, X, self._fitted.map(X, lambda one: one.model.whitened))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : list of str, default=None
            The names of the input's columns, with or without `by`.

        Returns
        -------
        ndarray of str
            The names of the fitted columns.
        """
        check_is_fitted(self)
        if input_features is not None and len(input_features) > self.n_features_in_:
            names = list(input_features)
            aside = [j if isinstance(j, Integral) else find(as_name(j), names) for j in by_columns(self.by)]
            input_features = [name for j, name in enumerate(names) if j not in aside]
        return next(iter(self.models_.values())).get_feature_names_out(input_features)

    def bad_cells(self, X: Any) -> Any:
        """Tell which cells are set aside as bad. The estimator must have `flag_cells`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        ndarray, Dask array or pandas.DataFrame of shape (n_samples, n_features)
            True for a bad cell. A pandas frame gives a frame.
        """
        fitted = self._fitted
        source = fitted.columns.open(X)
        return as_mask(X, source, fitted.map(source, lambda one: one.cell_flagger()))

    def impute(self, X: Any) -> Any:
        """Fill each row's gaps by its own category's model.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.

        Returns
        -------
        table
            As from `RobustCovariance.impute`. A row whose category has no model stays as it is.
        """
        fitted = self._fitted
        return imputed(X, fitted.columns, fitted.imputer())

    def explain(self, X: Any, top: int | None = None) -> Any:
        """Name the cells that make rows abnormal in their own category.

        Parameters
        ----------
        X : table
            Rows with the fitted columns and `by`.
        top : int, default=None
            Explain only so many rows, the worst of all categories.

        Returns
        -------
        pandas.DataFrame
            As from `RobustCovariance.explain`. A row's `cluster` is an index in its own model's `clusters_`.
        """
        return self._fitted.explain(X, top)

    @property
    def _fitted(self) -> FittedCategories:
        return replace(super()._fitted, models={key: model._fitted for key, model in self.models_.items()})

    def _plain_params(self) -> dict[str, Any]:
        return {"estimator": self.estimator._plain_params(), "by": named_by(self.by)}

    @classmethod
    def _of(cls, fitted: FittedCategories) -> Self:
        estimator = cls(RobustCovariance(**fitted.params), fitted.by)
        estimator._take(fitted)
        estimator._take_models({key: RobustCovariance._of(one) for key, one in fitted.models.items()})
        return estimator

    def _take_models(self, models: dict[Label, RobustCovariance]) -> None:
        self._models = models
        self._models_rate = self.estimator.false_alarm_rate
        for model in models.values():
            model._warned_rate = self._models_rate


def _holding(model: RobustCovariance, fitted: FittedCovariance) -> RobustCovariance:
    model._take(fitted)
    return model


def _has_too_few_rows(model: RobustCovariance) -> bool:
    return bool(unreachable_rate(model._last_fit.model, model._options().false_alarm_rate))
