"""A fitted monitor of rows in time order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamrobust._engine.history import Trailing
from streamrobust._engine.progress import Reporter
from streamrobust._engine.rowwise import RowResult, map_rows, map_table
from streamrobust._fit.options import MonitorOptions
from streamrobust._fit.series.healthy import Healthy
from streamrobust._fitted.base import Fitted
from streamrobust._fitted.kinds import MONITOR
from streamrobust._io.kept import Kept
from streamrobust._io.times import STAMP_COLUMNS, Clock, TimedTable, with_times
from streamrobust._model.alarms import alarm_records
from streamrobust._monitor.episodes import Gathering
from streamrobust._monitor.events import Episode, find_episodes
from streamrobust._monitor.watch import Watch

if TYPE_CHECKING:
    from streamrobust._report.page import Page


@dataclass(frozen=True)
class FittedMonitor(Fitted):
    KIND = MONITOR
    ESTIMATOR = "Monitor"
    OPTIONS = MonitorOptions

    parts: tuple[str, ...]  # the fingerprints of the latest parts that the commands have counted
    healthy: Healthy
    watch: Watch  # `healthy.watch()`, which is too slow to form for each call
    date_format: str | None  # of the fitted times, if they were text that told it

    @property
    def n_features(self) -> int:
        return self.healthy.n_columns

    @property
    def time(self) -> str | None:
        return self.params["time"]

    def _picks_by_name(self) -> bool:
        return self.time is not None

    def open(self, X: Any, keep: Sequence[str] = ()) -> TimedTable:
        return with_times(
            self.columns.open(X, keep=[*keep, *self.options.aside]), self.time, self.date_format
        )

    def map(self, X: Any, function: Any) -> RowResult:
        """`function` gets rows with their history before them."""
        table = self.open(X)
        mapping = map_rows if table.clock is None else map_table  # times are checked to be in order
        return mapping(table.source, Trailing(function, self.watch.history), self.memory_limit)

    def threshold(self) -> float:
        """A row with a higher level raises an alarm."""
        return self.healthy.calibration.threshold(self.options.false_alarm_rate)

    def offset(self) -> float:
        """The threshold, as a score."""
        return -float(np.expm1(self.threshold()))

    def episodes(self, X: Any) -> pd.DataFrame:
        table = self.open(X)
        with self.passes(table.source) as data:
            found = find_episodes(data, self._gathering())
        return _episodes_frame(found, self.columns.labels, table.clock)

    def records(self, extra: Sequence[str]) -> tuple[Trailing, dict[str, Any]]:
        offset = self.offset()
        return Trailing(partial(alarm_records, self.watch, offset), self.watch.history), {"offset": offset}

    def _gathering(self) -> Gathering:
        return Gathering(self.watch, self.threshold(), self.healthy.calibration.spread, self.memory_limit)

    def _page_about(self, X: Any, y: Any, keep: Sequence[str], report: Reporter) -> "Page":
        from streamrobust._report.monitor import About, monitor_page
        from streamrobust._report.page import shorten
        from streamrobust._report.timeline import Timeline

        table = self.open(X, keep)
        about = About(
            healthy=self.healthy,
            gathering=self._gathering(),
            false_alarm_rate=self.params["false_alarm_rate"],
            status=self.status,
            names=[shorten(name) for name in self._shown_names(table.features)],
            timeline=Timeline(table.clock),
        )
        data = self._report_passes(table.source, report)
        return self._framed(monitor_page(about, data, Kept.of(table.features, keep)), data.source, y, keep)

    def _roles(self, y: Any) -> dict[str, str]:
        return dict.fromkeys(self.options.aside, "used for the time")


def _episodes_frame(episodes: Sequence[Episode], labels: np.ndarray, clock: Clock | None) -> pd.DataFrame:
    columns: dict[str, Any] = {
        "start": np.array([episode.start for episode in episodes], int),
        "stop": np.array([episode.stop for episode in episodes], int),
    }
    if clock is not None:
        stamps = np.reshape([(one.first_stamp, one.last_stamp) for one in episodes], (-1, 2, STAMP_COLUMNS))
        columns["start_time"] = clock.times(stamps[:, 0])
        columns["stop_time"] = clock.times(stamps[:, 1])
    at_fault = (labels[list(episode.columns)].tolist() for episode in episodes)
    columns["kind"] = pd.Series([episode.kind for episode in episodes], dtype=str)
    columns["peak"] = np.array([episode.peak for episode in episodes], float)
    columns["columns"] = np.fromiter(at_fault, object, len(episodes))
    return pd.DataFrame(columns)
