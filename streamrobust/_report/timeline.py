"""Where a row lies along a plot's axis, and how the page names it: by its time, or else by its number.

A row's *place* is its number, followed by its stamp if the rows have times.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrobust._io.times import Clock

UNITS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
DATE_FORMATS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%S.%f"]  # for ticks from years down to seconds


@dataclass(frozen=True)
class Timeline:
    clock: Clock | None

    def times(self, places: np.ndarray) -> Any:
        """A pandas index of timestamps, durations or numbers. A date or a period is given by its start."""
        import pandas as pd

        if self.clock is None:
            return pd.Index(places[:, 0].astype(int))
        times = pd.Index(self.clock.times(places[:, 1:]))
        if isinstance(times, pd.PeriodIndex):
            return times.to_timestamp()
        return pd.DatetimeIndex(times) if times.dtype == object else times

    def positions(self, places: np.ndarray) -> np.ndarray:
        from matplotlib.dates import date2num

        times = self.times(places)
        if times.dtype.kind == "M":
            return date2num((times if times.tz is None else times.tz_convert(None)).to_numpy())
        return np.asarray(times.total_seconds() if times.dtype.kind == "m" else times, float)

    def mark(self, axis: Any, places: np.ndarray, n_ticks: int) -> None:
        """Give the axis of a plot of these places its ticks and its label."""
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
        from matplotlib.ticker import MaxNLocator

        times = self.times(places)
        if times.dtype.kind == "M":
            locator = AutoDateLocator(times.tz, minticks=n_ticks // 2 + 1, maxticks=n_ticks + 3)
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator, times.tz, DATE_FORMATS))
            axis.set_label_text("time" if times.tz is None else f"time ({times.tz})")
            return
        axis.set_major_locator(MaxNLocator(n_ticks - 1, integer=self.clock is None))
        axis.set_major_formatter("{x:,.12g}")
        label = "seconds" if times.dtype.kind == "m" else "time"
        axis.set_label_text("row" if self.clock is None else label)

    def name(self, place: np.ndarray) -> str:
        import pandas as pd

        if self.clock is None:
            return f"row {int(place[0]):,}"
        return str(pd.Index(self.clock.times(place[None, 1:]))[0])

    def duration(self, first: np.ndarray, last: np.ndarray) -> str:
        """The time between two places."""
        times = self.times(np.array([first, last]))
        span = times[1] - times[0]
        return _spell_seconds(span.total_seconds()) if times.dtype.kind in "mM" else f"{span:,.6g}"


def _spell_seconds(seconds: float) -> str:
    """In its two largest units, as in "4 h 59 min"."""
    if seconds < UNITS["min"]:
        return f"{seconds:.3g} s"
    left = round(seconds)
    words: list[tuple[int, str]] = []
    for unit, size in UNITS.items():
        count, left = divmod(left, size)
        if count or words:
            words.append((count, unit))
    return " ".join(f"{count:,} {unit}" for count, unit in words[:2] if count)
