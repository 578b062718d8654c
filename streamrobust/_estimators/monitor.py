"""Alarms and episodes for rows in time order."""

from functools import partial
from typing import Any, Self

from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from streamrobust._engine.rowwise import RowResult
from streamrobust._estimators.base import Estimator
from streamrobust._fit.options import MonitorOptions
from streamrobust._fitted.base import Update
from streamrobust._fitted.fit_monitor import fit_monitor, update_monitor
from streamrobust._fitted.monitor import FittedMonitor


class Monitor(OutlierMixin, Estimator[FittedMonitor]):
    """Learn what healthy rows in time order are like, and tell when, how and where later rows differ.

    A row's score depends on that row and on some before it, so pass a stretch of rows, in order. Cells may be
    empty. Clear faults among the fitted rows are left out.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new healthy rows that `predict` flags. `set_params` can change it after the fit.
    time : str, default=None
        The name of the column, or of the index, that holds the rows' times. It is not fitted. By default a
        frame's index is used if it holds times. Rows before a long gap in time have no effect on those after.
    max_contamination : float, default=0.25
        The largest share of the fitted rows that the robust fit may take for faults; below 0.5.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Attributes
    ----------
    offset_ : float
        `predict` flags a row whose `score_samples` is below this.
    n_samples_ : int
        All fitted rows.
    n_outliers_ : int
        The rows that were left out as faults. For a table too long to hold, it is estimated from a sample.
    n_missing_ : int
        The rows without any value, estimated in the same way.
    n_passes_ : int
        How many times the last fit or update read the data.
    n_features_in_ : int
        The number of fitted columns.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    Its `report` reads the data at most twice. It shows the score over time, a table of the 100 largest
    episodes, and plots of the columns around the 8 largest.

    It also has scikit-learn's `fit_predict`, `get_params` and `set_params`.

    Examples
    --------
    >>> import numpy as np
    >>> from streamrobust import Monitor
    >>> rows = np.random.default_rng(0).standard_normal((6000, 3))
    >>> monitor = Monitor().fit(rows[:5000])
    >>> today = rows[5000:]
    >>> today[200:300, 1] = 0.5
    >>> monitor.episodes(today)[["start", "stop", "kind", "columns"]]
       start  stop   kind columns
    0    200   300  stuck     [1]
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        time: str | None = None,
        *,
        max_contamination: float = 0.25,
        memory_limit: int | str = "512MB",
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.time = time
        self.max_contamination = max_contamination
        self.memory_limit = memory_limit
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from rows that are mostly healthy, in one read.

        Parameters
        ----------
        X : table
            Rows in time order, in any form that `open_data` accepts. They should span the usual cycles and
            states of the process.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        Monitor
            This estimator.
        """
        options = MonitorOptions(**self.get_params())
        with self._lock():
            self._take_fit(fit_monitor(X, options))
            self._warn()
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Let further healthy rows count, without reading the earlier ones. The first call is a `fit`.

        The earlier rows decide which of the new ones are faults. So after a lasting change, fit again.

        Parameters
        ----------
        X : table
            Rows in time order, with the fitted columns.
        y : None
            Ignored, as in scikit-learn.

        Returns
        -------
        Monitor
            This estimator.
        """
        options = MonitorOptions(**self.get_params())
        with self._lock():
            if hasattr(self, "_last_fit"):
                update = update_monitor(self._fitted, X, options)
            else:
                update = Update(fit_monitor(X, options), True)
            self._take_part(update)
            if update.has_counted:
                self._warn()
        return self

    @property
    def offset_(self) -> float:
        return self._fitted.offset()

    def score_samples(self, X: Any) -> RowResult:
        """Score how healthy each row is. Lower is more abnormal.

        Parameters
        ----------
        X : table
            Rows in time order, with the fitted columns.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Minus each row's squared distance from the healthy rows, smoothed over the last five rows. A stuck
            or silent sensor lowers the score by a million.
        """
        fitted = self._fitted
        return fitted.map(X, fitted.watch.scores)

    def decision_function(self, X: Any) -> RowResult:
        """Give each row's `score_samples` less `offset_`.

        Parameters
        ----------
        X : table
            Rows in time order, with the fitted columns.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            Negative for an alarm.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> RowResult:
        """Flag the rows that raise an alarm.

        Parameters
        ----------
        X : table
            Rows in time order, with the fitted columns.

        Returns
        -------
        ndarray or Dask array of shape (n_samples,)
            −1 for an alarm, and otherwise +1.
        """
        fitted = self._fitted
        return fitted.map(X, partial(fitted.watch.labels, fitted.threshold()))

    def episodes(self, X: Any) -> Any:
        """List the events, each with its rows, its times and the columns at fault.

        A few alarms that barely pass the threshold, as false alarms do, make no episode.

        Parameters
        ----------
        X : table
            Rows in time order, with the fitted columns.

        Returns
        -------
        pandas.DataFrame
            A line for each event, in the order of their starts. Its columns are:

            - `start`, `stop`: its first row, counted from 0, and the row after its last.
            - `start_time`, `stop_time`: the times of its first and its last row, if there are times.
            - `kind`: "shift" if the rows lie far out or move too fast, "stuck" if a column holds one value
              for too long, and "silent" if a column is empty for too long.
            - `peak`: its size, in multiples of what raises an alarm. That is of the score for a shift, and
              otherwise of the length of the run.
            - `columns`: those at fault, the most telling first; names, or else positions.
        """
        return self._fitted.episodes(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
