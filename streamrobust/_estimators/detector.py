"""What a fitted covariance model says about rows."""

from dataclasses import replace
from functools import partial
from typing import Any

from streamrobust._engine.passes import Passes
from streamrobust._engine.rowwise import RowResult, mean_over_rows
from streamrobust._estimators.base import Estimator
from streamrobust._estimators.output import as_output
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.filled_frames import imputed
from streamrobust._fitted.frames import as_mask


class Detector(Estimator[FittedCovariance]):
    """The row-wise methods of `RobustCovariance`."""

    _warned_rate: float | None = None  # a rate of which `PerCategory` has warned for all its models

    @property
    def offset_(self) -> float:
        fitted = self._fitted
        return fitted.offset() if self.false_alarm_rate == self._warned_rate else fitted.checked_offset()

    @offset_.setter
    def offset_(self, offset: float) -> None:
        """As with scikit-learn's detectors, a caller may move it. It is saved, and a fit resets it."""
        self._last_fit = replace(self._fitted, assigned_offset=offset)

    def p_values(self, X: Any) -> RowResult:
        """Give the chance that a new ordinary row is at least as abnormal as each row.

        The chances come from the scores of the kept rows, so they do not assume Gaussian data. They are
        rounded up by about 1% of themselves.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            From 0 to 1. It is 0 for a row that the fit would drop, and NaN for a missing row.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> model = RobustCovariance().fit(np.random.default_rng(0).normal(size=(1000, 2)))
        >>> model.p_values([[0, 0], [2, 0], [9, 0]]).round(1).tolist()
        [1.0, 0.1, 0.0]
        """
        fitted = self._fitted
        fitted.quantiles("give p_values")  # a lazy result would be refused only when it is computed
        return fitted.columns.map(X, fitted.model.p_values)

    def mahalanobis(self, X: Any) -> RowResult:
        """Give each row's squared Mahalanobis distance under `location_` and `covariance_`.

        Gaps and bad cells do not count. Under `power_transform` it is the distance of the transformed row,
        under the transformed rows' mean and covariance.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            The squared distances; NaN for a missing row.
        """
        fitted = self._fitted
        return fitted.columns.map(X, fitted.model.distances)

    def score_samples(self, X: Any) -> RowResult:
        """Score how ordinary each row is. Lower is more abnormal.

        Rank rows by this and not by `mahalanobis`, since a dropped group can lie at an ordinary distance.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            From 0 to −1 for a kept row, unless `max_contamination` was reached. A row that the fit would drop
            scores lower, and the farther out it lies, the lower. NaN for a missing row.
        """
        fitted = self._fitted
        return fitted.columns.map(X, fitted.model.scores)

    def decision_function(self, X: Any) -> RowResult:
        """Give each row's `score_samples` less `offset_`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Negative for an outlier, and NaN for a missing row.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> RowResult:
        """Flag the outliers.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            −1 for a row that the fit would drop, that is flagged at `false_alarm_rate`, or that is missing;
            otherwise +1.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> model = RobustCovariance().fit(np.random.default_rng(0).normal(size=(1000, 2)))
        >>> model.predict([[0, 0], [3.5, 0], [9, 0]]).tolist()
        [1, 1, -1]
        >>> model.set_params(false_alarm_rate=0.01).predict([[0, 0], [3.5, 0], [9, 0]]).tolist()
        [1, -1, -1]
        """
        fitted = self._fitted
        return fitted.columns.map(X, partial(fitted.model.labels, self.offset_))

    def transform(self, X: Any) -> Any:
        """Whiten the rows, so that the kept ones have mean 0 and the identity as their covariance.

        A row is centred, and multiplied by the symmetric inverse root of `covariance_`. Its gaps and bad
        cells first get the values that its other cells lead one to expect. Under `power_transform`, it is
        the transformed rows that are whitened.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_features)
            All NaN for a missing row. After `set_output` it is a pandas or Polars frame in memory, for any
            input. A pandas frame then keeps its index, and an image's pixels are the rows.
        """
        fitted = self._fitted
        return as_output(self, X, fitted.columns.map(X, fitted.model.whitened))

    def bad_cells(self, X: Any) -> Any:
        """Tell which cells are set aside as bad. The model must have `flag_cells`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        ndarray, Dask array or pandas.DataFrame of shape (n_samples, n_features)
            True for a bad cell. A pandas frame gives a frame.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> rows = np.random.default_rng(0).normal(size=(1000, 4))
        >>> rows[:20, 1] = 50
        >>> RobustCovariance(flag_cells=True).fit(rows).bad_cells(rows[:1]).tolist()
        [[False, True, False, False]]
        """
        fitted = self._fitted
        source = fitted.columns.open(X)
        return as_mask(X, source, fitted.columns.map(source, fitted.cell_flagger()))

    def impute(self, X: Any) -> Any:
        """Fill each gap with what the rest of its row leads one to expect.

        Under `flag_cells`, bad cells are replaced too. A fill lies within its column's range in the kept
        rows. Every other cell stays as it is, and so does each column's type, so a fill among integers is
        rounded.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.

        Returns
        -------
        table
            A pandas, Polars, Dask or Arrow table gives a table of its kind, with all its columns. Other data
            gives an array of the fitted columns, which is lazy unless the data is in memory.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 2], [2, 4.1]], 1000)
        >>> RobustCovariance().fit(rows).impute([[1.0, np.nan]]).round(1).tolist()
        [[1.0, 2.0]]
        """
        fitted = self._fitted
        return imputed(X, fitted.columns, fitted.imputer())

    def explain(self, X: Any, top: int | None = None) -> Any:
        """Name the cells that make rows abnormal.

        It blames the fewest cells without which the rest of the row agrees. An ordinary row seldom has a
        line, and a flagged row has at least one. A line with `deviations` within ±3 blames no cell: it names
        what stands out in a row that is far out, or in a cluster, but whose cells agree.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        top : int, default=None
            Explain only so many rows: first those with cells that `flag_cells` sets aside, and then the most
            abnormal.

        Returns
        -------
        pandas.DataFrame
            A line for each cell at fault, with each row's worst cell first. Its columns are:

            - `row`: the position in `X`; an image's pixels are counted line by line.
            - `column`: a name, or else a position.
            - `value`, and the value that is `expected` from the row's other cells.
            - `deviations`: how far `value` is above (+) or below (−) what is expected.
            - `cluster`: the index in `clusters_` of the row's cluster, or −1.
            - `cause`: "group" for a row that is dropped with a cluster, "far" for one that is dropped for
              lying too far out, "alarm" for one that is only flagged at `false_alarm_rate`, or "none".

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from streamrobust import RobustCovariance
        >>> rng = np.random.default_rng(0)
        >>> kg = rng.normal(20, 4, 1000)
        >>> parcels = pd.DataFrame({"kg": kg, "litres": 3 * kg, "price": 2 * kg}) + rng.normal(size=(1000, 3))
        >>> parcels.loc[17] = 15, 45, 52
        >>> reasons = RobustCovariance().fit(parcels).explain(parcels, top=1)
        >>> reasons[["row", "column", "value", "expected", "cause"]].round()
           row column  value  expected cause
        0   17  price   52.0      30.0   far
        """
        return self._fitted.explain(X, top)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean Gaussian log-likelihood of the rows, outliers included.

        Missing rows, gaps and bad cells do not count. Under `power_transform` it includes the Jacobian, so
        it can be compared with the score of a fit without that option.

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
        return mean_over_rows(Passes(fitted.columns.open(X), fitted.memory_limit), fitted.model.log_densities)
