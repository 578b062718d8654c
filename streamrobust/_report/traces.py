"""Values over many rows, in few enough points to plot. A point stands for a *bucket* of consecutive rows."""

from dataclasses import dataclass

import numpy as np

from streamrobust._engine.history import Window, Windowed
from streamrobust._engine.reduction import Block, Reduction
from streamrobust._monitor.watch import Watch

SCORE_BUCKETS = 1500  # about one for each pixel of the wide plot,
EXCERPT_BUCKETS = 600  # and of a small one
HUGE = 1e150  # larger cells are drawn as this, so that sums and the plot's axes do not overflow


@dataclass(frozen=True)
class Trace:
    """For each bucket and column, the lowest and the highest value, so that no spike is lost."""

    buckets: np.ndarray  # their numbers, rising
    places: np.ndarray  # the number and the stamp of the row at which the first column is highest
    lows: np.ndarray
    highs: np.ndarray
    totals: np.ndarray
    counts: np.ndarray  # of the values that are not gaps

    @classmethod
    def of(cls, buckets: np.ndarray, places: np.ndarray, values: np.ndarray) -> "Trace":
        """From some rows, of which there is at least one."""
        is_finite = np.isfinite(values)
        values = np.where(is_finite, values.astype(float).clip(-HUGE, HUGE), np.nan)
        return cls(buckets, places, values, values, np.nan_to_num(values), is_finite.astype(int))._merged()

    def __add__(self, later: "Trace") -> "Trace":
        arrays = zip(vars(self).values(), vars(later).values(), strict=True)
        return Trace(*map(np.concatenate, arrays))._merged()

    @property
    def means(self) -> np.ndarray:
        return self.totals / np.where(self.counts, self.counts, np.nan)

    def _merged(self) -> "Trace":
        """With one line for each bucket."""
        firsts = np.flatnonzero(np.diff(self.buckets, prepend=-1))
        highest_first = np.lexsort((-self.highs[:, 0], self.buckets))
        return Trace(
            buckets=self.buckets[firsts],
            places=self.places[highest_first[firsts]],
            lows=np.fmin.reduceat(self.lows, firsts),
            highs=np.fmax.reduceat(self.highs, firsts),
            totals=np.add.reduceat(self.totals, firsts),
            counts=np.add.reduceat(self.counts, firsts),
        )


@dataclass(frozen=True)
class Scores:
    trace: Trace  # of the rows' levels
    n_alarms: int
    first_place: np.ndarray
    last_place: np.ndarray


@dataclass(frozen=True)
class TracingScores(Windowed[Scores]):
    name = "scores"
    watch: Watch
    threshold: float
    n_rows: int

    @property
    def history(self) -> int:
        return self.watch.history

    def of_window(self, window: Window) -> Scores:
        watched = self.watch(window)
        own = slice(window.n_earlier, None)
        numbers = window.first_row + np.arange(len(window.x))[own]
        places = np.column_stack([numbers, watched.stamps[own]])
        levels = watched.levels[own]
        alarms = watched.alarms(self.threshold)[own]
        trace = Trace.of(numbers * SCORE_BUCKETS // self.n_rows, places, levels[:, None])
        return Scores(trace, int(alarms.sum()), places[0].copy(), places[-1].copy())

    def join(self, left: Scores, right: Scores) -> Scores:
        n_alarms = left.n_alarms + right.n_alarms
        return Scores(left.trace + right.trace, n_alarms, left.first_place, right.last_place)


@dataclass(frozen=True)
class Excerpt:
    """Some columns, in the rows from `start` up to `stop`."""

    start: int
    stop: int
    columns: tuple[int, ...]


@dataclass(frozen=True)
class Excerpts:
    traces: dict[int, Trace]  # under the positions of the excerpts that these rows touch


@dataclass(frozen=True)
class TracingExcerpts(Reduction[Excerpts]):
    name = "excerpts"
    excerpts: tuple[Excerpt, ...]
    n_columns: int  # after which a row has its stamp

    def chunk(self, block: Block) -> Excerpts:
        traces = {}
        for i, excerpt in enumerate(self.excerpts):
            start = max(excerpt.start, block.first_row)
            stop = min(excerpt.stop, block.first_row + len(block.x))
            if start < stop:
                rows = block.x[start - block.first_row : stop - block.first_row]
                numbers = np.arange(start, stop)
                buckets = (numbers - excerpt.start) * EXCERPT_BUCKETS // (excerpt.stop - excerpt.start)
                places = np.column_stack([numbers, rows[:, self.n_columns :]])
                traces[i] = Trace.of(buckets, places, rows[:, excerpt.columns])
        return Excerpts(traces)

    def combine(self, left: Excerpts, right: Excerpts) -> Excerpts:
        shared = {i: left.traces[i] + right.traces[i] for i in left.traces.keys() & right.traces.keys()}
        return Excerpts(left.traces | right.traces | shared)
