"""Alarms and episodes for rows in time order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from streamrobust._engine.history import Trailing
from streamrobust._engine.memory import parse_memory
from streamrobust._engine.passes import Passes
from streamrobust._engine.progress import Reporter
from streamrobust._engine.rowwise import RowResult, map_rows, map_table
from streamrobust._engine.steps import run
from streamrobust._errors import BadValueError, listed
from streamrobust._estimators import frames
from streamrobust._estimators.base import Estimator, Ranking
from streamrobust._fit.options import Options
from streamrobust._fit.parts import record_part, with_fingerprint
from streamrobust._fit.series.healthy import Healthy, Learnt, first_part, later_part
from streamrobust._fit.series.sample import Series, draw_series
from streamrobust._fit.sizes import check_size
from streamrobust._fit.status import NO_ROWS, Status
from streamrobust._io.kept import Kept
from streamrobust._io.opening import open_table
from streamrobust._io.times import TimedTable, with_times
from streamrobust._model.alarms import alarm_records
from streamrobust._monitor.episodes import Gathering
from streamrobust._monitor.events import find_episodes
from streamrobust._options import check_options, draw_seed
from streamrobust._report.monitor import About, monitor_page
from streamrobust._report.page import Page, shorten
from streamrobust._report.timeline import Timeline
from streamrobust._store.contents import MonitorContents
from streamrobust._store.document import MONITOR

NOTABLE = 0.01  # of the fitted rows; the user is told if more were left out as faults


class Monitor(OutlierMixin, Estimator):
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

    KIND = MONITOR
    _records_parts = False  # the commands set this, so that `update` recognizes rows that were counted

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
        options = self._options()
        with self._lock():
            table = with_times(open_table(X, kept=self._aside), self.time)
            features = table.features
            with self._working() as report:
                data = Passes(table.source, parse_memory(self.memory_limit), report=report)
                check_size(data.source.n_rows, features.n_columns, options, data.memory_limit)
                rng = np.random.default_rng(draw_seed(self.random_state))
                series, part = self._draw(data, features.n_columns, rng)
                learnt = first_part(series, data, options, rng)
                remarks = _first_remarks(learnt, features.labels)
                status = self._status_after(NO_ROWS, learnt, series, data, remarks)
                self._take_status(status, features.names, features.reading, by_name=self.time is not None)
                self._take(learnt.healthy)
            self._date_format = table.date_format
            self._parts: tuple[str, ...] = () if part is None else (part,)
            self._revisions = {}
            self._warn(())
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
        self._options()
        with self._lock():
            if hasattr(self, "_healthy"):
                self._update(X)
            else:
                self.fit(X)
            self._is_updated = True
        return self

    @property
    def offset_(self) -> float:
        return -float(np.expm1(self._threshold()))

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
        check_is_fitted(self)
        return self._map(X, Trailing(self._watch.scores, self._watch.history))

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
        threshold = self._threshold()
        return self._map(X, Trailing(partial(self._watch.labels, threshold), self._watch.history))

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
        table = self._open(X)
        with self._working() as report:
            data = Passes(table.source, parse_memory(self.memory_limit), report=report)
            found = find_episodes(data, self._gathering())
        return frames.episodes_frame(found, self._columns.labels, table.clock)

    def _update(self, X: Any, again: bool = True) -> bool:
        """Returns whether the rows were recorded before, in which case they count only if wanted `again`."""
        table = self._open(X)
        with self._working() as report:
            data = Passes(table.source, parse_memory(self.memory_limit), report=report)
            if not data.source.n_rows:
                return False
            rng = np.random.default_rng([draw_seed(self.random_state), self.n_samples_])
            series, part = self._draw(data, self.n_features_in_, rng)
            is_repeated = part in self._parts
            if is_repeated and not again:
                self._note_passes(data.n_passes)
                return True
            learnt = later_part(self._healthy, series)
            remarks = _later_remarks(learnt, self.max_contamination)
            status = self._status_after(self._status, learnt, series, data, remarks)
            self._replace_status(status)
            self._take(learnt.healthy)
            self._date_format = self._date_format or table.date_format
            if part is not None:
                self._parts = record_part(self._parts, part)
            self._is_updated = True
        self._warn(())
        return is_repeated

    def _draw(self, data: Passes, n_columns: int, rng: np.random.Generator) -> tuple[Series, str | None]:
        """The sample; and from the same read the rows' fingerprint, if parts are recorded."""
        steps = draw_series(data, n_columns, self.false_alarm_rate, rng)
        return run(with_fingerprint(steps)) if self._records_parts else (run(steps), None)

    def _status_after(
        self, earlier: Status, learnt: Learnt, series: Series, data: Passes, remarks: list[str]
    ) -> Status:
        calibration = learnt.healthy.calibration
        if self.false_alarm_rate < calibration.least_rate:
            remarks = [
                *remarks,
                f"{calibration.n_rows:,.0f} healthy rows are too few to tell a false_alarm_rate of "
                f"{self.false_alarm_rate:g}, so the true rate may be up to {calibration.least_rate:.2g}. "
                + ("Raise memory_limit." if series.weight > 1 else "Fit more rows."),
            ]
        n_empty = np.count_nonzero(~np.isfinite(series.rows).any(1))
        return replace(
            earlier,
            n_samples=earlier.n_samples + series.n_rows,
            n_outliers=earlier.n_outliers + round(series.weight * np.count_nonzero(learnt.faults)),
            n_missing=earlier.n_missing + round(series.weight * n_empty),
            n_passes=data.n_passes,
            n_reads=data.n_passes,
            warnings=remarks,
        )

    @property
    def _aside(self) -> list[str]:
        return [] if self.time is None else [self.time]

    def _open(self, X: Any, keep: Sequence[str] = ()) -> TimedTable:
        return with_times(self._columns.open(X, keep=[*keep, *self._aside]), self.time, self._date_format)

    def _map(self, X: Any, function: Trailing) -> RowResult:
        table = self._open(X)
        mapping = map_rows if table.clock is None else map_table  # times are checked to be in order
        return mapping(table.source, function, parse_memory(self.memory_limit))

    def _threshold(self) -> float:
        check_is_fitted(self)
        self._options()
        return self._healthy.calibration.threshold(self.false_alarm_rate)

    def _gathering(self) -> Gathering:
        threshold = self._threshold()
        return Gathering(
            self._watch, threshold, self._healthy.calibration.spread, parse_memory(self.memory_limit)
        )

    def _options(self) -> Options:
        """Those of the robust fit within."""
        demands = {
            "false_alarm_rate": (self.false_alarm_rate is not None, "a share above 0 and below 1"),
            "time": (self.time is None or isinstance(self.time, str), "None or the name of a column"),
        }
        check_options(self, demands)
        shared = {name: value for name, value in self.get_params().items() if name != "time"}
        return Options(nan_policy="use", **shared)

    def _take(self, healthy: Healthy) -> None:
        self._watch = healthy.watch()
        self._healthy = healthy
        self.n_features_in_ = healthy.n_columns

    def _page_about(self, X: Any, y: Any, keep: Sequence[str], report: Reporter) -> Page:
        table = self._open(X, keep)
        about = About(
            healthy=self._healthy,
            gathering=self._gathering(),
            false_alarm_rate=self.false_alarm_rate,
            status=self._status,
            names=[shorten(name) for name in self._shown_names(table.features)],
            timeline=Timeline(table.clock),
        )
        data = self._report_passes(table.source, report)
        return self._framed(monitor_page(about, data, Kept.of(table.features, keep)), data.source, y, keep)

    def _roles(self, y: Any) -> dict[str, str]:
        return dict.fromkeys(self._aside, "used for the time")

    def _records(self, extra: Sequence[str]) -> tuple[Trailing, dict[str, Any]]:
        if extra:
            raise BadValueError(
                "A monitor gives each row only a score and a flag. Leave --explain, --p-values and "
                "--clusters out; `streamrobust episodes` names the columns at fault."
            )
        offset = self.offset_
        return Trailing(partial(alarm_records, self._watch, offset), self._watch.history), {"offset": offset}

    def _ranking(self) -> Ranking:
        raise BadValueError(
            "A monitor's worst rows would all be of one event. Leave --top out, or list the events with "
            "`streamrobust episodes`."
        )

    def _contents(self) -> MonitorContents:
        return MonitorContents(self._header(), self._parts, self._healthy, self._date_format)

    def _restore(self, contents: MonitorContents) -> None:
        self._by_name = self.time is not None
        self._parts = contents.parts
        self._date_format = contents.date_format
        self._take(contents.healthy)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _first_remarks(learnt: Learnt, labels: Sequence[str | int]) -> list[str]:
    remarks = []
    unwatched = [label for j, label in enumerate(labels) if j not in learnt.healthy.columns]
    if unwatched:
        remarks.append(f"The columns {listed(unwatched)} have too few values in these rows to be watched.")
    if learnt.faults.mean() > NOTABLE:
        remarks.append(
            f"{learnt.faults.mean():.0%} of the rows were taken for faults, and left out; the episodes of "
            "these rows show them. If they are healthy, lower max_contamination or fit a longer stretch."
        )
    if learnt.recurring.any():
        remarks.append(
            f"{learnt.recurring.mean():.1%} of the rows stand apart, but come back so regularly that they "
            "count as a healthy state. If they are a fault, leave them out."
        )
    return remarks


def _later_remarks(learnt: Learnt, max_contamination: float) -> list[str]:
    if learnt.faults.mean() <= max_contamination:
        return []
    return [
        f"{learnt.faults.mean():.0%} of the new rows are faults beside the earlier ones, and were left out. "
        "If the process has changed for good, fit again."
    ]
