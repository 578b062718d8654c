"""The robust linear regressor."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from streamrobust._engine.rowwise import RowResult, map_rows
from streamrobust._estimators.base import Estimator
from streamrobust._fitted.fit_regression import fit_regression
from streamrobust._fitted.regression import FittedRegression
from streamrobust._regression.options import Options


class RobustLinearRegression(RegressorMixin, Estimator[FittedRegression]):
    """A linear regression that survives bad rows in x, in y or in both.

    On clean rows it has 95% of the efficiency of least squares. It reads the data at most four times. An
    *outlier* is a row that lies more than 4.685 times `scale_` from the line.

    Parameters
    ----------
    max_contamination : float, default=0.25
        The largest share of the rows that may be outliers; below 0.5.
    categorical : list of str or list of int, default=None
        The columns that hold categories, of any type: their names, or in a table without names their
        positions. Each value is a *level*. Each level but the first in sorted order gets a coefficient, which
        is its difference from the first.
    fit_intercept : bool, default=True
        False fixes the intercept at zero. Every level of the first category then gets a coefficient.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Attributes
    ----------
    coef_ : ndarray
        The coefficients of the numeric columns and then of the levels, in the order of `summary`.
    intercept_ : float
        The constant term.
    scale_ : float
        The standard deviation of the residuals, without the outliers; 0 for an exact fit.
    converged_ : bool
        False if the fit gave a `ConvergenceWarning`, which tells why the result is in doubt.
    n_samples_ : int
        All rows.
    n_outliers_ : int
        The outliers.
    n_missing_ : int
        The rows that were left out as incomplete.
    n_passes_ : int
        How many times the data was read. Reads of a single column, as to list its levels, are not counted.
    n_features_in_ : int
        The number of numeric and categorical columns, without the target and the weights.
    feature_names_in_ : ndarray of str
        Their names, if they have any; the numeric columns come first.

    Examples
    --------
    A tenth of these rows have a wrong x:

    >>> import numpy as np
    >>> from streamrobust import RobustLinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((5000, 2))
    >>> y = X @ [2, -1] + rng.standard_normal(5000)
    >>> X[:500] += 30
    >>> model = RobustLinearRegression().fit(X, y)
    >>> model.coef_.round(1).tolist(), model.n_outliers_
    ([2.0, -1.0], 500)
    """

    def __init__(
        self,
        max_contamination: float = 0.25,
        categorical: Sequence[str | int] | None = None,
        fit_intercept: bool = True,
        *,
        memory_limit: int | str = "512MB",
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.max_contamination = max_contamination
        self.categorical = categorical
        self.fit_intercept = fit_intercept
        self.memory_limit = memory_limit
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the line that most rows follow.

        Parameters
        ----------
        X : table
            A row for each observation, in any form that `open_data` accepts.
        y : vector or str
            The targets, or the name of their column in `X`. In a table without names, give the position as
            text, such as "3".
        sample_weight : vector or str, default=None
            The rows' weights, or their column. A whole number counts as so many copies of a row. If any
            weight has a fraction, only the weights' ratios matter.

        Returns
        -------
        RobustLinearRegression
            This estimator.
        """
        options = Options(**self.get_params())
        with self._lock():
            self._take_fit(fit_regression(X, y, options, sample_weight))
        self._warn()
        return self

    def summary(self) -> Any:
        """Give each coefficient with its standard error and its 95% interval.

        The errors hold even where the noise is larger in some rows than in others.

        Returns
        -------
        pandas.DataFrame
            The columns `estimate`, `std_error`, `lower` and `upper`. The index has "intercept", the numeric
            columns, and then levels such as "site[north]". A term that is a combination of earlier ones has
            NaN.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from streamrobust import RobustLinearRegression
        >>> rng = np.random.default_rng(0)
        >>> flats = pd.DataFrame({"area": rng.uniform(30, 150, 2000), "side": ["east", "west"] * 1000})
        >>> flats["rent"] = 200 + 12 * flats.area + 50 * (flats.side == "west") + rng.normal(size=2000)
        >>> model = RobustLinearRegression(categorical=["side"]).fit(flats, "rent")
        >>> model.summary()["estimate"].round().to_dict()
        {'intercept': 200.0, 'area': 12.0, 'side[west]': 50.0}
        """
        return self._fitted.summary()

    def predict(self, X: Any) -> RowResult:
        """Predict y for each row.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The predictions. An incomplete row has NaN, and so has a row with a level that the fit has not
            seen.
        """
        fitted = self._fitted
        return map_rows(fitted.columns.table(X), fitted.line.predictions, fitted.memory_limit)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the complete rows, outliers included, in one read.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        y : vector or str
            Their true targets, or the name of that column.
        sample_weight : vector or str, default=None
            The rows' weights, or the name of that column.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as y's mean.
        """
        return self._fitted.r_squared(X, y, sample_weight)

    def _plain_params(self) -> dict[str, Any]:
        return Options(**self.get_params()).plain()

    def _take(self, fitted: FittedRegression) -> None:
        super()._take(fitted)
        line = fitted.line
        self.coef_ = line.estimates[1:][line.is_listed[1:]]
        self.intercept_ = float(line.estimates[0])
        self.scale_ = line.scale

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
